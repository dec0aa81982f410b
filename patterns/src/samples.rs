//! Runs each rule's own samples through the whole reader.

use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::catalogue::{Entry, Rule};
use crate::redact::{REDACTED, Redacted, redact};
use crate::{Catalogue, End, Event, EventKind, ReadOptions, Reader, Sample, Time};

#[derive(Debug, Default)]
pub struct SampleResults {
    pub rules: usize,
    pub samples: usize,
    /// What went wrong, each naming its file and rule.
    pub failures: Vec<String>,
}

impl Catalogue {
    /// Tests the rules that a user added or replaced; with `built_in`, all the others too.
    pub fn test_samples(self: &Arc<Self>, built_in: bool) -> SampleResults {
        let mut results = SampleResults::default();
        for rule in self.rules.iter().filter(|rule| built_in || !rule.built_in) {
            let (matches, rejects) = rule.samples();
            results.rules += 1;
            results.samples += matches.len() + rejects.len();
            results.failures.extend(rule.verify().err().map(|error| error.to_string()));
            let mut fail = |problem: String, text: &str| {
                results.failures.push(format!("{}: `{}` {problem}: {text}", rule.file, rule.id));
            };
            if matches.is_empty() && !rule.patterns.is_empty() {
                fail("has no sample".to_owned(), "add one under `matches`");
            }
            for sample in matches {
                if let Err(problem) = check(rule, sample, &self.events_in(sample.text())) {
                    fail(problem, sample.text());
                }
            }
            for text in rejects {
                if self.events_in(text).iter().any(|event| event.rule == rule.id) {
                    fail("matches what it must reject".to_owned(), text);
                }
            }
        }
        results
    }

    /// The events in a short text, from a file whose name tells nothing.
    pub fn events_in(self: &Arc<Self>, text: &str) -> Vec<Event> {
        let options = ReadOptions { zone: TimeZone::UTC, now: Time(1 << 41), host: None };
        let mut events = Vec::new();
        let mut reader = Reader::new(self.clone(), Path::new("sample"), options);
        reader.read(text.as_bytes(), End::Final, &mut events);
        events.retain(|event| event.kind != EventKind::Fact(crate::FactKind::LogAdvanced));
        events
    }
}

impl Rule {
    /// Those that it matches, and those that it rejects.
    pub(crate) fn sample_texts(&self) -> impl Iterator<Item = &str> {
        let (matches, rejects) = self.samples();
        matches.iter().map(Sample::text).chain(rejects.iter().map(String::as_str))
    }

    /// The samples that it must match, and those that it must not.
    pub fn samples(&self) -> (&[Sample], &[String]) {
        match &self.entry {
            Entry::Signature(signature) => (&signature.matches, &signature.rejects),
            Entry::Fact(fact) => (&fact.matches, &fact.rejects),
        }
    }
}

fn check(rule: &Rule, sample: &Sample, events: &[Event]) -> Result<(), String> {
    let Some(event) = events.iter().find(|event| event.rule == rule.id) else {
        let others: Vec<&str> = events.iter().map(|event| &*event.rule).collect();
        return Err(match others[..] {
            [] => "does not match".to_owned(),
            _ => format!("does not match, or loses to {}", others.join(", ")),
        });
    };
    let Sample::Expecting { severity, fields, .. } = sample else { return Ok(()) };
    if let (Some(wanted), EventKind::Finding(rated)) = (*severity, event.kind)
        && wanted != rated
    {
        return Err(format!("is {rated}, not {wanted}"));
    }
    // A sample gives its fields as they were logged, before redaction.
    let is_right = |given: &str, wanted: &str| {
        given == Redacted::new(wanted.as_bytes()).field(0..wanted.len())
            || given.contains(REDACTED) && !redact(sample.text()).contains(wanted)
    };
    let is_given = |name, wanted| event.fields.get(name).is_some_and(|got| is_right(got, wanted));
    match fields.iter().find(|(name, value)| !is_given(name, value)) {
        Some((name, value)) => {
            Err(format!("gives {name} = {:?}, not {value:?}", event.fields.get(name).unwrap_or("")))
        }
        None => Ok(()),
    }
}
