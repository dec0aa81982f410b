//! A role on a host, as far as a record tells.

use std::borrow::Cow;

use regionwatch_patterns::Daemon;

/// The daemon, or failing that the machine, that a record is about or names as its peer.
#[derive(Clone, Debug, Default)]
pub struct Process<'a> {
    /// `host,port,startcode`, or else a host name or an address.
    pub name: Option<&'a str>,
    pub machine: Option<Cow<'a, str>>,
    pub role: Daemon,
    pub port: Option<u16>,
    /// Its own log.
    pub stream: Option<Cow<'a, str>>,
    pub instance: Option<usize>,
}

impl<'a> Process<'a> {
    /// The machine that it runs on.
    pub fn host(&self) -> Process<'a> {
        let (name, machine) = (self.name.map(regionwatch_patterns::host_of), self.machine.clone());
        Process { name, machine, role: Daemon::Kernel, ..Process::default() }
    }

    /// A restart does not make it another process.
    pub fn is(&self, other: &Process) -> bool {
        if self.stream.is_some() && self.stream == other.stream {
            return true;
        }
        let same_role = self.role == other.role && self.role != Daemon::Task;
        let is_vague = self.role == Daemon::Unknown || other.role == Daemon::Unknown;
        self.shares_machine(other)
            && match self.port.zip(other.port) {
                // Other daemons have several ports, and only one of them runs on a host.
                Some((a, b)) => a == b || same_role && !self.is_hbase() && !is_vague,
                None if self.stream.is_some() && other.stream.is_some() => {
                    same_role && (self.instance.is_none() || other.instance.is_none())
                }
                None => same_role || is_vague,
            }
    }

    pub fn shares_machine(&self, other: &Process) -> bool {
        self.machine.is_some() && self.machine == other.machine
    }

    pub fn is_hbase(&self) -> bool {
        self.role.is_hbase()
    }

    /// Tells processes apart when they are counted.
    pub fn key(&self) -> (Daemon, Option<&str>, Option<u16>) {
        let place = self.machine.as_deref().or(self.stream.as_deref());
        (self.role, place, self.port.filter(|_| self.is_hbase()))
    }
}
