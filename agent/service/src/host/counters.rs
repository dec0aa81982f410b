//! Reads the kernel's interface and TCP counters.

use std::collections::HashMap;
use std::fs;
use std::net::IpAddr;
use std::path::Path;

use regionwatch_engine::nic::{Counters, Interface, Role, Tcp};

const IFF_UP: u32 = 0x1;
const IFF_LOOPBACK: u32 = 0x8;

/// Each address of this host, with its interface.
pub fn addresses() -> Vec<(String, IpAddr)> {
    let entries = nix::ifaddrs::getifaddrs().into_iter().flatten();
    entries
        .filter_map(|entry| {
            let address = entry.address?;
            let v4 = address.as_sockaddr_in().map(|v4| IpAddr::V4(v4.ip()));
            Some((entry.interface_name, v4.or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))?))
        })
        .collect()
}

/// The interfaces with these names; with no names, those that carry the host's own traffic.
pub fn interfaces(names: &[String]) -> Vec<Interface> {
    let is_routable = |ip: &IpAddr| !matches!(ip, IpAddr::V6(v6) if v6.is_unicast_link_local());
    let addressed = addresses().into_iter().filter(|(_, address)| is_routable(address));
    let addressed: Vec<String> = addressed.map(|(name, _)| name).collect();
    interfaces_in(Path::new("/sys/class/net"), names, &addressed)
}

