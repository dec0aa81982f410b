//! Reads logs at rest into an engine.
//!
//! One thread reads and cuts. Several search the pieces, and take turns to give the engine their
//! results in the order of cutting, so the outcome never depends on timing.

mod discover;
mod unpack;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

use regionwatch_engine::Engine;
use regionwatch_engine::report::{Input, Skipped};
use regionwatch_patterns::{
    Catalogue, Cutter, End, MAX_RECORD, Origin, Piece, ReadOptions, Reader, Searched, Time,
    fold_repeats, lacks_year,
};

pub(crate) use discover::Source;
pub(crate) use unpack::each_log;
pub use unpack::is_text;

/// Small enough to stay in a core's cache from reading to searching.
const CHUNK: usize = 256 << 10;
/// Reading is one thread's work, which more searchers than this would only wait for.
const MAX_SEARCHERS: usize = 4;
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

struct Job {
    number: u64,
    begin: Option<Begin>,
    piece: Piece<'static>,
}

/// Reads files, folders, archives and `-`. `progress` is told the bytes done and the total.
pub fn read(
    paths: &[PathBuf],
    engine: &mut Engine,
    progress: impl Fn(u64, u64),
) -> anyhow::Result<Scanned> {
    let (sources, skipped) = discover::sources(paths)?;
    let catalogue = engine.catalogue().clone();
    let searchers = thread::available_parallelism().map_or(1, usize::from).min(MAX_SEARCHERS);
    let (jobs, queue) = sync_channel(2 * searchers);
    let queue = Mutex::new(queue);
    let taker = Mutex::new(Taker { engine, reader: None, end_of_dated_logs: None, next: 0 });
    let turn = Condvar::new();
    Ok(thread::scope(|scope| {
        for _ in 0..searchers {
            scope.spawn(|| search(&queue, &catalogue, &taker, &turn));
        }
        let input = Input { skipped, ..Input::default() };
        let feeder = Feeder { jobs, sent: 0, scanned: Scanned { input, files: Vec::new() } };
        feeder.feed_all(&sources, &progress)
    }))
}

/// A searcher takes its own results while they are still in its cache.
fn search(
    queue: &Mutex<Receiver<Job>>,
    catalogue: &Catalogue,
    taker: &Mutex<Taker>,
    turn: &Condvar,
) {
    let next = || queue.lock().ok()?.recv().ok();
    while let Some(Job { number, begin, piece }) = next() {
        // A fault here must not leave the other searchers waiting for their turn.
        let _exit_on_panic = ExitOnPanic;
        let searched = catalogue.search(piece);
        let Ok(waiting) = taker.lock() else { return };
        let Ok(mut taker) = turn.wait_while(waiting, |taker| taker.next != number) else { return };
        taker.take(begin, searched);
        turn.notify_all();
    }
}

struct ExitOnPanic;

impl Drop for ExitOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::exit(2);
        }
    }
}

struct Taker<'a> {
    engine: &'a mut Engine,
    reader: Option<Reader>,
    end_of_dated_logs: Option<Option<Time>>,
    /// The number of the job whose turn it is.
    next: u64,
}

impl Taker<'_> {
    fn take(&mut self, begin: Option<Begin>, searched: Searched) {
        self.next += 1;
        if let Some(begin) = begin {
            self.reader = Some(self.reader_for(&begin));
        }
        let mut events = Vec::new();
        if let Some(reader) = &mut self.reader {
            reader.take(searched, &mut events);
        }
        fold_repeats(events).into_iter().for_each(|event| self.engine.observe(event));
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

struct Feeder {
    jobs: SyncSender<Job>,
    sent: u64,
    scanned: Scanned,
}

impl Feeder {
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
        let (mut cutter, mut buffer) = (Cutter::default(), head.to_vec());
        loop {
            // A record that does not fit gets a larger buffer, up to the limit.
            let wanted = if buffer.len() < CHUNK { CHUNK } else { MAX_RECORD };
            let held = buffer.len();
            buffer.reserve(wanted);
            let outcome = text.take(wanted as u64).read_to_end(&mut buffer);
            let got = buffer.len() - held;
            self.scanned.input.bytes += got as u64;
            let end = if outcome.is_ok() && got == wanted { End::More } else { End::Final };
            let piece = cutter.cut_from(&mut buffer, end);
            let _ = self.jobs.send(Job { number: self.sent, begin: begin.take(), piece });
            self.sent += 1;
            if end == End::Final {
                return outcome.map(drop);
            }
        }
    }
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
