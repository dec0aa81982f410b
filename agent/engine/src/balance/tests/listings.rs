//! Polls and dumps, joined with logs.

use regionwatch_patterns::Time;

use super::simulation::{Dialect, Simulation, assess, counts, facts};
use crate::balance::Assessment;
use crate::cluster::{Cluster, RegionName, RegionSample, Roster, ServerSample, Snapshot};
use crate::report::{ServerState, Source, Verdict};

/// What the cluster would say of itself now.
pub fn listing(sim: &Simulation, polled: bool) -> Snapshot {
    let sample = |name: &String| ServerSample {
        name: name.clone(),
        regions: (sim.regions_on(name).iter())
            .map(|region| RegionSample::new(RegionName::parse(region).unwrap()))
            .collect(),
        ..ServerSample::default()
    };
    Snapshot {
        source: Source::Jmx,
        time: polled.then_some(sim.now),
        roster: Some(Roster {
            live: sim.live.clone(),
            in_transition: Some(0),
            ..Roster::default()
        }),
        servers: sim.live.iter().map(sample).collect(),
        ..Snapshot::default()
    }
}

fn assess_at(cluster: &Cluster, now: Time) -> Assessment {
    crate::balance::assess(cluster, &[], &Default::default(), Some(now), None, &Default::default())
}

#[test]
fn a_dump_overrules_the_logs() {
    let mut sim = Simulation::new(Dialect::V2, &[6, 6, 6]);
    let mut cluster = sim.cluster();
    sim.lose(&sim.server("db3"));
    sim.start("db4");
    sim.close(&sim.regions_on(&sim.server("db1"))[0]);
    cluster.observe_snapshot(listing(&sim, false));
    let found = assess(&cluster);
    assert_eq!((counts(&found), found.balance.verdict), (sim.truth(), Verdict::RunBalancer));
    assert_eq!(found.servers[3].state, ServerState::Stopped);
}

#[test]
fn bare_counts_give_a_verdict_and_leave_the_names_from_logs() {
    let sim = Simulation::new(Dialect::V2, &[8, 0]);
    let mut dump = listing(&sim, false);
    dump.servers[0].unnamed = std::mem::take(&mut dump.servers[0].regions).len() as u64;
    for (mut cluster, moves) in [(Cluster::default(), 0), (sim.cluster(), 4)] {
        cluster.observe_snapshot(dump.clone());
        let found = assess(&cluster);
        assert_eq!(counts(&found), sim.truth());
        assert_eq!(
            (found.balance.verdict, found.balance.moves.len()),
            (Verdict::RunBalancer, moves)
        );
    }
}

#[test]
fn a_poll_yields_to_newer_log_lines_and_outlives_older_ones() {
    let mut sim = Simulation::new(Dialect::V2, &[4, 0]);
    let early = sim.files.clone();
    let [first, second] = ["db1", "db2"].map(|host| sim.server(host));
    let regions = sim.regions_on(&first);
    sim.shift(&regions[0], &second);
    sim.wait(5);
    let cached = listing(&sim, true);
    sim.files.clear();
    sim.shift(&regions[1], &second);

    let mut cluster = sim.cluster();
    cluster.observe_snapshot(Snapshot { time: Some(sim.now), ..cached });
    early
        .iter()
        .flat_map(|(file, text)| facts(file, text))
        .for_each(|event| cluster.observe(&event));
    assert_eq!(counts(&assess_at(&cluster, sim.now)), sim.truth());
}

#[test]
fn a_silent_server_keeps_its_figures_as_stale_until_they_are_too_old() {
    let mut sim = Simulation::new(Dialect::V2, &[4, 4]);
    let mut cluster = Cluster::default();
    cluster.observe_snapshot(listing(&sim, true));
    let mut poll_without_second = |minutes| {
        sim.wait(minutes);
        let mut poll = listing(&sim, true);
        poll.silent.push((poll.servers.remove(1).name, "no reply".into()));
        cluster.observe_snapshot(poll);
        assess_at(&cluster, sim.now)
    };
    let found = poll_without_second(1);
    assert_eq!(
        found.servers.iter().map(|s| (s.regions, s.stale)).collect::<Vec<_>>(),
        [(4, false), (4, true)]
    );
    assert_eq!(found.balance.verdict, Verdict::Balanced);
    assert_eq!(poll_without_second(20).balance.verdict, Verdict::Unknown);
}

#[test]
fn rates_come_from_differences_and_survive_a_counter_that_falls() {
    let mut sim = Simulation::new(Dialect::V2, &[1]);
    let mut cluster = Cluster::default();
    let mut rate_at = |writes| {
        sim.wait(1);
        let mut poll = listing(&sim, true);
        poll.servers[0].regions[0].writes = writes;
        cluster.observe_snapshot(poll);
        let region = crate::balance::detail(&cluster, &sim.live[0]).unwrap().hottest.remove(0);
        let rates = [assess(&cluster).servers[0].writes_per_second, region.requests_per_second];
        rates.map(|rate| rate.map(f64::round))
    };
    assert_eq!([rate_at(600), rate_at(6600), rate_at(5)], [[None; 2], [Some(100.0); 2], [None; 2]]);
}

#[test]
fn a_masters_word_that_the_balancer_is_on_counts_only_after_it_said_off() {
    let mut sim = Simulation::new(Dialect::V2, &[8, 0]);
    sim.master_says("Services: Client=ops//192.0.2.9 set balanceSwitch=false");
    let mut cluster = sim.cluster();
    let mut verdict_when = |on| {
        sim.wait(1);
        let mut poll = listing(&sim, true);
        poll.roster.as_mut().unwrap().balancer_on = Some(on);
        cluster.observe_snapshot(poll);
        assess_at(&cluster, sim.now).balance.verdict
    };
    use Verdict::{MoveRegions, RunBalancer};
    assert_eq!([true, false, true].map(&mut verdict_when), [MoveRegions, MoveRegions, RunBalancer]);
}
