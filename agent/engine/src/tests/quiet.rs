//! What must wake nobody, and the near misses that must.

use super::*;

const REFUSED: &str = "INFO org.apache.hadoop.ipc.Client: Retrying connect to server: m1.example.com/192.0.2.1:8020. Already tried 3 time(s)";

fn stops(logs: &mut Logs, host: &str, seconds: i64) {
    logs.rs(
        host,
        seconds,
        "INFO  [hook] regionserver.ShutdownHook: Shutdown hook starting; hbase.shutdown.hook=true",
    );
    logs.rs(host, seconds + 2, "INFO  [hook] regionserver.ShutdownHook: Shutdown hook finished.");
}

#[test]
fn a_rolling_restart_is_no_incident_with_or_without_the_servers_logs() {
    let (mut all, mut master_only) = (Logs::default(), Logs::default());
    for (turn, host) in (1..).zip(["rs1", "rs2", "rs3"]) {
        all.starts(host, &server(host), 0);
        stops(&mut all, host, 100 * turn);
        all.starts(host, &successor(host), 100 * turn + 20);
        for logs in [&mut all, &mut master_only] {
            logs.expires(host, 100 * turn + 2).registers(&successor(host), 100 * turn + 25);
        }
    }
    all.assert_quiet();
    master_only.assert_quiet();
}

#[test]
fn a_stop_is_known_from_a_log_that_never_gave_its_name() {
    let mut logs = Logs::default();
    stops(&mut logs, "rs1", 100);
    logs.expires("rs1", 102).master(9000, "INFO  [chore] master.HMaster: idle").assert_quiet();
}

#[test]
fn a_servers_log_that_ends_days_earlier_does_not_make_a_restart_a_crash() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0);
    logs.expires("rs1", 200_000).registers(&successor("rs1"), 200_030).assert_quiet();
}

#[test]
fn a_standalone_master_takes_its_server_with_it() {
    let hook =
        "INFO  [hook] regionserver.ShutdownHook: Shutdown hook starting; hbase.shutdown.hook=true";
    Logs::default().master(0, hook).expires("m1", 4).assert_quiet();
}

#[test]
fn the_shutdown_hook_does_not_excuse_an_abort() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0)
        .aborts("rs1", 100, "Unhandled: a bug")
        .expires("rs1", 102);
    assert_eq!(logs.incident().families, ["server-down"]);
}

#[test]
fn stopping_a_server_that_was_already_lost_excuses_nothing() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0).expires("rs1", 100);
    stops(&mut logs, "rs1", 900);
    assert_eq!(logs.incident().root_cause, "server-down");
}

#[test]
fn a_running_agent_gives_an_unexplained_departure_time_to_return() {
    let mut engine = engine();
    Logs::default().expires("rs1", 0).feed(&mut engine);
    assert!(engine.report(Some(at(170))).incidents.is_empty());
    assert_eq!(only(engine.report(Some(at(190)))).servers, [server("rs1")]);
}

#[test]
fn sessions_that_zookeeper_expires_are_no_incident() {
    let mut logs = Logs::default();
    for second in 0..200 {
        logs.log("zookeeper", "zk1", second, "INFO org.apache.zookeeper.server.ZooKeeperServer: Expiring session 0x77, timeout of 40000ms exceeded");
    }
    logs.assert_quiet();
}

#[test]
fn retries_at_a_start_matter_only_when_they_never_succeed() {
    let retrying = |until| {
        let mut logs = Logs::default();
        logs.log("datanode", "dn1", 0, "INFO org.apache.hadoop.hdfs.server.datanode.DataNode: STARTUP_MSG: \nSTARTUP_MSG: Starting DataNode");
        for second in 1..until {
            logs.log("datanode", "dn1", second, REFUSED);
        }
        logs
    };
    let done = "INFO org.apache.hadoop.hdfs.server.datanode.DataNode: Block pool BP-1 successfully registered with NN";
    retrying(240).log("datanode", "dn1", 241, done).assert_quiet();
    assert_eq!(retrying(240).incident().root_cause, "network");
    assert_eq!(retrying(900).log("datanode", "dn1", 901, done).incident().root_cause, "network");
}

