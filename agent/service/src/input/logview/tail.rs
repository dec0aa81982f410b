//! The newest records of all logs, in time order. Every log is read backwards, and only as far
//! as the merge needs it.

use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use regex::{Regex, RegexBuilder};
use regionwatch_engine::protocol::{ANY_FAMILY, LogPage, LogQuery};
use regionwatch_patterns::{Daemon, MAX_RECORD, Origin, Reader, Record, Time, same_host};

use super::Parser;
use super::files::LogFile;
use crate::input::open;

/// The bytes that one request may cut into records.
pub const BUDGET: u64 = 32 << 20;
/// Unpacking is this many times cheaper, and may go that much further.
const UNPACK_FACTOR: u64 = 8;
const MOST_FILES: usize = 2000;
const MOST_RECORDS: usize = 10_000;
const USUAL_RECORDS: usize = 300;
const LARGEST_PAGE: usize = 8 << 20;
const FIRST_CHUNK: u64 = 8 << 10;
const LARGEST_CHUNK: u64 = 128 << 10;
/// A record is no later than its file's last change, unless the log is in another time zone.
const ZONE_SLACK: Duration = Duration::from_secs(26 * 3600);

pub fn read(
    watched: &[PathBuf],
    parser: &Parser,
    query: &LogQuery,
    budget: u64,
) -> Result<LogPage, String> {
    let filter = Filter::new(query)?;
    let mut page = LogPage { version: version(watched, parser), ..LogPage::default() };
    if query.seen == Some(page.version) {
        return Ok(page);
    }
    let files = parser.logs(watched);
    let (mut hosts, mut daemons, mut sources) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for file in files.iter().take(MOST_FILES) {
        let reader = parser.reader(file);
        let origins = Vec::from_iter(reader.other_origins().chain([reader.origin()]));
        hosts.extend(origins.iter().filter_map(|origin| origin.host.clone()));
        daemons.extend(origins.iter().map(|origin| origin.daemon));
        // Where prefixes name several logs, one that is wanted may begin further down.
        if origins.len() > 1 || filter.wants_origin(reader.origin()) {
            sources.push(Source::new(file, reader, parser.options.now));
        }
    }
    page.hosts = hosts.into_iter().collect();
    page.daemons = daemons.into_iter().filter(|daemon| *daemon != Daemon::Unknown).collect();
    if files.len() > MOST_FILES {
        page.note = Some(format!("the newest {MOST_FILES} of {} files", files.len()));
    }
    let limit = if query.limit == 0 { USUAL_RECORDS } else { query.limit.min(MOST_RECORDS) };
    merge(&mut sources, &filter, limit, budget, &mut page);
    page.records.reverse();
    Ok(page)
}

/// Changes whenever a watched file does. It fits in the integers that JSON readers keep exactly.
fn version(watched: &[PathBuf], parser: &Parser) -> u64 {
    let mut hasher = DefaultHasher::new();
    parser.pulled.0.values().for_each(|log| log.bytes_read.hash(&mut hasher));
    for path in watched {
        let state = fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()));
        (path, state).hash(&mut hasher);
    }
    hasher.finish() >> 11
}

