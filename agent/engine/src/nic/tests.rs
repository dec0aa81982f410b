use regionwatch_patterns::{Catalogue, Severity};

use super::*;

/// A host that moves 100,000 packets between samples, ten seconds apart.
struct Rig {
    monitor: Monitor,
    sample: Sample,
}

impl Rig {
    fn new(role: Role) -> Rig {
        let interface = Interface {
            name: "eth0".into(),
            speed_mbps: Some(10_000),
            carrier: Some(true),
            role,
            // Old errors are history.
            counters: Counters { errors: 90_000, link_downs: 7, ..Counters::default() },
            ..Interface::default()
        };
        let (host, time) = ("rs1.example.com".into(), Time(1_700_000_000_000));
        let sample = Sample { host, time, interfaces: vec![interface], tcp: Some(Tcp::default()) };
        let mut rig = Rig { monitor: Monitor::default(), sample };
        assert_eq!(rig.run(2, |_, _| {}), [""; 0]);
        rig
    }

    /// The signatures that hold after some more samples.
    fn run(&mut self, samples: usize, change: impl Fn(&mut Interface, &mut Tcp)) -> Vec<String> {
        for _ in 0..samples {
            let (interface, tcp) =
                (&mut self.sample.interfaces[0], self.sample.tcp.as_mut().unwrap());
            interface.counters.packets += 100_000;
            tcp.sent += 50_000;
            change(interface, tcp);
            self.sample.time = self.sample.time + Duration::from_secs(10);
            self.monitor.observe(self.sample.clone());
        }
        let found = self.monitor.conditions(self.sample.time);
        assert!(found.iter().all(|c| Catalogue::builtin().signature(&c.signature).is_some()));
        found.into_iter().map(|condition| condition.signature).collect()
    }
}

#[test]
fn errors_are_found_and_then_forgotten() {
    let mut rig = Rig::new(Role::Plain);
    let start = rig.sample.time;
    assert_eq!(rig.run(9, |nic, _| nic.counters.errors += 3000), ["nic-errors"]);
    let found = rig.monitor.conditions(rig.sample.time).remove(0);
    assert_eq!(
        (found.severity, found.fields.get("rate")),
        (Some(Severity::Critical), Some("2.6%"))
    );
    assert!(start.since(found.since.unwrap()) <= Duration::from_secs(10));
    assert!(rig.run(31, |_, _| {}).is_empty());
    assert_eq!(rig.monitor.errors_last_hour("rs1", rig.sample.time), Some(27_000));
    rig.run(360, |_, _| {});
    assert_eq!(rig.monitor.errors_last_hour("rs1", rig.sample.time), Some(0));
    assert_eq!(rig.monitor.errors_last_hour("rs1", rig.sample.time + HOUR), None);
}

#[test]
fn background_drops_are_harmless_even_on_an_idle_link() {
    let mut rig = Rig::new(Role::Plain);
    let idle = |nic: &mut Interface, _: &mut Tcp| {
        nic.counters.packets -= 99_900;
        nic.counters.rx_dropped += 50;
    };
    assert!(rig.run(60, idle).is_empty());
    assert_eq!(rig.run(5, |nic, _| nic.counters.rx_dropped += 5000), ["nic-drops"]);
    assert_eq!(Rig::new(Role::Plain).run(5, |nic, _| nic.counters.overruns += 500), ["nic-drops"]);
}

#[test]
fn a_bond_is_judged_by_its_members() {
    assert!(
        Rig::new(Role::BondBackup).run(5, |nic, _| nic.counters.rx_dropped += 90_000).is_empty()
    );
    let broken = |nic: &mut Interface, _: &mut Tcp| {
        nic.counters.errors += 500;
        nic.speed_mbps = Some(1000);
    };
    assert!(Rig::new(Role::Bond).run(5, broken).is_empty());
    assert_eq!(Rig::new(Role::BondMember).run(5, broken), ["nic-errors", "nic-speed-lowered"]);
}

#[test]
fn resets_gaps_and_repeats_add_nothing() {
    let mut rig = Rig::new(Role::Plain);
    let reset = Counters { errors: 500, ..Counters::default() };
    assert!(rig.run(1, |nic, _| nic.counters = reset).is_empty());
    rig.sample.time = rig.sample.time + HOUR;
    assert!(rig.run(1, |nic, _| nic.counters.errors += 50_000).is_empty());
    let old = rig.sample.clone();
    rig.run(1, |nic, _| nic.counters.errors += 6);
    rig.monitor.observe(old);
    rig.run(1, |_, _| {});
    assert_eq!(rig.monitor.errors_last_hour("rs1", rig.sample.time), Some(6));

    rig.sample.time = rig.sample.time - HOUR * 5;
    assert_eq!(rig.run(3, |nic, _| nic.counters.errors += 500), ["nic-errors"]);
}

#[test]
fn a_lost_link_counts_unless_it_was_taken_down_or_never_up() {
    let mut rig = Rig::new(Role::Plain);
    assert_eq!(rig.run(2, |nic, _| nic.counters.link_downs += 1), ["nic-flapping"]);
    assert_eq!(rig.run(90, |nic, _| nic.carrier = Some(false)), ["nic-down"]);
    assert!(rig.run(1, |nic, _| nic.carrier = None).is_empty());
    let no_cable = |nic: &mut Interface, _: &mut Tcp| {
        (nic.carrier, nic.counters.link_downs) = (Some(false), 10);
    };
    assert!(rig.run(2, no_cable).is_empty());
    assert!(rig.run(1, |nic, _| nic.carrier = Some(true)).is_empty());
}

#[test]
fn half_duplex_needs_a_known_speed() {
    let mut rig = Rig::new(Role::Plain);
    assert_eq!(rig.run(1, |nic, _| nic.half_duplex = true), ["nic-half-duplex"]);
    assert!(rig.monitor.conditions(rig.sample.time + HOUR).is_empty());
    assert!(rig.run(1, |nic, _| nic.speed_mbps = None).is_empty());
}

#[test]
fn retransmits_count_unless_excused_and_survive_a_restart() {
    let mut rig = Rig::new(Role::Plain);
    let to_a_dead_host = |_: &mut Interface, tcp: &mut Tcp| {
        tcp.retransmitted += 5000;
        tcp.excused += 4900;
    };
    assert!(rig.run(30, to_a_dead_host).is_empty());
    assert_eq!(rig.run(20, |_, tcp| tcp.retransmitted += 2500), ["tcp-retransmits"]);
    let saved = serde_json::to_string(&rig.monitor).unwrap();
    assert!(saved.len() < 4000);
    rig.monitor = serde_json::from_str(&saved).unwrap();
    assert_eq!(rig.run(1, |_, _| {}), ["tcp-retransmits"]);
}
