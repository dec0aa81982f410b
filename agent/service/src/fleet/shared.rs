//! What the collector's pipeline shares with the tasks that talk to the broker.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use regionwatch_engine::report::Silence;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::checkpoint::Packed;

/// After this many failed exchanges in a row, alerts no longer wait for the broker.
const FAILURES: u32 = 3;
/// The pipeline takes several steps a second, unless it is busy with a very large cluster.
const STUCK: Duration = Duration::from_secs(120);

/// A message in the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub sequence: u64,
    /// When the broker took it. A broker that has lost its store uses the sequence again.
    pub nanos: i64,
}

#[derive(Default)]
pub struct Shared {
    state: Mutex<State>,
    /// The latest checkpoint, for the broker.
    pub(super) checkpoint: watch::Sender<Option<Arc<Packed>>>,
    /// The last message whose events are in the store.
    pub(super) committed: watch::Sender<Position>,
}

#[derive(Default)]
pub(super) struct State {
    /// The checkpoint that was on the broker when the lease was won.
    pub last_checkpoint: Option<Vec<u8>>,
    /// The last message that the pipeline has taken in.
    pub position: Position,
    pub stepped: Option<Instant>,
    pub silences: Vec<Silence>,
    /// Why the stream cannot be read.
    pub stream_failure: Option<String>,

    /// The serial of the last checkpoint that holds an alert, a silence or the like.
    pub must_upload: u64,
    /// That of the last which the broker has.
    pub uploaded: u64,
    /// No standby can take over before this.
    pub held_until: Option<Instant>,
    /// Failed exchanges with the broker, in a row.
    pub failures: u32,
    pub has_lost_lease: bool,
}

impl Shared {
    /// `last_checkpoint` is the one that was on the broker when the lease was won.
    pub fn new(last_checkpoint: Option<Vec<u8>>) -> Shared {
        Shared {
            state: Mutex::new(State { last_checkpoint, ..State::default() }),
            ..Shared::default()
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        super::locked(&self.state)
    }

    /// An alert goes out once a successor would know of it. If the broker is away it goes out
    /// anyway, since a second page is better than none.
    pub fn may_send(&self) -> bool {
        let state = self.state();
        let is_held = state.held_until.is_some_and(|until| Instant::now() < until);
        !state.has_lost_lease
            && (is_held && state.uploaded >= state.must_upload || state.failures >= FAILURES)
    }

    /// The last message that the pipeline has taken in.
    pub fn position(&self) -> Position {
        self.state().position
    }

    pub fn is_uploaded(&self) -> bool {
        let state = self.state();
        state.uploaded >= state.must_upload
    }

    pub fn is_stuck(&self) -> bool {
        self.state().stepped.is_some_and(|stepped| stepped.elapsed() >= STUCK)
    }
}
