//! The front of a record's first line: level, thread and logger, in whichever layout.

use crate::layout::{self, Stamp};

/// No layout's header is longer, though a thread's name can hold a whole path.
const LONGEST: usize = 700;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Anything milder, or no level at all.
    #[default]
    Other,
    Warn,
    Error,
    Fatal,
}

/// A line, parted where its message begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub level: Level,
    /// Empty if the layout has none.
    pub logger: &'a str,
    /// All that stands before the message.
    pub front: &'a str,
    pub message: &'a str,
}

impl<'a> Header<'a> {
    /// That of the first line of `text`.
    pub fn of(text: &'a str) -> Header<'a> {
        let line = text.lines().next().unwrap_or_default();
        let word = layout::level(line.as_bytes());
        let after_stamp = Stamp::of_line(line.as_bytes()).map_or(0, |stamp| stamp.end);
        let after_level = word.and_then(|word| end_of_word(line, word)).unwrap_or(0);
        let rest = line.get(after_stamp.max(after_level)..).unwrap_or(line);
        let (logger, message) = match word {
            Some(_) => logger_and_message(rest),
            None => {
                ("", without_syslog_tag(line).unwrap_or(rest).trim_start_matches([' ', '\t', ':']))
            }
        };
        let level = match word {
            Some("WARN" | "WARNING") => Level::Warn,
            Some("ERROR" | "SEVERE") => Level::Error,
            Some("FATAL") => Level::Fatal,
            _ => Level::Other,
        };
        Header { level, logger, front: &line[..line.len() - message.len()], message }
    }
}

/// Whether the text at `at` is where its line's message begins, and not something that the message
/// quotes, such as a row key.
pub(crate) fn begins_message(record: &[u8], at: usize) -> bool {
    let start = memchr::memrchr(b'\n', &record[..at]).map_or(0, |end| end + 1);
    let line = layout::first_line(&record[start..]);
    let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST)]);
    let header = Header::of(&line);
    let Some(before) = record.get(start + header.front.len()..at) else { return true };
    let before = String::from_utf8_lossy(before);
    let before = before.trim_end_matches([' ', '\t', '*', '>']);
    // Where the layout is not understood, what looks like the end of a header will do.
    before.is_empty()
        || header.logger.is_empty()
            && before.ends_with([':', '-', ']', '|'])
            && !before.contains(['\'', '"'])
}

fn end_of_word(line: &str, word: &str) -> Option<usize> {
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    let mut ends = line.match_indices(word).map(|(at, _)| (at, at + word.len()));
    ends.find(|(at, end)| !line[..*at].ends_with(is_letter) && !line[*end..].starts_with(is_letter))
        .map(|(_, end)| end)
}

fn without_syslog_tag(line: &str) -> Option<&str> {
    line.get(line.len() - layout::syslog_header(line.as_bytes())?.message.len()..)
}

fn logger_and_message(mut rest: &str) -> (&str, &str) {
    let mut logger = "";
    // `| WARN | thread | message | place`
    if let Some((_, message)) = rest.trim_start().strip_prefix('|').and_then(|r| r.split_once('|'))
    {
        return ("", message.trim_start());
    }
    loop {
        rest = rest.trim_start_matches([' ', '\t', ']', ':', '|', ',']);
        if let Some(after) = rest.strip_prefix("--- ") {
            rest = after;
        } else if let Some(message) = rest.strip_prefix("- ").filter(|_| !logger.is_empty()) {
            return (logger, message);
        } else if let Some(after) = rest.strip_prefix("- ") {
            rest = after;
        } else if let Some((inside, after)) = enclosed(rest) {
            // ZooKeeper writes `[thread:Class@line]`.
            let class = inside.rsplit_once('@').and_then(|(front, _)| front.rsplit_once(':'));
            let is_last = after.starts_with(" - ") && logger.is_empty();
            logger = class.filter(|_| is_last).map_or(logger, |(_, class)| class);
            rest = after;
        } else if let Some((name, after)) = logger_at(rest).filter(|_| logger.is_empty()) {
            if let Some(message) = after.strip_prefix(':') {
                return (name, message.trim_start());
            }
            (logger, rest) = (name, after);
        } else {
            return (logger, rest);
        }
    }
}

