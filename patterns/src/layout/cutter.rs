//! Cuts a stream of bytes into pieces of whole records, which can be searched in any order.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::Level;
use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use super::breaks::Breaks;
use super::line::Shape;
use super::tidy::{Hosts, Tidier};
use super::{lines, log4j};

/// A longer record is searched in parts, and a longer line is cut short.
pub const MAX_RECORD: usize = 1 << 20;

/// What follows a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// More bytes, soon: the last record is held back, since it may go on.
    More,
    /// Nothing for now: all complete lines are taken. A stack trace that comes late still
    /// counts as part of its record.
    Idle,
    /// Nothing ever: a last line without a line break is taken too.
    Final,
}

/// What must be remembered between two buffers of one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cutter {
    tidier: Tidier,
    above: Shape,
    records_are_marked: bool,
    /// The rest of an overlong line is being passed over.
    skipping: bool,
}

/// Whole lines, tidied, that end where a record does whenever possible.
#[derive(Debug)]
pub struct Piece<'a> {
    /// The text is at the front. A buffer keeps its whole length, so that it can be filled again.
    buffer: Cow<'a, [u8]>,
    length: usize,
    breaks: Breaks,
    hosts: Hosts,
    above: Shape,
    /// Records that start before this offset are in a part of the log that marks none.
    marked_from: usize,
}

impl Cutter {
    /// Takes a piece from the front of `raw`, and says how many bytes that was. It takes some
    /// from any buffer of `MAX_RECORD` bytes or more.
    pub fn cut<'a>(&mut self, raw: &'a [u8], end: End) -> (usize, Piece<'a>) {
        if self.skipping {
            let line_end = memchr(b'\n', raw);
            self.skipping = line_end.is_none();
            let Some(line_end) = line_end else { return (raw.len(), self.piece(&[])) };
            let (taken, piece) = self.cut(&raw[line_end + 1..], end);
            return (line_end + 1 + taken, piece);
        }
        let must_advance = raw.len() >= MAX_RECORD;
        let mut taken = memrchr(b'\n', raw).map_or(0, |at| at + 1);
        if end == End::Final {
            taken = raw.len();
        } else if taken == 0 && must_advance {
            return self.cut_overlong(raw);
        }
        let mut piece = self.piece(&raw[..taken]);
        if end == End::More && taken > 0 {
            let last_record = piece.record_start(piece.text().len() - 1, 0);
            if last_record > 0 || !must_advance {
                let held_lines = piece.lines_before(piece.length) - piece.lines_before(last_record);
                let last_break = memchr_iter(b'\n', &raw[..taken]).rev().nth(held_lines as usize);
                taken = last_break.map_or(0, |at| at + 1);
                piece.length = last_record;
            }
        }
        self.pass(&piece);
        (taken, piece)
    }

    /// As `cut` on the first `filled` bytes of `buffer`, but the piece keeps the buffer, so that it
    /// can go to another thread. What it did not take is put in `rest`.
    pub fn cut_owned(
        &mut self,
        buffer: Vec<u8>,
        filled: usize,
        end: End,
        rest: &mut Vec<u8>,
    ) -> Piece<'static> {
        let (taken, piece) = self.cut(&buffer[..filled], end);
        buffer[taken..filled].clone_into(rest);
        let Piece { buffer: text, length, breaks, hosts, above, marked_from } = piece;
        let copy = (text.as_ptr() != buffer.as_ptr() && length > 0).then(|| text.into_owned());
        Piece {
            buffer: Cow::Owned(copy.unwrap_or(buffer)),
            length,
            breaks,
            hosts,
            above,
            marked_from,
        }
    }

    fn cut_overlong<'a>(&mut self, raw: &'a [u8]) -> (usize, Piece<'a>) {
        // A NUL hole is not part of the line that follows it.
        let hole = raw.iter().take_while(|byte| **byte == 0).count();
        if hole > 0 {
            return (hole, self.piece(&[]));
        }
        let mut piece = self.piece(&raw[..MAX_RECORD]);
        piece.buffer.to_mut().push(b'\n');
        piece.length += 1;
        piece.breaks = Breaks::of(Level::new(), piece.text());
        self.pass(&piece);
        self.skipping = true;
        (raw.len(), piece)
    }

    fn piece<'a>(&mut self, raw: &'a [u8]) -> Piece<'a> {
        let (text, hosts) = self.tidier.tidy(raw);
        let marked_from = if self.records_are_marked {
            0
        } else {
            let marker = lines(&text).find(|(_, line)| Shape::of(line).marks_records());
            marker.map_or(usize::MAX, |(start, _)| start + 1)
        };
        let breaks = Breaks::of(Level::new(), &text);
        Piece { length: text.len(), buffer: text, breaks, hosts, above: self.above, marked_from }
    }

    fn pass(&mut self, piece: &Piece) {
        self.tidier.passed(piece.text());
        self.records_are_marked |= piece.marked_from <= piece.text().len();
        self.above = piece.shape_above(piece.text().len());
    }
}

