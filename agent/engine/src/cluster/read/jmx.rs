//! The `/jmx` pages of masters and region servers.

use std::collections::BTreeMap;

use super::{Json, Limits, ReadError, fail};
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

const OLD_MASTER: &[&str] = &["service=Master,name=Master"];
const MASTER: &[&str] = &["name=Master,sub=Server"];
/// The name is misspelt from 0.98 to 1.4.
const ASSIGNMENT: &[&str] = &["sub=AssignmentManager", "sub=AssignmentManger"];
const BALANCER: &[&str] = &["sub=Balancer"];
const SERVER: &[&str] = &["name=RegionServer,sub=Server"];
const IPC: &[&str] = &["name=RegionServer,sub=IPC", "name=IPC,sub=IPC"];
const REGIONS: &[&str] = &["name=RegionServer,sub=Regions"];
/// The beans that we read, each by the endings that its name has had.
const WANTED: [&[&str]; 7] = [OLD_MASTER, MASTER, ASSIGNMENT, BALANCER, SERVER, IPC, REGIONS];

/// The text of the beans that we read, from one daemon's pages. All others are skipped.
#[derive(Default)]
pub struct Beans(BTreeMap<&'static str, String>);

impl Beans {
    pub fn add_page(&mut self, page: &str) -> Result<(), ReadError> {
        let beans = Json::parse(page).map(|page| page.get("beans")).unwrap_or_default();
        if !beans.is_array() {
            return fail("its /jmx page is not a list of beans in JSON");
        }
        beans.each_item(|bean| {
            if let Some(ending) = bean.get("name").string().and_then(|name| ending_of(&name)) {
                self.0.entry(ending).or_insert_with(|| bean.raw().to_owned());
            }
            Ok(())
        })
    }

    /// Whether a page has held the bean of this name.
    pub fn has(&self, name: &str) -> bool {
        ending_of(name).is_some_and(|ending| self.0.contains_key(ending))
    }

    fn get(&self, endings: &[&'static str]) -> Json<'_> {
        let text = endings.iter().find_map(|ending| self.0.get(ending));
        text.map(|text| Json::from_raw(text)).unwrap_or_default()
    }
}

fn ending_of(name: &str) -> Option<&'static str> {
    WANTED.into_iter().flatten().copied().find(|ending| name.ends_with(ending))
}

fn server_name(name: Json) -> Option<String> {
    name.string().filter(|name| ServerName::parse(name).is_some())
}

/// A master's page, or None if that master is a backup. From 0.98 it lists the servers, which
/// must each be asked for their regions; before that it lists the regions too.
pub fn master(beans: &Beans) -> Result<Option<Snapshot>, ReadError> {
    if beans.get(OLD_MASTER).is_present() {
        return old_master(beans.get(OLD_MASTER));
    }
    if !beans.get(MASTER).is_present() {
        return fail("it has no master's figures: is this the web port of an HBase master?");
    }
    let [is_active, name, live, dead, draining, misspelt] = beans.get(MASTER).fields([
        "tag.isActiveMaster",
        "tag.serverName",
        "tag.liveRegionServers",
        "tag.deadRegionServers",
        "tag.drainingRegionServers",
        // As 2.2 has it.
        "tag.draininigRegionServers",
    ]);
    let draining = if draining.is_present() { draining } else { misspelt };
    let [in_transition, oldest] =
        beans.get(ASSIGNMENT).fields(["ritCount", "ritOldestAge"]).map(Json::whole);
    let oldest = oldest.filter(|ms| *ms > 0).map(std::time::Duration::from_millis);
    let is_moving = |regions: &u64| {
        oldest.is_some_and(|it| crate::thresholds::THRESHOLDS.moving.covers(*regions, it))
    };
    if is_active.string().as_deref() != Some("true") {
        return Ok(None);
    }
    let mut limits = Limits::default();
    let Some(live) = server_names(live, &mut limits)? else {
        return fail("this master does not list its region servers; use the REST gateway instead");
    };
    let roster = Roster {
        master: name.string().as_deref().map(super::excerpt),
        live,
        dead: server_names(dead, &mut limits)?.unwrap_or_default(),
        draining: server_names(draining, &mut Limits::default())?,
        in_transition: in_transition.filter(|regions| !is_moving(regions)),
        balancer_on: beans
            .get(BALANCER)
            .get("tag.isBalancerActive")
            .string()
            .map(|on| on == "true"),
        ..Roster::default()
    };
    Ok(Some(Snapshot { source: Source::Jmx, roster: Some(roster), ..Snapshot::default() }))
}

fn server_names(list: Json, limits: &mut Limits) -> Result<Option<Vec<String>>, ReadError> {
    let Some(list) = list.string() else { return Ok(None) };
    let names = list.split(';').map(str::trim).filter(|name| ServerName::parse(name).is_some());
    names
        .map(|name| limits.add_server().map(|()| name.to_owned()))
        .collect::<Result<_, _>>()
        .map(Some)
}

/// A saved master's page, which is of use only if it lists regions.
pub(super) fn whole_cluster(page: &str) -> Result<Snapshot, ReadError> {
    let mut beans = Beans::default();
    beans.add_page(page)?;
    match master(&beans)? {
        Some(snapshot) if !snapshot.servers.is_empty() => Ok(snapshot),
        _ => fail("this master's /jmx does not say where regions are; use --master with its URL"),
    }
}

fn old_master(bean: Json) -> Result<Option<Snapshot>, ReadError> {
    let [is_active, live, dead, in_transition] = bean.fields([
        "IsActiveMaster",
        "RegionServers",
        "DeadRegionServers",
        "RegionsInTransition",
    ]);
    if is_active.raw() == "false" || !live.is_array() {
        return Ok(None);
    }
    let (mut servers, mut roster, mut limits) = (Vec::new(), Roster::default(), Limits::default());
    live.each_item(|entry| {
        let [name, load] = entry.fields(["key", "value"]);
        let listed = load.get("regionsLoad");
        let Some(name) = server_name(name).filter(|_| listed.is_array()) else { return Ok(()) };
        limits.add_server()?;
        let mut regions = Vec::new();
        listed.each_item(|entry| {
            let Some(region) = old_region(entry.get("value")) else { return Ok(()) };
            limits.add_region(regions.len()).map(|()| regions.push(region))
        })?;
        roster.live.push(name.clone());
        servers.push(ServerSample { name, regions, ..ServerSample::default() });
        Ok(())
    })?;
    dead.each_item(|name| limits.add_server().map(|()| roster.dead.extend(name.string())))?;
    let mut count = 0;
    in_transition.each_item(|_| {
        count += 1;
        Ok(())
    })?;
    roster.in_transition = in_transition.is_array().then_some(count);
    Ok(Some(Snapshot { source: Source::Jmx, roster: Some(roster), servers, ..Snapshot::default() }))
}

fn old_region(load: Json) -> Option<RegionSample> {
    let [name, reads, writes, size, memstore, stores, store_files] = load.fields([
        "nameAsString",
        "readRequestsCount",
        "writeRequestsCount",
        "storefileSizeMB",
        "memStoreSizeMB",
        "stores",
        "storefiles",
    ]);
    let bytes = |megabytes: Json| megabytes.whole().map(|size| size.saturating_mul(1 << 20));
    Some(RegionSample {
        reads: reads.whole().unwrap_or(0),
        writes: writes.whole().unwrap_or(0),
        size_bytes: bytes(size),
        memstore_bytes: bytes(memstore),
        stores: stores.whole().unwrap_or(0),
        store_files: store_files.whole(),
        ..RegionSample::new(RegionName::parse(&name.string()?)?)
    })
}

/// A region server's page.
pub fn region_server(beans: &Beans) -> Result<(ServerSample, Option<Handlers>), ReadError> {
    let [name, count, files, reads, writes, total, local, compactions] =
        beans.get(SERVER).fields([
            "tag.serverName",
            "regionCount",
            "storeFileCount",
            "readRequestCount",
            "writeRequestCount",
            "totalRequestCount",
            "percentFilesLocal",
            "compactionQueueLength",
        ]);
    let Some(name) = server_name(name) else { return fail("it has no region server's figures") };
    let regions = regions(beans.get(REGIONS))?;
    let count = count.whole().unwrap_or(0).min(crate::cluster::MAX_REGIONS as u64);
    let has_files = files.whole().is_some_and(|files| files > 0);
    let user = regions.iter().filter(|region| !region.name.table().is_some_and(is_system_table));
    let served =
        user.map(|region| region.reads.wrapping_add(region.writes)).reduce(u64::wrapping_add);
    let sample = ServerSample {
        name,
        // Operators of large clusters often filter the figures of single regions out.
        unnamed: if regions.is_empty() { count } else { 0 },
        regions,
        counters: reads.whole().zip(writes.whole()),
        requests_per_second: None,
        locality: local.number().filter(|_| has_files).map(|percent| percent / 100.0),
        compaction_queue: compactions.whole(),
    };
    let [active, queued] = beans.get(IPC).fields(["numActiveHandler", "numCallsInGeneralQueue"]);
    let handlers = || {
        let requests = served.or(total.whole())?;
        Some(Handlers { active: active.whole()?, queued: queued.whole()?, requests })
    };
    Ok((sample, handlers()))
}

fn regions(bean: Json) -> Result<Vec<RegionSample>, ReadError> {
    let mut regions: BTreeMap<RegionId, RegionSample> = BTreeMap::new();
    let (mut limits, mut within_limits) = (Limits::default(), Ok(()));
    bean.each_member(|key, value| {
        let Some((table, id, metric)) = split_key(key) else { return };
        if within_limits.is_ok() && !regions.contains_key(&id) {
            within_limits = limits.add_region(regions.len()).map(|()| {
                // Either name may hold `_table_`; a table's is the likelier to.
                let table = table.replacen("_table_", ":", 1);
                regions.insert(id, RegionSample::new(RegionName::encoded(id).in_table(&table)));
            });
        }
        let (Some(region), number) = (regions.get_mut(&id), value.whole()) else { return };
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
    });
    within_limits.map(|()| regions.into_values().collect())
}

/// Splits `Namespace_<ns>_table_<table>_region_<encoded>_metric_<metric>` from the right.
fn split_key(key: &str) -> Option<(&str, RegionId, &str)> {
    let key = key.strip_prefix("Namespace_").or_else(|| key.strip_prefix("namespace_"))?;
    let (rest, metric) = key.rsplit_once("_metric_")?;
    let (table, region) = rest.rsplit_once("_region_")?;
    Some((table, region.parse().ok()?, metric))
}
