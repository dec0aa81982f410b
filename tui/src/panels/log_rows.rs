//! A log record as rows of the screen: folded to one, or unfolded with its stack trace.

use std::sync::LazyLock;

use ratatui::style::Style;
use ratatui::text::Span;
use regex::Regex;
use regionwatch_engine::protocol::LogRecord;
use regionwatch_patterns::Daemon;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::Model;
use crate::text::{self, Row, left, row, span};
use crate::theme::{ACCENT, BOLD, CRITICAL, MATCH, MUTED, PLAIN, WARNING, strong};

const MOST_ROWS: usize = 2000;

/// The stamp, level, thread and logger of the usual log4j layouts.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let stamp = r"[0-9/-]{8,10}[ T][0-9:]{8}(?:[,.][0-9]+)?";
    let level = "TRACE|DEBUG|INFO|WARN|ERROR|FATAL";
    let pattern =
        format!(r"^{stamp} +(?:{level}) +(?:\[.*?\] +)??[A-Za-z0-9_.$]+(?:\([^ ]*\))?: +");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A record without its header, which would fill a narrow screen before the message began.
pub fn message(text: &str) -> &str {
    HEADER.find(text).map_or(text, |header| &text[header.end()..])
}

/// What is the same for every record on the screen.
pub struct Columns<'a> {
    pub model: &'a Model,
    pub width: usize,
    /// The width of the host and daemon, or of the line number within one file.
    pub source: usize,
    pub numbered: bool,
    /// Columns scrolled off to the left.
    pub shift: usize,
    pub marks: Option<&'a Regex>,
}

pub fn source(record: &LogRecord, numbered: bool, model: &Model) -> String {
    let daemon = match record.daemon {
        _ if numbered => return record.line.map_or(String::new(), |line| line.to_string()),
        Daemon::RegionServer => "rs",
        Daemon::ZooKeeper => "zk",
        Daemon::NameNode => "nn",
        Daemon::DataNode => "dn",
        Daemon::JobTracker => "jt",
        Daemon::TaskTracker => "tt",
        Daemon::ResourceManager => "rm",
        Daemon::NodeManager => "nm",

        other => other.as_str(),
    };
    match (&record.host, record.daemon) {
        (Some(host), Daemon::Unknown) => model.names.label(host),
        // `rs4 rs` would say no more than `rs4`.
        (Some(host), own) if host.starts_with(daemon) || host.starts_with(own.as_str()) => {
            model.names.label(host)
        }
        (Some(host), _) => format!("{} {daemon}", model.names.label(host)),
        (None, _) => text::file_name(&record.file).to_owned(),
    }
}

impl Columns<'_> {
    fn gutter(&self, record: &LogRecord) -> Row {
        let level = record.level.as_deref().unwrap_or_default();
        let style = match level {
            "ERROR" | "FATAL" => strong(CRITICAL),
            "WARN" => WARNING,
            _ => MUTED,
        };
        let align = if self.numbered { text::right } else { left };
        row([
            span(if record.families.is_empty() { "  " } else { "▲ " }, WARNING),
            span(align(&source(record, self.numbered, self.model), self.source) + " ", ACCENT),
            span(left(&self.model.clock(record.time), 9), MUTED),
            span(left(level, 6), style),
        ])
    }

    pub fn rows(&self, record: &LogRecord, unfolded: bool) -> Vec<Row> {
        let style = if record.families.is_empty() { PLAIN } else { BOLD };
        let mut first = self.gutter(record);
        if unfolded {
            let families = record.families.iter().map(|family| format!("{family}  "));
            first.push_span(span(families.collect::<String>(), WARNING));
            if !self.numbered {
                let room = self.width.saturating_sub(first.width());
                first.push_span(span(text::clip_start(&record.file, room), MUTED));
            }
            let lines = record.text.lines().flat_map(|line| self.wrapped(line));
            return [first].into_iter().chain(lines.take(MOST_ROWS)).collect();
        }

        let mut end = Row::default();
        if let Some(family) = record.families.first().filter(|_| self.width > 100) {
            end.push_span(span(format!(" {family}"), WARNING));
        }
        if let more @ 1.. = record.text.lines().count().saturating_sub(1) {
            end.push_span(span(format!(" +{more}"), strong(ACCENT)));
        }
        let room = self.width.saturating_sub(first.width() + end.width());
        let line = record.text.lines().next().unwrap_or_default();
        let shown: String =
            self.telling(line, room).chars().skip(self.shift).take(room + 1).collect();
        first.extend(self.marked(&left(&shown, room), style));
        first.extend(end);
        vec![first]
    }

    /// The message or, if what was searched for would be out of sight, the part that holds it.
    fn telling(&self, line: &str, room: usize) -> String {
        let message = message(line);
        let found = self.marks.and_then(|marks| marks.find(message)).map(|found| found.range());
        match found {
            Some(found) if self.shift == 0 && found.end > room && found.start > room / 3 => {
                format!("…{}", &message[message.floor_char_boundary(found.start - room / 3)..])
            }
            _ => message.to_owned(),
        }
    }

    fn wrapped(&self, line: &str) -> Vec<Row> {
        let room = self.width.saturating_sub(4).max(8);
        let (line, mut rows) = (text::printable(line), Vec::new());
        let mut rest = line.as_ref();
        while rows.len() < MOST_ROWS && (rows.is_empty() || !rest.is_empty()) {
            let mut used = 0;
            let overflow = rest.char_indices().find(|(_, c)| {
                used += c.width().unwrap_or(0);
                used > room
            });
            let cut = overflow.map_or(rest.len(), |(at, _)| {
                let space = rest[..at].rfind(' ').filter(|&space| rest[..space].width() > room / 2);
                space.map_or(at, |space| space + 1)
            });
            let mut part = row([span("  │ ", MUTED)]);
            part.extend(self.marked(&rest[..cut], PLAIN));
            rows.push(part);
            rest = &rest[cut..];
        }
        rows
    }

    fn marked(&self, text: &str, style: Style) -> Vec<Span<'static>> {
        let (mut spans, mut done) = (Vec::new(), 0);
        for found in self.marks.iter().flat_map(|marks| marks.find_iter(text.trim_end())) {
            spans.extend([span(&text[done..found.start()], style), span(found.as_str(), MATCH)]);
            done = found.end();
        }
        spans.push(span(&text[done..], style));
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::message;

    #[test]
    fn only_a_known_header_is_left_out() {
        for (line, shown) in [
            ("2024-05-01T12:00:00,123 WARN  [main] util.Sleeper: We slept: long", "We slept: long"),
            ("2024-05-01 12:00:00,123 INFO [a[0] b] x.Y(12): z [c] d: e", "z [c] d: e"),
            ("10/04/02 09:10:11 INFO mapred.JobClient: map 5%", "map 5%"),
            (
                "May  1 12:00:00 rs1 kernel: eth0: link down",
                "May  1 12:00:00 rs1 kernel: eth0: link down",
            ),
        ] {
            assert_eq!(message(line), shown);
        }
    }
}
