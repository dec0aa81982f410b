//! Searches a chunk of log for the records that match rules. It keeps no state, so chunks can be
//! searched on several threads.

use std::ops::Range;

use crate::FactKind::{Placement, TaskPlaced, WorkBegan, WorkEnded};
use crate::catalogue::{Catalogue, Entry, Numbered};
use crate::layout::{Chunk, Stamp};
use crate::redact::{Redacted, clean};
use crate::search::{Found, Pattern, Start};
use crate::{Blames, EventKind, Fields, Severity, Signature, checks, excerpt, header, template};

/// The signature that stands for errors which no other rule knows.
pub const UNRECOGNISED: &str = "unrecognised-errors";
/// No capture is longer than this: a name cannot be, and a reason need not be.
const MAX_FIELD: usize = 300;

/// A chunk with the matches in it, for `Reader::take`.
pub struct Searched<'a> {
    pub chunk: Chunk<'a>,
    pub(crate) records: Vec<MatchedRecord>,
}

pub(crate) struct MatchedRecord {
    pub range: Range<usize>,
    pub stamp: Option<Stamp>,
    /// The most specific first.
    pub matches: Vec<Match>,
}

pub(crate) struct Match {
    pub rule: usize,
    pub kind: EventKind,
    pub fields: Fields,
    pub evidence: String,
}

/// A pattern to try on a record, and where its literal is if that is known.
type Candidate = (u32, Option<usize>);

/// One match of a signature's pattern. It has no severity if it is below the threshold.
struct Rated {
    range: Range<usize>,
    severity: Option<Severity>,
    fields: Fields,
}

