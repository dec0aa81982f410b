//! A rule's regex: parsed at once for its literals, compiled on first use.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

use super::literals::{self, Literal};

/// The most that one compiled regex may take.
const SIZE_LIMIT: usize = 2 << 20;
const MAX_SOURCE: usize = 4096;

#[derive(Debug)]
pub(crate) struct Pattern {
    source: String,
    compiled: OnceLock<Result<Regex, regex::Error>>,
}

impl Pattern {
    pub fn new(source: &str) -> Pattern {
        Pattern { source: with_space_runs(source), compiled: OnceLock::new() }
    }

    /// None if it does not compile, which `verify` reports.
    pub fn regex(&self) -> Option<&Regex> {
        self.compile().as_ref().ok()
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    pub fn verify(&self) -> Result<(), String> {
        if self.source.len() > MAX_SOURCE {
            return Err(format!("a pattern is longer than the limit of {MAX_SOURCE} bytes"));
        }
        self.compile().as_ref().map(drop).map_err(ToString::to_string)
    }

    /// Texts of which every match holds at least one.
    pub fn literals(&self) -> Result<Vec<Literal>, String> {
        let mut parser = regex_syntax::ParserBuilder::new();
        let parsed = parser.unicode(false).utf8(false).multi_line(true).build().parse(&self.source);
        literals::required(&parsed.map_err(|error| error.to_string())?).ok_or_else(|| {
            format!("`{}` needs three or more fixed characters that every match holds", self.source)
        })
    }

    fn compile(&self) -> &Result<Regex, regex::Error> {
        self.compiled.get_or_init(|| {
            RegexBuilder::new(&self.source)
                .unicode(false)
                .multi_line(true)
                .size_limit(SIZE_LIMIT)
                .dfa_size_limit(256 << 10)
                .build()
        })
    }
}

/// Messages double their spaces after punctuation and numbers, and whoever pastes them undoes
/// it. So a space matches a run of spaces, except between two letters.
fn with_space_runs(source: &str) -> String {
    let mut result = String::with_capacity(source.len() + 8);
    let mut characters = source.chars().peekable();
    let (mut class_depth, mut after_letter) = (0_usize, false);
    while let Some(character) = characters.next() {
        result.push(character);
        match character {
            '\\' => result.extend(characters.next()),
            '[' => class_depth += 1,
            ']' => class_depth = class_depth.saturating_sub(1),
            ' ' if class_depth == 0 => {
                while characters.next_if_eq(&' ').is_some() {}
                let next = characters.peek().copied().unwrap_or('.');
                let opens_words = characters.clone().take(3).eq("(?:".chars());
                let between_letters = after_letter && (next.is_ascii_alphabetic() || opens_words);
                if !between_letters && !matches!(next, '?' | '*' | '+' | '{') {
                    result.push('+');
                }
            }
            _ => {}
        }
        after_letter = character.is_ascii_alphabetic() || after_letter && character == ')';
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_stretch_except_between_letters() {
        let pattern = Pattern::new(r"waiting for \d+ actions\. Next[ ]one ?x");
        assert!(pattern.is_match(b"waiting for 4  actions.  Next onex"));
        assert!(!pattern.is_match(b"waiting  for 4 actions. Next one x"));
    }

    #[test]
    fn an_enormous_regex_is_refused() {
        assert!(Pattern::new(r"abc(\w{900}){900}").verify().unwrap_err().contains("limit"));
    }
}
