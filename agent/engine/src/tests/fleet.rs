//! What a collector makes of its edges.

use std::time::Duration;

use regionwatch_patterns::Severity;

use super::*;
use crate::fleet::{Clock, Heartbeat, Registry, Stamp, Timing, odd_links, set_back};
use crate::nic::{Counters, Interface, Sample};

const TIMING: Timing =
    Timing { silent_after: Duration::from_secs(30), forget_after: Duration::from_secs(86_400) };

/// A collector with edges on `rs0`, `rs1` and so on, which beat every five seconds.
struct Fleet {
    engine: Engine,
    registry: Registry,
    offsets: Vec<i64>,
    second: i64,
}

impl Fleet {
    fn new(edges: usize) -> Fleet {
        let offsets = vec![0; edges];
        let mut fleet =
            Fleet { engine: engine(), registry: Registry::default(), offsets, second: -60 };
        fleet.run(60, |_| true);
        fleet
    }

    fn run(&mut self, seconds: i64, beats: impl Fn(usize) -> bool) -> Report {
        self.pass(seconds, beats, Ok(()))
    }

    fn pass(
        &mut self,
        seconds: i64,
        beats: impl Fn(usize) -> bool,
        broker: Result<(), String>,
    ) -> Report {
        for _ in 0..seconds / 5 {
            self.second += 5;
            let now = at(self.second);
            for (edge, offset) in self.offsets.iter().enumerate().filter(|(edge, _)| beats(*edge)) {
                let beat = Heartbeat {
                    uptime_ms: 1 << 30,
                    clock_offset_ms: Some(*offset),
                    ..Heartbeat::default()
                };
                self.registry.take_heartbeat(&format!("rs{edge}.example.com"), beat, now);
            }
            self.registry.take_broker_check(broker.clone(), TIMING, now);
            self.engine.set_conditions("fleet", self.registry.conditions("c1", TIMING, now), now);
        }
        let mut report = self.engine.report(Some(at(self.second)));
        self.registry.note_live_hosts(&mut report.incidents, self.engine.catalogue());
        report
    }

    fn lose_server(&mut self, host: &str) {
        let mut logs = Logs::default();
        logs.starts(host, &server(host), -500).expires(host, self.second).feed(&mut self.engine);
    }
}

#[test]
fn a_silent_edge_is_no_dead_server_and_ends_when_it_is_heard() {
    let mut fleet = Fleet::new(4);
    assert_eq!(titles(&fleet.run(25, |edge| edge != 1)), [""; 0]);
    let incident = only(fleet.run(5, |edge| edge != 1));
    assert_eq!(incident.title, "rs1 has an agent that has fallen silent");
    assert_eq!(
        (incident.severity, &incident.families[..]),
        (Severity::Warning, &["agent".to_owned()][..])
    );
    assert!(!only(fleet.run(5, |_| true)).is_open());
}

#[test]
fn a_lost_server_is_a_lost_host_only_if_its_edge_falls_silent_too() {
    let mut fleet = Fleet::new(8);
    fleet.run(90, |edge| edge != 1 && edge != 3);
    fleet.lose_server("rs1");
    fleet.lose_server("rs2");
    let report = fleet.run(15, |edge| edge != 1 && edge != 3);
    let about = |host| report.incidents.iter().find(|it| it.title.starts_with(host)).unwrap();
    assert_eq!(report.incidents.len(), 3, "{:?}", titles(&report));
    assert_eq!(about("rs1").title, "rs1 is down or cut off: its agent fell silent too");
    assert_eq!(
        (about("rs1").severity, &about("rs1").root_cause[..]),
        (Severity::Critical, "server-down")
    );
    assert!(!about("rs1").explanation.contains("host itself is up"));
    assert_says(about("rs2"), "The host itself is up");
    assert_eq!(about("rs3").families, ["agent"]);
}

#[test]
fn a_broker_outage_is_one_incident_and_makes_no_edge_silent() {
    let mut fleet = Fleet::new(300);
    assert_eq!(titles(&fleet.pass(20, |_| false, Err("refused".into()))), [""; 0]);
    let incident = only(fleet.pass(600, |_| false, Err("refused".into())));
    assert_eq!(incident.title, "c1 cannot use the broker, so the cluster is unwatched");
    // Edges come back one by one.
    fleet.run(20, |edge| edge < 10);
    let report = fleet.run(60, |_| true);
    assert_eq!(report.findings.len(), 1);
    assert!(!only(report).is_open());
}

#[test]
fn a_collector_that_was_frozen_blames_no_edge() {
    let mut fleet = Fleet::new(4);
    fleet.second += 600;
    assert_eq!(titles(&fleet.run(10, |_| false)), [""; 0]);
}

#[test]
fn many_silent_edges_are_one_incident_and_most_are_a_critical_one() {
    let incident = only(Fleet::new(300).run(60, |edge| edge >= 20));
    assert_eq!((incident.severity, incident.servers.len()), (Severity::Warning, 20));
    let incident = only(Fleet::new(300).run(60, |edge| edge >= 280));
    assert_eq!(incident.title, "The cluster has 280 agents that have fallen silent");
    assert_eq!(incident.severity, Severity::Critical);
}

