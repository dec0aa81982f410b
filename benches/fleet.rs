//! A fleet on one machine, around a real `nats-server`.
//!
//!     cargo bench --bench fleet [-- latency throughput]
//!
//! `latency` runs real edges and times a failure on each, from its log to the collector's status.
//! `throughput` plays simulated edges at the collector for a minute.
//! `REGIONWATCH` names another binary to measure, and `EDGES` and `RATE` (events a second) change
//! the sizes.

#[path = "../tests/system/fleet/broker.rs"]
mod broker;

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use broker::Broker;
use regex::bytes::Regex;
use regionwatch_engine::fleet::Heartbeat;
use regionwatch_engine::nic::{Interface, Sample};
use regionwatch_patterns::{Catalogue, End, ReadOptions, Reader};
use regionwatch_service::fleet::wire::{self, Batch};
use regionwatch_service::now;

const SECOND: Duration = Duration::from_secs(1);
const BETWEEN_FAILURES: Duration = Duration::from_millis(250);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const SECONDS_OF_LOAD: u64 = 60;
/// In a simulated edge's message, it stands for the edge's number.
const BLANK: &str = "98765";

/// An agent with default settings, but for the kernel log, which all would share.
struct Agent {
    folder: tempfile::TempDir,
    name: String,
    child: Child,
}

impl Agent {
    fn start(role: &str, name: String, broker: &Broker) -> Result<Agent> {
        let (folder, url) = (tempfile::tempdir()?, broker.url());
        let paths = if role == "edge" { "['logs']" } else { "[]" };
        let config = format!(
            "state_dir = 'state'\n[logs]\npaths = {paths}\n[host]\nkernel_log = 'off'\n\
             [fleet]\nrole = '{role}'\nnode = '{name}'\nservers = ['{url}']"
        );
        fs::write(folder.path().join("rw.toml"), config)?;
        fs::create_dir(folder.path().join("logs"))?;
        fs::write(folder.path().join(log_of(&name)), "")?;
        let binary = std::env::var_os("REGIONWATCH");
        let binary = binary.unwrap_or(env!("CARGO_BIN_EXE_regionwatch").into());
        let child = Command::new(std::path::absolute(binary)?)
            .args(["run", "--config", "rw.toml"])
            .current_dir(folder.path())
            .env("TZ", "UTC")
            .stderr(Stdio::null())
            .spawn()?;
        let agent = Agent { folder, name, child };
        wait_for("an agent", || agent.status().is_ok())?;
        Ok(agent)
    }

