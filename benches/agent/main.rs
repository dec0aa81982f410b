//! The running agent beside mtail: idle, in a storm, and from a write to its report.
//!
//!     cargo bench --bench agent [-- idle storm latency stack warnings regions files upgrade]
//!
//! The agent runs its whole catalogue with default settings. mtail counts one pattern.
//! `REGIONWATCH` names another binary to measure, and `REGIONWATCH_RELEASED` one to upgrade from.

mod stack;
mod store;
mod watcher;

use std::fs;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use watcher::{LOGS, MINUTE, Tool, Watcher, idle, log_name, share, stamp};

const STORM_RATE: u64 = 100_000;
const ROTATE_AT: u64 = 256 << 20;
const LATENCY_SAMPLES: usize = 300;

fn expiry(stamp: &str, number: u64) -> String {
    let region = number % 200;
    format!(
        "{stamp} INFO  [leaseChecker] regionserver.RSRpcServices: Scanner {number} lease expired \
         on region orders,k{region},1700000000000.{region:032x}.\n"
    )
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

type Measure = fn(&Watcher) -> Result<String>;

fn main() -> Result<()> {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    for (name, measure) in [("idle", idle as Measure), ("storm", storm), ("latency", latency)] {
        if is_chosen(name) {
            for tool in [Tool::Regionwatch, Tool::Mtail] {
                println!(
                    "{name:8}{:12}{}",
                    format!("{tool:?}"),
                    measure(&Watcher::start(tool, "")?)?
                );
            }
        }
    }
    for (name, measure) in [
        ("stack", stack::measure as fn() -> Result<String>),
        ("warnings", store::warnings),
        ("regions", store::regions),
        ("files", store::files),
        ("upgrade", store::upgrade),
    ] {
        if is_chosen(name) {
            println!("{name:10}{}", measure()?);
        }
    }
    Ok(())
}
