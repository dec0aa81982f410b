//! Finds the files under the given paths, and puts each daemon's in time order.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::tz::TimeZone;
use regionwatch_engine::report::Skipped;
use regionwatch_patterns::{Origin, ReadOptions, Time, first_time, lacks_year};
use walkdir::WalkDir;

use super::unpack;

/// What there is to read, in order.
pub struct Sources {
    pub(super) sources: Vec<Source>,
    pub(super) skipped: Vec<Skipped>,
}

pub struct Source {
    /// `-` is standard input.
    pub path: PathBuf,
    pub size: u64,
    pub modified: Time,
    /// It can be read twice, unlike a pipe.
    pub is_regular: bool,
}

impl Source {
    fn new(path: &Path, metadata: Option<&Metadata>) -> Source {
        let metadata = metadata.filter(|metadata| metadata.is_file());
        Source {
            path: path.to_owned(),
            size: metadata.map_or(0, Metadata::len),
            modified: metadata.and_then(|m| m.modified().ok()).map_or_else(crate::now, Time::from),
            is_regular: metadata.is_some(),
        }
    }

    /// Logs without years come last, so that the others can date them. The numbers of rotated
    /// files run either way, so their first timestamps give their order.
    fn place(&self) -> (bool, String, bool, Option<Time>, PathBuf) {
        let head = if self.is_regular { unpack::head_of(&self.path) } else { Vec::new() };
        let options = ReadOptions { zone: TimeZone::UTC, now: self.modified, host: None };
        let Origin { stream, file, .. } = Origin::from_path(&self.path);
        let is_log = file.get(stream.len()..).is_some_and(|ending| ending.starts_with(".log"));
        (lacks_year(&head), stream, !is_log, first_time(&head, options), self.path.clone())
    }
}

/// A path that does not exist is an error. Whatever else cannot be read is only listed.
pub fn find(paths: &[PathBuf]) -> anyhow::Result<Sources> {
    let (mut sources, mut skipped) = (Vec::new(), Vec::new());
    let mut skip = |path: &Path, reason: String| {
        skipped.push(Skipped { path: path.to_string_lossy().into_owned(), reason });
    };
    let mut seen = HashSet::new();
    for path in paths {
        if path == Path::new("-") {
            sources.push(Source::new(path, None));
            continue;
        }
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        let mut entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((metadata, _)) if !seen.insert((metadata.dev(), metadata.ino())) => {
                    if metadata.is_dir() {
                        entries.skip_current_dir();
                    }
                }
                Ok((metadata, _)) if metadata.is_dir() => {}
                // A pipe that was named is meant to be read. One that lies in a folder may never end.
                Ok((metadata, entry)) if metadata.is_file() || entry.depth() == 0 => {
                    sources.push(Source::new(entry.path(), Some(&metadata)));
                }
                Ok((_, entry)) => skip(entry.path(), "not a regular file".to_owned()),
                Err(error) => {
                    let reason =
                        error.io_error().map_or("a loop of links".to_owned(), super::reason);
                    skip(error.path().unwrap_or(path), reason);
                }
            }
        }
    }
    sources.sort_by_cached_key(Source::place);
    Ok(Sources { sources, skipped })
}
