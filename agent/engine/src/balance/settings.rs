//! What the operator chooses.

use std::time::Duration;

use jiff::tz::TimeZone;
use regex::Regex;
use regionwatch_patterns::Time;

use super::Capacity;
use super::capacity::whole_match;
use crate::cluster::{Cluster, ServerName};
use crate::thresholds::THRESHOLDS;

#[derive(Clone, Debug)]
pub struct Settings {
    pub capacity: Option<Capacity>,
    /// How far from its share a server may be: `hbase.regions.slop`.
    pub slop: f32,
    /// `hbase.balancer.period`, where the master's log is not to be asked.
    pub balancer_period: Option<Duration>,
    /// Region server groups. Servers in none of them form the group `default`.
    pub groups: Vec<Group>,
    /// The zone for times in reasons.
    pub zone: TimeZone,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            capacity: None,
            slop: 0.2,
            balancer_period: None,
            groups: Vec::new(),
            zone: TimeZone::UTC,
        }
    }
}

impl Settings {
    pub(super) fn group_of(&self, server: &ServerName) -> Option<&str> {
        let address = format!("{}:{}", server.host, server.port);
        let holds = |member: &Regex| member.is_match(server.host) || member.is_match(&address);
        let named = self.groups.iter().find(|group| group.members.iter().any(holds));
        (!self.groups.is_empty()).then(|| named.map_or("default", |group| &group.name))
    }

    pub(super) fn period(&self, cluster: &Cluster) -> Duration {
        let logged = cluster.balancer.period.map(|(_, ms)| Duration::from_millis(ms));
        self.balancer_period.or(logged).unwrap_or(THRESHOLDS.balancer_period)
    }

    /// An imbalance is lasting once the balancer has had a turn at it, and time to finish.
    pub(super) fn lasting(&self, cluster: &Cluster) -> Duration {
        self.period(cluster).saturating_add(THRESHOLDS.balancer_run)
    }

    pub(super) fn clock(&self, time: Time) -> String {
        time.format(&self.zone, "%Y-%m-%d %H:%M:%S")
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    name: String,
    members: Vec<Regex>,
}

impl Group {
    /// Each member is a regex for a whole `host` or `host:port`.
    pub fn new(name: &str, members: &[String]) -> Result<Group, String> {
        let members = members.iter().map(|member| whole_match(member)).collect::<Result<_, _>>()?;
        Ok(Group { name: name.to_owned(), members })
    }
}
