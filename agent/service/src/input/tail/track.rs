//! One log's content, followed from file to file as it is renamed, copied and compressed.

use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regionwatch_patterns::{LogStamp, ReaderState, Time};
use serde::{Deserialize, Serialize};

use super::deleted::Deletion;
use super::find::Found;
use super::mark::{self, Mark, Stat};
use super::names::live_path;
use super::packed::Unpacker;
use crate::input::reason;

pub type TrackId = i64;

/// What the store keeps of a track.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The file that holds the content now, or last did.
    #[serde(with = "any_path")]
    pub(super) path: PathBuf,
    pub(super) stat: Stat,
    /// How much of the content has been dealt with.
    pub(super) offset: u64,
    /// The content, as far as it has been read or seen in a copy.
    pub(super) mark: Mark,
    /// For a compressed file, the mark of its compressed bytes. `mark` then covers all of the content.
    pub(super) packed: Option<Mark>,
    /// None until the first text is read.
    pub(super) reader: Option<ReaderState>,
    /// The byte-order mark of UTF-16 content.
    pub(super) utf16: Option<[u8; 2]>,
    /// It has timestamps, so no other log holds the same by chance.
    pub(super) dated: bool,
    /// Content before this offset was there before we watched.
    pub(super) history_end: u64,
    /// There is no more to make of it until it grows.
    pub(super) settled: bool,
    /// Why it is not read at all.
    pub(super) refusal: Option<String>,
    /// It only repeats another track's content, and is not read.
    pub(super) copy_of: Option<TrackId>,
    /// Since when no file is known to hold the content.
    pub(super) gone: Option<Time>,
    /// It went while we were not looking, so it may have held more than we know.
    pub(super) went_unseen: bool,
    /// The configuration no longer covers it.
    pub(super) dropped: bool,
    /// What must be added to its times to get ours, if its file has shown that.
    pub(super) zone_shift_ms: Option<i64>,
}

#[derive(Default)]
pub struct Track {
    pub saved: Checkpoint,
    /// `saved` differs from what the store has.
    pub dirty: bool,
    /// The path before any rotation, which the files of one log share.
    pub series: PathBuf,
    pub handle: Option<Arc<File>>,
    pub unpacker: Option<Unpacker>,
    /// Since when the configured paths have not led to it.
    pub unlisted: Option<Time>,
    /// Its last name has been removed.
    pub deleted: bool,
    /// Set once a live log has been deleted for a moment.
    pub deletion: Option<Deletion>,
    /// The file's size when its clock was last checked, and its last timestamp then.
    pub clock_checked: u64,
    pub last_stamp: Option<LogStamp>,
    /// The content has been checked since we started, and since the last failure.
    pub verified: bool,
    /// How far it may be read: its size before its folder was last listed. Any copy that ends
    /// before this has been seen, and cannot later be taken for a new log.
    pub cleared: u64,
    /// When it last grew, once a turn has asked.
    pub written: Option<Time>,
    /// An unfinished record at its end is left until then.
    pub resume_at: Time,
    /// It has been read to its end once, so the next file of its series may start.
    pub caught_up: bool,
    /// It is about to be let go.
    pub closing: bool,
    /// The number of its last turn.
    pub served: u64,
    pub failure: Option<String>,
}

impl Track {
    pub fn restore(saved: Checkpoint) -> Track {
        Track { series: live_path(&saved.path), saved, ..Track::default() }
    }

    pub fn new(found: &Found) -> Track {
        let mut track = Track::default();
        track.move_to(found, None);
        track
    }

    pub fn edit(&mut self) -> &mut Checkpoint {
        self.dirty = true;
        &mut self.saved
    }

    pub fn path(&self) -> &Path {
        &self.saved.path
    }

    pub fn folder(&self) -> &Path {
        self.path().parent().unwrap_or(Path::new("/"))
    }

    pub fn is_gone(&self) -> bool {
        self.saved.gone.is_some()
    }

    pub fn is_copy(&self) -> bool {
        self.saved.copy_of.is_some()
    }

    pub fn is_packed(&self) -> bool {
        self.saved.packed.is_some()
    }

    pub fn is_rotated(&self) -> bool {
        self.series.file_name() != self.path().file_name()
    }

