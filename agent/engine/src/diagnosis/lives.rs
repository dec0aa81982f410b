//! The life of each daemon from start to stop, from its own log and from the master's.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use regionwatch_patterns::{Daemon, FactKind, Time, is_server_name, port_of};

use super::hosts::Hosts;
use crate::memory::{Log, Mark, Memory};

/// An idle daemon may log nothing for this long.
pub const IDLE: Duration = Duration::from_secs(15 * 60);
/// The start script and then the JVM each announce one start, within this time.
const ONE_START: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Life<'a> {
    pub stream: &'a str,
    pub log: &'a Log,
    pub machine: Option<String>,
    pub name: Option<&'a str>,
    /// None if the log does not go back that far.
    pub start: Option<&'a Mark>,
    pub ready: Option<Time>,
    pub stop_requested: Option<Time>,
    pub exited: Option<Time>,
    /// The next start in the same log.
    pub next: Option<&'a Mark>,
}

impl Life<'_> {
    pub fn started(&self) -> Option<Time> {
        self.start.map(|mark| mark.time)
    }

    pub fn last_record(&self) -> Option<Time> {
        match self.next {
            Some(next) => next.previous,
            None => self.log.end.map(|(time, _)| time),
        }
    }

    pub fn said_goodbye(&self) -> bool {
        self.stop_requested.is_some() || self.exited.is_some()
    }

    fn covers(&self, time: Time) -> bool {
        self.started() <= Some(time) && self.next.is_none_or(|next| time < next.time)
    }
}

pub struct Lives<'a> {
    /// Those of one log are together, in time order.
    pub all: Vec<Life<'a>>,
    by_stream: HashMap<&'a str, std::ops::Range<usize>>,
    by_name: HashMap<&'a str, usize>,
    by_machine: HashMap<String, Vec<usize>>,
    /// What masters said of others, by their machine, in time order.
    told: HashMap<String, Vec<&'a Mark>>,
    /// When the whole cluster was being stopped, in order.
    pub cluster_stops: Vec<Time>,
}

impl<'a> Lives<'a> {
    pub fn new(memory: &'a Memory, hosts: &Hosts) -> Lives<'a> {
        let mut lives = Lives {
            all: Vec::new(),
            by_stream: HashMap::new(),
            by_name: HashMap::new(),
            by_machine: HashMap::new(),
            told: HashMap::new(),
            cluster_stops: Vec::new(),
        };
        for (stream, log) in memory.logs.iter() {
            let first = lives.all.len();
            lives.read(stream, log, hosts);
            lives.by_stream.insert(stream, first..lives.all.len());
        }
        for (index, life) in lives.all.iter().enumerate() {
            lives.by_name.extend(life.name.map(|name| (name, index)));
            if let Some(machine) = &life.machine {
                lives.by_machine.entry(machine.clone()).or_default().push(index);
            }
        }
        lives.cluster_stops.sort_unstable();
        lives.told.values_mut().for_each(|marks| marks.sort_by_key(|mark| mark.time));
        lives
    }

    fn read(&mut self, stream: &'a str, log: &'a Log, hosts: &Hosts) {
        let newborn = |start| Life {
            stream,
            log,
            machine: log.origin.host.as_deref().map(|host| hosts.machine(host).into_owned()),
            name: None,
            start,
            ready: None,
            stop_requested: None,
            exited: None,
            next: None,
        };
        let mut life = newborn(None);
        for mark in &log.marks {
            let (time, server) = (Some(mark.time), mark.server.as_deref());
            let daemon = mark.detail.as_deref().and_then(Daemon::from_word);
            let is_own_kind = daemon.is_none_or(|daemon| daemon == log.origin.daemon);
            match mark.kind {
                FactKind::Starting => {
                    let is_same_start =
                        life.started().is_some_and(|at| mark.time.since(at) < ONE_START)
                            && life.ready.is_none()
                            && !life.said_goodbye();
                    if !is_same_start {
                        life.next = Some(mark);
                        self.all.push(std::mem::replace(&mut life, newborn(Some(mark))));
                    }
                }
                FactKind::Named | FactKind::MasterActive if is_own_kind => {
                    let name = server.filter(|name| is_server_name(name));
                    if life.name.is_some() && name.is_some() && life.name != name {
                        life.next = Some(mark);
                        self.all.push(std::mem::replace(&mut life, newborn(Some(mark))));
                    }
                    life.name = name.or(life.name);
                }
                FactKind::Ready if server.is_none() || log.origin.daemon != Daemon::Master => {
                    life.ready = life.ready.or(time);
                }
                FactKind::StopRequested if server.is_none() => {
                    life.stop_requested = life.stop_requested.or(time);
                }
                FactKind::Exited => {
                    life.exited = life.exited.or(time);
                    life.name =
                        life.name.or(server.filter(|_| log.origin.daemon == Daemon::RegionServer));
                }
                FactKind::ClusterStopping => self.cluster_stops.push(mark.time),
                _ => {
                    if let Some(server) = server {
                        self.told.entry(hosts.machine(server).into_owned()).or_default().push(mark);
                    }
                }
            }
        }
        self.all.push(life);
    }

    pub fn of_stream(&self, stream: &str) -> std::ops::Range<usize> {
        self.by_stream.get(stream).cloned().unwrap_or_default()
    }

    /// The life that was writing `stream` at `time`.
    pub fn in_stream(&self, stream: &str, time: Time) -> Option<usize> {
        let range = self.of_stream(stream);
        let born = self.all[range.clone()].partition_point(|life| life.started() <= Some(time));
        Some(range.start + born.checked_sub(1)?)
    }

    pub fn on_machine(&self, machine: &str) -> impl Iterator<Item = (usize, &Life<'a>)> {
        self.by_machine.get(machine).into_iter().flatten().map(|index| (*index, &self.all[*index]))
    }

    /// The life of the region server `name`. A log that was rotated since its start does not give
    /// its name, but will do if it is the only one on its machine.
    pub fn of_server(&self, name: &str, machine: &str, time: Option<Time>) -> Option<usize> {
        self.by_name.get(name).copied().or_else(|| {
            let mut unnamed = self.on_machine(machine).filter(|(_, life)| {
                life.name.is_none()
                    && life.log.origin.daemon == Daemon::RegionServer
                    && time.is_none_or(|time| life.covers(time))
            });
            unnamed.next().filter(|_| unnamed.next().is_none()).map(|(index, _)| index)
        })
    }

    pub fn after(&self, index: usize) -> Option<&Life<'a>> {
        self.all[index].next.and(self.all.get(index + 1))
    }

    /// What masters and schedulers logged about the daemons of `machine`.
    pub fn told_of(&self, machine: &str) -> impl Iterator<Item = &'a Mark> {
        self.told.get(machine).into_iter().flatten().copied()
    }

    /// When a master first accepted a new server in the place of `name`, from `since` on.
    pub fn replaced(&self, name: &str, machine: &str, since: Time) -> Option<Time> {
        let start_code =
            |name: &str| name.rsplit(',').next().and_then(|code| code.parse::<u64>().ok());
        let (port, started) = (port_of(name), start_code(name));
        let is_successor = |other: &str| port_of(other) == port && start_code(other) > started;
        let told = self.told.get(machine)?;
        (told[told.partition_point(|mark| mark.time < since)..].iter())
            .filter(|mark| mark.kind == FactKind::ServerRegistered)
            .find(|mark| mark.server.as_deref().is_some_and(is_successor))
            .map(|mark| mark.time)
    }
}
