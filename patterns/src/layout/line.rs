//! What a line looks like, and so whether it starts a record.

use serde::{Deserialize, Serialize};

use super::{Stamp, script};

const LEVELS: [&str; 8] = ["INFO", "DEBUG", "WARNING", "WARN", "ERROR", "FATAL", "TRACE", "SEVERE"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Shape {
    /// It has a timestamp, a level, a thread or a logger in front.
    Head,
    /// It starts with a date, as a record does in some logs and a message's next line can in any.
    Dated,
    /// Only a timestamp, as above a thread dump.
    BareDate,
    DumpTitle,
    /// A thread or a verdict in a dump.
    DumpPart,
    /// `# ...`: the JVM's last words.
    Hash,
    Exception,
    Frame,
    /// Indented, empty, or otherwise plainly part of what is above.
    Tail,
    #[default]
    Plain,
}

impl Shape {
    pub fn of(line: &[u8]) -> Shape {
        if is_usual_head(line) {
            return Shape::Head;
        }
        let text = line.trim_ascii();
        let starts = |prefixes: &[&str]| starts_with_any(text, prefixes);
        if text.starts_with(b"at ") || text.starts_with(b"... ") {
            Shape::Frame
        } else if let Some(stamp) = Stamp::of_line(line) {
            match line[stamp.end..].trim_ascii() {
                [] => Shape::BareDate,
                _ if has_layout(line, stamp) => Shape::Head,
                _ => Shape::Dated,
            }
        } else if starts_with_level(text) || script::date_text(line).is_some() {
            Shape::Head
        } else if line.first().is_none_or(u8::is_ascii_whitespace)
            || starts(&["Caused by", "Cause:", "GC pool ", "No GCs detected", "[Times: "])
        {
            Shape::Tail
        } else if is_dump_title(text) {
            Shape::DumpTitle
        } else if starts(&["\"", "Found one Java-level"]) || is_stacks_thread(text) {
            Shape::DumpPart
        } else if text == b"#" || text.starts_with(b"# ") {
            Shape::Hash
        } else if starts(&["Exception in thread "]) || has_header(text) {
            Shape::Head
        } else {
            of_class_name(text)
        }
    }

    /// Whether a log with such a line marks the start of each record. In one that does not,
    /// every plain line is a record of its own.
    pub fn marks_records(self) -> bool {
        use Shape::*;
        matches!(self, Head | Dated | BareDate | DumpTitle | DumpPart)
    }
}

/// What the lines so far tell about whether the next starts a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Framing {
    pub above: Shape,
    pub records_are_marked: bool,
    /// Records start with a timestamp and a level, so a date alone is part of a message.
    pub has_levels: bool,
}

impl Framing {
    pub fn starts_record(self, shape: Shape) -> bool {
        let Framing { above, records_are_marked, has_levels } = self;
        match shape {
            Shape::Head => true,
            Shape::Dated | Shape::BareDate => !has_levels,
            Shape::DumpTitle => above != Shape::BareDate,
            Shape::Hash => above != Shape::Hash,
            Shape::Exception => !records_are_marked || matches!(above, Shape::Frame | Shape::Hash),
            Shape::Plain | Shape::DumpPart => !records_are_marked || above == Shape::Hash,
            Shape::Frame | Shape::Tail => false,
        }
    }
}

/// Whether `text` starts like `2024-05-01 12:00:00,123 INFO `, as nearly every record does.
#[inline(always)]
pub(super) fn is_usual_head(text: &[u8]) -> bool {
    super::log4j(text).is_some() && starts_with_level(&text[24..])
}

/// Whether a line starts with a timestamp and a level, with at most a thread between them.
pub(super) fn has_level(line: &[u8]) -> bool {
    fn next_word(text: &[u8]) -> &[u8] {
        &text[text.iter().take_while(|byte| b" -|[]".contains(byte)).count()..]
    }
    let is_numeric = matches!(line, [b'0'..=b'9', ..] | [b'[', b'0'..=b'9', ..]);
    let Some(stamp) = is_numeric.then(|| Stamp::of_line(line)).flatten() else { return false };
    let rest = &line[stamp.end..];
    let thread_end = rest.strip_prefix(b" [").and_then(|_| memchr::memchr(b']', rest));
    [0].into_iter().chain(thread_end).any(|at| starts_with_level(next_word(&rest[at..])))
}

pub(super) fn is_dump_title(text: &[u8]) -> bool {
    starts_with_any(text, &["Full thread dump", "Process Thread Dump"])
}

