//! One log in a file: gives each match its time, line and author.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::author::Author;
use super::timeline::{Dating, Timeline};
use crate::layout::{self, Stamp};
use crate::matcher::{Match, MatchedRecord};
use crate::{
    Catalogue, Daemon, Event, EventKind, FactKind, Fields, Origin, Severity, Time, clean, spoken,
};

/// The signature that says that a record's time was corrected.
const WRONG_CLOCK: &str = "log-clock-wrong";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Log {
    #[serde(flatten)]
    pub author: Author,
    #[serde(flatten)]
    timeline: Timeline,
    /// The last record so far, which the next bytes may continue.
    open: OpenRecord,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct OpenRecord {
    line: u64,
    time: Option<Time>,
    /// The rules that it has been counted under.
    counted: Vec<String>,
}

/// A whole record, for showing.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub origin: Arc<Origin>,
    pub line: u64,
    pub time: Option<Time>,
    pub level: Option<String>,
    /// Redacted, and free of control characters but `\n`.
    pub text: String,
    pub families: Vec<String>,
}

impl Log {
    pub fn new(author: Author) -> Log {
        Log { author, ..Log::default() }
    }

    /// Goes on in another file, or in the same under another name.
    pub fn move_to(&mut self, file: &str, is_new: bool) {
        file.clone_into(&mut Arc::make_mut(&mut self.author.origin).file);
        if is_new {
            self.open = OpenRecord::default();
        }
    }

    /// Adds the events of a chunk, in which `records` matched.
    pub fn take(
        &mut self,
        catalogue: &Catalogue,
        dating: &mut Dating,
        records: Vec<MatchedRecord>,
        events: &mut Vec<Event>,
    ) {
        let chunk = dating.chunk;
        let Some(last_byte) = chunk.text().len().checked_sub(1) else { return };
        let (last_start, time_before) = (chunk.record_start(last_byte, 0), self.timeline.time);
        let from = time_before.or_else(|| {
            let (_, first) = chunk.stamps(0..last_byte).next()?;
            self.timeline.clone().advance(dating, 0..0, first)
        });
        let mut timed_up_to = 0;
        let mut last_is_open = last_start == 0 && chunk.continues_record();
        let mut counted: Vec<usize> =
            self.open.counted.iter().filter_map(|id| catalogue.index_of(id)).collect();
        for record in records {
            last_is_open |= record.range.start == last_start;
            let previous = self.open_record(dating, &record, &mut timed_up_to, &mut counted);
            let (head, before) = (&chunk.text()[record.range.start..], events.len());
            for found in record.matches {
                if self.counts(catalogue, found.rule, &mut counted) {
                    let event = self.event_of(catalogue, found, previous);
                    let origin = self.author.origin_of(head, record.stamp);
                    events.push(Event { origin, ..event });
                }
            }
            if events.len() > before {
                events.extend(self.wrong_clock());
            }
        }
        self.open.counted = counted.into_iter().map(|at| catalogue.rules[at].id.clone()).collect();
        self.timeline.pass(dating, timed_up_to..chunk.text().len());
        if !last_is_open {
            let is_stamped = Stamp::of_first_line(&chunk.text()[last_start..]).is_some();
            self.open = OpenRecord {
                line: chunk.line_number(last_start),
                time: self.timeline.time.filter(|_| is_stamped),
                counted: Vec::new(),
            };
        }
        if self.timeline.time != time_before {
            let fields = from.map(|from| Fields::default().with("from", from.0));
            let event = self.event("log-advanced", EventKind::Fact(FactKind::LogAdvanced));
            let time = self.timeline.time;
            events.push(Event { time, last: time, fields: fields.unwrap_or_default(), ..event });
        }
    }

