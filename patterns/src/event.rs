//! What reading a log yields.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FactKind, Origin, Time};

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

/// Named captures, such as `server`, `region` or `ms`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Fields {
        self.set(name, value.to_string());
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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
    pub rule: Arc<str>,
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
