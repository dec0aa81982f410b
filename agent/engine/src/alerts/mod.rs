//! Decides what is sent to whom, and when. `docs/alerts.md` gives the rules as a user sees them.
//!
//! The [`Alerter`] is shown every report. It compares the incidents with what each destination
//! has been sent, so it does not matter how often it is asked, or by which process.

mod format;
mod log_entry;
mod notification;
mod policy;
mod receiver;
mod silences;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::Time;

use crate::records::{Records, Stored, decode, decode_into};
use crate::report::{Incident, Report, Step};
pub use notification::{Announcement, Downtime, Kind, Notice, Notification};
pub use policy::{Destination, Filter, Policy, Timing};
use receiver::Receiver;
pub use silences::Silences;

/// Of the logs that are already there at the first start, only this much is sent.
const HISTORY: Duration = Duration::from_secs(10 * 60);
/// The longest that notifications wait for a backlog of logs to be read.
const LONGEST_HOLD: Duration = Duration::from_secs(2 * 60);
/// How closely the time of a crash is known. Any finer and an idle agent would keep writing.
const ALIVE_STEP: Duration = Duration::from_secs(60);
/// Incidents that are remembered after they have left the report, in case they come back.
const SPARE: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alerter {
    pub silences: Silences,
    /// When it last saw a report. None before the first start.
    alive: Option<Time>,
    /// Set while old logs are read: evidence before this is history.
    history_before: Option<Time>,
    /// Set while a backlog is read.
    hold_until: Option<Time>,
    skipped: BTreeMap<String, Skipped>,
    receivers: BTreeMap<String, Receiver>,
}

/// An incident that is sent to no further destination, unless it gets new evidence.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Skipped {
    last_evidence: Option<Time>,
    even_if_open: bool,
}

impl Stored for Alerter {
    fn save(&self, records: &mut dyn Records) {
        self.silences.save(records);
        records.put("alerter", "", &(self.alive, self.history_before, self.hold_until));
        records.put_map("skipped", self.skipped.iter());
        self.receivers.iter().for_each(|(name, receiver)| receiver.save(name, records));
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        match kind {
            "alerter" => (self.alive, self.history_before, self.hold_until) = decode(json)?,
            "skipped" => decode_into(&mut self.skipped, json)?,
            "pending" => self.receivers.entry(key.to_owned()).or_default().load(None, json)?,
            "sent" => {
                let (id, name) = key.split_once(' ').ok_or("its key names no destination")?;
                self.receivers.entry(name.to_owned()).or_default().load(Some(id), json)?;
            }
            _ => return self.silences.load(kind, key, json),
        }
        Ok(true)
    }
}

impl Alerter {
    /// Call when the agent starts or takes over, and [`Alerter::caught_up`] once it has read what
    /// was written before.
    pub fn start(&mut self, now: Time) {
        match self.alive {
            None => self.expect_history(now),
            Some(from) => {
                for receiver in self.receivers.values_mut() {
                    receiver.missed(Downtime { from, until: now });
                }
            }
        }
        self.alive = Some(now);
        self.hold_until = Some(now + LONGEST_HOLD);
    }

    /// Logs that were never watched are about to be read from their beginning.
    pub fn expect_history(&mut self, now: Time) {
        self.history_before.get_or_insert(now - HISTORY);
    }

    pub fn expects_history(&self) -> bool {
        self.history_before.is_some()
    }

    /// The incidents last shown to [`Alerter::notify`] held the whole backlog.
    pub fn caught_up(&mut self) {
        self.history_before = None;
        self.hold_until = None;
    }

    /// Whether a notice is pending and will fall due, even if nothing more happens.
    pub fn has_pending(&self) -> bool {
        self.receivers.values().any(Receiver::has_pending)
    }

