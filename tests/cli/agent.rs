//! `run` and `status`: from a line in a log to the report, and the agent's life under systemd.

use std::io::Write;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::agent::{CONFIG, RS_LOG, count_of, expiries, line, long_pause, open_incident};
use crate::support::{Sandbox, assert_contains, wait_for};

#[test]
fn an_appended_failure_shows_in_every_form_of_status() {
    let sandbox = Sandbox::new();
    sandbox.append(RS_LOG, line("INFO", "Serving"));
    let agent = sandbox.start();
    assert_contains(&sandbox.ask(&["status", "--nagios"]).success(), "REGIONWATCH OK - ");

    sandbox.append(RS_LOG, long_pause());
    let report = agent.wait_until("an incident", |it| it["incidents"][0]["severity"] == "critical");
    assert_eq!(report["findings"][0]["evidence"][0]["line"], 2);
    assert_eq!(report["input"]["files"], 1);
    let title = report["incidents"][0]["title"].as_str().unwrap();
    assert_contains(title, "rs1");
    assert_contains(&sandbox.ask(&["status"]).success(), title);
    let check = sandbox.ask(&["status", "--nagios"]);
    assert_eq!(check.code, Some(2));
    assert_contains(&check.stdout, &format!("REGIONWATCH CRITICAL - {title} | critical=1 "));
}

#[test]
fn without_an_agent_status_says_so() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    assert_contains(&sandbox.ask(&["status"]).error(), "no agent is running");
    sandbox.start().crash();
    assert_contains(&sandbox.ask(&["status", "--json"]).error(), "no agent is running");
    for config in ["", "nonsense"] {
        sandbox.configure(config);
        let check = sandbox.ask(&["status", "--nagios"]);
        assert_eq!((check.code, check.stdout.lines().count()), (Some(3), 1));
        assert_contains(&check.stdout, "REGIONWATCH UNKNOWN - ");
    }
}

#[test]
fn counts_and_incidents_outlive_a_stop_and_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.append(RS_LOG, long_pause() + &expiries(3));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 3);
    let id = agent.report()["incidents"][0]["id"].clone();
    agent.stop();
    assert!(!sandbox.path("state/regionwatch.sock").exists());

    // What was committed no longer depends on the file.
    std::fs::remove_file(sandbox.path(RS_LOG)).unwrap();
    sandbox.append(RS_LOG, expiries(2));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 5);
    agent.crash();
    sandbox.append(RS_LOG, expiries(1));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 6);
    assert_eq!(agent.report()["incidents"][0]["id"], id);
}

#[test]
fn an_agent_that_is_blind_says_so_until_it_can_see() {
    let sandbox = Sandbox::new();
    sandbox.configure("[logs]\npaths = ['later/rs.log']");
    let agent = sandbox.start();
    assert_contains(agent.report()["input"]["skipped"][0]["path"].as_str().unwrap(), "rs.log");
    assert_eq!(agent.expect_incident("no-logs")["root_cause"], "agent");
    assert_contains(&agent.expect_incident("log-unreadable").to_string(), "later/rs.log");
    assert_eq!(sandbox.ask(&["status", "--nagios"]).code, Some(3));

    sandbox.append("later/rs.log", expiries(2));
    agent.expect_count("scanner-lease", 2);
    agent.wait_until("the trouble to end", |report| open_incident(report, "no-logs").is_none());
}

#[test]
fn a_log_emptied_while_the_agent_was_down_is_a_gap() {
    let sandbox = Sandbox::new();
    sandbox.append(RS_LOG, expiries(2));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 2);
    agent.stop();
    sandbox.write(RS_LOG, "");
    assert_contains(&sandbox.start().expect_incident("log-gap").to_string(), RS_LOG);
}

