//! Folds a storm of like findings into a few events.

use std::collections::HashMap;
use std::time::Duration;

use crate::{Event, EventKind};

/// One event never stands for records further apart than this.
const SPAN: Duration = Duration::from_secs(10);
/// Findings that differ in one of these are joined to different things, so they stay apart.
const IDENTIFYING: [&str; 8] =
    ["server", "quoted", "peer", "region", "attempt", "container", "job", "shape"];
/// Past this many events of one rule in a batch, only the server still keeps them apart.
const MAX_DISTINCT: usize = 200;

/// Counts stay exact. Each folded event keeps the text of its first record, or of its worst.
pub fn fold_repeats(events: Vec<Event>) -> Vec<Event> {
    let mut folded: Vec<Event> = Vec::with_capacity(events.len());
    let mut latest: HashMap<_, usize> = HashMap::new();
    let mut distinct: HashMap<_, usize> = HashMap::new();
    for event in events {
        if matches!(event.kind, EventKind::Fact(_)) {
            folded.push(event);
            continue;
        }
        let distinct = distinct.entry(event.rule.clone()).or_default();
        let names = &IDENTIFYING[..if *distinct < MAX_DISTINCT { IDENTIFYING.len() } else { 2 }];
        let identity: Vec<&str> = names.iter().map(|n| event.fields.get(n).unwrap_or("")).collect();
        let key = (event.rule.clone(), event.kind, event.origin.clone(), identity.join("\n"));
        match latest.get(&key).map(|index| &mut folded[*index]).filter(|kept| is_near(kept, &event))
        {
            Some(kept) => {
                kept.count += event.count;
                kept.last = kept.last.max(event.last);
                kept.time = kept.time.min(event.time);
                if event.fields.number("value") > kept.fields.number("value") {
                    (kept.line, kept.fields, kept.text) = (event.line, event.fields, event.text);
                }
            }
            None => {
                *distinct += 1;
                latest.insert(key, folded.len());
                folded.push(event);
            }
        }
    }
    folded
}

fn is_near(kept: &Event, next: &Event) -> bool {
    match (kept.time, next.last) {
        (Some(first), Some(next)) => next.since(first).max(first.since(next)) <= SPAN,
        (first, next) => first == next,
    }
}
