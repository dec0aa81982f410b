//! The store, and when the next commit is due.

use std::path::Path;
use std::time::Duration;

use tokio::sync::oneshot;

use super::throttle::Throttle;
use crate::store::Store;

/// An idle agent still commits this often, so that the length of an absence is known.
const IDLE_COMMIT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(3);
/// The engine's state is written whole, so a large one is written less often.
const BYTES_A_SECOND: f64 = 500_000.0;

pub struct Storage {
    pub store: Store,
    pub next_commit: Throttle,
    /// The next commit must reach the disk itself.
    pub must_sync: bool,
    waiters: Vec<oneshot::Sender<()>>,
    failure: Option<String>,
}

impl Storage {
    pub fn new(store: Store) -> Storage {
        let next_commit = Throttle::default();
        Storage { store, next_commit, must_sync: false, waiters: Vec::new(), failure: None }
    }

    /// Asks for a commit to the disk itself in this step.
    pub fn sync_at_once(&mut self) {
        self.must_sync = true;
        self.next_commit.at_once();
    }

    /// Asks for one soon, and answers `done` after it.
    pub fn sync_for(&mut self, done: oneshot::Sender<()>) {
        self.waiters.push(done);
        self.must_sync = true;
        self.next_commit.within(Duration::ZERO);
    }

    /// Takes the result of a commit, which is the size of the engine's state.
    pub fn record(&mut self, written: anyhow::Result<usize>, folder: &Path) {
        match written {
            Ok(size) => {
                self.waiters.drain(..).for_each(|done| _ = done.send(()));
                (self.must_sync, self.failure) = (false, None);
                let gap = Duration::from_secs_f64((size as f64 / BYTES_A_SECOND).clamp(0.25, 20.0));
                self.next_commit.done(gap, IDLE_COMMIT);
            }
            Err(error) => {
                self.failure = Some(format!("{}: {error}", folder.display()));
                self.next_commit.done(RETRY, RETRY);
            }
        }
    }

    /// Why the last commit failed.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}