    /// Fills in `silenced_by`, and returns what must be sent now. The result counts as sent, so it
    /// must be stored together with this state.
    pub fn notify(
        &mut self,
        policy: &Policy,
        incidents: &mut [Incident],
        now: Time,
    ) -> Vec<Notification> {
        if self.alive.is_none_or(|alive| now < alive || now >= alive + ALIVE_STEP) {
            self.alive = Some(now);
        }
        self.silences.expire(now);
        self.silences.mark(incidents, now);
        let incidents: BTreeMap<&str, &Incident> =
            incidents.iter().map(|incident| (incident.id.as_str(), incident)).collect();
        self.skip_history(&incidents);

        let held = self.hold_until.is_some_and(|end| now < end && end <= now + LONGEST_HOLD);
        let mut notifications: Vec<Notification> = Vec::new();
        self.receivers.retain(|name, _| policy.destinations.iter().any(|to| to.name == *name));
        for destination in &policy.destinations {
            let receiver = self.receivers.entry(destination.name.clone()).or_default();
            let is_skipped = |incident: &Incident| is_skipped(&self.skipped, incident);
            receiver.review(destination, &incidents, is_skipped, now);
            if held {
                continue;
            }
            for new in receiver.flush(policy, destination, &incidents, now) {
                match notifications.iter_mut().find(|known| known.is_same_as(&new)) {
                    Some(known) => known.to.extend(new.to),
                    None => notifications.push(new),
                }
            }
        }
        self.skip_resolved(&incidents);
        notifications
    }

    fn skip_history(&mut self, incidents: &BTreeMap<&str, &Incident>) {
        let Some(cutoff) = self.history_before else { return };
        for incident in incidents.values() {
            let last_evidence = last_evidence(incident);
            let only_silenced =
                incident.silenced_by.is_some() && !self.skipped.contains_key(&incident.id);
            if last_evidence.is_some_and(|time| time < cutoff) && !only_silenced {
                let skipped = Skipped { last_evidence, even_if_open: true };
                self.skipped.insert(incident.id.clone(), skipped);
            }
        }
    }

    /// A resolved incident is by now pending for whoever should get it. It must not be sent
    /// later because a silence ends, or a recipient is added.
    fn skip_resolved(&mut self, incidents: &BTreeMap<&str, &Incident>) {
        for incident in incidents.values().filter(|incident| !incident.is_open()) {
            if !is_skipped(&self.skipped, incident) {
                let skipped =
                    Skipped { last_evidence: last_evidence(incident), even_if_open: false };
                self.skipped.insert(incident.id.clone(), skipped);
            }
        }
        let present: BTreeSet<&String> = incidents.values().copied().flat_map(ids).collect();
        forget_oldest(&mut self.skipped, |id, skipped| {
            (!present.contains(id)).then_some(skipped.last_evidence.unwrap_or_default())
        });
    }
}

/// An imbalance is found anew in every report, but its evidence is only as recent as the placement.
/// Without this, one that rests on old logs would never count as history.
pub fn date_placement_evidence(report: &mut Report) {
    let Some(as_of) = report.servers.iter().filter_map(|server| server.as_of).max() else { return };
    let is_placement =
        |step: &Step| step.evidence.iter().any(|it| it.file == crate::balance::SOURCE);
    for incident in report.incidents.iter_mut().filter(|it| it.timeline.iter().any(is_placement)) {
        let last = |step: &Step| {
            step.last.map(|last| if is_placement(step) { last.min(as_of) } else { last })
        };
        incident.last_evidence = incident.timeline.iter().filter_map(last).max();
    }
}

fn is_skipped(skipped: &BTreeMap<String, Skipped>, incident: &Incident) -> bool {
    ids(incident).filter_map(|id| skipped.get(id)).any(|skipped| {
        skipped.last_evidence >= last_evidence(incident)
            && (skipped.even_if_open || !incident.is_open())
    })
}

fn last_evidence(incident: &Incident) -> Option<Time> {
    incident.last_evidence.or(incident.start)
}

/// Every id that an incident has gone by.
fn ids(incident: &Incident) -> impl Iterator<Item = &String> {
    std::iter::once(&incident.id).chain(&incident.merged)
}

/// Of the entries for which `spare_since` gives a time, keeps the newest [`SPARE`].
fn forget_oldest<T>(
    entries: &mut BTreeMap<String, T>,
    spare_since: impl Fn(&String, &T) -> Option<Time>,
) {
    let mut spare: Vec<(Time, &String)> =
        entries.iter().filter_map(|(id, entry)| Some((spare_since(id, entry)?, id))).collect();
    spare.sort_unstable();
    let oldest: Vec<String> = spare.iter().rev().skip(SPARE).map(|(_, id)| (*id).clone()).collect();
    for id in oldest {
        entries.remove(&id);
    }
}
