//! Whole lines of one log, and where its records start and end.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use memchr::{memchr_iter, memrchr};

use super::line::{Framing, Shape, has_level, is_dump_title, is_usual_head};
use super::{Source, Stamp, first_line, lines};

/// Normalised lines, which end where a record does whenever possible.
#[derive(Debug)]
pub struct Chunk<'a> {
    text: Cow<'a, [u8]>,
    /// None for a file's own lines.
    pub(crate) source: Option<Source>,
    numbers: Numbers,
    above: Shape,
    /// The lines from these offsets on are in a log that marks its records, and that gives levels.
    marked_from: usize,
    levels_from: usize,
}

/// The number of each line in its file.
#[derive(Debug)]
pub(super) enum Numbers {
    /// They follow each other. This is the last offset that was asked about, and its line.
    Counted(Cell<(usize, u64)>),
    /// Each from its offset on.
    Listed(Vec<(usize, u64)>),
}

impl<'a> Chunk<'a> {
    pub(super) fn new(
        text: Cow<'a, [u8]>,
        source: Option<Source>,
        numbers: Numbers,
        before: Framing,
    ) -> Chunk<'a> {
        let from = |is_known: bool, shows_it: fn(&[u8]) -> bool| match is_known {
            true => 0,
            false => lines(&text).find(|(_, it)| shows_it(it)).map_or(usize::MAX, |(at, _)| at + 1),
        };
        let marked_from = from(before.records_are_marked, |line| Shape::of(line).marks_records());
        let levels_from = from(before.has_levels, has_level);
        Chunk { text, source, numbers, above: before.above, marked_from, levels_from }
    }

    /// Leaves out all from `length` on.
    pub(super) fn truncate(&mut self, length: usize) {
        match &mut self.text {
            Cow::Borrowed(text) => *text = &text[..length],
            Cow::Owned(text) => text.truncate(length),
        }
    }

    /// What the lines before `line_start` tell about the one there.
    pub(super) fn framing_at(&self, line_start: usize) -> Framing {
        let above = line_start.checked_sub(1).map(|at| self.line_from(self.line_start(at)));
        Framing {
            above: above.map_or(self.above, Shape::of),
            records_are_marked: line_start >= self.marked_from,
            has_levels: line_start >= self.levels_from,
        }
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }

    /// The number in its file of the line at `at`. It is quickest when asked in order.
    pub(crate) fn line_number(&self, at: usize) -> u64 {
        let breaks = |range| memchr_iter(b'\n', &self.text[range]).count() as u64;
        match &self.numbers {
            Numbers::Listed(all) => all[all.partition_point(|(start, _)| *start <= at) - 1].1,
            Numbers::Counted(last) => {
                let (known, line) = last.get();
                let line =
                    if at >= known { line + breaks(known..at) } else { line - breaks(at..known) };
                last.set((at, line));
                line
            }
        }
    }

    /// Whether its first line goes on with the last record of the chunk before.
    pub(crate) fn continues_record(&self) -> bool {
        !self.starts_record(0)
    }

    /// The record that holds the byte at `at`. `floor` is a record start at or before it.
    pub(crate) fn record_at(&self, at: usize, floor: usize) -> Range<usize> {
        self.record_start(at, floor)..self.record_end(at)
    }

    fn record_end(&self, at: usize) -> usize {
        let starts = memchr_iter(b'\n', &self.text[at..]).map(|ahead| at + ahead + 1);
        let mut starts = starts.take_while(|start| *start < self.text.len());
        starts.find(|start| self.starts_record(*start)).unwrap_or(self.text.len())
    }

    /// Every record, in order.
    pub(crate) fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let from = |start: usize| (start < self.text.len()).then(|| self.record_at(start, start));
        std::iter::successors(from(0), move |record| from(record.end))
    }

    pub(crate) fn record_start(&self, at: usize, floor: usize) -> usize {
        let mut start = self.line_start(at);
        while start > floor && !self.starts_record(start) {
            start = self.line_start(start - 1);
        }
        start
    }

    /// Where each record that starts in `range` does, and its timestamp if it has one. A date
    /// further down in a record is only part of the message.
    pub(crate) fn stamps(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, Stamp)> {
        let Range { start, end } = range;
        let later = memchr_iter(b'\n', &self.text[start..end]).map(move |at| start + at + 1);
        [start].into_iter().chain(later).filter(move |at| *at < end).filter_map(|at| {
            Some((at, Stamp::of_first_line(&self.text[at..]).filter(|_| self.starts_record(at))?))
        })
    }

    fn starts_record(&self, line_start: usize) -> bool {
        let rest = &self.text[line_start..];
        // Most lines tell by their first bytes, without a search for their end.
        if matches!(rest, [b'\t', b'a', b't', b' ', b'a'..=b'z', ..]) {
            return false;
        } else if is_usual_head(rest) {
            return true;
        }
        let line = first_line(rest);
        match Shape::of(line) {
            Shape::Head => true,
            Shape::Frame | Shape::Tail => false,
            Shape::BareDate if rest.get(line.len() + 1..).is_some_and(is_dump_title) => true,
            other => self.framing_at(line_start).starts_record(other),
        }
    }

    fn line_start(&self, at: usize) -> usize {
        memrchr(b'\n', &self.text[..at]).map_or(0, |at| at + 1)
    }

    /// Without its line break.
    pub(crate) fn line_from(&self, start: usize) -> &[u8] {
        first_line(&self.text[start..])
    }
}
