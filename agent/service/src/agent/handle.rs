//! The way in to a running agent.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow};
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{self, Report};
use regionwatch_patterns::{Time, spoken};
use tokio::sync::{Semaphore, oneshot, watch};

use super::{Input, Message, Options, Setup, condition};
use crate::config::Config;
use crate::fleet::{News, Seat};

/// The pipeline looks at the logs several times a second, so after this long it is stuck.
const STALLED: Duration = Duration::from_secs(30);
const STOPPED: &str = "the agent has stopped";

/// What the pipeline last made known. Requests for it never wait for the pipeline.
#[derive(Clone, Default)]
pub(super) struct Published {
    pub report: Arc<Report>,
    pub agent: report::Agent,
    pub files: Arc<Vec<PathBuf>>,
}

struct Shared {
    published: Mutex<Published>,
    remembered: Mutex<BTreeMap<String, String>>,
    setup: watch::Sender<Arc<Setup>>,
    /// A `FolderChanged` is in the inbox, so that a flood of them takes no memory.
    is_nudged: AtomicBool,
    /// Searches of the logs queue here, so that they cannot take every blocking thread.
    searches: Arc<Semaphore>,
    /// The fleet's collector, while this host has it. Requests are then answered from there.
    seat: Mutex<Option<Arc<Seat>>>,
    thread: Mutex<Option<JoinHandle<anyhow::Result<()>>>>,
}

