//! Undoes what happens to a log on its way here: CRLF, colour codes, NUL holes, and the prefix
//! that a collector puts on each line. The number of lines stays the same.

use std::borrow::Cow;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use regex::bytes::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::{Stamp, lines, log4j, syslog_header};

/// A file shows within this many lines whether a collector wrote it.
const LINES_TO_TELL: usize = 50;
const MAX_TAGS: usize = 64;
/// What a space becomes in a log that was pasted from a web page.
const HARD_SPACE: &[u8] = "\u{a0}".as_bytes();

static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\x1b\[[0-9;]*[A-Za-z]|[\x00\r]+|^\xEF\xBB\xBF|\xC2\xA0")
        .expect("a valid regex")
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tidier {
    lines_seen: usize,
    collected: bool,
    /// A log line has been seen with nothing in front of it.
    has_bare_lines: bool,
    /// Prefixes that have been seen in front of a whole log line.
    tags: Vec<String>,
}

/// Where the host that a collector named changes: the offset in the text, and the host.
pub(super) type Hosts = Vec<(usize, String)>;

impl Tidier {
    pub fn tidy<'a>(&mut self, raw: &'a [u8]) -> (Cow<'a, [u8]>, Hosts) {
        for (_, line) in lines(raw).take(LINES_TO_TELL.saturating_sub(self.lines_seen)) {
            if log4j(line).is_some() {
                self.has_bare_lines = true;
            } else if let Some(prefix) = prefix(&without_noise(line)) {
                // Among a daemon's own lines, `STARTUP_MSG: ` or an exception only looks like one.
                self.collected |= !self.has_bare_lines || Stamp::of_line(&prefix.message).is_some();
            }
        }
        if !self.collected && !has_noise(raw) {
            return (Cow::Borrowed(raw), Hosts::new());
        }
        let (mut text, mut hosts) = (Vec::with_capacity(raw.len()), Hosts::new());
        for (start, line) in lines(raw) {
            let clean = without_noise(line);
            match self.collected.then(|| prefix(&clean)).flatten().filter(|p| self.wraps_a_log(p)) {
                Some(Prefix { host, message, .. }) => {
                    let host = String::from_utf8_lossy(host);
                    if hosts.last().map_or("", |(_, last)| last) != host {
                        hosts.push((text.len(), host.into_owned()));
                    }
                    // rsyslog writes a tab as `#011`.
                    let after_tab = message.strip_prefix(b"#011").inspect(|_| text.push(b'\t'));
                    text.extend_from_slice(&without_noise(after_tab.unwrap_or(&message)));
                }
                None => text.extend_from_slice(&clean),
            }
            text.extend(raw.get(start + line.len()));
        }
        (Cow::Owned(text), hosts)
    }

    /// Notes that `text` will not be presented again.
    pub fn passed(&mut self, text: &[u8]) {
        self.lines_seen += lines(text).take(LINES_TO_TELL.saturating_sub(self.lines_seen)).count();
    }

    /// A syslog also holds lines, such as the kernel's, whose only timestamp is in the prefix.
    fn wraps_a_log(&mut self, prefix: &Prefix) -> bool {
        let Some(tag) = prefix.tag else { return true };
        if self.tags.iter().any(|known| known.as_bytes() == tag) {
            return true;
        }
        let wraps = tag != b"kernel" && Stamp::of_line(&prefix.message).is_some();
        if wraps && self.tags.len() < MAX_TAGS {
            self.tags.push(String::from_utf8_lossy(tag).into_owned());
        }
        wraps
    }
}

fn has_noise(text: &[u8]) -> bool {
    text.starts_with(b"\xEF")
        || dispatch!(Level::new(), simd => may_have_noise(simd, text))
            && (memchr::memchr3(0, b'\r', 0x1b, text).is_some()
                || memchr::memchr_iter(0xC2, text).any(|at| text[at..].starts_with(HARD_SPACE)))
}

