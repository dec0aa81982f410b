//! Searches a piece of log for the records that match rules. It keeps no state, so pieces can be
//! searched on several threads.

use std::ops::Range;

use crate::catalogue::{Catalogue, Entry, Numbered};
use crate::fields::{Shelf, Shelved};
use crate::layout::{self, Piece, Stamp};
use crate::redact::{cleaned, cleaned_name};
use crate::search::{Found, Pattern, Start};
use crate::{EventKind, Fields, Severity, Signature, checks, excerpt};

/// The signature that stands for errors which no other rule knows.
pub const UNRECOGNISED: &str = "unrecognised-errors";
/// No capture is longer than this: a name cannot be, and a reason need not be.
const MAX_FIELD: usize = 300;

/// A piece with the matches in it, for `Reader::take`.
pub struct Searched<'a> {
    pub piece: Piece<'a>,
    pub(crate) records: Vec<MatchedRecord>,
    pub(crate) matches: Vec<Match>,
    pub(crate) shelf: Shelf,
    pub(crate) line_breaks: u64,
}

pub(crate) struct MatchedRecord {
    pub range: Range<usize>,
    pub lines_before: u64,
    pub stamp: Option<Stamp>,
    /// Its part of `Searched::matches`, the most specific first.
    pub matches: Range<usize>,
}

pub(crate) struct Match {
    pub rule: usize,
    pub kind: EventKind,
    pub details: Shelved,
}

/// A pattern to try on a record, and where its literal is if that is known.
type Candidate = (u32, Option<usize>);

impl Catalogue {
    pub fn search<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        let hits = self.sieve.candidates(piece.text());
        let mut search = Search::new(self, hits.len());
        let (mut rest, mut floor, mut candidates) = (&hits[..], 0, Vec::new());
        while let Some((first_hit, _)) = rest.first() {
            let range = piece.record_at(*first_hit, floor);
            let inside;
            (inside, rest) = rest.split_at(rest.iter().take_while(|hit| hit.0 < range.end).count());
            candidates.clear();
            candidates
                .extend(inside.iter().map(|(at, pattern)| (*pattern, Some(at - range.start))));
            candidates.sort_unstable();
            floor = range.end;
            search.try_record(piece.text(), range, &candidates);
        }
        search.finish(piece)
    }

    /// Gives every pattern and every record to the regex crate. It is slow and plainly right, so
    /// tests hold `search` to it.
    pub fn search_naively<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        let mut search = Search { is_naive: true, ..Search::new(self, 0) };
        let all: Vec<Candidate> = (0..self.patterns.len() as u32).map(|n| (n, None)).collect();
        piece.records().for_each(|range| search.try_record(piece.text(), range, &all));
        search.finish(piece)
    }
}

struct Search<'c> {
    catalogue: &'c Catalogue,
    is_naive: bool,
    records: Vec<MatchedRecord>,
    matches: Vec<Match>,
    shelf: Shelf,
    /// Those of the match in hand.
    fields: Fields,
    evidence: String,
}

