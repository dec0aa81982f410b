//! Finds the symptoms that could be tied to a given one, without trying every pair.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use regionwatch_patterns::{Join, Link, Selection, Signature, Time, Trait};

use super::symptom::Symptom;

/// For each name that it shares, a symptom is compared with this many before it at most.
const MAX_CANDIDATES: usize = 120;

/// What kind of name, and the name.
type Name<'s> = (&'static str, &'s str);
/// Holds the causes that need nothing in common with their effects.
const CLUSTER_WIDE: Name = ("cluster", "");
/// The span of a symptom without a time, which is near to any other.
const ALWAYS: (Time, Time) = (Time(i64::MIN), Time(i64::MAX));

pub struct Index<'a> {
    /// By symptom: the number of its signature, its span, and the buckets to look in.
    signatures: Vec<usize>,
    spans: Vec<(Time, Time)>,
    wanted: Vec<Vec<usize>>,
    /// The symptoms that have one name, in the order in which they began.
    buckets: Vec<Vec<usize>>,
    /// By the signature of the effect, then that of the cause.
    links: Vec<Vec<Vec<&'a Link>>>,
}

impl<'a> Index<'a> {
    /// `symptoms` must be in the order in which they began.
    pub fn new(symptoms: &[Symptom<'a>], links: &'a [Link]) -> Index<'a> {
        let mut distinct: Vec<&Signature> = Vec::new();
        let mut numbers = HashMap::new();
        let number = |symptom: &Symptom<'a>| {
            *numbers.entry(&symptom.signature.id).or_insert_with(|| {
                distinct.push(symptom.signature);
                distinct.len() - 1
            })
        };
        let signatures: Vec<usize> = symptoms.iter().map(number).collect();
        let sides = |side: fn(&Link) -> &Selection| -> Vec<Vec<bool>> {
            let of = |it: &&Signature| links.iter().map(|link| side(link).holds(it)).collect();
            distinct.iter().map(of).collect()
        };
        let (causes, effects) = (sides(|link| &link.causes), sides(|link| &link.effects));
        let between = |effect: &[bool], cause: &[bool]| {
            (0..links.len()).filter(|at| effect[*at] && cause[*at]).map(|at| &links[at]).collect()
        };
        let is_wide = |side: &[bool]| {
            links.iter().zip(side).any(|(link, has)| *has && link.on.contains(&Join::Cluster))
        };

        let (mut wanted, mut buckets) = (Vec::new(), Vec::<Vec<usize>>::new());
        let mut bucket_of: HashMap<Name, usize> = HashMap::new();
        for (at, (symptom, signature)) in symptoms.iter().zip(&signatures).enumerate() {
            let mut number = |name| {
                let next = bucket_of.len();
                *bucket_of.entry(name).or_insert(next)
            };
            let mut own: Vec<usize> = names_of(symptom).into_iter().map(&mut number).collect();
            let as_cause =
                (symptom.alarming && is_wide(&causes[*signature])).then(|| number(CLUSTER_WIDE));
            let listed: Vec<usize> = own.iter().copied().chain(as_cause).collect();

            let peers = peer_machines(symptom).map(|machine| ("machine", machine));
            let as_peer = symptom.process.machine.as_deref().map(|machine| ("peer", machine));
            let homes = symptom.homes.iter().map(|server| ("name", *server));
            let as_effect = is_wide(&effects[*signature]).then_some(CLUSTER_WIDE);
            own.extend(peers.chain(as_peer).chain(homes).chain(as_effect).map(&mut number));
            wanted.push(own);
            buckets.resize(bucket_of.len(), Vec::new());
            listed.into_iter().for_each(|bucket| buckets[bucket].push(at));
        }
        Index {
            signatures,
            spans: symptoms.iter().map(|symptom| symptom.span.unwrap_or(ALWAYS)).collect(),
            wanted,
            buckets,
            links: effects.iter().map(|e| causes.iter().map(|c| between(e, c)).collect()).collect(),
        }
    }

    /// The links by which `cause` can bring about `effect`.
    pub fn links(&self, cause: usize, effect: usize) -> &[&'a Link] {
        &self.links[self.signatures[effect]][self.signatures[cause]]
    }

    /// The others that have a name in common with symptom `at`, and lie within `reach` of it.
    pub fn near(&self, at: usize, reach: Duration) -> Vec<usize> {
        let window = (self.spans[at].0 - reach, self.spans[at].1 + reach);
        let is_near = |other: &usize| {
            let (began, ended) = self.spans[*other];
            *other != at && began <= window.1 && ended >= window.0
        };
        let mut found = Vec::new();
        for bucket in self.wanted[at].iter().map(|bucket| &self.buckets[*bucket]) {
            let middle = bucket.partition_point(|other| *other < at);
            let (from, to) = (middle.saturating_sub(MAX_CANDIDATES), middle + MAX_CANDIDATES / 4);
            // The earliest are those without a time, and those that have gone on the longest.
            let earliest = &bucket[..from.min(MAX_CANDIDATES / 10)];
            let candidates = earliest.iter().chain(&bucket[from..to.min(bucket.len())]);
            found.extend(candidates.copied().filter(is_near));
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn peer_machines<'s>(symptom: &'s Symptom) -> impl Iterator<Item = &'s str> {
    let callees = symptom.callees.iter().map(|callee| &callee.process);
    symptom.peers.iter().chain(callees).filter_map(|peer| peer.machine.as_deref())
}

fn names_of<'s>(symptom: &'s Symptom) -> Vec<Name<'s>> {
    let (process, group) = (&symptom.process, symptom.group);
    let is_shared = symptom.has(Trait::SharedService)
        || symptom.has(Trait::HostWide)
        || symptom.alarming
        || symptom.is_unknown()
        || group.hold.is_some();
    let single = [
        ("machine", process.machine.as_deref()),
        ("name", process.name),
        ("stream", process.stream.as_deref()),
        ("file", Some(&group.origin.file)),
        ("family", is_shared.then_some(&symptom.signature.family)),
    ];
    let mut names = Vec::from_iter(
        (single.into_iter().filter_map(|(kind, name)| Some((kind, name?))))
            .chain(peer_machines(symptom).map(|machine| ("peer", machine)))
            .chain(group.regions.iter().map(|region| ("region", region.as_str())))
            .chain(symptom.jobs.iter().map(|job| ("job", job.as_str()))),
    );
    names.sort_unstable();
    names.dedup();
    names
}
