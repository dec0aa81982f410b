//! Counts from logs, against the truth that the logs were written from.

use regionwatch_patterns::Time;

use super::simulation::{DIALECTS, Dialect, Simulation, assess, counts, encoded, facts, read};
use crate::cluster::{Cluster, MAX_SERVERS};
use crate::report::{ServerState, Verdict};

fn random_story(dialect: Dialect, random: &mut fastrand::Rng) -> Simulation {
    let mut sim = Simulation::new(dialect, &[6, 3, 0, 4]);
    for _ in 0..40 {
        let server = random.choice(sim.live.clone()).unwrap();
        let region = random.choice(sim.homes.keys().cloned().collect::<Vec<_>>()).unwrap();
        match random.u8(..12) {
            0..5 => sim.shift(&region, &server),
            5 | 6 => sim.split(&region),
            7 if sim.homes.len() > 5 => sim.close(&region),
            8 => drop(sim.create("items", 2, &server)),
            9 => {
                sim.lose(&server);
                sim.start(server.split(',').next().unwrap());
            }
            10 if dialect != Dialect::V0_20 => sim.master_starts(["m1", "m2"][random.usize(..2)]),
            _ => sim.wait(random.i64(1..30)),
        }
    }
    sim
}

#[test]
fn random_histories_give_exact_counts_whatever_the_order_of_the_files() {
    for (seed, dialect) in (0..24).zip(DIALECTS.iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let sim = random_story(*dialect, &mut random);
        let mut files: Vec<_> = sim.files.iter().collect();
        for _ in 0..3 {
            random.shuffle(&mut files);
            let found = assess(&read(files.clone()));
            assert_eq!(counts(&found), sim.truth(), "seed {seed}");
            assert_ne!(found.balance.verdict, Verdict::Unknown, "seed {seed}: {:?}", found.balance);
        }
    }
}

#[test]
fn the_masters_logs_alone_give_the_same_counts() {
    for (seed, dialect) in (0..24).zip(DIALECTS.iter().cycle()) {
        let sim = random_story(*dialect, &mut fastrand::Rng::with_seed(seed));
        let cluster = read(sim.files.iter().rev().filter(|(name, _)| name.contains("master")));
        assert_eq!(counts(&assess(&cluster)), sim.truth(), "seed {seed}");
    }
}

#[test]
fn storing_and_forgetting_change_nothing_that_is_live() {
    for seed in 0..6 {
        let mut sim = random_story(Dialect::V2, &mut fastrand::Rng::with_seed(seed));
        sim.wait(30);
        let (before, stored) =
            (assess(&sim.cluster()), serde_json::to_string(&sim.cluster()).unwrap());
        let mut cluster: Cluster = serde_json::from_str(&stored).unwrap();
        cluster.forget_before(Time(sim.now.0 + 1));
        let after = crate::balance::assess(
            &cluster,
            &[],
            &Default::default(),
            Some(sim.now),
            None,
            &Default::default(),
        );
        assert_eq!((counts(&after), &after.balance.moves), (sim.truth(), &before.balance.moves));
        assert_eq!(after.servers.len(), sim.live.len());
        let kept = serde_json::to_string(&cluster).unwrap().len();
        assert!(kept < 3000 + 100 * sim.homes.len(), "{kept} bytes");
    }
}

#[test]
fn a_close_from_a_clock_that_runs_ahead_does_not_erase_the_next_open() {
    let mut sim = Simulation::new(Dialect::V2, &[2, 0]);
    let (from, to) = (sim.server("db1"), sim.server("db2"));
    let region = sim.regions_on(&from).remove(0);
    sim.shift(&region, &to);
    sim.now.0 += 20_000;
    sim.server_says(&from, &format!("HRegion: Closed {region}"));
    assert_eq!(counts(&sim.assess()), sim.truth());
    assert_eq!(sim.cluster().server_of(&encoded(&region)), Some(&*to));
}

