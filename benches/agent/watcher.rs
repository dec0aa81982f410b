//! The agent or mtail, at work on a folder of logs, and what it costs.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regionwatch_engine::report::Report;
use regionwatch_service::client::Client;
use tempfile::TempDir;

pub const LOGS: usize = 20;
pub const MINUTE: Duration = Duration::from_secs(60);
const MIB: f64 = 1024.0 * 1024.0;

pub fn binary() -> OsString {
    std::env::var_os("REGIONWATCH").unwrap_or(env!("CARGO_BIN_EXE_regionwatch").into())
}

pub fn with_logs_folder() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    fs::create_dir(folder.path().join("logs"))?;
    Ok(folder)
}

#[derive(Clone, Copy, Debug)]
pub enum Tool {
    Regionwatch,
    Mtail,
}

/// A tool at work on a folder of logs.
pub struct Watcher {
    pub tool: Tool,
    folder: TempDir,
    child: Child,
}

pub fn stamp() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S,%3f").to_string()
}

pub fn log_name(index: usize) -> String {
    format!("logs/hbase-hbase-regionserver-rs{index}.example.com.log")
}

impl Watcher {
    /// Over `LOGS` quiet logs. `more` is added to the agent's configuration.
    pub fn start(tool: Tool, more: &str) -> Result<Watcher> {
        let folder = with_logs_folder()?;
        let ordinary = format!("{} INFO  [main] hfile.LruBlockCache: totalSize=1.2 GB\n", stamp());
        for index in 0..LOGS {
            fs::write(folder.path().join(log_name(index)), ordinary.repeat(5000))?;
        }
        let watcher = Watcher::spawn(tool, folder, more, binary())?;
        sleep(Duration::from_secs(5));
        ensure!(watcher.count()? == 0);
        Ok(watcher)
    }

    pub fn spawn(tool: Tool, folder: TempDir, more: &str, binary: OsString) -> Result<Watcher> {
        let path = |name: &str| folder.path().join(name);
        let mut command;
        match tool {
            Tool::Regionwatch => {
                fs::write(
                    path("rw.toml"),
                    format!("state_dir = 'state'\nlogs.paths = ['logs']\n{more}"),
                )?;
                command = Command::new(std::path::absolute(binary)?);
                command.args(["run", "--config", "rw.toml"]);
            }
            Tool::Mtail => {
                let program =
                    "counter expiries\n/Scanner -?\\d+ lease expired/ {\n expiries++\n}\n";
                fs::write(path("lease.mtail"), program)?;
                command = Command::new("mtail");
                command.args(["-progs", "lease.mtail", "-logs", "logs/*.log", "-logtostderr"]);
                command.args(["-unix_socket", "mtail.sock"]);
            }
        }
        command.current_dir(folder.path()).env("TZ", "UTC").stderr(Stdio::null());
        let child = command.spawn().with_context(|| format!("cannot start {tool:?}"))?;
        Ok(Watcher { tool, folder, child })
    }

    pub fn report(&self) -> Result<Report> {
        Client::Local(self.path("state")).report()
    }

    /// What it has passed to `write`.
    pub fn bytes_written(&self) -> Result<f64> {
        let figures = fs::read_to_string(format!("/proc/{}/io", self.child.id()))?;
        let value = figures.lines().find_map(|line| line.strip_prefix("wchar: "));
        Ok(value.context("no such figure")?.parse()?)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self, index: usize) -> Result<File> {
        Ok(OpenOptions::new().create(true).append(true).open(self.path(&log_name(index)))?)
    }

    /// Asks for the whole report, or all of the metrics.
    pub fn count(&self) -> Result<u64> {
        if let Tool::Regionwatch = self.tool {
            let findings = self.report()?.findings;
            return Ok(findings
                .iter()
                .filter(|it| it.family == "scanner-lease")
                .map(|it| it.count)
                .sum());
        }
        let mut stream = UnixStream::connect(self.path("mtail.sock"))?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        let mut metrics = String::new();
        stream.read_to_string(&mut metrics)?;
        let line = metrics.lines().find(|line| line.starts_with("expiries"));
        let value =
            line.and_then(|line| line.rsplit(' ').next()).context("mtail has no counter")?;
        Ok(value.parse::<f64>()? as u64)
    }

    /// Of all its threads, to the nanosecond.
    pub fn cpu(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let figures = fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            nanoseconds += figures.split(' ').next().and_then(|it| it.parse().ok()).unwrap_or(0);
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    pub fn memory_mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(value.context("no such figure")?.parse::<f64>()? / 1024.0)
    }

    pub fn store_mib(&self) -> f64 {
        let files = fs::read_dir(self.path("state")).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>() as f64
            / MIB
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn share(cpu: Duration, of: Duration) -> f64 {
    100.0 * cpu.as_secs_f64() / of.as_secs_f64()
}

pub fn idle(watcher: &Watcher) -> Result<String> {
    let before = watcher.cpu()?;
    sleep(MINUTE);
    let cpu = share(watcher.cpu()?.saturating_sub(before), MINUTE);
    Ok(format!("{:.1} MiB resident, {cpu:.3}% of a core", watcher.memory_mib("VmRSS")?))
}
