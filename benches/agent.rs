//! The running agent beside mtail: idle, in a storm, and from a write to its report.
//!
//!     cargo bench --bench agent [-- idle storm latency stack]
//!
//! The agent runs its whole catalogue with default settings. mtail counts one pattern.
//! `REGIONWATCH` names another binary to measure.

#[allow(dead_code, reason = "only the tests kill and freeze daemons")]
#[path = "../tests/cli/support/stack.rs"]
mod stand_ins;

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use regionwatch_service::client::Client;
use serde_json::json;
use stand_ins::Daemon;

const LOGS: usize = 20;
const MINUTE: Duration = Duration::from_secs(60);
const STORM_RATE: u64 = 100_000;
const ROTATE_AT: u64 = 256 << 20;
const LATENCY_SAMPLES: usize = 300;
const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy, Debug)]
enum Tool {
    Regionwatch,
    Mtail,
}

/// A tool at work on a folder of logs.
struct Watcher {
    tool: Tool,
    folder: tempfile::TempDir,
    child: Child,
}

fn stamp() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S,%3f").to_string()
}

fn expiry(stamp: &str, number: u64) -> String {
    let region = number % 200;
    format!(
        "{stamp} INFO  [leaseChecker] regionserver.RSRpcServices: Scanner {number} lease expired \
         on region orders,k{region},1700000000000.{region:032x}.\n"
    )
}

fn log_name(index: usize) -> String {
    format!("logs/hbase-hbase-regionserver-rs{index}.example.com.log")
}

