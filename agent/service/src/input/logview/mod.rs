//! Reads the watched logs on demand, for the dashboard: their merged tail, or the records around a
//! piece of evidence. Nothing is kept between requests, and each does a bounded amount of work.

mod context;
mod files;
mod tail;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use regionwatch_engine::protocol::{LogRecord, Request, Response};
use regionwatch_patterns::{Catalogue, End, ReadOptions, Reader, Record};

use crate::sink::Pulled;
use files::LogFile;

/// A record is shown up to this length.
const LONGEST_RECORD: usize = 64 << 10;

/// Answers `Logs` and `Context`. It reads `files`, their rotations and `pulled`, whatever the request names.
pub fn answer(
    files: &[PathBuf],
    pulled: &Pulled,
    catalogue: Arc<Catalogue>,
    options: ReadOptions,
    request: &Request,
) -> Response {
    let parser = Parser { catalogue, options, pulled: pulled.clone() };
    let page = match request {
        Request::Logs(query) => tail::read(files, &parser, query, tail::BUDGET),
        Request::Context(query) => context::read(files, &parser, query, context::BUDGET),
        _ => Err("That is not a question about logs.".to_owned()),
    };
    page.map_or_else(Response::Refused, Response::Logs)
}

struct Parser {
    catalogue: Arc<Catalogue>,
    options: ReadOptions,
    pulled: Pulled,
}

impl Parser {
    /// All that may be read, newest first.
    fn logs(&self, watched: &[PathBuf]) -> Vec<LogFile> {
        let mut logs = files::readable(watched);
        logs.extend(self.pulled.0.iter().map(|(url, log)| LogFile::pulled(url, log)));
        logs.sort_by_key(|log| std::cmp::Reverse(log.modified));
        logs
    }

    /// A reader that knows whose log this is: by its name or, failing that, by how it begins.
    fn reader(&self, file: &LogFile) -> Reader {
        let path = Path::new(&file.origin.file);
        let mut reader = Reader::new(self.catalogue.clone(), path, self.options.clone());
        if file.origin.host.is_none() {
            reader.read(&file.beginning(), End::Idle, &mut Vec::new());
        }
        reader
    }
}

/// The records in whole lines from anywhere in a file, numbered from the first of those lines.
fn records(reader: &Reader, lines: &[u8]) -> Vec<Record> {
    reader.successor(Path::new(&reader.origin().file)).records(lines)
}

fn shown(record: Record, line: Option<u64>) -> LogRecord {
    let Record { origin, time, level, mut text, families, .. } = record;
    if text.len() > LONGEST_RECORD {
        text.truncate(text.floor_char_boundary(LONGEST_RECORD));
        text.push_str(" ...");
    }
    let (host, daemon, file) = (origin.host.clone(), origin.daemon, origin.file.clone());
    LogRecord { time, host, daemon, level, file, line, text, families, node: None }
}
