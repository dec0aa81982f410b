//! The roles that a process can have.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Daemon {
    Master,
    RegionServer,
    /// HBase's REST or Thrift server.
    Gateway,
    ZooKeeper,
    NameNode,
    SecondaryNameNode,
    DataNode,
    JournalNode,
    Zkfc,
    JobTracker,
    TaskTracker,
    ResourceManager,
    NodeManager,
    /// A task or an application master.
    Task,
    /// A program or a tool that calls the cluster.
    Client,
    /// The machine itself.
    Kernel,
    #[default]
    #[serde(other)]
    Unknown,
}

/// How file names and start-up banners spell each. The first is its own name.
const WORDS: [(&str, Daemon); 21] = [
    ("regionserver", Daemon::RegionServer),
    ("master", Daemon::Master),
    ("gateway", Daemon::Gateway),
    ("rest", Daemon::Gateway),
    ("thrift", Daemon::Gateway),
    ("thrift2", Daemon::Gateway),
    ("zookeeper", Daemon::ZooKeeper),
    ("namenode", Daemon::NameNode),
    ("secondarynamenode", Daemon::SecondaryNameNode),
    ("datanode", Daemon::DataNode),
    ("journalnode", Daemon::JournalNode),
    ("zkfc", Daemon::Zkfc),
    ("dfszkfailovercontroller", Daemon::Zkfc),
    ("failovercontroller", Daemon::Zkfc),
    ("jobtracker", Daemon::JobTracker),
    ("tasktracker", Daemon::TaskTracker),
    ("resourcemanager", Daemon::ResourceManager),
    ("nodemanager", Daemon::NodeManager),
    ("task", Daemon::Task),
    ("client", Daemon::Client),
    ("kernel", Daemon::Kernel),
];

impl Daemon {
    pub fn as_str(self) -> &'static str {
        WORDS.iter().find(|(_, daemon)| *daemon == self).map_or("unknown", |(word, _)| word)
    }

    pub fn from_word(word: &str) -> Option<Daemon> {
        WORDS.iter().find(|(known, _)| word.eq_ignore_ascii_case(known)).map(|pair| pair.1)
    }

    /// Whether it is a server that is meant to keep running.
    pub fn is_server(self) -> bool {
        !matches!(self, Daemon::Task | Daemon::Client | Daemon::Kernel | Daemon::Unknown)
    }

    pub fn is_hbase(self) -> bool {
        matches!(self, Daemon::Master | Daemon::RegionServer)
    }
}
