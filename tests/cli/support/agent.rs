//! A real agent in a sandbox. It watches `logs/`, and is killed when it is dropped.

use std::fs::File;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::{Outcome, Sandbox, wait_for};

pub const CONFIG: &str = "regionwatch.toml";
pub const RS_LOG: &str = "logs/hbase-hbase-regionserver-rs1.example.com.log";
pub const READ_TOKEN: &str = "read-0123456789abcdef";
pub const WRITE_TOKEN: &str = "write-0123456789abcdef";

/// A log line with the present time.
pub fn line(level: &str, message: &str) -> String {
    let stamp = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S,%3f").to_string();
    format!("{stamp} {level:5} [main] regionserver.HRegionServer: {message}\n")
}

/// Records that each count once in the family `scanner-lease`.
pub fn expiries(count: u64) -> String {
    (0..count).map(|n| line("INFO", &format!("Scanner {n} lease expired"))).collect()
}

/// A pause that is a critical incident by itself.
pub fn long_pause() -> String {
    line(
        "WARN",
        "We slept 48211ms instead of 3000ms, this is likely due to a long garbage collecting pause",
    )
}

/// The records that a report counts in a family.
pub fn count_of(report: &Value, family: &str) -> u64 {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|it| it["family"] == family).map(|it| it["count"].as_u64().unwrap()).sum()
}

/// The open incident that a signature is part of.
pub fn open_incident<'a>(report: &'a Value, signature: &str) -> Option<&'a Value> {
    report["incidents"].as_array().unwrap().iter().find(|incident| {
        let mut steps = incident["timeline"].as_array().unwrap().iter();
        incident["state"] == "open" && steps.any(|step| step["signature"] == signature)
    })
}

impl Sandbox {
    /// Writes the agent's configuration: `more` (keys, then sections), and what every test needs.
    pub fn configure(&self, more: &str) {
        let unless_given =
            |key: &str, text: &'static str| if more.contains(key) { "" } else { text };
        let state = unless_given("state_dir", "state_dir = 'state'\n");
        let logs = unless_given("[logs]", "[logs]\npaths = ['logs']\n");
        let host = unless_given("[host]", "[host]\nenabled = false\n");
        self.write(CONFIG, format!("{state}{more}\n{logs}{host}"));
        std::fs::create_dir_all(self.path("logs")).unwrap();
    }

    /// Writes `read.token` and `write.token`, and gives a listener on a free port that uses them.
    pub fn http_section(&self) -> String {
        self.write("read.token", format!("{READ_TOKEN}\n"));
        self.write("write.token", format!("{WRITE_TOKEN}\n"));
        let tokens = "read_token_file = 'read.token'\nwrite_token_file = 'write.token'";
        format!("[http]\nlisten = '127.0.0.1:0'\n{tokens}\n")
    }

    /// Runs a command with that configuration.
    pub fn ask(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.command(args).args(["--config", CONFIG]))
    }

    /// Starts an agent as last configured, and waits until it answers.
    pub fn start(&self) -> Agent<'_> {
        self.start_with(self.command(&["run", "--config", CONFIG]))
    }

    pub fn start_with(&self, command: Command) -> Agent<'_> {
        let mut agent = self.spawn(command);
        wait_for("the agent to start", || {
            assert_eq!(agent.child.try_wait().unwrap(), None, "{}", agent.stderr());
            agent.stderr().contains("is running").then_some(())
        });
        agent
    }

    /// Does not wait.
    pub fn spawn(&self, mut command: Command) -> Agent<'_> {
        if !self.path(CONFIG).exists() {
            self.configure("");
        }
        command.stderr(File::create(self.path("agent.stderr")).unwrap());
        Agent { sandbox: self, child: command.spawn().unwrap() }
    }
}

pub struct Agent<'a> {
    sandbox: &'a Sandbox,
    child: Child,
}

impl Agent<'_> {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.sandbox.path("agent.stderr")).unwrap()
    }

    /// Where its HTTP listener last said it is.
    pub fn address(&self) -> String {
        let stderr = self.stderr();
        stderr.rsplit_once("listening on ").unwrap().1.lines().next().unwrap().to_owned()
    }

    pub fn report(&self) -> Value {
        self.sandbox.ask(&["status", "--json"]).json()
    }

    /// The first report for which `holds` is true.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.report()).filter(&holds))
    }

    /// Waits until all is read and the family has at least `count` records, and wants no more.
    #[track_caller]
    pub fn expect_count(&self, family: &str, count: u64) {
        let report = self.wait_until(&format!("{count} of {family}"), |report| {
            count_of(report, family) >= count && report["agent"]["lag_bytes"] == 0
        });
        assert_eq!(count_of(&report, family), count);
    }

    /// Waits for an open incident with this signature in it.
    #[track_caller]
    pub fn expect_incident(&self, signature: &str) -> Value {
        wait_for(signature, || open_incident(&self.report(), signature).cloned())
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// SIGTERM, after which it must exit cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::SIGTERM);
        let status = wait_for("the agent to stop", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(0), "{}", self.stderr());
    }

    /// SIGKILL.
    pub fn crash(self) {}
}

impl Drop for Agent<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
