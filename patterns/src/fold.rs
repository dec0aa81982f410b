//! Folds a storm of like findings into a few events.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::{Event, EventKind, FactKind, template};

/// One event never stands for records further apart than this.
const SPAN: Duration = Duration::from_secs(10);
/// Past this many events of one rule in a batch, only the server and the template still keep
/// them apart. Past as many templates, new ones are told apart only by logger and exception.
const MAX_DISTINCT: usize = 200;

/// Counts stay exact. Each folded event keeps the text of its first record, or of its worst.
pub fn fold_repeats(events: Vec<Event>) -> Vec<Event> {
    let mut folded = Folded::default();
    events.into_iter().for_each(|event| folded.add(event));
    folded.events
}

#[derive(Default)]
struct Folded {
    events: Vec<Event>,
    /// The latest event with each hash of what makes findings alike.
    latest: HashMap<u64, usize>,
    /// How many events there are with each hash of a rule.
    distinct: HashMap<u64, usize>,
    /// The hashes of the first templates.
    shapes: HashSet<u64>,
}

impl Folded {
    fn add(&mut self, mut event: Event) {
        match event.kind {
            // It has done its work, by keeping its record from being an unknown one.
            EventKind::Fact(FactKind::Harmless) => return,
            EventKind::Fact(_) => return self.events.push(event),
            EventKind::Finding(_) => {}
        }
        let rule = self.distinct.hasher().hash_one(&event.rule);
        let distinct = self.distinct.entry(rule).or_default();
        let is_crowded = *distinct >= MAX_DISTINCT;
        if let Some(shape) = event.fields.get("shape") {
            let hash = self.shapes.hasher().hash_one(shape);
            if self.shapes.len() < MAX_DISTINCT {
                self.shapes.insert(hash);
            } else if !self.shapes.contains(&hash) {
                event.fields.set("shape", template::without_words(shape));
            }
        }
        let names = identity(&event, is_crowded);
        let hash = self.latest.hasher().hash_one((rule, event.kind, &event.origin.stream, names));
        let is_like = |kept: &&mut Event| {
            (&kept.rule, kept.kind, &kept.origin) == (&event.rule, event.kind, &event.origin)
                && identity(kept, is_crowded) == names
                && is_near(kept, &event)
        };
        let Some(kept) = self.latest.get(&hash).map(|at| &mut self.events[*at]).filter(is_like)
        else {
            *distinct += 1;
            self.latest.insert(hash, self.events.len());
            return self.events.push(event);
        };
        kept.count += event.count;
        kept.last = kept.last.max(event.last);
        kept.time = kept.time.min(event.time);
        if event.fields.tells_more_than(&kept.fields) {
            (kept.line, kept.fields, kept.text) = (event.line, event.fields, event.text);
        }
    }
}

/// Findings that differ in one of these are joined to different things, so they stay apart.
fn identity(event: &Event, only_server: bool) -> [Option<&str>; 8] {
    let fields = &event.fields;
    let mut names = [
        fields.get("server"),
        fields.get("quoted"),
        fields.get("shape"),
        fields.get("peer"),
        fields.get("region"),
        fields.get("attempt"),
        fields.get("container"),
        fields.get("job"),
    ];
    if only_server {
        names[3..].fill(None);
    }
    names
}

fn is_near(kept: &Event, next: &Event) -> bool {
    match (kept.time, next.last) {
        (Some(first), Some(next)) => next.since(first).max(first.since(next)) <= SPAN,
        (first, next) => first == next,
    }
}
