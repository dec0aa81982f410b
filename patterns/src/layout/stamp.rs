//! Timestamps as log layouts write them.

const MONTHS: [&[u8; 3]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];
const WEEKDAYS: [&[u8; 3]; 7] = [b"Mon", b"Tue", b"Wed", b"Thu", b"Fri", b"Sat", b"Sun"];

/// How far into a line a custom layout may put its timestamp, after a level or a thread name.
const LATEST_START: usize = 100;

/// A wall-clock time as written: the year and the zone may be missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub year: Option<i16>,
    pub month: i8,
    pub day: i8,
    pub millis_of_day: i32,
    pub offset_seconds: Option<i32>,
    /// Where it ends in its line.
    pub end: usize,
}

impl Stamp {
    pub(super) fn new(
        year: Option<i32>,
        month: i32,
        day: i32,
        millis_of_day: i32,
        end: usize,
    ) -> Option<Stamp> {
        ((1..=12).contains(&month) && (1..=31).contains(&day)).then_some(Stamp {
            year: year.map(|year| year as i16),
            month: month as i8,
            day: day as i8,
            millis_of_day,
            offset_seconds: None,
            end,
        })
    }

    /// The timestamp that makes `line` the head of a record.
    pub fn of_line(line: &[u8]) -> Option<Stamp> {
        if let Some(stamp) = log4j(line) {
            return Some(stamp);
        }
        let start = line.iter().position(|byte| !matches!(byte, b' ' | b'[' | b'>'))?;
        let stamp = Stamp::at(line, start).or_else(|| Stamp::after_level(line, start));
        let stamp = stamp.or_else(|| super::script::stamp(line))?;
        // A client lists each failed retry under its exception as "<time>, <caller>, <error>".
        let rest = &line[stamp.end..];
        let is_retry =
            rest.starts_with(b", ") && super::level(&rest[..rest.len().min(12)]).is_none();
        (!is_retry).then_some(stamp)
    }

    /// As `of_line`, for text that may go on for more lines.
    pub fn of_first_line(text: &[u8]) -> Option<Stamp> {
        log4j(text).or_else(|| Stamp::of_line(super::first_line(text)))
    }

    /// A timestamp that starts exactly at `start`.
    pub fn at(line: &[u8], start: usize) -> Option<Stamp> {
        let cursor = Cursor { line, at: start };
        if line.get(start)?.is_ascii_digit() {
            log4j(line)
                .filter(|_| start == 0)
                .or_else(|| numeric(cursor))
                .or_else(|| day_first(cursor))
        } else {
            matches!(line[start], b'A'..=b'Z' | b' ').then(|| month_first(cursor))?
        }
    }

    /// Syslog writes no year, or else an offset.
    pub fn may_be_syslogs(&self) -> bool {
        self.year.is_none() || self.offset_seconds.is_some()
    }

    fn after_level(line: &[u8], start: usize) -> Option<Stamp> {
        let led_by_bracket = line[..start].contains(&b'[');
        if !led_by_bracket && !super::line::starts_with_level(&line[start..]) {
            return None;
        }
        // Only brackets and separators may come between: a date in the message is no timestamp.
        let (mut depth, mut words) = (usize::from(led_by_bracket), 0);
        for at in start + 1..line.len().min(LATEST_START) {
            let starts_word = matches!(line[at - 1], b' ' | b'[' | b'|' | b'\t');
            if starts_word && let Some(stamp) = Stamp::at(line, at) {
                return Some(stamp);
            }
            match line[at] {
                b'[' => depth += 1,
                b']' => depth = depth.saturating_sub(1),
                byte if starts_word && depth == 0 && byte.is_ascii_alphabetic() => words += 1,
                _ => {}
            }
            if words > 1 {
                break;
            }
        }
        None
    }
}

/// A shortcut for `2024-05-01 12:00:00,123 INFO`, which nearly every line starts with.
#[inline(always)]
pub(super) fn log4j(line: &[u8]) -> Option<Stamp> {
    let text: &[u8; 25] = line.first_chunk()?;
    if !between(text.first_chunk()?, b"0000-00-00 00:00", b"9999-19-39T29:59")
        || !between(text.last_chunk()?, b"0 00:00:00,000 B", b"9T29:59:59,999 Z")
        || !matches!(text[10], b' ' | b'T')
        || text[24] == b'P'
    {
        return None;
    }
    let number = |at: usize, digits: usize| {
        text[at..at + digits].iter().fold(0, |n, digit| n * 10 + i32::from(digit - b'0'))
    };
    let (hour, minute, second) = (number(11, 2), number(14, 2), number(17, 2));
    let millis = ((hour * 60 + minute) * 60 + second) * 1000 + number(20, 3);
    let cursor = (hour < 24).then_some(Cursor { line, at: 23 })?;
    cursor.finish(Some(number(0, 4)), number(5, 2), number(8, 2), millis, None)
}

