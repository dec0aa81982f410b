//! Finds the sightings that could be tied to a given one, without trying every pair.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use regionwatch_patterns::{Join, Link, Signature, Time, Trait};

use super::sighting::Sighting;

/// For each name that it shares, a sighting is compared with this many before it at most.
const MAX_CANDIDATES: usize = 120;

/// What kind of name, and the name.
type Name<'s> = (&'static str, &'s str);
/// Holds the causes that need nothing in common with their effects.
const CLUSTER_WIDE: Name = ("cluster", "");
/// The span of a sighting without a time, which is near to any other.
const ALWAYS: (Time, Time) = (Time(i64::MIN), Time(i64::MAX));

pub struct Index<'a> {
    /// By sighting: the number of its signature, its span, and the buckets to look in.
    signatures: Vec<usize>,
    spans: Vec<(Time, Time)>,
    wanted: Vec<Vec<usize>>,
    /// The sightings that have one name, in the order in which they began.
    buckets: Vec<Vec<usize>>,
    /// By the signature of the effect, then that of the cause.
    links: Vec<Vec<Vec<&'a Link>>>,
}

/// One thread's way into an index.
pub struct Finder<'i, 'a> {
    index: &'i Index<'a>,
    /// By sighting: the last search that met it.
    met: Vec<u32>,
    searches: u32,
    /// What the last search found is at the front.
    found: Vec<usize>,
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

            let peers = sighting.peers.iter().map(|(machine, _)| ("machine", &**machine));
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
            spans: sightings.iter().map(|sighting| sighting.span.unwrap_or(ALWAYS)).collect(),
            wanted,
            buckets,
            links: effects.iter().map(|e| causes.iter().map(|c| between(e, c)).collect()).collect(),
        }
    }

    pub fn finder(&self) -> Finder<'_, 'a> {
        let count = self.spans.len();
        Finder { index: self, met: vec![0; count], searches: 0, found: vec![0; count] }
    }

    /// For each signature of a cause, the links by which it can bring about `effect`.
    fn links_to(&self, effect: usize) -> &[Vec<&'a Link>] {
        &self.links[self.signatures[effect]]
    }
}

impl<'a> Finder<'_, 'a> {
    /// Visits the sightings near `effect` that can cause it, with each link by which they can.
    pub fn causes(
        &mut self,
        effect: usize,
        reach: Duration,
        mut visit: impl FnMut(usize, &'a Link),
    ) {
        let (index, links) = (self.index, self.index.links_to(effect));
        if links.iter().any(|links| !links.is_empty()) {
            for &cause in self.near(effect, reach) {
                links[index.signatures[cause]].iter().for_each(|link| visit(cause, link));
            }
        }
    }

    /// The others that have a name in common with sighting `at`, and lie within `reach` of it.
    pub fn near(&mut self, at: usize, reach: Duration) -> &[usize] {
        self.searches += 1;
        let Index { spans, wanted, buckets, .. } = self.index;
        let (search, met, found) = (self.searches, &mut self.met[..], &mut self.found[..]);
        met[at] = search;
        let window = (spans[at].0 - reach, spans[at].1 + reach);
        let mut count = 0;
        for bucket in wanted[at].iter().map(|bucket| &buckets[*bucket]) {
            let middle = bucket.partition_point(|other| *other < at);
            let (from, to) = (middle.saturating_sub(MAX_CANDIDATES), middle + MAX_CANDIDATES / 4);
            // The earliest are those without a time, and those that have gone on the longest.
            let earliest = &bucket[..from.min(MAX_CANDIDATES / 10)];
            for part in [earliest, &bucket[from..to.min(bucket.len())]] {
                for &other in part {
                    if met[other] != search {
                        met[other] = search;
                        // No branch, since no processor could guess it.
                        let (began, ended) = spans[other];
                        found[count] = other;
                        count += usize::from((began <= window.1) & (ended >= window.0));
                    }
                }
            }
        }
        &found[..count]
    }
}

fn names_of<'s>(sighting: &'s Sighting) -> Vec<Name<'s>> {
    let (subject, episode) = (&sighting.subject, sighting.episode);
    let is_shared = sighting.signature.has(Trait::SharedService) || episode.hold.is_some();
    let single = [
        ("machine", subject.machine.as_deref()),
        ("name", subject.name),
        ("stream", subject.stream.as_deref()),
        ("file", Some(&episode.origin.file)),
        ("family", is_shared.then_some(&sighting.signature.family)),
    ];
    (single.into_iter().filter_map(|(kind, name)| Some((kind, name?))))
        .chain(sighting.peers.iter().map(|(machine, _)| ("peer", &**machine)))
        .chain(episode.regions.iter().map(|region| ("region", region.as_str())))
        .chain(sighting.jobs.iter().map(|job| ("job", job.as_str())))
        .collect()
}
