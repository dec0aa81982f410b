//! Finds hundreds of literals in one pass.
//!
//! A literal of 11 bytes or more covers eight bytes that start at a multiple of four, wherever it
//! lies, so it is enough to look up every fourth position in a Bloom filter. `short` finds the rest.

use foldhash::HashMap;

use super::common::{GRAM, LONG, STRIDE, Usage, gram, hash, is_common};
use super::literals::Literal;
use super::short::Short;

/// No more literals than this are not worth a table.
const FEW: usize = 32;
/// Few enough for a core's nearest caches, and enough that few lookups pass by chance.
const SLOTS: usize = 1 << 14;
/// Grams whose slots have the same first bits are kept together.
const GROUPS: usize = 1 << 13;
/// So many bytes are looked up between two checks of the text's length.
const BLOCK: usize = 16 * STRIDE;

/// Each gram clears the bits of its mark in its slot.
type Table = [u32; SLOTS];

/// A literal, and the patterns that need it.
#[derive(Debug)]
pub(super) struct Needle {
    pub literal: Literal,
    pub patterns: Vec<u32>,
}

/// Where a literal starts, and a pattern that needs it.
pub(super) type Hit = (usize, u32);

/// Eight bytes at `offset` in a long needle.
#[derive(Clone, Copy, Debug)]
struct Gram {
    bytes: u64,
    needle: u32,
    offset: u32,
}

#[derive(Debug)]
pub(crate) struct Prefilter {
    long: Vec<Needle>,
    table: Vec<u32>,
    /// Sorted by their slot, with the index of the first in each group.
    grams: Vec<Gram>,
    first_gram: Vec<u32>,
    short: Short,
}

impl Prefilter {
    /// `literals` pairs each literal with the number of a pattern that needs it. `samples`
    /// are log lines, which show what words are too usual to look up.
    pub fn new<'s>(
        literals: Vec<(Literal, u32)>,
        samples: impl Iterator<Item = &'s str>,
    ) -> Prefilter {
        let mut needles: Vec<Needle> = Vec::new();
        let mut known = HashMap::default();
        for (literal, pattern) in literals {
            let index = *known.entry(literal.clone()).or_insert(needles.len());
            match needles.get_mut(index) {
                Some(needle) => needle.patterns.push(pattern),
                None => needles.push(Needle { literal, patterns: vec![pattern] }),
            }
        }
        let are_many = needles.len() > FEW;
        let (long, short): (Vec<_>, Vec<_>) =
            needles.into_iter().partition(|needle| are_many && needle.literal.bytes.len() >= LONG);

        let (mut grams, usage) = (Vec::new(), Usage::in_samples(samples));
        for (needle, Needle { literal, .. }) in (0..).zip(&long) {
            let start = rarest_window(&literal.bytes, &usage);
            grams.extend((start..start + STRIDE).map(|offset| Gram {
                bytes: gram(&literal.bytes[offset..]),
                needle,
                offset: offset as u32,
            }));
        }
        grams.sort_by_key(|gram| slot(gram.bytes));
        grams.shrink_to_fit();
        let mut table = vec![u32::MAX; if are_many { SLOTS } else { 0 }];
        let mut first_gram = vec![0; GROUPS + 1];
        for gram in &grams {
            table[slot(gram.bytes)] &= !mark(gram.bytes);
            first_gram[group(gram.bytes) + 1] += 1;
        }
        (0..GROUPS).for_each(|group| first_gram[group + 1] += first_gram[group]);

        Prefilter { long, table, grams, first_gram, short: Short::new(short) }
    }

    /// Every place where a literal starts, with each pattern that needs it, in order.
    pub fn candidates(&self, text: &[u8]) -> Vec<Hit> {
        let mut found = Vec::with_capacity(text.len() / 256);
        self.find_long(text, &mut found);
        self.short.find(text, &mut found);
        // These are a few runs that are nearly in order, which a stable sort only has to merge.
        found.sort();
        found.dedup();
        found
    }

    fn find_long(&self, text: &[u8], found: &mut Vec<Hit>) {
        let Some(table) = self.table.first_chunk() else { return };
        let (mut at, mut suspects) = (0, Vec::with_capacity(text.len() / 128));
        while let Some(block) = text[at..].first_chunk::<{ BLOCK + GRAM }>() {
            for place in (0..BLOCK / STRIDE).map(|step| step * STRIDE) {
                if may_hold(table, gram(&block[place..])) {
                    note(&mut suspects, at + place);
                }
            }
            at += BLOCK;
        }
        let rest = (at..text.len().saturating_sub(GRAM - 1)).step_by(STRIDE);
        suspects.extend(rest.filter(|at| may_hold(table, gram(&text[*at..]))));
        // Only now, when the table no longer pushes the needles out of the cache.
        suspects.into_iter().for_each(|at| self.confirm(text, at, found));
    }

    fn confirm(&self, text: &[u8], at: usize, found: &mut Vec<Hit>) {
        let bytes = gram(&text[at..]);
        let group = group(bytes);
        let group = self.first_gram[group] as usize..self.first_gram[group + 1] as usize;
        for gram in self.grams[group].iter().filter(|gram| gram.bytes == bytes) {
            if let Some(start) = at.checked_sub(gram.offset as usize) {
                let Needle { literal, patterns } = &self.long[gram.needle as usize];
                if literal.is_at_start(&text[start..]) {
                    found.extend(patterns.iter().map(|pattern| (start, *pattern)));
                }
            }
        }
    }
}

/// Kept out of the loop, which then needs few registers.
#[cold]
#[inline(never)]
fn note(suspects: &mut Vec<usize>, at: usize) {
    suspects.push(at);
}

#[inline(always)]
fn slot(gram: u64) -> usize {
    (hash(gram) >> (64 - SLOTS.ilog2())) as usize
}

#[inline(always)]
fn mark(gram: u64) -> u32 {
    hash(gram) as u32
}

#[inline(always)]
fn may_hold(table: &Table, gram: u64) -> bool {
    mark(gram) & table[slot(gram)] == 0
}

fn group(gram: u64) -> usize {
    slot(gram) / (SLOTS / GROUPS)
}

/// Where the part of `literal` starts that is least like common log text. Words that span a
/// space are rarer than the inside of one word.
fn rarest_window(literal: &[u8], usage: &Usage) -> usize {
    let cost = |bytes: &[u8]| {
        let spans_words = bytes[2..GRAM - 2].contains(&b' ');
        10 * usize::from(is_common(bytes)) + usize::from(!spans_words) + usage.of(bytes)
    };
    let costs: Vec<usize> = literal.windows(GRAM).map(cost).collect();
    let totals = costs.windows(STRIDE).map(|costs| costs.iter().sum::<usize>());
    totals.enumerate().min_by_key(|(_, total)| *total).map_or(0, |(start, _)| start)
}
