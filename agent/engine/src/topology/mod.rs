//! The processes that the logs show: which role runs on which host, from when to when, and what
//! each name, address and port stands for. What roles are is data (`signatures/topology.toml`).

mod hosts;
mod instances;
mod process;
mod roles;

use std::borrow::Cow;

use foldhash::{HashMap, HashMapExt};
use regionwatch_patterns::{
    Catalogue, Daemon, FactKind, Origin, Time, is_localhost, is_server_name, port_of,
};

pub use self::hosts::Hosts;
pub use self::instances::{IDLE, Instance, Instances};
pub use self::process::Process;
use crate::memory::{Logs, Memory};

pub struct Topology<'a> {
    pub hosts: Hosts,
    pub instances: Instances<'a>,
    catalogue: &'a Catalogue,
    /// By stream: the role of a log whose name and banner give none.
    guessed: HashMap<String, Daemon>,
    /// By machine and port: the role whose log says that it listens there.
    listeners: HashMap<(String, u16), Daemon>,
}

impl<'a> Topology<'a> {
    pub fn new(memory: &'a Memory, catalogue: &'a Catalogue) -> Topology<'a> {
        let (hosts, guessed) = (Hosts::new(memory), roles::guess(memory, catalogue));
        let instances = Instances::new(memory, &hosts, &guessed);
        let mut listeners = HashMap::new();
        for instance in instances.all.iter().filter(|instance| instance.role.is_server()) {
            let said = instance.of_kind(FactKind::Listening);
            let ports = said.filter_map(|step| step.detail.as_ref()?.parse().ok());
            for port in ports.chain(instance.name.and_then(port_of)) {
                listeners.extend(instance.machine.clone().map(|it| ((it, port), instance.role)));
            }
        }
        Topology { hosts, instances, catalogue, guessed, listeners }
    }

    /// The process that wrote a record, as `instance` if that is known.
    pub fn writer<'t>(&'t self, origin: &'t Origin, instance: Option<usize>) -> Process<'t> {
        let (stream, known) = (Logs::stream_of(origin), instance.map(|at| &self.instances.all[at]));
        let name = known.and_then(|instance| instance.name).or(origin.server.as_deref());
        // The log may have given its host and role further down.
        let host = origin.host.as_deref().or(known.and_then(|it| it.log.origin.host.as_deref()));
        let role = match origin.daemon {
            Daemon::Unknown => known.map(|it| it.role).or(self.guessed.get(&*stream).copied()),
            role => Some(role),
        };
        Process {
            name: name.or(host),
            machine: host.or(name).map(|host| self.hosts.machine(host)),
            role: role.unwrap_or_default(),
            port: name.and_then(port_of),
            stream: Some(stream),
            instance,
        }
    }

    pub fn process_of(&self, instance: usize) -> Process<'_> {
        self.writer(&self.instances.all[instance].log.origin, Some(instance))
    }

    /// The process at `address`, as `caller` names it at `time`. `expected` is its likely role.
    pub fn peer<'t>(
        &'t self,
        address: &'t str,
        caller: &Process<'t>,
        expected: Option<Daemon>,
        time: Option<Time>,
    ) -> Process<'t> {
        let (named, port) = (self.hosts.machine(address), port_of(address));
        let machine = caller.machine.clone().filter(|_| is_localhost(&named)).unwrap_or(named);
        let listener = port.and_then(|port| self.listeners.get(&(machine.to_string(), port)));
        let usual = port.and_then(|port| self.catalogue.role_at(port));
        let of_name = is_server_name(address).then_some(Daemon::RegionServer);
        let role = listener.copied().or(usual).or(expected).or(of_name).unwrap_or_default();
        let instance = self.instances.at(&machine, role, port, time);
        let stream = instance.map(|at| Cow::from(self.instances.all[at].stream));
        Process { name: Some(address), machine: Some(machine), role, port, stream, instance }
    }

    /// The member of an ensemble that had last won an election before `time`.
    pub fn leader(&self, role: Daemon, time: Time) -> Option<Process<'_>> {
        let members = self.instances.all.iter().enumerate().filter(|(_, it)| it.role == role);
        let wins =
            members.flat_map(|(at, it)| it.of_kind(FactKind::Leads).map(move |won| (won.time, at)));
        let (won, leader) = wins.filter(|(won, _)| *won < time).max()?;
        // It may since have lost to one whose log was not given.
        let mut joined = self.instances.all[leader].of_kind(FactKind::Follows);
        (!joined.any(|step| won < step.time && step.time < time)).then(|| self.process_of(leader))
    }

    /// The process that a call to `role` goes to, where the caller does not say.
    pub fn only(&self, role: Daemon, time: Option<Time>) -> Process<'_> {
        let all = self.instances.all.iter().enumerate();
        let mut serving = all.filter(|(_, instance)| {
            instance.role == role
                && time.is_none_or(|time| instance.covers(time) && !instance.is_standby(time))
        });
        match (serving.next(), serving.next()) {
            (Some((only, _)), None) => self.process_of(only),
            _ => Process { role, ..Process::default() },
        }
    }
}
