//! Lists the files that the configured paths stand for, with their rotated siblings.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::mark::{FileId, Stat};
use super::names::{earlier_names, live_folder, live_path, name_of};
use crate::input::reason;

const MAX_FILES: usize = 50_000;
const MAX_DEPTH: usize = 12;
/// Bundles that people make of the logs, whose records would count twice.
const ARCHIVES: [&str; 7] = [".tar", ".tgz", ".tbz2", ".txz", ".tzst", ".zip", ".jar"];
/// As in a shell, `*` leaves out hidden files, such as an editor's or rsync's.
const AS_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: false,
    require_literal_leading_dot: true,
};

/// Where to look.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {
    /// Absolute files, folders and patterns. One that is no pattern should exist.
    pub paths: Vec<PathBuf>,
    /// Patterns for names or whole paths.
    pub exclude: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub path: PathBuf,
    pub stat: Stat,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Found>,
    /// Every folder that was listed, with the digest of its entries.
    pub folders: HashMap<PathBuf, u64>,
    /// What is no log, and why.
    pub skipped: BTreeMap<PathBuf, String>,
    /// What may hide logs from us, and why.
    pub unreadable: BTreeMap<PathBuf, String>,
}

impl Listing {
    /// Those of `folders` that were listed, and have changed since. Each is read once.
    pub fn changed<'a>(&self, folders: impl Iterator<Item = &'a Path>) -> HashSet<PathBuf> {
        let has_changed = |folder: &&Path| {
            let is_same = |known: &u64| entries(folder).is_ok_and(|now| digest_of(&now) == *known);
            !self.folders.get(*folder).is_none_or(is_same)
        };
        let distinct: HashSet<&Path> = folders.collect();
        distinct.into_iter().filter(has_changed).map(Path::to_owned).collect()
    }
}

/// Changes whenever a name in the folder comes, goes or is given to another file.
fn digest_of(entries: &[DirEntry]) -> u64 {
    let hash = |entry: &DirEntry| xxh3_64_with_seed(entry.file_name().as_bytes(), entry.ino());
    entries.iter().map(hash).fold(0, u64::wrapping_add)
}

fn entries(folder: &Path) -> io::Result<Vec<DirEntry>> {
    fs::read_dir(folder)?.collect()
}

pub fn list(places: &Places) -> Listing {
    let mut walk = Walk { places, listing: Listing::default(), seen: HashSet::new() };
    for path in &places.paths {
        walk.configured(path);
    }
    walk.listing
}

/// Or a year's, which holds the months'.
fn is_dated_folder(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes()[0].is_ascii_digit())
        && (live_folder(path) != path || Some(live_folder(&path.join("01"))) == path.parent())
        && path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

struct Walk<'a> {
    places: &'a Places,
    listing: Listing,
    /// Folders that were walked whole, so that a loop of links ends.
    seen: HashSet<FileId>,
}

