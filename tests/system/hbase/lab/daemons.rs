//! Starts, signals and stops the daemons of a site.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use regex::bytes::Regex;

use super::logs;
use super::role::*;
use super::shape::Shape;
use super::site::{Flaw, Site};
use crate::hbase::eventually;
use crate::hbase::process::Process;

/// How long a daemon may take to start or stop, and a cluster to recover.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Each stage needs those before it. The daemons of one stage may need each other.
const STAGES: [&[&Role]; 4] = [
    &[ZOOKEEPER, JOURNALNODE],
    &[NAMENODE, ZKFC, DATANODE],
    &[MASTER, REGIONSERVER],
    &[RESOURCEMANAGER, NODEMANAGER],
];

struct Started {
    process: Process,
    /// Where its records begin in its log.
    offset: usize,
}

pub struct Daemons {
    // Fields drop in this order: the processes end before their folder goes.
    started: BTreeMap<String, Started>,
    pub site: Site,
}

impl Daemons {
    /// Formats and starts a new cluster.
    pub fn install(shape: Shape) -> Daemons {
        let mut daemons = Daemons { started: BTreeMap::new(), site: Site::new(shape) };
        let network = &daemons.site.network;
        for role in [ZOOKEEPER, JOURNALNODE, NAMENODE, DATANODE] {
            shape.with_role(role).iter().for_each(|daemon| network.add_disk(daemon.host));
        }
        for (id, zookeeper) in (1..).zip(shape.with_role(ZOOKEEPER)) {
            network.sh(zookeeper.host, &format!(r#"echo {id} > "$DATA/myid""#));
        }
        daemons.start_stage(STAGES[0]);
        let site = &daemons.site;
        site.hdfs("nn1", "server.namenode.NameNode", &["-format", "-force", "-nonInteractive"]);
        if shape == Shape::Full {
            site.network.sh("nn1", r#"cp -a "$DATA/name" ../nn2/"#);
            site.network.sh("nn2", r#"mv name "$DATA""#);
            site.hdfs("nn1", "tools.DFSZKFailoverController", &["-formatZK", "-force"]);
        }
        daemons.start_missing();
        daemons
    }

    /// Starts each daemon that is not running, and waits until it is ready.
    pub fn start_missing(&mut self) {
        STAGES.into_iter().for_each(|roles| self.start_stage(roles));
    }

    fn start_stage(&mut self, roles: &[&Role]) {
        let mut waiting = Vec::new();
        eventually(PATIENCE, || {
            for daemon in self.down().into_iter().filter(|daemon| roles.contains(&daemon.role)) {
                self.start(daemon, Flaw::default());
                waiting.push(daemon);
            }
            waiting.iter().try_for_each(|&daemon| self.check_ready(daemon))
        });
    }

    pub fn start(&mut self, daemon: Daemon, flaw: Flaw) {
        let offset = self.site.file(daemon, "log").metadata().map_or(0, |log| log.len() as usize);
        let process = Process::spawn(&mut self.site.daemon(daemon, flaw));
        self.started.insert(daemon.to_string(), Started { process, offset });
    }

    pub fn start_and_wait(&mut self, daemon: Daemon) {
        self.start(daemon, Flaw::default());
        eventually(PATIENCE, || self.check_ready(daemon));
    }

    pub fn check_ready(&self, daemon: Daemon) -> anyhow::Result<()> {
        let log = std::fs::read(self.site.file(daemon, "log"))?;
        let own = &log[self.started[&daemon.to_string()].offset..];
        ensure!(Regex::new(daemon.role.ready)?.is_match(own), "the {daemon} is not ready");
        Ok(())
    }

    /// As the stock scripts do: SIGTERM, which only HBase's notes in the log.
    pub fn stop(&mut self, daemon: Daemon) {
        if daemon.role.package == Package::HBase {
            self.note(daemon, &format!("Terminating {}", daemon.role.name));
        }
        self.signal(daemon, Signal::SIGTERM);
        assert!(self.exits_within(daemon, PATIENCE), "the {daemon} did not stop");
    }

    pub fn restart(&mut self, daemon: Daemon, flaw: Flaw) {
        self.stop(daemon);
        self.start(daemon, flaw);
    }

    /// Adds a script's line to the daemon's log.
    pub fn note(&self, daemon: Daemon, words: &str) {
        let date = jiff::Timestamp::now().strftime("%a %b %e %T UTC %Y");
        logs::append(&self.site.file(daemon, "log"), &format!("{date} {words}\n"));
    }

    pub fn kill(&mut self, daemon: Daemon) {
        self.signal(daemon, Signal::SIGKILL);
        assert!(self.exits_within(daemon, PATIENCE), "the {daemon} did not die");
    }

    /// Does nothing if the daemon has ended.
    pub fn signal(&mut self, daemon: Daemon, signal: Signal) {
        if let Some(pid) = self.pid(daemon) {
            killpg(Pid::from_raw(pid as i32), signal).unwrap();
        }
    }

    pub fn exits_within(&mut self, daemon: Daemon, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        while self.pid(daemon).is_some() && Instant::now() < deadline {
            sleep(Duration::from_millis(100));
        }
        self.pid(daemon).is_none()
    }

    /// None unless it is running.
    pub fn pid(&mut self, daemon: Daemon) -> Option<u32> {
        let process = &mut self.started.get_mut(&daemon.to_string())?.process;
        process.is_running().then(|| process.0.id())
    }

    pub fn down(&mut self) -> Vec<Daemon> {
        self.site.shape.daemons().into_iter().filter(|&daemon| self.pid(daemon).is_none()).collect()
    }

    /// The daemon of `role` that leads, or the only one.
    pub fn active(&self, role: &Role) -> Daemon {
        let all = self.site.shape.with_role(role);
        eventually(PATIENCE, || {
            let leads = |daemon: &&Daemon| all.len() == 1 || logs::is_active(&self.site, **daemon);
            let active: Vec<_> = all.iter().filter(leads).collect();
            ensure!(active.len() == 1, "{} of the {}s are active", active.len(), role.name);
            Ok(*active[0])
        })
    }

    pub fn standbys(&self, role: &Role) -> Vec<Daemon> {
        let active = self.active(role);
        self.site.shape.with_role(role).into_iter().filter(|&daemon| daemon != active).collect()
    }
}
