//! What the engine must forget, to stay within `[store]`'s age and size.

use std::time::Duration;

use regionwatch_engine::{BASELINE, Engine};
use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};

use crate::config;
use crate::store::records;

const HOUR: Duration = Duration::from_secs(3600);
const BYTES_AN_EVENT: usize = 100;
/// Forgetting makes none of these smaller, so they do not count against the size.
const PLACEMENT: [&str; 7] =
    ["regions", "server", "tables", "transitions", "untracked", "bursts", "process"];
/// Other hosts' old logs may come in any order, so nothing is concluded until they have stopped coming for this long.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Retention {
    created: Option<Time>,
    last_retention: Time,
    last_trim: Time,
    /// When the clock was last read.
    last_seen: Option<Time>,
    /// When what is over was last concluded. None while old logs have been read since.
    #[serde(skip)]
    concluded: Option<Time>,
    #[serde(skip)]
    read_history: Time,
    #[serde(skip)]
    has_aged: bool,
    /// The bytes written since the size was last measured.
    #[serde(skip)]
    pub written: usize,
}

impl Retention {
    /// Old logs come in bulk, so they count as written before the commit that would hold them all.
    pub fn note_history(&mut self, events: usize, now: Time) {
        self.written += events * BYTES_AN_EVENT;
        self.read_history = now;
        self.concluded.take_if(|last| now.since(*last) > HOUR / 60);
    }

    /// Takes what has long been over to be final, once an hour. Returns whether it did.
    pub fn conclude(&mut self, engine: &mut Engine, config: &config::Config, now: Time) -> bool {
        let (limits, is_local) = (&config.store, config.fleet.is_none() && !config.hbase.pull_logs);
        let is_due = self.concluded.is_none_or(|last| now.since(last) >= HOUR)
            && (is_local || now.since(self.read_history) >= SETTLING);
        if is_due {
            self.concluded = Some(now);
            // By the logs' own time too, since our clock may have jumped.
            let present = engine.end_of_logs().map_or(now, |end| now.min(end + BASELINE));
            engine.conclude(present - BASELINE.min(limits.retention / 2), now);
        }
        is_due
    }

    /// From when on to keep the history, when it is time to trim it.
    pub fn history_cutoff(&mut self, limits: &config::Store, now: Time) -> Option<Time> {
        std::mem::take(&mut self.has_aged).then(|| now - limits.history)
    }

    /// History that was read at the first start is kept for the whole retention too.
    pub fn forget_by_age(&mut self, engine: &mut Engine, limits: &config::Store, now: Time) {
        let cutoff = now - limits.retention;
        let created = *self.created.insert(self.created.unwrap_or(now).min(now));
        // What is forgotten is gone, so a clock that has jumped is believed only after an hour.
        if self
            .last_seen
            .replace(now)
            .is_some_and(|last| now < last - HOUR || now > last + 2 * HOUR)
        {
            (self.last_retention, self.last_trim) = (now, now);
        }
        if created < cutoff && now.since(self.last_retention) >= HOUR {
            (self.last_retention, self.has_aged) = (now, true);
            engine.forget_before(cutoff);
        }
    }

    /// Makes the engine fit in half of the allowed size, and leaves the rest to the history and the
    /// write-ahead log. Gives how far back it still reaches, if the oldest had to go. The last hour
    /// and open incidents stay whatever their size.
    pub fn forget_by_size(
        &mut self,
        engine: &mut Engine,
        limits: &config::Store,
        now: Time,
    ) -> Option<Duration> {
        // If the last attempt was in vain, another must wait until more has grown old.
        if self.written < limits.bytes() / 8 || now.since(self.last_trim) < HOUR / 6 {
            return None;
        }
        let (allowed, size) =
            (limits.bytes() / 2, |engine: &Engine| records::size(engine.state(), &PLACEMENT));
        let before = size(engine);
        (self.written, self.last_trim) = (0, if before > allowed { now } else { self.last_trim });
        let (mut kept, mut after) = (2 * limits.retention, before);
        while before > allowed && after > allowed * 3 / 4 && kept >= 2 * HOUR {
            kept /= 2;
            engine.forget_before(now - kept);
            after = size(engine);
        }
        (after < before * 9 / 10).then_some(kept)
    }
}
