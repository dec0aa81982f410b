//! Faults of the network, of names and of clocks.

use std::thread::sleep;
use std::time::Duration;

use super::process::crash_loop;
use super::storage::use_the_disks;
use crate::hbase::lab::network::SWITCH;
use crate::hbase::lab::role::{Daemon, NAMENODE, Role, ZOOKEEPER, port_of};
use crate::hbase::lab::site::Flaw;
use crate::hbase::lab::trial::{Trial, machine};
use crate::hbase::site::host_name;

pub fn partition(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    trial.begin(format!("{host} is cut off from all other hosts"), trial.blame_host(host));
    trial.network().unplug(host);
    trial.wait_long();
    trial.network().plug_in(host);
    trial.end();
}

/// Cuts the victim's host off from that of another daemon of its role.
pub fn partition_pair(trial: &mut Trial, victim: Daemon) {
    let peers = trial.shape().with_role(victim.role).into_iter().filter(|&peer| peer != victim);
    let (one, other) = (victim.host, trial.dice.choice(peers.collect::<Vec<_>>()).unwrap().host);
    let culprits = [trial.blame_host(one), trial.blame_host(other)].concat();
    trial.begin(format!("no packet passes between {one} and {other}"), culprits);
    drop_packets(trial, &[(one, other), (other, one)], 1.0);
}

/// A firewall on the victim's host keeps it from one service, which all others still reach.
fn cut_from(trial: &mut Trial, victim: Daemon, role: &Role) {
    let what = format!("no packet passes between {} and any {}", victim.host, role.name);
    trial.begin(what, vec![victim.into(), machine(victim.host)]);
    let ends = trial.shape().with_role(role).into_iter().map(|it| it.host);
    let paths = Vec::from_iter(ends.flat_map(|end| [(victim.host, end), (end, victim.host)]));
    use_the_disks(trial);
    drop_packets(trial, &paths, 1.0);
}

pub fn cut_from_zookeeper(trial: &mut Trial, victim: Daemon) {
    cut_from(trial, victim, ZOOKEEPER);
}

pub fn cut_from_namenode(trial: &mut Trial, victim: Daemon) {
    cut_from(trial, victim, NAMENODE);
}

pub fn flapping_link(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    trial.begin(format!("the link of {host} is down for 7 s in every 10"), trial.blame_host(host));
    for _ in 0..5 {
        trial.network().sh(host, "ip link set eth0 down; sleep 7; ip link set eth0 up; sleep 3");
    }
    trial.end();
}

/// As a firewall does that has lost track of its connections.
pub fn reset_connections(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    let what = format!("one in ten packets to {host} is answered with a reset");
    trial.begin(what, trial.blame_host(host));
    let rule = "-m statistic --mode random --probability 0.1 -j REJECT --reject-with tcp-reset";
    trial.network().sh(host, &format!("iptables -A INPUT -i eth0 -p tcp {rule}"));
    use_the_disks(trial);
    lift_rules(trial);
}

/// As Debian's installer leaves `/etc/hosts`.
pub fn loopback_name(trial: &mut Trial, victim: Daemon) {
    let name = host_name(victim.host);
    let what = format!("{name} resolves to 127.0.1.1 on that host, and the {victim} is restarted");
    trial.begin(what, vec![machine(victim.host), victim.into()]);
    let script = format!(
        "{{ echo 127.0.1.1 {name} {}; grep -v {name} /etc/hosts; }} > hosts
        mount --bind hosts /etc/hosts",
        victim.host
    );
    trial.network().sh(victim.host, &script);
    trial.daemons().restart(victim, Flaw::default());
    sleep(Duration::from_secs(15));
    trial.ask("meanwhile create invoices 6");
    trial.wait_long();
    trial.wait_long();
    trial.is_spoiled = true;
}

pub fn packet_loss(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    let percent = trial.dice.u32(35..=50);
    let what = format!("{percent}% of the packets to and from {host} are lost");
    trial.begin(what, trial.blame_host(host));
    let others = trial.shape().hosts().into_iter().filter(|other| *other != host);
    let paths: Vec<_> = others.flat_map(|other| [(host, other), (other, host)]).collect();
    drop_packets(trial, &paths, f64::from(percent) / 100.0);
}

