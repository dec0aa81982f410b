//! Reads logs at rest into an engine.
//!
//! `discover` finds the files, `survey` finds the logs in them, and `series` puts those in order.
//! Threads then read a series each. The engine gets their events in that order, so the report
//! depends neither on timing nor on the number of threads.

mod discover;
mod scanned;
mod series;
mod spool;
mod survey;

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::tz::TimeZone;
use regionwatch_engine::Engine;
use regionwatch_engine::report::{Input, Skipped};
use regionwatch_patterns::{
    Bounds, Catalogue, End, Event, EventKind, FactKind, MAX_RECORD, ReadOptions, Reader, Time,
    fold_repeats,
};

use super::decompress::Meter;
pub use discover::{Files, find};
pub use scanned::Scanned;
use scanned::{Progress, skipped};
use series::Series;
use spool::Spool;
use survey::Log;

/// Small enough to stay in a core's cache from reading to searching.
const CHUNK: usize = 256 << 10;
/// Repeats are folded among this many events. Unlike a chunk's end, that is the same place in the
/// log however its file is encoded.
const BATCH: usize = 1000;
/// How many batches of a series may wait for the engine, and how many series.
const BATCHES_AHEAD: usize = 16;
const SERIES_AHEAD: usize = 8;
const HALF_A_YEAR: Duration = Duration::from_secs(182 * 86_400);

/// How many threads a scan uses. One engine takes all their events, so more would only wait.
fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Reads files, archives and `-`.
pub fn read(
    Files { files, skipped }: Files,
    engine: &mut Engine,
    progress: impl Fn(u64, u64) + Sync,
) -> anyhow::Result<Scanned> {
    let mut scanned =
        Scanned { input: Input { skipped, ..Input::default() }, ..Scanned::default() };
    let mut spool = Spool::new();
    let logs = survey::survey(files, &mut spool, &mut scanned, &progress)?;
    let all = series::in_order(logs, &spool, &mut scanned.input.skipped);
    let mut scan = Scan {
        catalogue: engine.catalogue().clone(),
        zone: engine.settings().zone.clone(),
        spool,
        now: crate::now(),
        end_of_others: None,
        done: AtomicU64::new(0),
        total: all.iter().flatten().map(|log| log.size).sum(),
        progress: &progress,
    };
    let (undated, dated): (Vec<_>, Vec<_>) =
        (all.into_iter()).partition(|series| series.iter().all(|log| log.needs_dating(scan.now)));
    scan.run(&dated, engine, &mut scanned.input);
    scan.end_of_others = engine.end_of_logs();
    scan.run(&undated, engine, &mut scanned.input);
    Ok(scanned)
}

struct Scan<'a> {
    catalogue: Arc<Catalogue>,
    zone: TimeZone,
    spool: Spool,
    now: Time,
    /// Where the logs end that were read first, because they could be dated by themselves.
    end_of_others: Option<Time>,
    done: AtomicU64,
    total: u64,
    progress: Progress<'a>,
}

enum Output {
    Events(Vec<Event>),
    /// A log has been read: this many bytes, up to its end or to an error.
    Read(u64, Option<Skipped>),
}

impl Scan<'_> {
    fn run(&self, all: &[Series], engine: &mut Engine, input: &mut Input) {
        let (queue, outputs) = sync_channel(SERIES_AHEAD);
        let waiting = Arc::new(Mutex::new((all.iter(), queue)));
        std::thread::scope(|scope| {
            for waiting in std::iter::repeat_n(waiting, threads().min(all.len())) {
                let next = move || {
                    let (all, queue) = &mut *waiting.lock().ok()?;
                    let (series, (output, taken)) = (all.next()?, sync_channel(BATCHES_AHEAD));
                    queue.send(taken).ok().map(|()| (series, output))
                };
                scope.spawn(move || {
                    std::iter::from_fn(next).for_each(|(series, to)| self.read_series(series, &to))
                });
            }
            for output in outputs.into_iter().flatten() {
                match output {
                    Output::Events(events) => events.iter().for_each(|it| engine.observe(it)),
                    Output::Read(bytes, failure) => {
                        (input.files, input.bytes) = (input.files + 1, input.bytes + bytes);
                        input.skipped.extend(failure);
                    }
                }
            }
        });
    }

    fn read_series(&self, series: &[Log], output: &SyncSender<Output>) {
        let mut before: Option<Reader> = None;
        for (index, log) in series.iter().enumerate() {
            // A copy has a new date, so the logs beside it are the better guide to its year.
            let beside = self.end_of_others.map(|end| end + HALF_A_YEAR);
            let now = beside.map_or(log.modified, |beside| beside.min(log.modified));
            let options = ReadOptions { zone: self.zone.clone(), now, host: None };
            let reader = before.insert(match &before {
                Some(before) => before.successor(&log.path),
                None => Reader::new(self.catalogue.clone(), &log.path, options),
            });
            reader.set_now(now);
            let bounds = log.bounds(series.get(index + 1), &self.zone, self.now);
            reader.set_bounds(Bounds { end: self.end_of_others, ..bounds });
            let mut bytes = 0;
            let failure = self.read_log(log, reader, &mut bytes, output).err();
            let _ = output.send(Output::Read(bytes, failure.map(|it| skipped(&log.path, &it))));
        }
    }

    fn read_log(
        &self,
        log: &Log,
        reader: &mut Reader,
        bytes: &mut u64,
        output: &SyncSender<Output>,
    ) -> io::Result<()> {
        let (meter, mut fetched) = (Meter::default(), 0);
        let mut text = log.open(&self.spool, &meter)?;
        let (mut buffer, mut events) = (Vec::new(), Vec::new());
        let send = |events| drop(output.send(Output::Events(fold_repeats(events))));
        loop {
            // A record that does not fit gets a larger buffer, up to the limit.
            let (held, wanted) =
                (buffer.len(), if buffer.len() < CHUNK { CHUNK } else { MAX_RECORD });
            let outcome = (&mut text).take(wanted as u64).read_to_end(&mut buffer);
            *bytes += (buffer.len() - held) as u64;
            let end = if buffer.len() - held == wanted { End::More } else { End::Final };
            let taken = reader.read(&buffer, end, &mut events);
            buffer.drain(..taken);
            while let Some(length) = full_batch(&events) {
                send(events.drain(..length).collect());
            }
            let more = meter.packed() - std::mem::replace(&mut fetched, meter.packed());
            (self.progress)(self.done.fetch_add(more, Ordering::Relaxed) + more, self.total);
            if end == End::Final {
                send(events);
                return outcome.map(drop);
            }
        }
    }
}

/// Each chunk ends with a `LogAdvanced`, so those are not counted.
fn full_batch(events: &[Event]) -> Option<usize> {
    let counts =
        |(_, event): &(usize, &Event)| event.kind != EventKind::Fact(FactKind::LogAdvanced);
    events.iter().enumerate().filter(counts).nth(BATCH - 1).map(|(at, _)| at + 1)
}
