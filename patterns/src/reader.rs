//! Reads one file from start to end, and gives each match its time, line and author.

use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::layout::{self, Clock, Cutter, End, Piece, Stamp};
use crate::matcher::{Match, MatchedRecord, Searched};
use crate::{Catalogue, Daemon, Event, EventKind, FactKind, Fields, Origin, Time, clean, host_of};

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The zone of timestamps that name none.
    pub zone: TimeZone,
    /// Gives timestamps without a year theirs.
    pub now: Time,
    /// The host, where neither the file's name nor its content gives one.
    pub host: Option<String>,
}

/// All that a reader must keep to go on where it stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReaderState {
    origin: Arc<Origin>,
    cutter: Cutter,
    lines: u64,
    /// The time of the last record that had one.
    time: Option<Time>,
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
    pub line: u64,
    pub time: Option<Time>,
    pub level: Option<String>,
    /// Redacted, and free of control characters but `\n`.
    pub text: String,
    pub families: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Reader {
    catalogue: Arc<Catalogue>,
    clock: Clock,
    state: ReaderState,
}

impl Reader {
    pub fn new(catalogue: Arc<Catalogue>, path: &Path, options: ReadOptions) -> Reader {
        let mut origin = Origin::from_path(path);
        origin.host = origin.host.or_else(|| options.host.clone());
        let state = ReaderState { origin: Arc::new(origin), ..ReaderState::default() };
        Reader::resume(catalogue, options, state)
    }

    pub fn resume(catalogue: Arc<Catalogue>, options: ReadOptions, state: ReaderState) -> Reader {
        Reader { catalogue, clock: Clock::new(options), state }
    }

    /// A reader for the next file of the same daemon.
    pub fn successor(&self, path: &Path) -> Reader {
        let ReaderState { origin, time, .. } = self.state.clone();
        let state = ReaderState { origin, time, ..ReaderState::default() };
        let mut next =
            Reader { catalogue: self.catalogue.clone(), clock: self.clock.clone(), state };
        next.rename(path);
        next
    }

    pub fn state(&self) -> &ReaderState {
        &self.state
    }

    pub fn origin(&self) -> &Origin {
        &self.state.origin
    }

    pub fn rename(&mut self, path: &Path) {
        Arc::make_mut(&mut self.state.origin).file = path.to_string_lossy().into_owned();
    }

    pub fn set_now(&mut self, now: Time) {
        self.clock.now = now;
    }

    /// Adds the events in `bytes` to `events`, and returns how many bytes it has dealt with.
    /// It buffers nothing: the rest must be presented again, with what follows.
    pub fn read(&mut self, bytes: &[u8], end: End, events: &mut Vec<Event>) -> usize {
        let (taken, piece) = self.state.cutter.cut(bytes, end);
        self.take(self.catalogue.search(piece), events);
        taken
    }

    /// The last step of `read`, for callers who cut and search on other threads. Pieces must come
    /// in the order of the file.
    pub fn take(&mut self, searched: Searched, events: &mut Vec<Event>) {
        let Searched { ref piece, records } = searched;
        let Some(last_byte) = piece.text().len().checked_sub(1) else { return };
        let (last_start, time_before) = (piece.record_start(last_byte, 0), self.state.time);
        let mut timed_up_to = 0;
        let mut last_is_open = last_start == 0 && piece.continues_record();
        let mut counted: Vec<usize> =
            self.state.open.counted.iter().filter_map(|id| self.catalogue.index_of(id)).collect();
        for record in records {
            last_is_open |= record.range.start == last_start;
            let previous = self.open_record(piece, &record, &mut timed_up_to, &mut counted);
            let MatchedRecord { range, stamp, matches } = record;
            for found in matches {
                if self.counts(found.rule, &mut counted) {
                    let mut event = self.event_of(found, previous);
                    if let Some(origin) = self.origin_in_line(piece, range.start, stamp) {
                        event.origin = Arc::new(origin);
                    }
                    events.push(event);
                }
            }
        }
        self.state.open.counted =
            counted.into_iter().map(|rule| self.catalogue.rules[rule].id.clone()).collect();
        if let Some((start, stamp)) = last_stamp(&piece.text()[timed_up_to..]) {
            self.advance(&piece.text()[timed_up_to..][..start], stamp);
        }
        if !last_is_open {
            let is_stamped = Stamp::of_first_line(&piece.text()[last_start..]).is_some();
            self.state.open = OpenRecord {
                line: self.line_at(piece, last_start),
                time: self.state.time.filter(|_| is_stamped),
                counted: Vec::new(),
            };
        }
        self.state.lines += piece.lines_before(piece.text().len());
        if self.state.time != time_before {
            let first_stamp =
                || layout::lines(piece.text()).find_map(|(_, line)| Stamp::of_line(line));
            let from = time_before.or_else(|| self.clock.resolve(first_stamp()?, None));
            events.push(self.log_advanced(from));
        }
    }

