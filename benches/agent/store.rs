//! What the store costs with a long past, many regions or many files, and to upgrade.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use regionwatch_engine::report::Report;
use tempfile::TempDir;

use crate::watcher::{MINUTE, Tool, Watcher, binary, log_name, share, with_logs_folder};

const SECOND: Duration = Duration::from_secs(1);
/// Seconds in which even the mildest news is committed twice.
const TWO_COMMITS: u32 = 130;
const SERVERS: usize = 200;
const PAST_WARNINGS: u32 = 45;
const ALONE: &str = "host.enabled = false";
const PAUSE: &str = "WARN  [main] util.Sleeper: We slept 4500ms instead of 3000ms, this is likely due to a long garbage collecting pause";
const QUIET: &str = "INFO  [stats] hfile.LruBlockCache: totalSize=1.2 GB";
const MASTER_LOG: &str = "logs/hbase-hbase-master-m1.example.com.log";

fn record(ago: Duration, text: &str) -> String {
    format!("{} {text}\n", (Timestamp::now() - ago).strftime("%F %T,%3f"))
}

fn start(folder: TempDir) -> Result<Watcher> {
    Watcher::spawn(Tool::Regionwatch, folder, ALONE, binary())
}

/// Gives how long that took.
fn wait_for(
    watcher: &Watcher,
    step: Duration,
    holds: impl Fn(&Report) -> bool,
) -> Result<Duration> {
    let began = Instant::now();
    while !watcher.report().is_ok_and(|report| holds(&report)) {
        ensure!(began.elapsed() < 3 * MINUTE, "the agent did not get there");
        sleep(step);
    }
    Ok(began.elapsed())
}

fn has_read(report: &Report) -> bool {
    report.input.files > 0 && report.agent.as_ref().is_some_and(|agent| agent.lag_bytes == 0)
}

/// The bytes a second and the CPU that it takes while one server logs `text` once a second.
fn under(watcher: &Watcher, text: &str, seconds: u32) -> Result<(f64, Duration)> {
    let (bytes, cpu) = (watcher.bytes_written()?, watcher.cpu()?);
    for _ in 0..seconds {
        watcher.log(0)?.write_all(record(Duration::ZERO, text).as_bytes())?;
        sleep(SECOND);
    }
    let rate = (watcher.bytes_written()? - bytes) / f64::from(seconds);
    Ok((rate, watcher.cpu()?.saturating_sub(cpu)))
}

/// Each server has had a short pause every six hours.
fn with_a_past() -> Result<TempDir> {
    let folder = with_logs_folder()?;
    for server in 0..SERVERS {
        let ago = |count: u32| 360 * count * MINUTE - server as u32 * MINUTE;
        let log = String::from_iter((1..=PAST_WARNINGS).rev().map(|it| record(ago(it), PAUSE)));
        fs::write(folder.path().join(log_name(server)), log)?;
    }
    Ok(folder)
}

fn knows_the_past(report: &Report) -> bool {
    let pauses = report.findings.iter().filter(|it| it.family == "jvm-pause");
    pauses.map(|it| it.count).sum::<u64>() == SERVERS as u64 * u64::from(PAST_WARNINGS)
}

pub fn warnings() -> Result<String> {
    let watcher = start(with_a_past()?)?;
    wait_for(&watcher, SECOND, knows_the_past)?;
    sleep(5 * SECOND);
    let (rate, cpu) = under(&watcher, PAUSE, TWO_COMMITS)?;
    let before = watcher.cpu()?;
    sleep(30 * SECOND);
    let idle = watcher.cpu()?.saturating_sub(before);
    let (rate, cpu, idle) = (rate / 1e3, cpu / TWO_COMMITS, idle / 30);
    Ok(format!("{rate:.1} kB/s written; {cpu:.1?} of CPU a second, and {idle:.1?} with no line"))
}

