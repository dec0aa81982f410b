//! Watches one run from the client's host: two new agents, and a sampler of each daemon's metrics.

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
/// With only a URL, a daemon whose loss does no harm at once is given two minutes.
const GRACE_WHILE_DOWN: Duration = Duration::from_secs(100);
const ASK_EVERY: Duration = Duration::from_secs(1);

pub struct Observer {
    agents: [Agent; 2],
    sampler: Repeating<()>,
}

struct Agent {
    name: &'static str,
    process: Process,
    since: Timestamp,
    first_incident: Repeating<Timestamp>,
}

/// What an agent made of a run.
pub struct Observed {
    pub incidents: Vec<Value>,
    /// When it first listed one. Mail would follow after `group_wait`.
    pub first_incident: Option<Timestamp>,
    /// Its last report, as JSON.
    pub report: Vec<u8>,
}

impl Observer {
    pub fn start(site: &Site, since: Timestamp) -> Observer {
        for folder in ["local", "remote", "jmx"].map(|name| site.path(name)) {
            if folder.exists() {
                fs::remove_dir_all(folder).unwrap();
            }
        }
        let masters = site.shape.with_role(MASTER).into_iter();
        let masters: Vec<_> =
            masters.map(|m| format!("http://{}:16010", host_name(m.host))).collect();
        let local = format!("logs.paths = [{:?}]\nhbase.masters = {masters:?}", site.path("logs"));
        let remote =
            format!("logs.paths = []\nhbase.pull_logs = true\nhbase.masters = {:?}", &masters[..1]);
        let agents = [
            Agent::start(site, "local", &local, since),
            Agent::start(site, "remote", &remote, since),
        ];
        let mut sample = sampler(site);
        let sampler = Repeating::start(SAMPLE_EVERY, move || {
            // It fails for a daemon that does not answer, which then has no file.
            sample.output().unwrap();
            None
        });
        Observer { agents, sampler }
    }

    /// Gives an agent that has listed no incident yet some more time.
    pub fn wait_for_incident(&self, is_a_daemon_down: bool) {
        let deadline = Instant::now() + if is_a_daemon_down { GRACE_WHILE_DOWN } else { GRACE };
        let is_waiting = || self.agents.iter().any(|it| !it.first_incident.thread.is_finished());
        while is_waiting() && Instant::now() < deadline {
            std::thread::sleep(ASK_EVERY);
        }
    }

    /// What the agent that reads the files saw, and the one that was given only the first master's URL.
    pub fn finish(self, site: &Site) -> [Observed; 2] {
        self.sampler.stop();
        self.agents.map(|agent| agent.finish(site))
    }
}

impl Agent {
    fn start(site: &Site, name: &'static str, inputs: &str, since: Timestamp) -> Agent {
        let state = site.path(name);
        let config = format!(
            "state_dir = {state:?}\nlogs.timezone = 'UTC'\nhost.enabled = false\n{inputs}\n"
        );
        fs::write(state.with_extension("toml"), config).unwrap();
        let errors = File::create(state.with_extension("err")).unwrap();
        let process = Process::spawn(regionwatch(site, name, &["run"]).stderr(errors));
        let mut status = regionwatch(site, name, &["status", "--json"]);
        let first_incident = Repeating::start(ASK_EVERY, move || {
            incidents(&mut status, since).is_ok_and(|all| !all.is_empty()).then(Timestamp::now)
        });
        Agent { name, process, since, first_incident }
    }

    fn finish(mut self, site: &Site) -> Observed {
        assert!(self.process.is_running(), "an agent exited; see {}.err", self.name);
        let first_incident = self.first_incident.stop();
        let mut status = regionwatch(site, self.name, &["status", "--json"]);
        let incidents = eventually(PATIENCE, || incidents(&mut status, self.since));
        Observed { incidents, first_incident, report: status.output().unwrap().stdout }
    }
}

fn regionwatch(site: &Site, agent: &str, args: &[&str]) -> Command {
    let mut command = site.network.command(CLIENT_HOST, crate::support::binary());
    command.args(args).arg("--config").arg(site.path(agent).with_extension("toml"));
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