impl Catalogue {
    pub fn search<'a>(&self, chunk: Chunk<'a>) -> Searched<'a> {
        let hits = self.prefilter.candidates(chunk.text());
        let (mut rest, mut floor, mut records) = (&hits[..], 0, Vec::new());
        while let Some((first_hit, _)) = rest.first() {
            let range = chunk.record_at(*first_hit, floor);
            let inside;
            (inside, rest) = rest.split_at(rest.iter().take_while(|hit| hit.0 < range.end).count());
            let mut candidates: Vec<Candidate> =
                inside.iter().map(|(at, pattern)| (*pattern, Some(at - range.start))).collect();
            candidates.sort_unstable();
            floor = range.end;
            records.extend(self.try_record(chunk.text(), range, &candidates));
        }
        Searched { chunk, records }
    }

    /// Tries every pattern on every record. It is slow and plainly right, so tests hold `search`
    /// to it.
    pub fn search_naively<'a>(&self, chunk: Chunk<'a>) -> Searched<'a> {
        let all: Vec<Candidate> = (0..self.patterns.len() as u32).map(|n| (n, None)).collect();
        let records = chunk
            .records()
            .filter_map(|range| self.try_record(chunk.text(), range, &all))
            .collect();
        Searched { chunk, records }
    }

    fn try_record(
        &self,
        text: &[u8],
        range: Range<usize>,
        candidates: &[Candidate],
    ) -> Option<MatchedRecord> {
        let (record, rules) = (&Redacted::new(&text[range.clone()]), &self.rules);
        let mut matches: Vec<Match> = Vec::new();
        for hits in candidates.chunk_by(|a, b| a.0 == b.0) {
            let numbered @ Numbered { rule, leads, .. } = self.patterns[hits[0].0 as usize];
            // A match that holds for every daemon leaves nothing for the rest of its group.
            let is_beaten = matches.iter().any(|earlier| {
                let winner = &rules[earlier.rule];
                earlier.rule == rule
                    || winner.exclusion_group == rules[rule].exclusion_group
                        && winner.daemons().is_empty()
                    || rules[rule].id == UNRECOGNISED
            });
            let start = match hits {
                [(_, Some(at))] if leads => Start::At(*at),
                [(_, Some(at)), ..] if leads => Start::From(*at),
                _ => Start::From(0),
            };
            if !is_beaten {
                matches.extend(self.try_pattern(record, numbered, start));
            }
        }
        (!matches.is_empty()).then(|| MatchedRecord {
            range,
            stamp: Stamp::of_first_line(record.raw()),
            matches,
        })
    }

    fn try_pattern(&self, record: &Redacted, numbered: Numbered, start: Start) -> Option<Match> {
        let rule = &self.rules[numbered.rule];
        let pattern = &rule.patterns[numbered.index];
        let found = pattern.find(record.raw(), start)?;
        if rule.is_anchored() && !header::begins_message(record.raw(), found.range().start) {
            return None;
        }
        if rule.unless.iter().any(|unless| unless.find(record.raw(), Start::From(0)).is_some()) {
            return None;
        }
        let (kind, fields, evidence) = match &rule.entry {
            Entry::Fact(fact) => {
                let evidence = fact.quote.then(|| excerpt::of(record, found.range()));
                // These fill healthy logs, and capture only the names of servers, regions and tasks.
                let are_names = rule.built_in
                    && matches!(fact.kind, Placement | WorkBegan | WorkEnded | TaskPlaced);
                let fields = capture(record, &found, &fact.set, |_| are_names);
                (EventKind::Fact(fact.kind), fields, evidence.unwrap_or_default())
            }
            Entry::Signature(signature) => {
                let mut worst = rate(record, &found, signature);
                if signature.measure.is_some() && matches!(start, Start::From(_)) {
                    worst = worst_from(worst, record, signature, pattern);
                }
                let Rated { range, severity, mut fields } = worst;
                let severity = severity?;
                let evidence = self.describe(record, signature, range, &mut fields)?;
                let severity = match signature.id == UNRECOGNISED {
                    true => template::describe(&evidence, &mut fields)?,
                    false => severity,
                };
                (EventKind::Finding(severity), fields, evidence)
            }
        };
        Some(Match { rule: numbered.rule, kind, fields, evidence })
    }

    /// A finding's evidence, whose fields are added to `fields`. None if it fails its check.
    fn describe(
        &self,
        record: &Redacted,
        signature: &Signature,
        at: Range<usize>,
        fields: &mut Fields,
    ) -> Option<String> {
        let better = match signature.check {
            Some(check) => checks::run(check, record.raw(), fields)?.evidence,
            None => None,
        };
        let evidence = match better {
            Some(evidence) => clean(evidence.as_bytes()),
            None => excerpt::of(record, at),
        };
        // Of like records, one that says why speaks for the rest.
        if template::innermost_exception(&evidence).is_some_and(|it| !self.is_uninformative(it)) {
            fields.set("has_cause", "yes");
        }
        self.common_fields.fill(&evidence, fields);
        // No list of wordings knows every way to name the other end of a call.
        let may_be_a_call = signature.blames == Some(Blames::Peer) || signature.id == UNRECOGNISED;
        if may_be_a_call
            && fields.get("peer").is_none()
            && let Some(address) = template::only_address(&evidence)
        {
            fields.set("peer", address);
        }
        Some(evidence)
    }
}

fn rate(record: &Redacted, found: &Found, signature: &Signature) -> Rated {
    // A mask that reaches too far must not change how bad a finding is, or whose.
    let is_measured = |name: &str| {
        signature.measure.iter().any(|m| m.capture == name || m.minus.as_deref() == Some(name))
    };
    let is_name = |name: &str| name == "server" || is_measured(name);
    let mut fields = capture(record, found, &signature.set, is_name);
    Rated { range: found.range(), severity: signature.rate(&mut fields), fields }
}

/// A GC log without timestamps puts many pauses in one record: the longest stands for it.
fn worst_from(first: Rated, record: &Redacted, signature: &Signature, pattern: &Pattern) -> Rated {
    let (mut from, mut worst) = (first.range.end, first);
    while let Some(found) = pattern.find(record.raw(), Start::From(from)) {
        from = found.range().end;
        let later = rate(record, &found, signature);
        if later.fields.number("value") > worst.fields.number("value") {
            worst = later;
        }
    }
    worst
}

/// `is_name` says which captures are known to be names or numbers.
fn capture(
    record: &Redacted,
    found: &Found,
    preset: &Fields,
    is_name: impl Fn(&str) -> bool,
) -> Fields {
    let mut fields = preset.clone();
    for (name, range) in found.named() {
        let value = if is_name(name) { record.name(range) } else { record.field(range) };
        fields.set(name, value[..value.floor_char_boundary(MAX_FIELD)].trim_ascii_end());
    }
    fields
}
