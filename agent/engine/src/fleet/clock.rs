//! How far an edge's clock is from the collector's.

use std::time::Duration;

use regionwatch_patterns::{Event, Time, spoken};

use super::condition;
use crate::Condition;

/// Less than this is left alone, so that times in a report are those in the logs.
const NEGLIGIBLE_MS: i64 = 1000;
/// An offset is kept until it is wrong by this much, so that it cannot reorder a log's records.
const STEADY_MS: i64 = 250;
/// The fields in which the reader gives a time.
const TIME_FIELDS: [&str; 3] = ["from", "previous", "after"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Positive when the edge is ahead. None until it has been measured.
    pub offset_ms: Option<i64>,
}

impl Clock {
    /// A question left at `sent`, by the edge's clock, and its answer came after `trip`. The
    /// collector read its own clock somewhere in between, which leaves half the trip in doubt.
    pub fn measure(&mut self, sent: Time, trip: Duration, collector: Time) {
        let measured = (sent + trip / 2).0.saturating_sub(collector.0);
        let doubt = (Time(STEADY_MS) + trip / 2).0;
        let offset = self.offset_ms.get_or_insert(0);
        if measured.saturating_sub(*offset).saturating_abs() > doubt {
            *offset = if measured.saturating_abs() < NEGLIGIBLE_MS { 0 } else { measured };
        }
    }
}

/// Moves an event from an edge's clock to the collector's.
pub fn set_back(event: &mut Event, offset_ms: i64) {
    if offset_ms == 0 {
        return;
    }
    for time in event.time.iter_mut().chain(&mut event.last) {
        time.0 = time.0.saturating_sub(offset_ms);
    }
    for name in TIME_FIELDS {
        if let Some(millis) = event.fields.get(name).and_then(|text| text.parse::<i64>().ok()) {
            event.fields.set(name, millis.saturating_sub(offset_ms).to_string());
        }
    }
}

/// Each host is compared with the median, so that a collector with a wrong clock blames itself.
pub(super) fn odd_clocks(offsets: &[(&str, i64)], now: Time) -> Vec<Condition> {
    let mut sorted: Vec<i64> = offsets.iter().map(|(_, offset)| *offset).collect();
    sorted.sort_unstable();
    let middle = sorted.get(sorted.len().saturating_sub(1) / 2..=sorted.len() / 2);
    let usual = middle.into_iter().flatten().copied().min_by_key(|offset| offset.unsigned_abs());
    let odd = offsets.iter().filter_map(|(node, offset)| {
        let error = offset.saturating_sub(usual?);
        let (size, way) = (error.unsigned_abs(), if error > 0 { "ahead of" } else { "behind" });
        (size >= NEGLIGIBLE_MS.unsigned_abs()).then(|| {
            let amount = spoken(Duration::from_millis(size));
            let reason = format!("Its clock is {amount} {way} the other hosts'.");
            let odd = condition("clock-offset", Some(node), now, reason);
            Condition { fields: odd.fields.clone().with("ms", size).with("way", way), ..odd }
        })
    });
    odd.collect()
}
