//! Failed calls that are too few to matter in any one log, but that fail at the same moment: those
//! of several daemons to one process, those of one host to several services, or those between a host
//! and its clients.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Daemon, Level, Time, Trait};

use super::context::{Context, THREAD_SLACK};
use super::symptom::Symptom;
use crate::topology::Process;

/// The calls begin to fail within this time.
const AT_ONCE: Duration = Duration::from_secs(20);
/// So many hosts do not time out against one service by chance.
const HOSTS: usize = 3;
/// Where the process logs a new error itself, so many calls from two daemons will do.
const CALLS: u64 = 4;
/// Timeouts differ in length, so calls that were cut off together give up within this time.
const CUT_OFF: Duration = Duration::from_secs(60);

/// One symptom's calls to one process, and when they began to fail.
type Failure<'s, 'a> = (Time, usize, &'s Process<'a>);

/// The symptoms that bear each other out. `is_new` tells an unknown record from routine ones.
pub fn agreeing(symptoms: &[Symptom], is_new: &[bool], context: &Context) -> Vec<usize> {
    let mut by_callee: BTreeMap<_, Vec<Failure>> = BTreeMap::new();
    let mut by_host: BTreeMap<_, Vec<Failure>> = BTreeMap::new();
    let mut waits: BTreeMap<_, Vec<Failure>> = BTreeMap::new();
    let mut errors: BTreeMap<_, Vec<Time>> = BTreeMap::new();
    let mut timeouts: BTreeMap<_, BTreeSet<Time>> = BTreeMap::new();
    for (at, symptom) in symptoms.iter().enumerate() {
        let counts = match symptom.is_unknown() {
            true => is_new[at],
            false => !symptom.suppressed && !symptom.signature.incident.never,
        };
        if !counts || !symptom.process.role.is_server() {
            continue;
        }
        let timed_out = symptom.process.machine.as_deref().filter(|_| symptom.has(Trait::Timeout));
        if let Some(host) = timed_out {
            timeouts.entry(host).or_default().extend(symptom.began());
        }
        for callee in symptom.callees.iter().filter(|it| it.process.machine.is_some()) {
            // A host that is rebooted on purpose does not even refuse.
            let stopped =
                callee.process.instance.and_then(|it| context.instance(it).stop_requested);
            let began = callee.streaks.iter().map(|streak| streak.0);
            let unplanned = began.filter(|began| stopped.is_none_or(|stopped| *began < stopped));
            let failures = unplanned.map(|began| (began, at, &callee.process));
            if let Some(host) =
                timed_out.filter(|_| !callee.process.shares_machine(&symptom.process))
            {
                let calls = if callee.process.role.is_server() { &mut by_host } else { &mut waits };
                calls.entry(host).or_default().extend(failures.clone());
            }
            by_callee.entry(callee.process.key()).or_default().extend(failures);
        }
        let is_own_error = symptom.level >= Level::Error && symptom.callees.is_empty();
        if symptom.is_unknown() && is_own_error && symptom.exception.is_some() {
            errors.entry(symptom.process.key()).or_default().extend(symptom.began());
        }
    }
    let is_service =
        |callee: &Process| context.role(callee.role).is_some_and(|it| it.single || it.quorum);
    let mut agreeing = Vec::new();
    for (callee, failures) in by_callee {
        let errors = errors.get(&callee).map_or(&[][..], Vec::as_slice);
        agreeing.extend(in_windows(failures, AT_ONCE, |together| {
            let (began, _, callee) = together[0];
            let calls = together.iter().map(|failure| &symptoms[failure.1]);
            let timeouts = calls.clone().filter(|call| call.has(Trait::Timeout));
            let is_silent = is_service(callee)
                && BTreeSet::from_iter(timeouts.map(|it| &it.process.machine)).len() >= HOSTS;
            is_silent
                || errors.iter().any(|it| (*it - THREAD_SLACK..=*it + AT_ONCE).contains(&began))
                    && BTreeSet::from_iter(calls.clone().map(|call| call.process.key())).len() > 1
                    && calls.map(|call| call.group.count).sum::<u64>() >= CALLS
        }));
    }
    for failures in by_host.into_values() {
        agreeing.extend(in_windows(failures, CUT_OFF, |together| {
            let mut callees = together.iter().map(|failure| failure.2);
            let differs = |a: &Process, b: &Process| a.role != b.role && !a.shares_machine(b);
            let service = callees.clone().find(|callee| is_service(callee));
            service.is_some_and(|service| callees.any(|other| differs(service, other)))
        }));
    }
    // A client may just be idle, but not if a daemon on its host gives up at the same time.
    for mut failures in waits.into_values() {
        failures.retain(|(began, _, client)| {
            let theirs = client.machine.as_deref().and_then(|host| timeouts.get(host));
            theirs.is_some_and(|it| it.range(*began - AT_ONCE..=*began + AT_ONCE).next().is_some())
        });
        agreeing.extend(in_windows(failures, CUT_OFF, |together| {
            BTreeSet::from_iter(together.iter().map(|failure| &failure.2.machine)).len() > 1
        }));
    }
    agreeing
}

/// For each process that `calls` failed against, how many processes made them.
pub fn counted<'s, 'a: 's>(
    calls: impl Iterator<Item = &'s Symptom<'a>>,
) -> impl Fn(&Process) -> usize {
    let mut callers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for call in calls {
        for callee in &call.callees {
            callers.entry(callee.process.key()).or_default().insert(call.process.key());
        }
    }
    move |callee| callers.get(&callee.key()).map_or(0, BTreeSet::len)
}

/// Whether others like `caller`, which need the one `service` as much, went on logging past its
/// trouble.
pub fn serves_others(service: Daemon, caller: &Symptom, context: &Context) -> bool {
    let Some(role) = context.role(service).filter(|role| role.single) else { return false };
    let (began, last) = caller.span.unwrap_or_default();
    let mut others = context.instances().all.iter().filter(|it| {
        it.role == caller.process.role
            && it.covers(began)
            && it.last_record() > Some(last)
            && Some(it.stream) != caller.process.stream.as_deref()
    });
    role.callers.contains(&caller.process.role) && others.nth(1).is_some()
}

/// The symptoms of each run of `failures` that begin within `window`, and for which `holds` does.
fn in_windows(
    mut failures: Vec<Failure>,
    window: Duration,
    holds: impl Fn(&[Failure]) -> bool,
) -> Vec<usize> {
    failures.sort_by_key(|failure| (failure.0, failure.1));
    let (mut found, mut rest) = (Vec::new(), &failures[..]);
    while let Some((began, ..)) = rest.first() {
        let within = |time| rest.partition_point(|it| it.0 <= *began + time);
        let together = &rest[..within(window)];
        let counts = holds(together);
        found.extend(together.iter().filter(|_| counts).map(|failure| failure.1));
        // Stepping by time keeps a thousand callers from making a thousand windows.
        rest = &rest[within(if counts { window } else { window / 20 })..];
    }
    found
}
