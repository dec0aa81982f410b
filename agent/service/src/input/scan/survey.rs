//! A first look at each file: which logs it holds, and when each begins and ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use regionwatch_engine::report::Skipped;
use regionwatch_patterns::{LogStamp, Time};

use super::discover::Found;
use super::scanned::{Progress, Scanned, skipped};
use super::spool::Spool;
use crate::input::decompress::Meter;
use crate::input::open::{self, Bytes, TAIL, Text};
use crate::input::unpack::{Member, Unpacker};

/// How much of a member is unpacked at a time.
const STEP: u64 = 256 << 10;

/// One file's text, on disk or from an archive.
pub struct Log {
    pub path: PathBuf,
    pub modified: Time,
    /// How many bytes there are to fetch.
    pub size: u64,
    pub first: Option<LogStamp>,
    /// Not known of a compressed file, which would have to be read twice.
    pub last: Option<LogStamp>,
    spooled: Option<Range<u64>>,
}

impl Log {
    pub fn open<'a>(&self, spool: &'a Spool, meter: &Meter) -> io::Result<Bytes<'a>> {
        Ok(match &self.spooled {
            Some(range) => Box::new(spool.open(range.clone(), meter)),
            None => open::text(&self.path, meter)?.bytes,
        })
    }
}

/// The logs in `files`. What is not one is added to `scanned`.
pub fn survey(
    files: Vec<Found>,
    spool: &mut Spool,
    scanned: &mut Scanned,
    progress: Progress,
) -> anyhow::Result<Vec<Log>> {
    // Of two members with one name, the later is the one that unpacking would leave.
    let mut logs = BTreeMap::new();
    for file in files {
        let is_stdin = file.path == Path::new("-");
        let path = if is_stdin { "stdin".into() } else { file.path.clone() };
        let (meter, before, mut failure) = (Meter::default(), logs.len(), None);
        let skips = &mut scanned.input.skipped;
        let mut visit = |member: Member, text: io::Result<Text>| match text {
            Err(error) => skips.push(skipped(&member.path, &error)),
            Ok(text) if file.is_regular && member.path == path => {
                logs.insert(member.path, on_disk(&file, &text));
            }
            Ok(_) if failure.is_some() => {}
            Ok(text) => match spooled(member, text, spool, skips) {
                Ok((0, log)) if log.path == path => {
                    skips.push(skipped(&path, &io::Error::other("nothing came from it")));
                }
                Ok((_, log)) => {
                    progress(meter.packed(), file.size);
                    logs.insert(log.path.clone(), log);
                }
                Err(error) => failure = Some(error),
            },
        };
        let member = Member { path: path.clone(), modified: file.modified };
        let mut unpacker = Unpacker { meter: meter.clone(), visit: &mut visit };
        match (!is_stdin).then(|| File::open(&path)) {
            None => unpacker.file(member, io::stdin(), false),
            Some(Ok(bytes)) => unpacker.file(member, bytes, file.is_regular),
            Some(Err(error)) => visit(member, Err(error)),
        }
        failure.map_or(Ok(()), Err).with_context(|| {
            let folder = std::env::temp_dir();
            format!("cannot unpack {} into {} (TMPDIR)", path.display(), folder.display())
        })?;
        scanned.files.extend((file.is_regular && logs.len() > before).then_some(path));
    }
    Ok(logs.into_values().collect())
}

fn on_disk(file: &Found, text: &Text) -> Log {
    let last = || {
        let mut tail = vec![0; file.size.min(TAIL) as usize];
        let start = file.size - tail.len() as u64;
        File::open(&file.path).and_then(|it| it.read_exact_at(&mut tail, start)).ok()?;
        LogStamp::last(&tail)
    };
    Log {
        path: file.path.clone(),
        modified: file.modified,
        size: file.size,
        first: text.first_stamp,
        last: text.is_plain.then(last).flatten(),
        spooled: None,
    }
}

/// Also says how long the text is. An error is the spool's: the text's own is added to `skips`.
fn spooled(
    Member { path, modified }: Member,
    mut text: Text,
    spool: &mut Spool,
    skips: &mut Vec<Skipped>,
) -> io::Result<(usize, Log)> {
    let (mut length, mut tail) = (0, Vec::new());
    let range = spool.add(|spool: &mut dyn Write| {
        loop {
            tail.drain(..tail.len().saturating_sub(TAIL as usize));
            let kept = tail.len();
            let outcome = (&mut text.bytes).take(STEP).read_to_end(&mut tail);
            spool.write_all(&tail[kept..])?;
            length += tail.len() - kept;
            if !outcome.inspect_err(|error| skips.push(skipped(&path, error))).is_ok_and(|n| n > 0)
            {
                return Ok(());
            }
        }
    })?;
    let last = text.is_plain.then(|| LogStamp::last(&tail)).flatten();
    let (size, first) = (range.end - range.start, text.first_stamp);
    Ok((length, Log { path, modified, size, first, last, spooled: Some(range) }))
}
