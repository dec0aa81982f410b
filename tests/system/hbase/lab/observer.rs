//! Watches one run from the client's host: a new agent, and a sampler of each daemon's metrics.

use std::fs::{self, File};
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::daemons::PATIENCE;
use super::role::MASTER;
use super::shape::CLIENT_HOST;
use super::site::Site;
use crate::hbase::eventually;
use crate::hbase::process::Process;
use crate::hbase::site::host_name;

const SAMPLE_EVERY: Duration = Duration::from_secs(15);
const GRACE: Duration = Duration::from_secs(15);
const ASK_EVERY: Duration = Duration::from_secs(1);

pub struct Observer {
    agent: Process,
    since: Timestamp,
    sampler: Repeating<()>,
    first_incident: Repeating<Timestamp>,
}

/// What the agent made of a run.
pub struct Observed {
    pub incidents: Vec<Value>,
    /// When it first listed one. Mail would follow after `group_wait`.
    pub first_incident: Option<Timestamp>,
}

impl Observer {
    pub fn start(site: &Site, since: Timestamp) -> Observer {
        for folder in ["state", "jmx"].map(|name| site.path(name)) {
            if folder.exists() {
                fs::remove_dir_all(folder).unwrap();
            }
        }
        let masters = site.shape.with_role(MASTER).into_iter();
        let masters: Vec<_> =
            masters.map(|m| format!("http://{}:16010", host_name(m.host))).collect();
        let config = format!(
            "state_dir = {:?}\n[logs]\npaths = [{:?}]\ntimezone = 'UTC'\n\
             [host]\nenabled = false\n[hbase]\nmasters = {masters:?}\n",
            site.path("state"),
            site.path("logs"),
        );
        fs::write(site.path("regionwatch.toml"), config).unwrap();
        let errors = File::create(site.path("agent.err")).unwrap();
        let agent = Process::spawn(regionwatch(site, &["run"]).stderr(errors));

        let mut status = regionwatch(site, &["status", "--json"]);
        let first_incident = Repeating::start(ASK_EVERY, move || {
            incidents(&mut status, since).is_ok_and(|all| !all.is_empty()).then(Timestamp::now)
        });
        let mut sample = sampler(site);
        let sampler = Repeating::start(SAMPLE_EVERY, move || {
            // It fails for a daemon that does not answer, which then has no file.
            sample.output().unwrap();
            None
        });
        Observer { agent, since, sampler, first_incident }
    }

    /// Gives an agent that has listed no incident yet some more time.
    pub fn wait_for_incident(&self) {
        let deadline = Instant::now() + GRACE;
        while !self.first_incident.thread.is_finished() && Instant::now() < deadline {
            std::thread::sleep(ASK_EVERY);
        }
    }

    pub fn finish(mut self, site: &Site) -> Observed {
        assert!(self.agent.is_running(), "the agent exited; see agent.err");
        let first_incident = self.first_incident.stop();
        let mut status = regionwatch(site, &["status", "--json"]);
        let incidents = eventually(PATIENCE, || incidents(&mut status, self.since));
        self.sampler.stop();
        Observed { incidents, first_incident }
    }
}

fn regionwatch(site: &Site, args: &[&str]) -> Command {
    let mut command = site.network.command(CLIENT_HOST, crate::support::binary());
    command.args(args).arg("--config").arg(site.path("regionwatch.toml"));
    command
}

/// Leaves out those whose evidence is all from before the run, as `scan --since` does.
fn incidents(status: &mut Command, since: Timestamp) -> anyhow::Result<Vec<Value>> {
    let mut report: Value = serde_json::from_slice(&status.output()?.stdout)?;
    let mut incidents: Vec<Value> = serde_json::from_value(report["incidents"].take())?;
    incidents.retain(|incident| {
        let last = incident["last_evidence"].as_str().and_then(|time| time.parse().ok());
        last.is_none_or(|last: Timestamp| last >= since)
    });
    Ok(incidents)
}

/// Saves each daemon's metrics as `jmx/ROLE-HOST/TIME.json`.
fn sampler(site: &Site) -> Command {
    let mut script = String::from(
        "time=$(date +%FT%H%M%S); exec curl --silent --fail --parallel --parallel-immediate \
         --max-time 5 --create-dirs --remove-on-error",
    );
    for daemon in site.shape.daemons() {
        if let Some(page) = daemon.role.metrics {
            let (role, host) = (daemon.role.name, daemon.host);
            let address = site.network.address(host);
            script += &format!(" -o ../../jmx/{role}-{host}/$time.json 'http://{address}:{page}'");
        }
    }
    let mut command = site.network.command(CLIENT_HOST, "sh");
    command.args(["-c", &script]);
    command
}

/// A thread that repeats a step until that gives something, or until it is stopped or dropped.
struct Repeating<T> {
    running: Sender<()>,
    thread: JoinHandle<Option<T>>,
}

impl<T: Send + 'static> Repeating<T> {
    fn start(period: Duration, mut step: impl FnMut() -> Option<T> + Send + 'static) -> Self {
        let (running, stopped) = channel();
        let thread = std::thread::spawn(move || {
            loop {
                let began = Instant::now();
                let found = step();
                let rest = period.saturating_sub(began.elapsed());
                if found.is_some() || stopped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                    return found;
                }
            }
        });
        Repeating { running, thread }
    }

    fn stop(self) -> Option<T> {
        drop(self.running);
        self.thread.join().unwrap()
    }
}
