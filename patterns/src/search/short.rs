//! Finds the literals that are too short for the sieve's table, a vector of positions at a time.
//!
//! Each literal is in one of eight buckets. For each of a literal's first bytes, a row says which
//! buckets allow each value of that byte's low four bits. Those bits are the same in either case.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

use super::sieve::{Hit, Needle};
use crate::bytes::padded;

/// More would crowd the buckets, so they get another pass.
pub(super) const MOST_NEEDLES: usize = 16;
const PREFIX: usize = 6;
/// What the widest vector looks at.
const REACH: usize = 64 + PREFIX;

type Rows = [[u8; 16]; PREFIX];

#[derive(Debug, Default)]
pub(super) struct Short {
    rows: Rows,
    buckets: [Vec<Needle>; 8],
}

impl Short {
    pub fn new(needles: impl Iterator<Item = Needle>) -> Short {
        let mut short = Short::default();
        for needle in needles {
            // It goes where it lets the least other text through.
            let with = |bucket| with_literal(short.rows, bucket, &needle.literal.bytes);
            let growth =
                |bucket: &usize| allowed(&with(*bucket), *bucket) - allowed(&short.rows, *bucket);
            let bucket = (0..short.buckets.len()).min_by_key(growth).unwrap_or(0);
            short.rows = with(bucket);
            short.buckets[bucket].push(needle);
        }
        short
    }

    /// Adds its hits to `found`, in order.
    pub fn find(&self, level: Level, text: &[u8], found: &mut Vec<Hit>) {
        dispatch!(level, simd => self.find_with(simd, text, found));
    }

    #[inline(always)]
    fn find_with<S: Simd>(&self, simd: S, text: &[u8], found: &mut Vec<Hit>) {
        let mut rows = [S::u8s::splat(simd, 0); PREFIX];
        for (vector, row) in rows.iter_mut().zip(&self.rows) {
            *vector = S::u8s::block_splat(u8x16::from_slice(simd, row));
        }
        for at in (0..text.len()).step_by(S::u8s::LEN) {
            let places = match text[at..].first_chunk() {
                Some(block) => passing(simd, &rows, block),
                None => passing(simd, &rows, &padded(&text[at..])),
            };
            if places != 0 {
                self.confirm(text, at, places, found);
            }
        }
    }

    /// Kept out of the loop, like the sieve's `note`.
    #[cold]
    #[inline(never)]
    fn confirm(&self, text: &[u8], from: usize, places: u64, found: &mut Vec<Hit>) {
        for at in ones(places).map(|place| from + place).take_while(|at| *at < text.len()) {
            let rows = self.rows.iter().zip(&text[at..]);
            let buckets = rows.fold(u8::MAX, |all, (row, byte)| all & row[usize::from(byte & 15)]);
            let needles = ones(buckets.into()).flat_map(|bucket| &self.buckets[bucket]);
            for needle in needles.filter(|needle| needle.literal.starts(&text[at..])) {
                found.extend(needle.patterns.iter().map(|pattern| (at, *pattern)));
            }
        }
    }
}

/// A bit for each place at the front of `block` that some bucket allows.
#[inline(always)]
fn passing<S: Simd>(simd: S, rows: &[S::u8s; PREFIX], block: &[u8; REACH]) -> u64 {
    let mut buckets = S::u8s::splat(simd, u8::MAX);
    for (offset, row) in rows.iter().enumerate() {
        let bytes = S::u8s::from_slice(simd, &block[offset..][..S::u8s::LEN]);
        buckets &= row.swizzle_dyn_within_blocks(bytes & 15);
    }
    buckets.simd_ne(0).to_bitmask()
}

/// The places of the bits that are set.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(place)
    })
}

fn with_literal(mut rows: Rows, bucket: usize, literal: &[u8]) -> Rows {
    for (offset, row) in rows.iter_mut().enumerate() {
        match literal.get(offset) {
            Some(byte) => row[usize::from(byte & 15)] |= 1 << bucket,
            None => row.iter_mut().for_each(|buckets| *buckets |= 1 << bucket),
        }
    }
    rows
}

/// How many prefixes a bucket allows.
fn allowed(rows: &Rows, bucket: usize) -> usize {
    rows.iter()
        .map(|row| row.iter().filter(|buckets| *buckets >> bucket & 1 == 1).count())
        .product()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::bytes::{Fixed, every_level};

    /// Of bytes that are alike in their low bits, or in all but case.
    fn random_text(rng: &mut Rng, length: usize) -> Vec<u8> {
        (0..length).map(|_| b"aaaaA1\xc1b\0"[rng.usize(..9)]).collect()
    }

    #[test]
    fn every_level_finds_what_trying_each_place_does() {
        let mut total = 0;
        for seed in 0..400 {
            let mut rng = Rng::with_seed(seed);
            let literals: Vec<(Vec<u8>, bool)> = (0..rng.usize(1..=MOST_NEEDLES))
                .map(|number| (random_text(&mut rng, 3 + number % 8), rng.bool()))
                .collect();
            let text = random_text(&mut rng, seed as usize);
            let mut wanted = Vec::new();
            for (at, rest) in (0..text.len()).map(|at| (at, &text[at..])) {
                for (number, (literal, caseless)) in (0..).zip(&literals) {
                    let front = &rest[..literal.len().min(rest.len())];
                    if front == literal || *caseless && front.eq_ignore_ascii_case(literal) {
                        wanted.push((at, number));
                    }
                }
            }
            let short = Short::new((0..).zip(&literals).map(|(number, (literal, caseless))| {
                Needle { literal: Fixed::new(literal, *caseless), patterns: vec![number] }
            }));
            for level in every_level() {
                let mut found = Vec::new();
                short.find(level, &text, &mut found);
                assert!(found.is_sorted_by_key(|hit| hit.0), "seed {seed}, {level:?}");
                found.sort_unstable();
                assert_eq!(found, wanted, "seed {seed}, {level:?}");
            }
            total += wanted.len();
        }
        assert!(total > 3000, "only {total} hits were compared");
    }
}
