//! Text that fills every log, and so is worthless for finding anything.

use std::sync::LazyLock;

pub(super) const GRAM: usize = 8;

static COMMON_GRAMS: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let mut grams: Vec<u64> = include_bytes!("common-text.txt").windows(GRAM).map(gram).collect();
    grams.sort_unstable();
    grams
});

/// The first eight bytes, with letters in lower case.
#[inline(always)]
pub(super) fn gram(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)) | 0x2020_2020_2020_2020
}

/// Whether the first eight bytes are common.
pub(super) fn is_common(bytes: &[u8]) -> bool {
    COMMON_GRAMS.binary_search(&gram(bytes)).is_ok()
}
