//! What looks like a failure but comes with a deliberate stop or an ordinary start.

use std::time::Duration;

use regionwatch_patterns::{Daemon, FactKind, Join, Time, Trait};

use super::context::{CLOCK_SLACK, Context, THREAD_SLACK};
use super::symptom::Symptom;
use crate::memory::Logs;
use crate::topology::{IDLE, Instance};

/// The master logs a clean stop like a death. With nothing else to go on, wait this long for the
/// server to come back.
pub const RETURN_GRACE: Duration = Duration::from_secs(3 * 60);
/// When the server's own log is being read, its side arrives within this time.
pub const OWN_LOG_GRACE: Duration = Duration::from_secs(10);
/// Daemons that are started together wait for each other this long.
const START_GRACE: Duration = Duration::from_secs(5 * 60);
/// A daemon that says it is ready still has regions to open, or reports to take.
const SETTLING: Duration = Duration::from_secs(15);
/// Others trip over a stopped daemon for this long, or until it is back.
const STOP_GRACE: Duration = Duration::from_secs(10 * 60);

/// A region server that waits for a master doubles its sleep each time, and then complains of it.
const WAITS: &str = "report-for-duty-failed";
const OVERSLEEPS: &str = "pause-overslept";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ground {
    /// It is no part of any incident.
    Deliberate,
    /// It opens no incident, but may explain one.
    TooEarlyToTell,
}

/// A daemon that was stopped on purpose.
struct Stop {
    instance: usize,
    from: Time,
    until: Time,
}

pub struct Suppression<'s, 'a> {
    context: &'s Context<'a>,
    /// By instance: when it first said that it was dying.
    deaths: Vec<Option<Time>>,
    /// In time order.
    stops: Vec<Stop>,
    /// By log file: from when to when its server said that it would sleep and try again.
    waits: Vec<(u64, (Time, Time))>,
}

/// Whether a planned stop of it leaves nothing in its log.
pub fn stops_silently(instance: &Instance, context: &Context) -> bool {
    instance.has_unread_end()
        || !instance.logs_signals
            && context.role(instance.role).is_some_and(|role| role.stops_silently)
}

pub fn cluster_is_stopping(from: Time, to: Time, context: &Context) -> bool {
    let stops = &context.instances().cluster_stops;
    let latest = stops[..stops.partition_point(|stop| *stop <= from + CLOCK_SLACK)].last();
    latest.is_some_and(|stop| {
        let starts = &context.instances().master_starts;
        let back = starts.get(starts.partition_point(|(start, _)| start <= stop));
        to <= back.map_or(*stop + STOP_GRACE, |(_, ready)| (*stop + STOP_GRACE).min(*ready))
    })
}

impl<'s, 'a> Suppression<'s, 'a> {
    pub fn new(context: &'s Context<'a>, symptoms: &[Symptom]) -> Self {
        let mut deaths: Vec<Option<Time>> = vec![None; context.instances().all.len()];
        let logged =
            symptoms.iter().filter(|it| !it.has(Trait::Departure) && !it.group.is_polled());
        for symptom in logged.filter(|it| it.is_death()) {
            if let (Some(instance), Some(time)) = (symptom.process.instance, symptom.began()) {
                deaths[instance] = Some(deaths[instance].map_or(time, |other| other.min(time)));
            }
        }
        for symptom in symptoms.iter().filter(|it| it.is_death() && it.is_last_words()) {
            if let Some(last) = symptom.last_instance {
                deaths[last] = deaths[last].or(symptom.group.last);
            }
        }
        let waiting = symptoms.iter().filter(|it| it.signature.id == WAITS);
        let waits = Vec::from_iter(waiting.filter_map(|it| Some((it.file, it.span?))));
        let mut suppression = Suppression { context, deaths, stops: Vec::new(), waits };
        for (instance, own) in context.instances().all.iter().enumerate() {
            let is_restart = stops_silently(own, context) && suppression.deaths[instance].is_none();
            let restarted = own.next.zip(own.last_record()).filter(|_| is_restart);
            let restarted = restarted.map(|(next, last)| last.max(next.time - RETURN_GRACE));
            let away = own.machine.as_deref().filter(|_| own.has_unread_end());
            let away = away.and_then(|host| context.liveness.restarting_since(own.role, host));
            if let Some(from) = suppression.stopped_on_purpose(instance).or(restarted).or(away) {
                let next = context.instances().after(instance).next();
                let back = next.and_then(|(_, next)| next.ready.or(next.started()));
                let until = back
                    .map_or(from + STOP_GRACE, |it| it.min(from + STOP_GRACE) + 2 * CLOCK_SLACK);
                suppression.stops.push(Stop { instance, from: from - CLOCK_SLACK, until });
            }
        }
        suppression.stops.sort_by_key(|stop| stop.from);
        suppression
    }

