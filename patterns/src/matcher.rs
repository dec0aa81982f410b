//! Searches a piece of log for the records that match rules. It keeps no state, so pieces can be
//! searched on several threads.

use std::ops::Range;

use crate::catalogue::{Catalogue, Entry, Rule};
use crate::layout::{self, Piece};
use crate::{EventKind, Fields, checks, clean, excerpt};

/// The signature that stands for errors which no other rule knows.
pub const UNRECOGNISED: &str = "unrecognised-errors";
/// No capture is longer than this: a name cannot be, and a reason need not be.
const MAX_FIELD: usize = 300;

/// A piece with the matches in it, for `Reader::take`.
#[derive(Debug)]
pub struct Searched<'a> {
    pub(crate) piece: Piece<'a>,
    pub(crate) records: Vec<MatchedRecord>,
    pub(crate) line_breaks: u64,
}

#[derive(Debug)]
pub(crate) struct MatchedRecord {
    pub range: Range<usize>,
    pub lines_before: u64,
    /// The most specific first.
    pub matches: Vec<Match>,
}

#[derive(Debug)]
pub(crate) struct Match {
    pub rule: usize,
    pub kind: EventKind,
    pub fields: Fields,
    pub text: String,
}

impl Catalogue {
    pub fn search<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        let candidates = self.sieve.candidates(&piece.text);
        let (mut rest, mut floor) = (&candidates[..], 0);
        let records = std::iter::from_fn(|| {
            let range = piece.record_at(rest.first()?.0, floor);
            let inside;
            (inside, rest) = rest.split_at(rest.iter().take_while(|hit| hit.0 < range.end).count());
            floor = range.end;
            Some((range, inside.iter().map(|(_, pattern)| *pattern).collect()))
        });
        let (records, line_breaks) = self.confirm(&piece.text, records);
        Searched { piece, records, line_breaks }
    }

    /// Tries every pattern on every record. It is slow and plainly right, so tests hold `search`
    /// to it.
    pub fn search_naively<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        let records =
            piece.records().map(|range| (range, (0..self.patterns.len() as u32).collect()));
        let (records, line_breaks) = self.confirm(&piece.text, records);
        Searched { piece, records, line_breaks }
    }

    fn confirm(
        &self,
        text: &[u8],
        candidates: impl Iterator<Item = (Range<usize>, Vec<u32>)>,
    ) -> (Vec<MatchedRecord>, u64) {
        let line_breaks = |text: &[u8]| memchr::memchr_iter(b'\n', text).count() as u64;
        let (mut records, mut lines_before, mut counted) = (Vec::new(), 0, 0);
        for (range, patterns) in candidates {
            let matches = self.match_record(&text[range.clone()], patterns);
            if !matches.is_empty() {
                lines_before += line_breaks(&text[counted..range.start]);
                counted = range.start;
                records.push(MatchedRecord { range, lines_before, matches });
            }
        }
        (records, lines_before + line_breaks(&text[counted..]))
    }

    fn match_record(&self, record: &[u8], mut patterns: Vec<u32>) -> Vec<Match> {
        let rule_of = |pattern: u32| &self.rules[self.patterns[pattern as usize].0];
        let priority = |rule: &Rule| rule.signature().map_or(0, |signature| signature.priority);
        patterns
            .sort_unstable_by_key(|pattern| (-i64::from(priority(rule_of(*pattern))), *pattern));
        patterns.dedup();
        let mut matches: Vec<Match> = Vec::new();
        for pattern in patterns {
            let (rule, index) = self.patterns[pattern as usize];
            // A match that holds for every daemon leaves nothing for its rivals.
            let is_beaten = matches.iter().any(|earlier| {
                let winner = &self.rules[earlier.rule];
                earlier.rule == rule
                    || winner.daemons().is_empty() && winner.rivals(&self.rules[rule])
            });
            if !is_beaten && let Some(found) = self.match_pattern(record, rule, index) {
                matches.push(found);
            }
        }
        if matches.len() > 1 {
            matches.retain(|found| &*self.rules[found.rule].id != UNRECOGNISED);
        }
        matches
    }

    fn match_pattern(&self, record: &[u8], rule_index: usize, index: usize) -> Option<Match> {
        let rule = &self.rules[rule_index];
        let regex = rule.patterns[index].regex()?;
        let mut occurrences = regex.captures_iter(record);
        let mut captures = occurrences.next()?;
        if rule.unless.iter().any(|pattern| pattern.is_match(record)) {
            return None;
        }
        let fields_of = |captures: &regex::bytes::Captures, mut fields: Fields| {
            for (name, value) in regex.capture_names().zip(captures.iter()) {
                if let (Some(name), Some(value)) = (name, value) {
                    fields.set(name, clean(&value.as_bytes()[..value.len().min(MAX_FIELD)]));
                }
            }
            fields
        };
        let signature = match &rule.entry {
            Entry::Signature(signature) => signature,
            Entry::Fact(fact) => {
                let range = captures.get_match().range();
                return Some(Match {
                    rule: rule_index,
                    kind: EventKind::Fact(fact.kind),
                    fields: fields_of(&captures, fact.set.clone()),
                    text: if fact.quote { excerpt::of(record, range) } else { String::new() },
                });
            }
        };
        let mut fields = fields_of(&captures, signature.set.clone());
        let mut severity = signature.rate(&mut fields);
        // A GC log without timestamps puts many pauses in one record: the longest stands for it.
        for later in occurrences.take_while(|_| signature.measure.is_some()) {
            let mut later_fields = fields_of(&later, signature.set.clone());
            let later_severity = signature.rate(&mut later_fields);
            if later_fields.number("value") > fields.number("value") {
                (captures, fields, severity) = (later, later_fields, later_severity);
            }
        }
        let severity = severity?;
        let evidence = match signature.check {
            Some(check) => checks::run(check, record, &mut fields)?.evidence,
            None => None,
        };
        let text = match evidence {
            Some(evidence) => clean(evidence.as_bytes()),
            None => excerpt::of(record, captures.get_match().range()),
        };
        if signature.id == UNRECOGNISED {
            layout::level(layout::first_line(record)).filter(|l| ["ERROR", "FATAL"].contains(l))?;
            fields.set("shape", excerpt::shape(&text));
        }
        self.add_common_fields(&text, &mut fields);
        Some(Match { rule: rule_index, kind: EventKind::Finding(severity), fields, text })
    }

    fn add_common_fields(&self, text: &str, fields: &mut Fields) {
        for (name, patterns) in &self.common_fields {
            if fields.get(name).is_none()
                && let Some(value) = patterns
                    .iter()
                    .find_map(|pattern| pattern.regex()?.captures(text.as_bytes())?.get(1))
            {
                fields.set(name, String::from_utf8_lossy(value.as_bytes()));
            }
        }
    }
}

impl Rule {
    pub fn daemons(&self) -> &[crate::Daemon] {
        match &self.entry {
            Entry::Signature(signature) => &signature.daemons,
            Entry::Fact(fact) => &fact.daemons,
        }
    }

    /// A record counts once in a family, and once for a kind of fact.
    pub fn rivals(&self, other: &Rule) -> bool {
        match (&self.entry, &other.entry) {
            (Entry::Signature(a), Entry::Signature(b)) => a.family == b.family,
            (Entry::Fact(a), Entry::Fact(b)) => a.kind == b.kind,
            _ => false,
        }
    }
}
