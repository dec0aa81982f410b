//! What reading a log yields.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FactKind, Fields, Origin, Time};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Info => "info",
            Severity::Warning => "warning",
            Severity::Critical => "critical",
        }
    }
}

impl std::fmt::Display for Severity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Severity {
    type Err = String;
    fn from_str(text: &str) -> Result<Severity, String> {
        [Severity::Info, Severity::Warning, Severity::Critical]
            .into_iter()
            .find(|severity| text.eq_ignore_ascii_case(severity.as_str()))
            .ok_or_else(|| format!("`{text}` is not a severity: use info, warning or critical"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    /// A signature matched.
    Finding(Severity),
    /// Something ordinary happened that the engine keeps track of.
    Fact(FactKind),
}

/// A record that matched a rule, or several like ones folded together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The id of the signature or fact.
    pub rule: String,
    pub kind: EventKind,
    pub origin: Arc<Origin>,
    /// None where the log has no timestamp.
    pub time: Option<Time>,
    /// The time of the last record that this event stands for.
    pub last: Option<Time>,
    /// How many records it stands for.
    pub count: u64,
    /// The first line of the record, counted from 1.
    pub line: u64,
    pub fields: Fields,
    /// The telling lines of the record: redacted, and free of control characters but `\n`.
    /// Empty for facts that are never shown as evidence.
    pub text: String,
}

impl Event {
    /// None for a fact.
    pub fn severity(&self) -> Option<Severity> {
        match self.kind {
            EventKind::Finding(severity) => Some(severity),
            EventKind::Fact(_) => None,
        }
    }

    /// Whether it is a finding, other than an unknown warning, of which healthy logs are full.
    pub fn is_notable(&self) -> bool {
        self.is_recognised() || self.severity() > Some(Severity::Info)
    }

    /// Whether it is a finding that a signature knows.
    pub fn is_recognised(&self) -> bool {
        matches!(self.kind, EventKind::Finding(_)) && self.rule != crate::UNRECOGNISED
    }
}
