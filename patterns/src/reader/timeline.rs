//! A log's own time, kept sound when its host's clock is wrong for a while.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::layout::{Chunk, Clock, Stamp};

/// What the caller knows about when a log was written. A log whose time jumps across one of these
/// limits has a wrong clock. One that drifts across only shows that the limit was wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    /// The present, or when the file was last written.
    pub written: Option<Limit>,
    /// The time of the file's last record.
    pub last_record: Option<Limit>,
    pub earliest: Option<Limit>,
    /// Where a log that lies wholly after `written` is taken to end. Without it, it stays there.
    pub end: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub time: Time,
    /// How far a sound record may be past it. No smaller step is a jump.
    pub slack: Duration,
}

impl Limit {
    /// Hadoop did not exist yet, so a record before this is from a clock that was reset.
    pub const FIRST_LOGS: Limit = Limit::in_any_zone(Time(1_104_537_600_000));

    /// For a time that may be in another zone than the log.
    pub const fn in_any_zone(time: Time) -> Limit {
        Limit { time, slack: Duration::from_secs(26 * 3600) }
    }

    pub fn is_passed_by(self, time: Time) -> bool {
        time > self.time + self.slack
    }
}

impl Bounds {
    fn is_after_writing(&self, time: Time) -> bool {
        self.written.is_some_and(|limit| limit.is_passed_by(time))
    }

    fn is_jump(&self, from: Time, to: Time) -> bool {
        let rises = |limit: Limit| {
            !limit.is_passed_by(from) && limit.is_passed_by(to) && to > from + limit.slack
        };
        let falls = |Limit { time, slack }| from >= time - slack && to < time.min(from) - slack;
        self.written.is_some_and(rises)
            || self.last_record.is_some_and(rises)
            || self.earliest.is_some_and(falls)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Timeline {
    /// The time of the last record that had one.
    pub time: Option<Time>,
    /// How far the clock that wrote it was ahead.
    pub clock_error_ms: i64,
}

/// What a timeline needs to read the stamps of one chunk.
pub(super) struct Dating<'a> {
    pub chunk: &'a Chunk<'a>,
    pub clock: &'a mut Clock,
    pub bounds: Bounds,
}

impl Timeline {
    /// Moves on to the last record in `range`.
    pub fn pass(&mut self, dating: &mut Dating, range: Range<usize>) {
        if let Some((start, stamp)) = dating.chunk.stamps(range.clone()).next_back() {
            self.advance(dating, range.start..start, stamp);
        }
    }

    /// Moves on to `stamp`. The records `passed` since the last known time are read only if it is
    /// in doubt: they show where a clock jumped, or whether autumn's hour has been repeated yet.
    pub fn advance(
        &mut self,
        dating: &mut Dating,
        passed: Range<usize>,
        stamp: Stamp,
    ) -> Option<Time> {
        let Dating { chunk, clock, bounds } = dating;
        if self.time.is_none()
            && let Some((_, first)) = chunk.stamps(passed.clone()).next()
        {
            self.settle(clock.resolve(first, None), chunk, clock, bounds);
        }
        let is_sound = |time: &Time| {
            self.clock_error_ms == 0 && self.time.is_some_and(|last| !bounds.is_jump(last, *time))
        };
        if let Some(time) = clock.only_reading(stamp).filter(is_sound) {
            self.time = Some(time);
        } else {
            clock.readings(stamp)?;
            for stamp in chunk.stamps(passed).map(|(_, stamp)| stamp).chain([stamp]) {
                self.settle(clock.resolve(stamp, self.time), chunk, clock, bounds);
            }
        }
        self.time
    }

    /// The records of a wrong clock go on from the last sound one, and keep their spacing.
    fn settle(&mut self, written: Option<Time>, chunk: &Chunk, clock: &Clock, bounds: &Bounds) {
        let Some(written) = written else { return };
        let corrected = Time(written.0.saturating_sub(self.clock_error_ms));
        let time = match self.time {
            Some(last) if !bounds.is_jump(last, written) => written,
            Some(last) if !bounds.is_jump(last, corrected) => corrected.max(last),
            Some(last) => last,
            None if !bounds.is_after_writing(written) => written,
            None => start_of_wrong_log(written, chunk, clock, bounds).unwrap_or(written),
        };
        self.clock_error_ms = written.0.saturating_sub(time.0);
        self.time = Some(time);
    }
}

/// When a log began whose first record, at `first`, is from a clock that was ahead.
fn start_of_wrong_log(first: Time, chunk: &Chunk, clock: &Clock, bounds: &Bounds) -> Option<Time> {
    let stamps = chunk.stamps(0..chunk.text().len());
    let mut times = stamps.filter_map(|(_, stamp)| clock.resolve(stamp, None));
    times.find(|time| !bounds.is_after_writing(*time)).or_else(|| {
        let last = bounds.last_record.map(|it| it.time).filter(|it| bounds.is_after_writing(*it));
        Some(bounds.end? - last.unwrap_or(first).since(first))
    })
}