    /// The number in its file of the line at `at` in the piece in hand.
    fn line_at(&self, piece: &Piece, at: usize) -> u64 {
        self.state.lines + piece.lines_before(at) + 1
    }

    fn log_advanced(&self, from: Option<Time>) -> Event {
        Event {
            rule: "log-advanced".into(),
            kind: EventKind::Fact(FactKind::LogAdvanced),
            origin: self.state.origin.clone(),
            time: self.state.time,
            last: self.state.time,
            count: 1,
            line: self.state.open.line,
            fields: from.map(|from| Fields::default().with("from", from.0)).unwrap_or_default(),
            text: String::new(),
        }
    }

    /// Every record in `bytes`, matched or not.
    pub fn records(&mut self, bytes: &[u8]) -> Vec<Record> {
        let (_, piece) = self.state.cutter.cut(bytes, End::Final);
        let Searched { piece, records: matched } = self.catalogue.search(piece);
        let mut matched = matched.into_iter().peekable();
        let mut records = Vec::new();
        for range in piece.records() {
            let own = matched.next_if(|record| record.range == range).map(|r| r.matches);
            let signatures = own.iter().flatten().filter_map(|found| {
                self.catalogue.rules[found.rule].signature().filter(|s| s.id != crate::UNRECOGNISED)
            });
            let mut families: Vec<String> = signatures.map(|s| s.family.clone()).collect();
            families.dedup();
            let (text, head) = (&piece.text()[range.clone()], piece.line_from(range.start));
            records.push(Record {
                line: self.line_at(&piece, range.start),
                time: Stamp::of_line(head).and_then(|stamp| self.advance(&[], stamp)),
                level: layout::level(head).map(str::to_owned),
                text: clean(text.trim_ascii_end()),
                families,
            });
        }
        self.state.lines += piece.lines_before(piece.text().len());
        records
    }

    /// Makes `record` the open one, unless it goes on with that. Returns the log's time before it.
    fn open_record(
        &mut self,
        piece: &Piece,
        record: &MatchedRecord,
        timed_up_to: &mut usize,
        counted: &mut Vec<usize>,
    ) -> Option<Time> {
        let passed = &piece.text()[*timed_up_to..record.range.start];
        let starts = |found: &Match| found.kind == EventKind::Fact(FactKind::Starting);
        let needs_previous = record.stamp.is_none() || record.matches.iter().any(starts);
        if needs_previous && let Some((start, stamp)) = last_stamp(passed) {
            self.advance(&passed[..start], stamp);
        }
        let previous = self.state.time;
        if record.range.start > 0 || !piece.continues_record() {
            *timed_up_to = record.range.end;
            let passed = if needs_previous { &[] } else { passed };
            self.state.open.line = self.line_at(piece, record.range.start);
            self.state.open.time = record.stamp.and_then(|stamp| self.advance(passed, stamp));
            counted.clear();
        }
        previous
    }

