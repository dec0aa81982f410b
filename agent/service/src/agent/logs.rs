//! The logs that the agent follows: where they are, and when to look at them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use regionwatch_patterns::Time;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::throttle::Throttle;
use crate::config::Setup;
use crate::input::tail::{
    Checkpoint, Places, Tailer, TrackId, Waker, folders_of_daemons, usual_patterns,
};
use crate::sink::Input;
use crate::store;

/// What was written during a longer absence is judged by its own times, as history is.
const LONG_ABSENCE: Duration = Duration::from_secs(10 * 60);
const SWEEP_GAP: Duration = Duration::from_millis(50);
const MAX_DISCOVERED: usize = 64;

pub struct Logs {
    pub tailer: Tailer,
    watched: Watched,
    waker: Waker,
    /// A wake-up is on its way, so that a flood of changes takes no memory.
    is_woken: Arc<AtomicBool>,
    sweep: Throttle,
}

/// What the store keeps of where the logs are.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Watched {
    /// Log folders stay watched after their daemon dies, which is when they matter most.
    discovered: BTreeSet<PathBuf>,
    places: Vec<String>,
}

impl Logs {
    /// `alive` is when the agent last ran. `wake` is called from another thread when a folder
    /// changes, and must lead to [`Logs::folder_changed`].
    pub fn open(
        setup: &Setup,
        checkpoints: Vec<(TrackId, Checkpoint)>,
        mut watched: Watched,
        alive: Option<Time>,
        wake: impl Fn() + Send + 'static,
    ) -> Logs {
        if setup.config.logs.paths.is_none() {
            watched.discover(folders_of_daemons("/proc".as_ref()));
        }
        let (now, places) = (crate::now(), places(setup, &watched.discovered));
        let (catalogue, options) = (setup.catalogue.clone(), setup.read_options(now));
        let mut tailer = Tailer::new(places.clone(), catalogue, options, checkpoints);
        if watched.set_places(&places) {
            tailer.set_places(places);
        } else if alive.is_none_or(|alive| now.since(alive) > LONG_ABSENCE) {
            tailer.expect_history();
        }
        let is_woken = Arc::new(AtomicBool::new(false));
        let flag = is_woken.clone();
        let waker = Waker::new(move || {
            if !flag.swap(true, Ordering::Relaxed) {
                wake();
            }
        });
        Logs { tailer, watched, waker, is_woken, sweep: Throttle::default() }
    }

    /// How long until there is something to do.
    pub fn wait(&self) -> Duration {
        self.sweep.wait().min(self.tailer.pause(crate::now()))
    }

    pub fn read(&mut self) -> Vec<Input> {
        if self.sweep.is_due() {
            self.is_woken.store(false, Ordering::Relaxed);
            self.tailer.nudge();
            // The tailer sweeps by itself too, so this needs no period.
            self.sweep.done(SWEEP_GAP, Throttle::RARELY);
        }
        let mut inputs = Vec::new();
        self.tailer.look(crate::now(), |batch| {
            inputs
                .push(if batch.is_history { Input::History } else { Input::Events }(batch.events));
        });
        inputs
    }

    pub fn folder_changed(&mut self) {
        self.sweep.within(Duration::ZERO);
    }

    /// Subscribes to the changes of the folders that hold logs now.
    pub fn watch_folders(&mut self) {
        self.waker.watch(self.tailer.folders());
    }

    pub fn discover(&mut self, folders: BTreeSet<PathBuf>) {
        self.watched.discover(folders);
    }

    pub fn reconfigure(&mut self, setup: &Setup) {
        self.tailer.set_reading(setup.catalogue.clone(), setup.read_options(crate::now()));
    }

    /// Returns whether they have changed.
    pub fn update_places(&mut self, setup: &Setup) -> bool {
        let places = places(setup, &self.watched.discovered);
        let has_changed = self.watched.set_places(&places);
        if has_changed {
            self.tailer.set_places(places);
        }
        has_changed
    }

    pub fn watched(&self) -> &Watched {
        &self.watched
    }

    /// Writes the offsets that have changed, or `all`. Tell the tailer once that is committed.
    pub fn save(&self, transaction: &Connection, all: bool) -> anyhow::Result<()> {
        for (id, checkpoint) in self.tailer.changes(all) {
            store::put_checkpoint(transaction, id, checkpoint)?;
        }
        Ok(())
    }
}

impl Watched {
    fn discover(&mut self, folders: BTreeSet<PathBuf>) {
        self.discovered.retain(|pattern| pattern.parent().is_some_and(|folder| folder.exists()));
        let room = MAX_DISCOVERED.saturating_sub(self.discovered.len());
        self.discovered.extend(folders.into_iter().take(room));
    }

    /// Returns whether they differ from those before.
    fn set_places(&mut self, places: &Places) -> bool {
        let paths = places.paths.iter().map(|path| path.to_string_lossy().into_owned());
        let places: Vec<_> =
            paths.chain(places.exclude.iter().map(|rule| format!("not {rule}"))).collect();
        std::mem::replace(&mut self.places, places) != self.places
    }
}

/// Where to look for logs. `discovered` counts only if the configuration names no paths.
fn places(setup: &Setup, discovered: &BTreeSet<PathBuf>) -> Places {
    let absolute = |path: &PathBuf| {
        // Collecting the components drops a trailing slash.
        std::path::absolute(path).unwrap_or_else(|_| path.clone()).components().collect::<PathBuf>()
    };
    let mut paths: Vec<_> = match &setup.config.logs.paths {
        Some(paths) => paths.iter().map(absolute).collect(),
        None => usual_patterns().into_iter().chain(discovered.iter().cloned()).collect(),
    };
    paths.extend(crate::host::kernel_file(&setup.config));
    let own_files = glob::Pattern::escape(&absolute(&setup.config.state_dir).to_string_lossy());
    let own_files = ["regionwatch.db*", "regionwatch.sock", "lock", "collector/*"]
        .map(|name| format!("{own_files}/{name}"));
    let exclude = setup.config.logs.exclude.iter().chain(&own_files);
    Places { paths, exclude: exclude.filter_map(|text| glob::Pattern::new(text).ok()).collect() }
}
