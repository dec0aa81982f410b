//! The agent's part in a fleet: none, an edge's or the collector's.

use std::sync::Arc;
use std::time::Duration;

use regionwatch_engine::protocol::Request;
use regionwatch_engine::report::{self, Report};
use regionwatch_engine::{Condition, Engine, State};
use regionwatch_patterns::Time;
use rusqlite::Connection;

use super::diagnosis::Diagnosis;
use super::logs::Logs;

use super::storage::Storage;
use super::throttle::Throttle;
use crate::config::Config;
use crate::fleet::wire::Age;
use crate::fleet::{Collector, Edge, Progress, Spool, Update, Uplink};
use crate::outbox::Outbox;
use crate::sink::{Input, Sink};
use crate::store::Store;

const SECOND: Duration = Duration::from_secs(1);
/// The source of the conditions that are about the fleet itself.
const FLEET: &str = "fleet";

pub enum Member {
    /// There is no fleet.
    Single,
    Edge {
        edge: Box<Edge>,
        /// A commit without the engine's state, which takes longer to look through.
        next_spooling: Throttle,
        reported: Option<Vec<Condition>>,
    },
    Collector(Box<Collector>),
}

/// What an edge has learned from its uplink.
pub struct Exchange {
    pub status: report::Fleet,
    /// The fleet's conditions, if they have changed.
    pub conditions: Option<Input>,
    /// It has started or stopped sending alerts itself.
    pub has_switched: bool,
}

impl Member {
    pub fn edge(config: &Config, store: &Store, spool: Spool, engine: &mut Engine) -> Member {
        let edge = Box::new(Edge::open(config, store.reader(), spool, engine, crate::now()));
        Member::Edge { edge, next_spooling: Throttle::default(), reported: None }
    }

    pub fn uplink(&self) -> Option<Arc<Uplink>> {
        if let Member::Edge { edge, .. } = self { Some(edge.uplink.clone()) } else { None }
    }

    pub fn is_collector(&self) -> bool {
        matches!(self, Member::Collector(_))
    }

    /// The configuration for the outbox.
    pub fn channels(&self, config: Config) -> Config {
        if let Member::Edge { edge, .. } = self { edge.channels(config) } else { config }
    }

    pub fn has_caught_up(&self) -> bool {
        if let Member::Collector(collector) = self { collector.has_caught_up } else { true }
    }

    pub fn may_send(&self) -> bool {
        if let Member::Collector(collector) = self { collector.shared.may_send() } else { true }
    }

    pub fn problem(&self, now: Time) -> Option<String> {
        match self {
            Member::Single => None,
            Member::Edge { edge, .. } => edge.problem(),
            Member::Collector(collector) => collector.problem(now),
        }
    }

    /// A silence on an edge would seem to work, and stop no alert.
    pub fn refusal(&self, request: &Request) -> Option<String> {
        let Member::Edge { edge, .. } = self else { return None };
        (request.writes() && !edge.is_alone()).then(|| match edge.status().collector {
            Some(name) => format!("alerts are sent by the collector, so ask there: {name}"),
            None => "alerts are sent by the collector, so ask there".to_owned(),
        })
    }

    pub fn save(&self, connection: &Connection) -> anyhow::Result<()> {
        match self {
            Member::Single => Ok(()),
            Member::Edge { edge, .. } => edge.save(connection, true),
            Member::Collector(collector) => collector.save(connection),
        }
    }

    /// Call after each commit.
    pub fn committed(&mut self, is_saved: bool) {
        match self {
            Member::Edge { edge, .. } if is_saved => edge.spool.saved(true),
            Member::Edge { edge, .. } => edge.spool.not_saved(),
            Member::Collector(collector) if is_saved => collector.saved(),
            _ => {}
        }
    }

    /// An edge passes on all that it learns.
    pub fn pass_on(&mut self, input: &Input, expects_history: bool, now: Time) {
        let Member::Edge { edge, next_spooling, .. } = self else { return };
        let old = if expects_history { Age::History } else { Age::Missed };
        match input {
            Input::Events(events) => next_spooling.within(edge.gather(events, Age::Fresh, now)),
            Input::History(events) => next_spooling.within(edge.gather(events, old, now)),
            Input::Nic(sample) => next_spooling.within(edge.gather_sample(sample)),
            Input::Conditions { source, conditions } if source != FLEET => {
                edge.gather_conditions(source, conditions)
            }
            _ => {}
        }
        if edge.is_full() {
            next_spooling.at_once();
        }
    }

