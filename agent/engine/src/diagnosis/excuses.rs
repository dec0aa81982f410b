//! What looks like a failure but comes with a deliberate stop or an ordinary start.

use std::time::Duration;

use regionwatch_patterns::{Daemon, FactKind, Time, Trait, UNRECOGNISED};

use super::Scene;
use super::lives::{IDLE, Life};
use super::sighting::Sighting;
use crate::memory::Logs;

/// The master logs a clean stop like a death. With nothing else to go on, wait this long for the
/// server to come back.
const RETURN_GRACE: Duration = Duration::from_secs(3 * 60);
/// When the server's own log is being read, its side of the story arrives within this time.
const OWN_LOG_GRACE: Duration = Duration::from_secs(10);
/// Daemons that are started together wait for each other this long.
const START_GRACE: Duration = Duration::from_secs(5 * 60);
/// Others trip over a stopped daemon for this long, or until it is back.
const STOP_WAKE: Duration = Duration::from_secs(10 * 60);
/// Stop scripts reach the daemons a little apart, and clocks differ.
const STOP_SLACK: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    /// It is no part of any incident.
    Deliberate,
    /// It opens no incident, but may explain one.
    TooEarlyToTell,
}

/// A daemon that was stopped on purpose.
struct Stop<'s, 'a> {
    life: &'s Life<'a>,
    from: Time,
    until: Time,
}

pub struct Excuses<'s, 'a> {
    scene: &'s Scene<'a>,
    /// By life: when it first said that it was dying.
    deaths: Vec<Option<Time>>,
    /// In time order.
    stops: Vec<Stop<'s, 'a>>,
    /// When each master that came up had started and was ready, in order.
    master_starts: Vec<(Time, Time)>,
}

impl<'s, 'a> Excuses<'s, 'a> {
    pub fn new(scene: &'s Scene<'a>, sightings: &[Sighting]) -> Self {
        let mut deaths: Vec<Option<Time>> = vec![None; scene.lives.all.len()];
        for sighting in
            sightings.iter().filter(|s| s.is_death() && !s.signature.has(Trait::Departure))
        {
            if let (Some(life), Some(time)) = (sighting.subject.life, sighting.began()) {
                deaths[life] = Some(deaths[life].map_or(time, |other| other.min(time)));
            }
        }
        let masters =
            scene.lives.all.iter().filter(|life| life.log.origin.daemon == Daemon::Master);
        let mut master_starts: Vec<_> =
            masters.filter_map(|life| life.started().or(life.ready).zip(life.ready)).collect();
        master_starts.sort_unstable();
        let mut excuses = Excuses { scene, deaths, stops: Vec::new(), master_starts };
        for (index, life) in scene.lives.all.iter().enumerate() {
            if let Some(from) = excuses.stopped_on_purpose(index) {
                let back = scene.lives.after(index).and_then(|next| next.ready.or(next.started()));
                let until = back
                    .map_or(from + STOP_WAKE, |back| back.min(from + STOP_WAKE) + 2 * STOP_SLACK);
                excuses.stops.push(Stop { life, from: from - STOP_SLACK, until });
            }
        }
        excuses.stops.sort_by_key(|stop| stop.from);
        excuses
    }

    pub fn of(&self, sighting: &Sighting) -> Option<Excuse> {
        let signature = sighting.signature;
        let is_unknown = signature.id == UNRECOGNISED;
        if signature.has(Trait::Departure) {
            self.of_departure(sighting)
        } else if self.is_in_own_stop(sighting)
            || (signature.has(Trait::DuringStop) || is_unknown)
                && self.is_in_anothers_stop(sighting)
        {
            Some(Excuse::Deliberate)
        } else if (signature.has(Trait::DuringStart) || is_unknown) && self.is_in_start(sighting) {
            Some(Excuse::TooEarlyToTell)
        } else {
            None
        }
    }

    /// An abort runs the shutdown hook too, so only a request that came first counts. Daemons that
    /// log no signal show a request by exiting without a complaint.
    fn stopped_on_purpose(&self, index: usize) -> Option<Time> {
        let life = &self.scene.lives.all[index];
        let asked = life.stop_requested.or(life.exited)?;
        self.deaths[index]
            .is_none_or(|death| life.stop_requested.is_some() && asked < death)
            .then_some(asked)
    }

    fn of_departure(&self, sighting: &Sighting) -> Option<Excuse> {
        let (scene, subject) = (self.scene, &sighting.subject);
        let time = sighting.episode.first?;
        let (name, machine) = (subject.name?, subject.machine.as_deref()?);
        let mut told =
            scene.lives.told_of(machine).filter(|mark| mark.server.as_deref() == Some(name));
        let own_life = subject.life.or_else(|| self.worker_on(machine, sighting, time));
        // Somebody who stops a server that the master gave up on long ago has not caused that.
        let was_stopped = own_life.and_then(|life| self.stopped_on_purpose(life));
        if own_life.is_some_and(|life| self.deaths[life].is_some()) && was_stopped.is_none() {
            return None;
        }
        if was_stopped.is_some_and(|asked| asked <= time + STOP_SLACK)
            || told.any(|mark| mark.kind == FactKind::StopRequested)
            || self.cluster_is_stopping(time, time)
            || self.reporter_is_stopping(sighting, time)
            || scene.cluster.was_drained(name)
        {
            return Some(Excuse::Deliberate);
        }
        let waited = scene.now.unwrap_or(time).since(sighting.episode.arrived.unwrap_or(time));
        // A log that ended long before, or is no longer collected, has no side to tell.
        let reaches_that_far =
            |life: &Life| life.next.is_some() || life.last_record() >= Some(time - IDLE);
        let is_too_early = match own_life.filter(|life| reaches_that_far(&scene.lives.all[*life])) {
            Some(_) => scene.live && waited < OWN_LOG_GRACE,
            None => match scene.lives.replaced(name, machine, time - STOP_SLACK) {
                Some(back) => back <= time + RETURN_GRACE,
                None => scene.live && waited < RETURN_GRACE,
            },
        };
        is_too_early.then_some(Excuse::TooEarlyToTell)
    }

