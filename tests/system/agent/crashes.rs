//! The real binary is killed at random moments while its log is written and rotated, partly by
//! the real logrotate. Each batch of lines is counted apart, so a loss cannot hide a repeat.

use std::collections::BTreeMap;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::shell;
use crate::support::Sandbox;
use crate::support::agent::{CONFIG, RS_LOG, count_of, line};

const ROUNDS: u32 = 200;
const SIGNATURE: &str = r"
[[signature]]
id = 'batch-line'
family = 'batch'
severity = 'info'
title = 'wrote a line'
cause = 'a line'
patterns = ['counted line of batch (?<server>\S+) number']
explanation = 'A test.'
advice = ['None.']
matches = ['counted line of batch b1 number 1']
";

struct Writer<'a> {
    sandbox: &'a Sandbox,
    random: Rng,
    batches: BTreeMap<String, u64>,
}

impl Writer<'_> {
    /// Gives the agent a random while, so that it is caught at any point of its work.
    fn dawdle(&mut self) {
        sleep(Duration::from_millis(self.random.choice([0, 0, 5, 30, 150]).unwrap()));
    }

    fn write(&mut self, name: &str) {
        let (batch, count) = (format!("b{}", self.batches.len()), self.random.u64(1..300));
        let message = |number| format!("counted line of batch {batch} number {number}");
        let text: String = (0..count).map(|number| line("INFO", &message(number))).collect();
        let (first, second) = text.split_at(self.random.usize(..text.len()));
        for part in [first, second] {
            self.sandbox.append(name, part);
            self.dawdle();
        }
        self.batches.insert(batch, count);
    }

    fn rotate(&mut self, round: u32) {
        let ways = ["create", "create\ncompress", "copytruncate", "copytruncate\ncompress"];
        if let Some(way) = ways.get(self.random.usize(..6)) {
            let log = self.sandbox.path(RS_LOG);
            // logrotate shifts only the files that are named as its present settings name them.
            let ending = format!("dateext\ndateformat -%Y%m%d-{round}");
            let settings = format!("{} {{\nrotate 1000\n{way}\n{ending}\n}}\n", log.display());
            self.sandbox.write("logrotate.conf", settings);
            shell(self.sandbox, "logrotate --force --state logrotate.state logrotate.conf");
        } else {
            let name = |number: u32| self.sandbox.path(&format!("{RS_LOG}.{number}"));
            for number in (1..ROUNDS).rev().filter(|number| name(*number).exists()) {
                fs::rename(name(number), name(number + 1)).unwrap();
            }
            fs::rename(self.sandbox.path(RS_LOG), name(1)).unwrap();
            self.write(&format!("{RS_LOG}.1"));
        }
        self.write(RS_LOG);
    }
}

/// `CRASH_SEED` plays another run.
#[test]
#[ignore = "needs logrotate, and two minutes"]
fn two_hundred_crashes_and_rotations_count_every_line_once() {
    let seed = std::env::var("CRASH_SEED").map_or(1, |seed| seed.parse().unwrap());
    let sandbox = Sandbox::new();
    sandbox.write("signatures/batch.toml", SIGNATURE);
    sandbox.configure("[logs]\npaths = ['logs/*.log']\nsignatures_dir = 'signatures'");
    let mut writer =
        Writer { sandbox: &sandbox, random: Rng::with_seed(seed), batches: BTreeMap::new() };
    writer.write(RS_LOG);
    for round in 0..ROUNDS {
        let agent = match writer.random.u8(..10) {
            0 => sandbox.spawn(sandbox.command(&["run", "--config", CONFIG])),
            _ => sandbox.start(),
        };
        let kill_after = Duration::from_millis(writer.random.u64(..500));
        let pid = nix::unistd::Pid::from_raw(agent.pid() as i32);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sleep(kill_after);
                nix::sys::signal::kill(pid, nix::sys::signal::SIGKILL).unwrap();
            });
            writer.write(RS_LOG);
            writer.rotate(round);
        });
        assert!(!agent.stderr().contains("log-gap"), "{}", agent.stderr());
    }

    let total: u64 = writer.batches.values().sum();
    let agent = sandbox.start();
    agent.wait_until("every line", |report| count_of(report, "batch") >= total);
    // Long enough for any late repeat, and for a gap to be declared.
    sleep(Duration::from_secs(8));
    let report = agent.report();
    let mut counted = BTreeMap::new();
    for finding in report["findings"].as_array().unwrap() {
        assert_eq!(finding["family"], "batch", "{finding}");
        let batch = finding["server"].as_str().unwrap().to_owned();
        *counted.entry(batch).or_insert(0) += finding["count"].as_u64().unwrap();
    }
    assert_eq!(counted, writer.batches);
    println!(
        "{total} lines in {} batches and {} files, each counted once",
        counted.len(),
        report["input"]["files"]
    );
}