#[test]
fn intentions_and_the_masters_own_regions_are_not_placement() {
    let mut sim = Simulation::new(Dialect::V2, &[2, 1]);
    let (from, to) = (sim.server("db1"), sim.server("db2"));
    let id = encoded(&sim.regions_on(&from)[0]);
    sim.master_says(&format!("HMaster: balance hri={id}, source={from}, destination={to}"));
    sim.master_says("HRegion: Opened 1595e783b53d99cd5eef43b6debb2682; next sequenceid=2");
    sim.master_says(&format!("HRegion: Opened {}; next sequenceid=2", "e".repeat(32)));
    sim.master_says(&format!("RegionStates: Offlined {id} from {to}"));
    assert_eq!(counts(&sim.assess()), sim.truth());
}

#[test]
fn merges_and_dropped_tables_take_regions_away() {
    let mut sim = Simulation::new(Dialect::V1, &[4]);
    let server = sim.server("db1");
    sim.create("scratch", 3, &server);
    let orders = sim.regions_on(&server);
    let merged = format!("orders,,5.{}.", "c".repeat(32));
    sim.master_says(&format!(
        "Manager: Handled MERGED event; merged={merged}, region_a={}, region_b={}, on {server}",
        orders[0], orders[1]
    ));
    assert_eq!(counts(&sim.assess())[&server], 6);
    sim.master_says("DisableTableProcedure: Disabled table, scratch, is completed.");
    assert_eq!(counts(&sim.assess())[&server], 3);
    sim.create("scratch", 1, &server);
    assert_eq!(counts(&sim.assess())[&server], 4);
}

#[test]
fn servers_that_vanish_without_a_word_are_not_live() {
    let mut sim = Simulation::new(Dialect::V1, &[2, 2, 2]);
    let (first, third) = (sim.server("db1"), sim.server("db3"));
    sim.wait(30);
    // The power fails. One server returns under a new start code, and one at a new address.
    let regions: Vec<String> = std::mem::take(&mut sim.homes).into_keys().collect();
    sim.live.clear();
    sim.master_starts("m1");
    let heirs = [sim.start("db1"), sim.start("db9")];
    regions.iter().zip(heirs.iter().cycle()).for_each(|(region, heir)| sim.open(region, heir));
    let found = sim.assess();
    assert_eq!((counts(&found), found.balance.verdict), (sim.truth(), Verdict::Balanced));
    let state = |name: &str| found.servers.iter().find(|server| server.name == name).unwrap().state;
    assert_eq!((state(&first), state(&third)), (ServerState::Stopped, ServerState::Unknown));
}

#[test]
fn a_drained_server_is_told_from_one_that_died_loaded() {
    let mut sim = Simulation::new(Dialect::V2, &[3, 3, 3]);
    let [drained, died, heir] = ["db1", "db2", "db3"].map(|host| sim.server(host));
    sim.regions_on(&drained).iter().for_each(|region| sim.shift(region, &heir));
    sim.lose(&drained);
    sim.lose(&died);
    let joined = sim.start("db4");
    sim.regions_on(&heir).iter().for_each(|region| sim.shift(region, &joined));
    let cluster = sim.cluster();
    assert_eq!(cluster.losses().regions(&died), Some(3));
    assert_eq!(
        (cluster.losses().was_drained(&died), cluster.losses().regions(&joined)),
        (false, None)
    );
    assert!(cluster.losses().was_drained(&drained));
}

#[test]
fn past_the_limit_on_servers_the_verdict_is_unknown() {
    let mut cluster = Simulation::new(Dialect::V2, &[1, 1]).cluster();
    let line = "2024-03-05 09:00:00,000 INFO m: Registering regionserver=x,1,1\n";
    let mut event = facts("master.log", line).remove(0);
    for number in 0..MAX_SERVERS + 10 {
        event.fields.set("server", format!("h{number},1,1"));
        cluster.observe(&event);
    }
    let found = assess(&cluster);
    assert_eq!((found.servers.len(), found.balance.verdict), (MAX_SERVERS, Verdict::Unknown));
    assert!(found.balance.reasons[0].contains("limit"));
}
