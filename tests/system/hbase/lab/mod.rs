//! The fault lab: HBase on HDFS, ZooKeeper and YARN, broken in known ways. See `docs/fault-lab.md`.

mod campaign;
mod cases;
mod daemons;
mod faults;
mod load;
mod logs;
#[path = "../../../recordings/mistake.rs"]
mod mistake;
mod mistakes;
mod network;
mod observer;
mod role;
mod run;
mod shape;
mod site;
mod software;
mod stack;
mod trial;
#[path = "../../../recordings/truth.rs"]
mod truth;

use std::fs::File;
use std::path::Path;

use campaign::Campaign;
use run::Run;
use shape::Shape;
use stack::Stack;

use super::jars;

/// Where runs are recorded, unless a campaign names another folder.
const SCRATCH: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/lab");

/// The longer tests may run side by side, but not beside a scenario.
fn shared_turn() -> File {
    let turn = File::create(jars::cache().join("turn.lock")).unwrap();
    turn.lock_shared().unwrap();
    turn
}

/// Fails if a run could not be carried out. What regionwatch says is scored, and fails nothing.
#[test]
#[ignore = "needs root, Java and Maven"]
fn campaign() {
    let _turn = shared_turn();
    let campaign = Campaign::from_environment();
    let lost = campaign.carry_out();
    assert!(lost.is_empty(), "these could not be carried out: {lost:?}");
}

/// Makes `mistakes.tar.gz`, which `tests/recordings/` keeps.
#[test]
#[ignore = "needs root, Java and Maven"]
fn mistakes() {
    let _turn = shared_turn();
    std::fs::create_dir_all(SCRATCH).unwrap();
    mistakes::record(&Path::new(SCRATCH).join("mistakes.tar.gz"));
}

#[test]
#[ignore = "needs root, Java and Maven, and 18 minutes"]
fn a_plan_levels_requests() {
    let _turn = shared_turn();
    load::level_requests();
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn warns_of_a_leak() {
    warning("slow-leak-regionserver", &["heap-filling"]);
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn warns_of_filling_disks() {
    warning("filling-disks-datanode", &["datanode-filling", "hdfs-filling"]);
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn warns_of_a_compaction_backlog() {
    warning("compaction-backlog-regionserver", &["store-files-near-limit"]);
}

/// The agent that has only a URL must raise one of `signatures` before the client meets a failure.
fn warning(case: &str, signatures: &[&str]) {
    let _turn = shared_turn();
    let case = cases::named(Shape::Small, case);
    let (run, _trial) = Run::perform(Stack::start(Shape::Small), &case, 1, Path::new(SCRATCH));
    let remote = &run.observed[1];
    let warned = remote.first_incident.expect("an incident").as_millisecond();
    let failed = Some(run.truth.client.first_failure_ms).filter(|time| *time > 0);
    let lead = failed.map(|failed| (failed - warned) / 1000);
    println!("{}: seconds from the warning to the first failed request: {lead:?}", case.name);
    assert!(failed.is_none_or(|failed| warned < failed));
    let steps = remote.incidents.iter().flat_map(|it| it["timeline"].as_array().unwrap());
    let mut warnings = steps.filter(|step| signatures.iter().any(|id| step["signature"] == *id));
    let time = |step: &serde_json::Value| step["time"].as_str()?.parse::<jiff::Timestamp>().ok();
    assert!(warnings.any(|step| time(step).is_some_and(|time| time.as_millisecond() <= warned)));
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn hdfs_datanode_dies() {
    scenario("kill-datanode");
}

#[test]
#[ignore = "needs root, Java and Maven"]
fn hdfs_enters_safe_mode() {
    scenario("safe-mode-namenode");
}

/// Holds both the agent and a scan of its logs to the truth of one run on the small shape.
fn scenario(case: &str) {
    let turn = File::create(jars::cache().join("turn.lock")).unwrap();
    turn.lock().unwrap();
    let case = cases::named(Shape::Small, case);
    let (run, _trial) = Run::perform(Stack::start(Shape::Small), &case, 1, Path::new(SCRATCH));
    run.truth.assert_met_by(&run.scanned());
    run.truth.assert_met_by(&run.observed[0].incidents);
    // Whatever the other agent says of so short a fault, it must have found the stack and its logs.
    let remote: serde_json::Value = serde_json::from_slice(&run.observed[1].report).unwrap();
    let polled = remote["processes"].as_array().unwrap().iter().filter(|it| it["polled"] == true);
    assert_eq!(polled.filter(|it| it["state"] != "unknown").count(), Shape::Small.daemons().len());
    let findings = remote["findings"].to_string() + &remote["concerns"].to_string();
    assert!(!findings.contains("Bad range format"), "our requests made a daemon log a warning");
    assert!(remote["input"]["files"].as_u64() >= Some(8));
}