/// A master's log in which all servers start `rounds` times, and open a thousand regions each.
fn write_placement(folder: &Path, regions: usize, rounds: u32) -> Result<()> {
    let mut log = std::io::BufWriter::new(fs::File::create(folder.join(MASTER_LOG))?);
    for round in (1..=rounds).rev() {
        let head = record(60 * round * MINUTE, "INFO  [PEWorker-1] assignment.RegionStateStore:");
        let (head, started) = (head.trim_end(), 1_700_000_000_000 - u64::from(round));
        for region in 0..regions {
            let server = format!("rs{}.example.com,16020,{started}", region / 1000);
            let name = (region as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
            let state = format!("regionState=OPEN, openSeqNum=2, regionLocation={server}");
            writeln!(log, "{head} pid=1 updating hbase:meta row={name:032x}, {state}")?;
        }
    }
    Ok(log.flush()?)
}

pub fn regions() -> Result<String> {
    let mut lines = Vec::new();
    for (regions, rounds, seconds) in
        [(200_000, 1, TWO_COMMITS), (100_000, 4, 30), (1_000_000, 1, 10)]
    {
        let folder = with_logs_folder()?;
        write_placement(folder.path(), regions, rounds)?;
        let watcher = start(folder)?;
        let held = |report: &Report| report.servers.iter().map(|it| it.regions).sum::<u64>();
        wait_for(&watcher, SECOND, |it| has_read(it) && held(it) == regions as u64)?;
        sleep(20 * SECOND);
        let (rate, cpu) = under(&watcher, QUIET, seconds)?;
        lines.push(format!(
            "{regions} regions after {} restarts, quiet lines: {:.2} GB a day, {:.1}% of a core, peak {:.0} MiB",
            rounds - 1,
            rate * 86_400.0 / 1e9,
            share(cpu, seconds * SECOND),
            watcher.memory_mib("VmHWM")?
        ));
    }
    Ok(lines.join("\n          "))
}

/// Containers' logs, and a region server that aborts as the agent starts.
pub fn files() -> Result<String> {
    let mut lines = Vec::new();
    for files in [2_000, 20_000] {
        let folder = with_logs_folder()?;
        for number in 0..files / 4 {
            let job = format!("1700000000000_{:04}", number / 50);
            let own = format!("logs/userlogs/application_{job}/container_{job}_01_{number:06}");
            let own = folder.path().join(own);
            fs::create_dir_all(&own)?;
            for name in ["syslog", "stdout", "stderr", "prelaunch.out"] {
                fs::write(own.join(name), record(MINUTE, &format!("INFO a.B: {name} {number}")))?;
            }
        }
        let abort = "ERROR [main] regionserver.HRegionServer: ***** ABORTING region server rs0.example.com,16020,1: no WAL *****";
        fs::write(folder.path().join(log_name(0)), record(Duration::ZERO, abort))?;
        let watcher = start(folder)?;
        let seen = wait_for(&watcher, SECOND / 10, |report| !report.incidents.is_empty())?;
        wait_for(&watcher, SECOND, has_read)?;
        let (cpu, peak) = (watcher.cpu()?, watcher.memory_mib("VmHWM")?);
        lines.push(format!(
            "{files} files: {cpu:.2?} of CPU, peak {peak:.0} MiB; the abort shows after {seen:.1?}"
        ));
    }
    Ok(lines.join("\n          "))
}

pub fn upgrade() -> Result<String> {
    let Some(released) = std::env::var_os("REGIONWATCH_RELEASED") else {
        return Ok("not measured: REGIONWATCH_RELEASED is not set".into());
    };
    let folder = with_a_past()?;
    write_placement(folder.path(), 100_000, 1)?;
    let old = Watcher::spawn(Tool::Regionwatch, folder, ALONE, released)?;
    // It has read and stored all of this within a few seconds.
    sleep(20 * SECOND);
    let (store, folder) = (old.store_mib(), with_logs_folder()?);
    fs::rename(old.path("state"), folder.path().join("state"))?;
    drop(old);
    let new = start(folder)?;
    let took = wait_for(&new, SECOND / 20, knows_the_past)?;
    sleep(5 * SECOND);
    let (cpu, peak) = (new.cpu()?, new.memory_mib("VmHWM")?);
    Ok(format!(
        "a store of {store:.0} MiB answers after {took:.1?}; {cpu:.2?} of CPU, peak {peak:.0} MiB"
    ))
}
