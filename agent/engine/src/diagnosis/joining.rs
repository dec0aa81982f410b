//! Joins sightings into groups, each with one root.
//!
//! Every sighting gets at most one cause, its likeliest, so two faults that share a victim stay
//! apart. Sightings that have no cause are then put with their kin.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::time::Duration;

use regionwatch_patterns::spread::spread;
use regionwatch_patterns::{Confidence, Join, Link, Severity, Trait};

use super::Scene;
use super::index::{Finder, Index};
use super::sighting::Sighting;
use crate::memory::RUN_GAP;

/// Threads of one daemon report an effect and its cause in either order.
const THREAD_SLACK: Duration = Duration::from_secs(3);
/// How far the clocks of two hosts may differ. HBase refuses a server beyond this.
const CLOCK_SLACK: Duration = Duration::from_secs(30);
/// A job's attempts time out ten minutes apart.
const JOB_GAP: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub index: usize,
    pub confidence: Confidence,
    pub join: Join,
}

pub struct Joined {
    /// By sighting.
    pub causes: Vec<Option<Cause>>,
    /// The sightings of each incident.
    pub groups: Vec<Vec<usize>>,
}

/// `sightings` must be in the order in which they began.
pub fn join(sightings: &mut [Sighting], index: &Index, scene: &Scene) -> Joined {
    let mut sets = Sets((0..sightings.len()).collect());
    let mut causes: Vec<Option<Cause>> = vec![None; sightings.len()];
    for (_, effect, cause) in ranked_edges(sightings, index, scene) {
        if causes[effect].is_none() && sets.merge(effect, cause.index) {
            causes[effect] = Some(cause);
        }
    }
    for (effect, cause) in causes.iter().enumerate().filter_map(|(at, cause)| Some((at, (*cause)?)))
    {
        if bear_each_other_out(&sightings[cause.index], &sightings[effect], cause.join) {
            sightings[effect].alarming = true;
            sightings[cause.index].alarming = true;
        }
    }
    let mut matters = vec![false; sightings.len()];
    for alarming in (0..sightings.len()).filter(|at| sightings[*at].alarming) {
        matters[sets.find(alarming)] = true;
    }
    let matters: Vec<bool> = (0..sightings.len()).map(|at| matters[sets.find(at)]).collect();
    let roots: Vec<usize> = (0..sightings.len()).filter(|at| causes[*at].is_none()).collect();
    let linked = Linked { sightings, causes: &causes, matters: &matters };
    let kin = spread(roots.len(), scene.threads, || {
        let (mut finder, roots) = (index.finder(), &roots);
        move |at| linked.kin_of(roots[at], &mut finder)
    });
    for (root, kin) in roots.iter().zip(kin) {
        for other in kin {
            sets.merge(*root, other);
        }
    }
    let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for at in 0..sightings.len() {
        groups.entry(sets.find(at)).or_default().push(at);
    }
    let groups =
        groups.into_values().filter(|group| group.iter().any(|at| sightings[*at].alarming));
    Joined { causes, groups: groups.collect() }
}

/// The sightings, once each has its cause.
#[derive(Clone, Copy)]
struct Linked<'s, 'a> {
    sightings: &'s [Sighting<'a>],
    causes: &'s [Option<Cause>],
    /// By sighting: its causes and effects hold something alarming.
    matters: &'s [bool],
}

impl Linked<'_, '_> {
    /// Those with which `root`, which has no cause, is to be put.
    fn kin_of(self, root: usize, finder: &mut Finder) -> Vec<usize> {
        let Linked { sightings, causes, matters } = self;
        // Its departure may be noticed long after a server's last words.
        let reaches_far = sightings[root].is_death() || !sightings[root].jobs.is_empty();
        let near = finder.near(root, if reaches_far { 4 * JOB_GAP } else { RUN_GAP });
        let is_root = |other: usize| causes[other].is_none();
        let is_kin = |other: &usize| {
            matters[*other]
                && are_kin(&sightings[root], &sightings[*other], matters[root], is_root(*other))
        };
        // A root with kin in two incidents does not make them one, unless they are roots too.
        let (mut roots, effects): (Vec<usize>, Vec<usize>) =
            near.iter().copied().filter(is_kin).partition(|other| is_root(*other));
        if matters[root] {
            roots.extend(effects.into_iter().min());
            roots
        } else {
            Vec::from_iter(roots.into_iter().min().or(effects.into_iter().min()))
        }
    }
}

