//! Where incidents go, and how often.

use std::time::Duration;

use regionwatch_patterns::Severity;

use crate::report::Incident;

/// How often a mirror is sent the open incidents again, in case it has restarted.
const REFRESH: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Keeps the ids of this agent's notifications apart from another's. Collectors that stand in
    /// for each other must give the same.
    pub sender: String,
    pub timing: Timing,
    pub destinations: Vec<Destination>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// How long a notice waits for related ones.
    pub group_wait: Duration,
    /// The least time between two messages of a thread.
    pub update_interval: Duration,
    /// The time after which an open incident is sent again.
    pub repeat_interval: Duration,
}

impl Default for Timing {
    fn default() -> Timing {
        Timing {
            group_wait: Duration::from_secs(30),
            update_interval: Duration::from_secs(5 * 60),
            repeat_interval: Duration::from_secs(4 * 3600),
        }
    }
}

/// One mail address, or one service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Destination {
    pub name: String,
    /// It takes what any of these lets through; with none, everything.
    pub filters: Vec<Filter>,
    /// The signature by which its own channel's failure is reported.
    pub own_failure: String,
    /// It keeps a copy of the open incidents, and decides for itself when to wake a person.
    pub mirror: bool,
    /// It escalates by itself until it is told that the incident is acknowledged or over.
    pub pager: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// This severity and worse.
    pub severity: Severity,
    /// The incident has one of these; with none, any.
    pub families: Vec<String>,
    pub except_families: Vec<String>,
}

impl Destination {
    pub(super) fn takes(&self, incident: &Incident) -> bool {
        let steps = &incident.timeline;
        let own_failure =
            !steps.is_empty() && steps.iter().all(|step| step.signature == self.own_failure);
        let routed =
            self.filters.is_empty() || self.filters.iter().any(|filter| filter.passes(incident));
        routed && !own_failure
    }

    pub(super) fn timing(&self, usual: Timing) -> Timing {
        if self.mirror {
            Timing { update_interval: Duration::ZERO, repeat_interval: REFRESH, ..usual }
        } else if self.pager {
            Timing { update_interval: Duration::ZERO, ..usual }
        } else {
            usual
        }
    }
}

impl Filter {
    fn passes(&self, incident: &Incident) -> bool {
        let has = |family: &String| incident.families.contains(family);
        incident.severity >= self.severity
            && (self.families.is_empty() || self.families.iter().any(has))
            && !self.except_families.iter().any(|family| amounts_to(incident, family))
    }
}

/// Whether leaving out a family leaves out this incident. It does not if the family went on to
/// cause something critical: whoever mutes pauses still wants an alert for an abort.
pub(super) fn amounts_to(incident: &Incident, family: &str) -> bool {
    let Some(at) = incident.families.iter().position(|known| known == family) else { return false };
    let effects = &incident.families[at + 1..];
    !(incident.timeline.iter())
        .any(|step| step.severity == Severity::Critical && effects.contains(&step.family))
}
