//! What the operator chooses, and the built-in thresholds.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::tz::TimeZone;
use regex::Regex;
use regionwatch_patterns::Time;
use serde::Deserialize;

use super::Capacity;
use super::capacity::whole_match;
use crate::cluster::{Cluster, ServerName};

#[derive(Clone, Debug)]
pub struct Settings {
    pub capacity: Option<Capacity>,
    /// How far from its share a server may be: `hbase.regions.slop`.
    pub slop: f32,
    /// `hbase.balancer.period`, where the master's log is not to be asked.
    pub balancer_period: Option<Duration>,
    /// Region server groups. Servers in none of them form the group `default`.
    pub groups: Vec<Group>,
    /// The zone for times in reasons.
    pub zone: TimeZone,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            capacity: None,
            slop: 0.2,
            balancer_period: None,
            groups: Vec::new(),
            zone: TimeZone::UTC,
        }
    }
}

impl Settings {
    pub(super) fn group_of(&self, server: &ServerName) -> Option<&str> {
        let address = format!("{}:{}", server.host, server.port);
        let holds = |member: &Regex| member.is_match(server.host) || member.is_match(&address);
        let named = self.groups.iter().find(|group| group.members.iter().any(holds));
        (!self.groups.is_empty()).then(|| named.map_or("default", |group| &group.name))
    }

    pub(super) fn period(&self, cluster: &Cluster) -> Duration {
        let logged = cluster.balancer.period.map(|(_, ms)| Duration::from_millis(ms));
        self.balancer_period.or(logged).unwrap_or(THRESHOLDS.balancer_period)
    }

    /// An imbalance is lasting once the balancer has had a turn at it, and time to finish.
    pub(super) fn lasting(&self, cluster: &Cluster) -> Duration {
        self.period(cluster).saturating_add(THRESHOLDS.balancer_run)
    }

    pub(super) fn clock(&self, time: Time) -> String {
        time.format(&self.zone, "%Y-%m-%d %H:%M:%S")
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    name: String,
    members: Vec<Regex>,
}

impl Group {
    /// Each member is a regex for a whole `host` or `host:port`.
    pub fn new(name: &str, members: &[String]) -> Result<Group, String> {
        let members = members.iter().map(|member| whole_match(member)).collect::<Result<_, _>>()?;
        Ok(Group { name: name.to_owned(), members })
    }
}

pub(crate) static THRESHOLDS: LazyLock<Thresholds> = LazyLock::new(|| {
    toml::from_str(include_str!("thresholds.toml")).expect("the built-in thresholds are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Thresholds {
    #[serde(with = "humantime_serde")]
    pub sick_for: Duration,
    #[serde(with = "humantime_serde")]
    pub balancer_period: Duration,
    #[serde(with = "humantime_serde")]
    pub balancer_run: Duration,
    pub load_families: Vec<String>,
    pub blameless_families: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub stale_after: Duration,
    #[serde(with = "humantime_serde")]
    pub recent: Duration,
    pub pile: Pile,
    pub rolling_restart: RollingRestart,
    pub hot_region: HotRegion,
    pub moving_hotspot: MovingHotspot,
    pub single_region_table: SingleRegionTable,
    pub region_count: RegionCount,
    pub empty_regions: EmptyRegions,
    pub store_files: StoreFiles,
    pub late_compactions: LateCompactions,
}

#[derive(Deserialize)]
pub(crate) struct Pile {
    pub regions: u64,
    pub times_share: f64,
}

#[derive(Deserialize)]
pub(crate) struct RollingRestart {
    #[serde(with = "humantime_serde")]
    pub step: Duration,
}

#[derive(Deserialize)]
pub(crate) struct HotRegion {
    pub share: f64,
    pub among: usize,
    pub requests_per_second: f64,
    pub requests: u64,
    pub flushes: u32,
    pub flushed_mib: u64,
}

#[derive(Deserialize)]
pub(crate) struct MovingHotspot {
    pub regions: usize,
    pub share: f64,
    pub flushes: u32,
    pub writes_per_second: f64,
}

#[derive(Deserialize)]
pub(crate) struct SingleRegionTable {
    pub requests_per_second: f64,
}

#[derive(Deserialize)]
pub(crate) struct RegionCount {
    pub most: u64,
    pub most_before_0_94: u64,
}

#[derive(Deserialize)]
pub(crate) struct EmptyRegions {
    pub regions: u64,
    pub share: f64,
}

#[derive(Deserialize)]
pub(crate) struct StoreFiles {
    pub in_one_store: f64,
    pub on_average: f64,
}

#[derive(Deserialize)]
pub(crate) struct LateCompactions {
    #[serde(with = "humantime_serde")]
    pub after: Duration,
    pub count: u64,
}
