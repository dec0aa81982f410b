//! The way in to a running agent.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow};
use regionwatch_engine::balance::Capacity;
use regionwatch_engine::protocol::{Request, Response};
use regionwatch_engine::report::{self, Report};
use regionwatch_patterns::{Time, spoken};
use tokio::sync::{Semaphore, oneshot, watch};

use crate::condition::condition;
use crate::config::{Config, Setup};
use crate::fleet::{self, Leader};
use crate::input::logview;
use crate::outbox::Finished;
use crate::sink::{self, Input, Sink};

/// The pipeline looks at the logs several times a second, so after this long it is stuck.
const STALLED: Duration = Duration::from_secs(30);
const STOPPED: &str = "the agent has stopped";

/// All that wakes the pipeline.
pub(super) enum Message {
    Source(sink::Message),
    Ask(Request, oneshot::Sender<Response>),
    FolderChanged,
    /// Patterns for the log folders of running daemons.
    Discovered(BTreeSet<PathBuf>),
    /// The capacity file has changed.
    Capacity(Capacity),
    /// An attempt to send an alert has ended.
    Sent(Finished),
    /// For the collector of a fleet.
    Fleet(fleet::Update),
    Reload(Arc<Setup>),
    Stop,
}

/// What the pipeline last published. Requests for it never wait for the pipeline.
#[derive(Clone, Default)]
pub(super) struct Published {
    pub report: Arc<Report>,
    pub agent: report::Agent,
    pub files: Arc<Vec<PathBuf>>,
}

struct Shared {
    published: Mutex<Published>,
    sink: Sink,
    setup: watch::Sender<Arc<Setup>>,
    /// Searches of the logs queue here, so that they cannot take every blocking thread.
    searches: Arc<Semaphore>,
    /// The fleet's collector, while this host has it. Requests are then answered from there.
    leader: Mutex<Option<Arc<Leader<Handle>>>>,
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
        let (setup, sources) = (watch::Sender::new(setup), inbox.clone());
        let shared = Shared {
            published: Mutex::default(),
            sink: Sink::new(setup.subscribe(), move |it| _ = sources.send(Message::Source(it))),
            setup,
            searches: Arc::new(Semaphore::new(2)),
            leader: Mutex::default(),
            thread: Mutex::default(),
        };
        (Handle { inbox, shared: Arc::new(shared) }, receiver)
    }

    /// Blocks, so it is not for async tasks.
    pub fn ask(&self, request: Request) -> anyhow::Result<Response> {
        match request {
            Request::News { held } if self.report_time() == Some(held) => {
                Ok(Response::Vitals(Box::new(self.status())))
            }
            Request::Report | Request::News { .. } => Ok(Response::Report(Box::new(self.report()))),
            Request::Logs(_) | Request::Context(_) => {
                let (files, setup) = (self.published().files.clone(), self.setup());
                let options = setup.read_options(crate::now());
                let pulled = self.sink().pulled().clone();
                Ok(logview::answer(&files, &pulled, setup.catalogue.clone(), options, &request))
            }
            _ => self.forward(request).blocking_recv().context(STOPPED),
        }
    }

    /// [`Handle::ask`] for async tasks.
    pub(super) async fn ask_async(&self, request: Request) -> Response {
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
        let Published { report, agent, .. } = self.reporter().published().clone();
        Report { agent: Some(with_stall_problem(agent)), ..Report::clone(&report) }
    }

    fn report_time(&self) -> Option<Time> {
        self.published().report.time
    }

    /// The `agent` part of the report.
    pub fn status(&self) -> report::Agent {
        with_stall_problem(self.reporter().published().agent.clone())
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.shared.setup.borrow().clone()
    }

    pub(super) fn sink(&self) -> &Sink {
        &self.shared.sink
    }

    /// Takes a new configuration. A bad one leaves the old in force, and is reported as trouble.
    pub fn reload(&self, config: anyhow::Result<Config>) -> anyhow::Result<()> {
        let old = self.setup();
        let result = config.and_then(Setup::load).and_then(|new| {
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
        self.sink().send(Input::Conditions {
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

    pub(super) fn has_ended(&self) -> bool {
        locked(&self.shared.thread).as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub(super) fn leader(&self) -> Option<Arc<Leader<Handle>>> {
        locked(&self.shared.leader).clone()
    }

    /// The agent whose report this one gives.
    fn reporter(&self) -> Handle {
        self.leader().map_or_else(|| self.clone(), |leader| leader.agent.clone())
    }

    pub(super) fn set_leader(&self, leader: Option<Arc<Leader<Handle>>>) {
        *locked(&self.shared.leader) = leader;
    }

    pub(super) fn post(&self, message: Message) {
        let _ = self.inbox.send(message);
    }

    pub(super) fn published(&self) -> MutexGuard<'_, Published> {
        locked(&self.shared.published)
    }

    pub(super) fn set_thread(&self, thread: JoinHandle<anyhow::Result<()>>) {
        *locked(&self.shared.thread) = Some(thread);
    }
}

fn with_stall_problem(mut agent: report::Agent) -> report::Agent {
    let silence = agent.last_poll.map(|last| crate::now().since(last));
    if let Some(silence) = silence.filter(|silence| *silence > STALLED && !agent.replay) {
        agent.problems.insert(0, format!("the agent has been stuck for {}", spoken(silence)));
    }
    agent
}
