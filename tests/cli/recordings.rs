//! Replays what a real cluster wrote while `tests/system/hbase` broke it.

#[path = "../recordings/expected.rs"]
mod expected;
#[path = "../recordings/lab.rs"]
mod lab;
#[path = "../recordings/mistakes.rs"]
mod mistakes;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use expected::{Expected, counts, host_of};
use flate2::read::GzDecoder;
use regex::Regex;
use regionwatch_engine::report::{Report, Verdict};

use crate::support::Sandbox;

fn recorded(path: &str) -> String {
    format!("{}/tests/recordings/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn text_of(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    if path.extension().is_none_or(|extension| extension != "gz") {
        return fs::read_to_string(path).unwrap();
    }
    let mut text = String::new();
    GzDecoder::new(File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn report_of(args: &[&str]) -> Report {
    serde_json::from_value(Sandbox::new().run(&[args, &["--json"]].concat()).json()).unwrap()
}

/// The servers and their counts, as HBase's REST gateway gave them at the end of the scenario.
fn counts_by_hbase(scenario: &str) -> Vec<(String, usize)> {
    let status = text_of(recorded(&format!("{scenario}/rest-cluster-status.json")));
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    let count = |node: &serde_json::Value| {
        let address = node["name"].as_str().unwrap().replace(':', ",");
        (format!("{address},{}", node["startCode"]), node["Region"].as_array().map_or(0, Vec::len))
    };
    let mut counts: Vec<_> = status["LiveNodes"].as_array().unwrap().iter().map(count).collect();
    counts.sort();
    counts
}

/// The logs alone give the expected report and HBase's own counts, and so does each saved status.
fn replay(expected: Expected) -> Report {
    let logs = recorded(&format!("{}/logs", expected.scenario));
    let truth = counts_by_hbase(expected.scenario);
    for name in ["status-detailed.txt", "rest-cluster-status.json"] {
        let status = recorded(&format!("{}/{name}", expected.scenario));
        assert_eq!(counts(&report_of(&["balance", "--status", &status])), truth, "{name}");
        expected.check(&report_of(&["scan", &logs, "--status", &status])).unwrap();
    }
    let report = report_of(&["scan", &logs]);
    assert_eq!(counts(&report), truth, "logs");
    expected.check(&report).unwrap();
    report
}

fn log_of(scenario: &str, daemon: &str) -> String {
    let logs = files_under(Path::new(&recorded(&format!("{scenario}/logs"))));
    let name = format!("{daemon}.example.com.log");
    text_of(logs.iter().find(|path| path.to_string_lossy().contains(&name)).unwrap())
}

/// The time of the last line that has `words`, plus `seconds`.
fn time_of(log: &str, words: &str, seconds: i64) -> String {
    let line = log.lines().rfind(|line| line.contains(words)).unwrap();
    let time: jiff::civil::DateTime = line[..19].parse().unwrap();
    (time + jiff::SignedDuration::from_secs(seconds)).strftime("%F %T").to_string()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn healthy() {
    replay(expected::HEALTHY);
}

#[test]
fn lease() {
    let report = replay(expected::LEASE);
    let log = log_of("lease", "rs2");
    let records = log.matches(" expired clientIP").count() + log.matches("missing scanner").count();
    let leases = report.findings.iter().filter(|finding| finding.family == "scanner-lease");
    assert_eq!(leases.map(|finding| finding.count).sum::<u64>(), records as u64);
}

#[test]
fn pause() {
    replay(expected::PAUSE);
}

#[test]
fn out_of_memory() {
    replay(expected::OUT_OF_MEMORY);
}

#[test]
fn blocked_writes() {
    replay(expected::BLOCKED_WRITES);
}

#[test]
fn compaction_backlog() {
    replay(expected::COMPACTION_BACKLOG);
}

#[test]
fn deadlock() {
    replay(expected::DEADLOCK);
}

#[test]
fn deadlock_in_either_thread_dump_alone() {
    let out = recorded("deadlock/logs/hbase-hbase-regionserver-rs2.example.com.out");
    let expected = Expected { verdicts: &[Verdict::Unknown], ..expected::DEADLOCK };
    expected.check(&report_of(&["scan", &out])).unwrap();

    let report = report_of(&["scan", &recorded("deadlock/stacks/rs2.txt.gz")]);
    assert_eq!(report.incidents.iter().map(|i| &i.root_cause).collect::<Vec<_>>(), ["deadlock"]);
}

#[test]
fn thread_dumps_of_working_servers_raise_nothing() {
    for stacks in ["healthy/stacks", "imbalance/stacks", "lease/stacks"] {
        let report = report_of(&["scan", &recorded(stacks)]);
        assert_eq!((report.input.files, report.incidents.len()), (1, 0), "{stacks}");
    }
}

#[test]
fn imbalance() {
    assert_eq!(replay(expected::IMBALANCE).balance.moves.len(), 16);
}

#[test]
fn reshaping() {
    replay(expected::RESHAPING);
}

#[test]
fn rolling_restart() {
    replay(expected::ROLLING_RESTART);
}

/// An agent sees every moment of the restart, and must not wake anybody at any of them.
#[test]
fn rolling_restart_is_quiet_throughout() {
    let logs = recorded("rolling-restart/logs");
    for host in ["rs1", "rs2", "rs3"] {
        let log = log_of("rolling-restart", host);
        for moment in ["STOPPING region server", "Exiting; stopping=", "Serving as"] {
            let report = report_of(&["scan", &logs, "--until", &time_of(&log, moment, 1)]);
            assert!(report.incidents.is_empty(), "{host}, {moment}: {:#?}", report.incidents);
        }
    }
}

#[test]
fn task_timeout() {
    expected::TASK_TIMEOUT.check(&report_of(&["scan", &recorded("task-timeout/logs")])).unwrap();
}

#[test]
fn the_advice_changes_as_regions_pile_up_and_a_server_fails() {
    let at = |time: String| report_of(&["scan", &recorded("pile-up/logs"), "--until", &time]);
    let (master, rs3) = (log_of("pile-up", "master1"), log_of("pile-up", "rs3"));
    let sends_to_rs3 = |r: &Report| r.balance.moves.iter().any(|step| host_of(&step.to) == "rs3");

    let even = at(time_of(&master, "running balancer", -12));
    expected::HEALTHY.check(&even).unwrap();

    let uneven = at(time_of(&master, "running balancer", 5));
    Expected { verdicts: &[Verdict::RunBalancer], ..expected::HEALTHY }.check(&uneven).unwrap();
    assert!(sends_to_rs3(&uneven));

    let sick = at(time_of(&rs3, "We slept 1", 2));
    assert_eq!(sick.balance.verdict, Verdict::MoveRegions, "{:?}", sick.balance.reasons);
    assert!(!sends_to_rs3(&sick));

    assert!(!sends_to_rs3(&replay(expected::PILE_UP)));
}

#[test]
fn recordings_say_nothing_of_the_machine_that_made_them() {
    let private = Regex::new(r"/tmp/regionwatch|/\.cache/|/root\b|/tests/system| env:").unwrap();
    let files = files_under(Path::new(&recorded("")));
    // The lab's metrics went through the same filter as its logs, and nothing here reads xz.
    for path in files.iter().filter(|path| !path.ends_with("jmx.tar.xz")) {
        let found = private.find(&text_of(path)).map(|found| found.as_str().to_owned());
        assert_eq!(found, None, "{}", path.display());
    }
}