fn merge(sources: &mut [Source], filter: &Filter, limit: usize, budget: u64, page: &mut LogPage) {
    // Unpacking is dear, so an archive waits until the plain files of its daemon have run out.
    let mut plain: HashMap<&str, usize> = HashMap::new();
    for source in sources.iter().filter(|source| !source.is_packed) {
        *plain.entry(source.stream()).or_default() += 1;
    }
    let (mut waiting, ready): (Vec<usize>, Vec<usize>) = (0..sources.len())
        .partition(|&at| sources[at].is_packed && plain.contains_key(sources[at].stream()));
    // Of two records with one time, the one in the newer file is the later.
    let entry = |source: &Source, at: usize| (source.next_time(), std::cmp::Reverse(at));
    let mut newest: BinaryHeap<_> = ready.into_iter().map(|at| entry(&sources[at], at)).collect();
    let (mut left, mut size) = (budget, 0);
    while let Some((_, std::cmp::Reverse(at))) = newest.pop() {
        let source = &mut sources[at];
        if let Some((_, record)) = source.pending.pop() {
            if filter.wants(&record) {
                size += record.text.len();
                page.records.push(super::shown(record, None));
            }
            if page.records.len() >= limit || size > LARGEST_PAGE {
                return;
            }
        } else if source.end == 0 {
            let stream = source.stream();
            let others = plain.get_mut(stream).filter(|_| !source.is_packed);
            if others.is_some_and(|count| std::mem::replace(count, *count - 1) == 1) {
                let next = waiting.extract_if(.., |at| sources[*at].stream() == stream);
                newest.extend(next.map(|at| entry(&sources[at], at)));
            }
            continue;
        } else if left == 0 {
            page.note = Some(format!("searched the newest {} MB", budget >> 20));
            return;
        } else if let Err(error) = source.read_more(&mut left) {
            let name = source.file.path.file_name().unwrap_or_default().to_string_lossy();
            page.note = Some(format!("{name} is left out: {error}"));
            source.end = 0;
        }
        newest.push(entry(&sources[at], at));
    }
}

/// One log, read from its end.
struct Source<'a> {
    file: &'a LogFile,
    reader: Reader,
    is_packed: bool,
    is_checked: bool,
    has_times: bool,
    /// The last part of a packed file's text.
    unpacked: Option<Vec<u8>>,
    /// Where the unread text ends.
    end: u64,
    chunk: u64,
    /// Oldest first, each with the time by which it is merged.
    pending: Vec<(Time, Record)>,
    /// No unread record counts as later than this, which keeps a file in its own order.
    ceiling: Time,
    written: Time,
}

impl<'a> Source<'a> {
    fn new(file: &'a LogFile, reader: Reader, now: Time) -> Source<'a> {
        let is_packed = open::is_packed(&file.path);
        let ceiling = if is_packed { file.modified } else { file.modified + ZONE_SLACK };
        // A file written long after the logs end is a copy, whose date says nothing.
        let written = if file.modified > now + ZONE_SLACK { Time(0) } else { file.modified };
        let (end, chunk, pending) = (file.len, FIRST_CHUNK, Vec::new());
        Source {
            file,
            reader,
            is_packed,
            is_checked: false,
            has_times: false,
            unpacked: None,
            end,
            chunk,
            pending,
            ceiling,
            written,
        }
    }

    fn stream(&self) -> &'a str {
        &self.file.origin.stream
    }

    fn next_time(&self) -> Time {
        self.pending.last().map_or(self.ceiling, |(time, _)| *time)
    }

    fn unpack(&mut self, left: &mut u64) -> io::Result<()> {
        let (keep, allowed) = (*left as usize, *left * UNPACK_FACTOR);
        let (mut text, mut kept) = (self.file.open()?.bytes.take(allowed), Vec::new());
        while (&mut text).take(MAX_RECORD as u64).read_to_end(&mut kept)? > 0 {
            if kept.len() > keep + keep / 2 {
                kept.drain(..kept.len() - keep);
            }
        }
        *left -= (allowed - text.limit()) / UNPACK_FACTOR;
        // What is held counts in full, or many small archives could fill the memory.
        *left = left.saturating_sub(kept.len() as u64 / 2).max(FIRST_CHUNK);
        if text.limit() == 0 {
            return Err(io::Error::other("it is too large to unpack"));
        }
        (self.end, self.unpacked) = (kept.len() as u64, Some(kept));
        Ok(())
    }

