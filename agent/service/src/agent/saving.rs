//! What the pipeline keeps in the store: the one transaction, and retention.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use regionwatch_engine::State;
use regionwatch_patterns::Time;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::pipeline::Pipeline;
use crate::input::tail::{Checkpoint, Places, TrackId};
use crate::{fleet, outbox, store};

const HOUR: Duration = Duration::from_secs(3600);
/// An idle agent still commits this often, so that the length of an absence is known.
const PULSE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(3);
/// The engine's state is written whole, so a large one is written less often.
const BYTES_A_SECOND: f64 = 500_000.0;
const MAX_DISCOVERED: usize = 64;

/// What the agent remembers of itself.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// The time of the last commit.
    pub alive: Option<Time>,
    /// Log folders stay watched after their daemon dies, which is when they matter most.
    pub discovered: BTreeSet<PathBuf>,
    created: Option<Time>,
    last_retention: Time,
    last_trim: Time,
    places: Vec<String>,
}

impl Notes {
    pub fn discover(&mut self, folders: BTreeSet<PathBuf>) {
        self.discovered.retain(|pattern| pattern.parent().is_some_and(|folder| folder.exists()));
        let room = MAX_DISCOVERED.saturating_sub(self.discovered.len());
        self.discovered.extend(folders.into_iter().take(room));
    }

    /// Returns whether they differ from those before.
    pub fn set_places(&mut self, places: &Places) -> bool {
        let paths = places.paths.iter().map(|path| path.to_string_lossy().into_owned());
        let places: Vec<_> =
            paths.chain(places.exclude.iter().map(|rule| format!("not {rule}"))).collect();
        std::mem::replace(&mut self.places, places) != self.places
    }
}

#[derive(Default)]
pub struct Loaded {
    pub engine: State,
    pub checkpoints: Vec<(TrackId, Checkpoint)>,
    pub notes: Notes,
    pub outbox: outbox::Stored,
    pub spool: fleet::Spool,
    pub collector: fleet::Saved,
    pub remembered: BTreeMap<String, String>,
}

impl Loaded {
    pub fn read(store: &Connection) -> anyhow::Result<Loaded> {
        Ok(Loaded {
            engine: store::get(store, "engine")?.unwrap_or_default(),
            checkpoints: store::checkpoints(store)?,
            outbox: outbox::Stored::read(store)?,
            spool: fleet::Spool::read(store)?,
            collector: fleet::Saved::read(store)?,
            notes: store::get(store, "agent")?.unwrap_or_default(),
            remembered: store::get(store, "remembered")?.unwrap_or_default(),
        })
    }
}

impl Pipeline {
    /// If it fails, all stays in memory for the next attempt, and the agent works on.
    pub(super) fn commit(&mut self) {
        let written = self.write_all();
        self.fleet.settle(written.is_ok());
        match written {
            Ok(size) => {
                self.tailer.mark_saved();
                self.commit_waiters.drain(..).for_each(|done| _ = done.send(()));
                (self.must_sync, self.trouble.store_failure) = (false, None);
                let rest =
                    Duration::from_secs_f64((size as f64 / BYTES_A_SECOND).clamp(0.25, 20.0));
                self.commit.done(rest, PULSE);
            }
            Err(error) => {
                let folder = self.setup.config.state_dir.display();
                self.trouble.store_failure = Some(format!("{folder}: {error}"));
                self.commit.done(RETRY, RETRY);
            }
        }
    }

    /// Returns the size of the engine's state.
    fn write_all(&mut self) -> anyhow::Result<usize> {
        let now = self.now();
        self.notes.alive = Some(now);
        self.forget_by_age(now);
        let (engine, has_shrunk) = self.state_within_size(now)?;
        self.prepare_fleet(&engine, now)?;
        let is_blank = self.store.is_blank();
        self.store.commit(self.must_sync, |transaction| {
            for (id, checkpoint) in self.tailer.changes(is_blank) {
                store::put_checkpoint(transaction, id, checkpoint)?;
            }
            store::put(transaction, "engine", &engine)?;
            self.outbox.save(transaction)?;
            self.fleet.save(transaction)?;
            store::put(transaction, "agent", &serde_json::to_string(&self.notes)?)?;
            store::put(
                transaction,
                "remembered",
                &serde_json::to_string(&*self.handle.remembered())?,
            )?;
            Ok(())
        })?;
        if has_shrunk {
            self.store.shrink();
        }
        Ok(engine.len())
    }

    /// History that was read at the first start is kept for the whole retention too.
    fn forget_by_age(&mut self, now: Time) {
        let cutoff = now - self.setup.config.store.retention;
        let created = *self.notes.created.get_or_insert(now);
        if created < cutoff && now.since(self.notes.last_retention) >= HOUR {
            self.notes.last_retention = now;
            self.engine.forget_before(cutoff);
        }
    }

    /// The engine's state, and whether the oldest had to go to make it fit. The last hour and
    /// open incidents stay whatever their size.
    fn state_within_size(&mut self, now: Time) -> serde_json::Result<(String, bool)> {
        let limits = &self.setup.config.store;
        // A commit holds the old state and the new, in the file and in the write-ahead log.
        let allowed = ((limits.max_size_mib as usize) << 20) / 3;
        let mut json = serde_json::to_string(self.engine.state())?;
        let (before, mut kept) = (json.len(), limits.retention);
        // If the last attempt was in vain, another must wait until more has grown old.
        if before <= allowed || now.since(self.notes.last_trim) < HOUR / 6 {
            return Ok((json, false));
        }
        self.notes.last_trim = now;
        while json.len() > allowed * 3 / 4 && kept >= HOUR {
            self.engine.forget_before(now - kept);
            json = serde_json::to_string(self.engine.state())?;
            kept /= 2;
        }
        let has_shrunk = json.len() < before * 9 / 10;
        Ok((json, has_shrunk))
    }
}