    fn log(&self, text: &str) -> Result<()> {
        let path = self.folder.path().join(log_of(&self.name));
        Ok(OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes())?)
    }

    /// The JSON that `status` is given.
    fn status(&self) -> Result<Vec<u8>> {
        let mut socket = UnixStream::connect(self.folder.path().join("state/regionwatch.sock"))?;
        socket.write_all(b"{\"ask\":\"report\"}\n")?;
        let mut answer = Vec::new();
        BufReader::with_capacity(1 << 20, socket).read_until(b'\n', &mut answer)?;
        Ok(answer)
    }

    /// What `pattern` captures in the status.
    fn numbers(&self, pattern: &Regex) -> Vec<u64> {
        let status = self.status().unwrap_or_default();
        let found = pattern.captures_iter(&status);
        found.filter_map(|found| str::from_utf8(&found[1]).ok()?.parse().ok()).collect()
    }

    fn wait_for_edges(&self, count: usize) -> Result<()> {
        let measured = Regex::new(r#""clock_offset_ms":(\d+)"#)?;
        wait_for("the edges", || self.numbers(&measured).len() >= count)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn log_of(host: &str) -> PathBuf {
    format!("logs/hbase-hbase-regionserver-{host}.log").into()
}

fn record(level: &str, text: &str) -> String {
    format!("{} {level} [main] {text}\n", jiff::Timestamp::now().strftime("%F %T,%3f"))
}

fn wait_for(what: &str, mut is_done: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !is_done() {
        ensure!(began.elapsed() < 120 * SECOND, "gave up waiting for {what}");
        sleep(BETWEEN_LOOKS);
    }
    Ok(())
}

fn sleep_until(time: Instant) {
    sleep(time.saturating_duration_since(Instant::now()));
}

fn size(name: &str, usual: u64) -> u64 {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(usual)
}

/// A process's processor time so far, in seconds, and its peak resident memory, in MiB.
fn usage(pid: u32) -> Result<(f64, f64)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let ticks = stat.split(' ').skip(13).take(2).filter_map(|field| field.parse::<f64>().ok());
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok((ticks.sum::<f64>() / 100.0, peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0))
}

/// Returns what prints the cost of a process from now on.
fn meter(what: &'static str, pid: u32) -> Result<impl FnOnce() -> Result<()>> {
    let (began, (before, _)) = (Instant::now(), usage(pid)?);
    Ok(move || {
        let (after, peak) = usage(pid)?;
        let share = 100.0 * (after - before) / began.elapsed().as_secs_f64();
        println!("  {what}: {share:.1}% of a core, at most {peak:.0} MiB");
        Ok(())
    })
}

fn latency() -> Result<()> {
    let (broker, count) = (Broker::single(""), size("EDGES", 218));
    let collector = Agent::start("collector", "c1.example.com".into(), &broker)?;
    let edges = (0..count).map(|n| Agent::start("edge", format!("rs{n}.example.com"), &broker));
    let edges: Vec<Agent> = edges.collect::<Result<_>>()?;
    collector.wait_for_edges(edges.len() + 1)?;
    let meters = [
        meter("the collector", collector.child.id())?,
        meter("an edge", edges[0].child.id())?,
        meter("the broker", broker.pid())?,
    ];

    // The length of a pause tells whose it is.
    let pauses = Regex::new(r"We slept 5(\d{5})ms")?;
    let (mut written, mut delays) = (BTreeMap::new(), Vec::new());
    let (began, mut looks) = (Instant::now(), 0);
    while delays.len() < edges.len() {
        ensure!(
            began.elapsed() < BETWEEN_FAILURES * count as u32 + 60 * SECOND,
            "a failure is missing"
        );
        let next = delays.len() + written.len();
        if next < edges.len() && began.elapsed() >= BETWEEN_FAILURES * next as u32 {
            written.insert(next as u64, Instant::now());
            edges[next].log(&record(
                "WARN",
                &format!("util.Sleeper: We slept 5{next:05}ms instead of 3000ms"),
            ))?;
        }
        // Meanwhile, every edge logs something ordinary about once a second.
        for edge in edges.iter().skip(looks % 20).step_by(20) {
            edge.log(&record("INFO", "hfile.LruBlockCache: totalSize=3 MB, freeSize=400 MB"))?;
        }
        let seen = collector.numbers(&pauses);
        delays.extend(seen.iter().filter_map(|edge| written.remove(edge)).map(|at| at.elapsed()));
        looks += 1;
        sleep(BETWEEN_LOOKS);
    }
    delays.sort();
    let at = |percent: usize| delays[(delays.len() * percent).div_ceil(100) - 1].as_millis();
    println!("{count} real edges, from a log to the collector's status:");
    println!("  median {} ms, 99th percentile {} ms, worst {} ms", at(50), at(99), at(100));
    meters.into_iter().try_for_each(|print| print())
}

/// One second of a troubled region server, as `count` events that the edge has not folded.
fn simulated_message(second: u64, count: u64) -> String {
    let host = format!("rs{BLANK}.example.com");
    let region = |n: u64| format!("{:027x}{BLANK}", (second + n) % 50);
    let line = |n: u64| match (second * count + n) % 7 {
        0 => record(
            "INFO",
            &format!("wal.AbstractFSWAL: Slow sync cost: {} ms, current pipeline: []", 200 + n),
        ),
        1 => record(
            "INFO",
            &format!("handler.AssignRegionHandler: Opened orders,k,1700000000000.{}.", region(n)),
        ),
        2 => record("WARN", &format!("util.Sleeper: We slept {}ms instead of 3000ms", 14_000 + n)),
        _ => record(
            "INFO",
            &format!(
                "regionserver.RSRpcServices: Scanner {n} lease expired on region orders,k,1700000000000.{}.",
                region(n)
            ),
        ),
    };
    let options = ReadOptions { zone: jiff::tz::TimeZone::UTC, now: now(), host: None };
    let mut reader =
        Reader::new(Catalogue::builtin(), &Path::new("/var/log").join(log_of(&host)), options);
    let named = record(
        "INFO",
        &format!(
            "regionserver.HRegionServer: Serving as {host},16020,1700000000000, RpcServer on x"
        ),
    );
    let mut events = Vec::new();
    reader.read(named.as_bytes(), End::Idle, &mut events);
    events.clear();
    reader.read((0..2 * count).map(line).collect::<String>().as_bytes(), End::Idle, &mut events);
    let link = Interface {
        name: "eth0".into(),
        mtu: Some(9000),
        carrier: Some(true),
        ..Interface::default()
    };
    let nic = second.is_multiple_of(10).then(|| Sample {
        time: now(),
        interfaces: vec![link],
        ..Sample::default()
    });
    let head = Batch {
        run: 1,
        number: second + 1,
        made: now(),
        nic: Vec::from_iter(nic),
        ..Batch::default()
    };
    let message = wire::encode(&head.with_events(&events[events.len() - count as usize..]));
    String::from_utf8_lossy(&message).into_owned()
}

fn throughput() -> Result<()> {
    let (broker, edges, rate) = (Broker::single(""), size("EDGES", 1000), size("RATE", 20_000));
    let collector = Agent::start("collector", "c1.example.com".into(), &broker)?;
    let mut client = broker.client();
    let stream = "$JS.API.STREAM.INFO.regionwatch_default";
    wait_for("the stream", || client.request(stream, b"")["state"].is_object())?;
    let beat = wire::encode(&Heartbeat {
        version: "simulated".into(),
        clock_offset_ms: Some(0),
        ..Heartbeat::default()
    });
    let each = rate.div_ceil(edges);
    let meters =
        [meter("the collector", collector.child.id())?, meter("the broker", broker.pid())?];
    let taken = Regex::new(r#""events":(\d+),"repeated""#)?;
    let taken = || collector.numbers(&taken).first().copied().unwrap_or(0);

    let (total, began) = (each * edges * SECONDS_OF_LOAD, Instant::now());
    let worst_lag = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            for second in 0..SECONDS_OF_LOAD {
                let message = simulated_message(second, each);
                let parts: Vec<&str> = message.split(BLANK).collect();
                for edge in 0..edges {
                    sleep_until(
                        began + SECOND * second as u32 + SECOND * edge as u32 / edges as u32,
                    );
                    let number = (10_000 + edge).to_string();
                    let subject =
                        |purpose| format!("regionwatch.default.{purpose}.rs{number}.example.com");
                    client.publish(&subject("events"), parts.join(&number).as_bytes());
                    if (edge + second).is_multiple_of(5) {
                        client.publish(&subject("beats"), &beat);
                    }
                }
            }
        });
        let mut worst: f64 = 0.0;
        while !sender.is_finished() {
            sleep(2 * SECOND);
            let shown = taken() as f64 / (each * edges) as f64;
            worst = worst.max(began.elapsed().as_secs_f64().min(SECONDS_OF_LOAD as f64) - shown);
        }
        worst
    });
    wait_for("the last event", || taken() >= total)?;
    let took = began.elapsed().as_secs_f64();
    ensure!(taken() == total, "the collector has counted {} of {total} events", taken());
    let bytes = client.request(stream, b"")["state"]["bytes"].as_u64().context("no stream")?;
    println!("{edges} simulated edges, {} events a second for {SECONDS_OF_LOAD} s:", each * edges);
    println!(
        "  all {total} in the status after {took:.1} s; it was at worst {worst_lag:.1} s behind"
    );
    println!("  the stream: {} bytes an event", bytes / total);
    meters.into_iter().try_for_each(|print| print())
}

fn main() -> Result<()> {
    let asked: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, run) in [("latency", latency as fn() -> Result<()>), ("throughput", throughput)] {
        if asked.is_empty() || asked.iter().any(|arg| arg == name) {
            print!("load before: {}", fs::read_to_string("/proc/loadavg")?);
            run()?;
        }
    }
    Ok(())
}