    /// Every record of a chunk, in which `matched` did.
    pub fn records(
        &mut self,
        catalogue: &Catalogue,
        dating: &mut Dating,
        matched: Vec<MatchedRecord>,
    ) -> Vec<Record> {
        let (chunk, mut matched) = (dating.chunk, matched.into_iter().peekable());
        let record = |range: std::ops::Range<usize>| {
            let own = matched.next_if(|record| record.range == range).map(|r| r.matches);
            let signatures = own.iter().flatten().filter_map(|found| {
                catalogue.rules[found.rule].signature().filter(|s| s.id != crate::UNRECOGNISED)
            });
            let mut families: Vec<String> = signatures.map(|s| s.family.clone()).collect();
            families.dedup();
            let head = chunk.line_from(range.start);
            Record {
                origin: self.author.origin.clone(),
                line: chunk.line_number(range.start),
                time: Stamp::of_line(head).and_then(|it| self.timeline.advance(dating, 0..0, it)),
                level: layout::level(head).map(str::to_owned),
                text: clean(chunk.text()[range].trim_ascii_end()),
                families,
            }
        };
        chunk.records().map(record).collect()
    }

    /// Makes `record` the open one, unless it goes on with that. Returns the log's time before it.
    fn open_record(
        &mut self,
        dating: &mut Dating,
        record: &MatchedRecord,
        timed_up_to: &mut usize,
        counted: &mut Vec<usize>,
    ) -> Option<Time> {
        let mut passed = *timed_up_to..record.range.start;
        let starts = |found: &Match| found.kind == EventKind::Fact(FactKind::Starting);
        if record.stamp.is_none() || record.matches.iter().any(starts) {
            self.timeline.pass(dating, std::mem::take(&mut passed));
        }
        let previous = self.timeline.time;
        if record.range.start > 0 || !dating.chunk.continues_record() {
            *timed_up_to = record.range.end;
            self.open.line = dating.chunk.line_number(record.range.start);
            self.open.time = record.stamp.and_then(|it| self.timeline.advance(dating, passed, it));
            counted.clear();
        }
        previous
    }

    /// Whether the open record counts under this rule, which it does once in a family.
    fn counts(&self, catalogue: &Catalogue, index: usize, counted: &mut Vec<usize>) -> bool {
        let (rules, daemon) = (&catalogue.rules, self.author.origin.daemon);
        let daemons = rules[index].daemons();
        let fits = daemon == Daemon::Unknown || daemons.is_empty() || daemons.contains(&daemon);
        let counts = fits
            && counted
                .iter()
                .all(|old| rules[*old].exclusion_group != rules[index].exclusion_group);
        counted.extend(counts.then_some(index));
        counts
    }

    /// The event of a match in the open record.
    fn event_of(&mut self, catalogue: &Catalogue, found: Match, previous: Option<Time>) -> Event {
        let Match { rule, kind, mut fields, evidence: text } = found;
        if let EventKind::Fact(kind) = kind {
            self.author.learn(kind, &fields);
            if let (FactKind::Starting, Some(previous)) = (kind, previous) {
                fields.set("previous", previous.0.to_string());
            }
        }
        if let (None, Some(previous)) = (self.open.time, previous) {
            fields.set("after", previous.0.to_string());
        }
        Event { fields, text, ..self.event(&catalogue.rules[rule].id, kind) }
    }

    /// Says so if the open record's time is not the one that it shows.
    fn wrong_clock(&self) -> Option<Event> {
        let error = self.open.time.map(|_| self.timeline.clock_error_ms).filter(|ms| *ms != 0)?;
        let amount = spoken(Duration::from_millis(error.unsigned_abs()));
        let way = if error > 0 { "later" } else { "earlier" };
        let text = format!("This record is dated {amount} {way} than it can have been written");
        let event = self.event(WRONG_CLOCK, EventKind::Finding(Severity::Info));
        Some(Event { fields: Fields::default().with("reason", &text), text, ..event })
    }

    fn event(&self, rule: &str, kind: EventKind) -> Event {
        let (OpenRecord { line, time, .. }, origin) = (&self.open, self.author.origin.clone());
        let (rule, fields, text) = (rule.to_owned(), Fields::default(), String::new());
        Event { rule, kind, origin, time: *time, last: *time, count: 1, line: *line, fields, text }
    }
}
