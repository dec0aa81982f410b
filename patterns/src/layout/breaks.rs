//! Where a text's lines end. It is asked several times for each matching record, and one pass
//! over all of the text costs less than a search each time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::bytes::padded;

const BLOCK: usize = 64;

/// One more than the text has whole blocks.
#[derive(Debug)]
pub(super) struct Breaks(Vec<Block>);

#[derive(Debug)]
struct Block {
    /// Set for each line break.
    bits: u64,
    earlier: u64,
}

impl Breaks {
    pub fn of(level: Level, text: &[u8]) -> Breaks {
        let mut blocks = Vec::with_capacity(text.len() / BLOCK + 1);
        dispatch!(level, simd => mark(simd, text, &mut blocks));
        Breaks(blocks)
    }

    pub fn count_before(&self, at: usize) -> u64 {
        self.0[at / BLOCK].earlier + u64::from(self.bits_before(at).count_ones())
    }

    pub fn last_before(&self, at: usize) -> Option<usize> {
        let (mut block, mut bits) = (at / BLOCK, self.bits_before(at));
        while bits == 0 {
            block = block.checked_sub(1)?;
            bits = self.0[block].bits;
        }
        Some(block * BLOCK + bits.ilog2() as usize)
    }

    pub fn first_from(&self, at: usize) -> Option<usize> {
        let (mut block, mut bits) = (at / BLOCK, self.0[at / BLOCK].bits ^ self.bits_before(at));
        while bits == 0 {
            block += 1;
            bits = self.0.get(block)?.bits;
        }
        Some(block * BLOCK + bits.trailing_zeros() as usize)
    }

    fn bits_before(&self, at: usize) -> u64 {
        self.0[at / BLOCK].bits & !(u64::MAX << (at % BLOCK))
    }
}

#[inline(always)]
fn mark<S: Simd>(simd: S, text: &[u8], blocks: &mut Vec<Block>) {
    let ((whole, rest), mut earlier) = (text.as_chunks::<BLOCK>(), 0);
    for bytes in whole {
        let bits = bits_of(simd, bytes);
        blocks.push(Block { bits, earlier });
        earlier += u64::from(bits.count_ones());
    }
    blocks.push(Block { bits: bits_of(simd, &padded(rest)), earlier });
}

#[inline(always)]
fn bits_of<S: Simd>(simd: S, bytes: &[u8; BLOCK]) -> u64 {
    u8x64::from_slice(simd, bytes).simd_eq(b'\n').to_bitmask()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_answers_as_a_search_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (length, level) in (0..260).zip(crate::bytes::every_level().repeat(260)) {
            let rarity = rng.u8(1..);
            let text: Vec<u8> =
                (0..length).map(|_| if rng.u8(..rarity) == 0 { b'\n' } else { 0x8a }).collect();
            let breaks = Breaks::of(level, &text);
            for at in 0..=length {
                let before = || memchr::memchr_iter(b'\n', &text[..at]);
                assert_eq!(breaks.count_before(at), before().count() as u64);
                assert_eq!(breaks.last_before(at), before().next_back());
                let next = memchr::memchr(b'\n', &text[at..]).map(|ahead| at + ahead);
                assert_eq!(breaks.first_from(at), next);
            }
        }
    }
}