    /// Marks what must open no incident, and takes out what is no part of one.
    pub fn apply<'e>(&self, symptoms: &mut Vec<Symptom<'e>>) -> Vec<Symptom<'e>> {
        let is_deliberate = |symptom: &mut Symptom| {
            let ground = self.ground(symptom);
            symptom.suppressed = ground.is_some() || !self.is_asked_for(symptom);
            symptom.alarming &= !symptom.suppressed;
            ground == Some(Ground::Deliberate)
        };
        symptoms.extract_if(.., is_deliberate).collect()
    }

    fn is_asked_for(&self, symptom: &Symptom) -> bool {
        let (context, group) = (self.context, symptom.group);
        !context.windowed
            || group.first.is_some()
            || group.hold.is_some()
            || context.since.is_some() && symptom.began() >= context.since
    }

    fn ground(&self, symptom: &Symptom) -> Option<Ground> {
        let is_usual = |when| symptom.has(when) || symptom.is_unknown();
        if symptom.has(Trait::Departure) {
            self.of_departure(symptom)
        } else if symptom.group.is_polled() {
            self.is_planned_absence(symptom).then_some(Ground::Deliberate)
        } else if self.is_in_own_stop(symptom)
            || self.is_own_wait(symptom)
            || is_usual(Trait::DuringStop) && self.is_in_anothers_stop(symptom)
        {
            Some(Ground::Deliberate)
        } else if is_usual(Trait::DuringStart) && self.is_in_start(symptom)
            || self.is_misread_clock(symptom)
        {
            Some(Ground::TooEarlyToTell)
        } else {
            None
        }
    }

    /// An abort runs the shutdown hook too, so only a request that came first counts. An exit
    /// without one has been found a death by now, unless the daemon logs no signals.
    pub fn stopped_on_purpose(&self, index: usize) -> Option<Time> {
        let instance = self.context.instance(index);
        let asked = instance.stop_requested.or(instance.exited())?;
        self.deaths[index]
            .is_none_or(|death| instance.stop_requested.is_some() && asked < death)
            .then_some(asked)
    }

    fn of_departure(&self, symptom: &Symptom) -> Option<Ground> {
        let (context, process) = (self.context, &symptom.process);
        let time = symptom.group.first?;
        let (name, machine) = (process.name?, process.machine.as_deref()?);
        let mut reported = context
            .instances()
            .reported_of(machine)
            .filter(|it| it.server.as_deref() == Some(name));
        // Somebody who stops a server that the master gave up on long ago has not caused that.
        let was_stopped = process.instance.and_then(|own| self.stopped_on_purpose(own));
        if self.has_died(symptom) && was_stopped.is_none() {
            return None;
        }
        if was_stopped.is_some_and(|asked| asked <= time + CLOCK_SLACK)
            || reported.any(|step| step.kind == FactKind::StopRequested)
            || cluster_is_stopping(time, time, context)
            || self.reporter_is_stopping(symptom, time)
            || context.losses().was_drained(name)
        {
            return Some(Ground::Deliberate);
        }
        let arrived = symptom.group.arrived.unwrap_or(time);
        // A log that ended long before, or is no longer collected, has no side to tell.
        let reaches_that_far = |own: &Instance| {
            !own.has_unread_end() && (own.next.is_some() || own.last_record() >= Some(time - IDLE))
        };
        let is_too_early =
            if process.instance.is_some_and(|it| reaches_that_far(context.instance(it))) {
                context.is_waiting(arrived, OWN_LOG_GRACE)
            } else {
                match context.instances().replaced(name, machine, time - CLOCK_SLACK) {
                    Some(back) => back <= time + RETURN_GRACE,
                    None => context.is_waiting(arrived, RETURN_GRACE),
                }
            };
        is_too_early.then_some(Ground::TooEarlyToTell)
    }

    /// A probe fails in the same way after a stop that was asked for.
    fn is_planned_absence(&self, symptom: &Symptom) -> bool {
        let Some(missed) = symptom.began().filter(|_| symptom.is_death()) else { return false };
        let asked = symptom.process.instance.and_then(|own| self.stopped_on_purpose(own));
        let is_hbase_stopping =
            symptom.process.is_hbase() && cluster_is_stopping(missed, missed, self.context);
        asked.is_some_and(|asked| asked <= missed + CLOCK_SLACK) || is_hbase_stopping
    }

    fn has_died(&self, symptom: &Symptom) -> bool {
        symptom.process.instance.is_some_and(|own| self.deaths[own].is_some())
    }

    /// A standalone master takes its region server with it.
    fn reporter_is_stopping(&self, symptom: &Symptom, time: Time) -> bool {
        let stream = Logs::stream_of(&symptom.group.origin);
        let reporter = self.context.instances().in_stream(&stream, time);
        reporter.and_then(|it| self.stopped_on_purpose(it)).is_some_and(|asked| asked <= time)
    }

    fn is_in_own_stop(&self, symptom: &Symptom) -> bool {
        let asked = symptom.process.instance.and_then(|own| self.stopped_on_purpose(own));
        let Some((asked, first)) = asked.zip(symptom.group.first) else { return false };
        // A daemon whose ZooKeeper or HDFS is stopped with it aborts on its way out.
        let is_on_its_way_out = first.since(asked) < STOP_GRACE && symptom.is_death();
        (symptom.has(Trait::DuringStop) || symptom.is_unknown() || is_on_its_way_out)
            && first >= asked
    }

    /// Whether each sleep that it tells of began as the server said that it would wait.
    fn is_own_wait(&self, symptom: &Symptom) -> bool {
        let slept = symptom.group.fields.number("ms").map(|ms| Duration::from_millis(ms as u64));
        let Some((slept, last)) = slept.zip(symptom.group.last) else { return false };
        let covers = |(file, (from, to)): &(u64, (Time, Time))| {
            *file == symptom.file
                && symptom.group.first > Some(*from)
                && last - slept <= *to + THREAD_SLACK
        };
        symptom.signature.id == OVERSLEEPS && self.waits.iter().any(covers)
    }

    fn is_in_anothers_stop(&self, symptom: &Symptom) -> bool {
        let Some((first, last)) = symptom.group.first.zip(symptom.group.last) else { return false };
        let could_be_peer = |stop: &Stop| {
            let stopped = self.context.topology.process_of(stop.instance);
            let may_be = |peer: &crate::topology::Process| {
                // Its log may not give the address by which others know it.
                peer.shares_machine(&stopped) && (peer.instance.is_none() || peer.is(&stopped))
                    || peer.instance.is_none() && peer.role == stopped.role
            };
            symptom.peers.is_empty() || symptom.peers.iter().any(may_be)
        };
        // A rolling restart is a chain of stops, which one group of errors may span.
        let is_covered = |time: Time| {
            let begun = self.stops[..self.stops.partition_point(|it| it.from <= time)].iter().rev();
            let mut recent = begun.take_while(|stop| time.since(stop.from) <= 2 * STOP_GRACE);
            recent.any(|stop| time <= stop.until && could_be_peer(stop))
        };
        // It may have begun while the cluster was still starting.
        let began_well = is_covered(first) || self.is_starting(symptom, first, first);
        (began_well && is_covered(last) || cluster_is_stopping(first, last, self.context))
            && !self.has_died(symptom)
    }

    fn is_in_start(&self, symptom: &Symptom) -> bool {
        let span = symptom.group.first.zip(symptom.group.last);
        span.is_some_and(|(first, last)| self.is_starting(symptom, first, last))
    }

    fn is_starting(&self, symptom: &Symptom, first: Time, last: Time) -> bool {
        let (context, instances) = (self.context, self.context.instances());
        // Nothing says that an unknown record comes with a start, unless it begins with one.
        let is_late = |ready: Time| symptom.is_unknown() && first > ready + SETTLING;
        let within_grace = |instance: &Instance| {
            !instance.ready.is_some_and(is_late)
                && (instance.started())
                    .is_some_and(|it| it <= first + CLOCK_SLACK && last <= it + START_GRACE)
        };
        let own = symptom.process.instance.map(|own| context.instance(own));
        if let Some(own) = own.filter(|own| within_grace(own)) {
            // Logs at rest that end in the middle of the retries never show them succeed.
            let went_on = own.last_record() > Some(last + CLOCK_SLACK) || own.ready.is_some();
            return context.live || went_on || last.since(first) < 2 * CLOCK_SLACK;
        }
        if symptom.peers.is_empty() {
            let starts = &instances.master_starts;
            let started = starts.partition_point(|(start, _)| *start <= first + CLOCK_SLACK);
            let latest = starts[..started].last();
            return latest
                .is_some_and(|(start, ready)| last <= *start + START_GRACE && !is_late(*ready));
        }
        let machines = symptom.peers.iter().filter_map(|peer| peer.machine.as_deref());
        let mut peers = machines.flat_map(|machine| instances.on_machine(machine));
        peers.any(|(_, peer)| peer.ready.is_some() && within_grace(peer))
    }

    /// A starved master reads a server's report late, and takes the delay for a slow clock. The
    /// server logs the answer at once, so their two records show how far the clocks really differ.
    fn is_misread_clock(&self, symptom: &Symptom) -> bool {
        let measured = symptom.signature.duration(&symptom.group.fields);
        let answered = symptom.process.instance.and_then(|it| self.context.instance(it).ready);
        let Some((measured, (answered, logged))) = measured.zip(answered.zip(symptom.group.first))
        else {
            return false;
        };
        let mut links = self.context.catalogue.links().iter();
        symptom.process.role == Daemon::RegionServer
            && answered.abs_diff(logged) < measured / 2
            && links
                .any(|it| it.on.contains(&Join::Observer) && it.effects.holds(symptom.signature))
    }
}