impl<'c> Search<'c> {
    fn new(catalogue: &'c Catalogue, hits: usize) -> Search<'c> {
        // Few hits are in vain, unless one record is full of them.
        let hits = hits.min(4096);
        Search {
            catalogue,
            is_naive: false,
            records: Vec::with_capacity(hits),
            matches: Vec::with_capacity(hits),
            shelf: Shelf::with_room_for(hits / 2),
            fields: Fields::default(),
            evidence: String::new(),
        }
    }

    fn finish(self, piece: Piece) -> Searched {
        let line_breaks = self.line_breaks_before(piece.text(), piece.text().len());
        let Search { records, matches, shelf, .. } = self;
        Searched { piece, records, matches, shelf, line_breaks }
    }

    fn line_breaks_before(&self, text: &[u8], at: usize) -> u64 {
        let last = self.records.last();
        let (from, known) = last.map_or((0, 0), |last| (last.range.start, last.lines_before));
        known + layout::line_breaks(&text[from..at])
    }

    fn try_record(&mut self, text: &[u8], range: Range<usize>, candidates: &[Candidate]) {
        let (record, first) = (&text[range.clone()], self.matches.len());
        let Catalogue { rules, patterns, .. } = self.catalogue;
        for hits in candidates.chunk_by(|a, b| a.0 == b.0) {
            let Numbered { rule, index, leads } = patterns[hits[0].0 as usize];
            // A match that holds for every daemon leaves nothing for its rivals.
            let is_beaten = self.matches[first..].iter().any(|earlier| {
                let winner = &rules[earlier.rule];
                earlier.rule == rule
                    || winner.rivalry == rules[rule].rivalry && winner.daemons().is_empty()
                    || &*rules[rule].id == UNRECOGNISED
            });
            let start = match hits {
                [(_, Some(at))] if leads => Start::At(*at),
                [(_, Some(at)), ..] if leads => Start::From(*at),
                _ => Start::From(0),
            };
            if !is_beaten && let Some(kind) = self.try_pattern(record, rule, index, start) {
                let details = self.shelf.put(&self.fields, &self.evidence);
                self.matches.push(Match { rule, kind, details });
            }
        }
        if self.matches.len() > first {
            self.records.push(MatchedRecord {
                lines_before: self.line_breaks_before(text, range.start),
                range,
                stamp: Stamp::of_first_line(record),
                matches: first..self.matches.len(),
            });
        }
    }

    #[inline]
    fn find(&self, pattern: &'c Pattern, record: &[u8], start: Start) -> Option<Found<'c>> {
        match self.is_naive {
            true => pattern.find_by_regex(record, start),
            false => pattern.find(record, start),
        }
    }

    /// A match leaves its fields and evidence in `self`.
    fn try_pattern(
        &mut self,
        record: &[u8],
        rule: usize,
        index: usize,
        start: Start,
    ) -> Option<EventKind> {
        let rule = &self.catalogue.rules[rule];
        let pattern = &rule.patterns[index];
        let found = self.find(pattern, record, start)?;
        if rule.unless.iter().any(|unless| self.find(unless, record, Start::From(0)).is_some()) {
            return None;
        }
        self.evidence.clear();
        match &rule.entry {
            Entry::Fact(fact) => {
                capture(record, &found, &fact.set, &mut self.fields);
                if fact.quote {
                    excerpt::write(record, found.range(), &mut self.evidence);
                }
                Some(EventKind::Fact(fact.kind))
            }
            Entry::Signature(signature) => {
                capture(record, &found, &signature.set, &mut self.fields);
                let mut worst = (found.range(), signature.rate(&mut self.fields));
                if signature.measure.is_some() && matches!(start, Start::From(_)) {
                    self.find_worse(record, signature, pattern, &mut worst);
                }
                let severity = worst.1?;
                self.describe(record, signature, worst.0)?;
                Some(EventKind::Finding(severity))
            }
        }
    }

    /// A GC log without timestamps puts many pauses in one record: the longest stands for it.
    fn find_worse(
        &mut self,
        record: &[u8],
        signature: &Signature,
        pattern: &'c Pattern,
        worst: &mut (Range<usize>, Option<Severity>),
    ) {
        let (mut from, mut fields) = (worst.0.end, Fields::default());
        while let Some(later) = self.find(pattern, record, Start::From(from)) {
            from = later.range().end;
            capture(record, &later, &signature.set, &mut fields);
            let severity = signature.rate(&mut fields);
            if fields.number("value") > self.fields.number("value") {
                self.fields.reset_to(&fields);
                *worst = (later.range(), severity);
            }
        }
    }

    /// Adds a finding's evidence, and the fields that it holds. None if it fails a last test.
    fn describe(&mut self, record: &[u8], signature: &Signature, at: Range<usize>) -> Option<()> {
        let is_unknown = signature.id == UNRECOGNISED;
        if is_unknown {
            layout::level(layout::first_line(record)).filter(|l| ["ERROR", "FATAL"].contains(l))?;
        }
        let better = match signature.check {
            Some(check) => checks::run(check, record, &mut self.fields)?.evidence,
            None => None,
        };
        match better {
            Some(evidence) => self.evidence.push_str(&cleaned(evidence.as_bytes())),
            None => excerpt::write(record, at, &mut self.evidence),
        }
        if is_unknown {
            self.fields.set("shape", excerpt::shape(&self.evidence));
        }
        self.catalogue.common_fields.fill(&self.evidence, &mut self.fields);
        Some(())
    }
}

fn capture(record: &[u8], found: &Found, preset: &Fields, fields: &mut Fields) {
    fields.reset_to(preset);
    for (name, range) in found.named() {
        let value = &record[range.start..range.end.min(range.start + MAX_FIELD)];
        fields.set(name, cleaned_name(value));
    }
}