#[derive(Clone)]
pub struct Handle {
    inbox: mpsc::Sender<Message>,
    shared: Arc<Shared>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Handle {
    pub(super) fn new(setup: Arc<Setup>) -> (Handle, mpsc::Receiver<Message>) {
        let (inbox, receiver) = mpsc::channel();
        let shared = Shared {
            published: Mutex::default(),
            remembered: Mutex::default(),
            setup: watch::Sender::new(setup),
            is_nudged: AtomicBool::new(false),
            searches: Arc::new(Semaphore::new(2)),
            seat: Mutex::default(),
            thread: Mutex::default(),
        };
        (Handle { inbox, shared: Arc::new(shared) }, receiver)
    }

    /// Never blocks. A source that can outrun the pipeline waits for [`Handle::commit`] between
    /// batches.
    pub fn send(&self, input: Input) {
        self.post(Message::Input(input));
    }

    /// Waits until all that was sent before is on disk, however long a full disk delays that.
    pub async fn commit(&self) -> anyhow::Result<()> {
        let (done, wait) = oneshot::channel();
        self.post(Message::Commit(done));
        wait.await.context(STOPPED)
    }

    /// The value of the last [`Input::Remember`] with this key, from this run or an earlier one.
    pub fn recall(&self, key: &str) -> Option<String> {
        self.remembered().get(key).cloned()
    }

    /// Blocks, so it is not for async tasks.
    pub fn ask(&self, request: Request) -> anyhow::Result<Response> {
        match request {
            Request::News { held } if self.report_time() == Some(held) => {
                Ok(Response::Vitals(Box::new(self.vitals())))
            }
            Request::Report | Request::News { .. } => Ok(Response::Report(Box::new(self.report()))),
            Request::Logs(_) | Request::Context(_) => {
                let (files, setup) = (self.published().files.clone(), self.setup());
                let options = setup.read_options(crate::now());
                Ok(crate::input::logview::answer(
                    &files,
                    setup.catalogue.clone(),
                    options,
                    &request,
                ))
            }
            _ => self.forward(request).blocking_recv().context(STOPPED),
        }
    }

    /// [`Handle::ask`] for async tasks.
    pub async fn answer(&self, request: Request) -> Response {
        match self.seat() {
            Some(seat) => seat.answer(request).await,
            None => self.answer_alone(request).await,
        }
    }

    pub(crate) async fn answer_alone(&self, request: Request) -> Response {
        let handle = self.clone();
        let answer = match request {
            Request::Report | Request::News { .. } => self.ask(request),
            Request::Logs(_) | Request::Context(_) => {
                let permit = self.shared.searches.clone().acquire_owned().await;
                let work = tokio::task::spawn_blocking(move || {
                    let _permit = permit;
                    handle.ask(request)
                });
                work.await.unwrap_or_else(|error| Err(error.into()))
            }
            _ => self.forward(request).await.context(STOPPED),
        };
        answer.unwrap_or_else(|error| Response::Refused(error.to_string()))
    }

    fn forward(&self, request: Request) -> oneshot::Receiver<Response> {
        let (reply, answer) = oneshot::channel();
        self.post(Message::Ask(request, reply));
        answer
    }

    pub fn report(&self) -> Report {
        let Published { report, agent, .. } = self.speaker().published().clone();
        Report { agent: Some(noting_a_stall(agent)), ..Report::clone(&report) }
    }

    fn report_time(&self) -> Option<Time> {
        self.published().report.time
    }

    /// The `agent` part of the report.
    pub fn vitals(&self) -> report::Agent {
        noting_a_stall(self.speaker().published().agent.clone())
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.shared.setup.borrow().clone()
    }

    /// Changes with each reload.
    pub fn setups(&self) -> watch::Receiver<Arc<Setup>> {
        self.shared.setup.subscribe()
    }

    /// Takes a new configuration. A bad one leaves the old in force, and is reported as trouble.
    pub fn reload(&self, config: anyhow::Result<Config>) -> anyhow::Result<()> {
        let old = self.setup();
        let result =
            config.and_then(|config| Setup::load(config, &Options::default())).and_then(|new| {
                new.may_follow(&old)?;
                let new = Arc::new(new);
                self.post(Message::Reload(new.clone()));
                self.shared.setup.send_replace(new);
                Ok(())
            });
        // Only the first line: the rest quotes the file.
        let reason = result.as_ref().err().map(|error| format!("{error:#}"));
        let refusal = reason.map(|why| {
            condition("reload-refused", &old.node, why.lines().next().unwrap_or_default())
        });
        self.send(Input::Conditions {
            source: "reload".into(),
            conditions: Vec::from_iter(refusal),
        });
        result
    }

    /// Asks the agent to read what is left, commit and stop.
    pub fn begin_stop(&self) {
        self.post(Message::Stop);
    }

    /// Waits until the agent has stopped. Only the first caller learns how.
    pub fn wait(&self) -> anyhow::Result<()> {
        let mut thread = locked(&self.shared.thread);
        let Some(thread) = thread.take() else { return Ok(()) };
        thread.join().map_err(|_| anyhow!("the agent failed, with the message above"))?
    }

    pub fn stop(&self) -> anyhow::Result<()> {
        self.begin_stop();
        self.wait()
    }

    pub(crate) fn has_ended(&self) -> bool {
        locked(&self.shared.thread).as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn seat(&self) -> Option<Arc<Seat>> {
        locked(&self.shared.seat).clone()
    }

    /// The agent whose report this one gives.
    fn speaker(&self) -> Handle {
        self.seat().map_or_else(|| self.clone(), |seat| seat.agent.clone())
    }

    pub(crate) fn set_seat(&self, seat: Option<Arc<Seat>>) {
        *locked(&self.shared.seat) = seat;
    }

    pub(crate) fn tell(&self, news: News) {
        self.post(Message::Fleet(news));
    }

    pub(super) fn post(&self, message: Message) {
        let _ = self.inbox.send(message);
    }

    pub(super) fn nudge(&self) {
        if !self.shared.is_nudged.swap(true, Ordering::Relaxed) {
            self.post(Message::FolderChanged);
        }
    }

    pub(super) fn accept_nudges(&self) {
        self.shared.is_nudged.store(false, Ordering::Relaxed);
    }

    pub(super) fn published(&self) -> MutexGuard<'_, Published> {
        locked(&self.shared.published)
    }

    pub(super) fn remembered(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        locked(&self.shared.remembered)
    }

    pub(super) fn adopt(&self, thread: JoinHandle<anyhow::Result<()>>) {
        *locked(&self.shared.thread) = Some(thread);
    }
}

fn noting_a_stall(mut agent: report::Agent) -> report::Agent {
    let silence = agent.last_poll.map(|last| crate::now().since(last));
    if let Some(silence) = silence.filter(|silence| *silence > STALLED && !agent.replay) {
        agent.problems.insert(0, format!("the agent has been stuck for {}", spoken(silence)));
    }
    agent
}
