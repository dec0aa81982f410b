//! How a file is recognised again: by its inode, and by what it held.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use regionwatch_patterns::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// How many bytes a [`Mark`] covers at each end.
pub const WINDOW: u64 = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    /// Nanoseconds since 1970. Tells a reused inode apart, where the kernel gives it.
    pub born: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub id: FileId,
    pub size: u64,
    pub modified: Time,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Stat {
        let age =
            metadata.created().ok().and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
        let born = age.map(|age| age.as_nanos() as u64);
        Stat {
            id: FileId { device: metadata.dev(), inode: metadata.ino(), born },
            size: metadata.len(),
            modified: metadata.modified().map(Time::from).unwrap_or_default(),
        }
    }
}

/// Opens the file that was seen at `path`. `NotFound` if another has taken its place.
pub fn open(path: &Path, id: FileId) -> io::Result<File> {
    #[cfg(test)]
    super::tests::let_writers_run();
    // Without O_NONBLOCK, a FIFO put there since would hang us.
    let file = OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    let is_same = metadata.is_file() && Stat::of(&metadata).id == id;
    if is_same { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// Whether an error only says that the file is no longer as it was listed.
pub fn has_changed(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof)
}

/// A fingerprint of the first `len` bytes of some content. It holds no log text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub len: u64,
    head: u64,
    tail: u64,
}

impl Mark {
    /// `bytes` are the content from `start` on. They reach a [`WINDOW`] back from this mark's end.
    pub fn extended(self, start: u64, bytes: &[u8]) -> Mark {
        let len = start + bytes.len() as u64;
        if len <= self.len {
            return self;
        }
        let window = bytes.len().min(WINDOW as usize);
        let head = if self.len >= WINDOW { self.head } else { xxh3_64(&bytes[..window]) };
        Mark { len, head, tail: xxh3_64(&bytes[bytes.len() - window..]) }
    }

    /// `UnexpectedEof` if the file is shorter than `len`.
    pub fn of(file: &File, len: u64) -> io::Result<Mark> {
        #[cfg(test)]
        super::tests::let_writers_run();
        let mut buffer = [0; WINDOW as usize];
        let window = &mut buffer[..len.min(WINDOW) as usize];
        file.read_exact_at(window, 0)?;
        let head = xxh3_64(window);
        file.read_exact_at(window, len.saturating_sub(WINDOW))?;
        Ok(if len == 0 { Mark::default() } else { Mark { len, head, tail: xxh3_64(window) } })
    }

    /// Content that has not been read yet must be recognisable too, in case it is rotated first.
    pub fn of_beginning(file: &File, len: u64) -> io::Result<Mark> {
        Mark::of(file, len.min(WINDOW))
    }

    /// Whether the file starts with this content.
    pub fn is_in(self, file: &File) -> io::Result<bool> {
        match Mark::of(file, self.len) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            found => Ok(found? == self),
        }
    }
}
