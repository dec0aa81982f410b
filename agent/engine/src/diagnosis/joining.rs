//! Joins sightings into groups, each with one root.
//!
//! Every sighting gets at most one cause, its likeliest, so two faults that share a victim stay
//! apart. Sightings that have no cause are then put with their kin.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use regionwatch_patterns::{Confidence, Join, Link, Severity, Time, Trait};

use super::Scene;
use super::sighting::Sighting;
use crate::memory::RUN_GAP;

/// Threads of one daemon report an effect and its cause in either order.
const THREAD_SLACK: Duration = Duration::from_secs(3);
/// How far the clocks of two hosts may differ. HBase refuses a server beyond this.
const CLOCK_SLACK: Duration = Duration::from_secs(30);
/// A job's attempts time out ten minutes apart.
const JOB_GAP: Duration = Duration::from_secs(30 * 60);
/// An effect is compared with this many earlier sightings at most, for each thing that it names.
const MAX_CANDIDATES: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub index: usize,
    pub confidence: Confidence,
}

pub struct Joined {
    /// By sighting.
    pub causes: Vec<Option<Cause>>,
    /// The sightings of each incident.
    pub groups: Vec<Vec<usize>>,
}

/// `sightings` must be in the order in which they began.
pub fn join(sightings: &[Sighting], scene: &Scene) -> Joined {
    let index = Index::new(sightings, scene);
    let mut sets = Sets((0..sightings.len()).collect());
    let mut causes: Vec<Option<Cause>> = vec![None; sightings.len()];
    for (_, effect, cause) in ranked_edges(sightings, &index, scene) {
        if causes[effect].is_none() && sets.merge(effect, cause.index) {
            causes[effect] = Some(cause);
        }
    }
    let mut matters = vec![false; sightings.len()];
    for alarming in (0..sightings.len()).filter(|at| sightings[*at].alarming) {
        matters[sets.find(alarming)] = true;
    }
    let matters: Vec<bool> = (0..sightings.len()).map(|at| matters[sets.find(at)]).collect();
    for root in (0..sightings.len()).filter(|at| causes[*at].is_none()) {
        let kin = index.near(root, sightings).filter(|other| {
            matters[*other]
                && are_kin(
                    &sightings[root],
                    &sightings[*other],
                    matters[root],
                    causes[*other].is_none(),
                )
        });
        // A root with kin in two incidents does not make them one, unless they are roots too.
        let (roots, effects): (Vec<usize>, Vec<usize>) =
            kin.partition(|other| causes[*other].is_none());
        let most = if matters[root] { usize::MAX } else { 1 };
        for other in roots.into_iter().chain(effects.into_iter().take(1)).take(most) {
            sets.merge(root, other);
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

/// Every possible cause of every sighting, the likeliest first.
fn ranked_edges(
    sightings: &[Sighting],
    index: &Index,
    scene: &Scene,
) -> Vec<(impl Ord + use<>, usize, Cause)> {
    let links = scene.catalogue.links();
    let mut edges = Vec::new();
    for (at, effect) in sightings.iter().enumerate() {
        let mut own = Vec::new();
        for other in index.near(at, sightings) {
            let cause = &sightings[other];
            let shared =
                index.causing[other].iter().filter(|link| index.affected[at].contains(link));
            for link in shared.map(|link| &links[*link]) {
                let Some((join, in_order)) = tie(cause, effect, link, scene) else { continue };
                let confidence =
                    if join == Join::Cluster { Confidence::Low } else { link.confidence };
                let gap = effect.began().zip(cause.span).map(|(began, (_, end))| began.since(end));
                let strength =
                    Reverse((confidence, cause.episode.severity, cause.signature.priority));
                let rank =
                    (join == Join::Cluster, !in_order, join != Join::Record, strength, join, gap);
                own.push((rank, at, Cause { index: other, confidence }));
            }
        }
        // Later choices matter only if the first would close a circle.
        own.sort_by_key(|(rank, _, cause)| (*rank, cause.index));
        own.truncate(8);
        edges.extend(own);
    }
    edges.sort_by_key(|(rank, effect, cause)| (*rank, *effect, cause.index));
    edges
}

/// What ties `cause` to `effect` under `link`, and whether the cause came first.
fn tie(cause: &Sighting, effect: &Sighting, link: &Link, scene: &Scene) -> Option<(Join, bool)> {
    if cause.signature.id == effect.signature.id
        || cause.signature.has(Trait::Symptom) && !link.faint
    {
        return None;
    }
    let same_file = cause.episode.origin.file == effect.episode.origin.file;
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
        Join::Host => cause.subject.is_same_machine(&effect.subject),
        Join::Peer => {
            effect.names(&cause.subject) && !cause.subject.is_same_daemon(&effect.subject)
        }
        Join::Victim => cause.names(&effect.subject),
        Join::Attempt => !cause.episode.attempts.is_disjoint(&effect.episode.attempts),
        Join::Job => !cause.jobs.is_disjoint(&effect.jobs),
        Join::Region => shares_region(cause, effect, scene),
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

fn shares_region(cause: &Sighting, effect: &Sighting, scene: &Scene) -> bool {
    let is_on_cause = |region: &String| {
        scene
            .cluster
            .server_of(region)
            .is_some_and(|server| cause.subject.name.as_deref() == Some(server))
    };
    let in_evidence =
        |region: &String| cause.episode.evidence.iter().any(|e| e.text.contains(region));
    effect
        .episode
        .regions
        .iter()
        .any(|r| cause.episode.regions.contains(r) || is_on_cause(r) || in_evidence(r))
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
        // Its departure may be noticed long after a server's last words.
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

/// Finds the sightings that could be tied to a given one without trying every pair.
struct Index {
    /// By sighting: the links in which it can be the cause, and the effect.
    causing: Vec<Vec<usize>>,
    affected: Vec<Vec<usize>>,
    /// By sighting: the buckets to look in.
    wanted: Vec<Vec<usize>>,
    /// Each in the order in which its sightings began.
    buckets: Vec<Vec<usize>>,
}

impl Index {
    fn new(sightings: &[Sighting], scene: &Scene) -> Index {
        let links = scene.catalogue.links();
        let mut index =
            Index { causing: vec![], affected: vec![], wanted: vec![], buckets: vec![] };
        let mut bucket_of: HashMap<(&str, &str), usize> = HashMap::new();
        let mut roles: HashMap<&str, (Vec<usize>, Vec<usize>)> = HashMap::new();
        let is_wide = |link: &usize| links[*link].on.contains(&Join::Cluster);
        for (at, sighting) in sightings.iter().enumerate() {
            let signature = sighting.signature;
            let (causing, affected) = roles.entry(&signature.id).or_insert_with(|| {
                let those = |side: fn(&Link) -> &regionwatch_patterns::Selection| {
                    (0..links.len()).filter(|link| side(&links[*link]).holds(signature)).collect()
                };
                (those(|link| &link.causes), those(|link| &link.effects))
            });
            let (subject, episode) = (&sighting.subject, &sighting.episode);
            let machine = subject.machine.as_deref();
            let peers = || sighting.peers.iter().map(|(machine, _)| machine.as_str());
            let homes = episode.regions.iter().filter_map(|region| scene.cluster.server_of(region));

            let mut shared: Vec<(&str, &str)> =
                machine.map(|m| ("machine", m)).into_iter().collect();
            shared.extend(subject.name.as_deref().map(|name| ("name", name)));
            shared.extend(subject.stream.as_deref().map(|stream| ("stream", stream)));
            shared.push(("file", &episode.origin.file));
            shared.extend(peers().map(|peer| ("peer", peer)));
            shared.extend(episode.regions.iter().map(|region| ("region", region.as_str())));
            shared.extend(sighting.jobs.iter().map(|job| ("job", job.as_str())));
            if signature.has(Trait::SharedService) || episode.hold.is_some() {
                shared.push(("family", &signature.family));
            }
            let mut listed = shared.clone();
            if sighting.alarming && causing.iter().any(is_wide) {
                listed.push(("wide", ""));
            }
            shared.extend(peers().map(|peer| ("machine", peer)));
            shared.extend(machine.map(|machine| ("peer", machine)));
            shared.extend(homes.map(|server| ("name", server)));
            if affected.iter().any(is_wide) {
                shared.push(("wide", ""));
            }
            let mut number = |key| {
                let next = bucket_of.len();
                *bucket_of.entry(key).or_insert(next)
            };
            index.wanted.push(shared.into_iter().map(&mut number).collect());
            let listed: Vec<usize> = listed.into_iter().map(&mut number).collect();
            index.buckets.resize(bucket_of.len(), Vec::new());
            listed.into_iter().for_each(|bucket| index.buckets[bucket].push(at));
            index.causing.push(causing.clone());
            index.affected.push(affected.clone());
        }
        index
    }

    /// The others that have a name in common with sighting `at`, and are not far from it in time.
    fn near<'s>(
        &self,
        at: usize,
        sightings: &'s [Sighting],
    ) -> impl Iterator<Item = usize> + use<'s> {
        let mut found: Vec<usize> = Vec::new();
        for bucket in self.wanted[at].iter().map(|bucket| &self.buckets[*bucket]) {
            let middle = bucket.partition_point(|other| *other < at);
            let (from, to) = (middle.saturating_sub(MAX_CANDIDATES), middle + MAX_CANDIDATES / 4);
            // The earliest are those without a time, and those that have gone on the longest.
            found.extend(bucket[..from].iter().take(MAX_CANDIDATES / 10));
            found.extend(&bucket[from..to.min(bucket.len())]);
        }
        let span = sightings[at].span;
        let is_far = move |(began, end): (Time, Time)| {
            span.is_some_and(|own| own.0.since(end).max(began.since(own.1)) > 4 * JOB_GAP)
        };
        found.retain(|other| *other != at && !sightings[*other].span.is_some_and(is_far));
        found.sort_unstable();
        found.dedup();
        found.into_iter()
    }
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
