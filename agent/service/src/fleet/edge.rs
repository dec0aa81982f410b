//! An edge's side of the pipeline: what it passes on, and when it sends alerts itself.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use regionwatch_engine::alerts::Silences;
use regionwatch_engine::fleet::{Heartbeat, condition};
use regionwatch_engine::report::{self, Duty, Incident};
use regionwatch_engine::{Condition, Engine, nic};
use regionwatch_patterns::{
    Event, EventKind, FactKind, Severity, Time, fold_repeats, same_host, spoken,
};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::wire::{self, Age, Batch};
use super::{Spool, Uplink, random_id};
use crate::config::{Config, Fleet, Role};
use crate::store;

const KEY: &str = "edge";
/// A message is split until it is below this.
const USUAL_MESSAGE: usize = 128 << 10;
const MOST_EVENTS: usize = 200;
/// More than this many events are not kept waiting for a commit.
const MOST_GATHERED: usize = 2000;
/// How long a drop is reported once a collector can be reached.
const NOTICE: Duration = Duration::from_secs(15 * 60);
/// How far back an edge that has never reached a collector still alerts.
const HISTORY: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Notes {
    /// When a collector was last reached.
    contact: Time,
    is_alone: bool,
    silences: Vec<report::Silence>,
    /// How many records had been dropped when the last notice of it ended.
    dropped_before: u64,
    /// When that count last grew, or no collector could have been told.
    dropped_at: Time,
}

/// What only the pipeline knows.
pub struct Progress<'a> {
    pub input: &'a report::Input,
    pub store: Option<&'a Connection>,
    pub is_store_failing: bool,
}

pub struct Edge {
    pub uplink: Arc<Uplink>,
    pub spool: Spool,
    config: Fleet,
    node: String,
    run: u64,
    notes: Notes,
    /// Since when no collector has been reached, by a clock that cannot be set.
    last_contact: Instant,
    started: Instant,
    events: BTreeMap<Age, Vec<Event>>,
    samples: Vec<nic::Sample>,
    hosts: BTreeSet<String>,
    /// The agent's own trouble, by source.
    conditions: BTreeMap<String, Vec<Condition>>,
    dropped: u64,
}

fn is_routine(event: &Event) -> bool {
    event.kind == EventKind::Fact(FactKind::LogAdvanced)
}

impl Edge {
    /// `engine` is given what was committed after its own state.
    pub fn open(
        config: &Config,
        store: Option<&Connection>,
        mut spool: Spool,
        engine: &mut Engine,
        now: Time,
    ) -> Edge {
        for body in std::mem::take(&mut spool.beyond_engine) {
            let Ok(mut batch) = wire::decode::<Batch>(&body) else { continue };
            for event in batch.take_events(None).unwrap_or_default() {
                match batch.age {
                    Age::Fresh => engine.observe_arriving(event, batch.made),
                    _ => engine.observe(&event),
                }
            }
        }
        let uplink = Arc::new(Uplink::default());
        uplink.state().published = spool.marks.published;
        let notes = store.and_then(|store| store::get(store, KEY).ok()?);
        let notes = notes.unwrap_or(Notes { contact: now - HISTORY, ..Notes::default() });
        uplink.state().silences.clone_from(&notes.silences);
        Edge {
            uplink,
            dropped: spool.marks.dropped,
            spool,
            config: config.fleet.clone().unwrap_or_default(),
            node: config.node(),
            run: random_id(),
            notes,
            last_contact: Instant::now(),
            started: Instant::now(),
            events: BTreeMap::new(),
            samples: Vec::new(),
            hosts: BTreeSet::new(),
            conditions: BTreeMap::new(),
        }
    }

    /// Returns how long these can wait for a commit.
    pub fn gather(&mut self, events: &[Event], age: Age, now: Time) -> Duration {
        for host in events.iter().filter(|it| is_routine(it)).flat_map(|it| &it.origin.host) {
            if self.hosts.len() < wire::MOST_HOSTS && !same_host(host, &self.node) {
                self.hosts.insert(host.clone());
            }
        }
        let arrival = Some(now).filter(|_| age == Age::Fresh);
        self.events.entry(age).or_default().extend(events.iter().map(|event| Event {
            time: event.time.or(arrival),
            last: event.last.or(arrival),
            ..event.clone()
        }));
        if events.iter().all(is_routine) { self.config.heartbeat } else { Duration::ZERO }
    }