    /// A standalone master takes its region server with it.
    fn reporter_is_stopping(&self, sighting: &Sighting, time: Time) -> bool {
        let reporter = self.scene.lives.in_stream(&Logs::stream_of(&sighting.episode.origin), time);
        reporter.and_then(|life| self.stopped_on_purpose(life)).is_some_and(|asked| asked <= time)
    }

    /// The tracker, node manager or datanode that a scheduler or NameNode has lost sight of.
    fn worker_on(&self, machine: &str, sighting: &Sighting, time: Time) -> Option<usize> {
        let worker = match sighting.episode.origin.daemon {
            Daemon::JobTracker => Daemon::TaskTracker,
            Daemon::ResourceManager => Daemon::NodeManager,
            Daemon::NameNode => Daemon::DataNode,
            _ => return None,
        };
        let lives = self.scene.lives.on_machine(machine);
        // It takes them ten minutes to notice, by when the worker may have started again.
        let before = |life: &Life| life.started() <= Some(time - START_GRACE);
        lives
            .filter(|(_, life)| life.log.origin.daemon == worker && before(life))
            .map(|l| l.0)
            .last()
    }

    fn cluster_is_stopping(&self, from: Time, to: Time) -> bool {
        let stops = &self.scene.lives.cluster_stops;
        let latest = stops[..stops.partition_point(|stop| *stop <= from + STOP_SLACK)].last();
        latest.is_some_and(|stop| {
            let later = &self.master_starts
                [self.master_starts.partition_point(|(start, _)| start <= stop)..];
            let back = later.first().map(|(_, ready)| *ready);
            to <= back.map_or(*stop + STOP_WAKE, |back| back.min(*stop + STOP_WAKE))
        })
    }

    fn is_in_own_stop(&self, sighting: &Sighting) -> bool {
        let asked = sighting.subject.life.and_then(|life| self.stopped_on_purpose(life));
        let signature = sighting.signature;
        let is_expected = signature.has(Trait::DuringStop) || signature.id == UNRECOGNISED;
        // A daemon whose ZooKeeper or HDFS is stopped with it aborts on its way out.
        let is_last_gasp =
            sighting.episode.first.zip(asked).is_some_and(|(first, asked)| {
                first.since(asked) < STOP_WAKE && sighting.is_death()
            });
        (is_expected || is_last_gasp) && asked.is_some() && sighting.episode.first >= asked
    }

    fn is_in_anothers_stop(&self, sighting: &Sighting) -> bool {
        let Some((first, last)) = sighting.episode.first.zip(sighting.episode.last) else {
            return false;
        };
        let could_be_peer = |life: &Life| {
            sighting.peers.is_empty()
                || sighting
                    .peers
                    .iter()
                    .any(|(machine, _)| life.machine.as_deref() == Some(machine))
        };
        // A rolling restart is a chain of stops, which one run of errors may span.
        let is_covered = |time: Time| {
            let begun =
                self.stops[..self.stops.partition_point(|stop| stop.from <= time)].iter().rev();
            let mut recent = begun.take_while(|stop| time.since(stop.from) <= 2 * STOP_WAKE);
            recent.any(|stop| time <= stop.until && could_be_peer(stop.life))
        };
        let has_died = sighting.subject.life.is_some_and(|life| self.deaths[life].is_some());
        (is_covered(first) && is_covered(last) || self.cluster_is_stopping(first, last))
            && !has_died
    }

    fn is_in_start(&self, sighting: &Sighting) -> bool {
        let Some((first, last)) = sighting.episode.first.zip(sighting.episode.last) else {
            return false;
        };
        let within_grace = |life: &Life| {
            life.started()
                .is_some_and(|start| start <= first + STOP_SLACK && last <= start + START_GRACE)
        };
        let own = sighting.subject.life.map(|life| &self.scene.lives.all[life]);
        if let Some(life) = own.filter(|life| within_grace(life)) {
            // Logs at rest that end in the middle of the retries never show them succeed.
            let went_on = life.last_record() > Some(last + STOP_SLACK) || life.ready >= Some(first);
            return self.scene.live
                || went_on
                || life.ready.is_some()
                || last.since(first) < 2 * STOP_SLACK;
        }
        if sighting.peers.is_empty() {
            let started =
                self.master_starts.partition_point(|(start, _)| *start <= first + STOP_SLACK);
            return self.master_starts[..started]
                .last()
                .is_some_and(|(start, _)| last <= *start + START_GRACE);
        }
        let mut peers =
            sighting.peers.iter().flat_map(|(machine, _)| self.scene.lives.on_machine(machine));
        peers.any(|(_, life)| life.ready.is_some() && within_grace(life))
    }
}
