//! The pipeline's dealings with the fleet, as an edge or as the collector.

use std::sync::Arc;
use std::time::Duration;

use regionwatch_engine::protocol::Request;
use regionwatch_engine::report::Report;
use regionwatch_engine::{Condition, Engine};
use regionwatch_patterns::Time;
use rusqlite::Connection;

use super::chore::Chore;
use super::pipeline::Pipeline;
use super::{Input, alerting};
use crate::config::Config;
use crate::fleet::wire::Age;
use crate::fleet::{Collector, Edge, News, Spool, Uplink, Vitals};
use crate::store::{self, Store};

const SECOND: Duration = Duration::from_secs(1);
/// The source of the conditions that are about the fleet itself.
const FLEET: &str = "fleet";

pub enum Member {
    /// There is no fleet.
    Single,
    Edge {
        edge: Box<Edge>,
        /// A commit without the engine's state, which may be too large to write often.
        dispatch: Chore,
        said: Option<Vec<Condition>>,
    },
    Collector(Box<Collector>),
}

impl Member {
    pub fn edge(config: &Config, store: &Store, spool: Spool, engine: &mut Engine) -> Member {
        let edge = Box::new(Edge::open(config, store.reader(), spool, engine, crate::now()));
        Member::Edge { edge, dispatch: Chore::new(), said: None }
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
        if let Member::Collector(collector) = self { collector.desk.may_send() } else { true }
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
    pub fn settle(&mut self, is_saved: bool) {
        match self {
            Member::Edge { edge, .. } if is_saved => edge.spool.saved(true),
            Member::Edge { edge, .. } => edge.spool.not_saved(),
            Member::Collector(collector) if is_saved => collector.saved(),
            _ => {}
        }
    }
}

impl Pipeline {
    /// An edge passes on all that it learns.
    pub(super) fn pass_on(&mut self, input: &Input, now: Time) {
        let Member::Edge { edge, dispatch, .. } = &mut self.fleet else { return };
        let old = if self.outbox.alerter.expects_history() { Age::History } else { Age::Missed };
        match input {
            Input::Events(events) => dispatch.within(edge.gather(events, Age::Fresh, now)),
            Input::History(events) => dispatch.within(edge.gather(events, old, now)),
            Input::Nic(sample) => dispatch.within(edge.gather_sample(sample)),
            Input::Conditions { source, conditions } if source != FLEET => {
                edge.gather_conditions(source, conditions)
            }
            _ => {}
        }
        if edge.is_full() {
            dispatch.at_once();
        }
    }

    /// `engine` is the state that is about to be committed.
    pub(super) fn prepare_fleet(&mut self, engine: &str, now: Time) -> anyhow::Result<()> {
        match &mut self.fleet {
            Member::Single => {}
            // After a power cut, records that were sent must not be read and sent again.
            Member::Edge { edge, .. } => self.must_sync |= edge.seal(now),
            Member::Collector(collector) => {
                collector.share(&self.outbox, engine, self.must_sync)?;
                // Messages are acknowledged after it.
                self.must_sync = true;
            }
        }
        Ok(())
    }

    pub(super) fn tend_fleet(&mut self) {
        if let Member::Collector(collector) = &self.fleet {
            return collector.note_step();
        }
        self.dispatch();
        let now = self.now();
        let Member::Edge { edge, said, .. } = &mut self.fleet else { return };
        let (report, was_alone) = (self.handle.published().report.clone(), edge.is_alone());
        let is_store_failing = self.trouble.store_failure.is_some();
        let vitals = Vitals { input: &report.input, store: self.store.reader(), is_store_failing };
        edge.exchange(vitals, now);
        self.handle.published().agent.fleet = Some(edge.status());

        let (conditions, has_turned) = (edge.conditions(), edge.is_alone() != was_alone);
        if said.replace(conditions.clone()).as_ref() != Some(&conditions) {
            self.learn(Input::Conditions { source: FLEET.into(), conditions });
        }
        if has_turned {
            let channels = alerting::channels(&self.setup.config, &self.options);
            self.outbox.reconfigure(self.fleet.channels(channels));
            self.diagnosis.at_once();
            self.commit.within(Duration::ZERO);
        }
    }

    /// Commits the spool with the offsets that it came from. After a crash, the engine catches up
    /// from the spool.
    fn dispatch(&mut self) {
        let now = self.now();
        let Member::Edge { edge, dispatch, .. } = &mut self.fleet else { return };
        if !dispatch.is_due() {
            return;
        }
        dispatch.done(SECOND / 4, 3600 * SECOND);
        if !edge.has_gathered() {
            return;
        }
        let must_sync = edge.seal(now);
        // A new store must be written whole, and one that fails is tried again in its own time.
        if self.store.is_blank() || self.trouble.store_failure.is_some() {
            edge.spool.not_saved();
            return self.commit.within(Duration::ZERO);
        }
        let committed = self.store.commit(must_sync, |transaction| {
            for (id, checkpoint) in self.tailer.changes(false) {
                store::put_checkpoint(transaction, id, checkpoint)?;
            }
            let remembered = serde_json::to_string(&*self.handle.remembered())?;
            store::put(transaction, "remembered", &remembered)?;
            edge.save(transaction, false)
        });
        match committed {
            Ok(()) => {
                self.tailer.mark_saved();
                edge.spool.saved(false);
            }
            Err(_) => self.commit.at_once(),
        }
    }

    /// Shows the outbox what this agent is to send. Returns whether it queued anything.
    pub(super) fn review_as_member(&mut self, report: &mut Report, now: Time) -> bool {
        match &self.fleet {
            Member::Edge { edge, .. } if edge.is_alone() => {
                self.outbox.alerter.silences.mark(&mut report.incidents, now);
                let wait = self.setup.config.alerts.group_wait;
                let incidents = edge.unsent(&report.incidents, wait, now);
                return self.outbox.review(&mut Report { incidents, ..Report::default() }, now);
            }
            Member::Collector(collector) => {
                collector.complete(report, &self.engine);
                collector.note_silences(self.outbox.alerter.silences.active(now).cloned());
                let status = collector.status(now);
                self.handle.published().agent.fleet = Some(status);
            }
            _ => {}
        }
        self.outbox.review(report, now)
    }

    pub(super) fn take_news(&mut self, news: News) {
        let now = self.now();
        let Member::Collector(collector) = &mut self.fleet else { return };
        match news {
            News::Deliveries { deliveries, is_last, taken } => {
                self.last_record = (!deliveries.is_empty()).then_some(now).or(self.last_record);
                let is_news = collector.take(deliveries, &mut self.engine, &mut self.outbox, now);
                collector.has_caught_up |= is_last;
                self.diagnosis.within(if is_news { Duration::ZERO } else { SECOND });
                self.commit.within(if is_news { SECOND } else { 10 * SECOND });
                let _ = taken.send(());
            }
            News::Beat { node, beat, time } => {
                if collector.hear(&node, beat, &self.engine, time) {
                    self.commit.within(SECOND);
                }
                self.diagnosis.within(2 * SECOND);
            }
            News::Call { broker, checkpoint_failure, time } => {
                let conditions = collector.call(broker, checkpoint_failure, &self.engine, time);
                if let Some(conditions) = conditions {
                    self.learn(Input::Conditions { source: FLEET.into(), conditions });
                }
            }
        }
    }
}
