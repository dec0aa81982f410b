//! What a fault works with: the cluster, the dice, and the account of what it does.

use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;

use super::daemons::Daemons;
use super::network::Network;
use super::role::{Daemon, Role};
use super::shape::Shape;
use super::site::Site;
use super::stack::Stack;
use super::truth::{Action, Culprit};
use crate::hbase::site::host_name;

/// Longer than every timeout in `conf/lab/`.
const LONG_SECONDS: RangeInclusive<u64> = 30..=40;
/// Time for the cluster to show what it makes of the end of a fault.
const AFTERMATH: Duration = Duration::from_secs(10);

type Repair = Box<dyn FnOnce(&mut Daemons)>;

pub struct Trial {
    pub stack: Stack,
    pub dice: fastrand::Rng,
    pub actions: Vec<Action>,
    pub repairs: Vec<Repair>,
    /// Set by a fault that no repair can undo.
    pub is_spoiled: bool,
}

impl Trial {
    pub fn site(&self) -> &Site {
        &self.stack.daemons.site
    }

    pub fn shape(&self) -> Shape {
        self.site().shape
    }

    pub fn network(&self) -> &Network {
        &self.site().network
    }

    pub fn daemons(&mut self) -> &mut Daemons {
        &mut self.stack.daemons
    }

    /// Has the client do something that must succeed.
    pub fn ask(&mut self, command: &str) -> String {
        self.stack.client.ask(command)
    }

    pub fn any(&mut self, role: &Role) -> Daemon {
        let daemons = self.shape().with_role(role);
        self.dice.choice(daemons).unwrap()
    }

    /// Notes that something begins now. Any of `culprits` may be blamed for it.
    pub fn begin(&mut self, what: String, culprits: Vec<Culprit>) {
        self.actions.push(Action { what, culprits, start: Timestamp::now(), end: None });
    }

    /// Notes that it has ended, and lets the cluster react.
    pub fn end(&mut self) {
        self.actions.last_mut().unwrap().end = Some(Timestamp::now());
        sleep(AFTERMATH);
    }

    pub fn long_time(&mut self) -> Duration {
        Duration::from_secs(self.dice.u64(LONG_SECONDS))
    }

    pub fn wait_long(&mut self) {
        sleep(self.long_time());
    }

    /// `repair` runs once the run is recorded. Dead daemons are started again without one.
    pub fn afterwards(&mut self, repair: impl FnOnce(&mut Daemons) + 'static) {
        self.repairs.push(Box::new(repair));
    }

    /// The host, and its daemon if it has only one: no log can tell those two apart.
    pub fn blame_host(&self, host: &str) -> Vec<Culprit> {
        match self.shape().on_host(host)[..] {
            [only] => vec![machine(host), only.into()],
            _ => vec![machine(host)],
        }
    }
}

pub fn machine(host: &str) -> Culprit {
    Culprit { role: "host".into(), host: Some(host_name(host)) }
}

impl From<Daemon> for Culprit {
    fn from(daemon: Daemon) -> Culprit {
        Culprit { role: daemon.role.name.into(), host: Some(host_name(daemon.host)) }
    }
}
