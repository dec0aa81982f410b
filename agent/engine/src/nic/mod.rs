//! Finds packet loss in the counters of network interfaces and TCP.

mod format;
mod judge;
mod sample;
#[cfg(test)]
mod tests;
mod window;

use std::collections::BTreeMap;
use std::time::Duration;

use regionwatch_patterns::{Time, same_host};

use crate::Condition;
use crate::records::{Records, Stored, decode};
use judge::LIMITS;
use sample::Tally;
pub use sample::{Counters, Interface, Role, Sample, Tcp};
use window::Window;

const HOUR: Duration = Duration::from_secs(3600);
const MAX_INTERFACES: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Monitor {
    hosts: BTreeMap<String, Host>,
}

#[derive(Clone, Debug, Default)]
struct Host {
    last: Sample,
    links: BTreeMap<String, Link>,
    tcp: Window<Tcp>,
    errors: Window<u64>,
}

#[derive(Clone, Debug, Default)]
struct Link {
    recent: Window<Counters>,
    /// None for a port that has no cable, which is no fault.
    last_up: Option<Time>,
    /// The highest speed, and when it was last seen.
    best_speed: Option<(u32, Time)>,
}

impl Stored for Monitor {
    fn save(&self, records: &mut dyn Records) {
        self.hosts
            .iter()
            .for_each(|(name, host)| records.put_by("nic", name, host.last.time, host));
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        Ok(kind == "nic"
            && decode(json).map(|it| self.hosts.insert(key.to_owned(), it)).map(|_| true)?)
    }
}

impl Monitor {
    pub fn observe(&mut self, mut sample: Sample) {
        sample.interfaces.truncate(MAX_INTERFACES);
        self.hosts.retain(|_, host| sample.time.since(host.last.time) < LIMITS.speed_memory);
        let host = self.hosts.entry(sample.host.clone()).or_default();
        // A little older is a repeat. Much older is a clock that was set back.
        if sample.time > host.last.time || host.last.time.since(sample.time) > LIMITS.window {
            host.advance(sample);
        }
    }

    pub fn conditions(&self, now: Time) -> Vec<Condition> {
        let fresh = self.hosts.values().filter(|host| host.is_fresh(now));
        fresh.flat_map(|host| judge::host(host, now)).collect()
    }

    /// Errors and overruns on all of a host's interfaces. None if it sends no samples.
    pub fn errors_last_hour(&self, host: &str, now: Time) -> Option<u64> {
        let alike = || self.hosts.values().find(|known| same_host(&known.last.host, host));
        let host = self.hosts.get(host).or_else(alike).filter(|host| host.is_fresh(now))?;
        Some(host.errors.sum(now - HOUR))
    }

    /// The latest sample of each host.
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.hosts.values().map(|host| &host.last)
    }
}

impl Host {
    fn is_fresh(&self, now: Time) -> bool {
        now.since(self.last.time) <= LIMITS.window
    }

    fn advance(&mut self, sample: Sample) {
        // Growth over a long gap cannot be placed in time.
        let start = self.last.time;
        let earlier =
            Some(&self.last).filter(|_| start < sample.time && self.is_fresh(sample.time));
        let mut links = BTreeMap::new();
        for interface in sample.interfaces.iter().filter(|interface| interface.carrier.is_some()) {
            let mut link = self.links.remove(&interface.name).unwrap_or_default();
            let before = earlier
                .and_then(|earlier| earlier.interfaces.iter().find(|i| i.name == interface.name))
                .filter(|before| before.carrier.is_some());
            if let Some(growth) = before.and_then(|b| interface.counters.grown_since(b.counters)) {
                link.recent.add(start, growth, LIMITS.window);
                if interface.role != Role::Bond {
                    self.errors.add(start, growth.errors.plus(growth.overruns), HOUR);
                }
            }
            link.note(interface, sample.time);
            links.insert(interface.name.clone(), link);
        }
        if let Some(growth) = earlier.and_then(|earlier| sample.tcp?.grown_since(earlier.tcp?)) {
            self.tcp.add(start, growth, LIMITS.window);
        }
        (self.links, self.last) = (links, sample);
    }
}

impl Link {
    fn note(&mut self, interface: &Interface, time: Time) {
        if interface.carrier == Some(true) {
            self.last_up = Some(time);
        }
        let Some(speed) = interface.speed_mbps else { return };
        let stands =
            |(best, seen): (u32, Time)| best > speed && time.since(seen) < LIMITS.speed_memory;
        if !self.best_speed.is_some_and(stands) {
            self.best_speed = Some((speed, time));
        }
    }
}