#[test]
fn an_edge_that_has_long_been_silent_hides_no_other_and_is_forgotten_at_last() {
    let mut fleet = Fleet::new(8);
    fleet.run(3600, |edge| edge != 1);
    assert_eq!(fleet.run(60, |edge| edge > 2 || edge == 0).incidents.len(), 2);
    assert!(fleet.run(86_400, |edge| edge != 1).incidents.iter().all(|it| !it.is_open()));
}

#[test]
fn an_edge_that_says_goodbye_is_only_a_finding() {
    let mut fleet = Fleet::new(2);
    fleet.registry.take_heartbeat(
        "rs1.example.com",
        Heartbeat { leaving: true, ..Heartbeat::default() },
        at(0),
    );
    let report = fleet.run(600, |edge| edge != 1);
    assert_eq!((report.incidents.len(), &report.findings[0].signature[..]), (0, "edge-stopped"));
}

#[test]
fn repeats_are_discarded_and_gaps_reported_across_restarts_of_an_edge() {
    let mut registry = Registry::default();
    let stamps =
        [(7, 1, 0), (7, 2, 1), (7, 2, 1), (8, 3, 2), (7, 2, 1), (9, 3, 2), (9, 9, 3), (9, 12, 11)];
    let admitted = stamps
        .map(|(run, number, follows)| registry.admit("rs1", Stamp { run, number, follows }, at(0)));
    assert_eq!(admitted, [true, true, false, true, false, true, true, true]);
    assert_eq!(
        (registry.messages.taken, registry.messages.repeated, registry.messages.lost),
        (6, 2, 2)
    );
    assert_eq!(registry.conditions("c1", TIMING, at(0))[0].signature, "edge-messages-lost");
}

#[test]
fn a_clock_is_measured_within_the_doubt_that_the_trip_leaves() {
    let mut clock = Clock::default();
    let mut measure = |ahead: i64, out: i64, back: i64| {
        clock.measure(
            Time(at(0).0 + ahead),
            Duration::from_millis((out + back) as u64),
            Time(at(0).0 + out),
        );
        clock.offset_ms.unwrap()
    };
    assert_eq!((measure(0, 4000, 2), measure(0, 2, 4000), measure(600, 1, 1)), (0, 0, 0));
    assert_eq!(
        (measure(90_000, 1, 1), measure(90_100, 1, 1), measure(90_000, 3000, 2)),
        (90_000, 90_000, 90_000)
    );
    assert_eq!((measure(-5000, 1, 1), measure(3, 1, 1)), (-5000, 0));
}

#[test]
fn a_cause_on_a_host_with_a_wrong_clock_is_found_once_that_is_allowed_for() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0).pauses("rs1", 3600 + 100, 100).expires("rs1", 95);
    assert_eq!(logs.report().incidents.len(), 2);
    let mut engine = engine();
    for mut event in logs.events().into_iter().flatten() {
        let is_ahead = event.origin.file.contains("rs1");
        set_back(&mut event, if is_ahead { 3_600_000 } else { 0 });
        engine.observe(&event);
    }
    assert_eq!(only(engine.report(None)).families, ["jvm-pause", "server-down"]);
}

#[test]
fn the_clock_that_differs_from_most_is_blamed_even_if_it_is_the_collectors() {
    let mut fleet = Fleet::new(4);
    fleet.offsets = vec![0, 45_000, 45_000, 45_200];
    assert_eq!(
        titles(&fleet.run(5, |_| true)),
        ["rs0 has a clock that is 45 s behind the other hosts'"]
    );
}

#[test]
fn a_link_unlike_most_is_a_finding_that_is_not_blamed_for_an_abort() {
    let sample = |(host, (mtu, speed)): (usize, (u32, u32))| {
        let link = |name: &str, mtu, speed, packets| Interface {
            name: name.into(),
            mtu: Some(mtu),
            speed_mbps: Some(speed),
            carrier: Some(true),
            counters: Counters { packets, ..Counters::default() },
            ..Interface::default()
        };
        let interfaces =
            vec![link("eth0", mtu, speed, 9000), link("mgmt", 1400 + host as u32, 100, 5)];
        Sample { host: format!("rs{host}.example.com"), time: at(0), interfaces, tcp: None }
    };
    let links = [(1500, 10_000), (9000, 1000), (9000, 25_000), (9000, 10_000), (9000, 10_000)];
    let samples: Vec<Sample> = links.into_iter().enumerate().map(sample).collect();
    assert_eq!(odd_links(samples[..2].iter(), at(0)), []);

    let mut engine = engine();
    engine.set_conditions("fleet", odd_links(samples.iter(), at(0)), at(0));
    Logs::default().aborts("rs0", 5, "Unhandled exception").feed(&mut engine);
    let report = engine.report(Some(at(10)));
    let odd = report.findings.iter().filter(|finding| finding.family == "packet-loss");
    let mut odd: Vec<_> = odd.map(|it| format!("{} {}", it.severity, it.title)).collect();
    odd.sort();
    assert_eq!(
        odd,
        [
            "info runs eth0 at 25000 Mb/s, where most hosts have 10000 Mb/s",
            "warning has MTU 1500 on eth0, where most hosts have MTU 9000",
            "warning runs eth0 at 1000 Mb/s, where most hosts have 10000 Mb/s",
        ]
    );
    assert_eq!(only(report).families, ["server-down"]);
}
