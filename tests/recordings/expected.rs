//! What the product must say about each scenario, live (`tests/system`) or recorded (`tests/cli`).

use anyhow::{Context, ensure};
use regionwatch_engine::report::{Report, ServerState, Verdict};

pub struct Expected {
    /// The folder under `tests/recordings`.
    pub scenario: &'static str,
    /// The one incident, or none at all.
    pub fault: Option<Fault>,
    pub verdicts: &'static [Verdict],
    pub dead: &'static [&'static str],
}

pub struct Fault {
    /// None where the logs name no server.
    pub host: Option<&'static str>,
    /// The root cause is one of these.
    pub causes: &'static [&'static str],
    /// Each is in the incident, and is a finding on the host.
    pub families: &'static [&'static str],
}

const fn on_rs2(
    scenario: &'static str,
    causes: &'static [&'static str],
    families: &'static [&'static str],
) -> Expected {
    Expected { scenario, fault: Some(Fault { host: Some("rs2"), causes, families }), ..HEALTHY }
}

pub const HEALTHY: Expected =
    Expected { scenario: "healthy", fault: None, verdicts: &[Verdict::Balanced], dead: &[] };
pub const ROLLING_RESTART: Expected = Expected { scenario: "rolling-restart", ..HEALTHY };
pub const RESHAPING: Expected = Expected { scenario: "reshaping", ..HEALTHY };
/// With the balancer switched off, skew may be deliberate: it gets a plan and no incident.
pub const IMBALANCE: Expected =
    Expected { scenario: "imbalance", verdicts: &[Verdict::MoveRegions], ..HEALTHY };
pub const LEASE: Expected = on_rs2("lease", &["scanner-lease"], &["scanner-lease"]);
pub const DEADLOCK: Expected = on_rs2("deadlock", &["deadlock"], &["deadlock"]);
pub const BLOCKED_WRITES: Expected =
    on_rs2("blocked-writes", &["write-pressure", "hotspot"], &["write-pressure"]);
pub const COMPACTION_BACKLOG: Expected =
    on_rs2("compaction-backlog", &["compaction-backlog"], &["compaction-backlog"]);
pub const PAUSE: Expected = Expected {
    dead: &["rs2"],
    ..on_rs2("pause", &["jvm-pause"], &["jvm-pause", "zookeeper", "server-down"])
};
pub const OUT_OF_MEMORY: Expected = Expected {
    dead: &["rs2"],
    ..on_rs2("out-of-memory", &["out-of-memory"], &["out-of-memory", "server-down"])
};
pub const TASK_TIMEOUT: Expected = Expected {
    scenario: "task-timeout",
    fault: Some(Fault { host: None, causes: &["task-timeout"], families: &["task-timeout"] }),
    verdicts: &[Verdict::Unknown],
    dead: &[],
};
pub const PILE_UP: Expected = Expected {
    scenario: "pile-up",
    fault: Some(Fault {
        host: Some("rs3"),
        causes: &["jvm-pause"],
        families: &["jvm-pause", "zookeeper", "server-down"],
    }),
    verdicts: &[Verdict::RunBalancer, Verdict::MoveRegions],
    dead: &["rs3"],
};

impl Expected {
    pub fn check(&self, report: &Report) -> anyhow::Result<()> {
        self.check_parts(report).with_context(|| format!("{}: {}", self.scenario, summary(report)))
    }

    fn check_parts(&self, report: &Report) -> anyhow::Result<()> {
        match &self.fault {
            Some(fault) => fault.check(report)?,
            None => ensure!(report.incidents.is_empty(), "a false alarm"),
        }
        let dead = report.servers.iter().filter(|server| server.state == ServerState::Dead);
        let dead: Vec<_> = dead.map(|server| host_of(&server.name)).collect();
        ensure!(dead == self.dead, "the dead are {dead:?}, not {:?}", self.dead);
        ensure!(self.verdicts.contains(&report.balance.verdict), "wanted {:?}", self.verdicts);
        Ok(())
    }
}

impl Fault {
    fn check(&self, report: &Report) -> anyhow::Result<()> {
        ensure!(report.incidents.len() == 1, "wanted one incident");
        let incident = &report.incidents[0];
        ensure!(
            self.causes.contains(&&*incident.root_cause),
            "wanted a cause in {:?}",
            self.causes
        );
        if let Some(host) = self.host {
            let first = incident.servers.first().map(|server| host_of(server));
            ensure!(first == Some(host) && incident.title.contains(host), "wanted it on {host}");
        }
        for family in self.families {
            ensure!(incident.families.iter().any(|f| f == family), "no {family} in the incident");
            let mut findings = report.findings.iter().filter(|finding| finding.family == *family);
            ensure!(
                findings
                    .any(|f| self.host.is_none() || f.server.as_deref().map(host_of) == self.host),
                "no finding of {family} on {:?}",
                self.host
            );
        }
        Ok(())
    }
}

/// `rs1` of `rs1.example.com,16020,1700000000000`.
pub fn host_of(server: &str) -> &str {
    server.split(['.', ',']).next().unwrap_or(server)
}

/// The name and region count of each live server, in order of name.
pub fn counts(report: &Report) -> Vec<(String, usize)> {
    let live = report.servers.iter().filter(|server| server.state == ServerState::Live);
    let mut counts: Vec<_> = live.map(|s| (s.name.clone(), s.regions as usize)).collect();
    counts.sort();
    counts
}

fn summary(report: &Report) -> String {
    let mut lines = vec![format!("{:?}, {:?}", report.balance.verdict, report.balance.reasons)];
    for i in &report.incidents {
        lines.push(format!(
            "incident {:?}: {} {:?} {:?}",
            i.title, i.root_cause, i.families, i.servers
        ));
    }
    for f in &report.findings {
        lines
            .push(format!("finding {} ({}) x{} on {:?}", f.signature, f.family, f.count, f.server));
    }
    lines.extend(report.servers.iter().map(|s| format!("{} {:?} {}", s.name, s.state, s.regions)));
    lines.join("\n  ")
}
