//! Which files may be read, and how they are opened.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use regionwatch_patterns::{Origin, Time};

use crate::input::scan::{Text, logs_in};

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Enough of a log to hold the lines in which a daemon names itself.
const BEGINNING: u64 = 8 << 10;
const LARGEST_MEMBER: u64 = 1 << 30;

pub struct LogFile {
    pub path: PathBuf,
    /// What its name tells.
    pub origin: Origin,
    pub len: u64,
    pub modified: Time,
}

impl LogFile {
    /// None unless it is a regular file: a pipe or a device could be read for ever.
    fn at(path: PathBuf) -> Option<LogFile> {
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let modified = metadata.modified().map(Time::from).unwrap_or_default();
        Some(LogFile { origin: Origin::from_path(&path), len: metadata.len(), modified, path })
    }

    /// A member of this archive, unpacked into `spool`. `path` is as a scan names it.
    pub fn member(&self, path: &Path, spool: &Path) -> Option<LogFile> {
        let (_, text) = logs_in(&self.path, &Arc::default()).find(|(name, _)| name == path)?;
        let Text { head, rest, .. } = text.ok()?;
        io::copy(&mut head.chain(rest).take(LARGEST_MEMBER), &mut File::create(spool).ok()?)
            .ok()?;
        let file = LogFile::at(spool.to_owned())?;
        Some(LogFile { origin: Origin::from_path(path), ..file })
    }

    /// Its text, from the start.
    pub fn open(&self) -> io::Result<impl Read + use<>> {
        let mut file = BufReader::new(File::open(&self.path)?);
        let bytes: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP) {
            true => Box::new(MultiGzDecoder::new(file)),
            false => Box::new(file),
        };
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes))
    }

    pub fn beginning(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // What cannot be read is reported by whoever wants the rest.
        let _ = self.open().and_then(|text| text.take(BEGINNING).read_to_end(&mut bytes));
        bytes
    }

    /// Whether its bytes are not its text, so that it can only be read from the start.
    pub fn is_packed(&self) -> bool {
        let mut magic = [0; 2];
        let read = File::open(&self.path).and_then(|mut file| file.read_exact(&mut magic));
        read.is_ok() && [GZIP, [0xff, 0xfe], [0xfe, 0xff]].contains(&magic)
    }
}

/// The watched files and what rotation has made of them, newest first.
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
    let mut files: Vec<LogFile> = paths.into_iter().filter_map(LogFile::at).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.modified));
    files
}

/// A watched name followed by a number or a date, by `.gz`, or by both.
fn is_rotation(name: &str, watched: &HashSet<&str>) -> bool {
    let name = name.strip_suffix(".gz").unwrap_or(name);
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_T".contains(c));
    let mut cuts = (stem.len()..name.len()).filter(|&at| b".-_".contains(&name.as_bytes()[at]));
    watched.contains(name) || cuts.any(|at| watched.contains(&name[..at]))
}