fn interfaces_in(root: &Path, names: &[String], addressed: &[String]) -> Vec<Interface> {
    let mut found: Vec<Interface> = (fs::read_dir(root).into_iter().flatten().flatten())
        .filter_map(|entry| {
            let (folder, name) = (entry.path(), entry.file_name().into_string().ok()?);
            let has = |part: &str| folder.join(part).exists();
            // Bridges, tunnels and the host ends of containers' links come and go by design.
            let is_own = has("device")
                || has("bonding")
                || addressed.contains(&name) && !has("bridge") && !has("tun_flags");
            let is_wanted = if names.is_empty() { is_own } else { names.contains(&name) };
            is_wanted.then(|| interface(&folder, name))?
        })
        .collect();
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

fn interface(folder: &Path, name: String) -> Option<Interface> {
    let text = |file: &str| Some(fs::read_to_string(folder.join(file)).ok()?.trim().to_owned());
    let number = |file: &str| text(file)?.parse::<u64>().ok();
    let sum = |files: &[&str]| {
        let counts = files.iter().filter_map(|file| number(&format!("statistics/{file}")));
        counts.fold(0, u64::saturating_add)
    };
    let flags = u32::from_str_radix(text("flags")?.trim_start_matches("0x"), 16).ok()?;
    let role = match text("bonding_slave/state").as_deref() {
        Some("backup") => Role::BondBackup,
        Some(_) => Role::BondMember,
        None if folder.join("bonding").exists() => Role::Bond,
        None => Role::Plain,
    };
    (flags & IFF_LOOPBACK == 0).then(|| Interface {
        name,
        mtu: text("mtu").and_then(|mtu| mtu.parse().ok()),
        // "Unknown" is -1, in a field of 16 or 32 bits.
        speed_mbps: (text("speed").and_then(|speed| speed.parse().ok()))
            .filter(|speed| ![0, 0xffff, u32::MAX].contains(speed)),
        half_duplex: text("duplex").as_deref() == Some("half"),
        carrier: number("carrier").filter(|_| flags & IFF_UP != 0).map(|carrier| carrier == 1),
        role,
        counters: Counters {
            packets: sum(&["rx_packets", "tx_packets"]),
            errors: sum(&["rx_errors", "tx_errors"])
                .max(sum(&["rx_crc_errors", "tx_carrier_errors"])),
            crc_errors: sum(&["rx_crc_errors"]),
            carrier_errors: sum(&["tx_carrier_errors"]),
            // Some drivers give one count under both names.
            overruns: (sum(&["rx_missed_errors"]).max(sum(&["rx_fifo_errors"])))
                .saturating_add(sum(&["tx_dropped"])),
            rx_dropped: sum(&["rx_dropped"]),
            link_downs: (number("carrier_down_count"))
                .or_else(|| Some(number("carrier_changes")? / 2))
                .unwrap_or(0),
        },
    })
}

pub fn tcp() -> Option<Tcp> {
    let extended = fs::read_to_string("/proc/net/netstat").unwrap_or_default();
    tcp_in(&(fs::read_to_string("/proc/net/snmp").ok()? + &extended))
}

/// Each line of names is followed by a line of values. Which names there are depends on the kernel.
fn tcp_in(tables: &str) -> Option<Tcp> {
    let lines: Vec<&str> = tables.lines().filter(|line| line.starts_with("Tcp")).collect();
    let values: HashMap<&str, u64> = (lines.chunks_exact(2))
        .flat_map(|pair| pair[0].split_whitespace().zip(pair[1].split_whitespace()))
        .filter_map(|(name, value)| Some((name, value.parse().ok()?)))
        .collect();
    Some(Tcp {
        sent: *values.get("OutSegs")?,
        retransmitted: *values.get("RetransSegs")?,
        excused: ["TCPSynRetrans", "TCPDSACKRecv"].iter().filter_map(|name| values.get(name)).sum(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tcp_counters_are_found_by_name() {
        let tables = "Ip: OutSegs\nIp: 1\nTcp: MaxConn OutSegs RetransSegs\nTcp: -1 900 40\n\
                      TcpExt: TCPDSACKRecv Novel TCPSynRetrans\nTcpExt: 3 99 7\n";
        assert_eq!(tcp_in(tables), Some(Tcp { sent: 900, retransmitted: 40, excused: 10 }));
        assert_eq!(tcp_in("Tcp: OutSegs RetransSegs\n"), None);
    }

    #[test]
    fn only_the_hosts_own_interfaces_are_read() {
        let root = tempfile::tempdir().unwrap();
        for entry in [
            "lo/flags=0x9",
            "docker0/flags=0x1003 docker0/bridge/x=1",
            "veth1a/flags=0x1003",
            "bond0/flags=0x1403 bond0/bonding/mode=1 bond0/speed=-1",
            "eth0/flags=0x1803 eth0/device/x=1 eth0/bonding_slave/state=backup eth0/carrier=1",
            "eth0/speed=100 eth0/duplex=half eth0/mtu=9000 eth0/carrier_changes=7",
            "eth0/statistics/rx_errors=5 eth0/statistics/rx_crc_errors=4",
            "eth0/statistics/rx_missed_errors=9 eth0/statistics/rx_fifo_errors=9",
            "eth1/flags=0x1002 eth1/device/x=1 eth1/carrier=0",
        ] {
            for (file, value) in entry.split(' ').filter_map(|pair| pair.split_once('=')) {
                let path = root.path().join(file);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{value}\n")).unwrap();
            }
        }
        let addressed = ["lo".into(), "docker0".into()];
        let [bond, eth0, eth1] = &interfaces_in(root.path(), &[], &addressed)[..] else { panic!() };
        assert_eq!((bond.role, bond.speed_mbps, eth1.carrier), (Role::Bond, None, None));
        assert_eq!(
            (eth0.role, eth0.carrier, eth0.half_duplex),
            (Role::BondBackup, Some(true), true)
        );
        assert_eq!((eth0.mtu, eth0.speed_mbps), (Some(9000), Some(100)));
        let Counters { errors, crc_errors, overruns, link_downs, .. } = eth0.counters;
        assert_eq!((errors, crc_errors, overruns, link_downs), (5, 4, 9, 3));
        assert_eq!(interfaces_in(root.path(), &["veth1a".into()], &[])[0].name, "veth1a");
    }
}
