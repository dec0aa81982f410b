//! A rule's regex: parsed at once for its literals, compiled on first use.

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, PatternID};

use super::literals::{self, Required};

/// The most that one compiled regex may take.
const SIZE_LIMIT: usize = 2 << 20;
const MAX_SOURCE: usize = 4096;
const MAX_GROUPS: usize = 16;

#[derive(Debug)]
pub(crate) struct Pattern {
    source: String,
    compiled: OnceLock<Result<Compiled, String>>,
}

#[derive(Debug)]
struct Compiled {
    regex: Regex,
    names: Vec<(usize, String)>,
}

/// Where in a record to look.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    /// A match can only begin here. Most regexes then capture in one pass, not three.
    At(usize),
    From(usize),
}

/// A match, with its groups.
pub(crate) struct Found<'p> {
    slots: [Option<NonMaxUsize>; 2 * MAX_GROUPS],
    names: &'p [(usize, String)],
}

impl Found<'_> {
    pub fn range(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }

    pub fn group(&self, index: usize) -> Option<Range<usize>> {
        Some(self.slots[2 * index]?.get()..self.slots[2 * index + 1]?.get())
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.names.iter().filter_map(|(index, name)| Some((name.as_str(), self.group(*index)?)))
    }
}

impl Pattern {
    pub fn new(source: &str) -> Pattern {
        Pattern { source: with_space_runs(source), compiled: OnceLock::new() }
    }

    /// A pattern that does not compile, which `verify` reports, matches nothing.
    pub fn find(&self, text: &[u8], start: Start) -> Option<Found<'_>> {
        let Compiled { regex, names } = self.compile().as_ref().ok()?;
        let input = match start {
            Start::At(at) => Input::new(text).range(at..).anchored(Anchored::Yes),
            Start::From(at) => Input::new(text).range(at..),
        };
        let mut found = Found { slots: [None; 2 * MAX_GROUPS], names };
        regex.search_slots(&input, &mut found.slots[..2 * regex.captures_len()])?;
        Some(found)
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.compile().as_ref().is_ok_and(|compiled| compiled.regex.is_match(text))
    }

    pub fn verify(&self) -> Result<(), String> {
        self.compile().as_ref().map(drop).map_err(String::clone)
    }

    /// Texts of which every match holds at least one.
    pub fn literals(&self) -> Result<Required, String> {
        let parsed = syntax::parse_with(&self.source, &syntax_options());
        literals::required(&parsed.map_err(|error| error.to_string())?).ok_or_else(|| {
            format!("`{}` needs three or more fixed characters that every match holds", self.source)
        })
    }

    fn compile(&self) -> &Result<Compiled, String> {
        self.compiled.get_or_init(|| {
            if self.source.len() > MAX_SOURCE {
                return Err(format!("a pattern is longer than the limit of {MAX_SOURCE} bytes"));
            }
            let parsed = syntax::parse_with(&self.source, &syntax_options());
            let options = Regex::config()
                .utf8_empty(false)
                .nfa_size_limit(Some(SIZE_LIMIT))
                .hybrid_cache_capacity(256 << 10);
            let regex = (Regex::builder().configure(options))
                .build_from_hir(&parsed.map_err(|error| error.to_string())?)
                .map_err(|_| {
                    format!("a pattern compiles to more than the limit of {SIZE_LIMIT} bytes")
                })?;
            if regex.captures_len() > MAX_GROUPS {
                return Err(format!(
                    "a pattern has more than the limit of {} groups",
                    MAX_GROUPS - 1
                ));
            }
            let names = regex.group_info().pattern_names(PatternID::ZERO).enumerate();
            let names = names.filter_map(|(index, name)| Some((index, name?.to_owned()))).collect();
            Ok(Compiled { regex, names })
        })
    }
}

fn syntax_options() -> syntax::Config {
    syntax::Config::new().unicode(false).utf8(false).multi_line(true)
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
