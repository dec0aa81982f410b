//! `[host]`: this host's NIC counters and kernel log.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::{Mistake, require};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Host {
    pub enabled: bool,
    /// Between two readings of the counters.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// Left empty, those that carry the host's own traffic.
    pub interfaces: Vec<String>,
    pub kernel_log: KernelLog,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum KernelLog {
    Auto,
    Journal,
    Off,
    File(PathBuf),
}

impl Default for Host {
    fn default() -> Host {
        Host {
            enabled: true,
            interval: Duration::from_secs(10),
            interfaces: Vec::new(),
            kernel_log: KernelLog::Auto,
        }
    }
}

impl Host {
    pub(super) fn check(&self) -> Result<(), Mistake> {
        let allowed = Duration::from_millis(100)..=Duration::from_secs(60);
        require(allowed.contains(&self.interval), "host.interval", "give from 100ms to 1m")
    }
}

impl TryFrom<String> for KernelLog {
    type Error = &'static str;

    fn try_from(text: String) -> Result<KernelLog, Self::Error> {
        match text.trim() {
            "auto" => Ok(KernelLog::Auto),
            "journal" => Ok(KernelLog::Journal),
            "off" => Ok(KernelLog::Off),
            path if path.starts_with('/') => Ok(KernelLog::File(path.into())),
            _ => Err("give auto, journal, off, or the full path of a file"),
        }
    }
}
