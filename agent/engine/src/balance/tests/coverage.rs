//! When logs tell the whole placement, and when they only seem to.

use super::simulation::{DIALECTS, Dialect, Simulation, assess, counts, encoded, read};
use crate::report::Verdict;

/// A cluster of 9, 3 and 3 whose logs so far have been rotated away.
fn with_lost_logs(dialect: Dialect) -> Simulation {
    let mut sim = Simulation::new(dialect, &[9, 3, 3]);
    sim.wait(600);
    sim.files.clear();
    sim
}

fn verdict(sim: &Simulation) -> Verdict {
    sim.assess().balance.verdict
}

#[test]
fn logs_that_begin_midway_give_lower_bounds_and_no_verdict() {
    for dialect in DIALECTS {
        let mut sim = with_lost_logs(dialect);
        let joined = sim.start("db4");
        let region = sim.regions_on(&sim.server("db1")).remove(0);
        sim.shift(&region, &joined);
        let found = sim.assess();
        assert_eq!(found.balance.verdict, Verdict::Unknown, "{dialect:?}");
        assert_eq!(counts(&found)[&joined], 1);
        assert!(found.balance.reasons[1].contains("--status") && found.conditions.is_empty());
    }
}

#[test]
fn servers_that_report_to_a_new_master_are_not_empty() {
    for dialect in [Dialect::V0_94, Dialect::V1, Dialect::V2] {
        let mut sim = with_lost_logs(dialect);
        sim.master_starts("m2");
        sim.create("items", 6, &sim.server("db1"));
        assert_eq!(verdict(&sim), Verdict::Unknown, "{dialect:?}");
    }
}

#[test]
fn a_backup_master_that_takes_over_says_so() {
    let mut sim = with_lost_logs(Dialect::V1);
    sim.master_says("ActiveMasterManager: Registered Active Master=m1,16000,1709625000123");
    for server in sim.live.clone() {
        sim.master_says(&format!("ServerManager: Registering server={server}"));
    }
    sim.master_says("AssignmentManager: Joined the cluster in 80ms, failover=true");
    sim.create("items", 6, &sim.server("db1"));
    assert_eq!(verdict(&sim), Verdict::Unknown);
}

#[test]
fn a_master_that_logs_what_it_loads_from_meta_gives_the_whole_picture() {
    let mut sim = with_lost_logs(Dialect::V2);
    sim.master_starts("m2");
    for (region, server) in sim.homes.clone() {
        sim.master_says(&format!(
            "RegionStateStore: Load hbase:meta entry region={}, regionState=OPEN, lastHost={server}, \
             regionLocation={server}, openSeqNum=2",
            encoded(&region)
        ));
    }
    assert_eq!((counts(&sim.assess()), verdict(&sim)), (sim.truth(), Verdict::RunBalancer));
}

#[test]
fn servers_that_waited_long_for_a_cold_master_are_empty() {
    let mut sim = Simulation::new(Dialect::V1, &[0, 0]);
    sim.wait(60);
    sim.files.clear();
    sim.master_starts("m1");
    sim.master_says("AssignmentManager: Clean cluster startup. Assigning user regions");
    sim.create("orders", 8, &sim.server("db1"));
    assert_eq!(verdict(&sim), Verdict::RunBalancer);
}

#[test]
fn logs_read_in_the_wrong_zone_still_show_a_cold_start() {
    let mut sim = Simulation::new(Dialect::V2, &[8, 0]);
    sim.files.retain(|name, _| name.contains("master"));
    sim.files.values_mut().for_each(|text| *text = text.replace("-05 08:", "-05 16:"));
    assert_eq!(assess(&sim.cluster()).balance.verdict, Verdict::RunBalancer);
}

#[test]
fn a_region_that_leaves_without_having_come_shows_a_gap_in_the_logs() {
    let mut sim = Simulation::new(Dialect::V2, &[3, 3]);
    let before_the_gap = sim.files.clone();
    let unseen = sim.create("items", 5, &sim.server("db1"));
    sim.files = before_the_gap;
    sim.shift(&unseen[0], &sim.server("db2"));
    assert_eq!(verdict(&sim), Verdict::Unknown);
}

#[test]
fn the_masters_totals_confirm_or_refute_what_the_logs_show() {
    let totals = |regions| {
        format!(
            "LoadBalancer: Skipping load balancing because balanced cluster; servers=2 regions={regions} average=3.0"
        )
    };
    let mut sim = Simulation::new(Dialect::V0_94, &[0, 0]);
    sim.files.clear();
    for server in sim.live.clone() {
        sim.create("orders", 3, &server);
    }
    assert_eq!(verdict(&sim), Verdict::Unknown);
    sim.master_says(&totals(6));
    sim.create("items", 9, &sim.server("db1"));
    assert_eq!(verdict(&sim), Verdict::RunBalancer);

    let mut sim = Simulation::new(Dialect::V0_94, &[3, 3]);
    sim.master_says(&totals(40));
    assert_eq!(verdict(&sim), Verdict::Unknown);
}

#[test]
fn region_servers_own_logs_suffice_only_if_one_of_several_holds_meta() {
    let mut sim = Simulation::new(Dialect::V2, &[8, 0, 0]);
    sim.open("hbase:meta,,1.1588230740", &sim.server("db1"));
    let of = |hosts: &[&str]| {
        let files =
            sim.files.iter().filter(|(name, _)| hosts.iter().any(|host| name.contains(host)));
        assess(&read(files)).balance.verdict
    };
    assert_eq!(of(&["db1", "db2", "db3"]), Verdict::RunBalancer);
    assert_eq!((of(&["db2", "db3"]), of(&["db1"])), (Verdict::Unknown, Verdict::Unknown));
}
