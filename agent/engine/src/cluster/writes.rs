//! Write load, as flushes show it.

use std::time::Duration;

use regionwatch_patterns::Time;

/// Writes further apart than this belong to different bursts.
const GAP: Duration = Duration::from_mins(30);

/// A region's latest run of writes.
#[derive(Clone, Debug, Default, Hash)]
pub struct Burst {
    pub first: Time,
    pub last: Time,
    /// Flushes, or polls at which it took most of its table's writes.
    pub count: u32,
    pub flushed_bytes: u64,
    /// Its host, for a log that never names its server.
    pub host: Option<String>,
}

impl Burst {
    pub fn add(&mut self, time: Time, flushed_bytes: u64) {
        if self.count == 0 || time > self.last + GAP {
            *self = Burst { first: time, last: time, host: self.host.take(), ..Burst::default() };
        } else if time < self.first - GAP {
            return;
        }
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
        self.count = self.count.saturating_add(1);
        self.flushed_bytes = self.flushed_bytes.saturating_add(flushed_bytes);
    }
}

/// Reads `64.0m`, `128.05 MB` or `1,2 G` as bytes; a bare number counts in `bare_unit`.
pub fn parse_size(text: &str, bare_unit: u64) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim();
    let number: f64 = number.parse().or_else(|_| number.replace(',', ".").parse()).ok()?;
    let unit = match unit.chars().next() {
        Some(letter) => 1 << (10 * "BKMGT".find(letter.to_ascii_uppercase())?),
        None => bare_unit,
    };
    Some((number * unit as f64) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024_in_every_spelling() {
        for (text, bytes) in [("64.0m", 64 << 20), ("1,5 G", 3 << 29), ("2 KB", 2048), ("7", 7)] {
            assert_eq!(parse_size(text, 1), Some(bytes), "{text}");
        }
        assert_eq!(parse_size("NaN", 1), None);
    }
}
