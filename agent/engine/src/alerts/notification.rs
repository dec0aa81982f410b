//! What the alerter asks to have sent.

use regionwatch_patterns::{Severity, Time};
use serde::{Deserialize, Serialize};

use crate::report::Incident;

/// One message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notification {
    /// Follows from the incidents and what was sent of them before, never from the time or the
    /// process. So one that is worked out twice can be seen to be a repeat.
    pub id: String,
    /// The names of its destinations.
    pub to: Vec<String>,
    pub time: Time,
    /// The ids of the messages that began the threads which it continues, its own thread's first.
    pub threads: Vec<String>,
    /// Set on the digest of what happened while the agent was not running.
    pub downtime: Option<Downtime>,
    /// The most pressing first. In a storm only the first few keep their timeline and advice.
    pub notices: Vec<Notice>,
}

impl Notification {
    pub(super) fn is_same_as(&self, other: &Notification) -> bool {
        (&self.id, &self.downtime, &self.notices) == (&other.id, &other.downtime, &other.notices)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Downtime {
    pub from: Time,
    pub until: Time,
}

/// What a message says of one incident.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub kind: Kind,
    pub incident: Incident,
    /// What is different from the last notice, in sentences.
    pub changes: Vec<String>,
    /// Every form in which the destination has known it, the first one first.
    pub announcements: Vec<Announcement>,
    /// The incident was acknowledged at or since the last notice.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_acknowledged: bool,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The first notice. The incident may be over already.
    #[default]
    New,
    Escalated,
    Reopened,
    Updated,
    Reminder,
    /// Only for a pager.
    Acknowledged,
    Resolved,
    /// It has left the report without being resolved.
    Withdrawn,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Kind::New => "new",
            Kind::Escalated => "escalated",
            Kind::Reopened => "reopened",
            Kind::Updated => "updated",
            Kind::Reminder => "reminder",
            Kind::Acknowledged => "acknowledged",
            Kind::Resolved => "resolved",
            Kind::Withdrawn => "withdrawn",
        }
    }
}

/// An incident as it was first sent, or as it was when it became critical. A receiver that tells
/// alerts apart by these values would take any change in them for the end of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    pub incident: String,
    pub severity: Severity,
    pub root_cause: String,
    pub host: Option<String>,
}
