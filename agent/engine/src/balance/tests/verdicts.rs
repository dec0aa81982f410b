use regionwatch_patterns::Time;

use super::listings::listing;
use super::simulation::{DIALECTS, Dialect, Simulation, encoded};
use super::{after, alerts, assert_says, incident, with_rules};
use crate::balance::{Assessment, Group, Settings};
use crate::cluster::Cluster;
use crate::protocol::PlanOptions;
use crate::report::Verdict::{self, Balanced, Hold, MoveRegions, RunBalancer, Unknown};
use crate::report::{Culprit, Health, Incident, IncidentState};

fn sim(counts: &[usize]) -> Simulation {
    Simulation::new(Dialect::V2, counts)
}

fn decision(found: &Assessment) -> (Verdict, usize) {
    (found.balance.verdict, found.balance.moves.len())
}

fn with_failing(sim: &Simulation, host: &str, family: &str) -> Assessment {
    sim.assess_with(&[incident(&sim.server(host), family, sim.now)], &Settings::default())
}

#[test]
fn inside_the_slop_is_balanced_and_outside_it_the_plan_goes_to_exact_shares() {
    for dialect in DIALECTS {
        assert_eq!(decision(&Simulation::new(dialect, &[12, 10, 8]).assess()), (Balanced, 0));
        let found = Simulation::new(dialect, &[13, 9, 8]).assess();
        assert_eq!((decision(&found), after(&found)), ((RunBalancer, 3), vec![10, 10, 10]));
    }
    assert_eq!(decision(&sim(&[33, 0, 0, 0, 0]).assess()), (RunBalancer, 26));
    assert_eq!(decision(&sim(&[40]).assess()), (Balanced, 0));
}

#[test]
fn small_servers_shed_their_regions_of_lowest_locality() {
    let mut sim = sim(&[]);
    for number in 0..20 {
        let server = sim.start(&format!("rs{number}"));
        sim.create("orders", 60, &server);
    }
    let mut dump = listing(&sim, false);
    let mut least_local = Vec::new();
    for (number, server) in dump.servers.iter_mut().enumerate() {
        for (at, region) in server.regions.iter_mut().enumerate() {
            let rank = at * 7 % 60;
            (region.locality, region.size_bytes) = (Some(rank as f64 / 64.0), Some(1 << 20));
            least_local.extend((number >= 10 && rank < 36).then(|| region.name.id.to_string()));
        }
    }
    let mut cluster = Cluster::default();
    cluster.observe_snapshot(dump);
    let found = crate::balance::assess(
        &cluster,
        &[],
        &with_rules("rs[0-9] 200\nrs1[0-9] 50"),
        None,
        None,
        &Default::default(),
    );

    assert_eq!((decision(&found), found.balance.fill), ((MoveRegions, 360), Some(0.48)));
    assert_eq!(after(&found), [[96; 10], [24; 10]].concat());
    let mut moved: Vec<String> =
        found.balance.moves.iter().map(|step| step.region.clone()).collect();
    moved.sort();
    least_local.sort();
    assert_eq!(moved, least_local);
    assert_eq!(found.balance.locality_lost_bytes, Some(10 * (35 * 36 / 2) * (1 << 20) / 64));
    for words in ["48.0% full", "would undo these moves", "HeterogeneousRegionCountCostFunction"] {
        assert_says(&found, words);
    }
}

#[test]
fn a_sick_server_receives_nothing() {
    let found = with_failing(&sim(&[30, 30, 0]), "db3", "jvm-pause");
    assert_eq!((decision(&found), found.servers[2].health), ((Hold, 0), Health::Sick));
    assert_eq!(decision(&with_failing(&sim(&[31, 29, 0]), "db3", "jvm-pause")), (Hold, 0));

    let found = with_failing(&sim(&[30, 30, 0, 0]), "db3", "jvm-pause");
    assert_eq!((decision(&found), after(&found)), ((MoveRegions, 20), vec![20, 20, 0, 20]));
}

