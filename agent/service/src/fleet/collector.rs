//! The collector's side of its pipeline: messages become events, and silence becomes conditions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use regionwatch_engine::fleet::{
    Heartbeat, Registry, Stamp, Timing, condition, odd_links, set_back,
};
use regionwatch_engine::report::{self, Duty, Report, Silence};
use regionwatch_engine::{Condition, Engine, State, nic};
use regionwatch_patterns::{Daemon, Event, EventKind, Time};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::checkpoint::{self, Packed};
use super::shared::Position;
use super::wire::{self, Age, Batch};
use super::{Shared, random_id};
use crate::config::Config;
use crate::outbox::{Outbox, Stored};
use crate::store;

const KEY: &str = "collector";
/// A successor reads the stream again from the last checkpoint, so this only bounds that work.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const UPLOAD_BYTES_A_SECOND: f64 = 100_000.0;

/// What the collector keeps beside the engine's state, and commits with it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    /// A new random id whenever the state passes to another store, so that a copy can be told from a
    /// continuation.
    lineage: u64,
    /// That of the last checkpoint.
    serial: u64,
    position: Position,
    #[serde(rename = "roll")]
    registry: Registry,
    /// For each edge that lost its store: how far each of its logs had been counted by then.
    counted: BTreeMap<String, BTreeMap<String, Time>>,
}

/// What the tasks tell the pipeline.
pub enum Update {
    /// Messages from the stream, in order.
    Deliveries {
        deliveries: Vec<Delivery>,
        is_last: bool,
        taken: oneshot::Sender<()>,
    },
    Heartbeat {
        node: String,
        beat: Result<Heartbeat, String>,
        time: Time,
    },
    /// An exchange with the broker has ended.
    BrokerChecked {
        broker: Result<(), String>,
        checkpoint_failure: Option<String>,
        time: Time,
    },
}

pub struct Delivery {
    pub position: Position,
    pub node: String,
    pub content: Result<Content, String>,
}

pub struct Content {
    pub stamp: Stamp,
    pub made: Time,
    pub clock_offset_ms: Option<i64>,
    pub age: Age,
    pub events: Vec<Event>,
    pub samples: Vec<nic::Sample>,
}

impl Content {
    /// `follows` and `offset` come from the message's headers.
    pub fn decode(
        node: &str,
        payload: &[u8],
        follows: u64,
        offset: Option<i64>,
    ) -> Result<Content, String> {
        let mut batch: Batch = wire::decode(payload)?;
        Ok(Content {
            stamp: Stamp { run: batch.run, number: batch.number, follows },
            made: batch.made,
            clock_offset_ms: batch.clock_offset_ms.or(offset),
            age: batch.age,
            events: batch.take_events(Some(node))?,
            samples: batch.take_samples(node),
        })
    }
}

pub struct Collector {
    pub shared: Arc<Shared>,
    saved: Saved,
    node: String,
    timing: Timing,
    /// The stream has been read to its end, or cannot be read.
    pub has_caught_up: bool,
    next_checkpoint: Instant,
    /// Since when checkpoints have failed, and why.
    upload_failure: Option<(Time, String)>,
    has_conditions: bool,
}

impl Saved {
    pub fn read(connection: &Connection) -> anyhow::Result<Saved> {
        Ok(store::get(connection, KEY)?.unwrap_or_default())
    }
}

