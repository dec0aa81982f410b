//! Findings, and the incidents that join them.

use std::collections::{BTreeMap, BTreeSet};

pub use regionwatch_patterns::Confidence;
use regionwatch_patterns::{Event, Severity, Time};
use serde::{Deserialize, Serialize};

/// A signature seen on a server, however harmless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub signature: String,
    pub family: String,
    pub severity: Severity,
    /// A server name, or a host where the log gives no more. Null where it gives neither.
    pub server: Option<String>,
    pub title: String,
    /// The number of log records, exact even when evidence is sampled.
    pub count: u64,
    pub first: Option<Time>,
    pub last: Option<Time>,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// A log file, or another source such as a URL; then `line` is 0.
    pub file: String,
    pub line: u64,
    pub text: String,
    pub time: Option<Time>,
    /// The fleet node that holds the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

impl Evidence {
    /// Such as `rs3:/var/log/hbase/rs3.log:812`.
    pub fn place(&self) -> String {
        let node = self.node.as_ref().map(|node| format!("{node}:")).unwrap_or_default();
        let line = if self.line > 0 { format!(":{}", self.line) } else { String::new() };
        format!("{node}{}{line}", self.file)
    }

    pub(crate) fn of(event: &Event) -> Evidence {
        Evidence {
            file: event.origin.file.clone(),
            line: event.line,
            text: event.text.clone(),
            time: event.time,
            node: event.origin.node.clone(),
        }
    }
}

/// The process where the trouble began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Culprit {
    /// `namenode` and so on, or `host` for the machine itself.
    pub role: String,
    pub host: Option<String>,
}

impl std::fmt::Display for Culprit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.host {
            Some(host) if self.role == "host" => write!(f, "the host {host}"),
            Some(host) => write!(f, "{} on {host}", self.role),
            None => f.write_str(&self.role),
        }
    }
}

/// Another reading of the same evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alternative {
    pub culprit: Culprit,
    pub root_cause: String,
    pub why: String,
}

/// What users of the cluster lost, as far as the logs tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Impact {
    pub tables: Vec<String>,
    pub regions: u64,
    pub jobs: Vec<String>,
    /// Those of `jobs` that failed.
    pub failed_jobs: Vec<String>,
    /// How long the regions of dead servers were offline, or have been so far.
    pub unavailable_seconds: Option<u64>,
    /// All of it in words. Empty if nothing is known to be affected.
    pub summary: String,
    /// The worst of it, for a subject line: "HBase down, 0 of 3 region servers".
    pub headline: String,
}

/// Something that a person did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub time: Time,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IncidentState {
    #[default]
    Open,
    Resolved,
}

/// Something that a person should act on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incident {
    /// Stays the same while the incident grows or its cause is revised.
    pub id: String,
    /// Ids of incidents that turned out to be part of this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<String>,
    pub state: IncidentState,
    pub severity: Severity,
    pub title: String,
    pub root_cause: String,
    pub culprit: Option<Culprit>,
    /// The one record that best says why: its message and innermost cause.
    pub reason: Option<Evidence>,
    /// The likeliest first.
    pub alternatives: Vec<Alternative>,
    pub impact: Impact,
    /// What people did just before, in time order.
    pub changes: Vec<Change>,
    /// How sure the root cause is.
    pub confidence: Confidence,
    /// From cause to effect.
    pub families: Vec<String>,
    /// Server names, or hosts where the logs give no more. That of the root cause comes first.
    pub servers: Vec<String>,
    /// Other names and addresses of those hosts, each with the name that `servers` gives it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    pub start: Option<Time>,
    pub last_evidence: Option<Time>,
    pub end: Option<Time>,
    pub explanation: String,
    pub advice: Vec<String>,
    /// In time order.
    pub timeline: Vec<Step>,
    /// The region load of its servers against their peers, in words, where it is known.
    pub load: Option<String>,
    /// How often the like has happened before, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recurrence: Option<String>,
    pub acknowledged: Option<Acknowledgement>,
    /// The id of a silence that keeps it from being sent.
    pub silenced_by: Option<String>,
    /// For acknowledgements and alerts, which must tell a new death from a known one.
    #[serde(skip)]
    pub deaths: Vec<Death>,
}

/// The end of one process, however many logs tell of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Death {
    /// What to call the process in a sentence.
    pub name: String,
    pub time: Option<Time>,
    pub is_back: bool,
    /// One for each source that tells of it. They last from one report to the next.
    pub keys: Vec<u64>,
}

impl Death {
    /// Format 1 of the store has no keys, and then what happened by `time` is taken as known.
    pub(crate) fn is_known(&self, keys: Option<&BTreeSet<u64>>, time: Time) -> bool {
        match keys {
            Some(keys) => self.keys.iter().any(|key| keys.contains(key)),
            None => self.time <= Some(time),
        }
    }
}

/// One thing that happened in an incident.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub time: Option<Time>,
    pub last: Option<Time>,
    pub server: Option<String>,
    /// Whom it happened to, in words: "NameNode on nn1".
    pub who: String,
    pub signature: String,
    pub family: String,
    pub severity: Severity,
    /// What happened, without the server's name: "paused for 48 s".
    pub title: String,
    pub count: u64,
    /// The longest time that its records measured, such as the length of a pause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_ms: Option<u64>,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Acknowledgement {
    pub by: String,
    pub time: Time,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub comment: String,
}

/// Who, with their comment.
impl std::fmt::Display for Acknowledgement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.by)?;
        if self.comment.is_empty() { Ok(()) } else { write!(f, " ({})", self.comment) }
    }
}

impl Incident {
    pub fn is_open(&self) -> bool {
        self.state == IncidentState::Open
    }

    /// Whether the spread of regions is among its causes.
    pub fn involves_load(&self) -> bool {
        self.families.iter().any(|family| family == "imbalance")
    }

    /// The processes that are still down, if only an acknowledgement has closed it.
    pub fn closed_while_down(&self) -> Option<String> {
        let down = self.deaths.iter().filter(|death| !death.is_back);
        names_of(down).filter(|_| !self.is_open() && self.acknowledged.is_some())
    }
}

/// Such as `rs1, rs2 and 3 more`. None if there are none.
pub(crate) fn names_of<'a>(deaths: impl Iterator<Item = &'a Death>) -> Option<String> {
    const MOST: usize = 5;
    let names = Vec::from_iter(deaths.map(|it| &it.name[..]).collect::<BTreeSet<_>>());
    match names.len() {
        0 => None,
        1..=MOST => Some(names.join(", ")),
        count => Some(format!("{} and {} more", names[..MOST].join(", "), count - MOST)),
    }
}
