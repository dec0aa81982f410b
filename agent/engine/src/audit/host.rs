//! Checks of a host's names, network and limits.

use std::fmt::Display;
use std::net::IpAddr;

use regionwatch_patterns::{is_loopback, short_host};

use super::Line;
use super::knowledge::{KNOWLEDGE, say};
use crate::nic::{Interface, Role};

/// What was found out about a host. Errors are in words.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    pub hosts_file: Result<String, String>,
    /// The address that Java would take for `name`.
    pub address: Result<IpAddr, String>,
    /// The name of that address.
    pub reverse_name: Result<String, String>,
    pub own_addresses: Vec<IpAddr>,
    pub interfaces: Vec<Interface>,
    /// The Hadoop and HBase daemons that run here; with none, this session.
    pub processes: Vec<Process>,
    pub swap: Option<Swap>,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    /// "the regionserver (pid 812)"
    pub name: String,
    pub open_files: Option<u64>,
    pub threads: Option<u64>,
    pub swapped_kib: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Swap {
    pub exists: bool,
    pub swappiness: u64,
}

pub(super) fn check(host: &Host) -> Vec<Line> {
    let mut lines = vec![hostname(host), hosts_file(host), forward_lookup(host)];
    lines.extend(reverse_lookup(host));
    lines.extend(host.interfaces.iter().filter_map(interface));
    if !host.interfaces.iter().any(|interface| interface.carrier == Some(true)) {
        lines.push(say("nic", "none", &[]));
    }
    lines.extend(host.processes.iter().flat_map(limits));
    lines.push(swap(host));
    lines
}

/// Whether `other` is this host's name: the same, or its full form if the host's is short.
fn is_own_name(host: &Host, other: &str) -> bool {
    let other = other.trim_end_matches('.');
    other.eq_ignore_ascii_case(&host.name) || short_host(other).eq_ignore_ascii_case(&host.name)
}

fn hostname(host: &Host) -> Line {
    let known = host.reverse_name.as_deref().ok();
    let full = known.filter(|name| name.contains('.') && is_own_name(host, name));
    let outcome = match () {
        () if is_loopback(&host.name) => "loopback",
        () if host.name.contains('.') => "full",
        () => "short",
    };
    say("hostname", outcome, &[("name", &host.name), ("full", &full.unwrap_or("FULL.NAME"))])
}

fn hosts_file(host: &Host) -> Line {
    let text = match &host.hosts_file {
        Ok(text) => text,
        Err(error) => return say("hosts-file", "unreadable", &[("error", error)]),
    };
    let entries: Vec<(usize, IpAddr, Vec<&str>)> = (1..)
        .zip(text.lines())
        .filter_map(|(number, line)| {
            let mut words = line.split('#').next()?.split_whitespace();
            Some((number, words.next()?.parse().ok()?, words.collect()))
        })
        .collect();
    let is_ours =
        |name: &&str| is_own_name(host, name) || name.eq_ignore_ascii_case(short_host(&host.name));
    let ours = || entries.iter().filter(|(_, _, names)| names.iter().any(is_ours));
    let line = |outcome, number: usize, values: &[(&str, &dyn Display)]| {
        say("hosts-file", outcome, values).at(&format!("/etc/hosts:{number}"))
    };
    if let Some((number, address, _)) = ours().find(|(_, address, _)| address.is_loopback()) {
        return line("loopback", *number, &[("name", &host.name), ("address", address)]);
    }
    let Some((_, address, _)) = ours().next() else {
        return say("hosts-file", "absent", &[("name", &host.name)]);
    };
    // A reverse lookup gives the first name on the first line for the address.
    let same_address = entries.iter().filter(|(_, other, _)| other == address);
    let names =
        same_address.flat_map(|(number, _, names)| names.iter().map(|name| (*number, *name)));
    let names: Vec<(usize, &str)> = names.collect();
    let full = names.iter().map(|pair| pair.1).find(|n| n.contains('.') && is_own_name(host, n));
    let (name, (number, first)) = (full.unwrap_or(&host.name), names[0]);
    let outcome = if first.eq_ignore_ascii_case(name) { "first" } else { "alias-first" };
    line(outcome, number, &[("name", &name), ("address", address), ("alias", &first)])
}

