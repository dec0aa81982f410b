//! A record of a JSON or XML layout, written out as an ordinary log4j record.

use super::line::Shape;
use super::{Stamp, json, level, xml};

#[derive(Default)]
pub(super) struct Structured {
    /// As a timestamp's text.
    pub time: String,
    pub level: String,
    pub thread: String,
    pub logger: String,
    pub message: String,
    pub trace: String,
    pub host: String,
}

impl Structured {
    /// The records in `text`, which is usually one. None if it is anything else.
    pub fn all_in(text: &[u8]) -> Option<Vec<Structured>> {
        let text = String::from_utf8_lossy(text);
        let records =
            if text.starts_with('<') { xml::records(&text) } else { json::records(&text) };
        records.filter(|all| !all.is_empty() && all.iter().all(|it| it.has_time()))
    }

    fn has_time(&self) -> bool {
        Stamp::at(self.time.as_bytes(), 0).is_some()
    }

    pub fn text(&self) -> String {
        let Structured { time, thread, logger, message, trace, .. } = self;
        let level = level(self.level.to_uppercase().as_bytes()).unwrap_or("INFO");
        let logger = if logger.is_empty() { "root" } else { logger };
        let mut text = format!("{time} {level:5} [{thread}] {logger}: ");
        for (number, line) in message.trim_end().lines().chain(trace.trim().lines()).enumerate() {
            text.extend((number > 0).then_some('\n'));
            // The layout has said where the record ends, so a line that it quotes starts no other.
            let is_head = number > 0 && Shape::of(line.as_bytes()).marks_records();
            text.extend([if is_head { "\t| " } else { "" }, line]);
        }
        text
    }
}

/// Whether such a record may begin with this line.
pub(super) fn begins(line: &[u8]) -> bool {
    ["{", ", {", ",{", "[{", "<log4j:event ", "<Event "]
        .iter()
        .any(|start| line.starts_with(start.as_bytes()))
        || line.starts_with(b"  <Event ")
}

/// Whether one may end with it. What is nested in a JSON record is indented.
pub(super) fn ends(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    let ends_with = |ends: &[&str]| ends.iter().any(|end| line.ends_with(end.as_bytes()));
    ends_with(&["</log4j:event>", "</Event>"])
        || ends_with(&["}", "},", "}]"]) && !line.starts_with(b" ")
}

/// Where the last record begins in a line that holds many, as log4j2 writes without `eventEol`.
pub(super) fn last_start(line: &[u8]) -> Option<usize> {
    let first_key = line.strip_prefix(b"{")?.split(|byte| *byte == b':').next()?;
    Some(memchr::memmem::rfind(line, &[b"}{", first_key].concat())? + 1)
}
