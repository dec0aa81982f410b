//! A live log that is deleted. Its daemon writes on into the nameless file, which only a
//! descriptor that is already open can read. But that descriptor also keeps the space in use.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regionwatch_patterns::{Daemon, Origin, Time};

use super::track::Track;

/// How long a writer that cannot be seen may be quiet. A region server logs every five minutes.
const LONGEST_QUIET: Duration = Duration::from_secs(10 * 60);
const DAY: Duration = Duration::from_secs(86_400);

pub struct Deletion {
    writer: Writer,
    /// The file's size when it was found to be deleted.
    size: u64,
    /// When it was let go, though it may still be written.
    abandoned: Option<Time>,
}

#[derive(PartialEq)]
enum Writer {
    /// Its descriptor in `/proc`.
    Found(PathBuf),
    Nobody,
    /// The processes of the file's owner are hidden from us.
    Unknown,
}

impl Track {
    /// Whether to keep a deleted file open, which has not been written for `quiet`.
    pub fn awaits_writer(&mut self, quiet: Duration, now: Time) -> bool {
        let is_log = !self.is_rotated()
            && self.saved.refusal.is_none()
            && Origin::from_path(self.path()).daemon != Daemon::Task;
        let Some(handle) = self.handle.clone().filter(|_| is_log) else { return false };
        let Ok(file) = handle.metadata() else { return false };
        let (size, is_replaced) = (self.len(), self.is_replaced());
        let is_recent = now.since(self.saved.stat.modified) < DAY;
        let deletion = self.deletion.get_or_insert_with(|| Deletion {
            writer: find_writer(&file),
            size,
            abandoned: None,
        });
        if matches!(&deletion.writer, Writer::Found(link) if !writes_to(link, &file)) {
            deletion.writer = find_writer(&file);
        }
        if deletion.writer != Writer::Unknown {
            return deletion.writer != Writer::Nobody;
        }
        if !is_recent || is_replaced && size == deletion.size {
            return false;
        }
        // It was probably deleted to make room, and a daemon that has stopped needs that to start.
        let has_room = nix::sys::statvfs::fstatvfs(&*handle)
            .is_ok_and(|disk| disk.blocks_available().saturating_mul(disk.fragment_size()) > size);
        deletion.abandoned = (quiet >= LONGEST_QUIET || !has_room).then_some(now);
        deletion.abandoned.is_none()
    }

    fn is_replaced(&self) -> bool {
        self.path().metadata().is_ok_and(|file| file.len() > 0)
    }

    /// What to tell of it, if it is deleted and may still be written.
    pub fn deletion_trouble(&self, now: Time) -> Option<&'static str> {
        let deletion = self.deletion.as_ref()?;
        if let Some(since) = deletion.abandoned {
            return (now.since(since) < DAY && !self.is_replaced()).then_some(
                "it was deleted, and what its daemon may still write to it is not read",
            );
        }
        let is_written = match deletion.writer {
            Writer::Found(_) => true,
            Writer::Nobody => false,
            Writer::Unknown => self.len() > deletion.size,
        };
        (is_written && self.handle.is_some()).then_some(
            "it was deleted while its daemon writes to it, and is read only until the agent restarts",
        )
    }
}

fn find_writer(file: &Metadata) -> Writer {
    let user = nix::unistd::geteuid();
    if !user.is_root() && user.as_raw() != file.uid() {
        return Writer::Unknown;
    }
    let mut writer = Writer::Nobody;
    let is_process =
        |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten().filter(is_process) {
        for link in fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten() {
            match fs::read_link(link.path()) {
                // Only then is the file asked, since one on a dead NFS server would hang us.
                Ok(to)
                    if to.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
                        && writes_to(&link.path(), file) =>
                {
                    return Writer::Found(link.path());
                }
                // Root in a container may list other users' descriptors, but not follow them.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    let is_owners = process.metadata().is_ok_and(|it| it.uid() == file.uid());
                    if is_owners && file.uid() != user.as_raw() {
                        writer = Writer::Unknown;
                    }
                    break;
                }
                _ => {}
            }
        }
    }
    writer
}

/// A descriptor's link is writable if the descriptor is.
fn writes_to(link: &Path, file: &Metadata) -> bool {
    link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
        && link.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino()))
}
