//! An entry in the notification log: what one destination was last sent of one incident.

use std::collections::BTreeSet;

use regionwatch_patterns::{Severity, Time, host_of, short_host};

use super::{Announcement, Kind};
use crate::report::{Death, Incident, IncidentState, names_of};

/// Past this many, hosts are only counted.
const MOST_HOSTS: usize = 32;
const MOST_ANNOUNCEMENTS: usize = 50;
pub(super) const MOST_THREADS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LogEntry {
    pub sent: Time,
    /// How many notices there have been.
    pub count: u64,
    /// The id of the first message, then those of the incidents that it absorbed.
    pub threads: Vec<String>,
    pub announcements: Vec<Announcement>,
    pub open: bool,
    /// It is part of another incident now, and that one's notices cover it.
    pub absorbed: bool,
    pub(super) title: String,
    pub(super) start: Option<Time>,
    pub(super) severity: Severity,
    pub(super) root_cause: String,
    pub(super) families: BTreeSet<String>,
    pub(super) hosts: BTreeSet<String>,
    pub(super) host_count: usize,
    /// The keys of the deaths that it knows of.
    pub(super) deaths: Option<BTreeSet<u64>>,
    /// Somebody has acknowledged it since, so nobody may be looking out for updates.
    pub was_acknowledged: bool,
    /// The last notice told of an acknowledgement.
    pub knows_acknowledgement: bool,
}

impl LogEntry {
    pub fn thread(&self) -> &str {
        self.threads.first().map_or("", String::as_str)
    }

    /// What must be said of the incident as it is now, reminders aside.
    pub fn news(&self, incident: &Incident) -> Option<Kind> {
        let revised = || incident.root_cause != self.root_cause || self.has_spread(incident);
        let has_new_death = self.has_new_death(incident);
        match (self.open, incident.is_open()) {
            // An acknowledgement came before a death was sent, and that must still go out.
            (_, false)
                if has_new_death
                    && incident.silenced_by.is_none()
                    && (!self.open || incident.closed_while_down().is_some()) =>
            {
                Some(Kind::Escalated)
            }
            // Whoever was alerted gets the resolution, even through a silence.
            (true, false) => Some(Kind::Resolved),
            _ if incident.silenced_by.is_some() => None,
            _ if incident.severity > self.severity => Some(Kind::Escalated),
            (false, true) => Some(Kind::Reopened),
            _ if has_new_death && self.was_acknowledged => Some(Kind::Escalated),
            _ if has_new_death || self.new_families(incident).next().is_some() => {
                Some(Kind::Updated)
            }
            (true, true) if incident.acknowledged.is_none() && revised() => Some(Kind::Updated),
            _ => None,
        }
    }

    pub fn changes(&self, incident: &Incident) -> Vec<String> {
        let mut changes = Vec::new();
        if incident.severity > self.severity {
            changes.push(format!("It has gone from {} to {}.", self.severity, incident.severity));
        }
        if incident.root_cause != self.root_cause {
            let (now, was) = (&incident.root_cause, &self.root_cause);
            changes.push(format!("The cause now looks like {now}, not {was}."));
        }
        let families: Vec<&str> = self.new_families(incident).collect();
        if !families.is_empty() {
            changes.push(format!("It now includes {}.", families.join(", ")));
        }
        let new_deaths = incident.deaths.iter().filter(|death| !self.knows(death));
        changes.extend(names_of(new_deaths).map(|names| format!("Died since: {names}.")));
        changes.extend(incident.closed_while_down().map(|names| {
            format!("It is closed only because it was acknowledged. Still down: {names}.")
        }));
        if self.has_spread(incident) {
            let hosts = hosts(incident);
            let new: Vec<&str> = hosts.difference(&self.hosts).map(String::as_str).collect();
            changes.push(if hosts.len() <= MOST_HOSTS && new.len() <= 5 {
                format!("It has reached {}.", new.join(", "))
            } else {
                format!("It now involves {} hosts.", hosts.len())
            });
        }
        changes
    }

