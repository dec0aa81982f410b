//! Reads the logs one after another, a piece at a time, for whichever thread asks.

use std::collections::VecDeque;
use std::io;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regionwatch_engine::report::{Input, Skipped};
use regionwatch_patterns::{Cutter, End, MAX_RECORD, Piece, Time};

use super::Scanned;
use super::discover::{Source, Sources};
use super::unpack::{Bytes, Logs, Meter, Text, fill, logs_in};

/// Small enough to stay in a core's cache from reading to searching.
const CHUNK: usize = 256 << 10;

/// Comes with a log's first piece.
pub struct Begin {
    pub path: PathBuf,
    pub modified: Time,
    pub lacks_year: bool,
}

pub struct Feed {
    sources: std::vec::IntoIter<Source>,
    /// Logs without years come last, so that the others can date them.
    undated: VecDeque<Source>,
    source: Option<OpenSource>,
    log: Option<OpenLog>,
    /// Of the files on disk: the size of those that are finished, and of all.
    done: u64,
    total: u64,
    pub scanned: Scanned,
}

struct OpenSource {
    source: Source,
    logs: Peekable<Logs>,
    meter: Arc<Meter>,
}

struct OpenLog {
    path: PathBuf,
    begin: Option<Begin>,
    bytes: Bytes,
    cutter: Cutter,
    /// Read, but in no piece yet.
    held: Vec<u8>,
}

impl Feed {
    pub fn new(Sources { sources, skipped }: Sources) -> Feed {
        Feed {
            total: sources.iter().map(|source| source.size).sum(),
            sources: sources.into_iter(),
            undated: VecDeque::new(),
            source: None,
            log: None,
            done: 0,
            scanned: Scanned { input: Input { skipped, ..Input::default() }, files: Vec::new() },
        }
    }

    /// How many bytes on disk have been read, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        (self.done + self.source.as_ref().map_or(0, |open| open.meter.packed()), self.total)
    }

    /// Reads the next piece into `buffer`.
    pub fn next(&mut self, mut buffer: Vec<u8>) -> Option<(Option<Begin>, Piece<'static>)> {
        let mut log = self.log.take().or_else(|| self.next_log())?;
        let held = log.held.len();
        // A record that does not fit gets a larger buffer, up to the limit.
        let wanted = held + if held < CHUNK { CHUNK } else { MAX_RECORD };
        if buffer.len() < wanted {
            buffer = vec![0; wanted.next_multiple_of(CHUNK / 4)];
        }
        buffer[..held].copy_from_slice(&log.held);
        let (got, outcome) = fill(&mut log.bytes, &mut buffer[held..wanted]);
        self.scanned.input.bytes += got as u64;
        if let Err(error) = outcome {
            self.skip(&log.path, &error);
        }
        let end = if held + got == wanted { End::More } else { End::Final };
        let piece = log.cutter.cut_owned(buffer, held + got, end, &mut log.held);
        let begin = log.begin.take();
        self.log = (end == End::More).then_some(log);
        Some((begin, piece))
    }

    fn next_log(&mut self) -> Option<OpenLog> {
        loop {
            let Some(OpenSource { source, logs, .. }) = &mut self.source else {
                self.source = Some(self.next_source()?);
                continue;
            };
            match logs.next() {
                Some((path, Ok(text))) => {
                    let Scanned { input, files } = &mut self.scanned;
                    input.files += 1;
                    input.bytes += text.head.len() as u64;
                    if source.is_regular && files.last() != Some(&source.path) {
                        files.push(source.path.clone());
                    }
                    let lacks_year = text.lacks_year();
                    let begin =
                        Some(Begin { path: path.clone(), modified: source.modified, lacks_year });
                    return Some(OpenLog {
                        path,
                        begin,
                        bytes: text.rest,
                        cutter: Cutter::default(),
                        held: text.head,
                    });
                }
                Some((path, Err(error))) => self.skip(&path, &error),
                None => {
                    self.done += source.size;
                    self.source = None;
                }
            }
        }
    }

    fn next_source(&mut self) -> Option<OpenSource> {
        let open = |source: Source| {
            let meter = Arc::default();
            OpenSource { logs: logs_in(&source.path, &meter).peekable(), source, meter }
        };
        for mut next in self.sources.by_ref().map(open) {
            let first = next.logs.peek().and_then(|(_, text)| text.as_ref().ok());
            match next.source.is_regular && first.is_some_and(Text::lacks_year) {
                true => self.undated.push_back(next.source),
                false => return Some(next),
            }
        }
        self.undated.pop_front().map(open)
    }

    fn skip(&mut self, path: &Path, error: &io::Error) {
        let (path, reason) = (path.to_string_lossy().into_owned(), super::reason(error));
        self.scanned.input.skipped.push(Skipped { path, reason });
    }
}
