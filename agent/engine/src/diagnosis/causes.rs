//! Gives each symptom at most one cause, its likeliest, so two faults that share a victim stay apart.

use std::cmp::Reverse;
use std::time::Duration;

use regionwatch_patterns::{Confidence, Join, Severity, Time, Trait};

use super::context::{CLOCK_SLACK, Context};
use super::dependence::{self, Absence};
use super::index::Index;
use super::scope::Scope;
use super::symptom::Symptom;
use super::{links, recovery};

/// Later choices matter only if the first would close a circle.
const MAX_CHOICES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub index: usize,
    pub confidence: Confidence,
    pub join: Join,
}

/// What a choice of cause rests on, the firmest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    /// A link, or a call to a process that was away, and a name that the two share.
    Named,
    /// They are close, though no link says that one brings about the other.
    Nearby,
    /// The effect's role depends on the cause's.
    Dependence,
    /// It is the new, unknown record that came just before a death.
    Suspicion,
    /// A link, and only their timing.
    Timing,
}

type Strength = Reverse<(Confidence, Severity, i32)>;
/// The lowest is the likeliest: by ground, order in time, record, strength, tie and gap.
type Rank = (Ground, bool, bool, Strength, Join, Option<Duration>);

/// By symptom. `symptoms` must be in the order in which they began.
pub fn find(symptoms: &mut [Symptom], index: &Index, context: &Context) -> Vec<Option<Cause>> {
    let mut causes: Vec<Option<Cause>> = vec![None; symptoms.len()];
    let mut trees = Sets::new(symptoms.len());
    for (rank, effect, cause) in ranked_choices(symptoms, index, context) {
        if causes[effect].is_none() && trees.merge(effect, cause.index) {
            causes[effect] = Some(cause);
            if rank.0 == Ground::Named
                && bear_each_other_out(
                    &symptoms[cause.index],
                    &symptoms[effect],
                    cause.join,
                    context,
                )
            {
                (symptoms[effect].alarming, symptoms[cause.index].alarming) = (true, true);
            }
        }
    }
    causes
}

/// What a server says of its own regions before it dies does not come of their being offline.
fn led_up_to(symptom: &Symptom, death: &Symptom) -> bool {
    death.is_death() && symptom.process.is(&death.process) && symptom.began() <= death.began()
}

/// It takes part for the sake of one death, and for what it says of other processes.
fn is_only_a_suspect(symptom: &Symptom) -> bool {
    symptom.is_unknown() && !symptom.alarming
}

/// A warning that would be ignored alone matters once another record shows that it did harm.
fn bear_each_other_out(cause: &Symptom, effect: &Symptom, join: Join, context: &Context) -> bool {
    let counts = |it: &Symptom| {
        !it.is_unknown()
            && it.group.severity > Severity::Info
            && !it.signature.incident.never
            && !it.suppressed
            && it.scope == Scope::Own
            && came_up_after(it, context).is_none()
    };
    let are_two_facts = join != Join::Record && cause.family() != effect.family();
    are_two_facts && counts(cause) && counts(effect) && cause.group.hold.is_none()
}

/// What a daemon waits for while it starts has done no harm, if it then comes up. Gives when it did.
pub fn came_up_after(symptom: &Symptom, context: &Context) -> Option<Time> {
    let (ready, (_, last)) = context.instance(symptom.process.instance?).ready.zip(symptom.span)?;
    (last <= ready).then_some(ready)
}

fn ranked_choices(
    symptoms: &[Symptom],
    index: &Index,
    context: &Context,
) -> Vec<(Rank, usize, Cause)> {
    let reach = context.catalogue.links().iter().map(|link| link.within.max(link.lead)).max();
    let reach = reach.unwrap_or_default() + CLOCK_SLACK;
    let absences = symptoms.iter().enumerate().filter_map(|(at, it)| Absence::of(at, it, context));
    let absences = Vec::from_iter(absences);
    let over: Vec<Option<Time>> =
        symptoms.iter().map(|it| recovery::declared(it, context)).collect();
    let order = |choice: &(Rank, usize, Cause)| (choice.0, choice.1, choice.2.index);
    let mut choices = Vec::new();
    for (at, effect) in symptoms.iter().enumerate() {
        let mut own = Vec::new();
        let mut offer = |index: usize, ground, (join, confidence), in_order: bool| {
            let cause = &symptoms[index];
            let gap = effect.began().zip(cause.span).map(|(began, (_, end))| began.since(end));
            let strength = Reverse((confidence, cause.group.severity, cause.signature.priority));
            let rank = (ground, !in_order, join != Join::Record, strength, join, gap);
            own.push((rank, at, Cause { index, confidence, join }));
        };
        let goes_on = |it: &usize| {
            let waited = symptoms[*it]
                .has(Trait::DuringStart)
                .then(|| came_up_after(&symptoms[*it], context));
            over[*it].is_none_or(|over| effect.began() <= Some(over + CLOCK_SLACK))
                && waited.flatten().is_none_or(|ready| effect.began() <= Some(ready))
        };
        for other in index.near(at, reach).into_iter().filter(goes_on) {
            if effect.suspect == Some(symptoms[other].group.key) {
                offer(other, Ground::Suspicion, (Join::Server, Confidence::Medium), true);
            }
            if is_only_a_suspect(&symptoms[other]) || is_only_a_suspect(effect) {
                continue;
            }
            for link in index.links(other, at) {
                match links::tie(&symptoms[other], effect, link) {
                    Some((Join::Cluster, in_order)) => {
                        offer(other, Ground::Timing, (Join::Cluster, Confidence::Low), in_order);
                    }
                    Some((Join::Region, _)) if led_up_to(effect, &symptoms[other]) => {}
                    Some((join, in_order)) => {
                        offer(other, Ground::Named, (join, link.confidence), in_order)
                    }
                    None => {}
                }
            }
            if let Some(tie) = dependence::nearby(&symptoms[other], effect) {
                let ground = if tie.0 == Join::Record { Ground::Named } else { Ground::Nearby };
                // Where a link says which way round a record is to be read, it wins.
                offer(other, ground, (tie.0, Confidence::Medium), true);
            }
        }
        for absence in absences.iter().filter(|absence| absence.index != at) {
            if let Some(tie) = absence.explains(effect) {
                let ground =
                    if tie.0 == Join::Cluster { Ground::Dependence } else { Ground::Named };
                // A server that was given up on first died of that.
                let is_late = effect.has(Trait::Departure)
                    && symptoms[absence.index].group.first > effect.group.first;
                offer(absence.index, ground, tie, !is_late);
            }
        }
        own.sort_by_key(order);
        choices.extend(own.into_iter().take(MAX_CHOICES));
    }
    choices.sort_by_key(order);
    choices
}

/// Disjoint sets of symptoms.
pub struct Sets(Vec<usize>);

impl Sets {
    pub fn new(count: usize) -> Sets {
        Sets((0..count).collect())
    }

    pub fn find(&mut self, mut at: usize) -> usize {
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }

    /// False if they were one already.
    pub fn merge(&mut self, a: usize, b: usize) -> bool {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
        a != b
    }
}
