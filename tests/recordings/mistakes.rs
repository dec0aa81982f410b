//! Replays the starts of real daemons with the mistakes of `mistakes.txt`.

#[path = "mistake.rs"]
mod mistake;

use std::fs;
use std::process::Command;

use mistake::Mistake;
use regex::Regex;
use serde_json::Value;

use crate::support::Sandbox;

fn is_said_in(text: &str, mistake: &Mistake) -> bool {
    mistake.says.iter().flat_map(|says| says.split(" or ")).any(|words| text.contains(words))
}

/// What is wrong with the report on `input`, if anything.
fn fault(mistake: &Mistake, sandbox: &Sandbox, input: &str) -> Option<String> {
    let report = sandbox.run(&["scan", "--json", "--timezone", "UTC", input]).json();
    let incidents = report["incidents"].as_array().unwrap();
    let lead: &Value = incidents.first().unwrap_or(&report["concerns"][0]);
    let reason = lead["reason"]["text"].as_str().unwrap_or_default();
    let is_right = match mistake.says {
        Some(_) => is_said_in(reason, mistake) && incidents.len() <= 1,
        None => incidents.is_empty(),
    };
    (!is_right).then(|| format!("{input}: {} incidents; {reason:.200}", incidents.len()))
}

fn replay(roles: &[&str]) {
    let sandbox = Sandbox::new();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/mistakes.tar.gz");
    let mut tar = Command::new("tar");
    assert!(tar.args(["-xzf", archive, "-C"]).arg(sandbox.path("")).status().unwrap().success());
    let complaint = Regex::new(r"(?m)^\d{4}-.{0,40} (?:ERROR|FATAL) ").unwrap();
    let mut faults = Vec::new();
    for mistake in mistake::all().iter().filter(|mistake| roles.contains(&mistake.role)) {
        faults.extend(fault(mistake, &sandbox, &mistake.folder()));
        // As people paste it into a question: from the first error on, and without its file's name.
        let files = fs::read_dir(sandbox.path(&mistake.folder())).unwrap();
        let mut files = files.map(|entry| entry.unwrap().path());
        let log = files.find(|file| file.extension().unwrap() == "log");
        let log = log.map(|log| fs::read_to_string(log).unwrap()).unwrap_or_default();
        let tail = complaint.find(&log).map(|first| &log[first.start()..]);
        if let Some(tail) = tail.filter(|tail| is_said_in(tail, mistake)) {
            sandbox.write("pasted.txt", tail);
            let fault = fault(mistake, &sandbox, "pasted.txt");
            faults.extend(fault.map(|fault| format!("{}, {fault}", mistake.folder())));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn hbase_says_why_it_cannot_start() {
    replay(&["master", "regionserver"]);
}

#[test]
fn hdfs_says_why_it_cannot_start() {
    replay(&["namenode", "datanode", "journalnode", "zkfc"]);
}

#[test]
fn yarn_and_zookeeper_say_why_they_cannot_start() {
    replay(&["resourcemanager", "nodemanager", "zookeeper"]);
}
