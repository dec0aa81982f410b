//! What the lab knows of each kind of daemon.

use std::fmt;

use crate::hbase::site::host_name;

/// The distribution that a daemon comes with, which decides its scripts and its log.
#[derive(Clone, Copy, PartialEq)]
pub enum Package {
    ZooKeeper,
    Hadoop,
    HBase,
}

#[derive(PartialEq)]
pub struct Role {
    /// As in a report's `culprit.role`.
    pub name: &'static str,
    pub package: Package,
    pub user: &'static str,
    pub class: &'static str,
    pub heap_mb: u32,
    /// The port and path of its metrics.
    pub metrics: Option<&'static str>,
    /// A regex for the record that ends its start-up.
    pub ready: &'static str,
    /// A regex for the records that change its rank. The group `active` matches if it now leads.
    pub rank: Option<&'static str>,
    /// A setting with which it cannot start.
    pub bad_setting: &'static str,
    /// The start of the name of a jar without which it cannot start.
    pub needed_jar: &'static str,
}

pub const ZOOKEEPER: &Role = &Role {
    name: "zookeeper",
    package: Package::ZooKeeper,
    user: "zookeeper",
    class: "org.apache.zookeeper.server.quorum.QuorumPeerMain",
    heap_mb: 96,
    metrics: Some("8080/commands/monitor"),
    ready: "ing - broadcast|Using checkIntervalMs",
    rank: Some("Peer state changed: (?:(?<active>leading)|following) - broadcast"),
    bad_setting: "tickTime=2s",
    needed_jar: "metrics-core",
};

pub const JOURNALNODE: &Role = &Role {
    name: "journalnode",
    package: Package::Hadoop,
    user: "hdfs",
    class: "org.apache.hadoop.hdfs.qjournal.server.JournalNode",
    heap_mb: 96,
    metrics: Some("8480/jmx?qry=Hadoop:*"),
    ready: "IPC Server listener on 8485: starting",
    rank: None,
    bad_setting: "dfs.journalnode.edits.dir=data/journal",
    needed_jar: "jetty-util-9",
};

pub const NAMENODE: &Role = &Role {
    name: "namenode",
    class: "org.apache.hadoop.hdfs.server.namenode.NameNode",
    heap_mb: 192,
    metrics: Some("9870/jmx?qry=Hadoop:*"),
    ready: "Starting services required for",
    rank: Some("Starting services required for (?:(?<active>active)|standby) state"),
    bad_setting: "dfs.namenode.name.dir=file://{root}/data/nmae",
    ..*JOURNALNODE
};

pub const ZKFC: &Role = &Role {
    name: "zkfc",
    class: "org.apache.hadoop.hdfs.tools.DFSZKFailoverController",
    metrics: None,
    ready: "Successfully transitioned NameNode",
    rank: Some(r"Successfully transitioned NameNode at \S+ to (?:(?<active>active)|standby)"),
    bad_setting: "ha.zookeeper.parent-znode=/hadoop-ha2",
    needed_jar: "zookeeper-jute",
    ..*JOURNALNODE
};

pub const DATANODE: &Role = &Role {
    name: "datanode",
    class: "org.apache.hadoop.hdfs.server.datanode.DataNode",
    heap_mb: 160,
    metrics: Some("9864/jmx?qry=Hadoop:*"),
    ready: "Successfully sent block report",
    bad_setting: "dfs.datanode.failed.volumes.tolerated=1",
    needed_jar: "netty-codec-http-",
    ..*JOURNALNODE
};

pub const RESOURCEMANAGER: &Role = &Role {
    name: "resourcemanager",
    user: "yarn",
    class: "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    heap_mb: 192,
    metrics: Some("8088/jmx?qry=Hadoop:*"),
    ready: "Transitioned to active state",
    bad_setting: "yarn.scheduler.minimum-allocation-mb=16384",
    ..*JOURNALNODE
};

pub const NODEMANAGER: &Role = &Role {
    name: "nodemanager",
    class: "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
    heap_mb: 128,
    metrics: Some("8042/jmx?qry=Hadoop:*"),
    ready: "Registered with ResourceManager",
    bad_setting: "yarn.nodemanager.aux-services=mapreduce.shuffle",
    ..*RESOURCEMANAGER
};

pub const MASTER: &Role = &Role {
    name: "master",
    package: Package::HBase,
    user: "hbase",
    class: "org.apache.hadoop.hbase.master.HMaster",
    heap_mb: 256,
    metrics: Some("16010/jmx?qry=Hadoop:*"),
    ready: "Master has completed initialization|Another master is the active master",
    rank: Some("(?<active>Registered as active master|Master has completed initialization)"),
    bad_setting: "hbase.regionserver.handler.count=3O",
    needed_jar: "hbase-procedure",
};

pub const REGIONSERVER: &Role = &Role {
    name: "regionserver",
    class: "org.apache.hadoop.hbase.regionserver.HRegionServer",
    heap_mb: 384,
    metrics: Some("16030/jmx?qry=Hadoop:*"),
    ready: "Serving as",
    rank: None,
    bad_setting: "hbase.regionserver.global.memstore.size=0.7",
    needed_jar: "disruptor",
    ..*MASTER
};

/// A role on a host.
#[derive(Clone, Copy, PartialEq)]
pub struct Daemon {
    pub role: &'static Role,
    pub host: &'static str,
}

impl Daemon {
    /// The name that the stock scripts give its `.log` and `.out`.
    pub fn file_stem(self) -> String {
        let (package, command) = match self.role.package {
            Package::ZooKeeper => ("zookeeper", "server"),
            Package::Hadoop => ("hadoop", self.role.name),
            Package::HBase => ("hbase", self.role.name),
        };
        format!("{package}-{}-{command}-{}", self.role.user, host_name(self.host))
    }
}

impl fmt::Display for Daemon {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} on {}", self.role.name, self.host)
    }
}

/// The port on which it serves the rest of the cluster.
pub fn port_of(role: &Role) -> Option<u16> {
    let ports = [(NAMENODE, 8020), (DATANODE, 9866), (MASTER, 16000), (REGIONSERVER, 16020)];
    ports.into_iter().find(|(known, _)| *known == role).map(|(_, port)| port)
}
