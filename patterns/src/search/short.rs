//! Finds the literals that are too short for the prefilter's table.

use aho_corasick::{AhoCorasick, MatchKind};

use super::prefilter::{Hit, Needle};

/// aho-corasick vectorises a search only if it is leftmost, heeds case and has no more texts.
const TEXTS_A_PASS: usize = 64;
/// So a literal is looked for in each spelling, up to its third letter that may be in either case.
const MAX_CASELESS: usize = 2;

#[derive(Debug)]
pub(super) struct Short {
    needles: Vec<Needle>,
    /// Each finds how some of the needles start.
    passes: Vec<AhoCorasick>,
}

impl Short {
    pub fn new(needles: Vec<Needle>) -> Short {
        let starts: Vec<_> = needles.iter().flat_map(|n| n.literal.starts(MAX_CASELESS)).collect();
        let pass = |starts| {
            let search = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(starts);
            search.expect("few and short texts")
        };
        Short { passes: starts.chunks(TEXTS_A_PASS).map(pass).collect(), needles }
    }

    /// Adds its hits to `found`. Two passes may find the same.
    pub fn find(&self, text: &[u8], found: &mut Vec<Hit>) {
        for pass in &self.passes {
            let mut from = 0;
            while let Some(start) = pass.find(&text[from..]) {
                let at = from + start.start();
                // Literals overlap, and a leftmost search reports only one.
                for needle in self.needles.iter().filter(|n| n.literal.is_at_start(&text[at..])) {
                    found.extend(needle.patterns.iter().map(|pattern| (at, *pattern)));
                }
                from = at + 1;
            }
        }
    }
}
