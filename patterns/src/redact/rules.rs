//! Finds secrets and users' data by the rules in `redaction.toml`, which explains their keys.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex_automata::Input;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::Deserialize;

use super::REDACTED;
use crate::layout;
use crate::region::MaskedKey;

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
    unhinted: Vec<usize>,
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
    let unhinted = (0..file.rule.len()).filter(|rule| file.rule[*rule].hints.is_empty()).collect();
    let hints = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .kind(Some(AhoCorasickKind::DFA))
        .build(hints);
    Rules { hints: hints.expect("few and short hints"), hinted, unhinted, file }
});

/// What must be masked, in no order. Ranges may overlap.
pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let Rules { file, hints, hinted, unhinted } = &*RULES;
    let (mut called, mut found) = (vec![false; file.rule.len()], Vec::new());
    // Stack frames are most of a long record, and hold only the names of code.
    for (start, line) in layout::lines(text).filter(|(_, line)| !is_frame(line)) {
        if hints.is_match(line) {
            let rules = hints.find_overlapping_iter(line).flat_map(|hint| &hinted[hint.pattern()]);
            rules.for_each(|rule| called[*rule] = true);
        }
        unhinted.iter().for_each(|rule| file.rule[*rule].find(line, start, &mut found));
    }
    for (rule, _) in file.rule.iter().zip(called).filter(|(_, is_called)| *is_called) {
        rule.find(text, 0, &mut found);
    }
    found
}

fn is_frame(line: &[u8]) -> bool {
    let Some(call) = line.strip_prefix(b"\tat ") else { return false };
    call.ends_with(b")") && memchr::memchr3(b' ', b'=', b'"', call).is_none()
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
        let mut groups = pattern.create_captures();
        for _ in 0..MAX_MATCHES {
            pattern.search_captures(&Input::new(text).range(from..), &mut groups);
            let Some(whole) = groups.get_match() else { return };
            // What ended a value, or a value that is kept, may hold the name of the next secret.
            from = whole.end();
            for value in groups.iter().skip(1).flatten() {
                let is_kept = value.is_empty()
                    || holds(&self.unless, &text[whole.range()])
                    || holds(&self.keep, &text[value]);
                from = if is_kept { value.start } else { value.end };
                if !is_kept && !is_placeholder(&text[value]) {
                    found.push(offset + value.start..offset + value.end);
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
        || MaskedKey::parse(value).is_some()
}

impl LazyRegex {
    fn get(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            let syntax =
                syntax::Config::new().unicode(false).utf8(false).multi_line(true).crlf(true);
            // An agent keeps these for good, so they do without the engines that take most memory.
            let engines = Regex::config().auto_prefilter(false).onepass(false).backtrack(false);
            Regex::builder()
                .syntax(syntax)
                .configure(engines.utf8_empty(false).hybrid_cache_capacity(128 << 10))
                .build(&expand(&self.source, &RULES.file.parts))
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
            let source = expand(&regex.source, &RULES.file.parts);
            assert!(regex.get().pattern_len() == 1 && !source.contains("<<"), "{source}");
        }
    }
}
