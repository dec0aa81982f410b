//! Reads one file from start to end. It may hold several logs, each under a prefix or a heading.

mod author;
mod log;
mod timeline;

use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::layout::{BySource, Chunk, Clock, End, Framer};
use crate::matcher::{MatchedRecord, Searched};
use crate::{Catalogue, Event, Origin, Time};
use author::Author;
use log::Log;
pub use log::Record;
use timeline::Dating;
pub use timeline::{Bounds, Limit};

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
    #[serde(rename = "cutter")]
    framer: Framer,
    lines: u64,
    /// The log of the lines that have no source.
    #[serde(flatten)]
    own: Log,
    #[serde(skip_serializing_if = "BySource::is_empty")]
    others: BySource<Log>,
}

#[derive(Clone, Debug)]
pub struct Reader {
    catalogue: Arc<Catalogue>,
    clock: Clock,
    bounds: Bounds,
    state: ReaderState,
}

/// `Catalogue::search`, or what tests hold it to.
pub(crate) type Search = for<'a> fn(&Catalogue, Chunk<'a>) -> Searched<'a>;

impl Reader {
    pub fn new(catalogue: Arc<Catalogue>, path: &Path, options: ReadOptions) -> Reader {
        let own = Log::new(Author::of_file(path, options.host.clone()));
        Reader::resume(catalogue, options, ReaderState { own, ..ReaderState::default() })
    }

    pub fn resume(catalogue: Arc<Catalogue>, options: ReadOptions, state: ReaderState) -> Reader {
        Reader { catalogue, clock: Clock::new(options), bounds: Bounds::default(), state }
    }

    /// A reader for the next file of the same daemon.
    pub fn successor(&self, path: &Path) -> Reader {
        let mut next = self.clone();
        (next.state.framer, next.state.lines) = (Framer::default(), 0);
        next.move_to(path, true);
        next
    }

    pub fn state(&self) -> &ReaderState {
        &self.state
    }

    /// How many lines it has read.
    pub fn lines(&self) -> u64 {
        self.state.lines
    }

    pub fn origin(&self) -> &Origin {
        &self.state.own.author.origin
    }

    /// Those of the logs that prefixes or headings have named so far.
    pub fn other_origins(&self) -> impl Iterator<Item = &Origin> {
        self.state.others.0.iter().map(|(_, log)| &*log.author.origin)
    }

    pub fn rename(&mut self, path: &Path) {
        self.move_to(path, false);
    }

    fn move_to(&mut self, path: &Path, is_new: bool) {
        let ReaderState { own, others, .. } = &mut self.state;
        for log in others.0.iter_mut().map(|(_, log)| log).chain([own]) {
            log.move_to(&path.to_string_lossy(), is_new);
        }
    }

    pub fn set_now(&mut self, now: Time) {
        self.clock.now = now;
    }

    /// Without bounds, every timestamp is believed.
    pub fn set_bounds(&mut self, bounds: Bounds) {
        self.bounds = bounds;
    }

    /// What to add to timestamps that name no zone: see `LogStamp::zone_shift_ms`.
    pub fn set_zone_shift(&mut self, millis: i64) {
        self.clock.set_zone_shift(millis);
    }

    /// Adds the events in `bytes` to `events`, and returns how many bytes it has dealt with.
    /// It buffers nothing: the rest must be presented again, with what follows.
    pub fn read(&mut self, bytes: &[u8], end: End, events: &mut Vec<Event>) -> usize {
        self.read_by(Catalogue::search, bytes, end, events)
    }

    pub(crate) fn read_by(
        &mut self,
        search: Search,
        bytes: &[u8],
        end: End,
        events: &mut Vec<Event>,
    ) -> usize {
        let before = events.len();
        let taken = self.each_log(search, bytes, end, |log, catalogue, dating, matched| {
            log.take(catalogue, dating, matched, events)
        });
        if !self.state.others.is_empty() {
            events[before..].sort_by_key(|event| event.line);
        }
        taken
    }

    /// Every record in `bytes`, matched or not.
    pub fn records(&mut self, bytes: &[u8]) -> Vec<Record> {
        let mut records = Vec::new();
        self.each_log(Catalogue::search, bytes, End::Final, |log, catalogue, dating, matched| {
            records.extend(log.records(catalogue, dating, matched))
        });
        records.sort_by_key(|record| record.line);
        records
    }

    fn each_log(
        &mut self,
        search: Search,
        bytes: &[u8],
        end: End,
        mut visit: impl FnMut(&mut Log, &Catalogue, &mut Dating, Vec<MatchedRecord>),
    ) -> usize {
        let ReaderState { framer, lines, own, others } = &mut self.state;
        let cut = framer.cut(bytes, end, *lines + 1);
        *lines += cut.lines;
        for chunk in cut.chunks {
            let Searched { chunk, records } = search(&self.catalogue, chunk);
            let (log, bounds) = match &chunk.source {
                None => (&mut *own, self.bounds),
                Some(source) => (
                    others.entry(source, |known| Log::new(own.author.of_source(source, known))),
                    // The file's last record may be another log's.
                    Bounds { last_record: None, ..self.bounds },
                ),
            };
            let mut dating = Dating { chunk: &chunk, clock: &mut self.clock, bounds };
            visit(log, &self.catalogue, &mut dating, records);
        }
        cut.bytes
    }
}
