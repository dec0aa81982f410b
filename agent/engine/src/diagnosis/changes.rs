//! What people did just before an outage: restarts, failovers, new versions, altered tables.

use std::time::Duration;

use regionwatch_patterns::{FactKind, Time};

use super::context::{Context, THREAD_SLACK};
use super::suppression::Suppression;
use super::wording::in_a_list;
use crate::report::Change;

const BEFORE: Duration = Duration::from_secs(30 * 60);
const MAX_CHANGES: usize = 8;

/// All that the logs show, in time order.
pub fn all(suppression: &Suppression, context: &Context) -> Vec<Change> {
    let mut changes = Vec::new();
    let name = |index: usize| in_a_list(&context.topology.process_of(index), context);
    for (index, instance) in context.instances().all.iter().enumerate() {
        let mut note = |time: Option<Time>, what: &str| {
            changes
                .extend(time.map(|time| Change { time, text: format!("{} {what}", name(index)) }));
        };
        if instance.role.is_server() {
            note(instance.started(), "was started");
            note(suppression.stopped_on_purpose(index), "was stopped");
        }
        let said = instance.of_kind(FactKind::Change);
        changes
            .extend(said.filter_map(|it| Some(Change { time: it.time, text: it.detail.clone()? })));
    }
    for (step, new) in &context.instances().takeovers {
        changes.push(Change { time: step.time, text: format!("{} became active", name(*new)) });
    }
    for (stream, log) in context.memory.logs.iter() {
        let versions =
            Vec::from_iter(log.lifecycle.iter().filter(|it| it.kind == FactKind::Version));
        for pair in versions.windows(2).filter(|pair| pair[0].detail != pair[1].detail) {
            let (time, instance) =
                (pair[1].time, context.instances().in_stream(stream, pair[1].time));
            if let (Some(instance), Some(old), Some(new)) =
                (instance, &pair[0].detail, &pair[1].detail)
            {
                changes.push(Change {
                    time,
                    text: format!("{} went from version {old} to {new}", name(instance)),
                });
            }
        }
    }
    changes.sort_by(|a, b| (a.time, &a.text).cmp(&(b.time, &b.text)));
    changes
}

/// The latest of `all` before `start`.
pub fn before(start: Time, all: &[Change]) -> Vec<Change> {
    let until = all.partition_point(|change| change.time <= start + THREAD_SLACK / 3);
    let from = all.partition_point(|change| change.time < start - BEFORE);
    all[from.max(until.saturating_sub(MAX_CHANGES))..until].to_vec()
}
