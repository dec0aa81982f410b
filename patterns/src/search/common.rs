//! Text that fills every log, and so is worthless for finding anything.

use std::sync::LazyLock;

use foldhash::HashSet;

pub(super) const GRAM: usize = 8;
/// The prefilter looks up a gram at every fourth position, which finds any literal this long.
pub(super) const STRIDE: usize = 4;
pub(super) const LONG: usize = GRAM + STRIDE - 1;

static COMMON_GRAMS: LazyLock<HashSet<u64>> =
    LazyLock::new(|| include_bytes!("common-text.txt").windows(GRAM).map(gram).collect());

/// The first eight bytes, with letters in lower case.
#[inline(always)]
pub(super) fn gram(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)) | 0x2020_2020_2020_2020
}

/// Whether the first eight bytes are common.
pub(super) fn is_common(bytes: &[u8]) -> bool {
    COMMON_GRAMS.contains(&gram(bytes))
}

#[inline(always)]
pub(super) fn hash(gram: u64) -> u64 {
    gram.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// How often each gram comes in the rules' samples. Grams that hash alike share a count.
pub(super) struct Usage(Vec<u8>);

impl Usage {
    const BITS: u32 = 16;

    pub fn in_samples<'s>(samples: impl Iterator<Item = &'s str>) -> Usage {
        let mut counts = vec![0_u8; 1 << Usage::BITS];
        for bytes in samples.flat_map(|sample| sample.as_bytes().windows(GRAM)) {
            let count = &mut counts[Usage::place(bytes)];
            *count = count.saturating_add(1);
        }
        Usage(counts)
    }

    /// That of the first eight bytes.
    pub fn of(&self, bytes: &[u8]) -> usize {
        self.0[Usage::place(bytes)].into()
    }

    fn place(bytes: &[u8]) -> usize {
        (hash(gram(bytes)) >> (64 - Usage::BITS)) as usize
    }
}
