//! `[alerts]` and its channels: when and where notifications go.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Alerts {
    #[serde(with = "humantime_serde")]
    pub group_wait: Duration,
    #[serde(with = "humantime_serde")]
    pub update_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub repeat_interval: Duration,
    pub heartbeat_url: Option<String>,
}

impl Default for Alerts {
    fn default() -> Alerts {
        Alerts {
            group_wait: Duration::from_secs(30),
            update_interval: Duration::from_secs(5 * 60),
            repeat_interval: Duration::from_secs(4 * 3600),
            heartbeat_url: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Email {
    pub host: String,
    pub port: Option<u16>,
    pub tls: Tls,
    pub from: String,
    pub to: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    #[default]
    Starttls,
    Tls,
    None,
}
