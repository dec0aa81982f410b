//! Each run of a daemon from its start to its end, from its own log and from the master's.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use regionwatch_patterns::{Daemon, FactKind, Time, is_server_name, port_of};

use super::hosts::Hosts;
use crate::memory::{LifecycleEvent, Log, Logs, Memory};

/// An idle daemon may log nothing for this long.
pub const IDLE: Duration = Duration::from_secs(15 * 60);
/// The start script and then the JVM each announce one start, within this time.
const ONE_START: Duration = Duration::from_secs(60);
const PORT_TAKEN: &str = "port-in-use";
/// A daemon that cannot have its port has ended within this time.
const GIVING_UP: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct Instance<'a> {
    pub stream: &'a str,
    pub log: &'a Log,
    pub role: Daemon,
    pub machine: Option<String>,
    pub name: Option<&'a str>,
    /// None if the log does not go back that far.
    pub start: Option<&'a LifecycleEvent>,
    pub ready: Option<Time>,
    pub stop_requested: Option<Time>,
    pub exit: Option<&'a LifecycleEvent>,
    /// The next start in the same log.
    pub next: Option<&'a LifecycleEvent>,
    /// When it last said that another process holds its port.
    found_port_taken: Option<Time>,
    /// A signal that ended it would be in its log.
    pub logs_signals: bool,
    /// Its part of the log's, in time order.
    lifecycle: &'a [LifecycleEvent],
}

impl<'a> Instance<'a> {
    pub fn started(&self) -> Option<Time> {
        self.start.map(|step| step.time)
    }

    pub fn exited(&self) -> Option<Time> {
        self.exit.map(|step| step.time)
    }

    pub fn last_record(&self) -> Option<Time> {
        match self.next {
            Some(next) => next.previous,
            None => self.log.end.map(|(time, _)| time),
        }
    }

    pub fn logged_its_end(&self) -> bool {
        self.stop_requested.is_some() || self.exit.is_some()
    }

    /// Whether its log would say that it had come up, and does not.
    pub fn is_still_starting(&self) -> bool {
        let logs_progress = match self.role {
            // Their script announces a start even where they log only warnings.
            Daemon::Master | Daemon::RegionServer => self.of_kind(FactKind::Version).count() > 0,
            role => role.is_server() && role != Daemon::Gateway && self.logs_signals,
        };
        logs_progress && self.start.is_some() && self.ready.is_none() && !self.logged_its_end()
    }

    /// A log that is read through the daemon's own port lacks its last lines until the daemon is back.
    pub fn has_unread_end(&self) -> bool {
        self.next.is_none() && self.log.origin.is_pulled()
    }

    pub fn covers(&self, time: Time) -> bool {
        self.started() <= Some(time) && self.next.is_none_or(|next| time < next.time)
    }

    pub fn of_kind(&self, kind: FactKind) -> impl Iterator<Item = &'a LifecycleEvent> + use<'a> {
        self.lifecycle.iter().filter(move |step| step.kind == kind)
    }

    /// When it became active or standby, in time order.
    pub fn transitions(&self) -> impl Iterator<Item = &'a LifecycleEvent> + use<'a> {
        use FactKind::{Active, MasterActive, Standby};
        self.lifecycle.iter().filter(|step| matches!(step.kind, Active | MasterActive | Standby))
    }

    pub fn is_standby(&self, time: Time) -> bool {
        let latest = self.transitions().take_while(|step| step.time <= time).last();
        latest.is_some_and(|step| step.kind == FactKind::Standby)
    }
}

pub struct Instances<'a> {
    /// Those of one log are together, in time order.
    pub all: Vec<Instance<'a>>,
    by_stream: HashMap<&'a str, std::ops::Range<usize>>,
    by_name: HashMap<&'a str, usize>,
    by_machine: HashMap<String, Vec<usize>>,
    /// What masters said of others, by their machine, in time order.
    reported: HashMap<String, Vec<&'a LifecycleEvent>>,
    /// When the whole cluster was being stopped, in order.
    pub cluster_stops: Vec<Time>,
    /// When each master that came up had started and was ready, in order.
    pub master_starts: Vec<(Time, Time)>,
    /// When a standby became active, and which instance it was, in time order.
    pub takeovers: Vec<(&'a LifecycleEvent, usize)>,
}

