//! Reads logs at rest into an engine.
//!
//! `discover` finds the files, `unpack` gets at their text, `feed` cuts it into pieces, and
//! `workers` search those.

mod archive;
mod discover;
mod feed;
mod unpack;
mod workers;

use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use regionwatch_engine::Engine;
use regionwatch_engine::report::Input;
use regionwatch_patterns::{EventKind, Origin, ReadOptions, Reader, Searched, Time, fold_repeats};

use discover::is_log;
pub use discover::{Sources, find};
use feed::{Begin, Feed};
pub use unpack::is_text;
pub(crate) use unpack::{Text, logs_in};

const HALF_A_YEAR: Duration = Duration::from_secs(182 * 86_400);

#[derive(Debug, Default)]
pub struct Scanned {
    pub input: Input,
    /// The files on disk that were read.
    pub files: Vec<PathBuf>,
}

/// How many threads a scan uses. Only one at a time can read, and one apply, so more than this
/// would only wait.
pub fn threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Reads files, archives and `-`. `progress` is told the bytes done and the total.
pub fn read(sources: Sources, engine: &mut Engine, progress: impl Fn(u64, u64) + Sync) -> Scanned {
    let (catalogue, threads) = (engine.catalogue().clone(), engine.settings().threads.max(1));
    let mut feed = Feed::new(sources);
    let mut taker = Taker { engine, reader: None, end_of_dated_logs: None };
    let mut take = |begin, searched: Searched| taker.take(begin, searched);
    workers::run(&mut feed, &catalogue, &mut take, threads, &progress);
    feed.scanned
}

struct Taker<'a> {
    engine: &'a mut Engine,
    reader: Option<Reader>,
    end_of_dated_logs: Option<Option<Time>>,
}

impl Taker<'_> {
    fn take(&mut self, begin: Option<Begin>, searched: Searched) {
        if let Some(begin) = begin {
            self.reader = Some(self.reader_for(&begin));
        }
        let Some(reader) = &mut self.reader else { return };
        let mut events = Vec::new();
        reader.take(searched, &mut events);
        let (facts, findings): (Vec<_>, _) =
            events.into_iter().partition(|event| matches!(event.kind, EventKind::Fact(_)));
        facts.iter().chain(&fold_repeats(findings)).for_each(|event| self.engine.observe(event));
    }

    fn reader_for(&mut self, Begin { path, modified, lacks_year }: &Begin) -> Reader {
        // A copy has a new date, so the logs beside it are the better guide to its year.
        let beside =
            lacks_year.then(|| *self.end_of_dated_logs.get_or_insert(self.engine.end_of_logs()));
        let now = beside.flatten().map_or(*modified, |end| (end + HALF_A_YEAR).min(*modified));
        let options = ReadOptions { zone: self.engine.settings().zone.clone(), now, host: None };
        let fresh = Reader::new(self.engine.catalogue().clone(), path, options);
        let before =
            self.reader.take().filter(|before| is_next_of(before.origin(), fresh.origin()));
        let mut next = before.map_or(fresh, |before| before.successor(path));
        next.set_now(now);
        next
    }
}

/// Whether `next` goes on where `before` was rotated, and so is written by the same daemon.
/// Only files that were put in time order do, and an archive's members were not.
fn is_next_of(before: &Origin, next: &Origin) -> bool {
    before.stream == next.stream && is_log(before) && is_log(next) && Path::new(&next.file).exists()
}

/// An error in a few words, without the number that the system gave it.
fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "it is cut short; the part before that was read".to_owned(),
        _ if error.raw_os_error().is_some() => {
            text.split(" (os").next().unwrap_or(&text).to_lowercase()
        }
        _ => text,
    }
}