#[test]
fn the_end_of_the_input_is_no_death() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0).starts("rs2", &server("rs2"), 0).ticks("rs2", 9000);
    assert_eq!(logs.report().findings, []);
}

#[test]
fn a_stop_line_with_an_unreadable_date_is_still_a_stop() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0).ticks("rs1", 500).expires("rs1", 510);
    assert_eq!(logs.incident().root_cause, "server-down");
    let stop = "Qap 5 Zzz 10:08:25 UTC 2024 Terminating regionserver";
    logs.raw("hbase-ops-regionserver-rs1.example.com.log", stop).assert_quiet();
}

#[test]
fn a_server_that_waits_for_its_master_has_not_paused() {
    let slept = "WARN  [rs] util.Sleeper: We slept 48000ms instead of 3000ms, this is likely due to a long garbage collecting pause";
    let waits = "WARN  [rs] regionserver.HRegionServer: reportForDuty failed; sleeping 48000 ms and then retrying.";
    Logs::default().rs("rs1", 0, waits).rs("rs1", 48, slept).assert_quiet();
    let later = Logs::default().rs("rs1", 0, waits).rs("rs1", 200, slept).incident();
    assert_eq!(later.root_cause, "jvm-pause");
}

/// Five minutes of `record` in the log of each host, after an hour of nothing.
fn noise(daemon: &str, hosts: &[&str], record: &str) -> Logs {
    let mut logs = Logs::default();
    for host in hosts {
        logs.log(daemon, host, 0, "INFO a.Chore: idle");
        (0..60).for_each(|turn| _ = logs.log(daemon, host, 3600 + 5 * turn, record));
    }
    logs
}

#[test]
fn what_a_server_refuses_its_clients_is_a_concern_and_what_it_is_refused_an_incident() {
    let denied = "org.apache.hadoop.security.AccessControlException: Permission denied: user=bob";
    let reply = format!("INFO ipc.Server: IPC Server handler 5 on 8020, call mkdirs: {denied}");
    let report = noise("namenode", &["nn1"], &reply).report();
    assert_eq!(titles(&report), [""; 0]);
    assert!(report.concerns[0].title.ends_with("turned down a client that was denied access"));
    let own = format!("WARN regionserver.HStore: Could not make a folder\n{denied}");
    assert_eq!(noise("regionserver", &["rs1"], &own).incident().root_cause, "auth");
}

#[test]
fn a_bad_request_to_every_server_is_not_a_fault_that_they_share() {
    let (hosts, thrown) = (["rs1", "rs2", "rs3"], "java.util.regex.PatternSyntaxException: *");
    let request = format!("ERROR [h] ipc.RpcServer: Unexpected throwable object\n{thrown}");
    noise("regionserver", &hosts, &request).assert_quiet();
    let own = format!("ERROR [chore] a.Sweeper: Could not sweep\n{thrown}");
    assert!(reason(&noise("regionserver", &hosts, &own).incident()).contains("sweep"));
}

#[test]
fn a_metrics_collector_that_is_away_wakes_nobody() {
    let failed = "Unable to send to ams1:6188\njava.net.NoRouteToHostException: No route to host";
    let from = |logger| noise("datanode", &["w1", "w2"], &format!("WARN {logger}: {failed}"));
    from("timeline.HadoopTimelineMetricsSink").assert_quiet();
    assert_eq!(from("datanode.DataNode").incident().root_cause, "network");
    let ntpd = "Mar  5 10:00:05 w1 ntpd[812]: sendto(2001:db8::1) (fd=-1): Network is unreachable";
    Logs::default().raw("messages", ntpd).assert_quiet();
}

#[test]
fn routine_complaints_wake_nobody_even_when_they_are_new_on_several_hosts() {
    let lines = include_str!("routine.txt").lines().filter(|line| !line.starts_with('#'));
    for (daemon, record) in lines.filter_map(|line| line.split_once(' ')) {
        let report = noise(daemon, &["w1", "w2"], &record.replace("\\n", "\n")).report();
        assert_eq!(titles(&report), [""; 0], "{record}");
    }
}
