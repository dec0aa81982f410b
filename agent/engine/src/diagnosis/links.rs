//! Whether one of the catalogue's links ties two symptoms.

use regionwatch_patterns::{Join, Link, Severity, Trait};

use super::context::{CLOCK_SLACK, THREAD_SLACK};
use super::symptom::Symptom;

/// What ties `cause` to `effect` under `link`, and whether the cause came first.
pub fn tie(cause: &Symptom, effect: &Symptom, link: &Link) -> Option<(Join, bool)> {
    if std::ptr::eq(cause.signature, effect.signature) || cause.has(Trait::Symptom) && !link.faint {
        return None;
    }
    let same_file = cause.file == effect.file;
    if effect.is_in_record_of(cause) {
        // What the engine infers from a record is not that record.
        let is_inferred = cause.signature.patterns.is_empty() && !cause.is_death();
        return (link.on.contains(&Join::Record) || is_inferred).then_some((Join::Record, true));
    }
    if !cause.alarming && cause.group.severity == Severity::Info && !link.faint {
        return None;
    }
    // One log keeps its order, so a mild record does not explain the one above it.
    let is_below = same_file && cause.line() > effect.line() && cause.began() >= effect.began();
    if is_below && !cause.alarming && link.lead.is_zero() && !effect.has(Trait::Fatal) {
        return None;
    }
    let in_order = match (cause.span, effect.began()) {
        (Some((began, end)), Some(effect_began)) => {
            let is_one_clock = cause.process.shares_machine(&effect.process) && same_file;
            let slack = if is_one_clock { THREAD_SLACK } else { CLOCK_SLACK };
            if effect_began < began - slack - link.lead || effect_began > end + link.within {
                return None;
            }
            effect_began >= began - link.lead
        }
        _ => !same_file || cause.line() <= effect.line(),
    };
    let is_placed = cause.span.is_some() == effect.span.is_some();
    let holds = |join: &Join| match join {
        Join::Record => false,
        Join::Server => cause.process.is(&effect.process) && !follows_restart(cause, effect),
        Join::Observer => same_file && in_order && lasts_most_of(cause, effect),
        Join::Host => cause.process.shares_machine(&effect.process),
        Join::Peer => effect.names(&cause.process) && !cause.process.is(&effect.process),
        Join::Victim => cause.names(&effect.process),
        Join::Target => cause.peers.iter().any(|peer| effect.names(peer)),
        Join::Attempt => !cause.group.attempts.is_disjoint(&effect.group.attempts),
        Join::Job => !cause.jobs.is_disjoint(&effect.jobs),
        Join::Region => shares_region(cause, effect),
        // A victim that names a peer has said who is to blame.
        Join::Cluster => {
            cause.alarming
                && is_placed
                && (effect.peers.is_empty()
                    || cause.group.peers == effect.group.peers
                    || effect.has(Trait::SharedService))
        }
    };
    link.on.iter().copied().filter(holds).min().map(|join| (join, in_order))
}

/// What happened to a daemon does not explain what happens to the one that replaced it.
pub fn follows_restart(cause: &Symptom, effect: &Symptom) -> bool {
    cause.process.instance.zip(effect.process.instance).is_some_and(|(a, b)| a != b)
        && cause.process.stream == effect.process.stream
}

fn lasts_most_of(cause: &Symptom, effect: &Symptom) -> bool {
    let length = |symptom: &Symptom| symptom.signature.duration(&symptom.group.fields);
    length(cause).zip(length(effect)).is_some_and(|(cause, effect)| cause > effect / 2)
}

fn shares_region(cause: &Symptom, effect: &Symptom) -> bool {
    let in_evidence =
        |region: &String| cause.group.evidence.iter().any(|e| e.text.contains(region));
    cause.process.name.is_some_and(|server| effect.homes.contains(server))
        || effect.group.regions.iter().any(|it| cause.group.regions.contains(it) || in_evidence(it))
}
