//! Finds secrets and users' data by the rules in `redaction.toml`, which explains their keys.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::REDACTED;
use crate::layout;

pub(super) const SOURCE: &str = include_str!("../../redaction.toml");
/// Each search may read to the end of a line, so a text with more matches of one pattern than this
/// is masked from there on.
pub(super) const MAX_MATCHES: usize = 2000;

#[derive(Deserialize)]
struct File {
    parts: BTreeMap<String, String>,
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    #[serde(default)]
    hints: Vec<String>,
    pattern: LazyRegex,
    unless: Option<LazyRegex>,
    keep: Option<LazyRegex>,
}

/// Compiled on first use: most logs need few of the rules.
#[derive(Deserialize)]
#[serde(transparent)]
struct LazyRegex {
    source: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

struct Rules {
    file: File,
    hints: AhoCorasick,
    /// For each hint, the rules that it calls for.
    hinted: Vec<Vec<usize>>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let file: File = toml::from_str(SOURCE).expect("valid built-in rules");
    let mut hints: Vec<&String> = file.rule.iter().flat_map(|rule| &rule.hints).collect();
    hints.sort_unstable();
    hints.dedup();
    let rules_of = |hint: &&String| {
        (0..file.rule.len()).filter(|number| file.rule[*number].hints.contains(hint)).collect()
    };
    let hinted = hints.iter().map(rules_of).collect();
    let hints = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .kind(Some(AhoCorasickKind::DFA))
        .build(hints);
    Rules { hints: hints.expect("few and short hints"), hinted, file }
});

/// What must be masked, in no order. Ranges may overlap.
pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let Rules { file, hints, hinted } = &*RULES;
    let (mut called, mut found) = (vec![false; file.rule.len()], Vec::new());
    for hint in hints.find_overlapping_iter(text) {
        hinted[hint.pattern()].iter().for_each(|rule| called[*rule] = true);
    }
    for (rule, is_called) in file.rule.iter().zip(called) {
        if rule.hints.is_empty() {
            layout::lines(text).for_each(|(start, line)| rule.find(line, start, &mut found));
        } else if is_called {
            rule.find(text, 0, &mut found);
        }
    }
    found
}

impl Rule {
    /// Adds its ranges in `text`, which starts at `offset`, to `found`.
    fn find(&self, text: &[u8], offset: usize, found: &mut Vec<Range<usize>>) {
        let holds = |regex: &Option<LazyRegex>, text: &[u8]| {
            regex.as_ref().is_some_and(|regex| regex.get().is_match(text))
        };
        let (pattern, mut from) = (self.pattern.get(), 0);
        if !pattern.is_match(text) {
            return;
        }
        for _ in 0..MAX_MATCHES {
            let Some(groups) = pattern.captures_at(text, from) else { return };
            let whole = groups.get_match();
            // What ended a value, or a value that is kept, may hold the name of the next secret.
            from = whole.end();
            for value in groups.iter().skip(1).flatten() {
                let is_kept = value.is_empty()
                    || holds(&self.unless, whole.as_bytes())
                    || holds(&self.keep, value.as_bytes());
                from = if is_kept { value.start() } else { value.end() };
                if !is_kept && !is_placeholder(value.as_bytes()) {
                    found.push(offset + value.start()..offset + value.end());
                }
            }
            from = from.max(whole.start() + 1);
            if from >= text.len() {
                return;
            }
        }
        found.push(offset + from..offset + text.len());
    }
}

/// Text is redacted again when it reaches a collector, and must not change.
fn is_placeholder(value: &[u8]) -> bool {
    let word = |text| str::trim_matches(text, ['[', ']']);
    str::from_utf8(value).is_ok_and(|value| word(value) == word(REDACTED))
}

impl LazyRegex {
    fn get(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            RegexBuilder::new(&expand(&self.source, &RULES.file.parts))
                .unicode(false)
                .multi_line(true)
                .crlf(true)
                .dfa_size_limit(512 << 10)
                .build()
                .expect("a valid built-in regex")
        })
    }
}

/// Puts each part in the place of its `<<name>>`.
fn expand(source: &str, parts: &BTreeMap<String, String>) -> String {
    parts.iter().fold(source.to_owned(), |source, (name, part)| {
        let name = format!("<<{name}>>");
        match source.contains(&name) {
            true => source.replace(&name, &format!("(?:{})", expand(part, parts))),
            false => source,
        }
    })
}

#[test]
fn every_regex_compiles() {
    for Rule { pattern, unless, keep, .. } in &RULES.file.rule {
        assert!(pattern.get().captures_len() > 1, "{} masks nothing", pattern.source);
        for regex in [pattern].into_iter().chain(unless).chain(keep) {
            assert!(!regex.get().as_str().contains("<<"), "{} names no part", regex.source);
        }
    }
}
