//! Daemons that ended themselves, where no signature says so. Their wording is in `signatures/inferred.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use regionwatch_patterns::{
    Daemon, Event, EventKind, FactKind, Fields, Level, Origin, Time, Trait,
};

use super::context::{CLOCK_SLACK, Context};
use super::suppression;
use super::symptom::Symptom;
use crate::memory::{FindingGroup, LifecycleEvent};
use crate::report::Evidence;
use crate::topology::Instance;

const FATAL_ERROR: &str = "fatal-error";
const EXITED: &str = "exited-unasked";
const FAILED_TO_START: &str = "failed-to-start";

/// A daemon that is ending logs for no longer than this.
pub const SHUTDOWN: Duration = Duration::from_secs(2 * 60);
/// An error this close to the end of a log is what ended it.
pub const LAST_WORDS: Duration = Duration::from_secs(5);
/// A start that has not failed by now is slow, not failed.
const START: Duration = Duration::from_secs(10 * 60);

pub type ByInstance<'s, 'a> = BTreeMap<usize, Vec<&'s Symptom<'a>>>;

pub fn by_instance<'s, 'a>(symptoms: &'s [Symptom<'a>]) -> ByInstance<'s, 'a> {
    let mut found = ByInstance::new();
    for symptom in symptoms {
        let Some((first, last)) = symptom.process.instance.zip(symptom.last_instance) else {
            continue;
        };
        (first..=last).for_each(|instance| found.entry(instance).or_default().push(symptom));
    }
    found.values_mut().for_each(|own| own.sort_by_key(|symptom| symptom.order()));
    found
}

/// Daemons that ended themselves: on a FATAL record, with nobody asking, or before they were up.
pub fn find(context: &Context, symptoms: &[Symptom]) -> Vec<FindingGroup> {
    let (by_instance, mut deaths) = (by_instance(symptoms), Vec::new());
    for (index, instance) in context.instances().all.iter().enumerate() {
        let own = by_instance.get(&index).map_or(&[][..], Vec::as_slice);
        if instance.role.is_server() && !own.iter().any(|symptom| symptom.is_last_words()) {
            let death = on_fatal_record(instance, own, context)
                .or_else(|| unasked(instance, own, context))
                .or_else(|| before_it_was_up(instance, own, context));
            deaths.extend(death);
        }
    }
    // An excerpt without times has no instances.
    let mut told =
        BTreeSet::from_iter(symptoms.iter().filter(|it| it.is_last_words()).map(|it| it.file));
    let mut fatal = Vec::from_iter(symptoms.iter().filter(|it| {
        it.is_fatal_record() && it.process.instance.is_none() && it.process.role.is_server()
    }));
    fatal.sort_by_key(|symptom| symptom.order());
    fatal.retain(|symptom| told.insert(symptom.file));
    deaths.extend(fatal.into_iter().filter_map(|it| at_record_of(FATAL_ERROR, it, context)));
    deaths
}

fn on_fatal_record(
    instance: &Instance,
    own: &[&Symptom],
    context: &Context,
) -> Option<FindingGroup> {
    let end = instance.exited().or(instance.last_record())?;
    let is_last = |symptom: &&&Symptom| {
        symptom.level == Level::Fatal
            && symptom.span.is_some_and(|(began, last)| {
                end <= last + SHUTDOWN && instance.stop_requested.is_none_or(|asked| began <= asked)
            })
    };
    at_record_of(FATAL_ERROR, own.iter().find(is_last)?, context)
}

fn unasked(instance: &Instance, own: &[&Symptom], context: &Context) -> Option<FindingGroup> {
    let exit = instance.exit?;
    let was_asked = instance.stop_requested.is_some_and(|asked| asked <= exit.time)
        || suppression::cluster_is_stopping(exit.time, exit.time, context);
    // Before Hadoop 2, a signal shows only as a shutdown hook that runs with no error before it.
    let is_on_an_error = own.iter().any(|symptom| is_error_at(symptom, exit.time));
    let is_death = !was_asked && (instance.logs_signals || is_on_an_error);
    is_death.then(|| in_log_of(instance, EXITED, evidence_of(exit, instance), context))?
}

fn before_it_was_up(
    instance: &Instance,
    own: &[&Symptom],
    context: &Context,
) -> Option<FindingGroup> {
    let (start, end) =
        instance.started().zip(instance.stop_requested.or(instance.last_record()))?;
    let has_ended = instance.next.is_some() || !context.is_waiting(end, CLOCK_SLACK);
    let could_be_ready = instance.role != Daemon::Gateway;
    if instance.ready.is_some() || !could_be_ready || !has_ended || end.since(start) > START {
        return None;
    }
    // Starts that follow each other within a minute and log nothing are one instance.
    let last_start = instance.of_kind(FactKind::Starting).last().map_or(start, |step| step.time);
    let says_why = |symptom: &&&Symptom| {
        let is_in_out_file = symptom.group.first.is_none() && symptom.began() >= Some(start);
        is_error_at(symptom, end) && symptom.exception.is_some()
            || is_in_out_file
                && (symptom.alarming
                    || symptom.exception.is_some() && end.since(last_start) <= LAST_WORDS)
                && instance.stop_requested.is_none()
    };
    at_record_of(FAILED_TO_START, own.iter().find(says_why)?, context)
}

/// Whether it is an error just before `time`, and not one that a stop brings anyway.
fn is_error_at(symptom: &Symptom, time: Time) -> bool {
    let is_just_before = |logged: Time| logged <= time && time.since(logged) <= LAST_WORDS;
    symptom.level >= Level::Error
        && !symptom.has(Trait::DuringStop)
        && symptom.span.is_some_and(|(began, last)| {
            is_just_before(began) || is_just_before(last) && last.since(began) <= START
        })
}

/// A death that is told by the first record of `symptom`.
fn at_record_of(id: &str, symptom: &Symptom, context: &Context) -> Option<FindingGroup> {
    let (group, evidence) = (symptom.group, symptom.group.evidence.first()?);
    let mut death = new_group(id, group.origin.clone(), evidence.clone(), context)?;
    if let Some(after) = group.fields.get("after") {
        death.fields.set("after", after);
    }
    Some(death)
}

pub fn in_log_of(
    instance: &Instance,
    id: &str,
    evidence: Evidence,
    context: &Context,
) -> Option<FindingGroup> {
    let (file, server) = (evidence.file.clone(), instance.name.map(str::to_owned));
    let origin = Origin { file, server, ..Origin::clone(&instance.log.origin) };
    new_group(id, Arc::new(origin), evidence, context)
}

fn new_group(
    id: &str,
    origin: Arc<Origin>,
    evidence: Evidence,
    context: &Context,
) -> Option<FindingGroup> {
    let severity = context.catalogue.signature(id)?.severity;
    let name = format!("{}{id}", crate::memory::Logs::stream_of(&origin));
    let Evidence { time, line, text, .. } = evidence;
    let (kind, fields) = (EventKind::Finding(severity), Fields::default());
    let event =
        Event { rule: id.into(), kind, origin, time, last: time, count: 1, line, fields, text };
    Some(FindingGroup::new(&name, &event, severity, None))
}

pub fn evidence_of(step: &LifecycleEvent, instance: &Instance) -> Evidence {
    let origin = &instance.log.origin;
    let (file, line) = step.place.clone().unwrap_or_else(|| (origin.file.clone(), 0));
    Evidence {
        file,
        line,
        text: step.text.clone(),
        time: Some(step.time),
        node: origin.node.clone(),
    }
}
