//! What a line looks like, and so whether it starts a record.

use serde::{Deserialize, Serialize};

use super::Stamp;

const LEVELS: [&str; 8] = ["INFO", "DEBUG", "WARNING", "WARN", "ERROR", "FATAL", "TRACE", "SEVERE"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Shape {
    /// It has a timestamp, a level, a thread or a logger in front.
    Head,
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
        if super::log4j(line).is_some() {
            return Shape::Head;
        }
        let text = line.trim_ascii();
        let starts = |prefixes: &[&str]| starts_with_any(text, prefixes);
        if text.starts_with(b"at ") || text.starts_with(b"... ") {
            Shape::Frame
        } else if let Some(stamp) = Stamp::of_line(line) {
            if line[stamp.end..].trim_ascii().is_empty() { Shape::BareDate } else { Shape::Head }
        } else if starts_with_level(text) {
            Shape::Head
        } else if line.first().is_none_or(u8::is_ascii_whitespace)
            || starts(&["Caused by", "Cause:", "GC pool ", "No GCs detected", "[Times: "])
        {
            Shape::Tail
        } else if starts(&["Full thread dump", "Process Thread Dump"]) {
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
        matches!(self, Shape::Head | Shape::BareDate | Shape::DumpTitle | Shape::DumpPart)
    }

    pub fn starts_record(self, above: Shape, records_are_marked: bool) -> bool {
        match self {
            Shape::Head | Shape::BareDate => true,
            Shape::DumpTitle => above != Shape::BareDate,
            Shape::Hash => above != Shape::Hash,
            Shape::Exception => !records_are_marked || matches!(above, Shape::Frame | Shape::Hash),
            Shape::Plain | Shape::DumpPart => !records_are_marked || above == Shape::Hash,
            Shape::Frame | Shape::Tail => false,
        }
    }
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

/// A layout whose time, if it has one, cannot be placed: `[thread] `, `[ 55.3] `, `17.2: [GC`,
/// `12:00:00.123`, or a start script's line with the date in another language.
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
        _ => has_time() && (holds(text, " Starting ") || holds(text, " Terminating ")),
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