    pub fn has_new_death(&self, incident: &Incident) -> bool {
        !incident.deaths.iter().all(|death| self.knows(death))
    }

    fn knows(&self, death: &Death) -> bool {
        death.is_known(self.deaths.as_ref(), self.sent)
    }

    fn new_families<'a>(&self, incident: &'a Incident) -> impl Iterator<Item = &'a str> {
        incident.families.iter().filter(|it| !self.families.contains(*it)).map(String::as_str)
    }

    fn has_spread(&self, incident: &Incident) -> bool {
        let hosts = hosts(incident);
        match self.host_count {
            0..=MOST_HOSTS => !hosts.is_subset(&self.hosts),
            count => hosts.len() > count,
        }
    }

    /// Notes that the message with this id describes the incident as it is now.
    pub fn record(&mut self, incident: &Incident, message: &str, now: Time) {
        if self.threads.is_empty() {
            self.threads.push(message.to_owned());
        }
        if self.count == 0 || incident.severity > self.severity {
            self.announcements.push(Announcement {
                incident: incident.id.clone(),
                severity: incident.severity,
                root_cause: incident.root_cause.clone(),
                host: incident.servers.first().map(|server| host_of(server).to_owned()),
            });
        }
        self.deaths = Some(keys_of(incident.deaths.iter()));
        self.was_acknowledged = incident.acknowledged.is_some();
        self.knows_acknowledgement = self.was_acknowledged;
        self.sent = now;
        self.count += 1;
        self.open = incident.is_open();
        self.title.clone_from(&incident.title);
        self.start = incident.start;
        self.severity = self.severity.max(incident.severity);
        self.root_cause.clone_from(&incident.root_cause);
        self.families.extend(incident.families.iter().cloned());
        self.add_hosts(hosts(incident), 0);
    }

    /// Takes over what was sent of an incident that has become part of this one.
    pub fn absorb(&mut self, other: &LogEntry, incident: &Incident) {
        if other.root_cause == incident.root_cause {
            self.root_cause.clone_from(&other.root_cause);
        }
        let known = incident.deaths.iter().filter(|it| self.knows(it) || other.knows(it));
        self.deaths = Some(keys_of(known));
        self.was_acknowledged |= other.was_acknowledged;
        self.sent = self.sent.max(other.sent);
        self.count = self.count.max(other.count);
        self.open |= other.open;
        self.severity = self.severity.max(other.severity);
        self.families.extend(other.families.iter().cloned());
        self.add_hosts(other.hosts.clone(), other.host_count);
        add_new(&mut self.threads, &other.threads, MOST_THREADS);
        add_new(&mut self.announcements, &other.announcements, MOST_ANNOUNCEMENTS);
    }

    fn add_hosts(&mut self, mut hosts: BTreeSet<String>, at_least: usize) {
        hosts.append(&mut self.hosts);
        self.host_count = self.host_count.max(hosts.len()).max(at_least);
        self.hosts = hosts.into_iter().take(MOST_HOSTS).collect();
    }

    /// What can still be said of an incident that has left the report.
    pub fn remains(&self, id: &str) -> Incident {
        Incident {
            id: id.to_owned(),
            state: IncidentState::Resolved,
            severity: self.severity,
            title: self.title.clone(),
            root_cause: self.root_cause.clone(),
            families: self.families.iter().cloned().collect(),
            servers: self.announcements.iter().take(1).filter_map(|it| it.host.clone()).collect(),
            start: self.start,
            ..Incident::default()
        }
    }
}

fn keys_of<'a>(deaths: impl Iterator<Item = &'a Death>) -> BTreeSet<u64> {
    deaths.flat_map(|death| &death.keys).copied().collect()
}

/// Short names, so that learning a host's domain or start code sends no update.
fn hosts(incident: &Incident) -> BTreeSet<String> {
    incident.servers.iter().map(|server| short_host(server).to_lowercase()).collect()
}

pub(super) fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T], most: usize) {
    for item in more {
        if list.len() < most && !list.contains(item) {
            list.push(item.clone());
        }
    }
}
