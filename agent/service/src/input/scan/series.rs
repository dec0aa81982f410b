//! Puts the files that a daemon wrote one after another in order, and bounds their times.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

use jiff::tz::TimeZone;
use regionwatch_engine::report::Skipped;
use regionwatch_patterns::{Bounds, Limit, LogStamp, Origin, ReadOptions, Time, rotation};

use super::scanned::skipped;
use super::spool::Spool;
use super::survey::Log;
use crate::input::decompress::Meter;

/// How far a daemon's own file can run past its last record, with autumn's repeated hour.
const OWN_FILE_SLACK: Duration = Duration::from_secs(2 * 3600);

/// Files that one reader goes through, the oldest first.
pub type Series = Vec<Log>;

/// The numbers of rotated files run either way, so their timestamps give their order. A file that
/// only repeats another is left out, and added to `skips`.
pub fn in_order(logs: Vec<Log>, spool: &Spool, skips: &mut Vec<Skipped>) -> Vec<Series> {
    let mut by_stream: BTreeMap<_, Series> = BTreeMap::new();
    for log in logs {
        let stream = Origin::from_path(&log.path).stream;
        let live = rotation::live_path(&log.path);
        let ending = live.to_string_lossy().get(stream.len()..).unwrap_or_default().to_owned();
        // A daemon's `.out` and GC logs come after its `.log`, and each stands alone.
        let stands_alone = ![".log", ".json", ".xml"].iter().any(|it| ending.starts_with(it));
        by_stream.entry((stream, stands_alone)).or_default().push(log);
    }
    let mut all = Vec::new();
    for ((_, stands_alone), mut series) in by_stream {
        let time = |log: &Log, stamp| log.time_of(stamp, &TimeZone::UTC);
        series.sort_by_cached_key(|log| {
            [log.first, log.last].iter().flat_map(|it| time(log, *it)).min()
        });
        series.dedup_by(|next, kept| {
            // Rotation leaves a copy in a dated folder, or beside its compressed form.
            let may_be_copy = next.path.parent() != kept.path.parent()
                || next.path.with_extension("") == kept.path;
            let begin_alike =
                next.first.is_some() && time(next, next.first) == time(kept, kept.first);
            let longer = (may_be_copy && begin_alike).then(|| longer_of(kept, next, spool).ok()?);
            let Some(next_is_longer) = longer.flatten() else { return false };
            if next_is_longer {
                std::mem::swap(next, kept);
            }
            let reason = format!("it only repeats {}", kept.path.display());
            skips.push(skipped(&next.path, &io::Error::other(reason)));
            true
        });
        match stands_alone {
            true => all.extend(series.into_iter().map(|log| vec![log])),
            false => all.push(series),
        }
    }
    all
}

/// If one text starts with all of the other, whether the second is the longer.
fn longer_of(first: &Log, second: &Log, spool: &Spool) -> io::Result<Option<bool>> {
    let open = |log: &Log| log.open(spool, &Meter::default()).map(BufReader::new);
    let (mut first, mut second) = (open(first)?, open(second)?);
    loop {
        let (a, b) = (first.fill_buf()?, second.fill_buf()?);
        let shared = a.len().min(b.len());
        if shared == 0 || a[..shared] != b[..shared] {
            return Ok((shared == 0).then_some(!b.is_empty()));
        }
        first.consume(shared);
        second.consume(shared);
    }
}

impl Log {
    fn time_of(&self, stamp: Option<LogStamp>, zone: &TimeZone) -> Option<Time> {
        stamp?.time(ReadOptions { zone: zone.clone(), now: self.modified, host: None })
    }

    /// Whether only other logs can say when it was written: it has no years, or is in the future.
    pub fn needs_dating(&self, now: Time) -> bool {
        let first = self.time_of(self.first, &TimeZone::UTC);
        self.first.is_some_and(LogStamp::lacks_year)
            || first.is_some_and(|first| Limit::in_any_zone(now).is_passed_by(first))
    }

    /// `next` is the file after it in its series.
    pub fn bounds(&self, next: Option<&Log>, zone: &TimeZone, now: Time) -> Bounds {
        let dated =
            |stamp: Option<LogStamp>| self.time_of(stamp.filter(|it| !it.lacks_year()), zone);
        let last = dated(self.last.or(next.and_then(|next| next.first)));
        // Some tools date a file in the past. Its time counts only if the log was begun by then.
        let written = Limit::in_any_zone(self.modified.min(now));
        let is_credible =
            dated(self.first).into_iter().chain(last).any(|it| !written.is_passed_by(it));
        // Any other file may be several logs joined, of which the last ends early.
        let is_own_file = Origin::from_path(&self.path).host.is_some();
        let limit = |time| match is_own_file {
            true => Limit { time, slack: OWN_FILE_SLACK },
            false => Limit::in_any_zone(time),
        };
        Bounds {
            written: Some(if is_credible { written } else { Limit::in_any_zone(now) }),
            last_record: last.map(limit),
            earliest: Some(Limit::FIRST_LOGS),
            end: None,
        }
    }
}
