//! Finds the start key in `table,key,created.encoded.`.
//!
//! A key may hold commas and spaces, so only the end of a name is plain to see. The table is
//! looked for backwards from there.

use memchr::{memchr_iter, memmem, memrchr};

use super::{Mask, REDACTED};
use crate::region::{FullRegionName, MaskedKey, unescape};

/// What a client puts in place of the creation time to look a row up in `hbase:meta`.
const LOOKUP: &[u8] = b"99999999999999";
/// In messages these come before a name, so nothing to their left is part of it.
const LABELS: [&str; 9] =
    ["region=", "region ", "name=", "info=", "hri=", "parent=", "row=", "=> '", "toobusy,"];
/// More text than this with spaces in it is taken for a message, not a key.
const MAX_WORDS: usize = 64;

/// The part of a name from the comma after its key.
struct Tail {
    comma: usize,
    end: usize,
    /// No other text ends like this. A server's name, or any list, may end in a time.
    is_certain: bool,
}

pub(super) fn in_text(text: &[u8]) -> Vec<Mask> {
    let (mut masks, mut floor) = (Vec::new(), 0);
    for tail in memchr_iter(b',', text).filter_map(|comma| tail_at(text, comma)) {
        let line = memrchr(b'\n', &text[floor..tail.comma]).map_or(floor, |at| floor + at + 1);
        if may_be_region(&text[line..tail.comma], &tail) {
            let table = table_start(&text[line..tail.comma], tail.is_certain);
            masks.extend(table.and_then(|table| mask(text, line + table, &tail)));
        }
        floor = tail.end;
    }
    masks
}

/// The start key of a text that is a region's name and nothing else.
pub(super) fn in_name(name: &[u8]) -> Option<Mask> {
    let tail = tail_at(name, memrchr(b',', name)?)?;
    let table = name.iter().take_while(|byte| is_in_table(**byte)).count();
    let is_whole = table > 0 && name[table] == b',' && name[tail.end..].iter().all(|b| *b == b'.');
    (is_whole && may_be_region(&name[..tail.comma], &tail)).then(|| mask(name, 0, &tail))?
}

/// A server's name, or a region's with no key, cannot.
pub(super) fn may_hold_one(text: &[u8]) -> bool {
    let mut tails = memchr_iter(b',', text).filter_map(|comma| tail_at(text, comma));
    let is_first = |before: &[u8]| before.strip_suffix(b",").is_some_and(|t| !t.contains(&b','));
    tails.any(|tail| may_be_region(&text[..tail.comma], &tail) && !is_first(&text[..tail.comma]))
}

fn mask(text: &[u8], start: usize, tail: &Tail) -> Option<Mask> {
    let key = FullRegionName::split(&text[start..tail.end])?.key;
    let number = FullRegionName::split(&unescape(&text[start..tail.end]))?.masked_key();
    (!key.is_empty()).then(|| Mask { range: tail.comma - key.len()..tail.comma, key: Some(number) })
}

fn tail_at(text: &[u8], comma: usize) -> Option<Tail> {
    let rest = &text[comma + 1..];
    let created = &rest[..rest.iter().take_while(|byte| byte.is_ascii_digit()).count()];
    let dot = created.len() + if rest.get(created.len()) == Some(&b'_') { 5 } else { 0 };
    let is_encoded = |name: &[u8]| name[0] == b'.' && name[1..].iter().all(u8::is_ascii_hexdigit);
    if !created.is_empty() && rest.get(dot..dot + 33).is_some_and(is_encoded) {
        return Some(Tail { comma, end: comma + 1 + dot + 33, is_certain: true });
    }
    let (end, is_certain) = (comma + 1 + created.len(), created == LOOKUP);
    (is_certain || created.len() == 13).then_some(Tail { comma, end, is_certain })
}

/// False for what comes before a server's start code, and for a key that is masked already.
fn may_be_region(before: &[u8], tail: &Tail) -> bool {
    let last = &before[memrchr(b',', before).map_or(0, |at| at + 1)..];
    let is_port = last.len() <= 5 && last.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
    (tail.is_certain || !is_port) && MaskedKey::parse(last).is_none() && last != REDACTED.as_bytes()
}

/// Where the name starts in `before`, which ends with its key: at the nearest word that can be a
/// table, or at an earlier one if all between could be part of a key.
fn table_start(before: &[u8], is_certain: bool) -> Option<usize> {
    let words = || {
        memchr_iter(b',', before).rev().filter_map(|comma| {
            let length = before[..comma].iter().rev().take_while(|b| is_in_table(**b)).count();
            let start = comma - length;
            (length > 0 && !before[..start].ends_with(b"\\")).then_some((start, comma))
        })
    };
    // Prose has a space after a comma, and times and numbers have no letter before one.
    let mut tables = words().filter(|&(start, comma)| {
        before.get(comma + 1) != Some(&b' ')
            && before[start..comma].iter().any(u8::is_ascii_alphabetic)
            && !before[start..].get(..5).is_some_and(is_date)
    });
    let Some((mut start, comma)) = tables.next() else {
        return words().next().filter(|_| is_certain).map(|(start, _)| start);
    };
    if !is_certain && !may_be_in_key(&before[comma + 1..]) {
        return None;
    }
    for (earlier, comma) in tables {
        let between = &before[comma + 1..start];
        if ends_with_label(&before[..start]) || starts_with_port(between) || !may_be_in_key(between)
        {
            break;
        }
        start = earlier;
    }
    Some(start)
}

fn is_in_table(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b':' | 0x80..)
}

/// `2024-03-05T10:00:00` has a letter.
fn is_date(front: &[u8]) -> bool {
    matches!(front, [year @ .., b'-'] if year.iter().all(u8::is_ascii_digit))
}

fn ends_with_label(text: &[u8]) -> bool {
    let end = text[text.len().saturating_sub(8)..].to_ascii_lowercase();
    LABELS.iter().any(|label| end.ends_with(label.as_bytes()))
}

/// `16020,1709625601000 ...`, the rest of a server's name.
fn starts_with_port(text: &[u8]) -> bool {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digits == 5 && matches!(text[digits..], [b',', b'0'..=b'9', ..]) && text.contains(&b' ')
}

fn may_be_in_key(text: &[u8]) -> bool {
    let holds = |part: &[u8]| memmem::find(text, part).is_some();
    let is_plain = || text.len() <= MAX_WORDS && !text.iter().any(|b| b"=:[](){}\"".contains(b));
    holds(b"\\x") || !holds(b"\":") && (!text.contains(&b' ') || is_plain())
}
