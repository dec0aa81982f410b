//! Findings that come from measurement, not from a log record.

use regionwatch_patterns::{Daemon, Fields, Severity, Time};
use serde::{Deserialize, Serialize};

/// A state that holds for now, such as an imbalance or an unreadable file. Its source reports it
/// again and again; it is over when the source leaves it out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// The id of a catalogue entry without patterns, which gives the family and the wording.
    pub signature: String,
    /// The server name or host that it is about.
    pub server: Option<String>,
    /// The daemon there that it is about, where that was asked.
    pub role: Daemon,
    /// Tells apart conditions of one signature on one server: a table, an interface, a path.
    pub key: String,
    /// When it began, if that is known to be before it was first reported.
    pub since: Option<Time>,
    /// Overrides the catalogue's severity.
    pub severity: Option<Severity>,
    /// Values for the `{placeholders}` in the catalogue's wording.
    pub fields: Fields,
    /// Where the evidence came from: a path, a URL, "region placement".
    pub source: String,
    /// The evidence, with its numbers.
    pub text: String,
}
