use std::os::unix::fs::PermissionsExt;

use crate::support::agent::{CONFIG, expiries, long_pause};
use crate::support::{Sandbox, assert_contains};

#[test]
fn a_kernel_log_in_a_file_counts_once_across_restarts() {
    let sandbox = Sandbox::new();
    let line = || {
        let now = jiff::Timestamp::now().strftime("%b %e %H:%M:%S");
        format!("{now} rs1 kernel: Out of memory: Killed process 7 (java)\n")
    };
    let file = sandbox.write("kernel/kern.log", line());
    sandbox.configure(&format!("[host]\nkernel_log = '{}'", file.display()));
    let agent = sandbox.start();
    agent.expect_count("out-of-memory", 1);
    agent.stop();
    sandbox.append("kernel/kern.log", line());
    sandbox.start().expect_count("out-of-memory", 2);
}

#[test]
fn a_wrong_host_setting_is_named() {
    let sandbox = Sandbox::new();
    for (setting, wanted) in
        [("interval = '1h'", "100ms to 1m"), ("kernel_log = 'dmesg'", "journal")]
    {
        sandbox.configure(&format!("[host]\n{setting}"));
        assert_contains(&sandbox.ask(&["check-config"]).error(), wanted);
    }
    sandbox.configure("[host]\ninterfaces = ['nosuch0']\nkernel_log = 'off'");
    let incident = sandbox.start().expect_incident("interface-missing");
    assert_contains(&incident.to_string(), "there is no interface nosuch0");
}

#[test]
fn a_daemon_that_logs_only_to_the_journal_is_followed_across_restarts() {
    let sandbox = Sandbox::new();
    sandbox.configure("[host]\nkernel_log = 'off'");
    // The cursor is the number of the entry's line.
    let script = r#"#!/bin/sh
        seen=$(echo "$*" | sed -n 's/.*--after-cursor=\([0-9]*\).*/\1/p')
        exec tail -f --pid=$PPID -n "+$((${seen:-0} + 1))" journal"#;
    let journalctl = sandbox.write("bin/journalctl", script);
    std::fs::set_permissions(journalctl, PermissionsExt::from_mode(0o755)).unwrap();
    let mut number = 0;
    let mut log = |unit: &str, user: &str, message: String| {
        number += 1;
        let entry = serde_json::json!({
            "__CURSOR": number.to_string(), "_SYSTEMD_UNIT": unit, "_UID": user,
            "__REALTIME_TIMESTAMP": jiff::Timestamp::now().as_microsecond().to_string(),
            "SYSLOG_IDENTIFIER": "hbase", "MESSAGE": message.trim_end(),
        });
        sandbox.append("journal", format!("{entry}\n"));
    };
    let start = || {
        let mut command = sandbox.command(&["run", "--config", CONFIG]);
        command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
        sandbox.start_with(command)
    };
    sandbox.append("logs/hbase-ops-master-db7.log", expiries(1));
    log("hbase-master.service", "990", expiries(1));
    log("session-4.scope", "1000", expiries(1));
    log("hbase-regionserver.service", "990", expiries(1));
    let agent = start();
    agent.expect_count("scanner-lease", 2);
    agent.stop();
    log("hbase-regionserver.service", "990", long_pause());
    let agent = start();
    assert_contains(&agent.expect_incident("pause-overslept").to_string(), "journalctl");
    agent.expect_count("scanner-lease", 2);
}