/// One pass for all four bytes, where memchr needs two.
#[inline(always)]
fn may_have_noise<S: Simd>(simd: S, text: &[u8]) -> bool {
    let Some(last) = text.last_chunk() else { return true };
    let mut least = zero_for_noise(simd, last);
    for bytes in text.as_chunks().0 {
        least = least.min(zero_for_noise(simd, bytes));
    }
    least.simd_eq(0).any_true()
}

#[inline(always)]
fn zero_for_noise<S: Simd>(simd: S, bytes: &[u8; 64]) -> u8x64<S> {
    let bytes = u8x64::from_slice(simd, bytes);
    bytes.min(bytes ^ b'\r').min(bytes ^ 0x1b).min(bytes ^ HARD_SPACE[0])
}

fn without_noise(line: &[u8]) -> Cow<'_, [u8]> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if !has_noise(line) {
        return Cow::Borrowed(line);
    }
    NOISE.replace_all(line, |noise: &Captures| if &noise[0] == HARD_SPACE { " " } else { "" })
}

struct Prefix<'a> {
    /// None where the prefix can only be a collector's.
    tag: Option<&'a [u8]>,
    host: &'a [u8],
    message: Cow<'a, [u8]>,
}

fn prefix(line: &[u8]) -> Option<Prefix<'_>> {
    let found = |tag, message| Some(Prefix { tag, host: b"", message: Cow::Borrowed(message) });
    if line.starts_with(b"{\"") {
        return from_json(line);
    }
    if let Some(stamp) = Stamp::at(line, 0) {
        stamp.year.map_or(Some(0), |_| stamp.offset_seconds)?;
        let rest = line[stamp.end..].strip_prefix(b" ")?;
        // The container runtime's `stdout F `, for a full line, or `P`, for a part.
        if rest.starts_with(b"stdout ") || rest.starts_with(b"stderr ") {
            return found(None, rest.get(9..).unwrap_or_default());
        }
        // `docker logs -t` and `kubectl logs --timestamps` write nanoseconds.
        return match syslog_header(line).filter(|_| stamp.end < 30 || line[29] != b'Z') {
            Some(header) => Some(Prefix {
                tag: Some(header.tag),
                host: header.host,
                message: header.message.into(),
            }),
            None => found(Some(b""), rest),
        };
    }
    let word = line.split(|byte| *byte == b' ').next()?;
    let rest = &line[word.len()..];
    if word.starts_with(b"[pod/") {
        return found(None, rest.get(1..).unwrap_or_default());
    }
    // `docker compose` writes `name  | `, and pdsh `host: `.
    let message = match word.strip_suffix(b":") {
        Some(_) => rest,
        None => rest.trim_ascii_start().strip_prefix(b"|")?,
    };
    found(Some(word), message.strip_prefix(b" ").unwrap_or(message))
}

/// Docker's `json-file` driver, and `journalctl -o json`.
fn from_json(line: &[u8]) -> Option<Prefix<'static>> {
    #[derive(Deserialize)]
    struct Entry {
        #[serde(alias = "MESSAGE")]
        log: String,
    }
    let entry: Entry = serde_json::from_slice(line).ok()?;
    let message = entry.log.trim_end_matches(['\n', '\r']).replace('\n', " ");
    Some(Prefix { tag: None, host: b"", message: message.into_bytes().into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_noticed_at_any_place_in_any_length() {
        for length in 0..200 {
            let clean = b"a\tB\n\xc2\xb5".iter().copied().cycle().take(length).collect::<Vec<_>>();
            assert!(!has_noise(&clean));
            for noise in [b"\0", b"\r", b"\x1b", HARD_SPACE] {
                for at in 0..=length {
                    let text = [&vec![b'a'; at], noise, &vec![b'a'; length - at]].concat();
                    assert!(has_noise(&text), "{noise:?} at {at} of {length}");
                }
            }
        }
    }
}
