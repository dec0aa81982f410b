//! Failed calls that are too few to matter in any one log, but that several daemons make to one
//! process at the same moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Level, Time, Trait};

use super::context::{Context, THREAD_SLACK};
use super::symptom::Symptom;
use crate::topology::Process;

/// The calls begin to fail within this time.
const AT_ONCE: Duration = Duration::from_secs(20);
/// So many hosts do not time out against one service by chance.
const HOSTS: usize = 3;
/// Where the process logs a new error itself, so many calls from two daemons will do.
const CALLS: u64 = 4;

/// One symptom's calls to one process, and when they began to fail.
type Failure<'s, 'a> = (Time, usize, &'s Process<'a>);

/// The symptoms that bear each other out. `is_new` tells an unknown record from routine ones.
pub fn agreeing(
    symptoms: &[Symptom],
    is_new: impl Fn(&Symptom) -> bool,
    context: &Context,
) -> Vec<usize> {
    let mut by_callee: BTreeMap<_, Vec<Failure>> = BTreeMap::new();
    let mut errors: BTreeMap<_, Vec<Time>> = BTreeMap::new();
    for (at, symptom) in symptoms.iter().enumerate() {
        let counts = match symptom.is_unknown() {
            true => is_new(symptom),
            false => !symptom.suppressed && !symptom.signature.incident.never,
        };
        if !counts || !symptom.process.role.is_server() {
            continue;
        }
        for callee in symptom.callees.iter().filter(|it| it.process.machine.is_some()) {
            let failures = callee.streaks.iter().map(|streak| (streak.0, at, &callee.process));
            by_callee.entry(callee.process.key()).or_default().extend(failures);
        }
        let is_own_error = symptom.level >= Level::Error && symptom.callees.is_empty();
        if symptom.is_unknown() && is_own_error && symptom.exception.is_some() {
            errors.entry(symptom.process.key()).or_default().extend(symptom.began());
        }
    }
    let mut agreeing = Vec::new();
    for (callee, failures) in &mut by_callee {
        failures.sort_by_key(|failure| (failure.0, failure.1));
        let errors = errors.get(callee).map_or(&[][..], Vec::as_slice);
        let mut rest = &failures[..];
        while let Some((began, _, callee)) = rest.first() {
            let together = &rest[..rest.partition_point(|it| it.0 <= *began + AT_ONCE)];
            let calls = together.iter().map(|failure| &symptoms[failure.1]);
            let timeouts = calls.clone().filter(|call| call.has(Trait::Timeout));
            let is_silent = context.role(callee.role).is_some_and(|it| it.single || it.quorum)
                && BTreeSet::from_iter(timeouts.map(|it| &it.process.machine)).len() >= HOSTS;
            let is_failing =
                errors.iter().any(|it| (*it - THREAD_SLACK..=*it + AT_ONCE).contains(began))
                    && BTreeSet::from_iter(calls.clone().map(|call| call.process.key())).len() > 1
                    && calls.map(|call| call.group.count).sum::<u64>() >= CALLS;
            if is_silent || is_failing {
                agreeing.extend(together.iter().map(|failure| failure.1));
                rest = &rest[together.len()..];
            } else {
                rest = &rest[1..];
            }
        }
    }
    agreeing
}
