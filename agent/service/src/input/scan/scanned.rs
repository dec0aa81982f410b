//! What a scan has read, and what it could not.

use std::io;
use std::path::{Path, PathBuf};

use regionwatch_engine::report::{Input, Skipped};

use crate::input::reason;

/// It is told the bytes done and the total: of each archive as it is unpacked, and then of all.
pub(super) type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

#[derive(Default)]
pub struct Scanned {
    pub input: Input,
    /// The files on disk that were read.
    pub files: Vec<PathBuf>,
    pub pulled: crate::Pulled,
}

impl Scanned {
    /// An error if no log could be read, since a report on nothing looks like good news.
    pub fn check(&self) -> anyhow::Result<()> {
        let Input { files, bytes, skipped } = &self.input;
        match skipped.first() {
            Some(Skipped { path, reason }) if *bytes == 0 => {
                let more =
                    (skipped.len() > 1).then(|| format!(" (and {} more)", skipped.len() - 1));
                let text = format!("{path}: {reason}{}", more.unwrap_or_default());
                anyhow::bail!(
                    "no log could be read: {}",
                    regionwatch_patterns::clean(text.as_bytes())
                )
            }
            None if *files == 0 => anyhow::bail!("no log could be read: there are no files there"),
            _ => Ok(()),
        }
    }
}

pub(super) fn skipped(path: &Path, error: &io::Error) -> Skipped {
    let why = match error.kind() {
        io::ErrorKind::UnexpectedEof => "it is cut short; the part before that was read".to_owned(),
        _ => reason(error),
    };
    Skipped { path: path.to_string_lossy().into_owned(), reason: why }
}
