//! Holds a log's times against those of its file, to find a wrong zone or a wrong clock.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use regionwatch_patterns::{Bounds, Limit, LogStamp, ReadOptions, Time};

use super::track::Track;
use crate::input::open::TAIL;

/// A file server's clients may differ from us by this much.
const AHEAD: Duration = Duration::from_secs(5 * 60);
/// With autumn's repeated hour, a file can run this far past its last record.
const PAST_LAST_RECORD: Duration = Duration::from_secs(2 * 3600);

impl Track {
    /// Compares the last unread record with when the file was written. A rotated file's time may
    /// be that of its rotation, and says nothing.
    pub fn check_clock(&mut self, options: &ReadOptions) {
        let (size, written) = (self.saved.stat.size, self.saved.stat.modified);
        if self.is_rotated() || self.is_packed() || self.clock_checked == size {
            return;
        }
        (self.clock_checked, self.last_stamp) = (size, self.read_last_stamp());
        let Some(stamp) = self.last_stamp else { return };
        // On a file server, the file's time is by another clock than the log's and ours.
        let is_from_now = stamp.zone_shift_ms(options.clone(), options.now).filter(|it| *it == 0);
        let by_file = || stamp.zone_shift_ms(options.clone(), written);
        let shift = is_from_now.or_else(by_file).or_else(|| {
            // A shift that puts a sound record in the future was a coincidence.
            let (time, shift) = (stamp.time(options.clone())?, self.saved.zone_shift_ms?);
            (time <= written + AHEAD && Time(time.0 + shift) > written + AHEAD).then_some(0)
        });
        if shift.is_some() && shift != self.saved.zone_shift_ms {
            self.edit().zone_shift_ms = shift;
        }
    }

    fn read_last_stamp(&self) -> Option<LogStamp> {
        let start = self.saved.offset.max(self.len().saturating_sub(TAIL));
        let mut tail = vec![0; self.len().checked_sub(start)? as usize];
        self.open().and_then(|file| file.read_exact_at(&mut tail, start)).ok()?;
        LogStamp::last(&tail)
    }

    /// When its unread records can have been written.
    pub fn bounds(&self, options: &ReadOptions, shift_ms: i64, is_history: bool) -> Bounds {
        let last = self.last_stamp.and_then(|stamp| stamp.time(options.clone()));
        let last =
            last.map(|time| Limit { time: Time(time.0 + shift_ms), slack: PAST_LAST_RECORD });
        Bounds {
            written: Some(Limit { time: options.now, slack: AHEAD }),
            last_record: last,
            earliest: Some(match is_history {
                true => Limit::FIRST_LOGS,
                false => Limit::in_any_zone(options.now),
            }),
            end: Some(self.saved.stat.modified.min(options.now)),
        }
    }
}

/// For each series that is in another zone, the shift that its newest measured file has.
pub fn zone_shifts<'a>(tracks: impl Iterator<Item = &'a Track>) -> HashMap<PathBuf, i64> {
    let mut newest = HashMap::new();
    for track in tracks {
        if let Some(shift) = track.saved.zone_shift_ms {
            let own = (track.saved.stat.modified, shift);
            newest.entry(&track.series).and_modify(|it| *it = own.max(*it)).or_insert(own);
        }
    }
    let shifted = newest.into_iter().filter(|(_, (_, shift))| *shift != 0);
    shifted.map(|(series, (_, shift))| (series.clone(), shift)).collect()
}
