//! One instance of a region server: a restart brings a new start code, and so a new record.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use regionwatch_patterns::Time;

use crate::report::Source;

pub type ServerId = u32;

/// Regions that leave this soon before a server goes were moved for that reason.
pub const DRAIN_WINDOW: Duration = Duration::from_mins(30);
const COMPACTIONS_KEPT: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Server {
    /// The first and last signs of life. None for a name that was only mentioned.
    pub seen: Option<(Time, Time)>,
    /// The first and last times that a master accepted it.
    pub registered: Option<(Time, Time)>,
    /// Its own log was read from its start.
    pub logged_start: bool,
    /// It had regions when it first registered.
    pub came_loaded: bool,
    /// The first sign that it was going.
    pub gone: Option<Time>,
    pub asked_to_stop: bool,
    pub crashed: bool,
    /// The master lists it as dead.
    pub listed_dead: bool,
    /// When the master finished with its regions.
    pub recovered: Option<Time>,
    /// How many regions the master said it had when it went.
    pub told_regions: Option<usize>,
    /// Regions that it held when it went, and that have moved twice since.
    pub orphans_moved_on: usize,
    /// When a region last left it that has moved again since.
    pub shed: Option<Time>,
    /// When a person last moved a region off it.
    pub unloaded: Option<Time>,
    pub draining: bool,
    /// When it was last polled or dumped, and the moment for which that listing held.
    pub sampled: Option<Time>,
    pub listed: Option<Time>,
    pub source: Source,
    /// Its regions, where the listing counted them but named none.
    pub counted: u64,
    /// Why the last poll of it failed.
    pub silent: Option<String>,
    /// Its last sizeable flush.
    pub flushed: Option<Time>,
    /// The ends of its latest minor compactions.
    pub compactions: BTreeSet<Time>,
    pub load: Load,
}

/// What polling tells of a server.
#[derive(Clone, Debug, Default)]
pub struct Load {
    /// Running totals of reads and writes, and when they were taken.
    pub counters: Option<(Time, u64, u64)>,
    pub reads_per_second: Option<f64>,
    pub writes_per_second: Option<f64>,
    pub history: VecDeque<u64>,
    pub store_files: Option<u64>,
    pub locality: Option<f64>,
    /// Since when compactions have been queued with no writes arriving, and how many are.
    pub idle_compactions: Option<(Time, u64)>,
}

impl Server {
    pub fn see(&mut self, time: Time) {
        widen(&mut self.seen, time);
    }

    pub fn register(&mut self, time: Time) {
        self.see(time);
        widen(&mut self.registered, time);
    }

    pub fn leave(&mut self, time: Time) {
        self.see(time);
        self.gone = Some(self.gone.map_or(time, |gone| gone.min(time)));
    }

    pub fn compacted(&mut self, time: Time) {
        self.compactions.insert(time);
        if self.compactions.len() > COMPACTIONS_KEPT {
            self.compactions.pop_first();
        }
    }
}

fn widen(span: &mut Option<(Time, Time)>, time: Time) {
    *span = Some(span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
}
