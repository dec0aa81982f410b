//! What a post-mortem needs of a report besides its incidents. It is small, since mail carries it.

use std::collections::BTreeSet;

use regionwatch_engine::report::{Activity, Report, ServerState};
use regionwatch_patterns::{Time, host_of};
use serde::{Deserialize, Serialize};

const MOST_SERVERS: usize = 30;
const MOST_NAMED: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Background {
    pub cluster: Option<String>,
    pub time: Option<Time>,
    pub hbase_version: Option<String>,
    pub activity: Activity,
    /// Live servers with their regions. Of many, the fullest and the emptiest.
    pub placement: Vec<(String, u64)>,
    /// What could not be seen, in sentences.
    pub unseen: Vec<String>,
    /// Every host, so that none is left when they are renamed.
    #[serde(skip)]
    pub hosts: BTreeSet<String>,
}

impl Background {
    pub fn of(report: &Report) -> Background {
        let live = report.servers.iter().filter(|server| server.state == ServerState::Live);
        let mut placement = Vec::from_iter(live.map(|it| (it.name.clone(), it.regions)));
        placement.sort_by_key(|(_, regions)| std::cmp::Reverse(*regions));
        if placement.len() > MOST_SERVERS {
            placement.drain(MOST_SERVERS / 2..placement.len() - MOST_SERVERS / 2);
        }
        let servers = report.servers.iter().map(|server| host_of(&server.name).to_owned());
        Background {
            cluster: report.cluster.clone(),
            time: report.time,
            hbase_version: report.hbase_version.clone(),
            activity: report.activity.clone(),
            placement,
            unseen: unseen(report),
            hosts: servers
                .chain(report.processes.iter().filter_map(|it| it.host.clone()))
                .collect(),
        }
    }
}

fn unseen(report: &Report) -> Vec<String> {
    let mut unseen = Vec::new();
    for (role, name) in [
        ("master", "an HBase master"),
        ("regionserver", "a region server"),
        ("namenode", "a NameNode"),
        ("datanode", "a DataNode"),
        ("zookeeper", "a ZooKeeper server"),
    ] {
        if !report.processes.iter().any(|process| process.role == role) {
            unseen.push(format!("No log of {name} was read."));
        }
    }
    let skipped = &report.input.skipped;
    let named = skipped.iter().take(MOST_NAMED);
    unseen.extend(named.map(|it| format!("{} was skipped: {}.", it.path, it.reason)));
    if skipped.len() > MOST_NAMED {
        unseen.push(format!("{} more files were skipped.", skipped.len() - MOST_NAMED));
    }
    if report.servers.iter().any(|it| it.state == ServerState::Live && !it.regions_exact) {
        unseen.push("The logs begin too late to tell where every region is.".into());
    }
    let problems = report.agent.iter().flat_map(|agent| &agent.problems);
    unseen.extend(problems.map(|problem| format!("The agent says: {problem}.")));
    unseen
}