impl<'a> Instances<'a> {
    pub fn new(memory: &'a Memory, hosts: &Hosts, guessed: &HashMap<String, Daemon>) -> Self {
        let mut instances = Instances {
            all: Vec::new(),
            by_stream: HashMap::new(),
            by_name: HashMap::new(),
            by_machine: HashMap::new(),
            reported: HashMap::new(),
            cluster_stops: Vec::new(),
            master_starts: Vec::new(),
            takeovers: Vec::new(),
        };
        for (stream, log) in memory.logs.iter() {
            let first = instances.all.len();
            let guess = guessed.get(stream).filter(|_| log.origin.daemon == Daemon::Unknown);
            instances.read(stream, log, *guess.unwrap_or(&log.origin.daemon), hosts);
            instances.by_stream.insert(stream, first..instances.all.len());
        }
        for group in memory.groups.iter().filter(|it| it.signature == PORT_TAKEN) {
            let stream = Logs::stream_of(&group.origin);
            if let Some(index) = group.last.and_then(|last| instances.in_stream(&stream, last)) {
                instances.all[index].found_port_taken = group.last;
            }
        }
        for (index, instance) in instances.all.iter().enumerate() {
            instances.by_name.extend(instance.name.map(|name| (name, index)));
            if let Some(machine) = &instance.machine {
                instances.by_machine.entry(machine.clone()).or_default().push(index);
            }
            let came_up = instance.started().or(instance.ready).zip(instance.ready);
            instances.master_starts.extend(came_up.filter(|_| instance.role == Daemon::Master));
            // One whose start is not in the log may have stood by since then.
            let mut stood_by = instance.start.is_none();
            for step in instance.transitions() {
                let is_active = step.kind != FactKind::Standby;
                instances.takeovers.extend((is_active && stood_by).then_some((step, index)));
                stood_by = !is_active;
            }
        }
        instances.cluster_stops.sort_unstable();
        instances.master_starts.sort_unstable();
        instances.takeovers.sort_by_key(|(step, _)| step.time);
        instances.reported.values_mut().for_each(|steps| steps.sort_by_key(|step| step.time));
        instances
    }

    fn read(&mut self, stream: &'a str, log: &'a Log, role: Daemon, hosts: &Hosts) {
        let logs_signals = log.lifecycle.iter().any(|step| step.kind == FactKind::LogsSignals);
        let starting_at = |start, from: usize| Instance {
            stream,
            log,
            role,
            machine: log.origin.host.as_deref().map(|host| hosts.machine(host).into_owned()),
            name: None,
            start,
            ready: None,
            stop_requested: None,
            exit: None,
            next: None,
            found_port_taken: None,
            logs_signals,
            lifecycle: &log.lifecycle[from..],
        };
        let (mut current, mut from) = (starting_at(None, 0), 0);
        for (at, step) in log.lifecycle.iter().enumerate() {
            let (time, server) = (Some(step.time), step.server.as_deref());
            let daemon = step.detail.as_deref().and_then(Daemon::from_word);
            let names_itself = matches!(step.kind, FactKind::Named | FactKind::MasterActive)
                && daemon.is_none_or(|daemon| daemon == log.origin.daemon);
            let name = server.filter(|name| names_itself && is_server_name(name));
            let is_same_start = current.started().is_some_and(|it| step.time.since(it) < ONE_START)
                && current.ready.is_none()
                && !current.logged_its_end();
            let is_renamed = current.name.is_some() && name.is_some() && current.name != name;
            if step.kind == FactKind::Starting && !is_same_start || is_renamed {
                (current.next, current.lifecycle) = (Some(step), &log.lifecycle[from..at]);
                self.all.push(std::mem::replace(&mut current, starting_at(Some(step), at)));
                from = at;
            }
            match step.kind {
                FactKind::Starting => {}
                _ if names_itself => current.name = name.or(current.name),
                FactKind::Ready if server.is_none() || role != Daemon::Master => {
                    current.ready = current.ready.or(time);
                }
                FactKind::StopRequested if server.is_none() => {
                    current.stop_requested = current.stop_requested.or(time);
                }
                FactKind::Exited => {
                    current.exit = current.exit.or(Some(step));
                    current.name = current.name.or(server.filter(|_| role == Daemon::RegionServer));
                }
                FactKind::ClusterStopping => self.cluster_stops.push(step.time),
                _ => {
                    if let Some(machine) = server.map(|server| hosts.machine(server)) {
                        self.reported.entry(machine.into_owned()).or_default().push(step);
                    }
                }
            }
        }
        self.all.push(current);
    }