    /// Whether the open record counts under this rule, which it does once in a family.
    fn counts(&self, index: usize, counted: &mut Vec<usize>) -> bool {
        let (rules, daemon) = (&self.catalogue.rules, self.state.origin.daemon);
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
    fn event_of(&mut self, found: Match, previous: Option<Time>) -> Event {
        let Match { rule, kind, mut fields, evidence: text } = found;
        if let EventKind::Fact(kind) = kind {
            self.learn_identity(kind, &fields);
            if let (FactKind::Starting, Some(previous)) = (kind, previous) {
                fields.set("previous", previous.0.to_string());
            }
        }
        let OpenRecord { line, time, .. } = self.state.open;
        if let (None, Some(previous)) = (time, previous) {
            fields.set("after", previous.0.to_string());
        }
        let (rule, origin) = (self.catalogue.rules[rule].id.clone(), self.state.origin.clone());
        Event { rule, kind, origin, time, last: time, count: 1, line, fields, text }
    }

    /// Moves the log's time on to `stamp`. In the hour that autumn repeats, the records `passed`
    /// since the last known time show whether the clock has gone back yet.
    fn advance(&mut self, passed: &[u8], stamp: Stamp) -> Option<Time> {
        if let Some(time) = self.clock.only_reading(stamp) {
            self.state.time = Some(time);
        } else {
            self.clock.readings(stamp)?;
            let passed = layout::lines(passed).filter_map(|(_, line)| Stamp::of_line(line));
            for stamp in passed.chain([stamp]) {
                self.state.time = self.clock.resolve(stamp, self.state.time).or(self.state.time);
            }
        }
        self.state.time
    }

    fn learn_identity(&mut self, kind: FactKind, fields: &Fields) {
        if !matches!(kind, FactKind::Starting | FactKind::Named | FactKind::MasterActive) {
            return;
        }
        let origin = Arc::make_mut(&mut self.state.origin);
        let daemon = fields.get("daemon").and_then(Daemon::from_word);
        if origin.daemon == Daemon::Unknown {
            origin.daemon = daemon.unwrap_or_default();
        }
        // A standalone master's log also holds its region server's words.
        if daemon.is_none_or(|daemon| daemon == origin.daemon) {
            let server = fields.get("server");
            if kind == FactKind::Starting || server.is_some() {
                origin.server = server.map(str::to_owned);
            }
            let host = fields.get("host").or(server).map(|name| host_of(name).to_lowercase());
            origin.host = origin.host.take().or(host);
        }
    }

    /// A syslog names the host and the program on each line.
    fn origin_in_line(&self, piece: &Piece, start: usize, stamp: Option<Stamp>) -> Option<Origin> {
        let own = &self.state.origin;
        let header = (stamp.filter(Stamp::may_be_syslogs))
            .and_then(|_| layout::syslog_header(piece.line_from(start)));
        let (host, daemon) = match (header, piece.host_at(start)) {
            (Some(header), _) if header.tag == b"kernel" => (clean(header.host), Daemon::Kernel),
            (Some(header), _) if own.host.is_none() => (clean(header.host), own.daemon),
            (_, Some(host)) if own.daemon == Daemon::Kernel => (host.to_owned(), Daemon::Unknown),
            (_, Some(host)) if own.host.is_none() => (host.to_owned(), own.daemon),
            _ => return None,
        };
        let host =
            Some(host.to_lowercase()).filter(|host| host != "localhost").or(own.host.clone());
        let stream = format!("{}:{}", own.stream, host.as_deref().unwrap_or_default());
        Some(Origin { host, daemon, stream, ..Origin::clone(own) })
    }
}

/// The last line with a timestamp, and where it starts.
fn last_stamp(text: &[u8]) -> Option<(usize, Stamp)> {
    let starts = memchr::memchr_iter(b'\n', text).rev().map(|at| at + 1).chain([0]);
    starts.into_iter().find_map(|at| Some((at, Stamp::of_first_line(&text[at..])?)))
}
