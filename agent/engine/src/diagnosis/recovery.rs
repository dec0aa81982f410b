//! When trouble is over.

use std::time::Duration;

use regionwatch_patterns::{FactKind, Time, Trait, is_server_name};

use super::Scene;
use super::sighting::Sighting;
use crate::memory::Logs;

/// Longer than the ten minutes between the timeouts of a task that hangs on every attempt.
const QUIET: Duration = Duration::from_secs(15 * 60);
/// A daemon that never logs that it is ready is taken to be back once it has run this long.
const SETTLED: Duration = Duration::from_secs(2 * 60);
/// A master may accept the new server a moment before it gives up on the old one.
const SLACK: Duration = Duration::from_secs(60);

/// When the trouble ended; None while it goes on. A dead server's goes on until it returns.
pub fn end_of(sighting: &Sighting, scene: &Scene) -> Option<Time> {
    let episode = sighting.episode;
    if episode.holds() {
        return None;
    }
    let last = episode.last.or(sighting.began())?;
    if episode.hold.is_some() || episode.ended {
        return Some(last);
    }
    let recovered =
        restarted(sighting, last, scene).into_iter().chain(declared(sighting, last, scene)).min();
    if sighting.is_death() {
        return recovered
            .map(|back| back.max(last))
            .or(is_back_at_work(sighting, last, scene).then_some(last));
    }
    // A log in another zone, or one that arrives late, is judged by when it arrived.
    let is_quiet = scene.now? >= episode.arrived.unwrap_or(last) + QUIET;
    if is_quiet { Some(last) } else { recovered }
}

/// A scheduler takes a lost worker back without a word, and forgets it when it restarts itself.
fn is_back_at_work(sighting: &Sighting, last: Time, scene: &Scene) -> bool {
    let Some(worker) = sighting.subject.name.filter(|name| !is_server_name(name)) else {
        return false;
    };
    let scheduler = scene.lives.in_stream(&Logs::stream_of(&sighting.episode.origin), last);
    sighting.signature.has(Trait::Departure)
        && (scene.memory.tasks.was_given_work_after(worker, last)
            || scheduler.is_some_and(|life| scene.lives.after(life).is_some()))
}

/// The life that it ends in. A daemon's own fatal records may run on across quick restarts.
pub fn last_life(sighting: &Sighting, scene: &Scene) -> Option<usize> {
    let (episode, stream) = (sighting.episode, Logs::stream_of(&sighting.episode.origin));
    let is_own = sighting.is_death() && sighting.subject.stream.as_ref() == Some(&stream);
    let last = episode.last.filter(|_| is_own && episode.count > 1);
    last.and_then(|last| scene.lives.in_stream(&stream, last)).or(sighting.subject.life)
}

fn restarted(sighting: &Sighting, last: Time, scene: &Scene) -> Option<Time> {
    let subject = &sighting.subject;
    let by_own_log =
        last_life(sighting, scene).and_then(|life| scene.lives.after(life)).and_then(|next| {
            let has_settled = |start: &Time| next.last_record() >= Some(*start + SETTLED);
            // A life that failed at once has its own findings, which keep the incident open.
            next.ready.or(next.started().filter(|start| has_settled(start) || next.next.is_some()))
        });
    let by_master = subject.port.and_then(|_| {
        let since = if sighting.is_death() { sighting.began()? - SLACK } else { last };
        scene.lives.replaced(subject.name?, subject.machine.as_deref()?, since)
    });
    by_own_log
        .into_iter()
        .chain(by_master)
        .min()
        .filter(|back| sighting.is_death() || *back >= last)
}

/// When a log said that trouble of this family was over: its own, or a scheduler's.
fn declared(sighting: &Sighting, last: Time, scene: &Scene) -> Option<Time> {
    let subject = &sighting.subject;
    let own = subject.life.into_iter().flat_map(|life| &scene.lives.all[life].log.marks);
    let machine = subject.machine.as_deref().filter(|_| subject.port.is_none());
    let told = machine.into_iter().flat_map(|machine| scene.lives.told_of(machine));
    own.filter(|mark| mark.server.is_none())
        .chain(told)
        .filter(|mark| mark.kind == FactKind::Recovered && mark.time >= last)
        .filter(|mark| mark.detail.as_deref() == Some(sighting.family()))
        .map(|mark| mark.time)
        .min()
}
