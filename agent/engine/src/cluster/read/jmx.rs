//! The `/jmx` pages of masters and region servers.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ReadError, check_limits, fail};
use crate::cluster::names::is_system_table;
use crate::cluster::{
    RegionId, RegionName, RegionSample, Roster, ServerName, ServerSample, Snapshot,
};
use crate::report::Source;

/// How busy a server's RPC handlers are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Handlers {
    pub active: u64,
    pub queued: u64,
    /// Requests to the regions of user tables. Those to `hbase:meta` have handlers of their own.
    pub requests: u64,
}

/// The bean whose name ends in `suffix`.
fn bean<'a>(document: &'a Value, suffix: &str) -> Option<&'a Value> {
    let named = |bean: &&Value| bean["name"].as_str().is_some_and(|name| name.ends_with(suffix));
    document["beans"].as_array()?.iter().find(named)
}

fn whole(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| Some(value.as_f64()? as u64))
}

/// A master's page, or None if that master is a backup. From 0.98 it lists the servers, which
/// must each be asked for their regions; before that it lists the regions too.
pub fn master(document: &Value) -> Result<Option<Snapshot>, ReadError> {
    if let Some(old) = bean(document, "service=Master,name=Master") {
        return old_master(old).map(check_limits).transpose();
    }
    let Some(server) = bean(document, "name=Master,sub=Server") else {
        return fail("it has no master's figures: is this the web port of an HBase master?");
    };
    if server["tag.isActiveMaster"] != "true" {
        return Ok(None);
    }
    let names = |tag: &str| {
        let names = server[tag].as_str()?.split(';').map(str::trim);
        Some(names.filter(|name| ServerName::parse(name).is_some()).map(str::to_owned).collect())
    };
    let Some(live) = names("tag.liveRegionServers") else {
        return fail("this master does not list its region servers; use the REST gateway instead");
    };
    // The name is misspelt from 0.98 to 1.4.
    let assignment = ["sub=AssignmentManager", "sub=AssignmentManger"];
    let assignment = assignment.iter().find_map(|name| bean(document, name));
    let switch = bean(document, "sub=Balancer").and_then(|b| b["tag.isBalancerActive"].as_str());
    let roster = Roster {
        master: server["tag.serverName"].as_str().map(super::excerpt),
        live,
        dead: names("tag.deadRegionServers").unwrap_or_default(),
        draining: names("tag.drainingRegionServers"),
        in_transition: assignment.and_then(|bean| whole(&bean["ritCount"])),
        balancer_on: switch.map(|on| on == "true"),
        uses_groups: false,
    };
    check_limits(Snapshot { source: Source::Jmx, roster: Some(roster), ..Snapshot::default() })
        .map(Some)
}

/// A saved master's page, which is of use only if it lists regions.
pub(super) fn whole_cluster(document: &Value) -> Result<Snapshot, ReadError> {
    match master(document)? {
        Some(snapshot) if !snapshot.servers.is_empty() => Ok(snapshot),
        _ => fail("this master's /jmx does not say where regions are; use --master with its URL"),
    }
}

fn old_master(bean: &Value) -> Option<Snapshot> {
    if bean["IsActiveMaster"] == false {
        return None;
    }
    let region = |entry: &Value| {
        let load = &entry["value"];
        let megabytes = |key| whole(&load[key]).map(|size| size.saturating_mul(1 << 20));
        Some(RegionSample {
            reads: whole(&load["readRequestsCount"]).unwrap_or(0),
            writes: whole(&load["writeRequestsCount"]).unwrap_or(0),
            size_bytes: megabytes("storefileSizeMB"),
            memstore_bytes: megabytes("memStoreSizeMB"),
            stores: whole(&load["stores"]).unwrap_or(0),
            store_files: whole(&load["storefiles"]),
            ..RegionSample::new(RegionName::parse(load["nameAsString"].as_str()?)?)
        })
    };
    let server = |entry: &Value| {
        Some(ServerSample {
            name: entry["key"].as_str().filter(|name| ServerName::parse(name).is_some())?.into(),
            regions: entry["value"]["regionsLoad"].as_array()?.iter().filter_map(region).collect(),
            ..ServerSample::default()
        })
    };
    let servers: Vec<_> = bean["RegionServers"].as_array()?.iter().filter_map(server).collect();
    let dead = bean["DeadRegionServers"].as_array().into_iter().flatten();
    let roster = Roster {
        live: servers.iter().map(|server| server.name.clone()).collect(),
        dead: dead.filter_map(|name| Some(name.as_str()?.to_owned())).collect(),
        in_transition: bean["RegionsInTransition"].as_array().map(|list| list.len() as u64),
        ..Roster::default()
    };
    Some(Snapshot { source: Source::Jmx, roster: Some(roster), servers, ..Snapshot::default() })
}

