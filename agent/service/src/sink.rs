//! Where a source of events or measurements delivers them, without knowing who takes them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use regionwatch_engine::stack::Probe;
use regionwatch_engine::{Condition, cluster, nic};
use regionwatch_patterns::{Event, Time};
use tokio::sync::{oneshot, watch};

use crate::config::Setup;

/// What the agent learns from.
pub enum Input {
    /// Records that have just been written.
    Events(Vec<Event>),
    /// Records that were there before the agent watched.
    History(Vec<Event>),
    /// The history that follows is of a log that was never watched, so only its end is news.
    NewLog,
    /// The latest probe of each daemon. None once no daemon is asked.
    Probes(Option<Vec<Probe>>),
    /// Replaces what this source said before.
    Conditions {
        source: String,
        conditions: Vec<Condition>,
    },
    Snapshot(Box<cluster::Snapshot>),
    Nic(nic::Sample),
    /// Keeps a source's position for [`Sink::recall`].
    Remember {
        key: String,
        value: String,
    },
    /// No commit comes between these, such as some events and the position after them.
    Together(Vec<Input>),
}

/// The ends of the logs that are read over HTTP, for the log view. They are never stored.
#[derive(Clone, Default)]
pub struct Pulled(pub BTreeMap<String, PulledLog>);

#[derive(Clone, Default)]
pub struct PulledLog {
    pub text: Arc<Vec<u8>>,
    /// How many lines came before `text`.
    pub lines_dropped: u64,
    pub bytes_read: u64,
    pub grew: Time,
}

impl Pulled {
    /// What is kept of all logs together, and of any one.
    const KEPT: (usize, usize) = (24 << 20, 1 << 20);

    /// Adds whole lines to the log at `url`, which is one of about `count`.
    pub fn add(&mut self, url: &str, lines: &[u8], count: usize, now: Time) {
        let log = self.0.entry(url.to_owned()).or_default();
        if lines.is_empty() {
            return;
        }
        let (text, most) =
            (Arc::make_mut(&mut log.text), (Self::KEPT.0 / count.max(1)).min(Self::KEPT.1));
        text.extend_from_slice(lines);
        if text.len() > most + most / 2 {
            let from = text.len() - most;
            let from =
                memchr::memchr(b'\n', &text[from..]).map_or(text.len(), |end| from + end + 1);
            log.lines_dropped += memchr::memchr_iter(b'\n', &text[..from]).count() as u64;
            *text = text[from..].to_vec();
        }
        (log.grew, log.bytes_read) = (now, log.bytes_read + lines.len() as u64);
    }
}

pub enum Message {
    Input(Input),
    /// Answered once all that came before is on disk.
    Commit(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Sink {
    deliver: Arc<dyn Fn(Message) + Send + Sync>,
    setups: watch::Receiver<Arc<Setup>>,
    positions: Arc<Mutex<BTreeMap<String, String>>>,
    pulled: Arc<Mutex<Pulled>>,
}

impl Sink {
    pub fn new(
        setups: watch::Receiver<Arc<Setup>>,
        deliver: impl Fn(Message) + Send + Sync + 'static,
    ) -> Sink {
        Sink {
            deliver: Arc::new(deliver),
            setups,
            positions: Arc::default(),
            pulled: Arc::default(),
        }
    }

    /// Never blocks. A source that can outrun the agent waits for [`Sink::commit`] between batches.
    pub fn send(&self, input: Input) {
        (self.deliver)(Message::Input(input));
    }

    /// Waits until all that was sent before is on disk, however long a full disk delays that.
    pub async fn commit(&self) -> anyhow::Result<()> {
        let (done, wait) = oneshot::channel();
        (self.deliver)(Message::Commit(done));
        wait.await.context("the agent has stopped")
    }

    /// The value of the last [`Input::Remember`] with this key, from this run or an earlier one.
    pub fn recall(&self, key: &str) -> Option<String> {
        self.positions().get(key).cloned()
    }

    /// All that [`Sink::recall`] can give, for the agent to keep up to date.
    pub fn positions(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.positions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pulled(&self) -> MutexGuard<'_, Pulled> {
        self.pulled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setups.borrow().clone()
    }

    /// Changes with each reload.
    pub fn setups(&self) -> watch::Receiver<Arc<Setup>> {
        self.setups.clone()
    }
}
