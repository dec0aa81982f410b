//! Makes log text safe to store, show and send.
//!
//! `rules` finds secrets and users' data by the patterns in `redaction.toml`, and `start_keys`
//! finds the keys inside region names.

mod rules;
mod start_keys;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use crate::region::MaskedKey;

pub(crate) const REDACTED: &str = "[redacted]";
/// Often only the first lines of a long record are shown, as with a class path or a stack trace
/// below them. No rule needs more than this much of the text after a line to mask it.
const FRONT: usize = 1024;

/// A part of a text that must not be shown.
#[derive(Debug)]
struct Mask {
    range: Range<usize>,
    /// What stands in its place, if it is a region's start key.
    key: Option<MaskedKey>,
}

/// A whole record, of which parts can be taken. A secret is known by what is around it, so a part
/// could not be redacted once it was cut out.
pub(crate) struct Redacted<'t> {
    raw: &'t [u8],
    /// In order, and apart.
    masks: OnceCell<Vec<Mask>>,
    /// The same for the lines that end within `FRONT`.
    front_masks: OnceCell<Vec<Mask>>,
}

impl<'t> Redacted<'t> {
    pub fn new(raw: &'t [u8]) -> Redacted<'t> {
        Redacted { raw, masks: OnceCell::new(), front_masks: OnceCell::new() }
    }

    /// For matching, never for showing.
    pub fn raw(&self) -> &'t [u8] {
        self.raw
    }

    /// As `clean`, for a range of the raw text.
    pub fn part(&self, range: Range<usize>) -> Cow<'t, str> {
        printable(self.masked(range))
    }

    /// As `part`, for a captured field. Where that is a region's name, its bounds are known and
    /// need not be guessed, which placement relies on.
    pub fn field(&self, range: Range<usize>) -> Cow<'t, str> {
        let raw = &self.raw[range.clone()];
        match start_keys::in_name(raw) {
            Some(mask) => printable(apply(raw, 0..raw.len(), &[mask])),
            None => self.part(range),
        }
    }

    /// As `field`, where the pattern shows that this is a name or a number and no secret. The rest
    /// of the record is then seldom searched.
    pub fn name(&self, range: Range<usize>) -> Cow<'t, str> {
        let raw = &self.raw[range.clone()];
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.,: ".contains(byte);
        match str::from_utf8(raw) {
            Ok(name) if raw.iter().all(is_plain) && !start_keys::may_hold_one(raw) => name.into(),
            _ => self.field(range),
        }
    }

    fn masked(&self, range: Range<usize>) -> Cow<'t, str> {
        let is_in_front =
            || self.raw.get(range.end..FRONT).is_some_and(|rest| rest.contains(&b'\n'));
        let masks = match self.raw.get(..2 * FRONT) {
            Some(front) if is_in_front() => self.front_masks.get_or_init(|| masks_in(front)),
            _ => self.masks.get_or_init(|| masks_in(self.raw)),
        };
        apply(self.raw, range, masks)
    }
}

/// Replaces passwords, keys, tokens, row keys and cell values with `[redacted]`, and the start key
/// in a region's name with `[key:NUMBER]`. Line breaks stay.
pub fn redact(text: &str) -> Cow<'_, str> {
    Redacted::new(text.as_bytes()).masked(0..text.len())
}

/// Log bytes as redacted text that cannot move a cursor or reorder a line. Line breaks stay.
pub fn clean(bytes: &[u8]) -> String {
    Redacted::new(bytes).part(0..bytes.len()).into_owned()
}

fn masks_in(text: &[u8]) -> Vec<Mask> {
    let mut masks = start_keys::in_text(text);
    masks.extend(rules::find(text).into_iter().map(|range| Mask { range, key: None }));
    masks.sort_by_key(|mask| mask.range.start);
    masks.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps && next.range.end > kept.range.end {
            *kept = Mask { range: kept.range.start..next.range.end, key: None };
        }
        overlaps
    });
    masks
}

fn apply<'t>(text: &'t [u8], range: Range<usize>, masks: &[Mask]) -> Cow<'t, str> {
    let decode = |range: Range<usize>| match str::from_utf8(&text[range.clone()]) {
        Ok(valid) => Cow::Borrowed(valid),
        Err(_) => String::from_utf8_lossy(&text[range]),
    };
    let first = masks.partition_point(|mask| mask.range.end <= range.start);
    let (mut shown, mut at) = (String::new(), range.start);
    for mask in masks[first..].iter().take_while(|mask| mask.range.start < range.end) {
        let hidden = mask.range.start.max(at)..mask.range.end.min(range.end);
        shown.push_str(&decode(at..hidden.start));
        at = hidden.end;
        if let Some(key) = mask.key {
            shown.push_str(&key.to_string());
            continue;
        }
        for (number, line) in text[hidden].split(|byte| *byte == b'\n').enumerate() {
            shown.extend((number > 0).then_some('\n'));
            shown.extend((!line.trim_ascii().is_empty()).then_some(REDACTED));
        }
    }
    if at == range.start { decode(range) } else { Cow::Owned(shown + &decode(at..range.end)) }
}

fn printable(text: Cow<'_, str>) -> Cow<'_, str> {
    // With no early exit, the compiler tests many bytes at once.
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n')) {
        return text;
    }
    let is_directional = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| c.is_control() && c != '\n' || is_directional(c);
    text.replace('\t', "    ").replace('\r', "").replace(is_unsafe, "\u{fffd}").into()
}
