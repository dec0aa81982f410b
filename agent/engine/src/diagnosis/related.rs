//! Puts the symptoms of one outage together: each with its cause, and those that have none with
//! others that are the same trouble.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Daemon, Role, Trait, exception_template, is_address};

use super::causes::{Cause, Sets, came_up_after};
use super::context::{CLOCK_SLACK, Context};
use super::index::Index;
use super::recovery::{self, QUIET};
use super::symptom::Symptom;
use crate::memory::GROUP_GAP;

/// A job's attempts time out ten minutes apart.
const JOB_GAP: Duration = Duration::from_secs(30 * 60);
/// An error that comes back within this time, again and again, is one that goes on.
pub const RECURRENCE: Duration = Duration::from_secs(2 * 3600 + 300);
const MIN_RECURRENCES: usize = 3;
/// Only the latest failed calls are compared with a death, which keeps the work linear.
const MAX_CALLS: usize = 100;

/// The symptoms of each outage, and of each milder trouble.
pub fn sets(
    symptoms: &[Symptom],
    causes: &[Option<Cause>],
    index: &Index,
    context: &Context,
) -> Vec<Vec<usize>> {
    let mut sets = Sets::new(symptoms.len());
    for (effect, cause) in causes.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?))) {
        sets.merge(effect, cause.index);
    }
    let mut matters = vec![false; symptoms.len()];
    for alarming in (0..symptoms.len()).filter(|at| symptoms[*at].alarming) {
        matters[sets.find(alarming)] = true;
    }
    let matters: Vec<bool> = (0..symptoms.len()).map(|at| matters[sets.find(at)]).collect();
    let trees = Vec::from_iter((0..symptoms.len()).map(|at| sets.find(at)));
    let silent_agents = (0..symptoms.len()).filter(|at| symptoms[*at].family() == "agent");
    let hosts_down = BTreeSet::from_iter(silent_agents.filter_map(|at| Some(causes[at]?.index)));
    let linked = Linked { symptoms, causes, trees, matters: &matters, hosts_down, context };
    let roots = (0..symptoms.len()).filter(|at| causes[*at].is_none());
    let related =
        roots.flat_map(|root| linked.related_to(root, index).into_iter().map(move |it| (root, it)));
    let others =
        [linked.repeats(), linked.failed_starts(), linked.failed_jobs(), linked.dependents()];
    for (a, b) in related.chain(others.concat()) {
        sets.merge(a, b);
    }
    let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for at in 0..symptoms.len() {
        members.entry(sets.find(at)).or_default().push(at);
    }
    members.into_values().collect()
}

/// The symptoms, once each has its cause.
struct Linked<'s, 'a> {
    symptoms: &'s [Symptom<'a>],
    causes: &'s [Option<Cause>],
    /// By symptom: the same number for all that causes join.
    trees: Vec<usize>,
    /// By symptom: its causes and effects hold something alarming.
    matters: &'s [bool],
    /// Deaths that took the host's agent with them, and so are not like a killed process.
    hosts_down: BTreeSet<usize>,
    context: &'s Context<'s>,
}

impl Linked<'_, '_> {
    /// Those with which `root`, which has no cause, is to be put.
    fn related_to(&self, root: usize, index: &Index) -> Vec<usize> {
        let (own, matters) = (&self.symptoms[root], self.matters);
        // Its departure may be noticed long after a server's last words.
        let reaches_far = own.is_death() || !own.jobs.is_empty();
        let near = index.near(root, if reaches_far { 4 * JOB_GAP } else { GROUP_GAP });
        let over = recovery::declared(own, self.context).filter(|_| !own.is_death());
        let came_up = came_up_after(own, self.context);
        let is_root = |other: usize| self.causes[other].is_none();
        let is_related = |other: &usize| {
            let symptom = &self.symptoms[*other];
            matters[*other]
                && !(own.suppressed && came_up.is_some_and(|ready| Some(ready) < symptom.began()))
                && self.trees[*other] != self.trees[root]
                && over.is_none_or(|over| symptom.began() <= Some(over + CLOCK_SLACK))
                && (is_same_trouble(own, symptom, matters[root], is_root(*other))
                    || is_other_end(own, symptom)
                    || got_the_same_answer(own, symptom)
                    || is_root(*other)
                        && (own.process.shares_machine(&symptom.process)
                            || self.hosts_down.contains(&root) == self.hosts_down.contains(other))
                        && share_a_cause(own, symptom, self.context))
        };
        // A root that is related to two incidents does not make them one, unless they are roots too.
        let (mut roots, effects): (Vec<usize>, Vec<usize>) =
            near.into_iter().filter(is_related).partition(|other| is_root(*other));
        if matters[root] {
            roots.extend(effects.into_iter().min());
            roots
        } else {
            Vec::from_iter(roots.into_iter().min().or(effects.into_iter().min()))
        }
    }

