//! Folds a storm of like findings into a few events.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashMap;

use crate::{Event, EventKind};

/// One event never stands for records further apart than this.
const SPAN: Duration = Duration::from_secs(10);
/// Past this many events of one rule in a batch, only the server still keeps them apart.
const MAX_DISTINCT: usize = 200;

/// Counts stay exact. Each folded event keeps the text of its first record, or of its worst.
pub fn fold_repeats(events: Vec<Event>) -> Vec<Event> {
    let mut folder = Folder::default();
    for event in events {
        if matches!(event.kind, EventKind::Fact(_)) || !folder.fold(&event) {
            folder.events.push(event);
        }
    }
    folder.events
}

/// As `fold_repeats`, for findings that are only lent: a repeat is never copied.
#[derive(Default)]
pub struct Folder {
    events: Vec<Event>,
    /// Those of earlier batches. Where there are threads, new memory takes a lock.
    spares: Vec<Event>,
    /// The latest event with each hash of what makes findings alike.
    latest: HashMap<u64, usize>,
    /// How many events there are with each hash of a rule.
    distinct: HashMap<u64, usize>,
}

impl Folder {
    pub fn add(&mut self, finding: &Event) {
        if self.fold(finding) {
            return;
        }
        match self.spares.pop() {
            Some(mut spare) => {
                spare.reset_to(finding);
                self.events.push(spare);
            }
            None => self.events.push(finding.clone()),
        }
    }

    /// Ends a batch.
    pub fn drain(&mut self, emit: impl FnMut(&Event)) {
        self.events.iter().for_each(emit);
        self.spares.append(&mut self.events);
        self.latest.clear();
        self.distinct.clear();
    }

    /// False if no earlier event can stand for this one, which the caller must then push.
    fn fold(&mut self, event: &Event) -> bool {
        let rule = self.distinct.hasher().hash_one(&event.rule);
        let is_crowded = self.events.len() >= MAX_DISTINCT
            && self.distinct.get(&rule).is_some_and(|count| *count >= MAX_DISTINCT);
        let names = identity(event, is_crowded);
        let key = (rule, event.kind, &event.origin.stream, names);
        let hash = self.latest.hasher().hash_one(key);
        let is_like = |kept: &&mut Event| {
            (&kept.rule, kept.kind, &kept.origin) == (&event.rule, event.kind, &event.origin)
                && identity(kept, is_crowded) == names
                && is_near(kept, event)
        };
        let Some(kept) = self.latest.get(&hash).map(|at| &mut self.events[*at]).filter(is_like)
        else {
            *self.distinct.entry(rule).or_default() += 1;
            self.latest.insert(hash, self.events.len());
            return false;
        };
        kept.count += event.count;
        kept.last = kept.last.max(event.last);
        kept.time = kept.time.min(event.time);
        if event.fields.number("value") > kept.fields.number("value") {
            kept.line = event.line;
            kept.fields.reset_to(&event.fields);
            kept.text.clone_from(&event.text);
        }
        true
    }
}

/// Findings that differ in one of these are joined to different things, so they stay apart.
fn identity(event: &Event, only_server: bool) -> [Option<&str>; 8] {
    let fields = &event.fields;
    let mut names = [
        fields.get("server"),
        fields.get("quoted"),
        fields.get("peer"),
        fields.get("region"),
        fields.get("attempt"),
        fields.get("container"),
        fields.get("job"),
        fields.get("shape"),
    ];
    if only_server {
        names[2..].fill(None);
    }
    names
}

fn is_near(kept: &Event, next: &Event) -> bool {
    match (kept.time, next.last) {
        (Some(first), Some(next)) => next.since(first).max(first.since(next)) <= SPAN,
        (first, next) => first == next,
    }
}
