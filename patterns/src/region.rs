//! A region's full name, and the numbers that stand for it once its start key is masked.

use std::borrow::Cow;
use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

/// `table,key,created`, with or without `_replica` and `.encoded.` after it.
#[derive(Clone, Copy, Debug)]
pub struct FullRegionName<'a> {
    whole: &'a [u8],
    pub table: &'a [u8],
    pub(crate) key: &'a [u8],
    /// What follows the creation time.
    pub suffix: &'a [u8],
}

impl<'a> FullRegionName<'a> {
    pub fn split(whole: &'a [u8]) -> Option<FullRegionName<'a>> {
        let first = memchr::memchr(b',', whole)?;
        let last = memchr::memrchr(b',', whole).filter(|&last| last > first)?;
        let created = whole[last + 1..].split(|byte| matches!(byte, b'.' | b'_')).next()?;
        let is_number = (1..=20).contains(&created.len()) && created.iter().all(u8::is_ascii_digit);
        is_number.then(|| FullRegionName {
            whole,
            table: &whole[..first],
            key: &whole[first + 1..last],
            suffix: &whole[last + 1 + created.len()..],
        })
    }

    /// A hash of table, start key and creation time, which the replicas of a region share.
    pub fn range(&self) -> u32 {
        let shared = &self.whole[..self.whole.len() - self.suffix.len()];
        MaskedKey::parse(self.key).map_or_else(|| xxh3_64(shared) as u32, |key| key.0)
    }

    /// The encoded name of a region whose full name does not end with one, as in 0.20.
    pub fn old_encoded(&self) -> u32 {
        let hash = || (jenkins(self.whole) as i32).unsigned_abs();
        MaskedKey::parse(self.key).map_or_else(hash, |key| key.0)
    }

    pub(crate) fn masked_key(&self) -> MaskedKey {
        MaskedKey(if self.suffix.contains(&b'.') { self.range() } else { self.old_encoded() })
    }
}

/// `[key:NUMBER]`, which keeps the one thing that placement needs a start key for: `range`, or in
/// an old name `old_encoded`. It tells no more of the key than the encoded name does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MaskedKey(u32);

impl MaskedKey {
    pub fn parse(key: &[u8]) -> Option<MaskedKey> {
        let number = key.strip_prefix(b"[key:")?.strip_suffix(b"]")?;
        str::from_utf8(number).ok()?.parse().ok().map(MaskedKey)
    }
}

impl fmt::Display for MaskedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[key:{}]", self.0)
    }
}

/// Turns each `\xNN` in a logged name back into its byte.
pub fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\\', text).is_none() {
        return Cow::Borrowed(text);
    }
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        if let [b'\\', b'x', high, low, after @ ..] = text
            && let Some((high, low)) = digit(high).zip(digit(low))
        {
            bytes.push((high * 16 + low) as u8);
            text = after;
        } else {
            bytes.push(*first);
            text = rest;
        }
    }
    Cow::Owned(bytes)
}

/// Bob Jenkins's lookup3 `hashlittle`, from which old-style encoded names are made.
fn jenkins(key: &[u8]) -> u32 {
    let mut v = [0xdead_beef_u32.wrapping_add(key.len() as u32); 3];
    let mut blocks = key.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        for (at, &byte) in block.iter().enumerate() {
            v[at / 4] = v[at / 4].wrapping_add(u32::from(byte) << (at % 4 * 8));
        }
        if blocks.peek().is_some() {
            for (round, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let (x, y, z) = (round % 3, (round + 1) % 3, (round + 2) % 3);
                v[x] = v[x].wrapping_sub(v[z]) ^ v[z].rotate_left(bits);
                v[z] = v[z].wrapping_add(v[y]);
            }
        } else {
            for (round, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
                let (x, y) = ((round + 2) % 3, (round + 1) % 3);
                v[x] = (v[x] ^ v[y]).wrapping_sub(v[y].rotate_left(bits));
            }
        }
    }
    v[2]
}

#[test]
fn the_hash_passes_the_self_test_published_with_it() {
    assert_eq!(jenkins(b"Four score and seven years ago"), 0x1777_0551);
}