    /// Pairs of one root in one process that come back before the first is over, or on a schedule.
    fn repeats(&self) -> Vec<(usize, usize)> {
        let mut series: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (at, symptom) in self.symptoms.iter().enumerate() {
            if self.causes[at].is_none() && !symptom.is_death() && symptom.group.hold.is_none() {
                let shape = symptom.group.fields.get("shape");
                series
                    .entry((&symptom.signature.id, shape, symptom.process.key()))
                    .or_default()
                    .push(at);
            }
        }
        let mut pairs = Vec::new();
        for series in series.values() {
            let gap = |pair: &[usize]| self.symptoms[pair[0]].gap_to(&self.symptoms[pair[1]]);
            for recurring in series.chunk_by(|a, b| gap(&[*a, *b]) <= RECURRENCE) {
                let first = &self.symptoms[recurring[0]];
                // Pauses, slow calls and failed tasks are events, and errors are a state.
                let is_state = recurring.len() >= MIN_RECURRENCES
                    && first.signature.measure.is_none()
                    && first.jobs.is_empty()
                    && recurring.iter().all(|at| self.symptoms[*at].alarming);
                let goes_on = |pair: &&[usize]| {
                    let (earlier, later) = (&self.symptoms[pair[0]], &self.symptoms[pair[1]]);
                    let has_led_to_a_death = earlier.process.instance != later.process.instance;
                    is_state
                        || gap(pair) <= QUIET
                            && !has_led_to_a_death
                            && earlier.jobs == later.jobs
                            && self.matters[pair[0]]
                            && self.matters[pair[1]]
                };
                pairs.extend(recurring.windows(2).filter(goes_on).map(|pair| (pair[0], pair[1])));
            }
        }
        pairs
    }

    /// Pairs of calls that several processes fail to make to a service, and a death meanwhile, for no
    /// known reason, of one that needs that service.
    fn dependents(&self) -> Vec<(usize, usize)> {
        let mut calls: BTreeMap<Daemon, Vec<usize>> = BTreeMap::new();
        for (at, call) in self.symptoms.iter().enumerate() {
            let is_root = self.matters[at] && self.causes[at].is_none() && call.span.is_some();
            if let Some(callee) = call.callees.first().filter(|_| is_root) {
                calls.entry(callee.process.role).or_default().push(at);
            }
        }
        let is_unexplained = |death: &usize| {
            let symptom = &self.symptoms[*death];
            symptom.alarming && symptom.is_last_words() && self.root_of(*death).is_vague()
        };
        let mut pairs = Vec::new();
        for death in (0..self.symptoms.len()).filter(is_unexplained) {
            let (dead, died) = (&self.symptoms[death], self.symptoms[death].began());
            let is_needed = |role: &Role| {
                role.single
                    && role.name != dead.process.role
                    && role.callers.contains(&dead.process.role)
                    && role.effects.holds(dead.signature)
            };
            for (_, calls) in
                calls.iter().filter(|it| self.context.role(*it.0).is_some_and(is_needed))
            {
                let begun =
                    &calls[..calls.partition_point(|it| self.symptoms[*it].began() <= died)];
                let latest = begun.iter().rev().take(MAX_CALLS).copied();
                let meanwhile = Vec::from_iter(
                    latest.filter(|it| self.symptoms[*it].gap_to(dead) <= CLOCK_SLACK),
                );
                let callers = BTreeSet::from_iter(
                    meanwhile.iter().map(|it| self.symptoms[*it].process.key()),
                );
                pairs.extend(
                    meanwhile.first().filter(|_| callers.len() > 1).map(|call| (*call, death)),
                );
            }
        }
        pairs
    }

