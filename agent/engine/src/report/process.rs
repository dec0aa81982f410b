//! The daemons of the whole stack, and how each stands.

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub role: String,
    pub host: Option<String>,
    /// Only for HBase's daemons, of which a host may have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    pub state: ProcessState,
    pub since: Option<Time>,
    /// Its own port is being asked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub polled: bool,
    /// What else it says of itself, such as "safe mode".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProcessState {
    Live,
    Standby,
    Unresponsive,
    Stopped,
    Dead,
    #[default]
    Unknown,
}

impl ProcessState {
    pub fn as_str(self) -> &'static str {
        match self {
            ProcessState::Live => "live",
            ProcessState::Standby => "standby",
            ProcessState::Unresponsive => "unresponsive",
            ProcessState::Stopped => "stopped",
            ProcessState::Dead => "dead",
            ProcessState::Unknown => "unknown",
        }
    }
}
