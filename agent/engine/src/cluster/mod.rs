//! Where regions live and how loaded they are, from logs and from the cluster's own listings.
//!
//! This module only remembers. `placement` works out what holds now and how much of it is certain.

mod balancer;
mod format;
mod history;
mod losses;
mod moves;
mod names;
mod observe;
pub(crate) mod placement;
pub mod read;
pub(crate) mod region;
mod server;
mod snapshot;
mod stored;
mod table;
mod writes;

use std::collections::BTreeMap;

use regionwatch_patterns::Time;

pub(crate) use balancer::{Balancer, Refusal};
use history::History;
pub use losses::Losses;
pub use names::{RegionId, RegionName, ServerName};
pub(crate) use region::Region;
use region::{Assignment, Transition};
pub(crate) use server::{Server, ServerId};
use snapshot::KnownRoster;
pub use snapshot::{RegionSample, Roster, ServerSample, Snapshot};
pub(crate) use table::TableId;
use table::{Registry, Table};
pub(crate) use writes::Burst;

/// Past these, further names are ignored and the verdict is `unknown`.
pub const MAX_SERVERS: usize = 20_000;
pub const MAX_REGIONS: usize = 2_000_000;

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub(crate) servers: Registry<Server>,
    pub(crate) tables: Registry<Table>,
    regions: BTreeMap<RegionId, Region>,
    /// Regions that the master is opening or closing.
    transitions: BTreeMap<RegionId, Transition>,
    /// Regions first seen leaving a server: proof that the logs miss part of that server's history.
    untracked: BTreeMap<RegionId, Assignment>,
    /// Splits whose line named no server, with their times: the daughters are wherever the parent
    /// turns out to have been, which a file read later may tell.
    daughters: BTreeMap<RegionId, (Time, Vec<RegionId>)>,
    pub(crate) bursts: BTreeMap<RegionId, Burst>,
    history: History,
    pub(crate) balancer: Balancer,
    roster: Option<KnownRoster>,
    /// The region server inside each standalone master, by the log's stream.
    embedded: BTreeMap<String, String>,
    /// When region server groups were last seen in use.
    groups_seen: Option<Time>,
    /// Those that bear on the balancer. Each poll brings them again.
    pub(crate) master_settings: BTreeMap<String, String>,
    /// The version that the cluster's own listing gave.
    version: Option<String>,
    /// When a region last opened or closed, or a server came or went.
    pub(crate) changed: Time,
    /// The latest time in any log.
    latest: Time,
    overflowed: bool,
}

impl Cluster {
    /// The HBase version, where a status dump gave it.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// The server that last held a region, given by its encoded or full name.
    pub fn server_of(&self, region: &str) -> Option<&str> {
        let stay = self.regions.get(&RegionName::parse(region)?.id)?.opened?;
        Some(self.servers.name(stay.server))
    }

    /// Whether a server was last seen before the cluster started afresh, so nobody recovers it.
    pub fn is_of_an_earlier_cluster(&self, server: ServerId) -> bool {
        let (seen, cold_start) = (self.servers[server].seen, self.history.last_cold_start());
        seen.zip(cold_start).is_some_and(|((_, last), cold_start)| last < cold_start)
    }

    /// The table of a region, given by its encoded or full name.
    pub fn table_of(&self, region: &str) -> Option<&str> {
        Some(self.tables.name(self.regions.get(&RegionName::parse(region)?.id)?.table?))
    }

    /// Drops closed regions and lost servers that nothing has mentioned since `time`.
    pub fn forget_before(&mut self, time: Time) {
        let gone_long_ago: Vec<bool> = (self.lost_times().into_iter())
            .map(|lost| lost.is_some_and(|gone| gone < time))
            .collect();
        let tables = &self.tables;
        self.regions.retain(|id, region| {
            let home = region.home(tables).filter(|stay| !gone_long_ago[stay.server as usize]);
            home.is_some()
                || region.last_change() >= time
                || self.transitions.get(id).is_some_and(|transit| transit.last >= time)
        });
        let server_ids = self.servers.retain(|id| !gone_long_ago[id as usize]);
        let mut used = vec![false; self.tables.len()];
        for table in self.regions.values().filter_map(|region| region.table) {
            used[table as usize] = true;
        }
        let table_ids = self.tables.retain(|id| used[id as usize]);
        for region in self.regions.values_mut() {
            region.renumber(&server_ids, &table_ids);
        }
        self.untracked.retain(|_, stay| stay.renumber(&server_ids));
        self.transitions.retain(|id, _| self.regions.contains_key(id));
        self.daughters.retain(|parent, _| self.regions.contains_key(parent));
        self.balancer.totals.take_if(|totals| totals.time < time);
        self.bursts.retain(|_, burst| burst.last >= time);
        self.embedded.retain(|_, server| self.servers.find(server).is_some());
        self.overflowed &= self.regions.len() >= MAX_REGIONS || self.servers.len() >= MAX_SERVERS;
    }

    /// The record of a server, made if the name is valid and there is room.
    fn server_id(&mut self, name: &str) -> Option<ServerId> {
        if let Some(id) = self.servers.find(name) {
            return Some(id);
        }
        ServerName::parse(name)?;
        self.overflowed |= self.servers.len() >= MAX_SERVERS;
        (self.servers.len() < MAX_SERVERS).then(|| self.servers.add(name))
    }

    /// The record of a region, made if there is room, and updated from its name.
    fn region_mut(&mut self, name: &RegionName) -> Option<&mut Region> {
        if self.regions.len() >= MAX_REGIONS && !self.regions.contains_key(&name.id) {
            self.overflowed = true;
            return None;
        }
        let region = self.regions.entry(name.id).or_default();
        if let (None, Some(table)) = (region.table, name.table()) {
            region.table = Some(self.tables.find(table).unwrap_or_else(|| self.tables.add(table)));
        }
        region.range = region.range.or(name.range);
        region.replica |= name.replica;
        Some(region)
    }
}
