//! Tests on short texts, many bytes at a time. They run several times for each matching record,
//! where a loop over bytes, or a call, costs more than the matching does.

use wide::u8x16;

/// A class of bytes, as the first and last of each range.
pub(crate) type Ranges<const N: usize> = [(u8, u8); N];

/// Whether every byte is in one of the ranges.
#[inline(always)]
pub(crate) fn all_in<const N: usize>(bytes: &[u8], ranges: Ranges<N>) -> bool {
    let fit = |some: &[u8; 16]| {
        let mut any = u8x16::ZERO;
        for (first, last) in ranges {
            any |= within(u8x16::from_array(*some), u8x16::splat(first), u8x16::splat(last));
        }
        any.all()
    };
    let fits = |byte: &u8| ranges.iter().any(|(first, last)| (first..=last).contains(&byte));
    match bytes.last_chunk() {
        Some(last) => fit(last) && bytes.as_chunks().0.iter().all(fit),
        None => bytes.iter().all(fits),
    }
}

/// Whether each byte lies between the two at its place.
#[inline(always)]
pub(crate) fn between(bytes: &[u8; 16], lowest: &[u8; 16], highest: &[u8; 16]) -> bool {
    within(u8x16::from_array(*bytes), u8x16::from_array(*lowest), u8x16::from_array(*highest)).all()
}

#[inline(always)]
fn within(bytes: u8x16, lowest: u8x16, highest: u8x16) -> u8x16 {
    bytes.max(lowest).min(highest).simd_eq(bytes)
}

/// Copies `bytes` to the front of `to`, with letters in lower case. Digits and common punctuation
/// stay as they are; other bytes may not.
#[inline(always)]
pub(crate) fn copy_folded<'a>(bytes: &[u8], to: &'a mut [u8]) -> &'a [u8] {
    let to = &mut to[..bytes.len()];
    let fold = |some: &[u8; 16]| (u8x16::from_array(*some) | u8x16::splat(0x20)).to_array();
    match bytes.last_chunk().zip(to.last_chunk_mut()) {
        Some((last, end)) => *end = fold(last),
        None => to.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte | 0x20),
    }
    to.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0).for_each(|(to, it)| *to = fold(it));
    to
}

#[inline(always)]
pub(crate) fn starts_with(text: &[u8], front: &[u8]) -> bool {
    let Some(text) = text.get(..front.len()) else { return false };
    let same = |(a, b): (&[u8; 8], &[u8; 8])| u64::from_ne_bytes(*a) == u64::from_ne_bytes(*b);
    match text.last_chunk().zip(front.last_chunk()) {
        Some(ends) => same(ends) && text.as_chunks().0.iter().zip(front.as_chunks().0).all(same),
        None => text.iter().zip(front).all(|(a, b)| a == b),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_byte_is_noticed_at_any_place_in_any_length() {
        for length in 0..50 {
            let text = vec![b'M'; length];
            assert!(all_in(&text, [(b'0', b'9'), (b'A', b'Z')]) && starts_with(&text, &text));
            assert!(!starts_with(&text, &vec![b'M'; length + 1]));
            for (at, odd) in (0..length).flat_map(|at| [(at, b'@'), (at, b'['), (at, 0xcd)]) {
                let mut other = text.clone();
                other[at] = odd;
                assert!(!all_in(&other, [(b'0', b'9'), (b'A', b'Z')]), "{length} {at}");
                assert!(!starts_with(&text, &other), "{length} {at}");
            }
            assert_eq!(copy_folded(&text, &mut [0; 64]), vec![b'm'; length]);
        }
    }
}