/// A warning that would be ignored alone matters once another record shows that it did harm.
fn bear_each_other_out(cause: &Sighting, effect: &Sighting, join: Join) -> bool {
    let counts = |s: &Sighting| {
        s.episode.severity > Severity::Info && !s.signature.incident.never && !s.excused
    };
    let are_two_facts =
        !matches!(join, Join::Record | Join::Cluster) && cause.family() != effect.family();
    are_two_facts && counts(cause) && counts(effect) && cause.episode.hold.is_none()
}

/// Every possible cause of every sighting, the likeliest first.
fn ranked_edges(
    sightings: &[Sighting],
    index: &Index,
    scene: &Scene,
) -> Vec<(impl Ord + use<>, usize, Cause)> {
    let links = scene.catalogue.links();
    let reach = links.iter().map(|link| link.within.max(link.lead)).max();
    let reach = reach.unwrap_or_default() + CLOCK_SLACK;
    let edges = spread(sightings.len(), scene.threads, || {
        let (mut finder, mut own) = (index.finder(), Vec::new());
        move |at: usize| {
            own.clear();
            finder.causes(at, reach, |other, link| {
                let (cause, effect) = (&sightings[other], &sightings[at]);
                let Some((join, in_order)) = tie(cause, effect, link) else { return };
                let confidence =
                    if join == Join::Cluster { Confidence::Low } else { link.confidence };
                let gap = effect.began().zip(cause.span).map(|(began, (_, end))| began.since(end));
                let strength =
                    Reverse((confidence, cause.episode.severity, cause.signature.priority));
                let rank =
                    (join == Join::Cluster, !in_order, join != Join::Record, strength, join, gap);
                own.push((rank, at, Cause { index: other, confidence, join }));
            });
            // Later choices matter only if the first would close a circle.
            own.sort_by(likeliest_first);
            own[..own.len().min(8)].to_vec()
        }
    });
    let mut edges: Vec<_> = edges.flatten().collect();
    edges.sort_by(likeliest_first);
    edges
}

fn likeliest_first<R: Ord>(a: &(R, usize, Cause), b: &(R, usize, Cause)) -> Ordering {
    (&a.0, a.1, a.2.index).cmp(&(&b.0, b.1, b.2.index))
}