/// Whether each byte lies between the two at its place.
#[inline(always)]
fn between(bytes: &[u8; 16], lowest: &[u8; 16], highest: &[u8; 16]) -> bool {
    (0..16).fold(true, |all, at| all & (lowest[at] <= bytes[at]) & (bytes[at] <= highest[at]))
}

/// `2024-05-01 12:00:00,123`, `2024/05/01T12:00:00.123+0200` or `24/05/01 12:00:00`.
fn numeric(mut cursor: Cursor) -> Option<Stamp> {
    let year = cursor.number(4, 4).or_else(|| Some(2000 + cursor.number(2, 2)?))?;
    let separator = cursor.one_of(b"-/.")?;
    let month = cursor.number(1, 2)?;
    cursor.one_of(&[separator])?;
    let day = cursor.number(1, 2)?;
    cursor.one_of(b" T_,")?;
    let millis = cursor.time_of_day()?;
    let offset = cursor.offset();
    cursor.finish(Some(year), month, day, millis, offset)
}

/// log4j's `01 May 2024 12:00:00,123`.
fn day_first(mut cursor: Cursor) -> Option<Stamp> {
    let day = cursor.number(1, 2)?;
    cursor.one_of(b" -")?;
    let month = cursor.name(&MONTHS)?;
    cursor.one_of(b" -")?;
    let year = cursor.number(4, 4)?;
    cursor.one_of(b" ")?;
    let millis = cursor.time_of_day()?;
    cursor.finish(Some(year), month, day, millis, None)
}

/// Syslog's `May  1 12:00:00`, `date`'s `Wed May  1 12:00:00 UTC 2024`, or java.util.logging's
/// `May 01, 2024 1:00:00 PM`.
fn month_first(mut cursor: Cursor) -> Option<Stamp> {
    let has_weekday = cursor.name(&WEEKDAYS).is_some();
    cursor.spaces();
    if has_weekday && let Some(mut stamp) = day_first(cursor) {
        cursor.at = stamp.end;
        cursor.zone_name();
        stamp.end = cursor.at;
        return Some(stamp);
    }
    let month = cursor.name(&MONTHS)?;
    cursor.spaces();
    let day = cursor.number(1, 2)?;
    let mut year = cursor.one_of(b",").and_then(|_| cursor.spaces().number(4, 4));
    let millis = cursor.spaces().time_of_day()?;
    if has_weekday {
        cursor.zone_name();
        year = Some(cursor.spaces().number(4, 4)?);
    }
    cursor.finish(year, month, day, millis, None)
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    line: &'a [u8],
    at: usize,
}

