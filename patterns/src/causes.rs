//! What can cause what, and what certain findings mean together.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Severity, Signature};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Low,
    #[default]
    Medium,
    High,
}

/// Families and signature ids. `*` is every signature, and `!name` takes one back out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Selection(pub Vec<String>);

impl Selection {
    pub fn holds(&self, signature: &Signature) -> bool {
        let names = |name: &str| name == "*" || name == signature.family || name == signature.id;
        self.0.iter().any(|name| names(name))
            && !self.0.iter().filter_map(|name| name.strip_prefix('!')).any(names)
    }
}

/// One `[[link]]` entry: any of `causes` can bring about any of `effects`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub causes: Selection,
    pub effects: Selection,
    /// What the two must have in common. Any one is enough.
    pub on: Vec<Join>,
    /// How long after the cause was last seen the effect may begin.
    #[serde(with = "humantime_serde")]
    pub within: Duration,
    /// How long before the cause showed itself the effect may have begun.
    #[serde(default, with = "humantime_serde")]
    pub lead: Duration,
    #[serde(default)]
    pub confidence: Confidence,
    /// The cause counts even when it is only `info`, or has the `symptom` trait.
    #[serde(default)]
    pub faint: bool,
}

/// From the closest tie to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    /// One log record shows both.
    Record,
    /// They are about the same daemon.
    Server,
    /// The effect is a delay that the cause's daemon measured, and the cause lasted most of it.
    Observer,
    /// They name the same task attempt or container.
    Attempt,
    /// They name the same region, or the effect names one that the cause's server held.
    Region,
    /// The effect names the cause's server or host as the other end.
    Peer,
    /// They are about the same machine.
    Host,
    /// The cause names the effect's host as the other end.
    Victim,
    /// They name the same other end.
    Target,
    Job,
    /// Nothing: the victim's log names nobody.
    Cluster,
}

/// One `[[note]]` entry: more to say about an incident that meets every condition given.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// Each of these must be in the incident.
    #[serde(default)]
    pub with: Vec<Selection>,
    #[serde(default)]
    pub without: Selection,
    pub root: Option<Selection>,
    /// The HBase version must be known, and be this or later.
    pub since: Option<String>,
    /// The HBase version must be known, and be below this.
    pub before: Option<String>,
    /// The incident's evidence must hold one of these texts.
    #[serde(default)]
    pub evidence: Vec<String>,
    /// The incident is at least this severe.
    pub severity: Option<Severity>,
    /// The root cause is at most this sure.
    pub confidence: Option<Confidence>,
    /// Takes the place of the incident's title.
    pub title: Option<String>,
    /// A note whose explanation has a placeholder that cannot be filled does not apply.
    pub explanation: String,
    #[serde(default)]
    pub advice: Vec<String>,
}