/// Drops them where they arrive, as a sender would learn of its own drops.
fn drop_packets(trial: &mut Trial, paths: &[(&str, &str)], share: f64) {
    for (from, to) in paths {
        let from = trial.network().address(from);
        let rule = format!("-s {from} -m statistic --mode random --probability {share} -j DROP");
        trial.network().sh(to, &format!("iptables -A INPUT {rule}"));
    }
    lift_rules(trial);
}

fn lift_rules(trial: &mut Trial) {
    trial.wait_long();
    for host in trial.network().hosts() {
        trial.network().sh(host, "iptables -F INPUT");
    }
    trial.end();
}

pub fn drop_port(trial: &mut Trial, victim: Daemon) {
    close_port(trial, victim, "DROP");
}

/// As firewalld does.
pub fn reject_port(trial: &mut Trial, victim: Daemon) {
    close_port(trial, victim, "REJECT --reject-with icmp-host-prohibited");
}

fn close_port(trial: &mut Trial, victim: Daemon, target: &str) {
    let port = port_of(victim.role).unwrap();
    let what = format!("a firewall closes port {port} of the {victim}: {target}");
    trial.begin(what, vec![victim.into(), machine(victim.host)]);
    let rule = format!("iptables -A INPUT -i eth0 -p tcp --dport {port} -j {target}");
    trial.network().sh(victim.host, &rule);
    use_the_disks(trial);
    // HBase's daemons wait a minute for an answer from each other.
    sleep(Duration::from_secs(40));
    lift_rules(trial);
}

/// As behind a switch port with a smaller MTU: heartbeats pass, and data does not.
pub fn lose_large_packets(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    trial.begin(format!("no packet over 1,000 bytes reaches {host}"), trial.blame_host(host));
    trial.network().sh(host, "iptables -A INPUT -i eth0 -m length --length 1000: -j DROP");
    use_the_disks(trial);
    lift_rules(trial);
}

pub fn few_ports(trial: &mut Trial, victim: Daemon) {
    let what = format!("{} has one port left for outgoing connections", victim.host);
    trial.begin(what, vec![victim.into(), machine(victim.host)]);
    let range = |range| format!("echo {range} > /proc/sys/net/ipv4/ip_local_port_range");
    trial.network().sh(victim.host, &range("61000 61000"));
    use_the_disks(trial);
    trial.wait_long();
    trial.network().sh(victim.host, &range("32768 60999"));
    trial.end();
}

/// Packets queue behind a rate limit, which unlike `netem` every kernel has.
pub fn delay(trial: &mut Trial, Daemon { host, .. }: Daemon) {
    let what = format!("the link of {host} carries 32 kbit/s, and delays packets by up to 4 s");
    trial.begin(what, trial.blame_host(host));
    let ends = [(host, "eth0"), (SWITCH, host)];
    for (on, device) in ends {
        let limit = format!("tc qdisc add dev {device} root tbf rate 32kbit burst 2k latency 4s");
        trial.network().sh(on, &limit);
    }
    trial.wait_long();
    for (on, device) in ends {
        trial.network().sh(on, &format!("tc qdisc del dev {device} root"));
    }
    trial.end();
}

/// Open connections need no names, so the victim is restarted too.
pub fn lose_name(trial: &mut Trial, victim: Daemon) {
    let what =
        format!("the name of {} stops resolving, and the {victim} is restarted", victim.host);
    trial.begin(what, vec![machine(victim.host), victim.into()]);
    trial.network().publish_names(Some(victim.host));
    crash_loop(trial, victim, Flaw::default());
    trial.afterwards(|daemons| daemons.site.network.publish_names(None));
}

/// The master compares clocks only when a server joins.
pub fn skew_clock(trial: &mut Trial, victim: Daemon) {
    let seconds = trial.dice.u64(45..=120);
    let what = format!("the {victim} is restarted with its clock {seconds} s ahead");
    trial.begin(what, vec![machine(victim.host), victim.into()]);
    crash_loop(trial, victim, Flaw { clock_ahead_seconds: Some(seconds), ..Flaw::default() });
}
