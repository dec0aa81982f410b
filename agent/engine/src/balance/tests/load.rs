use regionwatch_patterns::Catalogue;

use super::assert_says;
use super::listings::listing;
use super::simulation::{Dialect, Simulation, encoded};
use crate::balance::{Assessment, Settings};
use crate::cluster::{Cluster, RegionSample};
use crate::report::Verdict;

fn signatures(found: &Assessment) -> Vec<&str> {
    let known = |id: &&str| assert!(Catalogue::builtin().signature(id).is_some(), "{id}");
    found.conditions.iter().map(|condition| &*condition.signature).inspect(known).collect()
}

/// Polls once a minute. `fill` sets a region's figures from the poll's number and its own.
fn polled(
    sim: &mut Simulation,
    polls: u64,
    fill: impl Fn(u64, usize, &mut RegionSample),
) -> Assessment {
    let mut cluster = Cluster::default();
    for poll in 1..=polls {
        sim.wait(1);
        let mut snapshot = listing(sim, true);
        let regions = snapshot.servers.iter_mut().flat_map(|server| &mut server.regions);
        regions.enumerate().for_each(|(at, region)| fill(poll, at, region));
        snapshot.servers.iter_mut().for_each(|server| server.compaction_queue = Some(12));
        cluster.observe_snapshot(snapshot);
    }
    crate::balance::assess(
        &cluster,
        &[],
        &Settings::default(),
        Some(sim.now),
        None,
        &Default::default(),
    )
}

#[test]
fn flushes_show_a_hot_region_but_not_an_even_load() {
    let mut sim = Simulation::new(Dialect::V1, &[4, 4]);
    let regions: Vec<String> = sim.homes.keys().cloned().collect();
    for region in regions.iter().cycle().take(80) {
        sim.flush(region, 128);
    }
    assert_eq!(signatures(&sim.assess()), [""; 0]);
    (0..90).for_each(|_| sim.flush(&regions[2], 128));
    let found = sim.assess();
    assert_eq!(
        (signatures(&found), found.balance.verdict),
        (vec!["hot-region"], Verdict::Balanced)
    );
    assert_says(&found, &format!("Region {} of table orders", encoded(&regions[2])));
    assert_says(&found, "Balancing will not help");
    sim.wait(90);
    assert_eq!(signatures(&sim.assess()), [""; 0]);
}

#[test]
fn a_hot_spot_that_moves_along_the_keys_is_found_in_flushes_and_in_polls() {
    let mut sim = Simulation::new(Dialect::V1, &[4, 4]);
    for region in sim.homes.clone().keys().take(5) {
        for _ in 0..4 {
            sim.flush(region, 128);
            sim.wait(1);
        }
    }
    assert_eq!(signatures(&sim.assess()), ["hotspot-moves"]);
    let in_turn = |poll: u64, at: usize, region: &mut RegionSample| {
        region.writes = poll.saturating_sub(at as u64 * 4).min(4) * 60_000;
    };
    assert_eq!(signatures(&polled(&mut sim, 16, in_turn)), ["hotspot-moves"]);
}

#[test]
fn request_rates_show_a_hot_region_and_a_busy_table_of_one_region() {
    let mut sim = Simulation::new(Dialect::V2, &[4, 4]);
    let first_is_busy = |poll: u64, at: usize, region: &mut RegionSample| {
        region.reads = poll * if at == 0 { 60_000 } else { 600 };
    };
    assert_eq!(signatures(&polled(&mut sim, 2, first_is_busy)), ["hot-region"]);
    sim.create("counters", 1, &sim.server("db1"));
    assert_eq!(signatures(&polled(&mut sim, 2, first_is_busy)), ["busy-single-region"]);
    assert_eq!(
        signatures(&polled(&mut sim, 2, |poll, _, region| region.reads = poll * 30_000)),
        [""; 0]
    );
}

#[test]
fn empty_regions_and_piles_of_store_files_are_found() {
    let mut sim = Simulation::new(Dialect::V2, &[10, 10]);
    let mut found = |fill: fn(usize, &mut RegionSample)| {
        signatures(&polled(&mut sim, 1, |_, at, region| fill(at, region))).join(" ")
    };
    assert_eq!(
        found(|at, region| region.size_bytes = Some(if at < 12 { 0 } else { 1 << 30 })),
        "empty-regions"
    );
    assert_eq!(found(|_, region| region.size_bytes = Some(0)), "");
    assert_eq!(found(|_, region| (region.stores, region.store_files) = (3, Some(9))), "");
    let piled = found(|at, region| {
        (region.stores, region.store_files) = (1, Some(if at == 0 { 14 } else { 1 }))
    });
    assert_eq!(piled, "store-files-pile-up");
}

#[test]
fn the_most_regions_for_a_server_depends_on_the_version() {
    let mut dump = listing(&Simulation::new(Dialect::V2, &[0]), false);
    dump.servers[0].unnamed = 1500;
    let mut cluster = Cluster::default();
    cluster.observe_snapshot(dump);
    let found = |version| {
        crate::balance::assess(
            &cluster,
            &[],
            &Settings::default(),
            None,
            Some(version),
            &Default::default(),
        )
    };
    assert_eq!(signatures(&found("0.94.27")), ["too-many-regions"]);
    assert_eq!(signatures(&found("0.90.6")), [""; 0]);
}

#[test]
fn compactions_that_outlast_the_writes_are_found_in_logs_and_in_polls() {
    let mut sim = Simulation::new(Dialect::V1, &[2]);
    let server = sim.server("db1");
    sim.flush(&sim.regions_on(&server)[0], 128);
    for done in 0..12 {
        assert_eq!(signatures(&sim.assess()).len(), usize::from(done >= 10));
        sim.wait(4);
        sim.server_says(&server, "HStore: Completed compaction of 3 file(s) in cf of orders");
    }
    assert_eq!(signatures(&polled(&mut sim, 35, |_, _, _| ())), ["compactions-outlast-writes"]);
    assert_eq!(
        signatures(&polled(&mut sim, 35, |poll, _, region| region.writes = poll * 600)),
        [""; 0]
    );
}