fn forward_lookup(host: &Host) -> Line {
    let address = match &host.address {
        Ok(address) => address,
        Err(error) => {
            return say("forward-lookup", "failed", &[("name", &host.name), ("error", error)]);
        }
    };
    let outcome = match () {
        () if address.is_loopback() => "loopback",
        () if host.own_addresses.contains(address) => "local",
        () => "foreign",
    };
    say("forward-lookup", outcome, &[("name", &host.name), ("address", address)])
}

fn reverse_lookup(host: &Host) -> Option<Line> {
    let address = host.address.as_ref().ok().filter(|address| !address.is_loopback())?;
    Some(match &host.reverse_name {
        Ok(found) => {
            let outcome = if is_own_name(host, found) { "agrees" } else { "differs" };
            let values: [(_, &dyn Display); 3] =
                [("address", address), ("found", found), ("name", &host.name)];
            say("reverse-lookup", outcome, &values)
        }
        Err(error) => say("reverse-lookup", "failed", &[("address", address), ("error", error)]),
    })
}

fn interface(interface: &Interface) -> Option<Line> {
    let Interface { name, counters, speed_mbps, mtu, .. } = interface;
    let (limits, errors) = (&KNOWLEDGE.limits, counters.errors.saturating_add(counters.overruns));
    let outcome = match (interface.carrier?, interface.role, speed_mbps) {
        (false, Role::BondMember | Role::BondBackup, _) => "member-down",
        (false, ..) => return None,
        (.., Some(_)) if interface.half_duplex => "half-duplex",
        (.., Some(speed)) if *speed < limits.least_mbps => "slow",
        _ if errors as f64 > (counters.packets as f64 * limits.nic_error_share).max(10.0) => {
            "errors"
        }
        _ => "clean",
    };
    let speed = speed_mbps.map(|speed| format!(" at {speed} Mb/s"));
    let details: String = speed.into_iter().chain(mtu.map(|mtu| format!(", MTU {mtu}"))).collect();
    let values: [(_, &dyn Display); 5] = [
        ("interface", name),
        ("details", &details),
        ("speed", &speed_mbps.unwrap_or(0)),
        ("errors", &errors),
        ("packets", &counters.packets),
    ];
    Some(say("nic", outcome, &values))
}

fn limits(process: &Process) -> Vec<Line> {
    let (limits, whose) = (&KNOWLEDGE.limits, &process.name);
    let (Some(files), Some(threads)) = (process.open_files, process.threads) else {
        return vec![say("open-files", "unknown", &[("whose", whose)])];
    };
    let for_files = match files {
        _ if files <= limits.open_files_fail => "too-low",
        _ if files < limits.open_files_warn => "low",
        _ => "enough",
    };
    let for_threads = if threads < limits.processes_warn { "low" } else { "enough" };
    vec![
        say("open-files", for_files, &[("whose", whose), ("limit", &files)]),
        say("processes", for_threads, &[("whose", whose), ("limit", &threads)]),
    ]
}

fn swap(host: &Host) -> Line {
    let limits = &KNOWLEDGE.limits;
    let worst = host.processes.iter().max_by_key(|process| process.swapped_kib);
    if let Some(process) = worst.filter(|p| p.swapped_kib / 1024 >= limits.swapped_mib_fail) {
        let mib = process.swapped_kib / 1024;
        return say("swap", "swapped", &[("whose", &process.name), ("mib", &mib)]);
    }
    let Some(Swap { exists, swappiness }) = host.swap else { return say("swap", "unknown", &[]) };
    let outcome = match () {
        () if !exists => "off",
        () if swappiness > limits.swappiness_warn => "eager",
        () => "reluctant",
    };
    say("swap", outcome, &[("swappiness", &swappiness)])
}
