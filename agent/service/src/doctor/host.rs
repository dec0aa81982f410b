//! Finds out about this host's names, interfaces and limits.

use std::net::IpAddr;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, thread};

use procfs::process::{Limit, LimitValue};
use regionwatch_engine::audit::{Host, Process, Swap};

use crate::host::counters;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// The start scripts mark each daemon with `-Dproc_<name>`.
const DAEMONS: [&str; 6] =
    ["regionserver", "master", "datanode", "namenode", "tasktracker", "nodemanager"];

pub fn inspect_host() -> Host {
    let name = crate::hostname();
    let wanted = name.clone();
    let address = look_up(move || {
        // Java prefers IPv4.
        let first = dns_lookup::lookup_host(&wanted)?.min_by_key(IpAddr::is_ipv6);
        first.ok_or(io::Error::other("it has no address"))
    });
    let reverse = |address| look_up(move || Ok(dns_lookup::lookup_addr(&address)?));
    Host {
        name,
        hosts_file: crate::text::read("/etc/hosts").map_err(|error| error.to_string()),
        reverse_name: address.clone().and_then(reverse),
        address,
        own_addresses: counters::addresses().into_iter().map(|(_, address)| address).collect(),
        interfaces: counters::interfaces(&[]),
        processes: processes(),
        swap: swap(),
    }
}

/// The resolver has no timeout that a caller can set.
fn look_up<T: Send + 'static>(
    lookup: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(lookup()).is_ok());
    let answer =
        receiver.recv_timeout(LOOKUP_TIMEOUT).map_err(|_| "the resolver did not answer")?;
    answer.map_err(|error| error.to_string())
}

fn processes() -> Vec<Process> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    let daemons: Vec<Process> = all
        .filter_map(|process| {
            let words = process.cmdline().ok()?;
            let mut marks = words.iter().filter_map(|word| word.strip_prefix("-Dproc_"));
            let daemon = marks.find(|mark| DAEMONS.contains(mark))?;
            Some(describe(format!("the {daemon} (pid {})", process.pid), Some(&process)))
        })
        .collect();
    if daemons.is_empty() {
        let myself = procfs::process::Process::myself().ok();
        return vec![describe("a daemon started from this session".into(), myself.as_ref())];
    }
    daemons
}

fn describe(name: String, process: Option<&procfs::process::Process>) -> Process {
    let limits = process.and_then(|process| process.limits().ok());
    let value = |limit: Limit| match limit.soft_limit {
        LimitValue::Value(value) => value,
        LimitValue::Unlimited => u64::MAX,
    };
    Process {
        name,
        open_files: limits.as_ref().map(|limits| value(limits.max_open_files)),
        threads: limits.as_ref().map(|limits| value(limits.max_processes)),
        swapped_kib: process.and_then(|process| process.status().ok()?.vmswap).unwrap_or(0),
    }
}

fn swap() -> Option<Swap> {
    let memory = <procfs::Meminfo as procfs::Current>::current().ok()?;
    let swappiness = fs::read_to_string("/proc/sys/vm/swappiness").ok()?.trim().parse().ok()?;
    Some(Swap { exists: memory.swap_total > 0, swappiness })
}