    /// `engine` is the state that is about to be committed.
    pub fn prepare_commit(
        &mut self,
        engine: &State,
        outbox: &Outbox,
        storage: &mut Storage,
        now: Time,
    ) -> anyhow::Result<()> {
        match self {
            Member::Single => {}
            // After a power cut, records that were sent must not be read and sent again.
            Member::Edge { edge, .. } => storage.must_sync |= edge.seal(now),
            Member::Collector(collector) => {
                collector.checkpoint(outbox, engine, storage.must_sync)?;
                // Messages are acknowledged after it.
                storage.must_sync = true;
            }
        }
        Ok(())
    }

    /// Commits an edge's spool with the offsets that it came from. After a crash, the engine
    /// catches up from the spool.
    pub fn commit_spool(&mut self, storage: &mut Storage, logs: &mut Logs, sink: &Sink, now: Time) {
        let Member::Edge { edge, next_spooling, .. } = self else { return };
        if !next_spooling.is_due() {
            return;
        }
        next_spooling.done(SECOND / 4, Throttle::RARELY);
        if !edge.has_gathered() {
            return;
        }
        let must_sync = edge.seal(now);
        // A new store must be written whole, and one that fails is tried again in its own time.
        if storage.store.is_blank() || storage.failure().is_some() {
            edge.spool.not_saved();
            return storage.next_commit.within(Duration::ZERO);
        }
        let committed = storage.commit(must_sync, |transaction, tables| {
            logs.save(transaction, false)?;
            edge.save(transaction, false)?;
            tables.put_positions(transaction, &mut sink.positions())
        });
        match committed {
            Ok(_) => {
                logs.tailer.mark_saved();
                edge.spool.saved(false);
            }
            Err(_) => storage.next_commit.at_once(),
        }
    }

    /// Tells the fleet's tasks how far this agent has got. Only an edge gets something back.
    pub fn exchange(
        &mut self,
        input: &report::Input,
        storage: &Storage,
        now: Time,
    ) -> Option<Exchange> {
        if let Member::Collector(collector) = self {
            collector.note_step();
        }
        let Member::Edge { edge, reported, .. } = self else { return None };
        let (was_alone, is_store_failing) = (edge.is_alone(), storage.failure().is_some());
        edge.exchange(Progress { input, store: storage.store.reader(), is_store_failing }, now);
        let conditions = edge.conditions();
        let have_changed = reported.replace(conditions.clone()).as_ref() != Some(&conditions);
        Some(Exchange {
            status: edge.status(),
            conditions: have_changed
                .then(|| Input::Conditions { source: FLEET.into(), conditions }),
            has_switched: edge.is_alone() != was_alone,
        })
    }

    /// Shows the outbox what this agent is to send. Returns whether it queued anything.
    pub fn review(
        &self,
        report: &mut Report,
        engine: &Engine,
        outbox: &mut Outbox,
        config: &Config,
        now: Time,
    ) -> bool {
        match self {
            Member::Edge { edge, .. } if edge.is_alone() => {
                outbox.alerter.silences.mark(&mut report.incidents, now);
                let incidents = edge.unsent(&report.incidents, config.alerts.group_wait, now);
                return outbox.review(&mut Report { incidents, ..Report::default() }, now);
            }
            Member::Collector(collector) => {
                collector.complete(report, engine);
                collector.note_silences(outbox.alerter.silences.active(now).cloned());
            }
            _ => {}
        }
        outbox.review(report, now)
    }

    pub fn collector_status(&self, now: Time) -> Option<report::Fleet> {
        if let Member::Collector(collector) = self { Some(collector.status(now)) } else { None }
    }

    /// Takes what the tasks have for the collector. Returns the fleet's conditions, if there are new
    /// ones.
    pub fn update(
        &mut self,
        update: Update,
        diagnosis: &mut Diagnosis,
        outbox: &mut Outbox,
        storage: &mut Storage,
        now: Time,
    ) -> Option<Input> {
        let Member::Collector(collector) = self else { return None };
        let Diagnosis { engine, next_report, .. } = diagnosis;
        match update {
            Update::Deliveries { deliveries, is_last, taken } => {
                let has_findings = collector.take(deliveries, engine, outbox, now);
                collector.has_caught_up |= is_last;
                next_report.within(if has_findings { Duration::ZERO } else { SECOND });
                storage.next_commit.within(if has_findings { SECOND } else { 10 * SECOND });
                let _ = taken.send(());
                None
            }
            Update::Heartbeat { node, beat, time } => {
                if collector.take_heartbeat(&node, beat, engine, time) {
                    storage.next_commit.within(SECOND);
                }
                next_report.within(2 * SECOND);
                None
            }
            Update::BrokerChecked { broker, checkpoint_failure, time } => {
                let conditions =
                    collector.take_broker_check(broker, checkpoint_failure, engine, time)?;
                Some(Input::Conditions { source: FLEET.into(), conditions })
            }
        }
    }
}
