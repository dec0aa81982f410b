//! Text that fills every log, and so is worthless for finding anything.

use std::sync::LazyLock;

use foldhash::HashSet;

pub(super) const GRAM: usize = 8;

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