/// What a leading `[...]`, `(...)` or `{...}` holds, and what follows it.
fn enclosed(text: &str) -> Option<(&str, &str)> {
    let open = *text.as_bytes().first()?;
    let close = match open {
        b'[' => b']',
        b'(' => b')',
        b'{' if text.starts_with("{}") => b'}',
        _ => return None,
    };
    let mut depth = 0;
    let end = text.bytes().take(LONGEST).position(|byte| {
        depth += i32::from(byte == open) - i32::from(byte == close);
        depth == 0
    })?;
    Some((&text[1..end], &text[end + 1..]))
}

fn logger_at(text: &str) -> Option<(&str, &str)> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '$' | '_');
    let (name, after) = text.split_at(text.find(|c| !is_name(c))?);
    // HBase's tests write `Class(line):`.
    let after = match after.starts_with('(').then(|| enclosed(after)).flatten() {
        Some((_, beyond)) => beyond,
        None => after,
    };
    let is_dotted = name.contains('.') && !name.ends_with('.');
    let is_ended = after.starts_with(": ")
        || after == ":"
        || after.trim_start().starts_with("- ")
        || is_dotted && after.trim_start().starts_with(['(', '[', ':']) && after.starts_with(' ');
    let is_class = name.starts_with(char::is_alphabetic) && name.contains(char::is_lowercase);
    (is_ended && is_class && !is_throwable(name)).then_some((name, after))
}

pub(crate) fn is_throwable(class: &str) -> bool {
    ["Exception", "Error", "Throwable"].iter().any(|ending| class.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_is_found_in_every_layout() {
        for (line, logger) in [
            ("2024-03-05 10:00:00,000 WARN org.example.Store: M: x", "org.example.Store"),
            ("2024-03-05T10:00:00,000 WARN  [a[id=1]/b:1] store.Store: M: x", "store.Store"),
            ("2024-03-05T10:00:00,000 WARN  [main {}] store.Store(41): M: x", "store.Store"),
            ("2024-03-05 10:00:00,000 [myid:2] - WARN  [Peer[myid=2]:Store@9] - M: x", "Store"),
            ("2024-03-05 10:00:00,000 WARN  store.Store (Store.java:run(9)) - M: x", "store.Store"),
            ("2024-03-05 10:00:00,000 | WARN  | handler 3 on 8020 | M: x", ""),
            ("[2024-03-05T10:00:00.000+08:00] [WARN] [Checkpointer] : M: x", ""),
            ("2024-03-05 10:00:00.000 [main] WARN  o.e.Store - M: x", "o.e.Store"),
            ("24/03/05 10:00:00 WARN Store: M: x", "Store"),
            ("WARN [main] store.Store: M: x", "store.Store"),
        ] {
            let header = Header::of(line);
            assert_eq!(
                (header.level, header.logger, header.message),
                (Level::Warn, logger, "M: x")
            );
        }
    }

    #[test]
    fn a_line_without_a_header_is_all_message() {
        for line in ["java.io.IOException: full", "Caused by: x", "", "ü"] {
            assert_eq!(Header::of(line).message, line);
        }
        assert_eq!(Header::of("Mar  5 10:00:00 db7 kernel: eth0 down").message, "eth0 down");
    }

    #[test]
    fn quoted_text_does_not_begin_a_message() {
        let begins = |line: &str| begins_message(line.as_bytes(), line.find("Stopping").unwrap());
        assert!(begins("2024-03-05 10:00:00,000 INFO [main] a.Hook: ***** Stopping"));
        assert!(begins("Stopping"));
        assert!(begins("10:00:00 <an odd layout> - Stopping"));
        assert!(!begins("2024-03-05 10:00:00,000 WARN [main] a.Rpc: bad row: Stopping"));
        assert!(!begins("x\njava.io.IOException: row 'a: Stopping'"));
    }
}