/// A region server's page.
pub fn region_server(document: &Value) -> Result<(ServerSample, Option<Handlers>), ReadError> {
    let server = bean(document, "name=RegionServer,sub=Server").unwrap_or(&Value::Null);
    let Some(name) = server["tag.serverName"].as_str().filter(|n| ServerName::parse(n).is_some())
    else {
        return fail("it has no region server's figures");
    };
    let regions = bean(document, "name=RegionServer,sub=Regions").map(regions).unwrap_or_default();
    let count = whole(&server["regionCount"]).unwrap_or(0).min(crate::cluster::MAX_REGIONS as u64);
    let has_files = whole(&server["storeFileCount"]).is_some_and(|files| files > 0);
    let user = regions.iter().filter(|region| !region.name.table().is_some_and(is_system_table));
    let served =
        user.map(|region| region.reads.wrapping_add(region.writes)).reduce(u64::wrapping_add);
    let sample = ServerSample {
        name: name.to_owned(),
        // Operators of large clusters often filter the figures of single regions out.
        unnamed: if regions.is_empty() { count } else { 0 },
        regions,
        counters: whole(&server["readRequestCount"]).zip(whole(&server["writeRequestCount"])),
        requests_per_second: None,
        locality: server["percentFilesLocal"].as_f64().filter(|_| has_files).map(|p| p / 100.0),
        compaction_queue: whole(&server["compactionQueueLength"]),
    };
    let ipc = ["name=RegionServer,sub=IPC", "name=IPC,sub=IPC"];
    let handlers = ipc.iter().find_map(|name| bean(document, name)).and_then(|ipc| {
        Some(Handlers {
            active: whole(&ipc["numActiveHandler"])?,
            queued: whole(&ipc["numCallsInGeneralQueue"])?,
            requests: served.or_else(|| whole(&server["totalRequestCount"]))?,
        })
    });
    Ok((sample, handlers))
}

fn regions(bean: &Value) -> Vec<RegionSample> {
    let mut regions: BTreeMap<RegionId, RegionSample> = BTreeMap::new();
    for (key, value) in bean.as_object().into_iter().flatten() {
        let Some((table, id, metric)) = split_key(key) else { continue };
        let region = regions.entry(id).or_insert_with(|| {
            // Either name may hold `_table_`; a table's is the likelier to.
            let table = table.replacen("_table_", ":", 1);
            RegionSample::new(RegionName::encoded(id).in_table(&table))
        });
        let number = whole(value);
        match metric {
            "readRequestCount" => region.reads = number.unwrap_or(0),
            "writeRequestCount" => region.writes = number.unwrap_or(0),
            "storeFileSize" => region.size_bytes = number,
            "memStoreSize" => region.memstore_bytes = number,
            "storeCount" => region.stores = number.unwrap_or(0),
            "storeFileCount" => region.store_files = number,
            "replicaid" => region.name.replica = number.is_some_and(|id| id > 0),
            _ => {}
        }
    }
    regions.into_values().collect()
}

/// Splits `Namespace_<ns>_table_<table>_region_<encoded>_metric_<metric>` from the right.
fn split_key(key: &str) -> Option<(&str, RegionId, &str)> {
    let key = key.strip_prefix("Namespace_").or_else(|| key.strip_prefix("namespace_"))?;
    let (rest, metric) = key.rsplit_once("_metric_")?;
    let (table, region) = rest.rsplit_once("_region_")?;
    Some((table, region.parse().ok()?, metric))
}