    pub fn gather_sample(&mut self, sample: &nic::Sample) -> Duration {
        self.samples.push(sample.clone());
        self.config.heartbeat
    }

    pub fn gather_conditions(&mut self, source: &str, conditions: &[Condition]) {
        self.conditions.insert(source.to_owned(), conditions.to_vec());
    }

    pub fn has_gathered(&self) -> bool {
        !(self.events.is_empty() && self.samples.is_empty())
    }

    pub fn is_full(&self) -> bool {
        self.events.values().map(Vec::len).sum::<usize>() >= MOST_GATHERED
    }

    /// Turns what has been gathered into messages. Returns whether any tells of a record.
    pub fn seal(&mut self, now: Time) -> bool {
        let clock_offset_ms = self.uplink.state().clock.offset_ms;
        let head = Batch { run: self.run, made: now, clock_offset_ms, ..Batch::default() };
        let mut has_records = false;
        if !self.samples.is_empty() {
            self.events.entry(Age::Fresh).or_default();
        }
        for (age, events) in std::mem::take(&mut self.events) {
            let events = fold_progress(fold_repeats(events));
            has_records |= !events.iter().all(is_routine);
            let nic =
                if age == Age::Fresh { std::mem::take(&mut self.samples) } else { Vec::new() };
            if !(events.is_empty() && nic.is_empty()) {
                self.pack(Batch { age, nic, ..head.clone() }, &events);
            }
        }
        has_records
    }

    fn pack(&mut self, head: Batch, events: &[Event]) {
        let batch = Batch { number: self.spool.marks.sealed + 1, ..head.clone() };
        let body = (events.len() <= MOST_EVENTS).then(|| wire::encode(&batch.with_events(events)));
        match body.filter(|body| body.len() <= USUAL_MESSAGE || events.len() <= 1) {
            Some(body) => {
                let records = events.iter().filter(|it| !is_routine(it)).map(|it| it.count).sum();
                self.spool.push(body, records, (self.config.spool_mib as usize) << 20);
            }
            None => {
                let (first, second) = events.split_at(events.len() / 2);
                self.pack(Batch { nic: Vec::new(), ..head.clone() }, first);
                self.pack(head, second);
            }
        }
    }

    pub fn save(&self, connection: &Connection, has_engine: bool) -> anyhow::Result<()> {
        store::put(connection, KEY, &serde_json::to_string(&self.notes)?)?;
        self.spool.save(connection, has_engine)
    }

    /// Gives the uplink messages and a heartbeat, and takes its results.
    pub fn exchange(&mut self, progress: Progress, now: Time) {
        let settled = std::mem::take(&mut self.uplink.state().settled);
        settled.into_iter().for_each(|is_published| self.spool.settle(is_published));
        let messages = self.spool.hand_out(progress.store, progress.is_store_failing);
        let beat = Heartbeat {
            version: env!("CARGO_PKG_VERSION").into(),
            interval_ms: self.config.heartbeat.as_millis() as u32,
            uptime_ms: self.started.elapsed().as_millis() as u64,
            files: progress.input.files,
            bytes: progress.input.bytes,
            spooled: self.spool.waiting() as u64,
            dropped: self.spool.marks.dropped,
            hosts: self.hosts.iter().cloned().collect(),
            conditions: self.conditions.values().flatten().cloned().chain(self.drops()).collect(),
            ..Heartbeat::default()
        };

        let mut state = self.uplink.state();
        if !messages.is_empty() {
            state.messages.extend(messages);
            self.uplink.has_messages.notify_one();
        }
        let signatures = |beat: &Heartbeat| {
            Vec::from_iter(beat.conditions.iter().map(|it| it.signature.clone()))
        };
        if state.stepped.is_some() && signatures(&beat) != signatures(&state.beat) {
            self.uplink.has_news.notify_one();
        }
        (state.beat, state.stepped) = (beat, Some(Instant::now()));
        let notes = &mut self.notes;
        if let Some(contact) = state.contact.take() {
            (notes.contact, notes.is_alone, self.last_contact) = (contact, false, Instant::now());
            notes.silences.clone_from(&state.silences);
        }
        // After a freeze, a heartbeat must be tried first.
        let is_cut_off = matches!(state.collector, Some(Err(_)));
        notes.is_alone |= is_cut_off && self.last_contact.elapsed() >= self.config.alone_after;

        let dropped = std::mem::replace(&mut self.dropped, self.spool.marks.dropped);
        if self.dropped > dropped || !matches!(state.collector, Some(Ok(_))) {
            notes.dropped_at = now;
        } else if now.since(notes.dropped_at) >= NOTICE {
            notes.dropped_before = self.dropped;
        }
    }

