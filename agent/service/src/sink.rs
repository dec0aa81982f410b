//! Where a source of events or measurements delivers them, without knowing who takes them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use regionwatch_engine::{Condition, cluster, nic};
use regionwatch_patterns::Event;
use tokio::sync::{oneshot, watch};

use crate::config::Setup;

/// What the agent learns from.
pub enum Input {
    /// Records that have just been written.
    Events(Vec<Event>),
    /// Records that were there before the agent watched.
    History(Vec<Event>),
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
}

impl Sink {
    pub fn new(
        setups: watch::Receiver<Arc<Setup>>,
        deliver: impl Fn(Message) + Send + Sync + 'static,
    ) -> Sink {
        Sink { deliver: Arc::new(deliver), setups, positions: Arc::default() }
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

    pub fn setup(&self) -> Arc<Setup> {
        self.setups.borrow().clone()
    }

    /// Changes with each reload.
    pub fn setups(&self) -> watch::Receiver<Arc<Setup>> {
        self.setups.clone()
    }
}
