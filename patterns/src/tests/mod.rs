//! Tests of the crate as a whole.

mod catalogue;
mod equivalence;
mod forms;
mod records;
mod sources;
mod structured;
mod times;
mod walks;

use std::path::Path;

use jiff::tz::TimeZone;

use crate::{Catalogue, End, Event, EventKind, FactKind, ReadOptions, Reader};

const LOG_NAME: &str = "hbase-ops-regionserver-db7.example.com.log";

fn reader_in(zone: TimeZone, now: &str, name: &str) -> Reader {
    let options = ReadOptions { zone, now: now.parse().unwrap(), host: None };
    Reader::new(Catalogue::builtin(), Path::new(name), options)
}

fn reader(name: &str) -> Reader {
    reader_in(TimeZone::UTC, "2024-06-01T00:00:00Z", name)
}

/// Gives `text` to the reader in steps of the sizes that `step` chooses, as a tailer would.
fn read_in_steps(
    mut reader: Reader,
    text: &[u8],
    end: End,
    mut step: impl FnMut() -> usize,
) -> Vec<Event> {
    let (mut events, mut taken, mut shown) = (Vec::new(), 0, 0_usize);
    while shown < text.len() {
        shown = text.len().min(shown.saturating_add(step()));
        taken += reader.read(&text[taken..shown], end, &mut events);
    }
    reader.read(&text[taken..], End::Final, &mut events);
    events.retain(|event| event.kind != EventKind::Fact(FactKind::LogAdvanced));
    events
}

fn read_with(reader: Reader, text: impl AsRef<[u8]>) -> Vec<Event> {
    read_in_steps(reader, text.as_ref(), End::More, || usize::MAX)
}

fn read(text: impl AsRef<[u8]>) -> Vec<Event> {
    read_with(reader(LOG_NAME), text)
}

/// The rule and line of each finding.
fn found(events: &[Event]) -> Vec<(&str, u64)> {
    let findings = events.iter().filter(|event| matches!(event.kind, EventKind::Finding(_)));
    findings.map(|event| (&*event.rule, event.line)).collect()
}
