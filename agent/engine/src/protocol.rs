//! What commands and the dashboard ask of an agent, over its socket or HTTP, and what it answers.

use regionwatch_patterns::{Daemon, Time};
use serde::{Deserialize, Serialize};

use crate::report::{Agent, Balance, Incident, Report, ServerDetail, Silence};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "kebab-case")]
pub enum Request {
    Report,
    /// The report, unless it is still the one made at `held`: then only the agent's vitals.
    News {
        held: Time,
    },
    Server {
        name: String,
    },
    Plan(PlanOptions),
    Logs(LogQuery),
    /// The lines around a piece of evidence.
    Context(ContextQuery),
    Acknowledge {
        incident: String,
        by: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        comment: String,
    },
    /// Past incidents that ended since then, the latest first, without their timelines.
    History {
        since: Option<Time>,
    },
    /// One incident in full, however old. Its id may be cut short.
    Incident {
        id: String,
    },
    /// The agent chooses the id.
    Silence(Silence),
    Unsilence {
        id: String,
    },
}

impl Request {
    /// Whether it changes the agent's state, and so needs more than the read token.
    pub fn writes(&self) -> bool {
        matches!(
            self,
            Request::Acknowledge { .. } | Request::Silence(_) | Request::Unsilence { .. }
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "answer", content = "with", rename_all = "kebab-case")]
pub enum Response {
    Report(Box<Report>),
    Vitals(Box<Agent>),
    Server(ServerDetail),
    Plan {
        balance: Balance,
        script: String,
    },
    Logs(LogPage),
    Incidents(Vec<Incident>),
    /// A change was made; the text says which, for a person.
    Done(String),
    /// The request could not be met; the text says why.
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanOptions {
    /// Hosts or server names that must receive no regions.
    pub exclude: Vec<String>,
    pub max_moves: Option<usize>,
}

/// The newest records of the watched logs that pass every given filter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogQuery {
    pub host: Option<String>,
    pub daemon: Option<Daemon>,
    /// This level and worse, such as `WARN`.
    pub level: Option<String>,
    /// A family, or [`ANY_FAMILY`].
    pub family: Option<String>,
    pub regex: Option<String>,
    pub limit: usize,
    /// The `version` of the page that the asker holds. While it stands, no log is read.
    pub seen: Option<u64>,
}

/// As a family in a [`LogQuery`]: every record that is a finding.
pub const ANY_FAMILY: &str = "any";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContextQuery {
    pub node: Option<String>,
    pub file: String,
    pub line: u64,
    /// The evidence's text, by which the place is found again after a rotation.
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogPage {
    /// Oldest first.
    pub records: Vec<LogRecord>,
    /// The index of the record that a context query asked for.
    pub focus: Option<usize>,
    /// Changes when a log does. If it equals the query's `seen`, the rest of the page is empty.
    pub version: u64,
    /// What a reader should know about the page, such as that the search stopped early.
    pub note: Option<String>,
    /// The hosts and daemons that can be filtered on.
    pub hosts: Vec<String>,
    pub daemons: Vec<Daemon>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogRecord {
    pub time: Option<Time>,
    pub host: Option<String>,
    pub daemon: Daemon,
    pub level: Option<String>,
    pub file: String,
    pub line: Option<u64>,
    /// Redacted, with its stack trace.
    pub text: String,
    /// The families of the signatures that match it.
    pub families: Vec<String>,
    /// The fleet node that holds the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}
