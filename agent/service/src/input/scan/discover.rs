//! Finds the files under the given paths.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use regionwatch_engine::report::Skipped;
use regionwatch_patterns::Time;
use walkdir::WalkDir;

use crate::input::reason;

/// What there is to read.
pub struct Files {
    pub(super) files: Vec<Found>,
    pub(super) skipped: Vec<Skipped>,
}

pub(super) struct Found {
    /// `-` is standard input.
    pub path: PathBuf,
    pub size: u64,
    pub modified: Time,
    /// It can be read twice, unlike a pipe.
    pub is_regular: bool,
}

impl Found {
    fn new(path: &Path, metadata: Option<&Metadata>) -> Found {
        let metadata = metadata.filter(|metadata| metadata.is_file());
        Found {
            path: path.to_owned(),
            size: metadata.map_or(0, Metadata::len),
            modified: metadata.and_then(|m| m.modified().ok()).map_or_else(crate::now, Time::from),
            is_regular: metadata.is_some(),
        }
    }
}

/// A path that does not exist is an error. Whatever else cannot be read is only listed.
pub fn find(paths: &[PathBuf]) -> anyhow::Result<Files> {
    let (mut files, mut skipped) = (Vec::new(), Vec::new());
    let mut skip = |path: &Path, reason: String| {
        skipped.push(Skipped { path: path.to_string_lossy().into_owned(), reason });
    };
    let mut seen = HashSet::new();
    for path in paths {
        if path == Path::new("-") {
            files.push(Found::new(path, None));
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
                    files.push(Found::new(entry.path(), Some(&metadata)));
                }
                Ok((_, entry)) => skip(entry.path(), "not a regular file".to_owned()),
                Err(error) => {
                    let reason = error.io_error().map_or("a loop of links".to_owned(), reason);
                    skip(error.path().unwrap_or(path), reason);
                }
            }
        }
    }
    Ok(Files { files, skipped })
}