impl Watcher {
    /// `more` is added to the agent's configuration.
    fn start(tool: Tool, more: &str) -> Result<Watcher> {
        let folder = tempfile::tempdir()?;
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path("logs"))?;
        let ordinary = format!("{} INFO  [main] hfile.LruBlockCache: totalSize=1.2 GB\n", stamp());
        for index in 0..LOGS {
            fs::write(path(&log_name(index)), ordinary.repeat(5000))?;
        }
        let mut command;
        match tool {
            Tool::Regionwatch => {
                fs::write(
                    path("rw.toml"),
                    format!("state_dir = 'state'\nlogs.paths = ['logs']\n{more}"),
                )?;
                let binary = std::env::var_os("REGIONWATCH");
                let binary = binary.unwrap_or(env!("CARGO_BIN_EXE_regionwatch").into());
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
        let watcher = Watcher { tool, folder, child };
        sleep(Duration::from_secs(5));
        ensure!(watcher.count()? == 0);
        Ok(watcher)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn log(&self, index: usize) -> Result<File> {
        Ok(OpenOptions::new().create(true).append(true).open(self.path(&log_name(index)))?)
    }

    /// Asks for the whole report, or all of the metrics.
    fn count(&self) -> Result<u64> {
        if let Tool::Regionwatch = self.tool {
            let findings = Client::Local(self.path("state")).report()?.findings;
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
    fn cpu(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let figures = fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            nanoseconds += figures.split(' ').next().and_then(|it| it.parse().ok()).unwrap_or(0);
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    fn memory_mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(value.context("no such figure")?.parse::<f64>()? / 1024.0)
    }

    fn store_mib(&self) -> f64 {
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

fn share(cpu: Duration, of: Duration) -> f64 {
    100.0 * cpu.as_secs_f64() / of.as_secs_f64()
}

fn idle(watcher: &Watcher) -> Result<String> {
    let before = watcher.cpu()?;
    sleep(MINUTE);
    let cpu = share(watcher.cpu()?.saturating_sub(before), MINUTE);
    Ok(format!("{:.1} MiB resident, {cpu:.3}% of a core", watcher.memory_mib("VmRSS")?))
}

/// Writes in bursts of a hundredth of a second, and rotates as HBase does.
fn storm(watcher: &Watcher) -> Result<String> {
    let (total, burst) = (STORM_RATE * MINUTE.as_secs(), STORM_RATE / 100);
    let (mut log, mut rotations, mut early_store) = (watcher.log(0)?, 0, 0.0);
    let (began, cpu_before) = (Instant::now(), watcher.cpu()?);
    for first in (0..total).step_by(burst as usize) {
        sleep(
            Duration::from_micros(first * 1_000_000 / STORM_RATE).saturating_sub(began.elapsed()),
        );
        let stamp = stamp();
        let records: String = (first..first + burst).map(|number| expiry(&stamp, number)).collect();
        log.write_all(records.as_bytes())?;
        if log.metadata()?.len() >= ROTATE_AT {
            rotations += 1;
            fs::rename(
                watcher.path(&log_name(0)),
                watcher.path(&format!("{}.{rotations}", log_name(0))),
            )?;
            log = watcher.log(0)?;
        }
        if first == total / 4 {
            early_store = watcher.store_mib();
        }
    }
    let ended = Instant::now();
    let (mut counted, mut last_progress) = (watcher.count()?, Instant::now());
    while counted < total && last_progress.elapsed() < MINUTE / 6 && ended.elapsed() < MINUTE {
        sleep(Duration::from_millis(20));
        let now_counted = watcher.count()?;
        if now_counted > counted {
            (counted, last_progress) = (now_counted, Instant::now());
        }
    }
    let cpu = share(watcher.cpu()?.saturating_sub(cpu_before), last_progress - began);
    let store = match watcher.tool {
        Tool::Regionwatch => format!(
            ", store {early_store:.2} MiB at 15 s and {:.2} MiB at the end",
            watcher.store_mib()
        ),
        Tool::Mtail => String::new(),
    };
    Ok(format!(
        "{counted} of {total} counted, written in {:.1?} and done {:.2?} later, {cpu:.0}% of a core, peak {:.1} MiB{store}",
        ended - began,
        last_progress - ended,
        watcher.memory_mib("VmHWM")?,
    ))
}

fn latency(watcher: &Watcher) -> Result<String> {
    let mut times = Vec::new();
    for sample in 0..LATENCY_SAMPLES {
        // Uneven pauses, so that writes fall anywhere between two polls.
        sleep(Duration::from_millis(sample as u64 * 37 % 250));
        watcher.log(sample % LOGS)?.write_all(expiry(&stamp(), sample as u64).as_bytes())?;
        let written = Instant::now();
        while watcher.count()? <= sample as u64 {
            ensure!(written.elapsed() < MINUTE, "a line never showed");
            sleep(Duration::from_millis(5));
        }
        times.push(written.elapsed());
    }
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    Ok(format!("median {:.0?}, 99th percentile {:.0?}, worst {:.0?}", at(50), at(99), at(100)))
}

fn bean(path: &str, mut bean: serde_json::Value) -> Option<String> {
    bean["name"] = path.split_once("qry=")?.1.into();
    Some(json!({"beans": [bean]}).to_string())
}

/// A master, a NameNode, and 499 each of DataNodes and of region servers with 100 regions and a quiet log.
fn stack() -> Result<String> {
    let served = tempfile::tempdir()?;
    let (mut servers, mut datanodes) = (Vec::new(), serde_json::Map::new());
    for number in 2..501 {
        let (host, name) = (number, std::sync::Arc::new(std::sync::OnceLock::new()));
        let (folder, own) = (served.path().join(number.to_string()), name.clone());
        let server = Daemon::start(host, folder.clone(), move |path| {
            let mut figures = json!({"tag.serverName": own.get()});
            for region in (0..100).filter(|_| path.ends_with("sub=Regions")) {
                for metric in
                    ["storeCount", "readRequestCount", "writeRequestCount", "storeFileSize"]
                {
                    figures[format!(
                        "Namespace_default_table_t_region_{number:016x}{region:016x}_metric_{metric}"
                    )] = json!(1);
                }
            }
            bean(path, figures)
        });
        fs::create_dir(&folder)?;
        let log = format!("hbase-hbase-regionserver-{}.log", server.address().ip());
        fs::write(folder.join(log), format!("{} INFO  [main] a.B: All is well\n", stamp()))?;
        servers.push(name.get_or_init(|| server.server_name()).clone());
        let datanode = Daemon::start(host, folder, |path| bean(path, json!({}))).address();
        datanodes
            .insert(format!("{}:9866", datanode.ip()), json!({"infoAddr": datanode.to_string()}));
    }
    let (live, nodes) = (servers.join(";"), json!(datanodes).to_string());
    let namenode = Daemon::start(600, served.path().into(), move |path| {
        bean(path, json!({"State": "active", "LiveNodes": nodes}))
    });
    let master = Daemon::start(601, served.path().into(), move |path| {
        bean(path, json!({"tag.isActiveMaster": "true", "tag.liveRegionServers": live}))
    });
    let (master, namenode) = (master.address(), namenode.address());
    let config = format!(
        "[hbase]\nmasters = ['{master}']\npull_logs = true\ndaemons.namenode = ['{namenode}']"
    );
    let watcher = Watcher::start(Tool::Regionwatch, &config)?;
    sleep(MINUTE / 4);
    let cost = idle(&watcher)?;
    let report = Client::Local(watcher.path("state")).report()?;
    let live =
        report.processes.iter().filter(|it| it.polled && it.state.as_str() == "live").count();
    let regions: u64 = report.servers.iter().map(|server| server.regions).sum();
    Ok(format!("{live} daemons, {regions} regions, {} logs: {cost}", report.input.files))
}

type Measure = fn(&Watcher) -> Result<String>;

fn main() -> Result<()> {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, measure) in [("idle", idle as Measure), ("storm", storm), ("latency", latency)] {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            for tool in [Tool::Regionwatch, Tool::Mtail] {
                println!(
                    "{name:8}{:12}{}",
                    format!("{tool:?}"),
                    measure(&Watcher::start(tool, "")?)?
                );
            }
        }
    }
    if chosen.is_empty() || chosen.iter().any(|word| word == "stack") {
        println!("stack   {}", stack()?);
    }
    Ok(())
}
