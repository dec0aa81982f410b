//! The binary under test, running beside a cluster.

use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use regionwatch_engine::report::Report;

use super::process::Process;
use super::site::Site;
use super::{eventually, output_of};

const CONFIG: &str = "regionwatch.toml";
/// The agent is allowed a few polls of the cluster, on a busy machine, to see a fault.
const TIME_TO_NOTICE: Duration = Duration::from_secs(240);

pub struct Agent {
    process: Process,
    status: Command,
}

impl Agent {
    /// `hbase` is the body of the configuration's `[hbase]` section.
    pub fn start(site: &Site, hbase: &str) -> Agent {
        let config = format!(
            "state_dir = {:?}\n[logs]\npaths = [{:?}]\ntimezone = 'UTC'\n\
             [host]\nenabled = false\n[hbase]\n{hbase}\n",
            site.path("state"),
            site.path("logs"),
        );
        fs::write(site.path(CONFIG), config).unwrap();
        let errors = File::create(site.path("agent.err")).unwrap();
        Agent {
            process: Process::spawn(regionwatch(site, &["run", "--config", CONFIG]).stderr(errors)),
            status: regionwatch(site, &["status", "--json", "--config", CONFIG]),
        }
    }

    /// Waits for a report that passes `check`.
    pub fn wait_for(&mut self, check: impl Fn(&Report) -> anyhow::Result<()>) -> Report {
        eventually(TIME_TO_NOTICE, || {
            assert!(self.process.is_running(), "the agent exited; see agent.err");
            let output = self.status.output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let report = serde_json::from_slice(&output.stdout).unwrap();
            check(&report).map(|()| report)
        })
    }
}

/// What the running agent would have a person type into `hbase shell`.
pub fn balance_script(site: &Site) -> String {
    output_of(&mut regionwatch(site, &["balance", "--script", "--config", CONFIG]))
}

/// How to open the dashboard on the running agent.
pub fn dashboard_command(site: &Site) -> String {
    format!("{} top --config {}", crate::support::binary(), site.path(CONFIG).display())
}

/// The report of a command that does without the agent.
pub fn report_of(site: &Site, args: &[&str]) -> Report {
    serde_json::from_str(&output_of(regionwatch(site, args).arg("--json"))).unwrap()
}

fn regionwatch(site: &Site, args: &[&str]) -> Command {
    let mut command = site.command("app1", crate::support::binary());
    command.args(args);
    command
}
