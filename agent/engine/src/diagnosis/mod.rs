//! Works out findings and incidents from memory. It is a pure function, run afresh for every
//! report, so a cause that arrives late simply gives a better answer.
//!
//! 1. `sighting`: whom each episode is about, and when it began (by `lives` and `hosts`).
//! 2. `inferred`: add what no record says, such as a flush that never ended.
//! 3. `excuses`: set aside what comes with deliberate stops and ordinary starts.
//! 4. `joining`: give each sighting its likeliest cause, by the catalogue's links.
//! 5. `story`: tell each group as an incident, and see whether it is over (`recovery`).

mod deaths;
mod excuses;
mod findings;
mod hosts;
mod index;
mod inferred;
mod joining;
mod lives;
mod recovery;
mod sighting;
mod story;
mod wording;

use regionwatch_patterns::spread::{both, spread};
use regionwatch_patterns::{Catalogue, Severity, Time, UNRECOGNISED};

use self::excuses::{Excuse, Excuses};
use self::hosts::Hosts;
use self::index::Index;
use self::lives::Lives;
use self::sighting::Sighting;
use self::story::Story;
pub use self::wording::is_before;
use crate::cluster::Cluster;
use crate::memory::{Episode, Memory};
use crate::report::{Finding, Incident};

/// Fewer unknown errors of one shape than this in a minute are not shown.
const BURST: u64 = 10;
/// Fewer episodes than this are diagnosed before another thread would be of use.
const EPISODES_A_THREAD: usize = 1000;

/// All that diagnosis looks at.
pub struct Scene<'a> {
    catalogue: &'a Catalogue,
    memory: &'a Memory,
    cluster: &'a Cluster,
    hosts: Hosts,
    lives: Lives<'a>,
    /// The present, or the end of the logs.
    now: Option<Time>,
    /// More may still arrive.
    live: bool,
    /// Only part of the logs was asked for, so what has no time cannot be known to be in it.
    since: Option<Time>,
    windowed: bool,
    threads: usize,
}

/// An incident, and what is needed to know it again in the next diagnosis.
#[derive(Clone)]
pub struct Diagnosed {
    pub incident: Incident,
    /// The keys of its episodes, from cause to effect.
    pub episodes: Vec<u64>,
    pub waits_only_for_the_dead: bool,
}

impl<'a> Scene<'a> {
    pub fn new(
        catalogue: &'a Catalogue,
        memory: &'a Memory,
        cluster: &'a Cluster,
        now: Option<Time>,
        settings: &crate::Settings,
    ) -> Scene<'a> {
        let hosts = Hosts::new(memory);
        Scene {
            lives: Lives::new(memory, &hosts),
            hosts,
            catalogue,
            memory,
            cluster,
            live: now.is_some(),
            now: now.or(memory.logs.end),
            since: settings.since,
            windowed: settings.since.or(settings.until).is_some(),
            threads: settings.threads.min(memory.episodes.len() / EPISODES_A_THREAD).max(1),
        }
    }

    /// Diagnoses the episodes for which `include` holds.
    pub fn diagnose(&self, include: impl Fn(&Episode) -> bool) -> (Vec<Finding>, Vec<Diagnosed>) {
        let is_shown =
            |episode: &&Episode| episode.signature != UNRECOGNISED || episode.peak >= BURST;
        let remembered: Vec<&Episode> =
            self.memory.episodes.iter().filter(is_shown).filter(|it| include(it)).collect();
        let sight = |at: usize| Sighting::new(remembered[at], self);
        let mut suspects = Vec::with_capacity(2 * remembered.len());
        suspects.extend(spread(remembered.len(), self.threads, || sight).flatten());
        let stalls = inferred::stalls(self);
        suspects.extend(self.sight(&stalls));
        let silent_ends = inferred::silent_ends(self, &suspects);
        suspects.extend(self.sight(&silent_ends));

        let excuses = Excuses::new(self, &suspects);
        let is_deliberate = |sighting: &mut Sighting| {
            let excuse = excuses.of(sighting);
            sighting.excused = excuse.is_some() || !self.is_asked_for(sighting);
            sighting.alarming &= !sighting.excused;
            excuse == Some(Excuse::Deliberate)
        };
        let mut excused: Vec<Sighting> = suspects.extract_if(.., is_deliberate).collect();
        let network_suspects = inferred::network_suspects(self, &suspects);
        suspects.extend(self.sight(&network_suspects));
        suspects.sort_by_cached_key(Sighting::order);

        // What a deliberate stop explains is still shown, as harmless.
        excused.iter_mut().for_each(|sighting| sighting.shown_severity = Severity::Info);
        excused.extend(self.memory.episodes.totals().filter_map(|e| Sighting::new(e, self)));
        let (index, findings) = both(
            self.threads,
            || Index::new(&suspects, self.catalogue.links()),
            || findings::sum(suspects.iter().chain(&excused), self),
        );

        let joined = joining::join(&mut suspects, &index, self);
        let tell = |at: usize| {
            let group = &joined.groups[at];
            let story = Story::new(group, &suspects, &joined.causes, self);
            Diagnosed {
                incident: story.tell(),
                episodes: group.iter().map(|at| suspects[*at].episode.key).collect(),
                waits_only_for_the_dead: story.waits_only_for_the_dead(),
            }
        };
        (findings, spread(joined.groups.len(), self.threads, || tell).collect())
    }

    fn sight<'e>(&'e self, inferred: &'e [Episode]) -> Vec<Sighting<'e>> {
        let asked_for = inferred.iter().filter(|episode| episode.last >= self.since);
        asked_for.filter_map(|episode| Sighting::new(episode, self)).collect()
    }

    fn is_asked_for(&self, sighting: &Sighting) -> bool {
        !self.windowed
            || sighting.episode.first.is_some()
            || sighting.episode.hold.is_some()
            || sighting
                .span
                .is_some_and(|(began, _)| Some(began) >= self.since && self.since.is_some())
    }
}
