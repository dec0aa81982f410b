//! Finds the files under the given paths, and puts each daemon's in time order.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use jiff::tz::TimeZone;
use regionwatch_engine::report::Skipped;
use regionwatch_patterns::{Origin, ReadOptions, Time};
use walkdir::WalkDir;

use super::unpack::logs_in;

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

    /// What the files that a daemon writes one after another have in common.
    fn series(&self) -> (String, bool) {
        let origin = Origin::from_path(&self.path);
        let comes_after_logs = !is_log(&origin);
        (origin.stream, comes_after_logs)
    }

    fn first_time(&self) -> Option<Time> {
        let (_, text) = self.is_regular.then(|| logs_in(&self.path, &Arc::default()))?.next()?;
        let options = ReadOptions { zone: TimeZone::UTC, now: self.modified, host: None };
        text.ok()?.first_stamp?.time(options)
    }
}

/// Whether it is a daemon's `.log` or a rotation of that, rather than its `.out` or GC log.
pub(super) fn is_log(origin: &Origin) -> bool {
    origin.file.get(origin.stream.len()..).is_some_and(|ending| ending.starts_with(".log"))
}

/// The numbers of rotated files run either way, so their first timestamps give their order.
fn in_order(sources: Vec<Source>) -> Vec<Source> {
    let mut by_series: BTreeMap<_, Vec<Source>> = BTreeMap::new();
    sources
        .into_iter()
        .for_each(|source| by_series.entry(source.series()).or_default().push(source));
    for series in by_series.values_mut().filter(|series| series.len() > 1) {
        series.sort_by_cached_key(|source| (source.first_time(), source.path.clone()));
    }
    by_series.into_values().flatten().collect()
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
    Ok(Sources { sources: in_order(sources), skipped })
}
