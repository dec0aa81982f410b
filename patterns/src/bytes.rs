//! Tests on short texts, many bytes at a time. They run several times for each matching record,
//! where a loop over bytes, or a call, costs more than the matching does.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x16, u8x16};

/// Whether each byte lies between the two at its place.
#[inline(always)]
pub(crate) fn between(bytes: &[u8; 16], lowest: &[u8; 16], highest: &[u8; 16]) -> bool {
    dispatch!(Level::baseline(), simd => within(simd, bytes, lowest, highest).all_true())
}

#[inline(always)]
fn within<S: Simd>(
    simd: S,
    bytes: &[u8; 16],
    lowest: &[u8; 16],
    highest: &[u8; 16],
) -> mask8x16<S> {
    let bytes = u8x16::from_slice(simd, bytes);
    bytes.max(*lowest).min(*highest).simd_eq(bytes)
}

/// `text`, which must fit, and then zeros.
#[cold]
pub(crate) fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..text.len()].copy_from_slice(text);
    bytes
}

/// Each kind of vector instructions that this processor has. A run uses only the best.
#[cfg(test)]
pub(crate) fn every_level() -> Vec<Level> {
    let mut levels = vec![Level::new()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(
        Level::new()
            .as_avx2()
            .map(Level::Avx2)
            .into_iter()
            .chain(Level::new().as_sse4_2().map(Level::Sse4_2)),
    );
    levels.push(Level::baseline());
    levels
}