    fn read_more(&mut self, left: &mut u64) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_checked, true) {
            self.file.open()?;
        }
        if self.is_packed && self.unpacked.is_none() {
            self.unpack(left)?;
        }
        let start = self.end.saturating_sub(self.chunk);
        let mut bytes = vec![0; (self.end - start) as usize];
        match self.unpacked.as_ref().or(self.file.held.as_ref().map(|held| &*held.text)) {
            Some(text) => bytes.copy_from_slice(&text[start as usize..self.end as usize]),
            None => File::open(&self.file.path)?.read_exact_at(&mut bytes, start)?,
        }
        *left = left.saturating_sub(bytes.len() as u64);

        // The chunk may begin inside a line, and inside a record: both are left for the next one.
        let line_starts = || memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1);
        let mut from = if start == 0 { 0 } else { line_starts().next().unwrap_or(bytes.len()) };
        let mut records = super::records(&self.reader, &bytes[from..]);
        if start > 0 {
            let is_largest = self.chunk >= MAX_RECORD as u64;
            let timed = records.iter().position(|record| record.time.is_some());
            self.has_times |= timed.is_some();
            let is_untimed = !self.has_times && self.chunk >= LARGEST_CHUNK;
            match timed.or((is_untimed && records.len() > 1).then_some(1)) {
                Some(whole) => {
                    records.drain(..whole);
                    from = line_starts().nth(records[0].line as usize - 1).unwrap_or(from);
                }
                None if is_largest => from = if records.is_empty() { 0 } else { from },
                None => {
                    self.chunk *= 2;
                    return Ok(());
                }
            }
        }
        self.end = start + from as u64;
        self.chunk = (self.chunk * 2).min(LARGEST_CHUNK);

        // A record without a time goes with the one above it, or by when the file was written.
        let mut time = records.iter().find_map(|record| record.time).unwrap_or(self.written);
        for record in records.into_iter().filter(|record| !record.text.is_empty()) {
            time = record.time.unwrap_or(time);
            self.pending.push((time, record));
        }
        for (time, _) in self.pending.iter_mut().rev() {
            self.ceiling = self.ceiling.min(*time);
            *time = self.ceiling;
        }
        Ok(())
    }
}

struct Filter<'a> {
    query: &'a LogQuery,
    least_level: Option<usize>,
    regex: Option<Regex>,
}

fn rank(level: &str) -> Option<usize> {
    let ranks = ["TRACE", "DEBUG", "INFO", "WARN WARNING", "ERROR SEVERE", "FATAL"];
    ranks.iter().position(|names| names.split(' ').any(|name| name.eq_ignore_ascii_case(level)))
}

impl Filter<'_> {
    fn new(query: &LogQuery) -> Result<Filter<'_>, String> {
        let level = query.level.as_deref().map(|level| {
            rank(level).ok_or(format!("`{level}` is not a level: use INFO, WARN or ERROR."))
        });
        let regex = query.regex.as_deref().map(|pattern| {
            let regex = RegexBuilder::new(pattern).multi_line(true).size_limit(1 << 20).build();
            regex.map_err(|error| format!("The regex cannot be used: {error}"))
        });
        Ok(Filter { query, least_level: level.transpose()?, regex: regex.transpose()? })
    }

    fn wants_origin(&self, origin: &Origin) -> bool {
        let is_on = |host: &str| origin.host.as_deref().is_some_and(|own| same_host(own, host));
        self.query.host.as_deref().is_none_or(is_on)
            && self.query.daemon.is_none_or(|daemon| daemon == origin.daemon)
    }

    fn wants(&self, record: &Record) -> bool {
        // A finding without a level, such as the JVM's last words, is as bad as any.
        let level = record.level.as_deref().and_then(rank);
        let is_bad = |least| level.map_or(!record.families.is_empty(), |level| level >= least);
        let is_in = |wanted: &str| {
            record.families.iter().any(|family| wanted == ANY_FAMILY || family == wanted)
        };
        self.wants_origin(&record.origin)
            && self.least_level.is_none_or(is_bad)
            && self.query.family.as_deref().is_none_or(is_in)
            && self.regex.as_ref().is_none_or(|regex| regex.is_match(&record.text))
    }
}
