//! The agent's loop: take messages, read the logs, diagnose, commit, send, sleep. Each part keeps
//! its own state, and this file only passes things between them.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use regionwatch_engine::Engine;
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{Acknowledgement, Report};
use regionwatch_patterns::{Event, Severity};
use sd_notify::NotifyState;

use super::alerting::Alerting;
use super::diagnosis::Diagnosis;
use super::handle::{Handle, Message};
use super::logs::Logs;
use super::member::Member;
use super::options::Options;
use super::requests;
use super::retention::Retention;
use super::saved::{self, MIGRATIONS, Saved};
use super::storage::Storage;
use super::throttle::Throttle;
use super::trouble::Trouble;
use crate::config::Setup;
use crate::fleet::{self, Collector, Update, Uplink};
use crate::outbox::Finished;
use crate::sink::{self, Input};
use crate::store::{Store, history};

const SECOND: Duration = Duration::from_secs(1);

/// A flood of messages keeps the logs waiting no longer than this.
const LONGEST_RECEIVING: Duration = Duration::from_millis(50);
/// How long a stopping agent waits for alerts that are on their way.
const LAST_WAIT: Duration = Duration::from_secs(5);

pub struct Pipeline {
    setup: Arc<Setup>,
    options: Options,
    handle: Handle,
    logs: Logs,
    diagnosis: Diagnosis,
    alerting: Alerting,
    member: Member,
    storage: Storage,
    retention: Retention,
    trouble: Trouble,
    /// What was on disk or in the stream at the start has not all been read yet.
    is_catching_up: bool,
}

impl Pipeline {
    /// `runtime` is for work that must not hold up the pipeline's thread.
    pub fn open(
        options: Options,
        handle: Handle,
        runtime: tokio::runtime::Handle,
        collector: Option<Arc<fleet::Shared>>,
    ) -> anyhow::Result<Pipeline> {
        let setup = handle.setup();
        let config = &setup.config;
        let (store, saved) = match options.temporary {
            true => (Store::temporary(MIGRATIONS), None),
            false => Store::open(&config.state_dir, MIGRATIONS, Saved::read)?,
        };
        let mut saved = saved.unwrap_or_default();
        let collector = collector.map(|shared| {
            Collector::open(config, shared, saved.collector, &mut saved.engine, &mut saved.outbox)
        });
        let mut engine =
            Engine::restore(setup.catalogue.clone(), setup.settings.clone(), saved.engine);
        let member = match collector {
            Some(collector) => Member::Collector(Box::new(collector)),
            None if config.fleet.is_none() || options.temporary => Member::Single,
            None => Member::edge(config, &store, saved.spool, &mut engine),
        };
        *handle.sink().positions() = saved.positions;
        let saved::Agent { alive, watched, retention } = saved.agent;
        let woken = handle.clone();
        let wake = move || woken.post(Message::FolderChanged);
        let mut pipeline = Pipeline {
            logs: Logs::open(&setup, saved.checkpoints, watched, alive, wake),
            diagnosis: Diagnosis::new(engine),
            alerting: Alerting::open(config, &member, saved.outbox, options.temporary, runtime),
            member,
            storage: Storage::new(store, saved.tables),
            retention,
            trouble: Trouble::default(),
            is_catching_up: true,
            setup,
            options,
            handle,
        };
        let now = pipeline.options.now();
        pipeline.handle.published().agent.started = Some(now);
        pipeline.alerting.outbox.alerter.start(now);
        pipeline.trouble.note_unreadable(saved.unreadable, now);
        for source in ["reload", "http"] {
            pipeline.learn(Input::Conditions { source: source.into(), conditions: Vec::new() });
        }
        Ok(pipeline)
    }

    pub fn uplink(&self) -> Option<Arc<Uplink>> {
        self.member.uplink()
    }

    /// Reads a small backlog, so that the first answer is not an empty one.
    pub fn warm_up(&mut self) {
        let began = Instant::now();
        self.step();
        while self.is_catching_up && began.elapsed() < SECOND / 2 {
            std::thread::sleep(self.logs.wait());
            self.step();
        }
    }