#[test]
fn sickness_lasts_a_quarter_of_an_hour_and_follows_a_host_or_a_restart() {
    let mut sim = sim(&[30, 30, 0]);
    let ended = |name: &str, family, time: Time| {
        [Incident {
            state: IncidentState::Resolved,
            end: Some(time),
            ..incident(name, family, time)
        }]
    };
    let verdict = |sim: &Simulation, incidents: &[Incident]| {
        sim.assess_with(incidents, &Settings::default()).balance.verdict
    };
    let (first_life, then) = (sim.server("db3"), sim.now);
    sim.lose(&first_life);
    sim.start("db3");
    sim.wait(14);
    assert_eq!(verdict(&sim, &ended("db3.example.com", "packet-loss", then)), Hold);
    assert_eq!(verdict(&sim, &ended(&first_life, "jvm-pause", then)), Hold);
    assert_eq!(verdict(&sim, &ended(&first_life, "server-down", then)), RunBalancer);
    assert_eq!(verdict(&sim, &ended("db3", "task-timeout", then)), RunBalancer);
    sim.wait(2);
    assert_eq!(verdict(&sim, &ended("db3", "packet-loss", then)), RunBalancer);
}

#[test]
fn overload_is_blamed_for_failures_that_load_can_cause() {
    let mut sim = sim(&[40, 10, 10]);
    let found = with_failing(&sim, "db1", "write-pressure");
    assert_eq!(
        (decision(&found), found.servers[0].health),
        ((RunBalancer, 20), Health::Overloaded)
    );
    assert_eq!(alerts(&found), ["server-over-share"]);
    assert!(found.conditions[0].text.contains("40 regions for a share of 20"));
    assert_eq!(alerts(&with_failing(&sim, "db1", "disk")), [""; 0]);

    // It is still the cause when the server has died of it.
    let failure = [incident(&sim.server("db1"), "jvm-pause", sim.now)];
    sim.lose(&sim.server("db1"));
    let found = sim.assess_with(&failure, &Settings::default());
    assert_eq!((decision(&found), alerts(&found)), ((Balanced, 0), vec!["server-over-share"]));
}

#[test]
fn a_server_that_has_shed_its_overload_is_not_sick() {
    let mut sim = sim(&[12, 0]);
    let failure = [incident(&sim.server("db1"), "write-pressure", sim.now)];
    let second = sim.server("db2");
    sim.regions_on(&sim.server("db1"))[..6].iter().for_each(|region| sim.shift(region, &second));
    assert_eq!(sim.assess_with(&failure, &Settings::default()).servers[0].health, Health::Healthy);
}

#[test]
fn a_failure_from_before_the_imbalance_is_not_blamed_on_it() {
    let mut sim = sim(&[30, 30]);
    let failure = [incident(&sim.server("db1"), "jvm-pause", sim.now)];
    sim.wait(2);
    sim.start("db3");
    assert_eq!(alerts(&sim.assess_with(&failure, &Settings::default())), [""; 0]);
}

#[test]
fn an_imbalance_alerts_only_once_the_balancer_has_had_its_turn() {
    for counts in [&[10, 10][..], &[10; 9]] {
        let mut sim = sim(counts);
        sim.wait(60);
        sim.start("db20");
        sim.wait(6);
        assert_eq!((sim.assess().balance.verdict, alerts(&sim.assess()).len()), (RunBalancer, 0));
        sim.wait(5);
        // Splits go on in a busy cluster, and must not restart the clock.
        sim.split(&sim.regions_on(&sim.server("db1"))[0]);
        assert_eq!(alerts(&sim.assess()).len(), 1);

        sim.master_says(
            "ChoreService: Chore name=m1,1,1-BalancerChore, period=3600000, unit=MILLISECONDS",
        );
        assert_eq!(alerts(&sim.assess()).len(), 0);
    }
}

#[test]
fn a_balancer_that_is_off_may_be_off_on_purpose() {
    let mut sim = sim(&[20, 4]);
    sim.master_says("Services: Client=ops//192.0.2.9 set balanceSwitch=false");
    sim.wait(60);
    let found = sim.assess();
    assert_eq!((decision(&found), alerts(&found).len()), ((MoveRegions, 8), 0));
    for words in
        ["off at 2024-03-05 08:00:01 by ops//192.0.2.9", "assumes equal servers", "--capacity"]
    {
        assert_says(&found, words);
    }
    assert_eq!(alerts(&sim.assess_with(&[], &with_rules("db.* 100"))).len(), 1);
    assert_eq!(decision(&sim.assess_with(&[], &with_rules("db1 100\ndb2 20"))), (Balanced, 0));
    sim.master_says("Services: Client=ops//192.0.2.9 set balanceSwitch=true");
    assert_eq!(sim.assess().balance.verdict, RunBalancer);
}

