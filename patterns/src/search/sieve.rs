//! Finds hundreds of literals in one pass.
//!
//! aho-corasick is vectorised only up to 64 literals, so it is given the few short ones. A literal
//! of 11 bytes or more covers eight bytes that start at a multiple of four, wherever it lies, so
//! for the rest it is enough to look up every fourth position in a small table.

use std::collections::HashMap;

use aho_corasick::{AhoCorasick, MatchKind};

use super::literals::Literal;

const GRAM: usize = 8;
const STRIDE: usize = 4;
const LONG: usize = GRAM + STRIDE - 1;
const TABLE_BITS: u32 = 16;

/// Text that fills every log. A literal is looked up by a part that is not in it.
const COMMON_TEXT: &str = include_str!("common-text.txt");

/// A literal, and the patterns that need it.
#[derive(Debug)]
struct Needle {
    literal: Literal,
    patterns: Vec<u32>,
}

/// Eight bytes at `offset` in a long needle.
#[derive(Clone, Copy, Debug)]
struct Gram {
    bytes: u64,
    needle: u32,
    offset: u32,
}

#[derive(Debug)]
pub(crate) struct Sieve {
    long: Vec<Needle>,
    /// For each slot, one bit of eight for each gram in it. It fits the first-level cache well.
    table: Box<[u8; 1 << TABLE_BITS]>,
    /// Sorted by slot, with the index of the first in every sixteen slots.
    grams: Vec<Gram>,
    first_gram: Vec<u32>,
    short: Vec<Needle>,
    short_search: AhoCorasick,
}

impl Sieve {
    /// `literals` pairs each literal with the number of a pattern that needs it.
    pub fn new(literals: Vec<(Literal, u32)>) -> Result<Sieve, aho_corasick::BuildError> {
        let mut needles: Vec<Needle> = Vec::new();
        let mut known = HashMap::new();
        for (literal, pattern) in literals {
            let index = *known.entry(literal.clone()).or_insert(needles.len());
            match needles.get_mut(index) {
                Some(needle) => needle.patterns.push(pattern),
                None => needles.push(Needle { literal, patterns: vec![pattern] }),
            }
        }
        let (long, short): (Vec<_>, Vec<_>) =
            needles.into_iter().partition(|needle| needle.literal.bytes.len() >= LONG);

        let mut common: Vec<u64> = COMMON_TEXT.as_bytes().windows(GRAM).map(gram).collect();
        common.sort_unstable();
        let mut grams = Vec::new();
        for (needle, Needle { literal, .. }) in (0..).zip(&long) {
            let start = rarest_window(&literal.bytes, &common);
            grams.extend((start..start + STRIDE).map(|offset| Gram {
                bytes: gram(&literal.bytes[offset..]),
                needle,
                offset: offset as u32,
            }));
        }
        grams.sort_by_key(|gram| place(gram.bytes).0);
        let mut table = Box::new([0; 1 << TABLE_BITS]);
        for (slot, bit) in grams.iter().map(|gram| place(gram.bytes)) {
            table[slot] |= bit;
        }
        let first_gram = (0..=table.len() / 16)
            .map(|group| grams.partition_point(|gram| place(gram.bytes).0 < group * 16) as u32)
            .collect();

        let short_search = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .ascii_case_insensitive(short.iter().any(|needle| needle.literal.caseless))
            .build(short.iter().map(|needle| &needle.literal.bytes))?;
        Ok(Sieve { long, table, grams, first_gram, short, short_search })
    }

    /// Every place where a literal starts, with each pattern that needs it, in order.
    pub fn candidates(&self, text: &[u8]) -> Vec<(usize, u32)> {
        let mut found = Vec::new();
        self.find_long(text, &mut found);
        self.find_short(text, &mut found);
        found.sort_unstable();
        found
    }

    /// The literals that are too short for the table. Each one slows every scan a little.
    #[cfg(test)]
    pub fn short_literals(&self) -> impl Iterator<Item = &Literal> {
        self.short.iter().map(|needle| &needle.literal)
    }

    fn find_long(&self, text: &[u8], found: &mut Vec<(usize, u32)>) {
        const BLOCK: usize = 4 * STRIDE;
        let in_table = |bytes: &[u8]| {
            let (slot, bit) = place(gram(bytes));
            self.table[slot] & bit
        };
        let mut at = 0;
        while let Some(block) = text[at..].first_chunk::<{ BLOCK + GRAM - STRIDE }>() {
            // Four lookups to a branch.
            let hits: [u8; 4] = std::array::from_fn(|i| in_table(&block[i * STRIDE..]));
            if hits != [0; 4] {
                for i in (0..4).filter(|i| hits[*i] != 0) {
                    self.confirm(text, at + i * STRIDE, found);
                }
            }
            at += BLOCK;
        }
        for at in (at..text.len().saturating_sub(GRAM - 1)).step_by(STRIDE) {
            self.confirm(text, at, found);
        }
    }

    #[inline(never)]
    fn confirm(&self, text: &[u8], at: usize, found: &mut Vec<(usize, u32)>) {
        let bytes = gram(&text[at..]);
        let group = place(bytes).0 / 16;
        let group = self.first_gram[group] as usize..self.first_gram[group + 1] as usize;
        for gram in self.grams[group].iter().filter(|gram| gram.bytes == bytes) {
            if let Some(start) = at.checked_sub(gram.offset as usize) {
                self.long[gram.needle as usize].report_if_at(text, start, found);
            }
        }
    }

    fn find_short(&self, text: &[u8], found: &mut Vec<(usize, u32)>) {
        let mut from = 0;
        // A leftmost search hides literals that overlap, so look at each start for all of them.
        while let Some(hit) = self.short_search.find(&text[from..]) {
            let start = from + hit.start();
            self.short.iter().for_each(|needle| needle.report_if_at(text, start, found));
            from = start + 1;
        }
    }
}

impl Needle {
    fn report_if_at(&self, text: &[u8], start: usize, found: &mut Vec<(usize, u32)>) {
        let wanted = &self.literal.bytes[..];
        let Some(there) = text.get(start..start + wanted.len()) else { return };
        if there == wanted || self.literal.caseless && there.eq_ignore_ascii_case(wanted) {
            found.extend(self.patterns.iter().map(|pattern| (start, *pattern)));
        }
    }
}

/// The first eight bytes, with letters in lower case.
#[inline(always)]
fn gram(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)) | 0x2020_2020_2020_2020
}

#[inline(always)]
fn place(gram: u64) -> (usize, u8) {
    let hash = gram.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((hash >> (64 - TABLE_BITS)) as usize, 1 << (hash >> (61 - TABLE_BITS) & 7))
}

/// Where the part of `literal` starts that is least like common log text. Words that span a
/// space are rarer than the inside of one word.
fn rarest_window(literal: &[u8], common: &[u64]) -> usize {
    let cost = |bytes: &[u8]| {
        let spans_words = bytes[2..GRAM - 2].contains(&b' ');
        10 * usize::from(common.binary_search(&gram(bytes)).is_ok()) + usize::from(!spans_words)
    };
    let costs: Vec<usize> = literal.windows(GRAM).map(cost).collect();
    let totals = costs.windows(STRIDE).map(|costs| costs.iter().sum::<usize>());
    totals.enumerate().min_by_key(|(_, total)| *total).map_or(0, |(start, _)| start)
}