    pub fn run(&mut self, inbox: Receiver<Message>) -> anyhow::Result<()> {
        let is_service = !self.options.temporary && !self.member.is_collector();
        let watchdog = sd_notify::watchdog_enabled().filter(|_| is_service);
        let mut watchdog = watchdog.map(|timeout| (Throttle::default(), timeout / 4));
        loop {
            let next = self.diagnosis.next_report.wait().min(self.storage.next_commit.wait());
            let first = inbox.recv_timeout(next.min(self.logs.wait())).ok();
            let began = Instant::now();
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Stop => return self.finish(&inbox),
                    other => self.receive(other),
                }
                if began.elapsed() > LONGEST_RECEIVING {
                    break;
                }
            }
            self.step();
            if let Some((next, period)) = watchdog.as_mut().filter(|(next, _)| next.is_due()) {
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
                next.done(*period, *period);
            }
        }
    }

    /// An alert is sent only after the commit that holds it.
    fn step(&mut self) {
        self.read_logs();
        self.exchange_with_fleet();
        if self.trouble.next_review.is_due() {
            self.review_trouble();
        }
        if self.diagnosis.next_report.is_due() {
            self.diagnose();
        }
        self.conclude();
        self.publish_status();
        if self.storage.next_commit.is_due() {
            self.commit();
        }
        self.send_alerts();
    }

    /// Reads what has just been written, without waiting for a backlog, and commits. Alerts that
    /// cannot be sent soon stay in the store.
    fn finish(&mut self, inbox: &Receiver<Message>) -> anyhow::Result<()> {
        self.read_logs();
        self.diagnose_and_sync();
        self.exchange_with_fleet();
        let deadline = Instant::now() + LAST_WAIT;
        self.send_alerts();
        while self.alerting.outbox.is_sending()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            if let Ok(Message::Sent(finished)) = inbox.recv_timeout(left) {
                self.record_sent(finished);
                self.commit();
                if left > LAST_WAIT / 2 {
                    self.send_alerts();
                }
            }
        }
        match self.storage.failure() {
            Some(reason) => anyhow::bail!("the last commit failed: {reason}"),
            None => Ok(()),
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Source(sink::Message::Input(input)) => self.learn(input),
            Message::Source(sink::Message::Commit(done)) => self.storage.sync_for(done),
            Message::Ask(request, reply) => drop(reply.send(self.answer(request))),
            Message::FolderChanged => self.logs.folder_changed(),
            Message::Discovered(folders) => {
                self.logs.discover(folders);
                self.update_places();
            }
            Message::Capacity(rules) => self.diagnosis.set_capacity(rules),
            Message::Sent(finished) => self.record_sent(finished),
            Message::Fleet(update) => self.collect(update),
            Message::Reload(setup) => {
                self.diagnosis.reconfigure(&setup);
                self.logs.reconfigure(&setup);
                self.alerting.reconfigure(&setup.config, &self.member);
                self.setup = setup;
                self.update_places();
            }
            Message::Stop => {}
        }
    }

    fn read_logs(&mut self) {
        for input in self.logs.read() {
            self.note_record();
            self.learn(input);
        }
        if self.is_catching_up && self.logs.tailer.has_caught_up() && self.member.has_caught_up() {
            self.is_catching_up = false;
            self.diagnosis.next_report.at_once();
        }
    }

    fn note_record(&self) {
        let now = self.options.now();
        self.handle.published().agent.last_record = Some(now);
    }

    fn update_places(&mut self) {
        if self.logs.update_places(&self.setup) {
            self.is_catching_up = true;
            self.alerting.outbox.alerter.expect_history(self.options.now());
        }
    }

    /// Everything that the agent learns, from its logs or from a task, passes through here.
    fn learn(&mut self, input: Input) {
        let (now, engine) = (self.options.now(), &mut self.diagnosis.engine);
        self.member.pass_on(&input, self.alerting.outbox.alerter.expects_history(), now);
        let worst = match &input {
            Input::Events(events) | Input::History(events) => {
                events.iter().filter(|it| it.is_notable()).filter_map(Event::severity).max()
            }
            _ => None,
        };
        match input {
            Input::Events(events) => {
                events.into_iter().for_each(|event| engine.observe_arriving(event, now));
            }
            Input::History(events) if events.is_empty() => {}
            Input::History(events) => {
                self.retention.note_history(events.len(), now);
                events.iter().for_each(|event| engine.observe(event));
            }
            Input::Conditions { source, conditions } => {
                engine.set_conditions(&source, conditions, now)
            }
            Input::Snapshot(snapshot) => engine.cluster_mut().observe_snapshot(*snapshot),
            Input::NewLog => self.alerting.outbox.alerter.expect_history(now),
            Input::Probes(probes) => engine.observe_probes(probes),
            Input::Nic(sample) => engine.observe_nic(sample),
            Input::Remember { key, value } => {
                drop(self.handle.sink().positions().insert(key, value))
            }
            Input::Together(inputs) => inputs.into_iter().for_each(|input| self.learn(input)),
        }
        self.diagnosis.has_learned(worst);
        // An alert is committed at once, whatever led to it.
        let is_grave = worst > Some(Severity::Info);
        let wait = if is_grave { Duration::ZERO } else { self.storage.quiet_wait };
        self.storage.next_commit.within(wait);
    }

    fn collect(&mut self, update: Update) {
        if matches!(&update, Update::Deliveries { deliveries, .. } if !deliveries.is_empty()) {
            self.note_record();
        }
        let (now, outbox) = (self.options.now(), &mut self.alerting.outbox);
        let input = self.member.update(update, &mut self.diagnosis, outbox, &mut self.storage, now);
        input.into_iter().for_each(|input| self.learn(input));
    }

    fn exchange_with_fleet(&mut self) {
        let now = self.options.now();
        self.member.commit_spool(&mut self.storage, &mut self.logs, self.handle.sink(), now);
        let report = self.handle.published().report.clone();
        let Some(exchange) = self.member.exchange(&report.input, &self.storage, now) else {
            return;
        };
        self.handle.published().agent.fleet = Some(exchange.status);
        exchange.conditions.into_iter().for_each(|input| self.learn(input));
        if exchange.has_switched {
            self.alerting.reconfigure(&self.setup.config, &self.member);
            self.diagnosis.next_report.at_once();
            self.storage.next_commit.within(Duration::ZERO);
        }
    }

    fn answer(&mut self, request: Request) -> Response {
        if let Some(reason) = self.member.refusal(&request) {
            return Response::Refused(reason);
        }
        let (now, engine) = (self.options.now(), &mut self.diagnosis.engine);
        let silences = &mut self.alerting.outbox.alerter.silences;
        let past = |since, id: Option<&str>| {
            let (report, store) =
                (self.handle.published().report.clone(), self.storage.store.reader());
            requests::history(&report, store, since, id, &self.setup.zone)
                .map_or_else(Response::Refused, Response::Incidents)
        };
        let changed = match request {
            Request::History { since } => return past(since, None),
            Request::Incident { id } => return past(None, Some(&id)),
            Request::Acknowledge { incident, by, comment } => {
                requests::acknowledge(engine, &incident, Acknowledgement { by, comment, time: now })
            }
            Request::Silence(silence) => {
                let report = self.handle.published().report.clone();
                requests::silence(silences, silence, &report, &self.setup.catalogue, now)
            }
            Request::Unsilence { id } => requests::unsilence(silences, &id),
            other => match engine.answer(&other, Some(now)) {
                Some(response) => return response,
                None => Err("this agent cannot answer that".to_owned()),
            },
        };
        // The user is told once the change shows and is stored.
        if changed.is_ok() {
            self.diagnose_and_sync();
            self.publish_status();
        }
        changed.map_or_else(Response::Refused, Response::Done)
    }

    fn review_trouble(&mut self) {
        let (now, trouble) = (self.options.now(), &mut self.trouble);
        if let Some(store) = self.storage.store.take_set_aside() {
            trouble.note_set_aside(store, now);
        }
        trouble.reads_elsewhere = crate::host::has_daemons(self.handle.sink(), now)
            || !self.handle.sink().pulled().0.is_empty();
        trouble.review(&mut self.logs.tailer, self.is_catching_up, self.storage.failure(), now);
        let of_channels = self.alerting.outbox.conditions();
        if let Some(conditions) = trouble.changed_conditions(&self.setup.node, of_channels) {
            self.learn(Input::Conditions { source: "agent".into(), conditions });
        }
        if self.logs.tailer.changes(false).next().is_some() {
            self.diagnosis.next_report.within(SECOND.max(self.diagnosis.mild_wait()));
            self.storage.next_commit.within(self.storage.quiet_wait);
        }
        self.logs.watch_folders();
        self.trouble.next_review.done(SECOND, SECOND);
    }

    /// As soon as the backlog is read, so that old findings are stored once, as sums.
    fn conclude(&mut self) {
        let is_behind = self.is_catching_up || self.alerting.outbox.alerter.expects_history();
        let (engine, now) = (&mut self.diagnosis.engine, self.options.now());
        if !is_behind && self.retention.conclude(engine, &self.setup.config, now) {
            self.storage.next_commit.at_once();
        }
    }

    /// Makes a report, queues the alerts that it calls for, and publishes it.
    fn diagnose(&mut self) {
        let (began, now) = (Instant::now(), self.options.now());
        let (engine, outbox) = (&mut self.diagnosis.engine, &mut self.alerting.outbox);
        let tailer = &self.logs.tailer;
        let mut report = Report { input: tailer.input(), ..engine.report(Some(now)) };
        for log in self.handle.sink().pulled().0.values() {
            (report.input.files, report.input.bytes) =
                (report.input.files + 1, report.input.bytes + log.bytes_read);
        }
        if self.member.review(&mut report, engine, outbox, &self.setup.config, now) {
            self.storage.sync_at_once();
        }
        if !self.is_catching_up {
            outbox.alerter.caught_up();
        }
        let files = Arc::new(tailer.files().map(Into::into).collect());
        let fleet = self.member.collector_status(now);

        let mut published = self.handle.published();
        (published.report, published.files) = (Arc::new(report), files);
        // With the report, so that no lag means that the report holds all there is.
        published.agent.lag_bytes = tailer.lag();
        published.agent.silences = outbox.alerter.silences.active(now).cloned().collect();
        published.agent.fleet = fleet.or(published.agent.fleet.take());
        drop(published);

        self.diagnosis.reported(began.elapsed());
        if outbox.alerter.has_pending() {
            self.diagnosis.next_report.within(SECOND);
        }
    }

    fn diagnose_and_sync(&mut self) {
        self.diagnose();
        self.storage.must_sync = true;
        self.commit();
    }

    fn publish_status(&mut self) {
        let (now, outbox) = (self.options.now(), &self.alerting.outbox);
        let mut problems = self.trouble.problems();
        problems.extend(self.member.problem(now).into_iter().chain(outbox.problems()));
        let agent = &mut self.handle.published().agent;
        if self.is_catching_up && agent.started.is_some_and(|at| now.since(at) > 2 * SECOND) {
            problems.push("the agent is still reading earlier logs".into());
        }
        if agent.node != self.setup.node {
            (agent.version, agent.node) =
                (env!("CARGO_PKG_VERSION").into(), self.setup.node.clone());
        }
        (agent.last_poll, agent.outbox) = (Some(now), outbox.waiting());
        (agent.replay, agent.problems) = (self.options.replay, problems);
    }

    /// If it fails, all stays in memory for the next attempt, and the agent works on.
    fn commit(&mut self) {
        let mut took = Duration::ZERO;
        let written = self.write_all(&mut took);
        self.member.committed(written.is_ok());
        if written.is_ok() {
            self.logs.tailer.mark_saved();
        }
        self.storage.record(written, took, &self.setup.config.state_dir);
    }

    /// Writes what has changed of every part, in one transaction. Returns how many bytes that was.
    /// `took` is set to the time that this took, without the wait for the disk.
    fn write_all(&mut self, took: &mut Duration) -> anyhow::Result<usize> {
        let (now, limits) = (self.options.now(), &self.setup.config.store);
        let (engine, outbox) = (&mut self.diagnosis.engine, &self.alerting.outbox);
        self.retention.forget_by_age(engine, limits, now);
        let kept = self.retention.forget_by_size(engine, limits, now);
        let history_cutoff = self.retention.history_cutoff(limits, now);
        self.member.prepare_commit(engine.state(), outbox, &mut self.storage, now)?;
        let agent = saved::Agent {
            alive: Some(now),
            watched: self.logs.watched(),
            retention: &self.retention,
        };
        let (is_blank, began) = (self.storage.store.is_blank(), Instant::now());
        let bytes = self.storage.commit(self.storage.must_sync, |transaction, tables| {
            self.logs.save(transaction, is_blank)?;
            let bytes = tables.put_state(transaction, engine, outbox, agent)?
                + tables.put_positions(transaction, &mut self.handle.sink().positions())?;
            history_cutoff
                .map_or(Ok(()), |cutoff| history::trim(transaction, cutoff, limits.bytes() / 3))?;
            self.member.save(transaction)?;
            *took = began.elapsed();
            Ok(bytes)
        })?;
        self.retention.written += bytes;
        if let Some(kept) = kept {
            self.trouble.note_full_store(kept, now);
            self.storage.store.shrink();
            self.diagnosis.next_report.at_once();
        }
        Ok(bytes)
    }

    fn send_alerts(&mut self) {
        if self.member.may_send() {
            self.alerting.send(&self.handle, self.options.now());
        }
    }

    fn record_sent(&mut self, finished: Finished) {
        if self.alerting.outbox.record(finished, self.options.now()) {
            self.storage.sync_at_once();
        }
    }
}
