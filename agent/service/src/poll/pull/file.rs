//! One log, followed by ranges through its rotations.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use regionwatch_patterns::{
    Bounds, Catalogue, End, Event, Limit, LogStamp, MAX_RECORD, ReadOptions, Reader, ReaderState,
    Time, rotation,
};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::poll::web::{Part, Web};

/// Each request starts this far back. That shows a rotation, and never asks for a range that
/// starts at the end, to which some versions send the whole file.
const OVERLAP: usize = 256;
const CHUNK: u64 = 2 * MAX_RECORD as u64;
/// Enough to hold a timestamp, beside a stack trace.
const GLIMPSE: u64 = 16 << 10;
/// So many rotated files are looked at for the place where reading stopped.
const ROTATIONS: usize = 4;
const AHEAD: Duration = Duration::from_secs(5 * 60);

/// What reading needs besides the place.
pub struct Reading<'a> {
    pub web: &'a Web,
    pub catalogue: &'a Arc<Catalogue>,
    pub options: ReadOptions,
    /// `/logs/` of a daemon that lists the file.
    pub folder: &'a Url,
    /// The files in it.
    pub names: &'a BTreeSet<String>,
}

/// Where reading has got to. It holds no log text, so it can be stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// The address of the log when it was first read, by which evidence names it.
    pub path: String,
    /// The file being read and then those that follow it, while those are rotated ones.
    earlier: Vec<String>,
    offset: u64,
    /// The length and the hash of the bytes before `offset`.
    overlap: (usize, u64),
    /// Reading began in the middle of the file, so its first line is a piece.
    is_mid_line: bool,
    zone_shift_ms: i64,
    reader: ReaderState,
}

/// What one request brought.
#[derive(Default)]
pub struct Step {
    pub events: Vec<Event>,
    pub text: Vec<u8>,
    pub is_at_end: bool,
}

/// What became of a request that found the file to be another one.
pub struct Rotated;

impl Reading<'_> {
    async fn part(&self, name: &str, range: &str) -> anyhow::Result<Part> {
        self.web.get_part(&self.folder.join(&format!("./{name}"))?, range).await
    }

    /// The uncompressed rotations of `name`, the newest first.
    fn rotations(&self, name: &str) -> Vec<String> {
        let is_packed =
            |it: &str| [".gz", ".xz", ".bz2", ".zst", ".zip"].iter().any(|end| it.ends_with(end));
        let is_own = |it: &&String| {
            rotation::earlier_names(it).iter().any(|live| live == name) && !is_packed(it)
        };
        let mut found = Vec::from_iter(self.names.iter().rev().filter(is_own).cloned());
        found.sort_by_key(|it| it.rsplit('.').next().and_then(|number| number.parse::<u16>().ok()));
        found
    }

    fn zone_shift(&self, end: &Part) -> Option<i64> {
        let tail = &end.bytes[end.bytes.len().saturating_sub(GLIMPSE as usize)..];
        LogStamp::last(tail)?.zone_shift_ms(self.options.clone(), end.modified?)
    }
}

impl Position {
    /// A place at most `most` bytes before the end of `name`. With `since`, it is no further back
    /// than it takes to reach that time, and may be in a rotated file.
    pub async fn find(
        name: &str,
        since: Option<Time>,
        most: u64,
        with: &Reading<'_>,
    ) -> anyhow::Result<Position> {
        let path = with.folder.join(&format!("./{name}"))?.to_string();
        let reader = Reader::new(with.catalogue.clone(), Path::new(&path), with.options.clone());
        let mut position = Position { path, reader: reader.state().clone(), ..Position::default() };
        let rotations = since
            .filter(|_| !name.ends_with(".out") || name.ends_with(".log.out"))
            .map(|_| with.rotations(name));
        let mut left = most;
        for file in [name.to_owned()].into_iter().chain(rotations.into_iter().flatten()) {
            // Not as a suffix range, for which Jetty logs a warning if the file is empty.
            let tail = with.part(&file, "0-0").await?.size.saturating_sub(GLIMPSE);
            let end = with.part(&file, &format!("{tail}-{}", tail + GLIMPSE - 1)).await?;
            match file == name {
                true => position.zone_shift_ms = with.zone_shift(&end).unwrap_or(0),
                false => position.earlier.insert(0, file.clone()),
            }
            let (whole, mut back) =
                (end.size.min(left), if since.is_some() { 16 * GLIMPSE } else { left });
            let is_far_enough = loop {
                position.offset = end.size - back.min(whole);
                let range = format!("{}-{}", position.offset, position.offset + GLIMPSE);
                let Some(since) = since.filter(|_| whole > 0) else { break since.is_none() };
                let first = LogStamp::first(&with.part(&file, &range).await?.bytes);
                let first = first.and_then(|stamp| stamp.time(with.options.clone()));
                let reaches =
                    first.is_some_and(|first| Time(first.0 + position.zone_shift_ms) <= since);
                if reaches || back >= whole {
                    break reaches;
                }
                back *= 4;
            };
            left -= whole;
            if is_far_enough || left == 0 {
                break;
            }
        }
        position.is_mid_line = position.offset > 0;
        Ok(position)
    }

