//! Region servers, their load, and the balance verdict.

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerState {
    Live,
    Stopped,
    Dead,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Healthy,
    /// Failing, and above its share: it should shed regions.
    Overloaded,
    /// Failing in a way that its load does not explain: it should receive none.
    Sick,
}

/// Where a server's figures came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    Logs,
    Jmx,
    Rest,
    Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    /// `host,port,startcode`.
    pub name: String,
    pub state: ServerState,
    /// System regions included.
    pub regions: u64,
    /// False where `regions` is only a lower bound, because the logs begin too late.
    pub regions_exact: bool,
    /// Null without capacity rules.
    pub limit: Option<u64>,
    /// Its fair share of the regions, where the placement is known.
    pub share: Option<u64>,
    pub health: Health,
    pub draining: bool,
    pub group: Option<String>,
    pub source: Source,
    /// When the figures were last true.
    pub as_of: Option<Time>,
    pub stale: bool,
    pub reads_per_second: Option<f64>,
    pub writes_per_second: Option<f64>,
    pub store_files: Option<u64>,
    /// From 0 to 1.
    pub locality: Option<f64>,
    /// Pauses of a second or more in the last hour.
    pub pauses: u64,
    /// NIC errors and drops on its host in the last hour, where they are measured.
    pub nic_errors: Option<u64>,
    /// Recent requests a second, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub request_history: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Balanced,
    RunBalancer,
    MoveRegions,
    Hold,
    #[default]
    Unknown,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Balanced => "balanced",
            Verdict::RunBalancer => "run-balancer",
            Verdict::MoveRegions => "move-regions",
            Verdict::Hold => "hold",
            Verdict::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    pub verdict: Verdict,
    /// Whole sentences, the deciding one first.
    pub reasons: Vec<String>,
    /// What to know before acting: doubtful capacity rules, a balancer that would undo the moves.
    pub warnings: Vec<String>,
    /// Regions over capacity, from 0 to 1. Null without capacity rules.
    pub fill: Option<f64>,
    pub moves: Vec<Move>,
    /// Further moves that a limit on their number leaves for a later step.
    pub moves_deferred: u64,
    /// Every live server's regions before and after the moves.
    pub outcome: Vec<Outcome>,
    /// Store file bytes that the moves would take away from their local disks, where known.
    pub locality_lost_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Move {
    /// The encoded name.
    pub region: String,
    pub from: String,
    pub to: String,
    pub table: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub server: String,
    pub before: u64,
    pub after: u64,
    /// Sustained requests a second, where they have been measured for long enough.
    pub requests_before: Option<f64>,
    pub requests_after: Option<f64>,
    /// From 0 to 1. Afterwards it is the least to expect, until compactions restore it.
    pub locality_before: Option<f64>,
    pub locality_after: Option<f64>,
}

impl Outcome {
    /// Such as `900 > 400`, with `arrow` between. Empty if they are not known.
    pub fn requests(&self, arrow: &str) -> String {
        change(self.requests_before, self.requests_after, arrow, |rate| format!("{rate:.0}"))
    }

    pub fn locality(&self, arrow: &str) -> String {
        change(self.locality_before, self.locality_after, arrow, |part| {
            format!("{:.0}%", part * 100.0)
        })
    }
}

fn change(before: Option<f64>, after: Option<f64>, arrow: &str, show: fn(f64) -> String) -> String {
    let mut shown = Vec::from_iter([before, after].into_iter().flatten().map(show));
    shown.dedup();
    shown.join(arrow)
}

/// One server in depth. It is asked for, and is not part of the report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerDetail {
    pub name: String,
    /// Most regions first.
    pub tables: Vec<TableLoad>,
    /// Busiest first.
    pub hottest: Vec<RegionLoad>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableLoad {
    pub table: String,
    pub regions: u64,
    pub regions_in_cluster: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RegionLoad {
    pub region: String,
    pub table: Option<String>,
    pub requests_per_second: Option<f64>,
    pub flushed_bytes: Option<u64>,
    pub size_bytes: Option<u64>,
    pub store_files: Option<u64>,
    pub locality: Option<f64>,
}