impl Collector {
    /// Goes on from what the store holds or, if that is not the latest, from the checkpoint.
    pub fn open(
        config: &Config,
        shared: Arc<Shared>,
        mut saved: Saved,
        engine: &mut State,
        outbox: &mut Stored,
    ) -> Collector {
        let last_checkpoint = shared.state().last_checkpoint.take();
        match last_checkpoint.map(|bytes| checkpoint::unpack(&bytes)) {
            Some(Ok(theirs))
                if theirs.collector.lineage != saved.lineage
                    || theirs.collector.serial > saved.serial =>
            {
                (saved, *engine) = (Saved { lineage: 0, ..theirs.collector }, theirs.engine);
                outbox.give_way_to(theirs.outbox);
            }
            Some(Err(error)) => tracing::warn!("going on without the broker's checkpoint: {error}"),
            _ => {}
        }
        if saved.lineage == 0 {
            saved.lineage = random_id();
        }
        // What waits in the outbox of a restarted collector may not have reached the broker.
        shared.state().must_upload = saved.serial + 1;
        shared.state().position = saved.position;
        Collector {
            shared,
            saved,
            node: config.node(),
            timing: config.fleet.clone().unwrap_or_default().timing(),
            has_caught_up: false,
            next_checkpoint: Instant::now(),
            upload_failure: None,
            has_conditions: true,
        }
    }

    /// Returns whether there was a finding among them.
    pub fn take(
        &mut self,
        deliveries: Vec<Delivery>,
        engine: &mut Engine,
        outbox: &mut Outbox,
        now: Time,
    ) -> bool {
        let mut has_findings = false;
        for Delivery { position, node, content } in deliveries {
            self.saved.position = position;
            if content
                .as_ref()
                .is_ok_and(|it| self.saved.registry.has_started_afresh(&node, it.stamp))
            {
                self.saved.counted.insert(node.clone(), engine.log_ends(&node));
            }
            match content {
                Ok(content) if self.saved.registry.admit(&node, content.stamp, now) => {
                    if content.age == Age::History {
                        outbox.alerter.expect_history(now);
                    }
                    has_findings |= self.observe(&node, content, engine, now);
                }
                Ok(_) => {}
                Err(reason) => self.saved.registry.reject(&node, &reason, now),
            }
        }
        self.shared.state().position = self.saved.position;
        has_findings
    }

    fn observe(&mut self, node: &str, content: Content, engine: &mut Engine, now: Time) -> bool {
        let registry = &mut self.saved.registry;
        let offset = content.clock_offset_ms.or(registry.offset_of(node)).unwrap_or(0);
        let corrected = |time: Time| Time(time.0.saturating_sub(offset)).min(now);
        let mut has_findings = false;
        registry.messages.events += content.events.len() as u64;
        let counted = self.saved.counted.get(node).filter(|_| content.age != Age::Fresh);
        for mut event in content.events {
            let is_finding = matches!(event.kind, EventKind::Finding(_));
            if is_finding && engine.catalogue().signature(&event.rule).is_none() {
                registry.notice("edge-signature-unknown", node, event.count, &event.rule, now);
            }
            has_findings |= event.is_notable();
            set_back(&mut event, offset);
            // Tasks' logs are not tracked, and go by the daemons' beside them.
            let end = counted.and_then(|ends| {
                ends.get(&event.origin.stream)
                    .or(ends.values().max().filter(|_| event.origin.daemon == Daemon::Task))
            });
            if is_finding && end.is_some_and(|end| !keep_after(&mut event, *end)) {
                continue;
            }
            match content.age {
                // It arrived when the edge read it, however long it has been on its way since.
                Age::Fresh => engine.observe_arriving(event, corrected(content.made)),
                Age::Missed | Age::History => engine.observe(&event),
            }
        }
        for sample in content.samples {
            engine.observe_nic(nic::Sample { time: corrected(sample.time), ..sample });
        }
        has_findings
    }

    /// Returns whether an edge has come or gone, which the stream would not tell a successor.
    pub fn take_heartbeat(
        &mut self,
        node: &str,
        beat: Result<Heartbeat, String>,
        engine: &Engine,
        time: Time,
    ) -> bool {
        let mut beat = match beat {
            Ok(beat) => beat,
            Err(reason) => {
                self.saved.registry.reject(node, &reason, time);
                return false;
            }
        };
        let family = |id: &str| engine.catalogue().signature(id).map(|it| it.family.as_str());
        beat.conditions.retain(|condition| family(&condition.signature) == Some("agent"));
        let has_changed = self.saved.registry.take_heartbeat(node, beat, time);
        if has_changed {
            self.next_checkpoint = Instant::now();
        }
        has_changed
    }

