//! One run of a scenario: a cluster, its client, and the agent beside them.

use anyhow::ensure;
use regionwatch_engine::report::{Report, Source};

use super::agent::{self, Agent};
use super::client::Client;
use super::cluster::{Cluster, Server};
use super::expected::{Expected, counts};
use super::record::Recording;
use super::site::Site;
use super::{PATIENCE, eventually};

pub struct Trial {
    expected: Expected,
    pub agent: Agent,
    pub client: Client,
    pub cluster: Cluster,
}

impl Trial {
    /// Starts with the system regions on rs1, which no scenario kills: a log on a local disk loses
    /// its last edits when its server dies, and `hbase:meta` must not.
    pub fn start(expected: Expected, servers: &[Server]) -> Trial {
        let cluster = Cluster::start(servers);
        let agent =
            Agent::start(&cluster.site, &format!("masters = [{:?}]", cluster.url("master1")));
        let mut client = cluster.client();
        client.place("hbase:meta", &["rs1"]);
        client.place("hbase:namespace", &["rs1"]);
        hold_if_asked(&cluster.site, "start the scenario");
        Trial { expected, agent, client, cluster }
    }

    /// Records the scenario if asked to, then holds the agent and a scan of its logs to what is
    /// expected. `/stacks` is recorded from `suspect`.
    pub fn judge(&mut self, suspect: &str) -> Report {
        if let Some(recording) = Recording::if_asked(self.expected.scenario, &self.cluster.site) {
            recording.save_logs(&self.cluster.site.path("logs"), "logs");
            recording.save_state(&mut self.cluster, suspect);
        }
        hold_if_asked(&self.cluster.site, "check the report and go on");
        self.assert_counts_are_hbases_own();
        self.expected.check(&agent::report_of(&self.cluster.site, &["scan", "logs"])).unwrap();
        self.agent.wait_for(|report| self.expected.check(report))
    }

    /// From the logs alone, from `/jmx` alone, and in the agent, which has both.
    pub fn assert_counts_are_hbases_own(&mut self) {
        let placement = self.client.placement().into_iter();
        let truth: Vec<_> = placement.map(|(server, regions)| (server, regions.len())).collect();
        let agrees = |report: &Report, source: &str| {
            ensure!(counts(report) == truth, "{source}: {:?}, HBase: {truth:?}", counts(report));
            Ok(())
        };
        let (site, master) = (&self.cluster.site, self.cluster.url("master1"));
        eventually(PATIENCE / 5, || agrees(&agent::report_of(site, &["scan", "logs"]), "logs"));
        eventually(PATIENCE / 5, || {
            agrees(&agent::report_of(site, &["balance", "--master", &master]), "/jmx")
        });
        self.agent.wait_for(|report| {
            ensure!(report.servers.iter().any(|s| s.source == Source::Jmx), "no poll of /jmx yet");
            agrees(report, "agent")
        });
    }
}

/// With `REGIONWATCH_HOLD` set, waits for a person who wants to watch.
pub fn hold_if_asked(site: &Site, next_step: &str) {
    if std::env::var_os("REGIONWATCH_HOLD").is_some() {
        eprintln!("Watch with: {}\nPress Enter to {next_step}.", agent::dashboard_command(site));
        std::io::stdin().read_line(&mut String::new()).unwrap();
    }
}
