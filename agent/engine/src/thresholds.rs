//! The built-in thresholds for load, placement and liveness, from `thresholds.toml`.

use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;

pub static THRESHOLDS: LazyLock<Thresholds> = LazyLock::new(|| {
    toml::from_str(include_str!("thresholds.toml")).expect("the built-in thresholds are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Liveness {
    #[serde(with = "humantime_serde")]
    pub vital: Duration,
    #[serde(with = "humantime_serde")]
    pub other: Duration,
    #[serde(with = "humantime_serde")]
    pub leaderless: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Thresholds {
    pub liveness: Liveness,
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

    pub shared_roles: Vec<String>,
    pub busy_server: BusyServer,
    pub moving: Moving,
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
pub struct BusyServer {
    #[serde(with = "humantime_serde")]
    pub sustained: Duration,
    pub times_share: f64,
    pub requests_per_second: f64,
    pub level_to: f64,
    pub least_gain: f64,
    pub locality_weight: f64,
    pub dead_band: f32,
}

#[derive(Deserialize)]
pub struct Moving {
    regions: u64,
    #[serde(with = "humantime_serde")]
    time: Duration,
}

impl Moving {
    pub fn covers(&self, regions: u64, oldest: Duration) -> bool {
        (1..=self.regions).contains(&regions) && oldest < self.time
    }
}

#[derive(Deserialize)]
pub struct Pile {
    pub regions: u64,
    pub times_share: f64,
}

#[derive(Deserialize)]
pub struct RollingRestart {
    #[serde(with = "humantime_serde")]
    pub step: Duration,
}

#[derive(Deserialize)]
pub struct HotRegion {
    pub share: f64,
    pub among: usize,
    pub requests_per_second: f64,
    pub requests: u64,
    pub flushes: u32,
    pub flushed_mib: u64,
}

#[derive(Deserialize)]
pub struct MovingHotspot {
    pub regions: usize,
    pub share: f64,
    pub flushes: u32,
    pub writes_per_second: f64,
}

#[derive(Deserialize)]
pub struct SingleRegionTable {
    pub requests_per_second: f64,
}

#[derive(Deserialize)]
pub struct RegionCount {
    pub most: u64,
    pub most_before_0_94: u64,
}

#[derive(Deserialize)]
pub struct EmptyRegions {
    pub regions: u64,
    pub share: f64,
}

#[derive(Deserialize)]
pub struct StoreFiles {
    pub in_one_store: f64,
    pub on_average: f64,
}

#[derive(Deserialize)]
pub struct LateCompactions {
    #[serde(with = "humantime_serde")]
    pub after: Duration,
    pub count: u64,
}
