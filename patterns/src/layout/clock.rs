//! Turns written timestamps into moments, supplying the year and the zone.

use std::time::Duration;

use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};

use super::Stamp;
use crate::{ReadOptions, Time};

/// Threads log slightly out of order. A larger step back is the clock changing.
const DISORDER: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug)]
pub(crate) struct Clock {
    pub zone: TimeZone,
    /// Year-less stamps get the latest year that does not put them well after this.
    pub now: Time,
    /// Added to timestamps that name no zone, where the log is known to be in another.
    zone_shift_ms: i64,
    /// The last minute that could mean only one moment, and that moment.
    minute: Option<(Stamp, Time)>,
}

impl Clock {
    pub fn new(ReadOptions { zone, now, .. }: ReadOptions) -> Clock {
        Clock { zone, now, zone_shift_ms: 0, minute: None }
    }

    pub fn set_zone_shift(&mut self, millis: i64) {
        (self.zone_shift_ms, self.minute) = (millis, None);
    }

    /// The moment of `stamp`, if it can mean only one. Most records are in the minute of the last.
    #[inline]
    pub fn only_reading(&mut self, stamp: Stamp) -> Option<Time> {
        let within = stamp.millis_of_day % 60_000;
        let minute = Stamp { millis_of_day: stamp.millis_of_day - within, ..stamp };
        if let Some((_, start)) = self.minute.filter(|(known, _)| *known == minute) {
            return Some(Time(start.0 + i64::from(within)));
        }
        let (time, _) = self.readings(stamp).filter(|(earlier, later)| earlier == later)?;
        self.minute = stamp.year.map(|_| (minute, Time(time.0 - i64::from(within))));
        Some(time)
    }

    /// The moment of `stamp`. In the hour that autumn repeats, `previous` decides which.
    pub fn resolve(&self, stamp: Stamp, previous: Option<Time>) -> Option<Time> {
        let (earlier, later) = self.readings(stamp)?;
        let has_turned_back = previous.is_some_and(|previous| earlier < previous - DISORDER);
        Some(if has_turned_back { later } else { earlier })
    }

    /// The two moments that `stamp` can mean. They are the same but for one hour a year.
    pub fn readings(&self, stamp: Stamp) -> Option<(Time, Time)> {
        if let Some(year) = stamp.year {
            return self.readings_in(year, stamp);
        }
        let latest = self.now + Duration::from_secs(2 * 86_400);
        let this_year = self.zone.to_datetime(latest.timestamp()).year();
        // Four years back finds 29 February.
        (0..=4).filter_map(|back| self.readings_in(this_year - back, stamp)).find(|r| r.0 <= latest)
    }

    fn readings_in(&self, year: i16, stamp: Stamp) -> Option<(Time, Time)> {
        let date = Date::new(year, stamp.month, stamp.day).ok()?;
        let (seconds, millis) = (stamp.millis_of_day / 1000, stamp.millis_of_day % 1000);
        let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        let time =
            jiff::civil::Time::new(hour as i8, minute as i8, second as i8, millis * 1_000_000);
        let civil = DateTime::from_parts(date, time.ok()?);
        if let Some(offset) = stamp.offset_seconds {
            let time = Offset::from_seconds(offset).ok()?.to_timestamp(civil).ok()?.into();
            return Some((time, time));
        }
        let readings = self.zone.to_ambiguous_timestamp(civil);
        let first = readings.compatible().ok()?;
        let second = if readings.is_ambiguous() { readings.later().ok()? } else { first };
        let shifted = |time| Time(Time::from(time).0.saturating_add(self.zone_shift_ms));
        Some((shifted(first), shifted(second)))
    }
}
