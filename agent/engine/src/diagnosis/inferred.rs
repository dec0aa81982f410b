//! Findings that no single record shows. Their wording is in `signatures/inferred.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use regionwatch_patterns::{Daemon, Event, EventKind, Fields, Origin, Time, Trait};

use super::Scene;
use super::lives::{IDLE, Life};
use super::sighting::Sighting;
use crate::memory::{Episode, Log, RUN_GAP, region_of_work};

const LOG_STOPS: &str = "log-stops-without-shutdown";
const KERNEL_KILL: &str = "oom-killer-victim";
const NETWORK_SUSPECT: &str = "errors-converge-on-host";
const CLOCK_SLACK: Duration = Duration::from_secs(5);

/// Flushes, closes and blocks that do not end, while the log otherwise ticks on.
pub fn stalls(scene: &Scene) -> Vec<Episode> {
    let mut episodes = Vec::new();
    for (stream, log) in scene.memory.logs.iter() {
        let end = log.end.map(|(time, _)| time);
        let unfinished = log.unfinished.values().map(|began| (began, end, true));
        for (began, last, goes_on) in
            unfinished.chain(log.overdue.iter().map(|w| (w, w.last, false)))
        {
            let took = last.zip(began.time).map(|(last, first)| last.since(first));
            let signature = began.fields.get("work").and_then(|id| scene.catalogue.signature(id));
            let (Some(took), Some(signature)) = (took, signature) else { continue };
            if Log::patience(began, scene.catalogue).is_none_or(|patience| took < patience) {
                continue;
            }
            let region = region_of_work(began);
            let mut fields =
                began.fields.clone().with("ms", took.as_millis()).with("region", region);
            let severity = signature.rate(&mut fields).unwrap_or_default();
            let event = Event { rule: signature.id.as_str().into(), last, fields, ..began.clone() };
            episodes.push(Episode {
                arrived: log.arrived.filter(|_| goes_on),
                ended: !goes_on,
                ..Episode::new(&format!("{stream}{}{region}", signature.id), &event, severity, None)
            });
        }
    }
    episodes
}

/// Daemons whose log stops with no shutdown. The end of the input alone shows nothing: there must
/// be a later start, or another's word that the daemon died.
pub fn silent_ends(scene: &Scene, sightings: &[Sighting]) -> Vec<Episode> {
    let Some(signature) = scene.catalogue.signature(LOG_STOPS) else { return Vec::new() };
    let ends = |s: &&Sighting| s.signature.has(Trait::Fatal) || s.signature.has(Trait::Departure);
    let mut endings: BTreeMap<usize, Vec<&Sighting>> = BTreeMap::new();
    for (life, ending) in sightings.iter().filter(ends).filter_map(|s| Some((s.subject.life?, s))) {
        endings.entry(life).or_default().push(ending);
    }
    let kills: Vec<&Sighting> =
        sightings.iter().filter(|s| s.signature.id == KERNEL_KILL).collect();
    let mut episodes = Vec::new();
    for (index, life) in scene.lives.all.iter().enumerate() {
        let Some(last) = life.last_record().filter(|_| !life.said_goodbye()) else { continue };
        let of_life = || endings.get(&index).into_iter().flatten();
        let spoke_last_words =
            of_life().any(|s| s.episode.first.is_some() && is_in_log_of(s, life));
        let killed = kills.iter().any(|s| was_killed_by_kernel(s, life, last));
        let expired = of_life().any(|s| {
            s.span.is_some_and(|(began, end)| (began - IDLE..=end + CLOCK_SLACK).contains(&last))
        });
        let had_started = life.start.is_none() || life.ready.is_some();
        if spoke_last_words || !(life.next.is_some() && had_started || killed || expired) {
            continue;
        }
        let (file, line, text) = match life.next.and_then(|next| next.place.clone()) {
            Some((file, line)) => {
                (file, line, "(the daemon starts again here, with no shutdown above)")
            }
            None => (
                life.log.origin.file.clone(),
                life.log.end.map_or(0, |end| end.1),
                "(the log ends here)",
            ),
        };
        let event = Event {
            rule: LOG_STOPS.into(),
            kind: EventKind::Finding(signature.severity),
            origin: Arc::new(Origin {
                file,
                server: life.name.map(str::to_owned),
                ..Origin::clone(&life.log.origin)
            }),
            time: Some(last),
            last: Some(last),
            count: 1,
            line,
            fields: Fields::default(),
            text: text.to_owned(),
        };
        episodes.push(Episode::new(
            &format!("{}{LOG_STOPS}", life.stream),
            &event,
            signature.severity,
            None,
        ));
    }
    episodes
}

