//! The report: the one document that every command, the dashboard and the alerts are made from.
//! Its JSON is a public contract (`docs/report.md`): fields may be added, never renamed.

mod agent;
mod cluster;
mod fleet;
mod incident;
mod process;

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

pub use agent::*;
pub use cluster::*;
pub use fleet::*;
pub use incident::*;
pub use process::*;

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub schema: u32,
    pub cluster: Option<String>,
    /// The moment described: the present for an agent, the end of the logs for a scan.
    pub time: Option<Time>,
    /// The zone in which the logs were read, by its IANA name.
    pub timezone: Option<String>,
    pub hbase_version: Option<String>,
    pub input: Input,
    pub findings: Vec<Finding>,
    pub incidents: Vec<Incident>,
    /// Trouble that is below the threshold for waking anyone, the likeliest first.
    pub concerns: Vec<Incident>,
    pub processes: Vec<Process>,
    pub servers: Vec<Server>,
    pub balance: Balance,
    pub activity: Activity,
    /// Absent from a scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    pub files: u64,
    pub bytes: u64,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub path: String,
    pub reason: String,
}

/// Records of warning and critical findings over time, in equal steps that end at the report's time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub start: Option<Time>,
    pub step_seconds: u64,
    pub warning: Vec<u64>,
    pub critical: Vec<u64>,
}
