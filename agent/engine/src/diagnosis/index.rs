//! Finds the sightings that could be tied to a given one, without trying every pair.

use std::collections::HashMap;
use std::time::Duration;

use regionwatch_patterns::{Join, Link, Signature, Time, Trait};

use super::sighting::Sighting;

/// For each name that it shares, a sighting is compared with this many before it at most.
const MAX_CANDIDATES: usize = 120;

/// What kind of name, and the name.
type Name<'s> = (&'static str, &'s str);
/// Holds the causes that need nothing in common with their effects.
const CLUSTER_WIDE: Name = ("cluster", "");

pub struct Index<'a> {
    /// By sighting: the number of its signature, its span, and the buckets to look in.
    signatures: Vec<usize>,
    spans: Vec<Option<(Time, Time)>>,
    wanted: Vec<Vec<usize>>,
    /// The sightings that have one name, in the order in which they began.
    buckets: Vec<Vec<usize>>,
    /// By the signature of the effect, then that of the cause.
    links: Vec<Vec<Vec<&'a Link>>>,
    /// By sighting: the last search that met it.
    met: Vec<usize>,
    searches: usize,
}

impl<'a> Index<'a> {
    /// `sightings` must be in the order in which they began.
    pub fn new(sightings: &[Sighting<'a>], links: &'a [Link]) -> Index<'a> {
        let mut distinct: Vec<&Signature> = Vec::new();
        let mut numbers = HashMap::new();
        let number = |sighting: &Sighting<'a>| {
            *numbers.entry(&sighting.signature.id).or_insert_with(|| {
                distinct.push(sighting.signature);
                distinct.len() - 1
            })
        };
        let signatures: Vec<usize> = sightings.iter().map(number).collect();
        let roles = |side: fn(&Link) -> &regionwatch_patterns::Selection| -> Vec<Vec<bool>> {
            distinct
                .iter()
                .map(|s| links.iter().map(|link| side(link).holds(s)).collect())
                .collect()
        };
        let (causes, effects) = (roles(|link| &link.causes), roles(|link| &link.effects));
        let between = |effect: &[bool], cause: &[bool]| {
            (0..links.len()).filter(|at| effect[*at] && cause[*at]).map(|at| &links[at]).collect()
        };
        let is_wide = |role: &[bool]| {
            links.iter().zip(role).any(|(link, has)| *has && link.on.contains(&Join::Cluster))
        };

        let (mut wanted, mut buckets) = (Vec::new(), Vec::<Vec<usize>>::new());
        let mut bucket_of: HashMap<Name, usize> = HashMap::new();
        for (at, (sighting, signature)) in sightings.iter().zip(&signatures).enumerate() {
            let mut number = |name| {
                let next = bucket_of.len();
                *bucket_of.entry(name).or_insert(next)
            };
            let mut own: Vec<usize> = names_of(sighting).into_iter().map(&mut number).collect();
            let as_cause =
                (sighting.alarming && is_wide(&causes[*signature])).then(|| number(CLUSTER_WIDE));
            let listed: Vec<usize> = own.iter().copied().chain(as_cause).collect();

            let peers = sighting.peers.iter().map(|(machine, _)| ("machine", machine.as_str()));
            let as_peer = sighting.subject.machine.as_deref().map(|machine| ("peer", machine));
            let homes = sighting.homes.iter().map(|server| ("name", *server));
            let as_effect = is_wide(&effects[*signature]).then_some(CLUSTER_WIDE);
            own.extend(peers.chain(as_peer).chain(homes).chain(as_effect).map(&mut number));
            wanted.push(own);
            buckets.resize(bucket_of.len(), Vec::new());
            listed.into_iter().for_each(|bucket| buckets[bucket].push(at));
        }
        Index {
            signatures,
            spans: sightings.iter().map(|sighting| sighting.span).collect(),
            wanted,
            buckets,
            links: effects.iter().map(|e| causes.iter().map(|c| between(e, c)).collect()).collect(),
            met: vec![0; sightings.len()],
            searches: 0,
        }
    }

    /// The links by which one sighting can cause another.
    pub fn links(&self, cause: usize, effect: usize) -> &[&'a Link] {
        &self.links[self.signatures[effect]][self.signatures[cause]]
    }

    /// The others that have a name in common with sighting `at`, and lie within `reach` of it.
    pub fn near(&mut self, at: usize, reach: Duration) -> Vec<usize> {
        self.searches += 1;
        self.met[at] = self.searches;
        let window = self.spans[at].map(|(began, end)| (began - reach, end + reach));
        let mut found = Vec::new();
        for bucket in self.wanted[at].iter().map(|bucket| &self.buckets[*bucket]) {
            let middle = bucket.partition_point(|other| *other < at);
            let (from, to) = (middle.saturating_sub(MAX_CANDIDATES), middle + MAX_CANDIDATES / 4);
            // The earliest are those without a time, and those that have gone on the longest.
            let earliest = bucket[..from].iter().take(MAX_CANDIDATES / 10);
            for other in earliest.chain(&bucket[from..to.min(bucket.len())]).copied() {
                let is_near =
                    window.zip(self.spans[other]).is_none_or(|(w, s)| s.0 <= w.1 && s.1 >= w.0);
                if is_near
                    && std::mem::replace(&mut self.met[other], self.searches) != self.searches
                {
                    found.push(other);
                }
            }
        }
        found
    }
}

fn names_of<'s>(sighting: &'s Sighting) -> Vec<Name<'s>> {
    let (subject, episode) = (&sighting.subject, &sighting.episode);
    let is_shared = sighting.signature.has(Trait::SharedService) || episode.hold.is_some();
    let single = [
        ("machine", subject.machine.as_deref()),
        ("name", subject.name.as_deref()),
        ("stream", subject.stream.as_deref()),
        ("file", Some(&episode.origin.file)),
        ("family", is_shared.then_some(&sighting.signature.family)),
    ];
    (single.into_iter().filter_map(|(kind, name)| Some((kind, name?))))
        .chain(sighting.peers.iter().map(|(machine, _)| ("peer", machine.as_str())))
        .chain(episode.regions.iter().map(|region| ("region", region.as_str())))
        .chain(sighting.jobs.iter().map(|job| ("job", job.as_str())))
        .collect()
}