    /// The fleet's conditions, unless there are none and were none.
    pub fn take_broker_check(
        &mut self,
        broker: Result<(), String>,
        checkpoint_failure: Option<String>,
        engine: &Engine,
        time: Time,
    ) -> Option<Vec<Condition>> {
        let since = self.upload_failure.take().map_or(time, |(since, _)| since);
        self.upload_failure = checkpoint_failure.filter(|_| broker.is_ok()).map(|why| (since, why));
        self.saved.registry.take_broker_check(broker, self.timing, time);
        self.has_caught_up |= self.saved.registry.outage(self.timing, time).is_some();

        let mut conditions = self.saved.registry.conditions(&self.node, self.timing, time);
        conditions.extend(odd_links(engine.nic().samples(), time));
        if let Some((since, why)) = self.upload_failure.clone()
            && time.since(since) >= self.timing.silent_after
        {
            conditions.push(condition("checkpoint-failing", Some(&self.node), since, why));
        }
        let had_any = std::mem::replace(&mut self.has_conditions, !conditions.is_empty());
        (had_any || self.has_conditions).then_some(conditions)
    }

    /// Adds what only the collector knows.
    pub fn complete(&self, report: &mut Report, engine: &Engine) {
        report.input = self.saved.registry.input();
        self.saved.registry.note_live_hosts(&mut report.incidents, engine.catalogue());
    }

    pub fn status(&self, now: Time) -> report::Fleet {
        let registry = &self.saved.registry;
        report::Fleet {
            duty: Duty::Collector,
            collector: Some(self.node.clone()),
            broker_trouble: registry.outage(self.timing, now).map(|(_, why)| why.clone()),
            messages: registry.messages,
            edges: registry.edges(self.timing, now),
            ..report::Fleet::default()
        }
    }

    pub fn problem(&self, now: Time) -> Option<String> {
        self.saved.registry.outage(self.timing, now).map(|_| "the broker cannot be used".into())
    }

    pub fn note_step(&self) {
        self.shared.state().stepped = Some(Instant::now());
    }

    pub fn note_silences(&self, silences: impl Iterator<Item = Silence>) {
        self.shared.state().silences = silences.collect();
    }

    /// Makes a checkpoint if one is due. Alerts wait for one that `is_urgent`.
    pub fn checkpoint(
        &mut self,
        outbox: &Outbox,
        engine: &State,
        is_urgent: bool,
    ) -> anyhow::Result<()> {
        if !is_urgent && Instant::now() < self.next_checkpoint {
            return Ok(());
        }
        self.saved.serial += 1;
        let (serial, bytes) = (self.saved.serial, checkpoint::pack(&self.saved, outbox, engine)?);
        let rest = Duration::from_secs_f64(bytes.len() as f64 / UPLOAD_BYTES_A_SECOND);
        self.next_checkpoint = Instant::now() + rest.max(CHECKPOINT_EVERY);
        if is_urgent {
            self.shared.state().must_upload = serial;
        }
        self.shared.checkpoint.send_replace(Some(Arc::new(Packed { serial, bytes })));
        Ok(())
    }

    pub fn save(&self, connection: &Connection) -> anyhow::Result<()> {
        Ok(store::put(connection, KEY, &serde_json::to_string(&self.saved)?)?)
    }

    /// Lets the messages so far be acknowledged.
    pub fn saved(&self) {
        self.shared.committed.send_replace(self.saved.position);
    }
}

/// Cuts an event down to its records after `end`, taking them to be evenly spread. False if it has none.
fn keep_after(event: &mut Event, end: Time) -> bool {
    let Some((first, last)) = event.time.zip(event.last).filter(|(first, _)| *first <= end) else {
        return true;
    };
    if last > end {
        let share = last.since(end).as_secs_f64() / last.since(first).as_secs_f64();
        (event.count, event.time) =
            (((event.count - 1) as f64 * share).ceil() as u64, Some(Time(end.0 + 1)));
    }
    last > end && event.count > 0
}