impl Walk<'_> {
    fn configured(&mut self, path: &Path) {
        let (Some(parent), name) = (path.parent(), name_of(path)) else {
            return self.visit(path, 0);
        };
        let text = path.to_string_lossy();
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.visit(path, 0),
            Err(_) if text.contains(['*', '?', '[']) => {
                let Ok(pattern) = Pattern::new(&name) else { return };
                let folders = glob::glob(&format!("{}/", parent.display()));
                for folder in folders.into_iter().flatten() {
                    match folder {
                        Ok(folder) => self.named(&folder, &pattern, 1),
                        Err(error) => self.failed(error.path(), error.error()),
                    }
                }
            }
            found => {
                if let Err(error) = found {
                    self.listing.unreadable.insert(path.to_owned(), reason(&error));
                }
                self.with_siblings(path, 0);
            }
        }
    }

    fn with_siblings(&mut self, path: &Path, depth: usize) {
        let exactly = Pattern::new(&Pattern::escape(&name_of(path)));
        if let (Some(folder), Ok(pattern)) = (path.parent(), exactly) {
            self.named(folder, &pattern, depth);
        }
    }

    /// Visits the entries that have a matching name, or had one before they were rotated, also
    /// in the dated folders that rotation makes.
    fn named(&mut self, folder: &Path, pattern: &Pattern, depth: usize) {
        let matches = |name: &String| pattern.matches_with(name, AS_A_SHELL);
        for path in self.read_folder(folder) {
            let name = name_of(&path);
            if matches(&name) || (earlier_names(&name).iter().any(matches) && !path.is_dir()) {
                self.visit(&path, depth);
            } else if is_dated_folder(&path) && !self.is_excluded(&path) {
                self.named(&path, pattern, depth + 1);
            }
        }
    }

    fn read_folder(&mut self, folder: &Path) -> Vec<PathBuf> {
        match entries(folder) {
            Ok(entries) => {
                self.listing.folders.insert(folder.to_owned(), digest_of(&entries));
                entries.iter().map(DirEntry::path).collect()
            }
            Err(error) => {
                self.failed(folder, &error);
                Vec::new()
            }
        }
    }

    /// `depth` is 0 for what the configuration names outright.
    fn visit(&mut self, path: &Path, depth: usize) {
        let name = name_of(path);
        if self.is_excluded(path) || self.is_excluded(&live_path(path)) {
            return;
        }
        #[cfg(test)]
        super::tests::let_writers_run();
        match fs::symlink_metadata(path) {
            Err(error) => self.failed(path, &error),
            Ok(_) if depth > MAX_DEPTH => self.skip(path, "more than 12 folders or links deep"),
            Ok(link) if link.is_symlink() => self.follow(path, &link, depth),
            Ok(folder) if folder.is_dir() => self.descend(path, &folder, depth),
            Ok(other) if !other.is_file() => self.skip(path, "not a regular file"),
            Ok(_) if name.contains(".tar.") || ARCHIVES.iter().any(|it| name.ends_with(it)) => {
                self.skip(path, "an archive");
            }
            Ok(_) if self.listing.files.len() >= MAX_FILES => {
                let reason = format!("it is past the limit of {MAX_FILES} files");
                self.listing.unreadable.insert(path.parent().unwrap_or(path).to_owned(), reason);
            }
            Ok(file) => {
                self.listing.files.push(Found { path: path.to_owned(), stat: Stat::of(&file) });
            }
        }
    }

    fn is_excluded(&self, path: &Path) -> bool {
        let name = name_of(path);
        self.places.exclude.iter().any(|rule| rule.matches(&name) || rule.matches_path(path))
    }

    fn descend(&mut self, folder: &Path, metadata: &Metadata, depth: usize) {
        if self.seen.insert(Stat::of(metadata).id) {
            for path in self.read_folder(folder) {
                if !name_of(&path).starts_with('.') && !path.ends_with("lost+found") {
                    self.visit(&path, depth + 1);
                }
            }
        }
    }

    fn follow(&mut self, path: &Path, link: &Metadata, depth: usize) {
        let (target, metadata) =
            match fs::canonicalize(path).and_then(|to| Ok((to, path.metadata()?))) {
                Ok(found) => found,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    return self.failed(path, &error);
                }
                Err(_) => return self.skip(path, "a link that leads nowhere"),
            };
        let leads_up =
            || path.with_file_name("").canonicalize().is_ok_and(|here| here.starts_with(&target));
        // Tasks write in their own log folders, and must not make us read what they cannot.
        let trusted = [0, metadata.uid(), nix::unistd::geteuid().as_raw()];
        if depth > 0 && !trusted.contains(&link.uid()) {
            self.skip(path, "a link to another user's file");
        } else if depth > 0 && leads_up() {
            self.skip(path, "a link to a folder above it");
        } else if metadata.is_dir() {
            self.descend(path, &metadata, depth);
        } else if self.seen.insert(Stat::of(link).id) {
            self.with_siblings(&target, depth + 1);
        }
    }

    fn skip(&mut self, path: &Path, reason: &str) {
        self.listing.skipped.insert(path.to_owned(), reason.to_owned());
    }

    fn failed(&mut self, path: &Path, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound {
            self.listing.unreadable.insert(path.to_owned(), reason(error));
        }
    }
}
