//! What users of the cluster lost: servers, tables, regions and jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Daemon, FactKind, Time, port_of, spoken};

use super::outage::Outage;
use super::symptom::Symptom;
use super::wording::counted;
use crate::report::Impact;

const MAX_NAMED: usize = 5;

/// The region servers that died in an outage.
pub struct Lost<'s, 'a> {
    /// The most telling death of each.
    pub servers: Vec<&'s Symptom<'a>>,
    /// None was left.
    pub are_all: bool,
}

pub fn lost_servers<'s, 'a>(outage: &Outage<'s, 'a>) -> Lost<'s, 'a> {
    let mut servers: BTreeMap<_, &Symptom> = BTreeMap::new();
    let deaths = outage.deaths().filter(|death| death.process.role == Daemon::RegionServer);
    let (named, unnamed): (Vec<_>, Vec<_>) = deaths.partition(|death| death.process.port.is_some());
    for death in named.iter().chain(&unnamed) {
        let is_known = death.process.port.is_none()
            && named.iter().any(|it| it.process.shares_machine(&death.process));
        if !is_known {
            let kept = servers.entry(death.process.key()).or_insert(death);
            *kept = if kept.is_last_words() || !death.is_last_words() { kept } else { death };
        }
    }
    let last_death = servers.values().filter_map(|death| death.began()).max();
    let first_return = servers.values().filter_map(|death| outage.end_of(death)).min();
    let were_down_together = first_return.is_none() || last_death < first_return;
    let serving =
        servers.values().filter_map(|it| it.began()).min().and_then(|it| serving_at(it, outage));
    let asked = outage.context.liveness.count(Daemon::RegionServer);
    let serving = serving.max((asked > 0).then_some(asked));
    let are_all = were_down_together && serving.is_some_and(|serving| serving <= servers.len());
    Lost { servers: servers.into_values().collect(), are_all }
}

/// How many region servers ran at `time`. Only a master's log that goes back to when it became
/// active lists them all.
fn serving_at(time: Time, outage: &Outage) -> Option<usize> {
    let (instances, hosts) = (outage.context.instances(), &outage.context.topology.hosts);
    let activations = instances.all.iter().flat_map(|it| it.of_kind(FactKind::MasterActive));
    let since = activations.map(|step| step.time).filter(|active| *active <= time).max()?;
    let said = |kind| {
        let steps = instances
            .reported()
            .filter(move |it| it.kind == kind && (since..time).contains(&it.time));
        BTreeSet::from_iter(steps.filter_map(|step| step.server.as_deref()))
    };
    let (registered, expired) = (said(FactKind::ServerRegistered), said(FactKind::ServerExpired));
    let logged = instances.all.iter().filter(|it| {
        it.role == Daemon::RegionServer
            && it.covers(time)
            && it.last_record() >= Some(time)
            && it.stop_requested.is_none_or(|it| it >= time)
    });
    let names = registered.difference(&expired).copied().chain(logged.filter_map(|it| it.name));
    let places = BTreeSet::from_iter(names.map(|name| (hosts.machine(name), port_of(name))));
    (!registered.is_empty()).then_some(places.len())
}

pub fn of(outage: &Outage, lost: &Lost) -> Impact {
    let (cluster, tasks) = (outage.context.cluster, &outage.context.memory.tasks);
    let struck =
        || outage.members.iter().filter(|it| it.alarming || std::ptr::eq(**it, outage.root));
    let dead = BTreeSet::from_iter(outage.deaths().filter_map(|death| death.process.name));
    let named = BTreeSet::from_iter(struck().flat_map(|member| &member.group.regions));
    let tables = (dead.iter().flat_map(|server| outage.context.losses().tables(server)))
        .chain(named.iter().filter_map(|region| cluster.table_of(region)))
        .chain(struck().flat_map(|member| &member.group.tables).map(String::as_str));
    let of_the_dead: usize = dead.iter().filter_map(|it| outage.context.losses().regions(it)).sum();
    let mut impact = Impact {
        tables: BTreeSet::from_iter(tables).into_iter().map(str::to_owned).collect(),
        regions: of_the_dead.max(named.len()) as u64,
        unavailable_seconds: offline_for(outage, lost).map(|time| time.as_secs()),
        ..Impact::default()
    };
    for number in BTreeSet::from_iter(struck().flat_map(|member| &member.jobs)) {
        let failure = tasks.failure_of(number);
        let name = failure.flatten().map(|name| format!(" ({name})")).unwrap_or_default();
        impact.jobs.push(format!("job_{number}"));
        impact.failed_jobs.extend(failure.map(|_| format!("job_{number}{name}")));
    }
    impact.summary = summary(&impact, lost);
    impact.headline = match lost.servers.len() {
        count if lost.are_all && count > 0 => {
            format!("HBase down, 0 of {}", counted(count, "region server"))
        }
        0 if impact.failed_jobs.is_empty() => String::new(),
        0 => format!("{} failed", counted(impact.failed_jobs.len(), "job")),
        count => format!("{} down", counted(count, "region server")),
    };
    impact
}

/// From the first death until the master had recovered the last server's regions.
fn offline_for(outage: &Outage, lost: &Lost) -> Option<Duration> {
    let context = outage.context;
    let recovered = |death: &&Symptom| {
        let reported = context.instances().reported_of(death.process.machine.as_deref()?);
        let mut own = reported.filter(|step| step.server.as_deref() == death.process.name);
        let recovered = own.find(|step| step.kind == FactKind::ServerRecovered).map(|it| it.time);
        recovered.or_else(|| outage.end_of(death).or(context.now).filter(|_| lost.are_all))
    };
    let ends: Option<Vec<Time>> = lost.servers.iter().map(recovered).collect();
    let began = lost.servers.iter().filter_map(|death| death.began()).min()?;
    // A server that stood still served nothing from then on.
    let stood_still =
        outage.start().filter(|_| outage.root.has(regionwatch_patterns::Trait::HostWide));
    Some(ends?.into_iter().max()?.since(stood_still.map_or(began, |it| it.min(began))))
}

fn summary(impact: &Impact, lost: &Lost) -> String {
    let mut parts = Vec::new();
    match lost.servers.len() {
        0 => {}
        _ if lost.are_all => parts.push("all of HBase was down".to_owned()),
        count => parts.push(format!("{} went down", counted(count, "region server"))),
    }
    let regions = (impact.regions > 0).then(|| counted(impact.regions as usize, "region"));
    let tables = (!impact.tables.is_empty()).then(|| listed(&impact.tables));
    let offline = impact
        .unavailable_seconds
        .map(|it| format!(", offline for up to {}", spoken(Duration::from_secs(it))));
    let data = match (regions, tables) {
        (Some(regions), Some(tables)) => Some(format!("{regions} of {tables}")),
        (regions, tables) => regions.or(tables.map(|tables| format!("table {tables}"))),
    };
    parts.extend(data.map(|data| data + &offline.unwrap_or_default()));
    if !impact.failed_jobs.is_empty() {
        parts.push(format!("{} failed", listed(&impact.failed_jobs)));
    } else if !impact.jobs.is_empty() {
        parts.push(format!("tasks of {}", listed(&impact.jobs)));
    }
    parts.join("; ")
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((first, more)) if !more.is_empty() => {
            format!("{} and {} more", first.join(", "), more.len())
        }
        _ => names.join(", "),
    }
}
