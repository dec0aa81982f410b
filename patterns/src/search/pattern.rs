//! A rule's regex, which is compiled on first use.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Hir, HirKind};

use super::literals::{self, Required};
use super::syntax;
use super::walk::Walk;

/// The most that one compiled regex may take.
const SIZE_LIMIT: usize = 2 << 20;
const MAX_GROUPS: usize = 16;

/// Where each group starts and ends. The first is the whole match.
pub(super) type Slots = [Option<NonZeroU32>; 2 * MAX_GROUPS];

/// A position as a slot holds it. Records are far shorter than 4 GiB, and slots are often copied.
#[inline(always)]
pub(super) fn slot(at: usize) -> Option<NonZeroU32> {
    NonZeroU32::new((at + 1) as u32)
}

#[derive(Debug)]
pub(crate) struct Pattern {
    source: String,
    prepared: OnceLock<Result<Box<Prepared>, String>>,
    /// Compiled only if the walk gives up, or there is none.
    regex: OnceLock<Result<Regex, String>>,
}

#[derive(Debug)]
struct Prepared {
    walk: Option<Walk>,
    names: Vec<(usize, String)>,
}

/// Where in a record to look.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    /// A match can only begin here.
    At(usize),
    From(usize),
}

/// A match, with its groups.
#[derive(Debug, PartialEq)]
pub(crate) struct Found<'p> {
    slots: Slots,
    names: &'p [(usize, String)],
}

impl Found<'_> {
    pub fn range(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }

    pub fn group(&self, index: usize) -> Option<Range<usize>> {
        let at = |index: usize| Some(self.slots[index]?.get() as usize - 1);
        Some(at(2 * index)?..at(2 * index + 1)?)
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.names.iter().filter_map(|(index, name)| Some((name.as_str(), self.group(*index)?)))
    }
}

impl Pattern {
    pub fn new(source: &str) -> Pattern {
        Pattern { source: source.to_owned(), prepared: OnceLock::new(), regex: OnceLock::new() }
    }

    /// A pattern that does not compile, which `verify` reports, matches nothing.
    #[inline]
    pub fn find(&self, text: &[u8], start: Start) -> Option<Found<'_>> {
        let Prepared { walk, names } = self.prepared().as_deref().ok()?;
        let mut found = Found { slots: Slots::default(), names };
        match walk.as_ref().map(|walk| walk.find(text, start, &mut found.slots)) {
            Some(Ok(matches)) => matches.then_some(found),
            _ => self.find_by_regex(text, start),
        }
    }

    pub fn find_by_regex(&self, text: &[u8], start: Start) -> Option<Found<'_>> {
        let (prepared, regex) = (self.prepared().as_ref().ok()?, self.regex().as_ref().ok()?);
        let input = match start {
            Start::At(at) => Input::new(text).range(at..).anchored(Anchored::Yes),
            Start::From(at) => Input::new(text).range(at..),
        };
        let mut slots = [None; 2 * MAX_GROUPS];
        regex.search_slots(&input, &mut slots[..2 * regex.captures_len()])?;
        Some(Found { slots: slots.map(|at| slot(at?.get())), names: &prepared.names })
    }

    pub fn verify(&self) -> Result<(), String> {
        self.prepared().as_ref().map_err(String::clone)?;
        self.regex().as_ref().map(drop).map_err(String::clone)
    }

    /// Texts of which every match holds at least one.
    pub fn literals(&self) -> Result<Required, String> {
        literals::required(&self.parse()?).ok_or_else(|| {
            format!("`{}` needs three or more fixed characters that every match holds", self.source)
        })
    }

    fn parse(&self) -> Result<Hir, String> {
        syntax::parse(&self.source)
    }

    fn prepared(&self) -> &Result<Box<Prepared>, String> {
        self.prepared.get_or_init(|| {
            let (parsed, mut groups) = (self.parse()?, Vec::new());
            list_groups(&parsed, &mut groups);
            if groups.iter().any(|(index, _)| *index >= MAX_GROUPS) {
                let most = MAX_GROUPS - 1;
                return Err(format!("a pattern has more than the limit of {most} groups"));
            }
            groups.retain(|(_, name)| !name.is_empty());
            Ok(Box::new(Prepared { walk: Walk::new(&parsed), names: groups }))
        })
    }

    fn regex(&self) -> &Result<Regex, String> {
        self.regex.get_or_init(|| {
            let options = Regex::config()
                .utf8_empty(false)
                .nfa_size_limit(Some(SIZE_LIMIT))
                .hybrid_cache_capacity(256 << 10);
            Regex::builder().configure(options).build_from_hir(&self.parse()?).map_err(|_| {
                format!("a pattern compiles to more than the limit of {SIZE_LIMIT} bytes")
            })
        })
    }
}