fn is_in_log_of(sighting: &Sighting, life: &Life) -> bool {
    let origin = &sighting.episode.origin;
    origin.stream == life.log.origin.stream && !origin.file.contains(".out")
}

fn was_killed_by_kernel(kill: &Sighting, life: &Life, last_record: Time) -> bool {
    kill.episode.fields.get("process") == Some("java")
        && kill.subject.machine.is_some()
        && kill.subject.machine.as_deref() == life.machine.as_deref()
        && kill.began().is_some_and(|killed| {
            (killed - IDLE..=killed + CLOCK_SLACK).contains(&last_record)
                && life.log.origin.daemon == Daemon::RegionServer
        })
}

/// Machines at which several others fail in several ways at once, while nothing on the machine
/// itself says why. A bad link does that, and none of the errors points at it.
pub fn network_suspects(scene: &Scene, sightings: &[Sighting]) -> Vec<Episode> {
    let Some(signature) = scene.catalogue.signature(NETWORK_SUSPECT) else { return Vec::new() };
    let Some(link) = scene.catalogue.links().iter().find(|l| l.causes.0 == [NETWORK_SUSPECT])
    else {
        return Vec::new();
    };
    let mut by_target: BTreeMap<&str, Vec<&Sighting>> = BTreeMap::new();
    for sighting in sightings.iter().filter(|s| s.span.is_some() && link.effects.holds(s.signature))
    {
        let targets: BTreeSet<&str> =
            sighting.peers.iter().map(|(machine, _)| &**machine).collect();
        for target in targets.into_iter().filter(|t| sighting.subject.machine.as_deref() != Some(t))
        {
            by_target.entry(target).or_default().push(sighting);
        }
    }
    let mut episodes = Vec::new();
    for (target, mut errors) in by_target {
        errors.sort_by_key(|error| (error.span, error.episode.key));
        let mut end = None;
        let is_same_spell = |a: &&Sighting, b: &&Sighting| {
            end = end.max(a.episode.last);
            b.episode.first <= end.map(|end| end + RUN_GAP)
        };
        for spell in errors.chunk_by(is_same_spell) {
            let kinds: BTreeSet<&str> =
                spell.iter().map(|error| error.signature.id.as_str()).collect();
            let witnesses: BTreeSet<_> = spell
                .iter()
                .map(|e| e.subject.machine.as_ref().or(e.subject.stream.as_ref()))
                .collect();
            let (first, last) =
                (spell[0].began(), spell.iter().filter_map(|e| e.episode.last).max());
            if kinds.len() < 3
                || witnesses.len() < 2
                || explains_itself(target, first, last, sightings, scene)
            {
                continue;
            }
            let fields =
                Fields::default().with("kinds", kinds.len()).with("witnesses", witnesses.len());
            let evidence = spell[0].episode.evidence.first().cloned().unwrap_or_default();
            episodes.push(Episode {
                key: xxhash_rust::xxh3::xxh3_64(
                    format!("{target}{}", spell[0].episode.key).as_bytes(),
                ),
                signature: NETWORK_SUSPECT.into(),
                severity: signature.severity,
                about: Some(target.to_owned()),
                count: 1,
                first,
                last,
                arrived: spell.iter().filter_map(|error| error.episode.arrived).max(),
                fields,
                evidence: vec![evidence],
                ..Episode::default()
            });
        }
    }
    episodes
}

/// Whether the machine has trouble of its own that others would run into, or was stopped.
fn explains_itself(
    machine: &str,
    first: Option<Time>,
    last: Option<Time>,
    sightings: &[Sighting],
    scene: &Scene,
) -> bool {
    let Some((first, last)) = first.zip(last) else { return false };
    let reaches_peers = |own: &Sighting| {
        let mut links = scene.catalogue.links().iter();
        links.any(|l| {
            l.on.contains(&regionwatch_patterns::Join::Peer) && l.causes.holds(own.signature)
        })
    };
    let has_own_trouble = sightings.iter().any(|own| {
        own.alarming
            && own.subject.machine.as_deref() == Some(machine)
            && own.span.is_some_and(|(began, end)| began <= last && end + RUN_GAP >= first)
            // The master giving up on it is one more error seen from outside.
            && !own.signature.has(Trait::Departure)
            && own.began() <= Some(first + 6 * CLOCK_SLACK)
            && reaches_peers(own)
    });
    let mut stops = scene.lives.on_machine(machine).filter_map(|(_, life)| life.stop_requested);
    has_own_trouble || stops.any(|stop| (first - RUN_GAP..=first + 6 * CLOCK_SLACK).contains(&stop))
}
