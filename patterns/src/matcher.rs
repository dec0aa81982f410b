//! Searches a piece of log for the records that match rules. It keeps no state, so pieces can be
//! searched on several threads.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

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
/// How many distinct findings a troubled piece tends to have.
const USUAL_FINDINGS: usize = 200;

/// A piece with the matches in it, for `Reader::take`.
pub struct Searched<'a> {
    pub piece: Piece<'a>,
    pub found: Matches,
}

#[derive(Default)]
pub struct Matches {
    pub(crate) records: Vec<MatchedRecord>,
    pub(crate) matches: Vec<Match>,
    pub(crate) shelf: Shelf,
}

pub(crate) struct MatchedRecord {
    pub range: Range<usize>,
    pub stamp: Option<Stamp>,
    /// Its part of `Matches::matches`, the most specific first.
    pub matches: Range<usize>,
}

pub(crate) struct Match {
    pub rule: usize,
    pub kind: EventKind,
    pub details: Shelved,
}

/// A pattern to try on a record, and where its literal is if that is known.
type Candidate = (u32, Option<usize>);

/// A pattern's number, where it matched, and the record after its timestamp.
type Repeat<'t> = (u32, usize, &'t [u8]);

impl Matches {
    fn clear(&mut self) {
        self.records.clear();
        self.matches.clear();
        self.shelf.clear();
    }
}

impl Catalogue {
    pub fn search<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        self.search_reusing(piece, Matches::default())
    }

    /// As `search`, in the memory of an earlier one.
    pub fn search_reusing<'a>(&self, piece: Piece<'a>, spare: Matches) -> Searched<'a> {
        let hits = self.sieve.candidates(piece.text());
        let mut search = Search::new(self, spare);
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
        Searched { found: search.so_far, piece }
    }

    /// Gives every pattern and every record to the regex crate. It is slow and plainly right, so
    /// tests hold `search` to it.
    pub fn search_naively<'a>(&self, piece: Piece<'a>) -> Searched<'a> {
        let mut search = Search { is_naive: true, ..Search::new(self, Matches::default()) };
        let all: Vec<Candidate> = (0..self.patterns.len() as u32).map(|n| (n, None)).collect();
        piece.records().for_each(|range| search.try_record(piece.text(), range, &all));
        Searched { found: search.so_far, piece }
    }
}

struct Search<'c, 't> {
    catalogue: &'c Catalogue,
    is_naive: bool,
    so_far: Matches,
    /// A storm is mostly a few records, over and over, and each need be described only once.
    first_of: HashMap<Repeat<'t>, usize>,
    /// Those of the match in hand.
    fields: Fields,
    evidence: String,
}

impl<'c, 't> Search<'c, 't> {
    fn new(catalogue: &'c Catalogue, mut spare: Matches) -> Self {
        spare.clear();
        Search {
            catalogue,
            is_naive: false,
            so_far: spare,
            first_of: HashMap::with_capacity(USUAL_FINDINGS),
            fields: Fields::default(),
            evidence: String::new(),
        }
    }

    fn try_record(&mut self, text: &'t [u8], range: Range<usize>, candidates: &[Candidate]) {
        let (record, first) = (&text[range.clone()], self.so_far.matches.len());
        let Catalogue { rules, patterns, .. } = self.catalogue;
        for hits in candidates.chunk_by(|a, b| a.0 == b.0) {
            let Numbered { rule, leads, .. } = patterns[hits[0].0 as usize];
            // A match that holds for every daemon leaves nothing for its rivals.
            let is_beaten = self.so_far.matches[first..].iter().any(|earlier| {
                let winner = &rules[earlier.rule];
                earlier.rule == rule
                    || winner.rivalry == rules[rule].rivalry && winner.daemons().is_empty()
                    || rules[rule].id == UNRECOGNISED
            });
            let start = match hits {
                [(_, Some(at))] if leads => Start::At(*at),
                [(_, Some(at)), ..] if leads => Start::From(*at),
                _ => Start::From(0),
            };
            if !is_beaten && let Some((kind, details)) = self.try_pattern(record, hits[0].0, start)
            {
                self.so_far.matches.push(Match { rule, kind, details });
            }
        }
        if self.so_far.matches.len() > first {
            self.so_far.records.push(MatchedRecord {
                range,
                stamp: Stamp::of_first_line(record),
                matches: first..self.so_far.matches.len(),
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

    fn try_pattern(
        &mut self,
        record: &'t [u8],
        number: u32,
        start: Start,
    ) -> Option<(EventKind, Shelved)> {
        let Numbered { rule, index, .. } = self.catalogue.patterns[number as usize];
        let rule = &self.catalogue.rules[rule];
        let pattern = &rule.patterns[index];
        let found = self.find(pattern, record, start)?;
        if rule.unless.iter().any(|unless| self.find(unless, record, Start::From(0)).is_some()) {
            return None;
        }
        self.evidence.clear();
        let signature = match &rule.entry {
            Entry::Signature(signature) => signature,
            Entry::Fact(fact) => {
                capture(record, &found, &fact.set, &mut self.fields);
                if fact.quote {
                    excerpt::write(record, found.range(), &mut self.evidence);
                }
                return Some((
                    EventKind::Fact(fact.kind),
                    self.so_far.shelf.put(&self.fields, &self.evidence),
                ));
            }
        };
        if signature.id == UNRECOGNISED {
            layout::level(layout::first_line(record)).filter(|l| ["ERROR", "FATAL"].contains(l))?;
        }
        let at = found.range().start;
        let may_repeat =
            |stamp: &&str| stamp.len() < at && signature.check.is_none() && !self.is_naive;
        let stamp = layout::usual_stamp(record).filter(may_repeat);
        let repeat = stamp.map(|stamp| (number, at, &record[stamp.len()..]));
        if let Some(first) = repeat.and_then(|repeat| self.first_of.get(&repeat)) {
            let Match { kind, details, .. } = &self.so_far.matches[*first];
            return Some((*kind, self.so_far.shelf.put_again(details, stamp?)));
        }
        capture(record, &found, &signature.set, &mut self.fields);
        let mut worst = (found.range(), signature.rate(&mut self.fields));
        if signature.measure.is_some() && matches!(start, Start::From(_)) {
            self.find_worse(record, signature, pattern, &mut worst);
        }
        let severity = worst.1?;
        self.describe(record, signature, worst.0)?;
        self.first_of.extend(repeat.map(|repeat| (repeat, self.so_far.matches.len())));
        Some((EventKind::Finding(severity), self.so_far.shelf.put(&self.fields, &self.evidence)))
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
        let better = match signature.check {
            Some(check) => checks::run(check, record, &mut self.fields)?.evidence,
            None => None,
        };
        match better {
            Some(evidence) => self.evidence.push_str(&cleaned(evidence.as_bytes())),
            None => excerpt::write(record, at, &mut self.evidence),
        }
        if signature.id == UNRECOGNISED {
            self.fields.set("shape", excerpt::shape(&self.evidence));
        }
        let stamp = layout::usual_stamp(self.evidence.as_bytes()).map_or(0, str::len);
        self.catalogue.common_fields.fill(&self.evidence[stamp..], &mut self.fields);
        Some(())
    }
}

fn capture(record: &[u8], found: &Found, preset: &Fields, fields: &mut Fields) {
    fields.reset_to(preset);
    for (name, range) in found.named() {
        let value = &record[range.start..range.end.min(range.start + MAX_FIELD)];
        fields.set(name, cleaned_name(value.trim_ascii_end()));
    }
}
