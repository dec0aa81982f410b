//! When trouble is over.

use std::time::Duration;

use regionwatch_patterns::{FactKind, Time, Trait, is_server_name};

use super::context::{Context, THREAD_SLACK};
use super::symptom::Symptom;
use crate::memory::Logs;

/// Longer than the ten minutes between the timeouts of a task that hangs on every attempt.
pub const QUIET: Duration = Duration::from_secs(15 * 60);
/// A daemon that never logs that it is ready is taken to be back once it has run this long.
const SETTLED: Duration = Duration::from_secs(10 * 60);
/// A master may accept the new server a moment before it gives up on the old one.
const SLACK: Duration = Duration::from_secs(60);

/// When the trouble ended; None while it goes on. A dead server's goes on until it returns.
pub fn end_of(symptom: &Symptom, quiet: Duration, context: &Context) -> Option<Time> {
    let group = symptom.group;
    if group.holds() {
        return None;
    }
    let last = group.last.or(symptom.began())?;
    if group.hold.is_some() || group.ended {
        return Some(last);
    }
    let second_copy = symptom.process.instance.and_then(|it| context.instances().gave_way(it));
    if second_copy.is_some_and(|ended| last <= ended + THREAD_SLACK) {
        return Some(last);
    }
    let recovered =
        restarted(symptom, last, context).into_iter().chain(declared(symptom, context)).min();
    if symptom.is_death() || symptom.has(Trait::Lasting) {
        let is_back = is_back_at_work(symptom, last, context);
        return recovered.map(|back| back.max(last)).or(is_back.then_some(last));
    }
    // A log in another zone, or one that arrives late, is judged by when it arrived.
    let is_quiet = context.now? >= group.arrived.unwrap_or(last) + quiet;
    if is_quiet { Some(last) } else { recovered }
}

/// A scheduler takes a lost worker back without a word, and forgets it when it restarts itself.
fn is_back_at_work(symptom: &Symptom, last: Time, context: &Context) -> bool {
    let Some(worker) = symptom.process.name.filter(|name| !is_server_name(name)) else {
        return false;
    };
    let scheduler = context.instances().in_stream(&Logs::stream_of(&symptom.group.origin), last);
    symptom.has(Trait::Departure)
        && (context.memory.tasks.was_given_work_after(worker, last)
            || scheduler.is_some_and(|it| context.instance(it).next.is_some()))
}

/// When the next instance that got as far as serving did so.
pub fn served_again(instance: usize, context: &Context) -> Option<Time> {
    context.instances().after(instance).find_map(|(_, next)| {
        let has_settled = |start: &Time| next.last_record() >= Some(*start + SETTLED);
        next.ready.or(next.started().filter(has_settled))
    })
}

fn restarted(symptom: &Symptom, last: Time, context: &Context) -> Option<Time> {
    let process = &symptom.process;
    let by_own_log = symptom.last_instance.and_then(|own| served_again(own, context));
    let by_master = process.port.and_then(|_| {
        let since = if symptom.is_death() { symptom.began()? - SLACK } else { last };
        context.instances().replaced(process.name?, process.machine.as_deref()?, since)
    });
    by_own_log.into_iter().chain(by_master).min().filter(|back| symptom.is_death() || *back >= last)
}

/// When a log said that trouble of this kind was over: its own, its callee's, or a scheduler's.
pub fn declared(symptom: &Symptom, context: &Context) -> Option<Time> {
    let (process, last) = (&symptom.process, symptom.span?.1);
    let callees = symptom.callees.iter().map(|callee| callee.process.instance);
    let instances = callees.chain([process.instance]).flatten();
    let own = instances.flat_map(|it| context.instance(it).of_kind(FactKind::Recovered));
    // What a scheduler takes back is the worker that it lost, not another daemon on that host.
    let machine = process
        .machine
        .as_deref()
        .filter(|_| symptom.has(Trait::Departure) && process.port.is_none());
    let reported = machine.into_iter().flat_map(|machine| context.instances().reported_of(machine));
    let is_of_it = |what: &str| what == symptom.family() || symptom.signature.id.starts_with(what);
    own.filter(|step| step.server.is_none())
        .chain(reported.filter(|step| step.kind == FactKind::Recovered))
        .filter(|step| step.time >= last && step.detail.as_deref().is_some_and(is_of_it))
        .map(|step| step.time)
        .min()
}