impl Piece<'_> {
    /// Its memory, to read more into.
    pub fn into_buffer(self) -> Vec<u8> {
        self.buffer.into_owned()
    }

    /// The size of its buffer.
    pub fn room(&self) -> usize {
        self.buffer.len()
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// How many lines end before `at`.
    pub(crate) fn lines_before(&self, at: usize) -> u64 {
        self.breaks.count_before(at)
    }

    /// Whether its first line goes on with the last record of the piece before.
    pub(crate) fn continues_record(&self) -> bool {
        !self.starts_record(0)
    }

    /// The record that holds the byte at `at`. `floor` is a record start at or before it.
    pub(crate) fn record_at(&self, at: usize, floor: usize) -> Range<usize> {
        self.record_start(at, floor)..self.record_end(at)
    }

    fn record_end(&self, at: usize) -> usize {
        let mut end = self.line_end(at) + 1;
        while end < self.length && !self.starts_record(end) {
            end = self.line_end(end) + 1;
        }
        end.min(self.length)
    }

    /// Every record, in order.
    pub(crate) fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let from = |start: usize| (start < self.text().len()).then(|| self.record_at(start, start));
        std::iter::successors(from(0), move |record| from(record.end))
    }

    pub(crate) fn record_start(&self, at: usize, floor: usize) -> usize {
        let mut start = self.line_start(at);
        while start > floor && !self.starts_record(start) {
            start = self.line_start(start - 1);
        }
        start
    }

    /// The host that a collector's prefix named for the line at `at`.
    pub(crate) fn host_at(&self, at: usize) -> Option<&str> {
        let index = self.hosts.partition_point(|(start, _)| *start <= at).checked_sub(1)?;
        Some(self.hosts[index].1.as_str()).filter(|host| !host.is_empty())
    }

    fn starts_record(&self, line_start: usize) -> bool {
        let rest = &self.text()[line_start..];
        // Most lines tell by their first bytes, without a search for their end.
        if matches!(rest, [b'\t', b'a', b't', b' ', b'a'..=b'z', ..]) {
            return false;
        } else if log4j(rest).is_some() {
            return true;
        }
        match Shape::of(self.line_from(line_start)) {
            Shape::Head => true,
            Shape::Frame | Shape::Tail => false,
            other => {
                other.starts_record(self.shape_above(line_start), line_start >= self.marked_from)
            }
        }
    }

    fn shape_above(&self, line_start: usize) -> Shape {
        match line_start.checked_sub(1) {
            Some(at) => Shape::of(self.line_from(self.line_start(at))),
            None => self.above,
        }
    }

    fn line_start(&self, at: usize) -> usize {
        self.breaks.last_before(at).map_or(0, |at| at + 1)
    }

    /// The buffer, and so its breaks, may go on past the text.
    fn line_end(&self, at: usize) -> usize {
        self.breaks.first_from(at).map_or(self.length, |end| end.min(self.length))
    }

    /// Without its line break.
    pub(crate) fn line_from(&self, start: usize) -> &[u8] {
        &self.text()[start..self.line_end(start)]
    }
}
