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

/// A text to compare with many others.
#[derive(Debug)]
pub(crate) struct Fixed {
    first: Part,
    others: Box<[Part]>,
    pub bytes: Box<[u8]>,
}

/// Sixteen bytes of a text. The bits that do not matter are set in both.
#[derive(Debug)]
struct Part {
    bytes: u128,
    ignored: u128,
}

impl Fixed {
    pub fn new(text: &[u8], caseless: bool) -> Fixed {
        let part = |from: usize| {
            let ignored =
                u128::from_ne_bytes(std::array::from_fn(|at| match text.get(from + at) {
                    Some(byte) if caseless && byte.is_ascii_alphabetic() => 0x20,
                    Some(_) => 0,
                    None => 0xff,
                }));
            Part { bytes: front(&text[from..]) | ignored, ignored }
        };
        let others = (16..text.len()).step_by(16).map(part).collect();
        Fixed { first: part(0), others, bytes: text.into() }
    }

    #[inline(always)]
    pub fn starts(&self, text: &[u8]) -> bool {
        let fits = |part: &Part, text| front(text) | part.ignored == part.bytes;
        let mut others = self.others.iter().enumerate();
        text.len() >= self.bytes.len()
            && fits(&self.first, text)
            && others.all(|(number, part)| fits(part, &text[16 * (number + 1)..]))
    }
}

/// The first sixteen bytes, with zeros for those that are missing.
#[inline(always)]
fn front(text: &[u8]) -> u128 {
    u128::from_ne_bytes(text.first_chunk().copied().unwrap_or_else(|| padded(text)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_byte_is_noticed_at_any_place_in_any_length() {
        for length in 0..50 {
            let text = vec![b'M'; length];
            let fixed = Fixed::new(&text, false);
            assert!(fixed.starts(&text));
            assert!(!Fixed::new(&[&text[..], b"\0"].concat(), false).starts(&text));
            assert!(Fixed::new(&text, true).starts(&vec![b'm'; length + 1]));
            for (at, odd) in (0..length).flat_map(|at| [(at, b'@'), (at, b'['), (at, 0xcd)]) {
                let mut other = text.clone();
                other[at] = odd;
                assert!(!fixed.starts(&other), "{length} {at}");
            }
        }
    }
}
