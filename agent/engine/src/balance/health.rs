//! Which servers are failing, by the incidents that name them.

use regionwatch_patterns::{Severity, Time, is_server_name, same_host};

use crate::cluster::ServerName;
use crate::cluster::placement::Placement;
use crate::report::Incident;
use crate::thresholds::THRESHOLDS;

/// An incident that is open or has only just ended, and the servers that it leaves in doubt.
pub struct Trouble<'a> {
    pub incident: &'a Incident,
    subjects: Vec<&'a str>,
    /// They only suffered from another process's fault.
    are_victims: bool,
}

pub fn troubles(incidents: &[Incident], now: Time) -> Vec<Trouble<'_>> {
    let recent = |incident: &&Incident| {
        let ended = incident.end.or(incident.last_evidence);
        incident.is_open() || ended.is_some_and(|end| now.since(end) <= THRESHOLDS.sick_for)
    };
    let blames = |incident: &&Incident| incident.families.iter().any(|family| is_fault(family));
    let trouble = |incident| Trouble {
        incident,
        subjects: subjects(incident),
        are_victims: are_victims(incident),
    };
    incidents.iter().filter(recent).filter(blames).map(trouble).collect()
}

pub fn latest_death<'a>(
    placement: &Placement<'a>,
    troubles: &[Trouble],
) -> Option<(Time, &'a str)> {
    let absent = (0..).zip(&placement.servers).filter(|(_, status)| status.successor.is_none());
    let gone = absent.filter_map(|(id, status)| Some((status.gone?, placement.name(id))));
    let is_reported =
        |name| troubles.iter().any(|t| t.incident.is_open() && t.subjects.contains(&name));
    gone.filter(|&(_, name)| is_reported(name)).max()
}

fn are_victims(incident: &Incident) -> bool {
    incident.culprit.as_ref().is_some_and(|it| THRESHOLDS.shared_roles.contains(&it.role))
}

fn is_fault(family: &str) -> bool {
    !THRESHOLDS.blameless_families.iter().any(|blameless| blameless == family)
}

/// The server of the root cause, and those that suffered more than a failure to reach it.
fn subjects(incident: &Incident) -> Vec<&str> {
    let suffered = |server: &str| {
        incident.timeline.iter().any(|step| {
            step.server.as_deref() == Some(server)
                && step.severity >= Severity::Warning
                && step.family != "network"
                && is_fault(&step.family)
        })
    };
    let servers = incident.servers.iter().map(String::as_str).enumerate();
    servers.filter(|&(at, server)| at == 0 || suffered(server)).map(|(_, name)| name).collect()
}

impl Trouble<'_> {
    /// Whether it names this very server, or its host.
    pub fn names(&self, server: &str) -> bool {
        let is = |subject: &str| {
            subject == server || (!is_server_name(subject) && same_host(subject, server))
        };
        !self.are_victims && self.subjects.iter().any(|subject| is(subject))
    }

    /// Whether it casts doubt on a server. A restart fixes a death, but not what caused it.
    pub fn touches(&self, server: &str) -> bool {
        let address = |name| ServerName::parse(name).map(|name| name.address());
        let has_cause = self.incident.root_cause != "server-down" && !self.are_victims;
        self.names(server)
            || (has_cause
                && self.subjects.iter().any(|subject| address(subject) == address(server)))
    }

    /// Whether too many regions could be its cause.
    pub fn could_be_load(&self) -> bool {
        THRESHOLDS.load_families.contains(&self.incident.root_cause)
    }
}
