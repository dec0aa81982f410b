//! The state folder: its lock, its permissions, and a store that cannot be used.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::support::agent::{CONFIG, RS_LOG, expiries, line};
use crate::support::{Sandbox, assert_contains};

const STORE: &str = "state/regionwatch.db";

/// Leaves a store that has counted three records.
fn sandbox_with_store() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.append(RS_LOG, expiries(3));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 3);
    agent.stop();
    sandbox
}

fn state_files(sandbox: &Sandbox) -> Vec<fs::DirEntry> {
    fs::read_dir(sandbox.path("state")).unwrap().map(Result::unwrap).collect()
}

#[test]
fn two_agents_cannot_share_a_state_folder() {
    let sandbox = Sandbox::new();
    let first = sandbox.start();
    assert_contains(&sandbox.ask(&["run"]).error(), "another agent is already using");
    sandbox.append(RS_LOG, expiries(1));
    first.expect_count("scanner-lease", 1);
}

#[test]
fn a_damaged_store_is_set_aside_and_the_logs_are_read_again() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.clear(),
        |bytes| bytes.fill(0),
        |bytes| bytes.truncate(6000),
        |bytes| bytes[4096..].fill(0x5a),
    ];
    for damage in damages {
        let sandbox = sandbox_with_store();
        let mut bytes = fs::read(sandbox.path(STORE)).unwrap();
        damage(&mut bytes);
        sandbox.write(STORE, &bytes);

        let agent = sandbox.start();
        assert_contains(&agent.expect_incident("store-damaged").to_string(), ".damaged-");
        agent.expect_count("scanner-lease", 3);
        agent.stop();
        sandbox.start().expect_count("scanner-lease", 3);
        let mut aside = state_files(&sandbox);
        aside.retain(|file| file.file_name().to_string_lossy().ends_with('Z'));
        assert_eq!(aside.len(), 1);
        assert!(fs::read(aside[0].path()).unwrap() == bytes, "the damaged file was changed");
    }
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let sandbox = sandbox_with_store();
    // SQLite keeps `user_version` at this offset.
    let store = fs::OpenOptions::new().write(true).open(sandbox.path(STORE)).unwrap();
    store.write_all_at(&99_u32.to_be_bytes(), 60).unwrap();
    let before = fs::read(sandbox.path(STORE)).unwrap();
    assert_contains(&sandbox.ask(&["run"]).error(), "format 99, from a newer regionwatch");
    assert!(fs::read(sandbox.path(STORE)).unwrap() == before);
}

#[test]
fn everything_is_private_whatever_the_umask() {
    let sandbox = Sandbox::new();
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#"umask 0; exec "$0" run --config "$1""#]);
    command.arg(crate::support::binary()).arg(sandbox.path(CONFIG));
    let _agent = sandbox.start_with(command);
    assert_eq!(sandbox.path("state").metadata().unwrap().mode() & 0o777, 0o700);
    let files = state_files(&sandbox);
    assert_eq!(files.len(), 4, "the lock, the socket, the store and its log: {files:?}");
    for file in files {
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600, "{file:?}");
    }
}

#[test]
fn secrets_in_a_log_reach_neither_the_store_nor_the_report() {
    let sandbox = Sandbox::new();
    sandbox.append(RS_LOG, line("INFO", "Scanner 31337 lease expired password=hunter2hunter2"));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 1);
    let report = agent.report().to_string();
    agent.stop();
    let store = String::from_utf8_lossy(&fs::read(sandbox.path(STORE)).unwrap()).into_owned();
    for text in [report, store] {
        assert!(text.contains("Scanner 31337") && !text.contains("hunter2"));
    }
}

#[test]
fn a_state_folder_among_the_logs_is_not_read() {
    let sandbox = Sandbox::new();
    sandbox.configure("state_dir = 'logs/state'");
    sandbox.append(RS_LOG, expiries(1));
    sandbox.start().stop();
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 1);
    let input = &agent.report()["input"];
    assert_eq!((&input["files"], &input["skipped"]), (&1.into(), &serde_json::json!([])));
}
