//! Cuts a stream of bytes into chunks of whole records, one for each log that it holds.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;

use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, Numbers};
use super::line::{Framing, Shape, has_level};
use super::normaliser::{Line, Normaliser};
use super::{BySource, Source, first_line, structured};

/// A longer record is searched in parts, and a longer line is cut short.
pub const MAX_RECORD: usize = 1 << 20;
/// Where logs are interleaved, this many lines of others may come between two lines of a record.
const INTERLEAVED: usize = 64;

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

/// What must be remembered between two buffers of one file. It holds no log text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Framer {
    #[serde(rename = "tidier")]
    normaliser: Normaliser,
    #[serde(flatten)]
    own: Framing,
    #[serde(skip_serializing_if = "BySource::is_empty")]
    others: BySource<Framing>,
    /// The rest of an overlong line is being passed over.
    skipping: bool,
}

/// What was taken from the front of a buffer.
#[derive(Default)]
pub(crate) struct Cut<'a> {
    pub bytes: usize,
    /// The line breaks among those bytes.
    pub lines: u64,
    pub chunks: Vec<Chunk<'a>>,
}

impl Framer {
    /// `raw` starts in line `line` of its file. Some is taken from any buffer of `MAX_RECORD`
    /// bytes or more.
    pub fn cut<'a>(&mut self, raw: &'a [u8], end: End, line: u64) -> Cut<'a> {
        if self.skipping {
            let Some(at) = memchr(b'\n', raw) else {
                return Cut { bytes: raw.len(), ..Cut::default() };
            };
            self.skipping = false;
            let rest = self.cut(&raw[at + 1..], end, line + 1);
            return Cut { bytes: at + 1 + rest.bytes, lines: 1 + rest.lines, ..rest };
        }
        let must_advance = raw.len() >= MAX_RECORD;
        let whole = match memrchr(b'\n', raw) {
            _ if end == End::Final => raw.len(),
            Some(at) => at + 1,
            None => match structured::last_start(raw) {
                Some(at) => return self.cut(&raw[..at], End::Final, line),
                None if must_advance => return self.cut_overlong(raw, line),
                None => 0,
            },
        };
        match &raw[..whole] {
            [] => Cut::default(),
            raw if self.normaliser.leaves_alone(raw) => {
                self.cut_plain(raw, end, must_advance, line)
            }
            raw => self.cut_normalised(raw, end, must_advance, line),
        }
    }

    fn cut_overlong<'a>(&mut self, raw: &'a [u8], line: u64) -> Cut<'a> {
        // A NUL hole is not part of the line that follows it.
        let hole = raw.iter().take_while(|byte| **byte == 0).count();
        if hole > 0 {
            return Cut { bytes: hole, ..Cut::default() };
        }
        let cut = self.cut(&raw[..MAX_RECORD], End::Final, line);
        self.skipping = true;
        Cut { bytes: raw.len(), ..cut }
    }

    fn cut_plain<'a>(&mut self, raw: &'a [u8], end: End, must_advance: bool, line: u64) -> Cut<'a> {
        let numbers = Numbers::Counted(Cell::new((0, line)));
        let mut chunk = Chunk::new(Cow::Borrowed(raw), None, numbers, self.own);
        let last_record = (end == End::More).then(|| chunk.record_start(raw.len() - 1, 0));
        let bytes = last_record.filter(|start| *start > 0 || !must_advance).unwrap_or(raw.len());
        chunk.truncate(bytes);
        self.own = chunk.framing_at(bytes);
        let lines = memchr::memchr_iter(b'\n', chunk.text()).count() as u64;
        self.normaliser.passed(lines as usize, None);
        Cut { bytes, lines, chunks: vec![chunk] }
    }

    fn cut_normalised(
        &mut self,
        raw: &[u8],
        end: End,
        must_advance: bool,
        line: u64,
    ) -> Cut<'static> {
        let (mut lines, unfinished) = self.normaliser.normalise(raw);
        let wanted = match (end, unfinished) {
            (End::Final, _) | (End::Idle, None) => lines.len(),
            (End::Idle, Some(start)) => start,
            (End::More, _) => self.last_boundary(&lines, unfinished),
        };
        lines.truncate(if wanted == 0 && must_advance { lines.len() } else { wanted });
        let Some(last) = lines.last() else { return Cut::default() };
        let bytes = last.end;
        self.normaliser.passed(lines.len(), last.section.as_deref());
        let breaks = lines.len() - usize::from(raw[bytes - 1] != b'\n');
        Cut { bytes, lines: breaks as u64, chunks: self.chunks_of(&lines, line) }
    }

    /// How many lines can be taken without parting any log's record, now or with the next bytes.
    fn last_boundary(&self, lines: &[Line], unfinished: Option<usize>) -> usize {
        // For each source: its framing, where its open record starts, and its last line.
        let mut open: HashMap<Option<&Source>, (Framing, usize, usize)> = HashMap::new();
        let mut starts = Vec::with_capacity(lines.len());
        for (at, line) in lines.iter().enumerate() {
            let Some(text) = line.text.as_deref().map(first_line) else {
                starts.push(line.part_of.unwrap_or(at));
                continue;
            };
            let source = line.source.as_deref();
            let (framing, start, last) = open.entry(source).or_insert_with(|| {
                let known = source.map_or(Some(&self.own), |source| self.others.get(source));
                (known.copied().unwrap_or_default(), at, at)
            });
            let shape = Shape::of(text);
            if framing.starts_record(shape) || at - *last > INTERLEAVED {
                *start = at;
            }
            (framing.above, *last) = (shape, at);
            framing.records_are_marked |= shape.marks_records();
            framing.has_levels = framing.has_levels || has_level(text);
            starts.push(*start);
        }
        let is_interleaved = lines.iter().any(|line| line.source != line.section);
        let held = if is_interleaved { INTERLEAVED } else { 1 };
        let mut boundary = lines.len().saturating_sub(held).min(unfinished.unwrap_or(usize::MAX));
        for (at, start) in starts.into_iter().enumerate().rev() {
            if at >= boundary {
                boundary = boundary.min(start);
            }
        }
        boundary
    }

    fn chunks_of(&mut self, lines: &[Line], first: u64) -> Vec<Chunk<'static>> {
        let (mut parts, mut index) = (Vec::new(), HashMap::new());
        for (line, number) in lines.iter().zip(first..) {
            let (Some(line), source) = (&line.text, line.source.as_deref()) else { continue };
            let at = *index.entry(source).or_insert_with(|| {
                parts.push((source, Vec::new(), Vec::new()));
                parts.len() - 1
            });
            let (_, text, numbers) = &mut parts[at];
            numbers.push((text.len(), number));
            text.extend_from_slice(line);
            text.push(b'\n');
        }
        let chunk = |(source, text, numbers): (Option<&Source>, Vec<u8>, _)| {
            let framing = match source {
                Some(source) => self.others.entry(source, |_| Framing::default()),
                None => &mut self.own,
            };
            let chunk =
                Chunk::new(text.into(), source.cloned(), Numbers::Listed(numbers), *framing);
            *framing = chunk.framing_at(chunk.text().len());
            chunk
        };
        parts.into_iter().map(chunk).collect()
    }
}