#[test]
fn without_paths_it_finds_the_logs_itself() {
    let sandbox = Sandbox::new();
    // Only names that start with `r`, which leaves out any real logs on this host.
    sandbox.configure("[logs]\nexclude = ['[!r/]*']");
    sandbox.append("hbase/logs/rs.log", line("INFO", "Scanner 4242424242 lease expired"));
    let mut command = sandbox.command(&["run", "--config", CONFIG]);
    command.env("HBASE_HOME", sandbox.path("hbase"));
    let agent = sandbox.start_with(command);
    agent.wait_until("the line", |report| report.to_string().contains("hbase/logs/rs.log"));
}

#[test]
fn sighup_takes_new_settings_and_a_bad_file_keeps_the_old() {
    let sandbox = Sandbox::new();
    sandbox.configure("cluster = 'first'");
    sandbox.append(RS_LOG, expiries(1));
    sandbox.append("more/rs2.log", expiries(2));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 1);

    for (bad, words) in [
        ("cluster = 'second'\nclustre = 1", "line 3"),
        ("cluster = 'second'\n[logs]\nsignatures_dir = 'absent'", "absent"),
        ("cluster = 'second'\ngroup = 'root'", "takes a restart"),
    ] {
        sandbox.configure(bad);
        agent.signal(Signal::SIGHUP);
        wait_for(words, || agent.stderr().contains(words).then_some(()));
    }
    sandbox.configure("cluster = 'second'\n[logs]\npaths = ['logs', 'more']");
    agent.expect_incident("reload-refused");
    assert_eq!(agent.report()["cluster"], "first");

    agent.signal(Signal::SIGHUP);
    agent.expect_count("scanner-lease", 3);
    agent.wait_until("the trouble to end", |it| open_incident(it, "reload-refused").is_none());
    assert_eq!(agent.report()["cluster"], "second");
}

#[test]
fn systemd_hears_of_readiness_progress_reloading_and_stopping() {
    let sandbox = Sandbox::new();
    let systemd = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let hear = |wanted: &str| {
        wait_for(wanted, || {
            let mut message = [0; 256];
            let length = systemd.recv(&mut message).unwrap();
            message[..length].starts_with(wanted.as_bytes()).then_some(())
        });
    };
    // As systemd does, give the watchdog the id of the process that is about to become the agent.
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#"WATCHDOG_PID=$$ exec "$0" run --config "$1""#]);
    command.arg(crate::support::binary()).arg(sandbox.path(CONFIG));
    command.env("NOTIFY_SOCKET", sandbox.path("notify")).env("WATCHDOG_USEC", "2000000");
    let agent = sandbox.spawn(command);

    hear("READY=1");
    assert!(agent.report()["agent"]["last_poll"].is_string());
    (0..2).for_each(|_| hear("WATCHDOG=1"));
    agent.signal(Signal::SIGHUP);
    hear("RELOADING=1");
    hear("READY=1");
    agent.stop();
    hear("STOPPING=1");
}

#[test]
fn stuck_and_garbled_clients_keep_nobody_out() {
    let sandbox = Sandbox::new();
    let agent = sandbox.start();
    let connect = |request: &[u8]| {
        let mut stream = UnixStream::connect(sandbox.path("state/regionwatch.sock")).unwrap();
        let _ = stream.write_all(request);
        stream
    };
    let requests: [&[u8]; 4] = [b"", b"{\"ask\":", b"{\"ask\":\"report\"}\n", b"\xff\xfe\n"];
    let _stuck: Vec<_> =
        requests.iter().cycle().take(200).map(|request| connect(request)).collect();
    assert_contains(&std::io::read_to_string(connect(b"hello\n")).unwrap(), "does not understand");
    sandbox.append(RS_LOG, expiries(4));
    agent.wait_until("the records", |report| count_of(report, "scanner-lease") == 4);
}

#[test]
fn paths_are_relative_to_the_file_and_may_be_long() {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("state_dir = '{}'", "deep/".repeat(30)));
    let agent = sandbox.start();
    let config = sandbox.path(CONFIG);
    let mut status = sandbox.command(&["status", "--config", config.to_str().unwrap()]);
    crate::support::Outcome::of(status.current_dir("/")).success();
    agent.stop();
}
