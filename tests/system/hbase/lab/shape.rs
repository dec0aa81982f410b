//! Which daemons a cluster has, and where.

use super::role::*;

pub const WORKERS: [&str; 3] = ["w1", "w2", "w3"];
/// Runs the client, the tools and the agent.
pub const CLIENT_HOST: &str = "app1";
/// Runs nothing. It stands for another cluster that is down.
pub const PEER_HOST: &str = "dr1";

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// High availability, and YARN.
    Full,
    Small,
    /// `Small`, with HBase 2.2.
    Old,
}

impl Shape {
    pub const ALL: [Shape; 3] = [Shape::Full, Shape::Small, Shape::Old];

    pub fn name(self) -> &'static str {
        match self {
            Shape::Full => "full",
            Shape::Small => "small",
            Shape::Old => "old",
        }
    }

    pub fn daemons(self) -> Vec<Daemon> {
        let roles: &[(&Role, &[&str])] = match self {
            Shape::Full => &[
                (ZOOKEEPER, &["zk1", "zk2", "zk3"]),
                (JOURNALNODE, &["jn1", "jn2", "jn3"]),
                (NAMENODE, &["nn1", "nn2"]),
                (ZKFC, &["nn1", "nn2"]),
                (DATANODE, &WORKERS),
                (RESOURCEMANAGER, &["rm1"]),
                (NODEMANAGER, &WORKERS),
                (MASTER, &["master1", "master2"]),
                (REGIONSERVER, &WORKERS),
            ],
            Shape::Small | Shape::Old => &[
                (ZOOKEEPER, &["zk1"]),
                (NAMENODE, &["nn1"]),
                (DATANODE, &WORKERS),
                (MASTER, &["master1"]),
                (REGIONSERVER, &WORKERS),
            ],
        };
        let on_each = |&(role, hosts): &(_, &'static [_])| {
            hosts.iter().map(move |&host| Daemon { role, host })
        };
        roles.iter().flat_map(on_each).collect()
    }

    pub fn with_role(self, role: &Role) -> Vec<Daemon> {
        self.daemons().into_iter().filter(|daemon| daemon.role == role).collect()
    }

    pub fn on_host(self, host: &str) -> Vec<Daemon> {
        self.daemons().into_iter().filter(|daemon| daemon.host == host).collect()
    }

    pub fn hosts(self) -> Vec<&'static str> {
        let mut hosts: Vec<_> = self.daemons().iter().map(|daemon| daemon.host).collect();
        hosts.extend([CLIENT_HOST, PEER_HOST]);
        hosts.sort();
        hosts.dedup();
        hosts
    }
}