    fn drops(&self) -> Option<Condition> {
        let count = self.spool.marks.dropped.saturating_sub(self.notes.dropped_before);
        let reason = || format!("{count} records were dropped");
        (count > 0).then(|| self.condition("spool-overflowed", reason()))
    }

    fn condition(&self, signature: &str, reason: String) -> Condition {
        Condition { since: None, ..condition(signature, Some(&self.node), Time(0), reason) }
    }

    /// Why no collector is being reached, once that has lasted.
    fn isolation(&self) -> Option<String> {
        let has_lasted =
            self.notes.is_alone || self.last_contact.elapsed() >= self.config.silent_after;
        self.uplink.state().collector.clone()?.err().filter(|_| has_lasted)
    }

    /// What is wrong with this agent's part in the fleet, for its own report.
    pub fn conditions(&self) -> Vec<Condition> {
        let isolation = self.isolation();
        let state = self.uplink.state();
        // With no active collector, none would say that the cluster is unwatched.
        let stands_by = self.config.role == Role::Collector && !state.is_collecting;
        let signature = if stands_by { "broker-unreachable" } else { "collector-unreachable" };
        let trouble = match state.collector_failure.clone() {
            Some(why) => Some(self.condition("collector-failing", why)),
            None => isolation.map(|why| self.condition(signature, why)),
        };
        trouble.into_iter().chain(self.drops()).collect()
    }

    pub fn problem(&self) -> Option<String> {
        self.isolation().map(|_| "no collector is being reached".into())
    }

    pub fn status(&self) -> report::Fleet {
        let state = self.uplink.state();
        report::Fleet {
            duty: if self.config.role == Role::Collector { Duty::Standby } else { Duty::Edge },
            collector: state.collector.clone().and_then(Result::ok),
            broker_trouble: state.broker_trouble.clone(),
            spooled: self.spool.waiting() as u64,
            dropped: self.spool.marks.dropped,
            alone: self.notes.is_alone,
            ..report::Fleet::default()
        }
    }

    pub fn is_alone(&self) -> bool {
        self.notes.is_alone
    }

    /// The configuration for the outbox, which has no channels while a collector does the sending.
    pub fn channels(&self, mut config: Config) -> Config {
        if !self.is_alone() {
            config.remove_channels();
        }
        // On a collector's host, the ping stands for the active collector.
        config.alerts.heartbeat_url.take_if(|_| self.config.role == Role::Collector);
        // The sender's name keeps its messages' ids apart from the collector's.
        config.fleet.iter_mut().for_each(|fleet| fleet.role = Role::Edge);
        config
    }

    /// The critical incidents that the collector has neither silenced nor had time to send.
    pub fn unsent(&self, incidents: &[Incident], group_wait: Duration, now: Time) -> Vec<Incident> {
        let since = self.notes.contact - self.config.heartbeat - group_wait;
        let is_wanted = |it: &&Incident| {
            it.severity == Severity::Critical && it.last_evidence.is_some_and(|last| last >= since)
        };
        let mut own: Vec<Incident> = incidents.iter().filter(is_wanted).cloned().collect();
        let mut silences = Silences::default();
        for silence in &self.notes.silences {
            let _ = silences.add(silence.clone(), now);
        }
        silences.mark(&mut own, now);
        own.retain(|incident| incident.silenced_by.is_none());
        let (node, wait) = (&self.node, spoken(self.config.alone_after));
        for incident in &mut own {
            incident.explanation += &format!(
                " The agent on {node} sends this itself, having reached no collector for over \
                 {wait}. It knows only that host's logs."
            );
        }
        own
    }
}

/// Of a log's reports of how far it has been read, the last says it all.
fn fold_progress(mut events: Vec<Event>) -> Vec<Event> {
    let mut latest = HashMap::new();
    let mut is_kept = vec![true; events.len()];
    for at in 0..events.len() {
        if is_routine(&events[at])
            && let Some(earlier) = latest.insert(events[at].origin.clone(), at)
        {
            events[at].fields = std::mem::take(&mut events[earlier].fields);
            is_kept[earlier] = false;
        }
    }
    events
        .into_iter()
        .zip(is_kept)
        .filter_map(|(event, is_kept)| is_kept.then_some(event))
        .collect()
}
