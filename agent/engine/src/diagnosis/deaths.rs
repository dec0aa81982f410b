//! Which of an outage's symptoms tell of the same death.

use std::collections::BTreeMap;

use regionwatch_patterns::{Time, is_server_name};

use super::context::Context;
use super::outage::Outage;
use super::symptom::Symptom;
use super::wording::who;
use crate::report::Death;

pub fn of(outage: &Outage) -> Vec<Death> {
    let mut dead = Vec::from_iter(outage.deaths());
    dead.sort_by_key(|it| it.order());
    let mut by_machine: BTreeMap<_, Vec<(&Symptom, Death)>> = BTreeMap::new();
    for symptom in dead {
        let (time, key) = latest(symptom, outage.context);
        let is_back = outage.end_of(symptom).is_some();
        let known = by_machine.entry(symptom.process.machine.as_deref()).or_default();
        match known.iter_mut().rfind(|(first, _)| is_same_death(first, symptom, outage)) {
            Some((_, death)) => {
                death.keys.push(key);
                death.is_back &= is_back;
            }
            None => {
                let name = who(&symptom.process, outage.context);
                known.push((symptom, Death { name, time, is_back, keys: vec![key] }));
            }
        }
    }
    by_machine.into_values().flatten().map(|(_, death)| death).collect()
}

/// In a quick crash loop, one group holds several deaths. Gives the time and key of the last.
fn latest(symptom: &Symptom, context: &Context) -> (Option<Time>, u64) {
    let group = symptom.group;
    match symptom.last_instance.filter(|last| Some(*last) != symptom.process.instance) {
        Some(last) => {
            let started = context.instance(last).started().unwrap_or_default();
            (group.last, group.key ^ started.0 as u64)
        }
        None => (symptom.began(), group.key),
    }
}

fn is_same_death(earlier: &Symptom, later: &Symptom, outage: &Outage) -> bool {
    let names = [earlier, later].map(|it| it.process.name.filter(|name| is_server_name(name)));
    match (names, [earlier.last_instance, later.last_instance]) {
        ([Some(one), Some(other)], _) => one == other,
        (_, [Some(one), Some(other)]) => one == other,
        _ => {
            earlier.process.is(&later.process)
                && outage.end_of(earlier).is_none_or(|back| later.began() < Some(back))
        }
    }
}
