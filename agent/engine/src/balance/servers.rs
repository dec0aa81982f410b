//! The report's rows for servers, and one server in depth.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::cluster::placement::{Placed, Placement};
use crate::cluster::{Cluster, ServerId};
use crate::report::{Incident, RegionLoad, Server, ServerDetail, ServerState, TableLoad};
use crate::thresholds::THRESHOLDS;

/// An earlier instance of a server that has come back stays in the report for this long.
const EARLIER_LIVES: Duration = Duration::from_hours(24);
const HOTTEST: usize = 20;

/// A server's row, without what depends on its peers. None if it is not worth one.
pub fn row(placement: &Placement, id: ServerId, incidents: &[Incident]) -> Option<Server> {
    let (name, record) = (placement.name(id), &placement.cluster.servers[id]);
    let status = &placement.servers[id as usize];
    let (_, last_seen) = record.seen?;
    if let Some(gone) = status.gone {
        let died = |incident: &Incident| {
            let mut steps = incident.timeline.iter().filter(|step| step.family == "server-down");
            incident.families.iter().any(|family| family == "server-down")
                && (incident.servers.first().is_some_and(|first| first == name)
                    || steps.any(|step| step.server.as_deref() == Some(name)))
        };
        let stopped = record.asked_to_stop || placement.cluster_stopped() == Some(gone);
        let state = match () {
            () if record.crashed || incidents.iter().any(died) => ServerState::Dead,
            () if record.listed_dead && !stopped => ServerState::Dead,
            () if record.gone.is_some() || stopped || status.successor.is_some() => {
                ServerState::Stopped
            }
            () => ServerState::Unknown,
        };
        let forgotten = status.successor.is_some() && placement.now.since(gone) > EARLIER_LIVES;
        let row = Server { name: name.into(), state, as_of: Some(gone), ..Server::default() };
        return (!forgotten).then_some(row);
    }
    let load = &record.load;
    let is_old =
        |listed| placement.is_polled() && placement.now.since(listed) > THRESHOLDS.stale_after;
    Some(Server {
        name: name.into(),
        state: ServerState::Live,
        regions: status.regions,
        regions_exact: status.exact,
        draining: record.draining,
        source: record.source,
        as_of: record.sampled.or(placement.master_log_end().max(Some(last_seen))),
        stale: record.silent.is_some() || record.sampled.is_some_and(is_old),
        reads_per_second: load.reads_per_second,
        writes_per_second: load.writes_per_second,
        store_files: load.store_files,
        locality: load.locality,
        request_history: load.history.iter().copied().collect(),
        ..Server::default()
    })
}

/// A server's tables and busiest regions.
pub fn detail(cluster: &Cluster, name: &str) -> Option<ServerDetail> {
    let id = cluster.servers.find(name)?;
    let placement = cluster.placement(None);
    let mut counts: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
    for placed in &placement.regions {
        let (here, all) =
            counts.entry(placement.table_of(placed).unwrap_or("(unknown)")).or_default();
        (*here, *all) = (*here + u64::from(placed.server == id), *all + 1);
    }
    let mut tables: Vec<TableLoad> = (counts.into_iter().filter(|(_, (here, _))| *here > 0))
        .map(|(table, (regions, regions_in_cluster))| TableLoad {
            table: table.into(),
            regions,
            regions_in_cluster,
        })
        .collect();
    tables.sort_by_key(|table| Reverse(table.regions));

    let flushed = |placed: &Placed| Some(cluster.bursts.get(placed.id)?.flushed_bytes);
    let mut own: Vec<&Placed> = placement.regions.iter().filter(|p| p.server == id).collect();
    own.sort_by_cached_key(|placed| {
        let figures = placed.region.figures().unwrap_or_default();
        let rate = figures.requests_per_second.map(f32::to_bits);
        Reverse((rate, flushed(placed), figures.requests))
    });
    let describe = |placed: &Placed| {
        let figures = placed.region.figures();
        RegionLoad {
            region: placed.id.to_string(),
            table: placement.table_of(placed).map(str::to_owned),
            requests_per_second: figures.and_then(|f| f.requests_per_second).map(f64::from),
            flushed_bytes: flushed(placed).filter(|&bytes| bytes > 0),
            size_bytes: figures.and_then(|f| f.size_kib).map(|kib| u64::from(kib) << 10),
            store_files: figures.map(|figures| figures.store_files.into()),
            locality: figures.and_then(|figures| figures.locality).map(f64::from),
        }
    };
    let hottest = own.into_iter().take(HOTTEST).map(describe).collect();
    Some(ServerDetail { name: name.into(), tables, hottest })
}