    fn root_of(&self, at: usize) -> &Symptom<'_> {
        let chain = std::iter::successors(Some(at), |at| Some(self.causes[*at]?.index));
        &self.symptoms[chain.last().unwrap_or(at)]
    }

    /// Pairs of roots in the tasks of one job that failed: it is one outage, however long it took.
    fn failed_jobs(&self) -> Vec<(usize, usize)> {
        let (mut pairs, mut first) = (Vec::new(), BTreeMap::new());
        for (at, root) in
            self.symptoms.iter().enumerate().filter(|(at, _)| self.causes[*at].is_none())
        {
            let is_failed = |job: &&String| self.context.memory.tasks.failure_of(job).is_some();
            // One that names several jobs is the trouble of none of them.
            let job = root.jobs.first().filter(|_| root.jobs.len() == 1 && !root.is_death());
            pairs.extend(job.filter(is_failed).map(|job| (*first.entry(job).or_insert(at), at)));
        }
        pairs
    }

    /// Pairs of deaths in one log with no time of serving between them, and for one reason.
    fn failed_starts(&self) -> Vec<(usize, usize)> {
        let mut deaths: BTreeMap<usize, usize> = BTreeMap::new();
        for (at, death) in self.symptoms.iter().enumerate().filter(|(_, it)| it.alarming) {
            // An error in `.out` may be all that a start leaves.
            let is_end = death.is_death() || death.group.first.is_none();
            if let Some(instance) = death.process.instance.filter(|_| is_end) {
                deaths.entry(instance).or_insert(at);
            }
        }
        let reason = |death: usize| {
            let root = self.root_of(death);
            (root.family(), root.exception.filter(|_| root.is_vague()).map(exception_template))
        };
        let (mut pairs, mut latest) = (Vec::new(), BTreeMap::new());
        for (instance, death) in deaths {
            let own = self.context.instance(instance);
            let earlier = latest.insert(
                (own.stream, reason(death)),
                (self.symptoms[death].last_instance.unwrap_or(instance), death),
            );
            let Some((before, earlier)) = earlier else { continue };
            let has_served = recovery::served_again(before, self.context).is_some_and(|since| {
                self.symptoms[death].began().is_some_and(|died| died.since(since) > 4 * CLOCK_SLACK)
            });
            pairs.extend((!has_served).then_some((earlier, death)));
        }
        pairs
    }
}

/// Whether `root`, which has no cause, is the same trouble as `other`.
fn is_same_trouble(
    root: &Symptom,
    other: &Symptom,
    root_matters: bool,
    other_is_root: bool,
) -> bool {
    let gap = root.gap_to(other);
    // The agent's own troubles say nothing about the cluster, or about each other.
    if root.family() == "agent" || other.family() == "agent" {
        // One that has lasted for days must not hide the same trouble on another host today.
        let apart = root.began().zip(other.began()).map(|(a, b)| a.abs_diff(b));
        let are_one = root.process.shares_machine(&other.process) || apart <= Some(GROUP_GAP);
        return other_is_root
            && are_one
            && root.signature.id == other.signature.id
            && gap <= GROUP_GAP;
    }
    let same_process = root.process.is(&other.process);
    if root.family() != other.family() {
        return root_matters && other.alarming && same_process && gap <= GROUP_GAP;
    }
    if root.is_death() && other.is_death() {
        let is_same_instance = root.process.instance.is_some()
            && root.process.instance == other.process.instance
            || root.process.port.is_some() && root.process.name == other.process.name;
        // Several daemons may share a log, where not every line of an abort names its own.
        let is_same_abort = root.file == other.file
            && gap <= CLOCK_SLACK
            && root.process.role == other.process.role
            && root.group.about.is_none()
            && root.is_last_words()
            && other.is_last_words();
        return same_process && (gap <= GROUP_GAP || is_same_instance)
            || is_same_abort
            || other_is_root && is_mass_departure(root, other, gap);
    }
    let both = |wanted| root.has(wanted) && other.has(wanted);
    let same_peer =
        root.peers.iter().any(|peer| other.peers.iter().any(|it| it.key() == peer.key()));
    let same_job = !root.jobs.is_disjoint(&other.jobs);
    let same_condition = root.group.hold.is_some()
        && root.signature.id == other.signature.id
        && root.family() == "imbalance";
    same_job && gap <= JOB_GAP
        || gap <= GROUP_GAP
            && (same_process
                || other_is_root && (both(Trait::SharedService) || same_peer || same_condition))
}

