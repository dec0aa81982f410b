//! Searches a piece of log for the records that match rules. It keeps no state, so pieces can be
//! searched on several threads.

use std::ops::Range;

use crate::catalogue::{Catalogue, Entry, Numbered, Rule};
use crate::layout::{self, Piece};
use crate::search::{Found, Start};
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

/// A pattern to try on a record, and where its first literal is if that is known.
type Candidate = (u32, Option<usize>);

impl Catalogue {
    pub fn search<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        let hits = self.sieve.candidates(&piece.text);
        let (mut rest, mut floor) = (&hits[..], 0);
        let (records, line_breaks) = self.confirm(&piece.text, |candidates| {
            let range = piece.record_at(rest.first()?.0, floor);
            let inside;
            (inside, rest) = rest.split_at(rest.iter().take_while(|hit| hit.0 < range.end).count());
            candidates
                .extend(inside.iter().map(|(at, pattern)| (*pattern, Some(at - range.start))));
            floor = range.end;
            Some(range)
        });
        Searched { piece, records, line_breaks }
    }

    /// Tries every pattern on every record. It is slow and plainly right, so tests hold `search`
    /// to it.
    pub fn search_naively<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        let mut ranges = piece.records().collect::<Vec<_>>().into_iter();
        let (records, line_breaks) = self.confirm(&piece.text, |candidates| {
            candidates.extend((0..self.patterns.len() as u32).map(|pattern| (pattern, None)));
            ranges.next()
        });
        Searched { piece, records, line_breaks }
    }

    /// `next` gives a record, and fills in its candidates.
    fn confirm(
        &self,
        text: &[u8],
        mut next: impl FnMut(&mut Vec<Candidate>) -> Option<Range<usize>>,
    ) -> (Vec<MatchedRecord>, u64) {
        let line_breaks = |text: &[u8]| memchr::memchr_iter(b'\n', text).count() as u64;
        let (mut records, mut lines_before, mut counted) = (Vec::new(), 0, 0);
        let mut candidates = Vec::new();
        while let Some(range) = next(&mut candidates) {
            candidates.sort_unstable();
            let matches = self.match_record(&text[range.clone()], &candidates);
            candidates.clear();
            if !matches.is_empty() {
                lines_before += line_breaks(&text[counted..range.start]);
                counted = range.start;
                records.push(MatchedRecord { range, lines_before, matches });
            }
        }
        (records, lines_before + line_breaks(&text[counted..]))
    }

    fn match_record(&self, record: &[u8], candidates: &[Candidate]) -> Vec<Match> {
        let mut matches: Vec<Match> = Vec::new();
        for hits in candidates.chunk_by(|a, b| a.0 == b.0) {
            let Numbered { rule, index, leads } = self.patterns[hits[0].0 as usize];
            // A match that holds for every daemon leaves nothing for its rivals.
            let is_beaten = matches.iter().any(|earlier| {
                let winner = &self.rules[earlier.rule];
                earlier.rule == rule
                    || winner.daemons().is_empty() && winner.rivals(&self.rules[rule])
            });
            if is_beaten || !matches.is_empty() && &*self.rules[rule].id == UNRECOGNISED {
                continue;
            }
            let start = match hits {
                [(_, Some(at))] if leads => Start::At(*at),
                [(_, Some(at)), ..] if leads => Start::From(*at),
                _ => Start::From(0),
            };
            matches.extend(self.match_pattern(record, rule, index, start));
        }
        matches
    }

    fn match_pattern(
        &self,
        record: &[u8],
        rule_index: usize,
        index: usize,
        start: Start,
    ) -> Option<Match> {
        let rule = &self.rules[rule_index];
        let pattern = &rule.patterns[index];
        let mut found = pattern.find(record, start)?;
        if rule.unless.iter().any(|pattern| pattern.is_match(record)) {
            return None;
        }
        let signature = match &rule.entry {
            Entry::Signature(signature) => signature,
            Entry::Fact(fact) => {
                return Some(Match {
                    rule: rule_index,
                    kind: EventKind::Fact(fact.kind),
                    fields: fields_of(record, &found, &fact.set),
                    text: if fact.quote {
                        excerpt::of(record, found.range())
                    } else {
                        String::new()
                    },
                });
            }
        };
        let mut fields = fields_of(record, &found, &signature.set);
        let mut severity = signature.rate(&mut fields);
        // A GC log without timestamps puts many pauses in one record: the longest stands for it.
        let may_repeat = signature.measure.is_some() && matches!(start, Start::From(_));
        let mut from = found.range().end;
        while may_repeat && let Some(later) = pattern.find(record, Start::From(from)) {
            from = later.range().end;
            let mut later_fields = fields_of(record, &later, &signature.set);
            let later_severity = signature.rate(&mut later_fields);
            if later_fields.number("value") > fields.number("value") {
                (found, fields, severity) = (later, later_fields, later_severity);
            }
        }
        let severity = severity?;
        let evidence = match signature.check {
            Some(check) => checks::run(check, record, &mut fields)?.evidence,
            None => None,
        };
        let text = match evidence {
            Some(evidence) => clean(evidence.as_bytes()),
            None => excerpt::of(record, found.range()),
        };
        if signature.id == UNRECOGNISED {
            layout::level(layout::first_line(record)).filter(|l| ["ERROR", "FATAL"].contains(l))?;
            fields.set("shape", excerpt::shape(&text));
        }
        self.common_fields.fill(&text, &mut fields);
        Some(Match { rule: rule_index, kind: EventKind::Finding(severity), fields, text })
    }
}

fn fields_of(record: &[u8], found: &Found, preset: &Fields) -> Fields {
    let mut fields = preset.with_room();
    for (name, range) in found.named() {
        let value = &record[range.start..range.end.min(range.start + MAX_FIELD)];
        // A name or a number has nothing to clean.
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b','..=b'.' | b'_');
        match str::from_utf8(value) {
            Ok(text) if text.bytes().fold(true, |all, byte| all & is_name(byte)) => {
                fields.set(name, text)
            }
            _ => fields.set(name, clean(value)),
        }
    }
    fields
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
