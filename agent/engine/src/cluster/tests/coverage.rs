//! When logs tell the whole placement, and when they only seem to.

use super::story::{DIALECTS, Dialect, Story, assess, counts, encoded, read};
use crate::report::Verdict;

/// A cluster of 9, 3 and 3 whose logs so far have been rotated away.
fn with_lost_logs(dialect: Dialect) -> Story {
    let mut story = Story::new(dialect, &[9, 3, 3]);
    story.wait(600);
    story.files.clear();
    story
}

fn verdict(story: &Story) -> Verdict {
    story.assess().balance.verdict
}

#[test]
fn logs_that_begin_midway_give_lower_bounds_and_no_verdict() {
    for dialect in DIALECTS {
        let mut story = with_lost_logs(dialect);
        let joined = story.start("db4");
        let region = story.regions_on(&story.server("db1")).remove(0);
        story.shift(&region, &joined);
        let found = story.assess();
        assert_eq!(found.balance.verdict, Verdict::Unknown, "{dialect:?}");
        assert_eq!(counts(&found)[&joined], 1);
        assert!(found.balance.reasons[1].contains("--status") && found.conditions.is_empty());
    }
}

#[test]
fn servers_that_report_to_a_new_master_are_not_empty() {
    for dialect in [Dialect::V0_94, Dialect::V1, Dialect::V2] {
        let mut story = with_lost_logs(dialect);
        story.master_starts("m2");
        story.create("items", 6, &story.server("db1"));
        assert_eq!(verdict(&story), Verdict::Unknown, "{dialect:?}");
    }
}

#[test]
fn a_backup_master_that_takes_over_says_so() {
    let mut story = with_lost_logs(Dialect::V1);
    story.master_says("ActiveMasterManager: Registered Active Master=m1,16000,1709625000123");
    for server in story.live.clone() {
        story.master_says(&format!("ServerManager: Registering server={server}"));
    }
    story.master_says("AssignmentManager: Joined the cluster in 80ms, failover=true");
    story.create("items", 6, &story.server("db1"));
    assert_eq!(verdict(&story), Verdict::Unknown);
}

#[test]
fn a_master_that_logs_what_it_loads_from_meta_gives_the_whole_picture() {
    let mut story = with_lost_logs(Dialect::V2);
    story.master_starts("m2");
    for (region, server) in story.homes.clone() {
        story.master_says(&format!(
            "RegionStateStore: Load hbase:meta entry region={}, regionState=OPEN, lastHost={server}, \
             regionLocation={server}, openSeqNum=2",
            encoded(&region)
        ));
    }
    assert_eq!((counts(&story.assess()), verdict(&story)), (story.truth(), Verdict::RunBalancer));
}

#[test]
fn servers_that_waited_long_for_a_cold_master_are_empty() {
    let mut story = Story::new(Dialect::V1, &[0, 0]);
    story.wait(60);
    story.files.clear();
    story.master_starts("m1");
    story.master_says("AssignmentManager: Clean cluster startup. Assigning user regions");
    story.create("orders", 8, &story.server("db1"));
    assert_eq!(verdict(&story), Verdict::RunBalancer);
}

#[test]
fn logs_read_in_the_wrong_zone_still_show_a_cold_start() {
    let mut story = Story::new(Dialect::V2, &[8, 0]);
    story.files.retain(|name, _| name.contains("master"));
    story.files.values_mut().for_each(|text| *text = text.replace("-05 08:", "-05 16:"));
    assert_eq!(assess(&story.cluster()).balance.verdict, Verdict::RunBalancer);
}

#[test]
fn a_region_that_leaves_without_having_come_shows_a_gap_in_the_logs() {
    let mut story = Story::new(Dialect::V2, &[3, 3]);
    let before_the_gap = story.files.clone();
    let unseen = story.create("items", 5, &story.server("db1"));
    story.files = before_the_gap;
    story.shift(&unseen[0], &story.server("db2"));
    assert_eq!(verdict(&story), Verdict::Unknown);
}

#[test]
fn the_masters_totals_confirm_or_refute_what_the_logs_show() {
    let totals = |regions| {
        format!(
            "LoadBalancer: Skipping load balancing because balanced cluster; servers=2 regions={regions} average=3.0"
        )
    };
    let mut story = Story::new(Dialect::V0_94, &[0, 0]);
    story.files.clear();
    for server in story.live.clone() {
        story.create("orders", 3, &server);
    }
    assert_eq!(verdict(&story), Verdict::Unknown);
    story.master_says(&totals(6));
    story.create("items", 9, &story.server("db1"));
    assert_eq!(verdict(&story), Verdict::RunBalancer);

    let mut story = Story::new(Dialect::V0_94, &[3, 3]);
    story.master_says(&totals(40));
    assert_eq!(verdict(&story), Verdict::Unknown);
}

#[test]
fn region_servers_own_logs_suffice_only_if_one_of_several_holds_meta() {
    let mut story = Story::new(Dialect::V2, &[8, 0, 0]);
    story.open("hbase:meta,,1.1588230740", &story.server("db1"));
    let of = |hosts: &[&str]| {
        let files =
            story.files.iter().filter(|(name, _)| hosts.iter().any(|host| name.contains(host)));
        assess(&read(files)).balance.verdict
    };
    assert_eq!(of(&["db1", "db2", "db3"]), Verdict::RunBalancer);
    assert_eq!((of(&["db2", "db3"]), of(&["db1"])), (Verdict::Unknown, Verdict::Unknown));
}
