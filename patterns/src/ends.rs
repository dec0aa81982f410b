//! What the first and the last bytes of a file tell before it is read.

use std::time::Duration;

use crate::layout::{Clock, End, Framer, Stamp};
use crate::{ReadOptions, Time};

const HALF_HOUR_MS: i64 = 30 * 60_000;
/// No zone is further from UTC.
const WIDEST_SHIFT_MS: i64 = 14 * 3_600_000;
/// File systems round their times, and a buffered record reaches its file late.
const ROUNDING: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(150);

/// A record's timestamp, as it is written.
#[derive(Clone, Copy, Debug)]
pub struct LogStamp(Stamp);

impl LogStamp {
    /// The first in the bytes that a log begins with. Other text has none.
    pub fn first(head: &[u8]) -> Option<LogStamp> {
        // Only what looks like syslog's may be a collector's, with the log's own time behind it.
        let plain = Stamp::of_first_line(head).filter(|stamp| !stamp.may_be_syslogs());
        plain.map(LogStamp).or_else(|| LogStamp::at_end(head, false))
    }

    /// The last in the bytes that a log ends with.
    pub fn last(tail: &[u8]) -> Option<LogStamp> {
        LogStamp::at_end(tail, true)
    }

    fn at_end(bytes: &[u8], is_last: bool) -> Option<LogStamp> {
        let chunks = Framer::default().cut(bytes, End::Final, 1).chunks;
        let stamps = chunks.iter().filter_map(|chunk| {
            let mut stamps = chunk.stamps(0..chunk.text().len());
            let (at, stamp) = if is_last { stamps.next_back() } else { stamps.next() }?;
            Some((chunk.line_number(at) as i64, stamp))
        });
        let found = stamps.min_by_key(|(line, _)| if is_last { -line } else { *line });
        found.map(|(_, stamp)| LogStamp(stamp))
    }

    pub fn lacks_year(self) -> bool {
        self.0.year.is_none()
    }

    pub fn time(self, options: ReadOptions) -> Option<Time> {
        Clock::new(options).resolve(self.0, None)
    }

    /// What to add to the times of a log whose last record has this stamp, and was `written` then.
    /// None unless the two are whole half-hours apart, as those of two zones are.
    pub fn zone_shift_ms(self, options: ReadOptions, written: Time) -> Option<i64> {
        let (earlier, later) = Clock::new(options).readings(self.0)?;
        let shifts = [earlier, later].into_iter().filter_map(|time| {
            let behind = (written + ROUNDING).0.saturating_sub(time.0);
            let rest = behind.rem_euclid(HALF_HOUR_MS);
            (Time(rest) <= Time(0) + LONGEST_DELAY).then_some(behind - rest)
        });
        let shift = shifts.min_by_key(|shift| shift.unsigned_abs())?;
        let widest = if self.0.offset_seconds.is_some() { 0 } else { WIDEST_SHIFT_MS };
        (-widest..=widest).contains(&shift).then_some(shift)
    }
}