/// What ties `cause` to `effect` under `link`, and whether the cause came first.
fn tie(cause: &Sighting, effect: &Sighting, link: &Link) -> Option<(Join, bool)> {
    if std::ptr::eq(cause.signature, effect.signature)
        || cause.signature.has(Trait::Symptom) && !link.faint
    {
        return None;
    }
    let same_file = cause.file == effect.file;
    let first_record = effect.episode.lines.first().filter(|_| same_file);
    if first_record.is_some_and(|line| cause.episode.lines.contains(line)) {
        // What the engine infers from a record is not that record.
        let is_inferred = cause.signature.patterns.is_empty();
        return (link.on.contains(&Join::Record) || is_inferred).then_some((Join::Record, true));
    }
    if !cause.alarming && cause.episode.severity == Severity::Info && !link.faint {
        return None;
    }
    let in_order = match (cause.span, effect.began()) {
        (Some((began, end)), Some(effect_began)) => {
            let slack = if cause.subject.is_same_machine(&effect.subject) && same_file {
                THREAD_SLACK
            } else {
                CLOCK_SLACK
            };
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
        Join::Server => {
            cause.subject.is_same_daemon(&effect.subject) && !follows_restart(cause, effect)
        }
        Join::Observer => same_file && in_order && lasts_most_of(cause, effect),
        Join::Host => cause.subject.is_same_machine(&effect.subject),
        Join::Peer => {
            effect.names(&cause.subject) && !cause.subject.is_same_daemon(&effect.subject)
        }
        Join::Victim => cause.names(&effect.subject),
        Join::Attempt => !cause.episode.attempts.is_disjoint(&effect.episode.attempts),
        Join::Job => !cause.jobs.is_disjoint(&effect.jobs),
        Join::Region => shares_region(cause, effect),
        // A victim that names a peer has said who is to blame.
        Join::Cluster => {
            cause.alarming
                && is_placed
                && (effect.peers.is_empty()
                    || cause.peers == effect.peers
                    || effect.signature.has(Trait::SharedService))
        }
    };
    link.on.iter().copied().filter(holds).min().map(|join| (join, in_order))
}

/// What happened to a daemon does not explain what happens to the one that replaced it.
fn follows_restart(cause: &Sighting, effect: &Sighting) -> bool {
    cause.subject.life.zip(effect.subject.life).is_some_and(|(a, b)| a != b)
        && cause.subject.stream == effect.subject.stream
}

fn lasts_most_of(cause: &Sighting, effect: &Sighting) -> bool {
    let length = |sighting: &Sighting| sighting.signature.duration(&sighting.episode.fields);
    length(cause).zip(length(effect)).is_some_and(|(cause, effect)| cause > effect / 2)
}

fn shares_region(cause: &Sighting, effect: &Sighting) -> bool {
    let in_evidence =
        |region: &String| cause.episode.evidence.iter().any(|e| e.text.contains(region));
    cause.subject.name.is_some_and(|server| effect.homes.contains(server))
        || effect
            .episode
            .regions
            .iter()
            .any(|r| cause.episode.regions.contains(r) || in_evidence(r))
}

/// Whether `root`, which has no cause, is the same trouble as `other`.
fn are_kin(root: &Sighting, other: &Sighting, root_matters: bool, other_is_root: bool) -> bool {
    let gap = match root.span.zip(other.span) {
        Some((a, b)) => a.0.since(b.1).max(b.0.since(a.1)),
        None => Duration::ZERO,
    };
    // The agent's own troubles say nothing about the cluster, or about each other.
    if root.family() == "agent" || other.family() == "agent" {
        // One that has lasted for days must not hide the same trouble on another host today.
        let apart = root.began().zip(other.began()).map(|(a, b)| a.since(b).max(b.since(a)));
        let are_one = root.subject.is_same_machine(&other.subject) || apart <= Some(RUN_GAP);
        return other_is_root
            && are_one
            && root.signature.id == other.signature.id
            && gap <= RUN_GAP;
    }
    let same_daemon = root.subject.is_same_daemon(&other.subject);
    if root.family() != other.family() {
        return root_matters && other.alarming && same_daemon && gap <= RUN_GAP;
    }
    if root.is_death() && other.is_death() {
        return same_daemon
            && (gap <= RUN_GAP
                || root.subject.port.is_some() && root.subject.name == other.subject.name)
            || other_is_root && is_mass_departure(root, other, gap);
    }
    let both = |wanted| root.signature.has(wanted) && other.signature.has(wanted);
    let same_peer = root.peers.iter().any(|peer| other.peers.contains(peer));
    let same_job = !root.jobs.is_disjoint(&other.jobs);
    let same_condition = root.episode.hold.is_some()
        && root.signature.id == other.signature.id
        && root.family() == "imbalance";
    same_job && gap <= JOB_GAP
        || gap <= RUN_GAP
            && (same_daemon
                || other_is_root && (both(Trait::SharedService) || same_peer || same_condition))
}

/// Workers that a scheduler loses in the same sweep went for one reason, such as a switch.
fn is_mass_departure(a: &Sighting, b: &Sighting, gap: Duration) -> bool {
    a.signature.id == b.signature.id
        && a.signature.has(Trait::Departure)
        && a.subject.port.is_none()
        && gap <= CLOCK_SLACK
}

/// Disjoint sets.
struct Sets(Vec<usize>);

impl Sets {
    fn find(&mut self, mut at: usize) -> usize {
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }

    /// False if they were one already.
    fn merge(&mut self, a: usize, b: usize) -> bool {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
        a != b
    }
}
