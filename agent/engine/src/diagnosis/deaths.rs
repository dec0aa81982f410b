//! Which of an incident's findings tell of the same death.

use std::collections::BTreeMap;

use regionwatch_patterns::{Time, is_server_name};

use super::sighting::Sighting;
use super::{Scene, recovery};
use crate::report::Death;

pub fn of(members: &[&Sighting], scene: &Scene) -> Vec<Death> {
    let mut dead: Vec<_> = members.iter().filter(|it| it.alarming && it.is_death()).collect();
    dead.sort_by_key(|it| it.order());
    let mut by_machine: BTreeMap<_, Vec<(&Sighting, Death)>> = BTreeMap::new();
    for sighting in dead {
        let (time, key) = latest(sighting, scene);
        let is_back = recovery::end_of(sighting, scene).is_some();
        let known = by_machine.entry(sighting.subject.machine.as_deref()).or_default();
        match known.iter_mut().rfind(|(first, _)| is_same_death(first, sighting, scene)) {
            Some((_, death)) => {
                death.keys.push(key);
                death.is_back &= is_back;
            }
            None => {
                let name = sighting.who(scene);
                known.push((sighting, Death { name, time, is_back, keys: vec![key] }));
            }
        }
    }
    by_machine.into_values().flatten().map(|(_, death)| death).collect()
}

/// In a quick crash loop, one episode holds several deaths. Gives the time and key of the last.
fn latest(sighting: &Sighting, scene: &Scene) -> (Option<Time>, u64) {
    let (episode, first) = (sighting.episode, sighting.subject.life);
    match recovery::last_life(sighting, scene).filter(|last| Some(*last) != first) {
        Some(life) => {
            let started = scene.lives.all[life].started().unwrap_or_default();
            (episode.last, episode.key ^ started.0 as u64)
        }
        None => (sighting.began(), episode.key),
    }
}

fn is_same_death(earlier: &Sighting, later: &Sighting, scene: &Scene) -> bool {
    let names = [earlier, later].map(|it| it.subject.name.filter(|name| is_server_name(name)));
    let lives = [earlier, later].map(|it| recovery::last_life(it, scene));
    match (names, lives) {
        ([Some(one), Some(other)], _) => one == other,
        (_, [Some(one), Some(other)]) => one == other,
        _ => {
            earlier.subject.is_same_daemon(&later.subject)
                && recovery::end_of(earlier, scene).is_none_or(|back| later.began() < Some(back))
        }
    }
}
