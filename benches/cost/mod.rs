//! What a command costs, for the benchmarks that compare commands.

use std::ffi::{OsStr, OsString};
use std::fmt::Write as _;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub peak_mib: f64,
}

pub fn line(words: &[&dyn AsRef<OsStr>]) -> Vec<OsString> {
    words.iter().map(|word| word.as_ref().to_owned()).collect()
}

/// Only counts the lines that match, on one thread.
pub fn ripgrep(patterns: &Path, input: &Path) -> Vec<OsString> {
    line(&[&"rg", &"-j1", &"--no-mmap", &"--no-unicode", &"-a", &"-c", &"-f", &patterns, &input])
}

/// Runs the commands in turn, so that a disturbance touches them all.
pub fn medians<const N: usize>(commands: [Vec<OsString>; N], rounds: usize) -> Result<[Cost; N]> {
    let mut costs = vec![[Cost::default(); N]; rounds];
    for (command, cost) in costs.iter_mut().flat_map(|round| commands.iter().zip(round)) {
        // A process of its own, because the kernel keeps one peak for all of a parent's children.
        let output =
            Command::new(std::env::current_exe()?).arg("--measure").args(command).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let [cpu, wall, peak_mib]: [f64; 3] = serde_json::from_slice(&output.stdout)?;
        *cost = Cost { cpu, wall, peak_mib };
    }
    Ok(medians_of(&costs))
}

fn medians_of<const N: usize>(rounds: &[[Cost; N]]) -> [Cost; N] {
    std::array::from_fn(|command| {
        let median = |of: fn(&Cost) -> f64| {
            let mut values: Vec<f64> = rounds.iter().map(|round| of(&round[command])).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Cost { cpu: median(|c| c.cpu), wall: median(|c| c.wall), peak_mib: median(|c| c.peak_mib) }
    })
}

pub fn measure_child(command: &[String]) -> Result<()> {
    let start = Instant::now();
    let mut child = Command::new(&command[0]);
    let status = child.args(&command[1..]).stdout(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot run {}; is it installed?", command[0]))?;
    let wall = start.elapsed().as_secs_f64();
    // ripgrep exits with 1 when nothing matches, and `doctor` when a check fails.
    let may_fail = command[0] == "rg" || command[1] == "doctor";
    ensure!(status.success() || may_fail && status.code() == Some(1), "{command:?}: {status}");
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    println!("[{cpu}, {wall}, {}]", usage.max_rss() as f64 / 1024.0);
    Ok(())
}

/// A thousand records a second.
pub fn generate(size: usize, record: fn(usize) -> String) -> String {
    let mut log = String::with_capacity(size + 1000);
    for n in 0.. {
        if log.len() >= size {
            break;
        }
        let (hour, minute, second) = (n / 3_600_000, n / 60_000 % 60, n / 1000 % 60);
        let _ = writeln!(
            log,
            "2024-03-05T{hour:02}:{minute:02}:{second:02},{:03} {}",
            n % 1000,
            record(n)
        );
    }
    log
}