/// Whether `other` is slow or unanswered calls to the host of `root`, whose own calls time out, or
/// calls that name nobody, from a host that `root` waits for.
fn is_other_end(root: &Symptom, other: &Symptom) -> bool {
    root.has(Trait::Timeout)
        && (other.has(Trait::Timeout) || other.has(Trait::Backdated))
        && !root.process.shares_machine(&other.process)
        && (other.names(&root.process.host())
            || other.peers.is_empty()
                && other.has(Trait::Timeout)
                && root.names(&other.process.host()))
        && root.gap_to(other) <= CLOCK_SLACK
}

/// Whether one service threw the same exception at both, at about the same time.
fn got_the_same_answer(a: &Symptom, b: &Symptom) -> bool {
    a.is_unknown()
        && a.exception.is_some()
        && a.gap_to(b) <= CLOCK_SLACK
        && a.callees.iter().any(|callee| b.names(&callee.process))
        && a.exception.map(exception_template) == b.exception.map(exception_template)
}

/// Workers that a scheduler loses in the same sweep went for one reason, such as a switch.
fn is_mass_departure(a: &Symptom, b: &Symptom, gap: Duration) -> bool {
    a.signature.id == b.signature.id
        && a.has(Trait::Departure)
        && a.process.port.is_none()
        && gap <= CLOCK_SLACK
}

/// Whether two roots in different processes point to one cause that no log shows.
fn share_a_cause(a: &Symptom, b: &Symptom, context: &Context) -> bool {
    let gap = a.gap_to(b);
    if a.has(Trait::HostWide) && b.has(Trait::HostWide) {
        let service = |it: &Symptom| context.role(it.process.role).map(|role| &role.service);
        let were_killed_together =
            a.is_silent_end() && b.is_silent_end() && service(a) == service(b);
        return gap <= CLOCK_SLACK
            && (a.process.shares_machine(&b.process) || were_killed_together)
            || froze_together(a, b);
    }
    // An address that no log accounts for is likely that of the process which has the same trouble.
    let is_unplaced = |it: &Symptom| {
        it.process.stream.is_none() && it.process.machine.as_deref().is_some_and(is_address)
    };
    if a.family() == b.family()
        && a.process.role == b.process.role
        && is_unplaced(a) != is_unplaced(b)
        && !a.is_death()
        && gap <= CLOCK_SLACK
    {
        return true;
    }
    let same_callee = a
        .callees
        .iter()
        .any(|one| b.callees.iter().any(|other| one.process.key() == other.process.key()));
    // A host that is cut off fails to reach others, and they fail to reach it.
    let is_cut_off = |one: &Symptom, other: &Symptom| {
        let is_unanswered = |it: &Symptom| it.has(Trait::Timeout) || it.has(Trait::Departure);
        is_unanswered(one)
            && is_unanswered(other)
            && (one.process.shares_machine(&other.process) || other.names(&one.process.host()))
    };

    let same_error = (a.alarming || a.is_unknown())
        && a.signature.id == b.signature.id
        && a.exception.is_some()
        && a.callees.is_empty()
        && (a.fails_like(b)
            || a.exception.map(exception_template) == b.exception.map(exception_template));
    // Each may wrap the exception in its own way, but chance does not start them in one moment.
    let is_simultaneous = a.signature.id == b.signature.id
        && !a.is_vague()
        && a.exception.is_some()
        && a.began_with(b);
    is_simultaneous
        || gap <= GROUP_GAP && (same_callee || same_error)
        || gap <= 2 * CLOCK_SLACK && (is_cut_off(a, b) || is_cut_off(b, a))
}

/// Hosts that stand still for the same seconds, with no collection, are guests of one machine.
fn froze_together(a: &Symptom, b: &Symptom) -> bool {
    let is_freeze =
        |it: &Symptom| it.group.evidence.first().is_some_and(|it| it.text.contains("No GCs"));
    is_freeze(a) && is_freeze(b) && a.began_with(b)
}