#[test]
fn regions_in_transition_hold_until_they_settle() {
    let mut sim = sim(&[20, 0]);
    let second = sim.server("db2");
    let region = sim.regions_on(&sim.server("db1")).remove(0);
    sim.close(&region);
    sim.state(&region, "CLOSED", "OPENING", &second);
    sim.wait(3);
    assert_eq!(decision(&sim.assess()), (Hold, 0));
    assert_says(&sim.assess(), "1 region is in transition, the oldest for 3 min");
    sim.open(&region, &second);
    assert_eq!(decision(&sim.assess()), (RunBalancer, 9));

    sim.master_says("HMaster: Not running balancer because 2 region(s) in transition: [..]");
    assert_eq!(decision(&sim.assess()), (Hold, 0));
    assert_says(&sim.assess(), "refused to run");
    sim.wait(11);
    assert_eq!(sim.assess().balance.verdict, RunBalancer);
}

#[test]
fn a_dead_server_holds_until_its_regions_are_open_again() {
    let mut sim = sim(&[20, 4, 6]);
    let orphans = sim.expire(&sim.server("db3"));
    sim.wait(30);
    assert_eq!((decision(&sim.assess()), alerts(&sim.assess()).len()), ((Hold, 0), 0));
    assert_says(&sim.assess(), "6 regions not yet open");
    orphans.iter().for_each(|region| sim.open(region, &sim.server("db2")));
    assert_eq!(decision(&sim.assess()), (RunBalancer, 5));
}

#[test]
fn an_imbalance_left_by_a_death_is_no_second_incident_while_that_one_is_open() {
    let mut sim = sim(&[10, 10, 10]);
    let dead = sim.server("db3");
    sim.expire(&dead).iter().for_each(|region| sim.open(region, &sim.server("db1")));
    let death = [incident(&dead, "server-down", sim.now)];
    sim.wait(30);
    let found = sim.assess_with(&death, &Settings::default());
    assert_eq!((decision(&found), alerts(&found).len()), ((RunBalancer, 5), 0));
    assert_says(&found, "which is dead");
    assert_eq!(alerts(&sim.assess()).len(), 1);
}

#[test]
fn regions_without_a_home_count_towards_the_shares() {
    for (lost, verdict) in [(30, Hold), (2, Balanced)] {
        let mut sim = sim(&[30, 30, lost]);
        sim.expire(&sim.server("db3"));
        assert_eq!(sim.assess().balance.verdict, verdict);
        assert_says(&sim.assess(), "not yet open elsewhere");
    }
}

#[test]
fn a_rolling_restart_holds_until_the_last_server_is_back() {
    let mut sim = sim(&[10, 10, 10]);
    let verdicts = ["db1", "db2", "db3"].map(|host| {
        sim.wait(2);
        sim.lose(&sim.server(host));
        sim.wait(1);
        sim.start(host);
        sim.assess().balance.verdict
    });
    assert_eq!(verdicts, [RunBalancer, Hold, RunBalancer]);
}

#[test]
fn a_piled_table_is_spread_while_the_totals_stay_even() {
    let mut sim = sim(&[8, 20, 20]);
    sim.create("items", 12, &sim.server("db1"));
    let found = sim.assess();
    assert_eq!((decision(&found), after(&found)), ((MoveRegions, 16), vec![20; 3]));
    assert_says(&found, "12 of the 12 regions of table items");

    let mut sim = self::sim(&[11, 20, 20]);
    sim.create("items", 9, &sim.server("db1"));
    assert_eq!(decision(&sim.assess()), (Balanced, 0));
}

