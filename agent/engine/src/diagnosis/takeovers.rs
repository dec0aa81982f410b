//! Active daemons that were replaced while they still ran. A planned failover has the old one stand
//! down first.

use std::time::Duration;

use regionwatch_patterns::{FactKind, Time};

use super::context::{Context, THREAD_SLACK};
use super::exits::{evidence_of, in_log_of};
use super::wording::who;
use crate::memory::FindingGroup;
use crate::topology::Instance;

const REPLACED: &str = "replaced-while-active";
/// A standby takes over within this time of the other's standing down or ending.
const HANDOVER: Duration = Duration::from_secs(10 * 60);

pub fn unasked(context: &Context) -> Vec<FindingGroup> {
    let mut found = Vec::new();
    for (step, new) in &context.instances().takeovers {
        let (time, successor) = (step.time, context.instance(*new));
        let peers = (context.instances().all.iter())
            .filter(|it| it.role == successor.role && it.stream != successor.stream);
        let mut active = peers.clone().filter(|it| is_active(it, time));
        // With several name services or clusters in the logs, one that gave way explains it.
        let (Some(old), None) = (active.next(), active.next()) else { continue };
        if peers.clone().any(|peer| gave_way(peer, time)) || !has_ailed(old, time) {
            continue;
        }
        let mut evidence = evidence_of(step, successor);
        let file = std::mem::replace(&mut evidence.file, old.log.origin.file.clone());
        let Some(mut group) = in_log_of(old, REPLACED, evidence, context) else { continue };
        // The record is the successor's.
        (group.evidence[0].file, group.lines) = (file, Vec::new());
        group.fields.set("witness", who(&context.topology.process_of(*new), context));
        found.push(group);
    }
    found
}

/// One whose log stops there is left to `silent_ends`.
fn is_active(instance: &Instance, time: Time) -> bool {
    instance.covers(time)
        && instance.transitions().any(|step| step.time < time)
        && !instance.is_standby(time)
        && instance.last_record() > Some(time + THREAD_SLACK)
}

fn gave_way(instance: &Instance, time: Time) -> bool {
    let stood_down = instance.transitions().skip_while(|step| step.kind == FactKind::Standby);
    let stood_down = stood_down.filter(|step| step.kind == FactKind::Standby).map(|it| it.time);
    let ended = instance.stop_requested.or(instance.exited()).or(instance.last_record());
    stood_down.chain(ended).any(|it| (time - HANDOVER..=time + THREAD_SLACK).contains(&it))
}

/// One that has lost its place finds out as soon as it runs, and stands down or ends.
fn has_ailed(instance: &Instance, time: Time) -> bool {
    instance.last_record() <= Some(time + HANDOVER) || instance.is_standby(time + HANDOVER)
}
