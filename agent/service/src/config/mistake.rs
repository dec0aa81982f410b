//! Errors that point at a line of the file.

use std::ops::Range;

use anyhow::anyhow;
use regionwatch_patterns::redact;
use toml::de::DeTable;

/// What comes with text pasted from a web page or a document, and is hard to see.
const LOOKALIKES: [(&[char], &str); 2] = [
    (&['\u{a0}', '\u{202f}', '\u{200b}'], "a no-break or zero-width space; type a plain one"),
    (&['“', '”', '‘', '’'], "curly quotes; type straight ones"),
];

/// A value that has the right type and is still wrong.
#[derive(Debug)]
pub struct Mistake {
    /// Dotted, as in `http.listen`.
    pub key: String,
    pub message: String,
}

/// Blames `key` unless the rule holds.
pub fn require(holds: bool, key: &str, message: impl Into<String>) -> Result<(), Mistake> {
    if holds { Ok(()) } else { Err(Mistake { key: key.to_owned(), message: message.into() }) }
}

impl Mistake {
    /// Points at the key or, where it is left out, at its section.
    pub(super) fn locate(&self, name: &str, text: &str) -> anyhow::Error {
        let document = DeTable::parse(text).ok();
        let mut table = document.as_ref().map(|document| document.get_ref());
        let mut span = None;
        for part in self.key.split('.') {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(part)) else {
                break;
            };
            span = Some(key.span());
            table = value.get_ref().as_table();
        }
        point_at(name, text, span, &format!("{}: {}", self.key, self.message))
    }
}

pub(super) fn point_at(
    name: &str,
    text: &str,
    span: Option<Range<usize>>,
    message: &str,
) -> anyhow::Error {
    let Some(before) = span.and_then(|span| text.get(..span.start)) else {
        return anyhow!("{name}: {message}");
    };
    let number = before.matches('\n').count() + 1;
    let line = text.lines().nth(number - 1).unwrap_or_default();
    let shown: String = line.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    let hint = match LOOKALIKES.iter().find(|(characters, _)| line.contains(*characters)) {
        Some((_, what)) => format!(" (this line has {what})"),
        None => String::new(),
    };
    anyhow!("{name}, line {number}: {message}{hint}\n  {number} | {:.200}", redact(shown.trim()))
}

/// Bytes that were not UTF-8 do no harm in a comment, but in a value they would change a name.
pub(super) fn check_encoding(name: &str, text: &str) -> anyhow::Result<()> {
    const UNDECODED: char = char::REPLACEMENT_CHARACTER;
    if !text.parse::<toml::Table>().is_ok_and(|values| values.to_string().contains(UNDECODED)) {
        return Ok(());
    }
    let is_in_comment =
        |at: usize| text[..at].rsplit('\n').next().is_some_and(|it| it.contains('#'));
    let at = text.match_indices(UNDECODED).map(|(at, _)| at).find(|at| !is_in_comment(*at));
    Err(point_at(name, text, at.map(|at| at..at), "a value is not UTF-8: save the file as UTF-8"))
}
