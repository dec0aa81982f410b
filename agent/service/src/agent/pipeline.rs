//! The agent's loop: take messages, look at the logs, diagnose, commit, sleep.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::Report;
use regionwatch_engine::{Condition, Engine};
use regionwatch_patterns::{EventKind, Time};
use sd_notify::NotifyState;
use tokio::sync::oneshot;

use super::chore::Chore;
use super::fleet::Member;
use super::saving::{Loaded, Notes};
use super::trouble::Trouble;
use super::{Handle, Input, Message, Options, Setup, alerting};
use crate::fleet::{Collector, Desk};
use crate::input::tail::{Tailer, Waker, folders_of_daemons};
use crate::outbox::Outbox;
use crate::store::Store;

const SECOND: Duration = Duration::from_secs(1);
/// What was written during a longer absence is judged by its own times, as history is.
const LONG_ABSENCE: Duration = Duration::from_secs(10 * 60);
/// How long ordinary progress waits for a commit. After a crash it is simply read again.
const QUIET_COMMIT: Duration = Duration::from_secs(10);
/// A flood of messages keeps the logs waiting no longer than this.
const LONGEST_INTAKE: Duration = Duration::from_millis(50);

pub struct Pipeline {
    pub(super) setup: Arc<Setup>,
    pub(super) options: Options,
    pub(super) handle: Handle,
    /// For work that must not hold up this thread.
    pub(super) runtime: tokio::runtime::Handle,
    pub(super) tailer: Tailer,
    pub(super) engine: Engine,
    pub(super) outbox: Outbox,
    pub(super) fleet: Member,
    pub(super) store: Store,
    pub(super) notes: Notes,
    pub(super) trouble: Trouble,
    /// What was on disk at the start has not all been read yet.
    pub(super) is_catching_up: bool,
    pub(super) diagnosis: Chore,
    pub(super) commit: Chore,
    /// The next commit must reach the disk itself.
    pub(super) must_sync: bool,
    pub(super) commit_waiters: Vec<oneshot::Sender<()>>,
    diagnosis_took: Duration,
    review: Chore,
    sweep: Chore,
    waker: Waker,
    own_conditions: Option<Vec<Condition>>,
    started: Time,
    pub(super) last_record: Option<Time>,
}

impl Pipeline {
    pub fn open(
        setup: Arc<Setup>,
        options: Options,
        handle: Handle,
        runtime: tokio::runtime::Handle,
        desk: Option<Arc<Desk>>,
    ) -> anyhow::Result<Pipeline> {
        let (store, loaded) = match options.temporary {
            true => (Store::temporary(), None),
            false => Store::open(&setup.config.state_dir, Loaded::read)?,
        };
        let Loaded { mut engine, checkpoints, mut notes, mut outbox, spool, collector, remembered } =
            loaded.unwrap_or_default();
        let config = &setup.config;
        let collector =
            desk.map(|desk| Collector::open(config, desk, collector, &mut engine, &mut outbox));
        let mut engine = Engine::restore(setup.catalogue.clone(), setup.settings.clone(), engine);
        let fleet = match collector {
            Some(collector) => Member::Collector(Box::new(collector)),
            None if config.fleet.is_none() || options.temporary => Member::Single,
            None => Member::edge(config, &store, spool, &mut engine),
        };
        *handle.remembered() = remembered;
        if setup.config.logs.paths.is_none() {
            notes.discover(folders_of_daemons("/proc".as_ref()));
        }
        let now = crate::now();
        let places = setup.places(&notes.discovered);
        let mut tailer = Tailer::new(
            places.clone(),
            setup.catalogue.clone(),
            setup.read_options(now),
            checkpoints,
        );
        if notes.set_places(&places) {
            tailer.set_places(places);
        } else if notes.alive.is_none_or(|alive| now.since(alive) > LONG_ABSENCE) {
            tailer.expect_history();
        }
        let nudged = handle.clone();
        let mut pipeline = Pipeline {
            engine,
            outbox: Outbox::new(
                fleet.channels(alerting::channels(&setup.config, &options)),
                outbox,
            ),
            fleet,
            waker: Waker::new(move || nudged.nudge()),
            setup,
            options,
            handle,
            runtime,
            tailer,
            store,
            notes,
            trouble: Trouble::default(),
            is_catching_up: true,
            diagnosis: Chore::new(),
            commit: Chore::new(),
            must_sync: false,
            commit_waiters: Vec::new(),
            diagnosis_took: Duration::ZERO,
            review: Chore::new(),
            sweep: Chore::new(),
            own_conditions: None,
            started: now,
            last_record: None,
        };
        pipeline.started = pipeline.now();
        pipeline.outbox.alerter.start(pipeline.started);
        for source in ["reload", "http"] {
            pipeline.learn(Input::Conditions { source: source.into(), conditions: Vec::new() });
        }
        Ok(pipeline)
    }

