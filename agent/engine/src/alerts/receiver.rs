//! One destination: its pending notices, and how they are grouped into messages.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use regionwatch_patterns::{Severity, Time};
use xxhash_rust::xxh3::xxh3_128;

use super::log_entry::{LogEntry, MOST_THREADS, add_new};
use super::{Destination, Downtime, Kind, Notice, Notification, Policy, Timing, forget_oldest};
use crate::records::{Records, decode};
use crate::report::Incident;

/// This many new incidents, together or within one update interval, are a storm.
const STORM: usize = 5;
/// While a storm grows, its first message waits up to this many times `group_wait`.
const STORM_WAITS: u32 = 3;
/// When more threads than this have notices due at once, they share a message.
const MOST_MESSAGES: usize = 3;
/// Incidents in a message beyond this many go without their details.
const MOST_DETAILED: usize = 10;

type Incidents<'a> = BTreeMap<&'a str, &'a Incident>;
/// Incident ids, with what is to be said of each.
type Batch = Vec<(String, Kind)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Receiver {
    /// The notification log, by incident.
    pub(super) log: BTreeMap<String, LogEntry>,
    pub(super) waiting: BTreeMap<String, Waiting>,
    /// The messages of the last update interval that brought new incidents.
    pub(super) pages: Vec<Page>,
    /// Set from a restart until what was missed has been sent.
    pub(super) downtime: Option<Downtime>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Waiting {
    pub(super) kind: Kind,
    pub(super) since: Time,
    /// It does not wait for the update interval.
    pub(super) is_urgent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Page {
    pub(super) time: Time,
    pub(super) incidents: usize,
    pub(super) severity: Severity,
}

impl Receiver {
    pub fn save(&self, name: &str, records: &mut dyn Records) {
        records.put("pending", name, &(&self.waiting, &self.pages, &self.downtime));
        self.log.iter().for_each(|(id, entry)| records.put("sent", &format!("{id} {name}"), entry));
    }

    /// Takes a record of what was `sent` of an incident or, without one, of what is `pending`.
    pub fn load(&mut self, incident: Option<&str>, json: &str) -> Result<(), String> {
        match incident {
            Some(id) => drop(self.log.insert(id.to_owned(), decode(json)?)),
            None => (self.waiting, self.pages, self.downtime) = decode(json)?,
        }
        Ok(())
    }

    pub fn missed(&mut self, downtime: Downtime) {
        let from = self.downtime.map_or(downtime.from, |earlier| earlier.from);
        self.downtime = Some(Downtime { from, ..downtime });
    }

    pub fn has_pending(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Works out which notices are pending.
    pub fn review(
        &mut self,
        destination: &Destination,
        incidents: &Incidents,
        is_skipped: impl Fn(&Incident) -> bool,
        now: Time,
    ) {
        self.follow_clock_back(now);
        for incident in incidents.values() {
            self.follow_merges(incident, incidents);
            if let Some(entry) = self.log.get_mut(&incident.id) {
                entry.was_acknowledged |= incident.acknowledged.is_some();
            }
        }
        let before = std::mem::take(&mut self.waiting);
        let is_new = |incident: &Incident| {
            incident.silenced_by.is_none()
                && destination.takes(incident)
                && (before.contains_key(&incident.id) || !is_skipped(incident))
        };
        let present = incidents.iter().filter_map(|(id, incident)| match self.log.get(*id) {
            Some(entry) => {
                let is_untold = destination.pager
                    && entry.open
                    && incident.acknowledged.is_some()
                    && !entry.knows_acknowledgement;
                Some((*id, entry.news(incident).or(is_untold.then_some(Kind::Acknowledged))?))
            }
            None => is_new(incident).then_some((*id, Kind::New)),
        });
        let gone = (self.log.iter())
            .filter(|(id, entry)| entry.open && !entry.absorbed && !incidents.contains_key(&id[..]))
            .map(|(id, _)| (id.as_str(), Kind::Withdrawn));
        for (id, kind) in present.chain(gone) {
            // An end must hold for a while of its own before it is believed.
            let is_end = |kind| matches!(kind, Kind::Resolved | Kind::Withdrawn);
            let earlier = before.get(id).filter(|earlier| is_end(earlier.kind) == is_end(kind));
            let since = earlier.map_or(now, |earlier| earlier.since);
            let has_new_death = (self.log.get(id).zip(incidents.get(id)))
                .is_some_and(|(entry, incident)| entry.has_new_death(incident));
            let is_urgent = kind == Kind::Escalated || kind == Kind::Reopened && has_new_death;
            self.waiting.insert(id.to_owned(), Waiting { kind, since, is_urgent });
        }
        forget_oldest(&mut self.log, |id, entry| {
            let needed = incidents.contains_key(&id[..]) || self.waiting.contains_key(id);
            (!needed).then_some(entry.sent)
        });
    }

    /// After the clock is set back, nothing waits for it to return to where it was.
    fn follow_clock_back(&mut self, now: Time) {
        let sent = self.log.values_mut().map(|entry| &mut entry.sent);
        let since = self.waiting.values_mut().map(|waiting| &mut waiting.since);
        for time in sent.chain(since).chain(self.pages.iter_mut().map(|page| &mut page.time)) {
            *time = now.min(*time);
        }
    }

    fn follow_merges(&mut self, incident: &Incident, incidents: &Incidents) {
        if let Some(entry) = self.log.get_mut(&incident.id) {
            entry.absorbed = false;
        }
        for id in incident.merged.iter().filter(|id| !incidents.contains_key(&id[..])) {
            if let Some(waiting) = self.waiting.remove(id) {
                let own = self.waiting.entry(incident.id.clone()).or_insert(waiting);
                own.since = own.since.min(waiting.since);
            }
            if let Some(entry) = self.log.get_mut(id).filter(|entry| !entry.absorbed) {
                let part = entry.clone();
                entry.absorbed = true;
                (self.log.entry(incident.id.clone()))
                    .and_modify(|whole| whole.absorb(&part, incident))
                    .or_insert(part);
            }
        }
    }

    /// Returns the messages that are due, and counts them as sent.
    pub fn flush(
        &mut self,
        policy: &Policy,
        destination: &Destination,
        incidents: &Incidents,
        now: Time,
    ) -> Vec<Notification> {
        let timing = destination.timing(policy.timing);
        // A storm is judged by how things stood when the waiting incidents came.
        let new = self.waiting.values().filter(|waiting| waiting.kind == Kind::New);
        let arrival = new.map(|waiting| waiting.since).min().unwrap_or(now);
        self.pages.retain(|page| arrival < page.time + timing.update_interval);
        let reminders = self.reminders(destination, timing, incidents, now);
        let mut batches = self.follow_ups(reminders.clone(), timing, now);
        if batches.len() > MOST_MESSAGES || (destination.mirror && !batches.is_empty()) {
            batches = vec![batches.concat()];
        }
        if self.first_message_time(timing, incidents).is_some_and(|due| due <= now) {
            batches.insert(0, self.waiting_where(|_, kind| kind == Kind::New));
        }

        let downtime = self.downtime.take().filter(|downtime| {
            self.waiting.values().any(|waiting| waiting.since >= downtime.until.min(now))
        });
        if downtime.is_some() {
            // Reminders that fell due in the meantime wait for the digest too.
            if batches.concat().iter().all(|(_, kind)| *kind == Kind::Reminder) {
                self.downtime = downtime;
                return Vec::new();
            }
            batches = vec![[self.waiting_where(|_, _| true), reminders].concat()];
        }
        let to = vec![destination.name.clone()];
        let messages = batches.into_iter().map(|batch| self.send(batch, policy, incidents, now));
        messages.map(|message| Notification { to: to.clone(), downtime, ..message }).collect()
    }

    fn waiting_where(&self, wanted: impl Fn(&str, Kind) -> bool) -> Batch {
        let news = self.waiting.iter().filter(|(id, waiting)| wanted(id, waiting.kind));
        news.map(|(id, waiting)| (id.clone(), waiting.kind)).collect()
    }

    /// When the new incidents go out, all together.
    fn first_message_time(&self, timing: Timing, incidents: &Incidents) -> Option<Time> {
        let new = || self.waiting.iter().filter(|(_, waiting)| waiting.kind == Kind::New);
        let oldest = new().map(|(_, waiting)| waiting.since).min()?;
        let newest = new().map(|(_, waiting)| waiting.since).max()?;
        let severity = new().filter_map(|(id, _)| Some(incidents.get(&id[..])?.severity)).max()?;

        let gathered = if new().count() < STORM {
            oldest + timing.group_wait
        } else {
            (newest + timing.group_wait).min(oldest + timing.group_wait.saturating_mul(STORM_WAITS))
        };
        // The rest of a storm is an update, unless it is worse than what has been sent.
        let as_bad = || self.pages.iter().filter(|page| page.severity >= severity);
        let in_storm = as_bad().map(|page| page.incidents).sum::<usize>() >= STORM;
        let calm = as_bad().map(|page| page.time + timing.update_interval).max();
        Some(calm.filter(|_| in_storm).map_or(gathered, |calm| calm.max(gathered)))
    }

    /// Once one reminder is due, those that soon will be go with it.
    fn reminders(
        &self,
        destination: &Destination,
        timing: Timing,
        incidents: &Incidents,
        now: Time,
    ) -> Batch {
        let due_by = |time: Time| {
            self.log.iter().filter(move |(id, entry)| {
                let wanted = incidents.get(&id[..]).is_some_and(|incident| {
                    let quiet = incident.acknowledged.is_some() || incident.silenced_by.is_some();
                    incident.is_open() && (destination.mirror || !quiet)
                });
                let due = entry.sent + timing.repeat_interval <= time;
                wanted && due && entry.open && !self.waiting.contains_key(*id)
            })
        };
        if due_by(now).next().is_none() {
            return Vec::new();
        }
        let soon = now + timing.repeat_interval / 4;
        due_by(soon).map(|(id, _)| (id.clone(), Kind::Reminder)).collect()
    }

    /// A batch for each thread in which something is due, with all of that thread's pending notices.
    fn follow_ups(&self, reminders: Batch, timing: Timing, now: Time) -> Vec<Batch> {
        let thread = |id: &str| self.log.get(id).map(LogEntry::thread);
        let mut last_sent: BTreeMap<&str, Time> = BTreeMap::new();
        for entry in self.log.values() {
            let last = last_sent.entry(entry.thread()).or_insert(entry.sent);
            *last = entry.sent.max(*last);
        }
        let mut batches: BTreeMap<&str, Batch> = BTreeMap::new();
        for (id, kind) in reminders {
            batches.entry(thread(&id).unwrap_or_default()).or_default().push((id, kind));
        }
        let news = || self.waiting.iter().filter_map(|(id, it)| Some((id, it, thread(id)?)));
        for (_, waiting, thread) in news() {
            let pause = if waiting.is_urgent { Duration::ZERO } else { timing.update_interval };
            let rested = last_sent.get(thread).is_none_or(|last| *last + pause <= now);
            let is_gathered = waiting.since + timing.group_wait <= now;
            if rested && (is_gathered || waiting.kind == Kind::Acknowledged) {
                batches.entry(thread).or_default();
            }
        }
        let crowded = batches.len() > MOST_MESSAGES;
        for (id, waiting, thread) in news() {
            if crowded || batches.contains_key(thread) {
                batches.entry(thread).or_default().push((id.clone(), waiting.kind));
            }
        }
        batches.into_values().collect()
    }

    fn send(
        &mut self,
        batch: Batch,
        policy: &Policy,
        incidents: &Incidents,
        now: Time,
    ) -> Notification {
        let mut news: Vec<(Kind, Cow<Incident>)> = Vec::new();
        for (id, kind) in batch {
            let present = incidents.get(&id[..]).copied().map(Cow::Borrowed);
            let incident = present.or_else(|| Some(Cow::Owned(self.log.get(&id)?.remains(&id))));
            news.extend(incident.map(|incident| (kind, incident)));
        }
        news.sort_by_key(|(kind, it)| (!it.is_open(), Reverse(it.severity), *kind, it.start));

        let mut message = Notification { time: now, ..Notification::default() };
        let mut identity = Vec::new();
        for (kind, incident) in &news {
            let entry = self.log.get(&incident.id);
            let (count, thread) = entry.map_or((0, ""), |entry| (entry.count, entry.thread()));
            let (id, start) = (&incident.id, incident.start.unwrap_or_default().0);
            identity.push(format!("{id} {start} {} {count} {thread}", kind.as_str()));
            add_new(&mut message.threads, entry.map_or(&[], |entry| &entry.threads), MOST_THREADS);
        }
        identity.sort_unstable();
        identity.push(policy.sender.clone());
        message.id = format!("{:032x}", xxh3_128(identity.join("\n").as_bytes()));

        let new = || news.iter().filter(|(kind, _)| *kind == Kind::New);
        if let Some(severity) = new().map(|(_, incident)| incident.severity).max() {
            self.pages.push(Page { time: now, incidents: new().count(), severity });
        }
        for (kind, incident) in news {
            self.waiting.remove(&incident.id);
            let entry = self.log.entry(incident.id.clone()).or_default();
            let changes = if kind == Kind::New { Vec::new() } else { entry.changes(&incident) };
            let was_acknowledged = entry.was_acknowledged;
            entry.record(&incident, &message.id, now);
            let mut incident = incident.into_owned();
            if message.notices.len() >= MOST_DETAILED {
                (incident.timeline, incident.changes) = (Vec::new(), Vec::new());
                incident.advice.truncate(1);
            }
            let announcements = entry.announcements.clone();
            message.notices.push(Notice {
                kind,
                incident,
                changes,
                announcements,
                was_acknowledged,
            });
        }
        message
    }
}
