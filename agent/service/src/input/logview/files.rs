//! Which files may be read, and how they are opened.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use regionwatch_patterns::{Origin, Time, rotation};

use crate::input::decompress::Meter;
use crate::input::open::{self, Text};
use crate::input::unpack::{Member, Unpacker};
use crate::sink::PulledLog;

/// Enough of a log to hold the lines in which a daemon names itself.
const BEGINNING: u64 = 8 << 10;
const LARGEST_MEMBER: u64 = 1 << 30;

pub struct LogFile {
    pub path: PathBuf,
    /// What its name tells.
    pub origin: Origin,
    pub len: u64,
    pub modified: Time,
    /// What is held of a log that is read over HTTP.
    pub held: Option<PulledLog>,
}

impl LogFile {
    /// None unless it is a regular file: a pipe or a device could be read for ever.
    fn at(path: PathBuf) -> Option<LogFile> {
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let modified = metadata.modified().map(Time::from).unwrap_or_default();
        Some(LogFile {
            origin: Origin::from_path(&path),
            len: metadata.len(),
            modified,
            path,
            held: None,
        })
    }

    pub fn pulled(url: &str, log: &PulledLog) -> LogFile {
        let (path, len) = (PathBuf::from(url), log.text.len() as u64);
        LogFile {
            origin: Origin::from_path(&path),
            len,
            modified: log.grew,
            path,
            held: Some(log.clone()),
        }
    }

    /// A member of this archive, unpacked into `spool`. `path` is as a scan names it.
    pub fn member(&self, path: &Path, spool: &Path) -> Option<LogFile> {
        let mut copied = None;
        let mut visit = |member: Member, text: io::Result<Text>| {
            if member.path == path {
                let copy = |text: Text| {
                    io::copy(&mut text.bytes.take(LARGEST_MEMBER), &mut File::create(spool)?)
                };
                copied = text.and_then(copy).ok();
            }
        };
        let archive = Member { path: self.path.clone(), modified: self.modified };
        let mut unpacker = Unpacker { meter: Meter::default(), visit: &mut visit };
        unpacker.file(archive, File::open(&self.path).ok()?, true);
        copied?;
        let file = LogFile::at(spool.to_owned())?;
        Some(LogFile { origin: Origin::from_path(path), ..file })
    }

    /// Its text, from the start.
    pub fn open(&self) -> io::Result<Text<'static>> {
        let Some(held) = &self.held else { return open::text(&self.path, &Meter::default()) };
        let bytes = Box::new(io::Cursor::new(held.text.to_vec()));
        Ok(Text { first_stamp: None, is_plain: true, bytes })
    }

    pub fn beginning(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // What cannot be read is reported by whoever wants the rest.
        let _ = self.open().and_then(|text| text.bytes.take(BEGINNING).read_to_end(&mut bytes));
        bytes
    }
}

/// The watched files and what rotation has made of them.
pub fn readable(watched: &[PathBuf]) -> Vec<LogFile> {
    let mut by_folder: BTreeMap<&Path, HashSet<&str>> = BTreeMap::new();
    for path in watched {
        if let Some((folder, name)) = path.parent().zip(path.file_name().and_then(|n| n.to_str())) {
            by_folder.entry(folder).or_default().insert(name);
        }
    }
    let mut paths = watched.to_vec();
    for (folder, names) in by_folder {
        let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        // A link could lead anywhere, so one is followed only if it is watched itself.
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let files = files.filter_map(|entry| entry.file_name().into_string().ok());
        paths.extend(files.filter(|name| is_rotation(name, &names)).map(|name| folder.join(name)));
    }
    paths.sort();
    paths.dedup();
    paths.into_iter().filter_map(LogFile::at).collect()
}

fn is_rotation(name: &str, watched: &HashSet<&str>) -> bool {
    watched.contains(name) || rotation::earlier_names(name).iter().any(|it| watched.contains(&**it))
}