impl Cursor<'_> {
    fn rest(&self) -> &[u8] {
        &self.line[self.at..]
    }

    fn digits(&self) -> usize {
        self.rest().iter().take(12).take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn take_digits(&mut self, count: usize) -> i32 {
        let value =
            self.rest()[..count].iter().fold(0, |n, digit| n * 10 + i32::from(digit - b'0'));
        self.at += count;
        value
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<i32> {
        let count = self.digits();
        (fewest..=most).contains(&count).then(|| self.take_digits(count))
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let byte = *self.rest().first().filter(|byte| bytes.contains(byte))?;
        self.at += 1;
        Some(byte)
    }

    fn spaces(&mut self) -> &mut Self {
        while self.one_of(b" ").is_some() {}
        self
    }

    fn name(&mut self, names: &[&[u8; 3]]) -> Option<i32> {
        let word = self.rest().first_chunk()?;
        let index = names.iter().position(|name| *name == word)?;
        self.at += 3;
        Some(index as i32 + 1)
    }

    /// Passes over `CST` or `+08`. Such names are ambiguous, and the daemon's zone is the same.
    fn zone_name(&mut self) {
        let word = self.spaces().rest().split(|byte| *byte == b' ').next().unwrap_or_default();
        if word.first().is_some_and(|byte| byte.is_ascii_uppercase() || b"+-".contains(byte)) {
            self.at += word.len();
        }
    }

    fn time_of_day(&mut self) -> Option<i32> {
        let mut hour = self.number(1, 2)?;
        self.one_of(b":")?;
        let minute = self.number(2, 2)?;
        self.one_of(b":")?;
        let second = self.number(2, 2)?;
        let mut millis = 0;
        if matches!(self.rest(), [b',' | b'.' | b':', b'0'..=b'9', ..]) {
            self.at += 1;
            let (all, kept) = (self.digits(), self.digits().min(3));
            millis = self.take_digits(kept) * 10_i32.pow(3 - kept as u32);
            self.at += all - kept;
        }
        if let [b' ', half @ (b'A' | b'P'), b'M'] | [b' ', half @ (b'A' | b'P'), b'M', b' ', ..] =
            *self.rest()
        {
            hour = hour % 12 + if half == b'P' { 12 } else { 0 };
            self.at += 3;
        }
        (hour < 24 && minute < 60 && second <= 60)
            .then_some(((hour * 60 + minute) * 60 + second.min(59)) * 1000 + millis)
    }

    fn offset(&mut self) -> Option<i32> {
        if self.one_of(b"Z").is_some() {
            return Some(0);
        }
        let mut ahead = *self;
        ahead.one_of(b" ");
        let sign = if ahead.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match ahead.number(4, 4) {
            Some(both) => (both / 100, both % 100),
            None => (ahead.number(2, 2)?, ahead.one_of(b":").and_then(|_| ahead.number(2, 2))?),
        };
        (hours <= 14 && minutes < 60).then(|| {
            *self = ahead;
            sign * (hours * 3600 + minutes * 60)
        })
    }

    fn finish(
        self,
        year: Option<i32>,
        month: i32,
        day: i32,
        millis_of_day: i32,
        offset_seconds: Option<i32>,
    ) -> Option<Stamp> {
        Some(Stamp { offset_seconds, ..Stamp::new(year, month, day, millis_of_day, self.at)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gives_the_same_moment() {
        for (line, year, millis, offset) in [
            ("2024-05-01 13:02:03,456 INFO a.B: x", Some(2024), 456, None),
            ("2024-05-01T13:02:03,456 INFO  [main] a.B: x", Some(2024), 456, None),
            ("2024-05-01,13:02:03,456 INFO a.B: x", Some(2024), 456, None),
            ("24/05/01 13:02:03 INFO a.B: x", Some(2024), 0, None),
            ("2024/05/01 13:02:03 WARN a.B - x", Some(2024), 0, None),
            ("[INFO] 2024-05-01 13:02:03 [a.B] x", Some(2024), 0, None),
            ("WARN  [pool 1] 2024-05-01 13:02:03.4 x", Some(2024), 400, None),
            ("2024-05-01T13:02:03.456-0700: 5.4: [GC", Some(2024), 456, Some(-25200)),
            ("[2024-05-01T13:02:03.456+0000][1.2s][info][gc] x", Some(2024), 456, Some(0)),
            ("2024-05-01T13:02:03.456789+05:30 h kernel: x", Some(2024), 456, Some(19800)),
            ("May  1 13:02:03 h kernel: x", None, 0, None),
            ("[Wed May  1 13:02:03 2024] eth0: x", Some(2024), 0, None),
            ("Wed May  1 13:02:03 CEST 2024 Starting master on h", Some(2024), 0, None),
            ("Wed 01 May 2024 01:02:03 PM UTC Starting master on h", Some(2024), 0, None),
            ("May 01, 2024 1:02:03 PM a.B run", Some(2024), 0, None),
            ("01 May 2024 13:02:03,456 INFO x", Some(2024), 456, None),
        ] {
            let stamp = Stamp::of_line(line.as_bytes()).expect(line);
            let expected = (year, 5, 1, (13 * 3600 + 123) * 1000 + millis, offset);
            let Stamp { year, month, day, millis_of_day, offset_seconds, .. } = stamp;
            assert_eq!((year, month, day, millis_of_day, offset_seconds), expected, "{line}");
        }
    }

    #[test]
    fn dates_inside_messages_are_not_timestamps() {
        for line in [
            "Wed May 01 13:02:03 UTC 2024, null, java.net.SocketTimeoutException: callTimeout=1",
            "2024-05-01T13:02:03.456Z, RpcRetryingCaller{pause=100}, java.io.IOException",
            "INFO util.VersionInfo: Compiled on 2024-05-01 13:02:03",
            "2024-13-01 13:02:03 no such month",
        ] {
            assert_eq!(Stamp::of_line(line.as_bytes()), None, "{line}");
        }
    }
}
