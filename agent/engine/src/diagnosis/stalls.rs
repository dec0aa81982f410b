//! Flushes, closes and blocks that do not end, while the log otherwise ticks on.

use regionwatch_patterns::Event;

use super::context::Context;
use crate::memory::{FindingGroup, Log, region_of_work};

pub fn find(context: &Context) -> Vec<FindingGroup> {
    let mut groups = Vec::new();
    for (stream, log) in context.memory.logs.iter() {
        let end = log.end.map(|(time, _)| time);
        let unfinished = log.unfinished.values().map(|began| (began, end, true));
        for (began, last, goes_on) in
            unfinished.chain(log.overdue.iter().map(|w| (w, w.last, false)))
        {
            let took = last.zip(began.time).map(|(last, first)| last.since(first));
            let signature = began.fields.get("work").and_then(|id| context.catalogue.signature(id));
            let (Some(took), Some(signature)) = (took, signature) else { continue };
            if Log::patience(began, context.catalogue).is_none_or(|patience| took < patience) {
                continue;
            }
            let region = region_of_work(began);
            let mut fields =
                began.fields.clone().with("ms", took.as_millis()).with("region", region);
            let severity = signature.rate(&mut fields).unwrap_or_default();
            let event = Event { rule: signature.id.as_str().into(), last, fields, ..began.clone() };
            groups.push(FindingGroup {
                arrived: log.arrived.filter(|_| goes_on),
                ended: !goes_on,
                ..FindingGroup::new(
                    &format!("{stream}{}{region}", signature.id),
                    &event,
                    severity,
                    None,
                )
            });
        }
    }
    groups
}
