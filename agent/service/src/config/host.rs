//! `[host]`: this host's NIC counters and kernel log.

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Host {
    pub enabled: bool,
}

impl Default for Host {
    fn default() -> Host {
        Host { enabled: true }
    }
}
