//! Machines at which several others fail in several ways at once, while nothing on the machine
//! itself says why. A bad link does that, and none of the errors points at it.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::{Fields, Join, Time, Trait};

use super::context::{CLOCK_SLACK, Context};
use super::symptom::Symptom;
use crate::memory::{FindingGroup, GROUP_GAP};

const NETWORK_SUSPECT: &str = "errors-converge-on-host";

pub fn suspects(context: &Context, symptoms: &[Symptom]) -> Vec<FindingGroup> {
    let Some(signature) = context.catalogue.signature(NETWORK_SUSPECT) else { return Vec::new() };
    let Some(link) = context.catalogue.links().iter().find(|l| l.causes.0 == [NETWORK_SUSPECT])
    else {
        return Vec::new();
    };
    let mut by_target: BTreeMap<&str, Vec<&Symptom>> = BTreeMap::new();
    for symptom in symptoms.iter().filter(|s| s.span.is_some() && link.effects.holds(s.signature)) {
        let targets: BTreeSet<&str> =
            symptom.peers.iter().filter_map(|peer| peer.machine.as_deref()).collect();
        for target in targets.into_iter().filter(|t| symptom.process.machine.as_deref() != Some(t))
        {
            by_target.entry(target).or_default().push(symptom);
        }
    }
    let mut groups = Vec::new();
    for (target, mut errors) in by_target {
        errors.sort_by_key(|error| (error.span, error.group.key));
        let mut end = None;
        let is_same_period = |a: &&Symptom, b: &&Symptom| {
            end = end.max(a.group.last);
            b.group.first <= end.map(|end| end + GROUP_GAP)
        };
        for period in errors.chunk_by(is_same_period) {
            let kinds: BTreeSet<&str> =
                period.iter().map(|error| error.signature.id.as_str()).collect();
            let witnesses: BTreeSet<_> = period
                .iter()
                .map(|e| e.process.machine.as_ref().or(e.process.stream.as_ref()))
                .collect();
            let (first, last) =
                (period[0].began(), period.iter().filter_map(|e| e.group.last).max());
            let callers = period.iter().filter(|it| calls_a_server(it, |to| to == target));
            let callers = BTreeSet::from_iter(callers.map(|it| &it.process.machine));
            let is_both_ways = callers.len() > 1 && fails_to_call_out(target, first, symptoms);
            if kinds.len() < 3 && !is_both_ways
                || witnesses.len() < 2
                || explains_itself(target, first, last, is_both_ways, symptoms, context)
            {
                continue;
            }
            let fields =
                Fields::default().with("kinds", kinds.len()).with("witnesses", witnesses.len());
            let evidence = period[0].group.evidence.first().cloned().unwrap_or_default();
            groups.push(FindingGroup {
                key: xxhash_rust::xxh3::xxh3_64(
                    format!("{target}{}", period[0].group.key).as_bytes(),
                ),
                signature: NETWORK_SUSPECT.into(),
                severity: signature.severity,
                about: Some(target.to_owned()),
                count: 1,
                first,
                last,
                arrived: period.iter().filter_map(|error| error.group.arrived).max(),
                fields,
                evidence: vec![evidence],
                ..FindingGroup::default()
            });
        }
    }
    groups
}

fn calls_a_server(call: &Symptom, is_there: impl Fn(&str) -> bool) -> bool {
    let mut callees = call.callees.iter().map(|callee| &callee.process);
    callees.any(|it| it.role.is_server() && it.machine.as_deref().is_some_and(&is_there))
}

/// Whether several daemons on `machine` began to fail in their calls to several others at about
/// `time`. Calls to just one may well be that one's fault.
fn fails_to_call_out(machine: &str, time: Option<Time>, symptoms: &[Symptom]) -> bool {
    let calls = symptoms.iter().filter(|it| {
        it.began().zip(time).is_some_and(|(began, time)| began.abs_diff(time) <= CLOCK_SLACK)
            && it.process.machine.as_deref() == Some(machine)
            && it.family() == "network"
            && !it.has(Trait::Refusal)
            && calls_a_server(it, |to| to != machine)
    });
    let callees = calls.clone().flat_map(|it| &it.callees).map(|it| &it.process.machine);
    BTreeSet::from_iter(callees).len() > 1
        && BTreeSet::from_iter(calls.map(|it| it.process.role)).len() > 1
}

/// Whether the machine has trouble of its own that others would run into, or was stopped.
fn explains_itself(
    machine: &str,
    first: Option<Time>,
    last: Option<Time>,
    is_both_ways: bool,
    symptoms: &[Symptom],
    context: &Context,
) -> bool {
    let Some((first, last)) = first.zip(last) else { return false };
    let reaches_peers = |own: &Symptom| {
        let mut links = context.catalogue.links().iter();
        links.any(|l| l.on.contains(&Join::Peer) && l.causes.holds(own.signature))
    };
    let has_own_trouble = symptoms.iter().any(|own| {
        own.alarming
            && own.process.machine.as_deref() == Some(machine)
            && own.span.is_some_and(|(began, end)| began <= last && end + GROUP_GAP >= first)
            // The master giving up on it is one more error seen from outside.
            && !own.signature.has(Trait::Departure)
            // Where all its daemons' calls fail too, what comes later came of that.
            && own.began() <= Some(if is_both_ways { first } else { first + CLOCK_SLACK })
            && (own.is_death() || reaches_peers(own))
    });
    let mut stops =
        context.instances().on_machine(machine).filter_map(|(_, instance)| instance.stop_requested);
    has_own_trouble || stops.any(|stop| (first - GROUP_GAP..=first + CLOCK_SLACK).contains(&stop))
}
