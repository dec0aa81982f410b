//! Generated clusters, in the engine's terms and in those of the Java programs.

use std::time::Duration;

use fastrand::Rng;
use regionwatch_engine::cluster::{
    Cluster, RegionName, RegionSample, Roster, ServerSample, Snapshot,
};
use regionwatch_engine::report::Source;

const INTERVAL: u64 = 900;

#[derive(Clone)]
pub struct Region {
    pub server: usize,
    pub table: u32,
    pub requests: u64,
    pub mib: u64,
    pub locality: f64,
}

pub struct Generated {
    pub servers: usize,
    /// In the order of their servers.
    pub regions: Vec<Region>,
}

pub fn server_name(number: usize) -> String {
    format!("rs{number}.example.com,16020,1700000000000")
}

impl Generated {
    /// `busy` gives how many times the usual requests each server's regions take.
    pub fn new(rng: &mut Rng, held: &[usize], busy: impl Fn(usize) -> f64) -> Generated {
        let tables = rng.u32(1..=12);
        let servers = held.iter().enumerate().flat_map(|(server, held)| vec![server; *held]);
        let region = |server| Region {
            server,
            table: rng.u32(..tables).min(rng.u32(..tables)),
            requests: (busy(server) * -50.0 * (1.0 - rng.f64()).ln()) as u64,
            mib: rng.u64(200..10_000),
            locality: if rng.f64() < 0.8 { 1.0 } else { rng.f64() },
        };
        Generated { servers: held.len(), regions: servers.map(region).collect() }
    }

    /// From 3 to 500 servers, uneven in the ways that clusters get so.
    pub fn uneven(seed: u64) -> Generated {
        let rng = &mut Rng::with_seed(seed);
        let servers = (3.0 * (500.0_f64 / 3.0).powf(rng.f64())).round() as usize;
        let each = rng.usize(4..=(4000 / servers).clamp(20, 150));
        let mut held = vec![each; servers];
        let some = rng.usize(1..=(servers / 4).max(1));
        match rng.u8(..5) {
            0 => held[..some].fill(0),
            1 => held[..some].fill(each * rng.usize(14..40) / 10),
            2 => held[..some].fill(each * rng.usize(1..8) / 10),
            3 => held[0] = each * 2,
            _ => held.fill_with(|| rng.usize(each / 3..=each * 5 / 3)),
        }
        Generated::new(rng, &held, |_| 1.0)
    }

    pub fn line(&self, region: impl Fn(&Region) -> String) -> String {
        let mut servers = vec![Vec::new(); self.servers];
        self.regions.iter().for_each(|it| servers[it.server].push(region(it)));
        Vec::from_iter(servers.iter().map(|regions| regions.join(" "))).join(";") + "\n"
    }

    /// As one listing shows it, or as two do that are a quarter of an hour apart.
    pub fn listed(&self, listings: u64) -> Cluster {
        let mut cluster = Cluster::default();
        let live = Vec::from_iter((0..self.servers).map(server_name));
        for listing in 0..listings {
            let blank =
                |name: &String| ServerSample { name: name.clone(), ..ServerSample::default() };
            let mut servers = Vec::from_iter(live.iter().map(blank));
            for (at, region) in self.regions.iter().enumerate() {
                let name = format!("t{},{at},1700000000000.{at:032x}.", region.table);
                servers[region.server].regions.push(RegionSample {
                    reads: region.requests * INTERVAL * listing,
                    size_bytes: Some(region.mib << 20),
                    locality: Some(region.locality),
                    ..RegionSample::new(RegionName::parse(&name).unwrap())
                });
            }
            cluster.observe_snapshot(Snapshot {
                source: Source::Status,
                interval: Some(Duration::from_secs(INTERVAL)),
                roster: Some(Roster { live: live.clone(), ..Roster::default() }),
                servers,
                ..Snapshot::default()
            });
        }
        cluster
    }
}