    /// The bytes after this place in `file`, unless that is not the file which was being read.
    async fn sequel(&self, file: &str, with: &Reading<'_>) -> anyhow::Result<Option<Part>> {
        let (length, hash) = self.overlap;
        let range = format!("{}-{}", self.offset - length as u64, self.offset + CHUNK - 1);
        let part = with.part(file, &range).await?;
        let is_same = length == 0 || part.bytes.get(..length).is_some_and(|it| xxh3_64(it) == hash);
        Ok(is_same.then_some(part))
    }

    /// Reads on in `name`. After [`Rotated`], list the folder again and call [`Position::follow_rotation`].
    pub async fn read(
        &mut self,
        name: &str,
        with: &Reading<'_>,
    ) -> anyhow::Result<Result<Step, Rotated>> {
        let file = self.earlier.first().map_or(name, String::as_str);
        let Some(part) = self.sequel(file, with).await? else { return Ok(Err(Rotated)) };
        let mut new = &part.bytes[self.overlap.0..];
        let (is_whole, is_live) = ((new.len() as u64) < CHUNK, self.earlier.is_empty());
        if new.is_empty() && is_live {
            return Ok(Ok(Step { is_at_end: true, ..Step::default() }));
        }
        let mut skipped = 0;
        if self.is_mid_line {
            let line_end = memchr::memchr(b'\n', new).map(|at| at + 1);
            (self.is_mid_line, skipped) = (line_end.is_none(), line_end.unwrap_or(new.len()));
            new = &new[skipped..];
        }
        if is_whole && is_live {
            self.zone_shift_ms = with.zone_shift(&part).unwrap_or(self.zone_shift_ms);
        }
        let mut reader = self.reader(with);
        let end = match (is_whole, is_live) {
            (false, _) => End::More,
            (true, true) => End::Idle,
            (true, false) => End::Final,
        };
        let mut events = Vec::new();
        let taken = reader.read(new, end, &mut events);
        let read = &part.bytes[..self.overlap.0 + skipped + taken];
        let overlap = &read[read.len().saturating_sub(OVERLAP)..];
        self.offset += (skipped + taken) as u64;
        (self.overlap, self.reader) = ((overlap.len(), xxh3_64(overlap)), reader.state().clone());
        if end == End::Final {
            self.earlier.remove(0);
            self.begin_next_file(with);
        }
        Ok(Ok(Step { events, text: new[..taken].to_vec(), is_at_end: end == End::Idle }))
    }

    /// Goes on in the rotated file that holds this place. False if none does, so that lines may be lost.
    pub async fn follow_rotation(
        &mut self,
        name: &str,
        with: &Reading<'_>,
    ) -> anyhow::Result<bool> {
        let mut files = Vec::new();
        for file in with.rotations(name).into_iter().take(ROTATIONS) {
            let is_there = self.sequel(&file, with).await?.is_some();
            files.insert(0, file);
            if is_there {
                self.earlier = files;
                return Ok(true);
            }
        }
        self.earlier.clear();
        self.begin_next_file(with);
        Ok(false)
    }

    fn begin_next_file(&mut self, with: &Reading) {
        self.reader = self.reader(with).successor(Path::new(&self.path)).state().clone();
        (self.offset, self.overlap, self.is_mid_line) = (0, (0, 0), false);
    }

    fn reader(&self, with: &Reading) -> Reader {
        let mut reader =
            Reader::resume(with.catalogue.clone(), with.options.clone(), self.reader.clone());
        let now = with.options.now;
        reader.set_zone_shift(self.zone_shift_ms);
        let written = Some(Limit { time: now, slack: AHEAD });
        reader.set_bounds(Bounds { written, end: Some(now), ..Bounds::default() });
        reader
    }
}