    pub fn of_stream(&self, stream: &str) -> std::ops::Range<usize> {
        self.by_stream.get(stream).cloned().unwrap_or_default()
    }

    /// The instance that was writing `stream` at `time`.
    pub fn in_stream(&self, stream: &str, time: Time) -> Option<usize> {
        let range = self.of_stream(stream);
        let begun = self.all[range.clone()].partition_point(|it| it.started() <= Some(time));
        Some(range.start + begun.checked_sub(1)?)
    }

    pub fn on_machine(&self, machine: &str) -> impl Iterator<Item = (usize, &Instance<'a>)> {
        self.by_machine.get(machine).into_iter().flatten().map(|index| (*index, &self.all[*index]))
    }

    /// The instance of `role` that had last started on `machine` by `time`.
    pub fn at(
        &self,
        machine: &str,
        role: Daemon,
        port: Option<u16>,
        time: Option<Time>,
    ) -> Option<usize> {
        let fits = |instance: &Instance| {
            let ports = instance.name.and_then(port_of).zip(port);
            instance.role == role
                && (role != Daemon::RegionServer || ports.is_none_or(|(own, port)| own == port))
                && time.is_none_or(|time| instance.covers(time))
        };
        let fitting = self.on_machine(machine).filter(|(_, it)| role.is_server() && fits(it));
        fitting.max_by_key(|(_, it)| (it.started(), it.last_record())).map(|(index, _)| index)
    }

    /// The instance of the region server `name`. A log that was rotated since its start does not
    /// give its name, but will do if it is the only one on its machine.
    pub fn of_server(&self, name: &str, machine: &str, time: Option<Time>) -> Option<usize> {
        self.by_name.get(name).copied().or_else(|| {
            let mut unnamed = self.on_machine(machine).filter(|(_, instance)| {
                instance.name.is_none()
                    && instance.role == Daemon::RegionServer
                    && time.is_none_or(|time| instance.covers(time))
            });
            unnamed.next().filter(|_| unnamed.next().is_none()).map(|(index, _)| index)
        })
    }

    /// The later instances in the same log.
    pub fn after(&self, index: usize) -> impl Iterator<Item = (usize, &Instance<'a>)> {
        (index + 1..self.of_stream(self.all[index].stream).end).map(|at| (at, &self.all[at]))
    }

    /// When it gave up, if it was a second copy and the first ran on in the same log.
    pub fn gave_way(&self, index: usize) -> Option<Time> {
        let (first, second) = (&self.all[index.checked_sub(1)?], self.all.get(index)?);
        second.found_port_taken.filter(|time| {
            first.stream == second.stream
                && !first.logged_its_end()
                && second.ready.is_none()
                && second.last_record() > Some(*time + GIVING_UP)
        })
    }

    /// The standby that became active in the place of `index` between two times, and when.
    pub fn successor(
        &self,
        index: usize,
        from: Time,
        to: Time,
    ) -> Option<(&'a LifecycleEvent, usize)> {
        let old = &self.all[index];
        let later = &self.takeovers[self.takeovers.partition_point(|(step, _)| step.time < from)..];
        let is_peer = |new: &Instance| new.role == old.role && new.stream != old.stream;
        let mut in_time = later.iter().take_while(|(step, _)| step.time <= to);
        in_time.find(|(_, new)| is_peer(&self.all[*new])).copied().filter(|_| !old.is_standby(from))
    }

    /// What masters and schedulers logged about the daemons of `machine`.
    pub fn reported_of(&self, machine: &str) -> impl Iterator<Item = &'a LifecycleEvent> {
        self.reported.get(machine).into_iter().flatten().copied()
    }

    /// What they logged about any.
    pub fn reported(&self) -> impl Iterator<Item = &'a LifecycleEvent> {
        self.reported.values().flatten().copied()
    }

    /// When a master first accepted a new server in the place of `name`, from `since` on.
    pub fn replaced(&self, name: &str, machine: &str, since: Time) -> Option<Time> {
        let start_code =
            |name: &str| name.rsplit(',').next().and_then(|code| code.parse::<u64>().ok());
        let (port, started) = (port_of(name), start_code(name));
        let is_successor = |other: &str| port_of(other) == port && start_code(other) > started;
        let reported = self.reported.get(machine)?;
        (reported[reported.partition_point(|step| step.time < since)..].iter())
            .filter(|step| step.kind == FactKind::ServerRegistered)
            .find(|step| step.server.as_deref().is_some_and(is_successor))
            .map(|step| step.time)
    }
}
