//! The running agent's own state.

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub version: String,
    pub node: String,
    pub started: Option<Time>,
    /// When the logs were last looked at.
    pub last_poll: Option<Time>,
    /// When a new record last arrived.
    pub last_record: Option<Time>,
    /// Bytes on disk that have not been read yet.
    pub lag_bytes: u64,
    /// Notifications waiting to be sent.
    pub outbox: u64,
    pub silences: Vec<Silence>,
    /// Why the report cannot be relied on just now, such as that no logs are being read.
    pub problems: Vec<String>,
    /// The input is a recording, played back.
    pub replay: bool,
    /// Absent from an agent that works alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<super::Fleet>,
}

/// Keeps matching incidents from being sent until it expires. All given conditions must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Silence {
    pub id: String,
    pub incident: Option<String>,
    pub family: Option<String>,
    /// A host or a server name.
    pub server: Option<String>,
    pub until: Time,
    pub by: String,
    pub comment: String,
}