/// The literals of the built-in patterns, which `build.rs` has worked out.
pub(crate) struct KnownLiterals(HashMap<&'static str, Required>);

impl KnownLiterals {
    pub fn load() -> KnownLiterals {
        let bytes = include_bytes!(concat!(env!("OUT_DIR"), "/literals.postcard"));
        KnownLiterals(postcard::from_bytes(bytes).expect("what build.rs wrote"))
    }

    /// As [`Pattern::literals`].
    pub fn take(&mut self, pattern: &Pattern) -> Result<Required, String> {
        self.0.remove(&*pattern.source).map_or_else(|| pattern.literals(), Ok)
    }
}

/// The number of each group, and its name if it has one.
fn list_groups(regex: &Hir, groups: &mut Vec<(usize, String)>) {
    if let HirKind::Capture(group) = regex.kind() {
        groups.push((group.index as usize, group.name.as_deref().unwrap_or_default().to_owned()));
    }
    regex.kind().subs().iter().for_each(|part| list_groups(part, groups));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_stretch_except_between_letters() {
        let pattern = Pattern::new(r"waiting for \d+ actions\. Next[ ]one ?x");
        let matches = |text: &[u8]| pattern.find(text, Start::From(0)).is_some();
        assert!(matches(b"waiting for 4  actions.  Next onex"));
        assert!(!matches(b"waiting  for 4 actions. Next one x"));
    }

    #[test]
    fn blanks_may_end_a_line() {
        let pattern = Pattern::new(r"one\n\$two[$\n]$");
        let matches = |text: &[u8]| pattern.find(text, Start::From(0)).is_some();
        assert!(matches(b"one\n$two$") && matches(b"one \t\n$two$  \nthree"));
        assert!(!matches(b"one\n $two$") && !matches(b"one\n$two $"));
    }

    #[test]
    fn an_enormous_regex_is_refused() {
        assert!(Pattern::new(r"abc(\w{900}){900}").verify().unwrap_err().contains("limit"));
    }

    fn literals(source: &str) -> Vec<String> {
        let literals = Pattern::new(source).literals().unwrap().literals;
        literals.into_iter().map(|literal| String::from_utf8(literal.bytes).unwrap()).collect()
    }

    #[test]
    fn the_rarest_required_run_is_chosen() {
        assert_eq!(literals(r"Scanner -?\d+ lease expired"), [" lease expired"]);
        assert_eq!(literals(r"Too many (?:hlogs|WALs)"), ["Too many hlogs", "Too many WALs"]);
        assert_eq!(literals(r"HRegionServer\b.*Serving as \w"), ["Serving as "]);
        assert_eq!(literals(r"(?i)Link is Down"), ["link is down"]);
        assert_eq!(literals(r"x(?:a long optional text)? \d+ tail"), [" tail"]);
        assert_eq!(literals(r"first \d+|\w+ second"), ["first ", " second"]);
    }

    #[test]
    fn a_pattern_without_fixed_text_is_refused() {
        assert!(Pattern::new(r"\d+ \w+").literals().is_err());
        assert!(Pattern::new(r"fixed text|\d+").literals().is_err());
    }
}
