//! One name for each machine, however the logs spell it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashMapExt, HashSet};
use regionwatch_patterns::{host_of, is_address, is_loopback, port_of, same_host, short_host};

use crate::memory::Memory;

pub struct Hosts {
    /// Addresses, and names that a server goes by, with the host that they mean.
    aliases: HashMap<String, String>,
    /// The full names that each short name stands for.
    full_names: HashMap<String, BTreeSet<String>>,
    /// The ports of the region servers on each host.
    ports: HashMap<String, BTreeSet<u16>>,
}

impl Hosts {
    pub fn new(memory: &Memory) -> Hosts {
        let aliases = memory.addresses.clone().into_iter().collect();
        let mut hosts = Hosts { aliases, full_names: HashMap::new(), ports: HashMap::new() };
        let mut names: HashSet<&str> = HashSet::default();
        for (_, log) in memory.logs.iter() {
            names.extend(log.origin.host.as_deref());
            for step in &log.lifecycle {
                names.extend(step.server.as_deref());
                if let Some(server) = &step.server {
                    hosts.learn_server(
                        server,
                        step.kind,
                        step.detail.as_deref(),
                        log.origin.host.as_deref(),
                    );
                }
            }
        }
        for group in memory.groups.iter() {
            let named = group.about.iter().chain(&group.origin.host).chain(&group.peers);
            names.extend(named.map(String::as_str));
        }
        names.extend(memory.addresses.values().map(String::as_str));
        names.into_iter().for_each(|name| hosts.learn(name));
        hosts
    }

    /// The machine in a server name, an address or a host name.
    pub fn machine<'n>(&'n self, name: &'n str) -> Cow<'n, str> {
        let host = lowercase(host_of(name));
        let host = self.aliases.get(&*host).map_or(host, Cow::from);
        let only = self.full_names.get(&*host).filter(|names| names.len() == 1);
        only.and_then(BTreeSet::first).map_or(host, Cow::from)
    }

    /// The shortest name that tells a person which server is meant.
    pub fn spoken(&self, name: &str) -> String {
        let host = host_of(name).to_lowercase();
        let host = self.aliases.get(&host).filter(|_| !name.contains(',')).unwrap_or(&host);
        let is_claimed_twice =
            self.full_names.get(short_host(host)).is_some_and(|all| all.len() > 1);
        let shown = if is_claimed_twice { host } else { short_host(host) };
        match port_of(name).zip(self.ports.get(host)) {
            Some((port, ports)) if ports.len() > 1 && ports.contains(&port) => {
                format!("{shown}:{port}")
            }
            _ => shown.to_owned(),
        }
    }

    /// The addresses by which `machine` is known.
    pub fn addresses_of<'h>(&'h self, machine: &'h str) -> impl Iterator<Item = &'h str> {
        let own = self.aliases.iter().filter(move |(_, host)| self.machine(host) == machine);
        own.map(|(address, _)| address.as_str())
    }

    fn learn(&mut self, name: &str) {
        let host = host_of(name);
        if host.contains('.') && !is_address(host) {
            let host = host.to_lowercase();
            self.full_names.entry(short_host(&host).to_owned()).or_default().insert(host);
        }
    }

    fn learn_server(
        &mut self,
        server: &str,
        kind: regionwatch_patterns::FactKind,
        daemon: Option<&str>,
        file_host: Option<&str>,
    ) {
        use regionwatch_patterns::FactKind::{Named, ServerRegistered};
        if !matches!(kind, Named | ServerRegistered) {
            return;
        }
        let host = host_of(server).to_lowercase();
        if kind == ServerRegistered || kind == Named && daemon == Some("regionserver") {
            self.ports.entry(host.clone()).or_default().extend(port_of(server));
        }
        // A server that goes by an address writes its log under its host's name.
        if let Some(file_host) = file_host
            && kind == Named
            && is_address(&host)
            && !is_loopback(&host)
            && !same_host(&host, file_host)
        {
            self.aliases.insert(host, file_host.to_owned());
        }
    }
}

/// With no copy of a name that is in lower case already, as nearly all are.
fn lowercase(name: &str) -> Cow<'_, str> {
    let may_change = name.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii());
    if may_change { name.to_lowercase().into() } else { name.into() }
}
