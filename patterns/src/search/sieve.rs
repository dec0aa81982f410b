//! Finds hundreds of literals in one pass.
//!
//! aho-corasick is vectorised only up to 64 literals, so it is given the few short ones. A literal
//! of 11 bytes or more covers eight bytes that start at a multiple of four, wherever it lies, so
//! for the rest it is enough to look up every fourth position in a small table.

use std::collections::HashMap;

use aho_corasick::{AhoCorasick, MatchKind};

use super::common::{GRAM, gram, is_common};
use super::literals::Literal;

const STRIDE: usize = 4;
pub(super) const LONG: usize = GRAM + STRIDE - 1;
/// 4,096 words of 64 bits fit the first-level cache.
const WORDS: usize = 1 << 12;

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
    /// One bit for each gram.
    table: Box<[u64; WORDS]>,
    /// Sorted by their word in the table, with the index of the first in each word.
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

        let mut grams = Vec::new();
        for (needle, Needle { literal, .. }) in (0..).zip(&long) {
            let start = rarest_window(&literal.bytes);
            grams.extend((start..start + STRIDE).map(|offset| Gram {
                bytes: gram(&literal.bytes[offset..]),
                needle,
                offset: offset as u32,
            }));
        }
        grams.sort_by_key(|gram| place(gram.bytes).0);
        let mut table = Box::new([0; WORDS]);
        for (word, bit) in grams.iter().map(|gram| place(gram.bytes)) {
            table[word] |= 1 << bit;
        }
        let first_gram = (0..=WORDS)
            .map(|word| grams.partition_point(|gram| place(gram.bytes).0 < word) as u32)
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
        const BLOCK: usize = 64 * STRIDE;
        let mut at = 0;
        while let Some(block) = text[at..].first_chunk::<{ BLOCK + GRAM - STRIDE }>() {
            // Sixty-four lookups without a branch.
            let mut hits = (0..64).rev().fold(0_u64, |hits, i| {
                let (word, bit) = place(gram(&block[i * STRIDE..]));
                2 * hits + (self.table[word] >> bit & 1)
            });
            while hits != 0 {
                self.confirm(text, at + hits.trailing_zeros() as usize * STRIDE, found);
                hits &= hits - 1;
            }
            at += BLOCK;
        }
        for at in (at..text.len().saturating_sub(GRAM - 1)).step_by(STRIDE) {
            self.confirm(text, at, found);
        }
    }

    fn confirm(&self, text: &[u8], at: usize, found: &mut Vec<(usize, u32)>) {
        let bytes = gram(&text[at..]);
        let group = place(bytes).0;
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

/// The word of the table that stands for `gram`, and the bit in it.
#[inline(always)]
fn place(gram: u64) -> (usize, u32) {
    let hash = gram.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((hash >> 52) as usize, (hash >> 46) as u32 % 64)
}

/// Where the part of `literal` starts that is least like common log text. Words that span a
/// space are rarer than the inside of one word.
fn rarest_window(literal: &[u8]) -> usize {
    let cost = |bytes: &[u8]| {
        let spans_words = bytes[2..GRAM - 2].contains(&b' ');
        10 * usize::from(is_common(bytes)) + usize::from(!spans_words)
    };
    let costs: Vec<usize> = literal.windows(GRAM).map(cost).collect();
    let totals = costs.windows(STRIDE).map(|costs| costs.iter().sum::<usize>());
    totals.enumerate().min_by_key(|(_, total)| *total).map_or(0, |(start, _)| start)
}
