//! What editors and terminals add to a line: CR, colour codes, NUL holes and no-break spaces.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// What a space becomes in a log that was pasted from a web page.
const HARD_SPACE: &[u8] = "\u{a0}".as_bytes();

static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\x1b\[[0-9;]*[A-Za-z]|[\x00\r]+|^\xEF\xBB\xBF|\xC2\xA0")
        .expect("a valid regex")
});

pub(super) fn has_noise(text: &[u8]) -> bool {
    text.starts_with(b"\xEF")
        || memchr::memchr3(0, b'\r', 0x1b, text).is_some()
        || memchr::memchr_iter(HARD_SPACE[0], text).any(|at| text[at..].starts_with(HARD_SPACE))
}

pub(super) fn without_noise(line: &[u8]) -> Cow<'_, [u8]> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if !has_noise(line) {
        return Cow::Borrowed(line);
    }
    NOISE.replace_all(line, |noise: &Captures| if &noise[0] == HARD_SPACE { " " } else { "" })
}