/// Whether more than its timestamp shows that some layout wrote this line.
fn has_layout(line: &[u8], stamp: Stamp) -> bool {
    let (date, rest) = line.split_at(stamp.end);
    level(line).is_some()
        // A GC log, `dmesg -T`, and java.util.logging's first line.
        || starts_with_any(rest, &[": ", "]["])
        || matches!(line, [b'[', b'A'..=b'Z', ..])
        || date.ends_with(b"M")
        || syslog_header(line).is_some()
        || script::date_text(line).is_some()
        || has_header(rest.trim_ascii())
        || of_class_name(rest.trim_ascii()) == Shape::Head
}

#[inline(always)]
fn starts_with_any(text: &[u8], prefixes: &[&str]) -> bool {
    let mut prefixes = prefixes.iter().map(|prefix| prefix.as_bytes());
    prefixes.any(|prefix| text.first() == prefix.first() && text.starts_with(prefix))
}

/// `Thread 12 (name):`, as HBase's own dumps have it.
fn is_stacks_thread(text: &[u8]) -> bool {
    text.starts_with(b"Thread ") && text.ends_with(b"):")
}

/// A layout whose time, if it has one, cannot be placed: `[thread] `, `[ 55.3] `, `17.2: [GC` or
/// `12:00:00.123`.
fn has_header(text: &[u8]) -> bool {
    let front = &text[..text.len().min(40)];
    let is_time = |text: &[u8]| matches!(text, [b'0'..=b'9', b':', _, _, b':', _, b'0'..=b'9', ..]);
    let has_time =
        || memchr::memchr_iter(b':', front).any(|at| is_time(&front[at.saturating_sub(1)..]));
    let holds = |text: &[u8], part: &str| memchr::memmem::find(text, part.as_bytes()).is_some();
    match text {
        [b'[', b'"' | b'{' | b']', ..] => false,
        [b'[', ..] => holds(text, "] ") && !holds(front, "[Lease"),
        [b'0'..=b'9', ..] if holds(front, ": [") => true,
        [b'0'..=b'9', ..] if has_time() && !holds(front, ", ") => true,
        _ => false,
    }
}

/// `java.io.IOException: ...` is an exception; `regionserver.HRegion: ...` is a logger.
fn of_class_name(text: &[u8]) -> Shape {
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'$' | b'_');
    let (name, rest) = text.split_at(text.iter().take_while(|byte| is_name(byte)).count());
    let Some(dot) = name.iter().rposition(|byte| *byte == b'.') else { return Shape::Plain };
    let class = &name[dot + 1..];
    let holds = |part: &str| {
        class.ends_with(part.as_bytes()) || memchr::memmem::find(class, part.as_bytes()).is_some()
    };
    if !class.first().is_some_and(u8::is_ascii_uppercase) {
        Shape::Plain
    } else if holds("Exception") || holds("Error") || holds("Throwable") {
        Shape::Exception
    } else if rest.starts_with(b": ") && !name.starts_with(b"org.") && !name.starts_with(b"java") {
        Shape::Head
    } else {
        Shape::Plain
    }
}

pub(super) fn starts_with_level(text: &[u8]) -> bool {
    if !text.get(1).is_some_and(u8::is_ascii_uppercase) {
        return false;
    }
    // `INFO: ...` is the second line of a java.util.logging record, so a colon does not count.
    LEVELS
        .iter()
        .filter_map(|level| text.strip_prefix(level.as_bytes()))
        .any(|rest| matches!(rest.first(), Some(b' ' | b'|' | b']' | b'\t')))
}

/// The level in the front part of a record's first line.
pub(crate) fn level(line: &[u8]) -> Option<&'static str> {
    let words = line[..line.len().min(160)].split(|byte| !byte.is_ascii_alphanumeric());
    words.take(24).find_map(|word| LEVELS.into_iter().find(|level| level.as_bytes() == word))
}

/// The parts of `<time> <host> <tag>: <message>`.
pub(crate) struct SyslogHeader<'a> {
    pub host: &'a [u8],
    /// The program, without its process id.
    pub tag: &'a [u8],
    pub message: &'a [u8],
}

pub(crate) fn syslog_header(line: &[u8]) -> Option<SyslogHeader<'_>> {
    let stamp = Stamp::at(line, 0).filter(Stamp::may_be_syslogs)?;
    let mut parts = line[stamp.end..].strip_prefix(b" ")?.splitn(3, |byte| *byte == b' ');
    let (host, tag) = (parts.next()?, parts.next()?.strip_suffix(b":")?);
    let is_host = host.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte));
    (is_host && !host.is_empty() && level(host).is_none()).then(|| SyslogHeader {
        host,
        tag: tag.split(|byte| *byte == b'[').next().unwrap_or(tag),
        message: parts.next().unwrap_or_default(),
    })
}

/// Up to the first line break, without it.
pub(crate) fn first_line(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())]
}

/// Each line without its line break, and where it starts.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        let line = first_line(text.get(start..).filter(|rest| !rest.is_empty())?);
        next += line.len() + 1;
        Some((start, line))
    })
}