#[test]
fn after_a_run_it_says_whether_that_helped() {
    let mut sim = sim(&[10, 0]);
    let [from, to] = ["db1", "db2"].map(|host| sim.server(host));
    for region in &sim.regions_on(&from)[..5] {
        sim.master_says(&format!(
            "HMaster: balance hri={}, source={from}, destination={to}",
            encoded(region)
        ));
        sim.shift(region, &to);
    }
    assert_says(
        &sim.assess(),
        "moved 5 regions. It helped: servers held 0 to 10 before, and 5 to 5 now",
    );
}

#[test]
fn a_balancer_that_has_just_declined_is_not_recommended() {
    let mut sim = sim(&[14, 8, 8]);
    sim.master_says(
        "Balancer: Cluster wide - skipping load balancing because weighted average imbalance=0.02",
    );
    assert_eq!(decision(&sim.assess()), (MoveRegions, 4));
    sim.start("db4");
    assert_eq!(sim.assess().balance.verdict, RunBalancer);
}

#[test]
fn groups_are_judged_apart_and_must_be_known() {
    let mut sim = sim(&[20, 20, 6, 0]);
    sim.master_says(
        "Host: System coprocessor org.apache.hadoop.hbase.rsgroup.RSGroupAdminEndpoint loaded",
    );
    assert_eq!(decision(&sim.assess()), (Unknown, 0));
    let groups = vec![Group::new("batch", &["db3".into(), "db4:16020".into()]).unwrap()];
    let found = sim.assess_with(&[], &Settings { groups, ..Settings::default() });
    assert_eq!((decision(&found), after(&found)), ((RunBalancer, 3), vec![20, 20, 3, 3]));
    assert_eq!(found.servers[0].group.as_deref(), Some("default"));
}

#[test]
fn draining_and_excluded_servers_receive_nothing_and_a_step_can_be_capped() {
    let mut sim = sim(&[30, 0, 0]);
    let options = PlanOptions { exclude: vec!["db2".into()], max_moves: Some(4) };
    let found =
        crate::balance::assess(&sim.cluster(), &[], &Settings::default(), None, None, &options);
    assert_eq!(
        (found.balance.verdict, after(&found), found.balance.moves_deferred),
        (MoveRegions, vec![26, 0, 4], 11)
    );

    let third = sim.server("db3");
    sim.master_says(&format!("Tracker: Draining RS node created, adding to list [{third}]"));
    assert_eq!(after(&sim.assess()), [15, 15, 0]);
}

#[test]
fn a_cluster_over_capacity_is_said_to_be() {
    let found = sim(&[12, 12]).assess_with(&[], &with_rules("db.* 10"));
    assert_eq!(
        (decision(&found), &*found.conditions[0].signature),
        ((Balanced, 0), "over-capacity")
    );
    assert_says(&found, "120.0% full");
}

#[test]
fn the_victim_of_a_datanode_is_neither_sick_nor_overloaded() {
    let sim = sim(&[30, 30, 0]);
    let culprit = Some(Culprit { role: "datanode".into(), host: Some("db3".into()) });
    let of = |host, family| Incident {
        culprit: culprit.clone(),
        ..incident(&sim.server(host), family, sim.now)
    };
    let found =
        sim.assess_with(&[of("db3", "hdfs"), of("db1", "write-pressure")], &Settings::default());
    assert_eq!(decision(&found), (RunBalancer, 20));
    assert!(found.servers.iter().all(|server| server.health == Health::Healthy));
}

#[test]
fn a_cluster_with_only_its_system_regions_is_balanced() {
    let mut sim = sim(&[0, 0, 0]);
    let first = sim.server("db1");
    sim.create("hbase:namespace", 1, &first);
    sim.open("hbase:meta,,1.1588230740", &first);
    let found = sim.assess();
    assert_eq!((decision(&found), found.servers[0].regions), ((Balanced, 0), 2));
}

#[test]
fn the_verdict_holds_steady_while_a_script_moves_one_region_after_another() {
    let mut sim = sim(&[20, 0]);
    let second = sim.server("db2");
    for region in &sim.regions_on(&sim.server("db1"))[..5] {
        sim.close(region);
        sim.state(region, "CLOSED", "OPENING", &second);
        assert_eq!(sim.assess().balance.verdict, RunBalancer);
        sim.open(region, &second);
        assert_eq!(sim.assess().balance.verdict, RunBalancer);
    }
}
