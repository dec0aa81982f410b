//! An agent's part in a fleet and, on the collector, how its edges are doing.

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fleet {
    pub duty: Duty,
    /// The active collector, while this agent reaches one.
    pub collector: Option<String>,
    /// Why the broker cannot be used, while it cannot.
    pub broker_trouble: Option<String>,
    /// Messages in this edge's spool, which the broker has yet to take.
    pub spooled: u64,
    /// Records that this edge has had to drop.
    pub dropped: u64,
    /// This edge has reached no collector for so long that it sends its own alerts.
    pub alone: bool,
    pub messages: Messages,
    pub edges: Vec<Edge>,
}

/// Only a collector's report covers the cluster. The others cover their own host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Duty {
    #[default]
    Edge,
    Standby,
    Collector,
}

/// What the collectors have made of the stream, in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Messages {
    pub taken: u64,
    /// The events in those that were taken.
    pub events: u64,
    pub repeated: u64,
    /// Malformed, too large, or of an unknown version.
    pub rejected: u64,
    /// The broker had taken them, and no longer had them.
    pub lost: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edge {
    pub node: String,
    pub state: EdgeState,
    pub last_heard: Time,
    pub version: String,
    /// How far its clock is ahead of the collector's. Under a second counts as 0.
    pub clock_offset_ms: Option<i64>,
    pub spooled: u64,
    pub dropped: u64,
    /// Other hosts whose logs it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EdgeState {
    Reporting,
    Silent,
    /// It said goodbye.
    Stopped,
    /// The collector cannot hear it, or has only just begun to listen.
    #[default]
    Unknown,
}

impl Fleet {
    pub fn count(&self, state: EdgeState) -> usize {
        self.edges.iter().filter(|edge| edge.state == state).count()
    }

    /// What a reader of the report must know, in a sentence or two.
    pub fn summary(&self) -> String {
        let who = match self.duty {
            Duty::Edge => "This edge",
            Duty::Standby => "This standby collector",
            Duty::Collector => {
                let (all, reporting) = (self.edges.len(), self.count(EdgeState::Reporting));
                let others = [(EdgeState::Silent, "silent"), (EdgeState::Stopped, "stopped")];
                let others = (others.into_iter().map(|(state, word)| (self.count(state), word)))
                    .filter(|(count, _)| *count > 0)
                    .map(|(count, word)| format!(", {count} {word}"));
                return match self.broker_trouble {
                    Some(_) => format!("No word from {all} edges: the broker cannot be used."),
                    None => format!(
                        "{reporting} of {all} edges reporting{}.",
                        String::from_iter(others)
                    ),
                };
            }
        };
        match &self.collector {
            Some(collector) => {
                format!("{who} shows only its own host. {collector} has the cluster.")
            }
            None => format!("{who} shows only its own host, and reaches no collector."),
        }
    }
}
