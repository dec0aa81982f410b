//! The store, and when the next commit is due.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::saved::Tables;
use super::throttle::Throttle;
use crate::store::Store;

/// An idle agent still commits this often, so that the length of an absence is known.
const IDLE_COMMIT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(3);
/// How long ordinary progress waits for a commit, at least. After a crash it is simply read again.
const QUIET_COMMIT: Duration = Duration::from_secs(10);
/// What ordinary progress may write, and what findings may.
const QUIET_BYTES_A_SECOND: f64 = 2000.0;
const BYTES_A_SECOND: f64 = 500_000.0;

pub struct Storage {
    pub store: Store,
    tables: Tables,
    /// How long ordinary progress waits. The more it changes, the longer.
    pub quiet_wait: Duration,
    pub next_commit: Throttle,
    /// The next commit must reach the disk itself.
    pub must_sync: bool,
    waiters: Vec<oneshot::Sender<()>>,
    failure: Option<String>,
}

impl Storage {
    pub fn new(store: Store, tables: Tables) -> Storage {
        let (next_commit, quiet_wait) = (Throttle::default(), QUIET_COMMIT);
        Storage {
            store,
            tables,
            quiet_wait,
            next_commit,
            must_sync: false,
            waiters: Vec::new(),
            failure: None,
        }
    }

    /// All that `write` does is stored, or none of it. It gives the bytes that it wrote.
    pub fn commit(
        &mut self,
        synced: bool,
        write: impl FnOnce(&Connection, &mut Tables) -> anyhow::Result<usize>,
    ) -> anyhow::Result<usize> {
        if self.store.is_blank() {
            self.tables = Tables::default();
        }
        let mut bytes = 0;
        let result = self.store.commit(synced, |transaction| {
            write(transaction, &mut self.tables).map(|it| bytes = it)
        });
        self.tables.settle(result.is_ok());
        result.map(|()| bytes)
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

    /// Takes the result of a commit, and how long it took to find what had changed.
    pub fn record(&mut self, written: anyhow::Result<usize>, took: Duration, folder: &Path) {
        match written {
            Ok(size) => {
                self.waiters.drain(..).for_each(|done| _ = done.send(()));
                (self.must_sync, self.failure) = (false, None);
                let gap = Duration::from_secs_f64((size as f64 / BYTES_A_SECOND).clamp(0.25, 20.0));
                self.next_commit.done(gap.max((10 * took).min(QUIET_COMMIT)), IDLE_COMMIT);
                let wait =
                    Duration::from_secs_f64(size as f64 / QUIET_BYTES_A_SECOND).max(1000 * took);
                self.quiet_wait = wait.clamp(QUIET_COMMIT, IDLE_COMMIT);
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
