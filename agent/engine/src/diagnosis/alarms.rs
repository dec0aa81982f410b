//! When records that no signature knows call for a person, though there are few of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Level, Trait, exception_template};

use super::context::{Context, THREAD_SLACK};
use super::scope::Scope;
use super::symptom::Symptom;

/// What holds up a start begins within this time of it, and recurs at least this often.
const RETRY: Duration = Duration::from_secs(2 * 60);
/// New errors that bear each other out begin within this time.
const AT_ONCE: Duration = Duration::from_secs(20);
/// So many records are no passing glitch.
const REPEATS: u64 = 4;

/// No client's mistake makes a daemon's own disk, limits or JVM fail.
pub fn is_local_fault(symptom: &Symptom) -> bool {
    symptom.has(Trait::Local) && (symptom.level >= Level::Error || symptom.group.count >= REPEATS)
}

/// Whether a daemon has met it again and again ever since it started, and has never come up.
pub fn holds_up_start(symptom: &Symptom, context: &Context) -> bool {
    let own = symptom.process.instance.map(|own| context.instance(own));
    let Some((own, (began, last))) = own.zip(symptom.span) else { return false };
    own.is_still_starting()
        && symptom.level >= Level::Warn
        && symptom.exception.is_some()
        && !symptom.suppressed
        && symptom.scope == Scope::Own
        && symptom.group.count >= REPEATS
        && own.started() >= Some(began - RETRY)
        && own.last_record() <= Some(last + RETRY)
}

/// Of the `new` symptoms, exceptions that several daemons meet at once: the same one, or against the
/// same process. One of those daemons must also log an ERROR then, since warnings alone are a
/// client's mistake as often as not.
pub fn corroborated(symptoms: &[Symptom], new: &[usize]) -> Vec<usize> {
    let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for at in new.iter().copied().filter(|at| symptoms[*at].scope == Scope::Own) {
        let (own, Some(exception)) = (&symptoms[at], symptoms[at].exception) else { continue };
        if own.callees.is_empty() {
            alike.entry((exception_template(exception), None)).or_default().push(at);
        }
        let named = own.peers.iter().filter(|it| it.role.is_server() && !it.is(&own.process));
        let is_error = own.level >= Level::Error;
        for process in named.chain(is_error.then_some(&own.process)) {
            alike.entry((String::new(), Some(process.key()))).or_default().push(at);
        }
    }
    let began = |at: &usize| symptoms[*at].began().unwrap_or_default();
    let has_an_error = |at: &usize| {
        let from = new.partition_point(|it| began(it) < began(at) - THREAD_SLACK);
        let around = new[from..].iter().take_while(|it| began(it) <= began(at) + THREAD_SLACK);
        let mut around = around.map(|it| &symptoms[*it]);
        around.any(|it| it.level >= Level::Error && it.process.is(&symptoms[*at].process))
    };
    let is_borne_out = |together: &&[usize]| {
        let processes = BTreeSet::from_iter(together.iter().map(|it| symptoms[*it].process.key()));
        processes.len() > 1
            && together.iter().any(|it| symptoms[*it].group.count >= REPEATS)
            && together.iter().any(has_an_error)
    };
    let together =
        alike.values().flat_map(|all| all.chunk_by(|a, b| began(b) <= began(a) + AT_ONCE));
    together.filter(is_borne_out).flatten().copied().collect()
}