    pub(super) fn now(&self) -> Time {
        self.options.clock.as_ref().map_or_else(crate::now, |clock| clock())
    }

    pub fn run(&mut self, inbox: Receiver<Message>) -> anyhow::Result<()> {
        let is_service = !self.options.temporary && !self.fleet.is_collector();
        let watchdog = sd_notify::watchdog_enabled().filter(|_| is_service);
        let mut watchdog = watchdog.map(|timeout| (Chore::new(), timeout / 4));
        loop {
            let chores = [&self.sweep, &self.diagnosis, &self.commit].map(Chore::wait);
            let pause = chores.into_iter().fold(self.tailer.pause(crate::now()), Duration::min);
            let first = inbox.recv_timeout(pause).ok();
            let began = Instant::now();
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Stop => return self.finish(&inbox),
                    other => self.receive(other),
                }
                if began.elapsed() > LONGEST_INTAKE {
                    break;
                }
            }
            self.step();
            if let Some((chore, period)) = watchdog.as_mut().filter(|(chore, _)| chore.is_due()) {
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
                chore.done(*period, *period);
            }
        }
    }

    /// Reads a small backlog, so that the first answer is not an empty one.
    pub fn warm_up(&mut self) {
        let began = Instant::now();
        self.step();
        while self.is_catching_up && began.elapsed() < SECOND / 2 {
            std::thread::sleep(self.tailer.pause(crate::now()));
            self.step();
        }
    }

    fn step(&mut self) {
        self.read_logs();
        self.tend_fleet();
        if self.review.is_due() {
            self.review_trouble();
        }
        if self.diagnosis.is_due() {
            self.diagnose();
        }
        self.publish_vitals();
        if self.commit.is_due() {
            self.commit();
        }
        self.send_alerts();
    }

    /// Reads what has just been written, without waiting for a backlog, and commits.
    fn finish(&mut self, inbox: &Receiver<Message>) -> anyhow::Result<()> {
        self.read_logs();
        self.diagnose();
        self.must_sync = true;
        self.commit();
        self.tend_fleet();
        self.flush_alerts(inbox);
        match self.trouble.store_failure.take() {
            Some(reason) => anyhow::bail!("the last commit failed: {reason}"),
            None => Ok(()),
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Input(input) => self.learn(input),
            Message::Ask(request, reply) => drop(reply.send(self.answer(request))),
            Message::Commit(done) => {
                self.commit_waiters.push(done);
                self.must_sync = true;
                self.commit.within(Duration::ZERO);
            }
            Message::FolderChanged => self.sweep.within(Duration::ZERO),
            Message::Discovered(folders) => {
                self.notes.discover(folders);
                self.update_places();
            }
            Message::Capacity(rules) => {
                let mut settings = self.engine.settings().clone();
                settings.balance.capacity = Some(rules);
                self.engine.reconfigure(self.setup.catalogue.clone(), settings);
                self.diagnosis.within(Duration::ZERO);
            }
            Message::Sent(finished) => self.record_sent(finished),
            Message::Fleet(news) => self.take_news(news),
            Message::Reload(setup) => self.reload(setup),
            Message::Stop => {}
        }
    }

    fn read_logs(&mut self) {
        if self.sweep.is_due() {
            self.handle.accept_nudges();
            self.tailer.nudge();
            // The tailer sweeps by itself too, so this needs no period to speak of.
            self.sweep.done(SECOND / 20, 3600 * SECOND);
        }
        let mut batches = Vec::new();
        self.tailer.look(crate::now(), |batch| batches.push(batch));

        for batch in batches {
            self.last_record = Some(self.now());
            self.learn(if batch.is_history { Input::History } else { Input::Events }(batch.events));
        }
        if self.is_catching_up && self.tailer.has_caught_up() && self.fleet.has_caught_up() {
            self.is_catching_up = false;
            self.diagnosis.at_once();
        }
    }

    /// Everything that the agent learns, from its logs or from a task, passes through here.
    pub(super) fn learn(&mut self, input: Input) {
        let now = self.now();
        self.pass_on(&input, now);
        let is_news = match &input {
            Input::Events(events) | Input::History(events) => {
                events.iter().any(|event| matches!(event.kind, EventKind::Finding(_)))
            }
            _ => false,
        };
        match input {
            Input::Events(events) => {
                events.into_iter().for_each(|event| self.engine.observe_arriving(event, now));
            }
            Input::History(events) => events.iter().for_each(|event| self.engine.observe(event)),
            Input::Conditions { source, conditions } => {
                self.engine.set_conditions(&source, conditions, now)
            }
            Input::Snapshot(snapshot) => self.engine.cluster_mut().observe_snapshot(*snapshot),
            Input::Nic(sample) => self.engine.observe_nic(sample),
            Input::Remember { key, value } => drop(self.handle.remembered().insert(key, value)),
            Input::Together(inputs) => inputs.into_iter().for_each(|input| self.learn(input)),
        }
        self.diagnosis.within(if is_news { Duration::ZERO } else { SECOND / 4 });
        self.commit.within(if is_news { Duration::ZERO } else { QUIET_COMMIT });
    }

    fn answer(&mut self, request: Request) -> Response {
        let now = self.now();
        if let Some(reason) = self.fleet.refusal(&request) {
            return Response::Refused(reason);
        }
        let changed = match request {
            Request::Acknowledge { incident, by } => self.acknowledge(&incident, &by, now),
            Request::Silence(silence) => self.silence(silence, now),
            Request::Unsilence { id } => self
                .outbox
                .alerter
                .silences
                .remove(&id)
                .map(|()| format!("Silence {id} has ended.")),
            other => match self.engine.answer(&other, Some(now)) {
                Some(response) => return response,
                None => Err("this agent cannot answer that".to_owned()),
            },
        };
        match changed {
            Ok(text) => {
                // The asker is told once the change shows and is stored.
                self.diagnose();
                self.must_sync = true;
                self.commit();
                self.publish_vitals();
                Response::Done(text)
            }
            Err(reason) => Response::Refused(reason),
        }
    }

    fn reload(&mut self, setup: Arc<Setup>) {
        self.engine.reconfigure(setup.catalogue.clone(), setup.settings.clone());
        self.tailer.set_reading(setup.catalogue.clone(), setup.read_options(crate::now()));
        self.outbox
            .reconfigure(self.fleet.channels(alerting::channels(&setup.config, &self.options)));
        self.setup = setup;
        self.update_places();
        self.diagnosis.at_once();
    }

    fn update_places(&mut self) {
        let places = self.setup.places(&self.notes.discovered);
        if self.notes.set_places(&places) {
            self.tailer.set_places(places);
            self.is_catching_up = true;
            self.outbox.alerter.expect_history(self.now());
        }
    }

    fn review_trouble(&mut self) {
        let now = self.now();
        if let Some(store) = self.store.take_set_aside() {
            self.trouble.note_set_aside(store, now);
        }
        self.trouble.review(&mut self.tailer, self.is_catching_up, now);
        let conditions =
            [self.trouble.conditions(&self.setup.node), self.outbox.conditions()].concat();
        if self.own_conditions.as_ref() != Some(&conditions) {
            self.own_conditions = Some(conditions.clone());
            self.learn(Input::Conditions { source: "agent".into(), conditions });
        }
        if self.tailer.changes(false).next().is_some() {
            self.diagnosis.within(SECOND);
            self.commit.within(QUIET_COMMIT);
        }
        self.waker.watch(self.tailer.folders());
        self.review.done(SECOND, SECOND);
    }

    fn diagnose(&mut self) {
        let (began, now) = (Instant::now(), self.now());
        let mut report = Report { input: self.tailer.input(), ..self.engine.report(Some(now)) };
        self.review_alerts(&mut report, now);
        let files = Arc::new(self.tailer.files().map(Into::into).collect());
        let mut published = self.handle.published();
        (published.report, published.files) = (Arc::new(report), files);
        // With the report, so that no lag means that the report holds all there is.
        published.agent.lag_bytes = self.tailer.lag();
        drop(published);
        // At most a tenth of a core when busy, and a two-thousandth when nothing happens.
        // The lesser of two timings, since on a busy host one may be mostly waiting.
        let took = began.elapsed();
        let cost = std::mem::replace(&mut self.diagnosis_took, took).min(took);
        // However slow it gets, it leaves most of the time for taking in.
        let rest = (cost * 10).clamp(SECOND / 50, 2 * SECOND).max(cost * 3);
        self.diagnosis.done(rest, (cost * 2000).clamp(SECOND, 10 * SECOND));
        if self.outbox.alerter.has_news() {
            self.diagnosis.within(SECOND);
        }
    }

    fn publish_vitals(&mut self) {
        let now = self.now();
        let mut problems = self.trouble.problems();
        problems.extend(self.fleet.problem(now).into_iter().chain(self.outbox.problems()));
        if self.is_catching_up && now.since(self.started) > 2 * SECOND {
            problems.push("the agent is still reading earlier logs".into());
        }
        let agent = &mut self.handle.published().agent;
        if agent.node != self.setup.node {
            (agent.version, agent.node) =
                (env!("CARGO_PKG_VERSION").into(), self.setup.node.clone());
        }
        (agent.started, agent.last_poll, agent.last_record) =
            (Some(self.started), Some(now), self.last_record);
        agent.outbox = self.outbox.waiting();
        (agent.replay, agent.problems) = (self.options.replay, problems);
    }
}
