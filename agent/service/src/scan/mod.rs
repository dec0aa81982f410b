//! Reads logs at rest into an engine.
//!
//! One thread reads, cuts, and gives the engine the results. Searching is shared out.

mod discover;
mod searchers;
mod unpack;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use regionwatch_engine::Engine;
use regionwatch_engine::report::{Input, Skipped};
use regionwatch_patterns::{
    Cutter, End, EventKind, Folder, MAX_RECORD, Origin, ReadOptions, Reader, Searched, Time,
    lacks_year,
};

pub(crate) use discover::Source;
pub use discover::{Sources, find};
use searchers::Searchers;
pub(crate) use unpack::each_log;
pub use unpack::is_text;

/// Small enough to stay in a core's cache from reading to searching.
const CHUNK: usize = 256 << 10;
const HALF_A_YEAR: Duration = Duration::from_secs(182 * 86_400);

#[derive(Debug, Default)]
pub struct Scanned {
    pub input: Input,
    /// The files on disk that were read.
    pub files: Vec<PathBuf>,
}

/// A file whose first piece is on its way.
struct Begin {
    path: PathBuf,
    modified: Time,
    lacks_year: bool,
}

/// How many threads a scan uses. Reading and applying are one thread's work, which more than this
/// would only wait for.
pub fn threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Reads files, archives and `-`. `progress` is told the bytes done and the total.
pub fn read(sources: Sources, engine: &mut Engine, progress: impl Fn(u64, u64)) -> Scanned {
    let Sources { sources, skipped } = sources;
    let catalogue = engine.catalogue().clone();
    let helpers = engine.settings().threads.saturating_sub(1);
    thread::scope(|scope| {
        let feeder = Feeder {
            searchers: Searchers::start(scope, &catalogue, helpers),
            taker: Taker {
                engine,
                reader: None,
                findings: Folder::default(),
                end_of_dated_logs: None,
            },
            spare_buffers: Vec::new(),
            scanned: Scanned { input: Input { skipped, ..Input::default() }, files: Vec::new() },
        };
        feeder.feed_all(&sources, &progress)
    })
}

struct Taker<'a> {
    engine: &'a mut Engine,
    reader: Option<Reader>,
    findings: Folder,
    end_of_dated_logs: Option<Option<Time>>,
}

impl Taker<'_> {
    fn take(&mut self, begin: Option<Begin>, searched: &Searched) {
        if let Some(begin) = begin {
            self.reader = Some(self.reader_for(&begin));
        }
        let Some(reader) = &mut self.reader else { return };
        reader.take(searched, &mut |event| match event.kind {
            EventKind::Finding(_) => self.findings.add(event),
            EventKind::Fact(_) => self.engine.observe(event),
        });
        self.findings.drain().for_each(|finding| self.engine.observe(&finding));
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
    let is_log = |origin: &Origin| {
        origin.file[origin.stream.len().min(origin.file.len())..].starts_with(".log")
    };
    before.stream == next.stream && is_log(before) && is_log(next) && Path::new(&next.file).exists()
}

struct Feeder<'a> {
    searchers: Searchers<'a, Option<Begin>>,
    taker: Taker<'a>,
    spare_buffers: Vec<Vec<u8>>,
    scanned: Scanned,
}

impl Feeder<'_> {
    fn feed_all(mut self, sources: &[Source], progress: &impl Fn(u64, u64)) -> Scanned {
        let (total, mut done) = (sources.iter().map(|source| source.size).sum(), 0);
        for source in sources {
            let files_before = self.scanned.input.files;
            let mut failures = Vec::new();
            unpack::each_log(
                source,
                &|read| progress(done + read, total),
                &mut |path, head, text| self.feed(path, source.modified, head, text),
                &mut failures,
            );
            let skipped = |(path, error): (PathBuf, io::Error)| Skipped {
                path: path.to_string_lossy().into_owned(),
                reason: reason(&error),
            };
            self.scanned.input.skipped.extend(failures.into_iter().map(skipped));
            if self.scanned.input.files > files_before && source.is_regular {
                self.scanned.files.push(source.path.clone());
            }
            done += source.size;
        }
        while let Some((begin, searched)) = self.searchers.next() {
            self.taker.take(begin, &searched);
        }
        self.scanned
    }

    fn feed(
        &mut self,
        path: &Path,
        modified: Time,
        head: &[u8],
        text: &mut dyn Read,
    ) -> io::Result<()> {
        let mut begin =
            Some(Begin { path: path.to_owned(), modified, lacks_year: lacks_year(head) });
        self.scanned.input.files += 1;
        self.scanned.input.bytes += head.len() as u64;
        let (mut cutter, mut rest) = (Cutter::default(), head.to_vec());
        loop {
            // A record that does not fit gets a larger buffer, up to the limit.
            let wanted = rest.len() + if rest.len() < CHUNK { CHUNK } else { MAX_RECORD };
            let mut buffer = self.spare_buffers.pop().unwrap_or_default();
            buffer.resize(buffer.len().max(wanted), 0);
            buffer[..rest.len()].copy_from_slice(&rest);
            let (got, outcome) = fill(text, &mut buffer[rest.len()..wanted]);
            self.scanned.input.bytes += got as u64;
            let filled = rest.len() + got;
            let end = if filled == wanted { End::More } else { End::Final };
            self.searchers.add(begin.take(), cutter.cut_owned(buffer, filled, end, &mut rest));
            while let Some((begin, searched)) = self.searchers.next_due() {
                self.taker.take(begin, &searched);
                self.spare_buffers.push(searched.piece.into_buffer());
            }
            if end == End::Final {
                return outcome;
            }
        }
    }
}

/// Reads until `space` is full, the text ends or it fails, and says how much came before that.
fn fill(text: &mut dyn Read, space: &mut [u8]) -> (usize, io::Result<()>) {
    let mut got = 0;
    while got < space.len() {
        match text.read(&mut space[got..]) {
            Ok(0) => break,
            Ok(more) => got += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (got, Err(error)),
        }
    }
    (got, Ok(()))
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
