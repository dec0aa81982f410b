//! One run of a scenario: a cluster, its client, and the agent beside them.

use super::client::Client;
use super::cluster::{Cluster, Server};
use super::record::Recording;

pub const THREE_SERVERS: [Server; 3] = [("rs1", &[]), ("rs2", &[]), ("rs3", &[])];

pub struct Trial {
    pub client: Client,
    pub cluster: Cluster,
    pub recording: Option<Recording>,
}

impl Trial {
    /// Starts with the system regions on rs1, which no scenario kills: a log on a local disk loses
    /// its last edits when its server dies, and `hbase:meta` must not.
    pub fn start(scenario: &str, servers: &[Server]) -> Trial {
        let (cluster, mut client) = Cluster::start(servers);
        client.place("hbase:meta", &["rs1"]);
        client.place("hbase:namespace", &["rs1"]);
        let recording = Recording::if_asked(scenario, &cluster.site);
        Trial { client, cluster, recording }
    }

    pub fn record(&mut self, suspect: &str) {
        if let Some(recording) = &self.recording {
            recording.save_logs(&self.cluster.site.path("logs"), "logs");
            recording.save_state(&mut self.cluster, suspect);
        }
    }
}