    /// Whether it is a log that the configured paths lead to.
    pub fn is_watched(&self) -> bool {
        !self.is_gone() && !self.is_copy() && self.unlisted.is_none()
    }

    /// The length of the content.
    pub fn len(&self) -> u64 {
        if self.is_packed() { self.saved.mark.len } else { self.saved.stat.size }
    }

    pub fn unread(&self) -> u64 {
        let done = self.saved.settled || self.is_copy();
        if done { 0 } else { self.len().saturating_sub(self.saved.offset) }
    }

    /// Unread bytes that we can get at.
    pub fn backlog(&self) -> u64 {
        let reachable = self.is_watched() || self.handle.is_some() || self.unpacker.is_some();
        if reachable && self.verified { self.unread() } else { 0 }
    }

    pub fn open(&self) -> io::Result<Arc<File>> {
        match &self.handle {
            Some(handle) => Ok(handle.clone()),
            None => mark::open(self.path(), self.saved.stat.id).map(Arc::new),
        }
    }

    pub fn is_intact(&self, file: &File) -> io::Result<bool> {
        self.saved.packed.unwrap_or(self.saved.mark).is_in(file)
    }

    pub fn rename(&mut self, path: &Path) {
        self.edit().path = path.to_owned();
        self.series = live_path(path);
    }

    /// Goes on in another file. For a compressed file, `packed` marks its bytes and its content.
    pub fn move_to(&mut self, found: &Found, packed: Option<(Mark, Mark)>) {
        let saved = Checkpoint {
            stat: found.stat,
            mark: packed.map_or(self.saved.mark, |(_, content)| content),
            packed: packed.map(|(bytes, _)| bytes),
            settled: false,
            gone: None,
            went_unseen: false,
            dropped: false,
            ..std::mem::take(&mut self.saved)
        };
        *self = Track { saved, verified: true, ..Track::default() };
        self.rename(&found.path);
    }

    /// Notes a new state of its file, and checks that the content is still there.
    pub fn update(&mut self, stat: Stat, now: Time) {
        let grew = stat.size != self.saved.stat.size;
        let check = |file: Arc<File>| match self.saved.mark.len {
            0 if !self.is_packed() => Mark::of_beginning(&file, stat.size).map(Some),
            _ => Ok(self.is_intact(&file)?.then_some(self.saved.mark)),
        };
        match self.open().and_then(check) {
            Ok(Some(mark)) if !(grew && self.is_packed()) => {
                (self.verified, self.failure) = (true, None);
                if (stat, mark) != (self.saved.stat, self.saved.mark) {
                    (self.edit().stat, self.saved.mark) = (stat, mark);
                }
                if grew {
                    (self.saved.settled, self.saved.refusal) = (false, None);
                    (self.written, self.resume_at) = (None, Time::default());
                    self.cleared = self.cleared.min(stat.size);
                }
            }
            Ok(_) => self.lose(now),
            // It may have been truncated before it moved on, and then a copy holds the content.
            Err(error) if !self.verified && mark::has_changed(&error) => self.lose(now),
            Err(error) => self.fail(&error),
        }
    }

    /// Looks at the open file, if there is one.
    pub fn measure(&mut self, now: Time) {
        match self.handle.as_ref().map(|file| file.metadata()) {
            Some(Ok(metadata)) => {
                self.deleted = metadata.nlink() == 0;
                let stat = Stat { id: self.saved.stat.id, ..Stat::of(&metadata) };
                if stat != self.saved.stat {
                    self.update(stat, now);
                }
            }
            Some(Err(error)) => self.fail(&error),
            None => {}
        }
    }

    /// Its file no longer holds the content. A copy may turn up that does.
    pub fn lose(&mut self, now: Time) {
        self.edit().gone = Some(now);
        self.saved.went_unseen = !self.verified && self.failure.is_none();
        (self.handle, self.unpacker, self.failure) = (None, None, None);
    }

    /// The next sweep opens it anew, which also mends a stale NFS handle.
    pub fn fail(&mut self, error: &io::Error) {
        (self.handle, self.unpacker, self.verified) = (None, None, false);
        self.failure = Some(reason(error));
    }
}

/// JSON has no place for a name that is not UTF-8, so that is kept as bytes.
mod any_path {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(PathBuf),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(path) => path,
            Stored::Bytes(bytes) => std::ffi::OsString::from_vec(bytes).into(),
        })
    }
}
