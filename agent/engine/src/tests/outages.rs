//! Who is to blame, across the whole stack.

use regionwatch_patterns::{Confidence, Severity};

use super::*;
use crate::alerts::Silences;
use crate::report::{ProcessState, Silence};

const SERVERS: [&str; 3] = ["rs1", "rs2", "rs3"];

fn call(to: &str, how: &str) -> String {
    format!("WARN  [sync] ipc.Client: Call failed\njava.io.IOException: Call to {to} failed: {how}")
}

fn refused(to: &str) -> String {
    call(to, "java.net.ConnectException: Connection refused")
}

fn unanswered(to: &str) -> String {
    call(to, "java.net.SocketTimeoutException: Read timed out")
}

/// A NameNode, an active master and three region servers, all up by second 20.
fn cluster() -> Logs {
    let mut logs = Logs::default();
    logs.boots("namenode", "nn1", 5, 0);
    starts_master(&mut logs, "m1", 5).master(6, &active("m1"));
    logs.master(18, "INFO  [m] master.HMaster: Master has completed initialization 9sec");
    for host in SERVERS {
        logs.starts(host, &server(host), 10).registers(&server(host), 19);
    }
    logs
}

fn starts_master<'l>(logs: &'l mut Logs, host: &str, seconds: i64) -> &'l mut Logs {
    let file = format!("hbase-ops-master-{host}.example.com.log");
    logs.raw(&file, &format!("Tue Mar  5 10:00:{seconds:02} UTC 2024 Starting master on {host}"))
}

fn active(host: &str) -> String {
    format!(
        "INFO  [m] master.ActiveMasterManager: Registered as active master={host}.example.com,16000,1"
    )
}

fn state(report: &Report, role: &str) -> ProcessState {
    report.processes.iter().find(|process| process.role == role).unwrap().state
}

#[test]
fn a_killed_namenode_is_blamed_for_all_that_it_takes_down() {
    let mut logs = cluster();
    logs.log("namenode", "nn1", 595, "INFO a.FSEditLog: Number of transactions: 9");
    for host in SERVERS {
        logs.rs(host, 600, &refused("192.0.2.5:8020")).aborts(host, 640, "Unhandled: a timeout");
    }
    let report = logs.report();
    assert_eq!(state(&report, "namenode"), ProcessState::Dead);
    let incident = only(report);
    assert_eq!(incident.title, "NameNode on nn1 died without a word; all 3 region servers aborted");
    assert_eq!(
        (culprit(&incident), incident.severity),
        ("namenode nn1".into(), Severity::Critical)
    );
    assert!(incident.impact.summary.starts_with("all of HBase was down"));
    assert_says(&incident, "no last words");
    assert!(incident.timeline.is_sorted_by_key(|step| step.time));
}

#[test]
fn callers_blame_a_process_whose_log_was_not_given() {
    let mut logs = Logs::default();
    for (host, second) in SERVERS.into_iter().flat_map(|it| (0..20).map(move |n| (it, 10 * n))) {
        logs.rs(host, second, &refused("nn7.example.com/192.0.2.5:8020"));
    }
    let incident = logs.incident();
    assert_eq!(
        (culprit(&incident), incident.confidence),
        ("namenode nn7".into(), Confidence::Medium)
    );
    assert_says(&incident, "The log of NameNode on nn7 would tell more");
}

#[test]
fn one_caller_that_reaches_nobody_blames_its_own_host() {
    let mut logs = cluster();
    for second in (600..700).step_by(10) {
        logs.rs("rs2", second, &unanswered("nn1.example.com/192.0.2.5:8020"));
        logs.rs("rs2", second + 1, &unanswered("m1.example.com/192.0.2.6:16000"));
    }
    logs.log("namenode", "nn1", 800, "INFO a.B: idle").master(800, "INFO a.B: idle");
    assert_eq!(culprit(&logs.incident()), "host rs2");
}

#[test]
fn a_takeover_shows_a_death_unless_the_master_was_stopped() {
    let mut logs = cluster();
    starts_master(&mut logs, "m2", 7);
    logs.log(
        "master",
        "m2",
        9,
        "INFO  [m] master.ActiveMasterManager: Another master is the active master, m1",
    );
    logs.master(580, "INFO a.B: idle").log("master", "m2", 640, &active("m2"));
    let incident = logs.incident();
    assert_eq!(
        incident.title,
        "HBase master on m1 died without a word; HBase master on m2 took over"
    );
    assert_eq!(incident.severity, Severity::Warning);
    let stop = "Tue Mar  5 10:10:30 UTC 2024 Terminating master";
    logs.raw("hbase-ops-master-m1.example.com.log", stop).assert_quiet();
}

#[test]
fn expired_sessions_show_that_all_of_hbase_was_killed() {
    let mut logs = cluster();
    for (number, host) in SERVERS.into_iter().enumerate() {
        let own = logs.0.iter_mut().find(|(file, _)| file.contains(host)).unwrap();
        let opened = format!(
            "2024-03-05 10:00:12,000 INFO  [main] zookeeper.ClientCnxn: Session establishment complete on server zk1/192.0.2.3:2181, session id = 0xa{number}, negotiated timeout = 40000\n"
        );
        own.1.insert_str(own.1.find('\n').unwrap() + 1, &opened);
        let expiry = format!(
            "INFO  [t] server.ZooKeeperServer: Expiring session 0xa{number}, timeout of 40000ms exceeded"
        );
        logs.ticks(host, 590).log("zookeeper", "zk1", 640, &expiry);
    }
    let incident = logs.incident();
    assert!(incident.title.ends_with("all 3 region servers went down"), "{}", incident.title);
    assert_eq!(incident.severity, Severity::Critical);
}

#[test]
fn an_exit_is_deliberate_only_after_a_signal() {
    let mut logs = Logs::default();
    logs.boots("datanode", "dn1", 7, 0);
    assert_eq!(
        culprit(&logs.clone().shuts_down("datanode", "dn1", 900).incident()),
        "datanode dn1"
    );
    logs.log("datanode", "dn1", 899, "ERROR a.DataNode: RECEIVED SIGNAL 15: SIGTERM");
    let report = logs.shuts_down("datanode", "dn1", 900).report();
    assert_eq!((state(&report, "datanode"), report.incidents.len()), (ProcessState::Stopped, 0));
}

#[test]
fn failed_starts_are_one_incident_that_ends_when_the_daemon_serves() {
    let mut logs = Logs::default();
    for start in [0, 20, 4000, 90_000] {
        logs.banner("datanode", "dn1", 7, start);
        logs.log(
            "datanode",
            "dn1",
            start + 2,
            "ERROR a.Plugin: Cannot load\norg.example.KeyException: no key 7",
        );
        logs.shuts_down("datanode", "dn1", start + 2);
    }
    let incident = logs.incident();
    assert!(incident.is_open() && reason(&incident).contains("no key 7"), "{incident:#?}");
    assert_eq!(logs.boots("datanode", "dn1", 7, 95_000).incident().end, Some(at(95_005)));
}

#[test]
fn a_frozen_host_is_one_incident_however_many_daemons_it_has() {
    let mut logs = Logs::default();
    for daemon in ["namenode", "datanode", "nodemanager"] {
        logs.log(daemon, "h1", 100, "WARN a.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately 41000ms\nNo GCs detected");
    }
    assert_eq!(culprit(&logs.incident()), "host h1");
}

#[test]
fn a_long_dead_daemon_does_not_swallow_a_new_outage_on_its_host() {
    let mut logs = Logs::default();
    logs.boots("resourcemanager", "h1", 5, 0).shuts_down("resourcemanager", "h1", 100);
    for second in (700..1000).step_by(10) {
        logs.rs("rs1", second, &refused("h1.example.com/192.0.2.5:8020"));
    }
    let mut culprits = Vec::from_iter(logs.report().incidents.iter().map(culprit));
    culprits.sort();
    assert_eq!(culprits, ["namenode h1", "resourcemanager h1"]);
}

#[test]
fn a_row_key_neither_hides_an_abort_nor_fakes_one() {
    let row = |key: &str| format!("WARN  [handler] regionserver.HRegion: Could not lock {key}");
    let mut logs = cluster();
    logs.rs("rs1", 600, &row("ABORTING region server x,1,2: y")).ticks("rs1", 610).assert_quiet();
    logs.rs("rs1", 620, &row("Shutdown hook starting")).aborts("rs1", 640, "Unhandled: a bug");
    assert_eq!(culprit(&logs.incident()), "regionserver rs1");
}

#[test]
fn a_starved_master_opens_no_clock_incident_when_the_servers_log_shows_the_same_time() {
    let story = |answered: i64| {
        let mut logs = Logs::default();
        logs.master(100, &format!("WARN  [handler] master.ServerManager: Reported time for server {} is out of sync with master by 24000ms. (Warning threshold is 10000ms; error threshold is 30000ms)", server("rs1")));
        logs.starts("rs1", &server("rs1"), answered - 5).report().incidents.len()
    };
    assert_eq!((story(100), story(76)), (0, 1));
}

#[test]
fn what_people_did_just_before_is_listed() {
    let mut logs = cluster();
    logs.master(3000, "INFO  [h] master.HMaster: Client=etl//192.0.2.9 disable orders");
    logs.log(
        "namenode",
        "nn1",
        3100,
        "INFO a.StateChange: STATE* Safe mode is ON.\nIt was turned on manually.",
    );
    let incident = logs.aborts("rs1", 3110, "Unhandled: a flush").incident();
    assert_eq!(culprit(&incident), "namenode nn1");
    let changes = Vec::from_iter(incident.changes.iter().map(|change| change.text.as_str()));
    assert_eq!(
        changes,
        ["etl asked to disable the table orders", "Safe mode was turned on by hand"]
    );
}

#[test]
fn a_task_that_is_retried_is_critical_only_if_its_job_fails() {
    let mut logs = Logs::default();
    let incident = logs.kills_task("tt1", 600, 1, 0).kills_task("tt1", 1210, 1, 1).incident();
    assert_eq!((culprit(&incident), incident.severity), ("task tt1".into(), Severity::Warning));
    logs.raw("client.log", "2024-03-05 10:21:00,000 INFO mapreduce.Job: Job job_202403050900_0003 failed with state FAILED due to: x");
    let incident = logs.incident();
    assert_eq!(
        (incident.severity, incident.impact.failed_jobs),
        (Severity::Critical, vec!["job_202403050900_0003".to_owned()])
    );
}

#[test]
fn a_silence_on_a_host_covers_its_roles_and_addresses() {
    let mut logs = Logs::default();
    logs.boots("datanode", "dn1", 7, 0).log("datanode", "dn1", 600, "INFO a.B: idle");
    logs.log(
        "namenode",
        "nn1",
        1230,
        "INFO a.StateChange: BLOCK* removeDeadDatanode: lost heartbeat from 192.0.2.7:9866",
    );
    for (server, is_covered) in [("dn1", true), ("192.0.2.7", true), ("nn1", false)] {
        let (mut silences, mut incidents) = (Silences::default(), [logs.incident()]);
        let silence =
            Silence { server: Some(server.into()), until: at(9000), ..Silence::default() };
        silences.add(silence, at(0)).unwrap();
        silences.mark(&mut incidents, at(1300));
        assert_eq!(incidents[0].silenced_by.is_some(), is_covered, "{server}");
    }
}

#[test]
fn a_restart_within_the_second_of_the_shutdown_is_no_death() {
    let (mut logs, file) = (cluster(), "hbase-ops-master-m1.example.com.log");
    logs.raw(file, "Tue Mar  5 10:10:10 UTC 2024 Terminating master");
    logs.raw(
        file,
        "2024-03-05 10:10:13,400 INFO  [hook] regionserver.ShutdownHook: Shutdown hook finished.",
    );
    logs.raw(file, "Tue Mar  5 10:10:13 UTC 2024 Starting master on m1").assert_quiet();
}

#[test]
fn a_host_whose_kernel_does_not_answer_is_the_culprit() {
    let mut logs = cluster();
    logs.log("namenode", "nn1", 595, "INFO a.FSEditLog: Number of transactions: 9");
    for host in SERVERS {
        logs.rs(
            host,
            610,
            &call("192.0.2.5:8020", "java.net.NoRouteToHostException: No route to host"),
        );
    }
    assert_eq!(culprit(&logs.incident()), "host nn1");
}

#[test]
fn a_start_that_leaves_only_an_error_in_its_out_file_has_failed() {
    let mut logs = Logs::default();
    for second in [5, 15, 25] {
        starts_master(&mut logs, "m1", second);
    }
    let error = "Error: Unable to initialize main class a.Main\nCaused by: java.lang.NoClassDefFoundError: a/B";
    let incident = logs.raw("hbase-ops-master-m1.example.com.out", error).incident();
    assert_eq!(
        (culprit(&incident), &*incident.root_cause),
        ("master m1".into(), "misconfiguration")
    );
}

#[test]
fn one_caller_with_no_route_to_a_whole_ensemble_blames_its_own_host() {
    let mut logs = Logs::default();
    for (second, member) in (0..).zip(["zk1", "zk2", "zk3"]) {
        let to = format!("{member}.example.com:2181");
        logs.rs("rs2", second, &call(&to, "java.net.NoRouteToHostException: No route to host"));
    }
    assert_eq!(culprit(&logs.incident()), "host rs2");
}

#[test]
fn a_zookeeper_that_wakes_from_a_freeze_is_no_witness_of_a_death() {
    let mut logs = cluster();
    logs.boots("zkfc", "nn1", 5, 0).log("zkfc", "nn1", 9, "INFO a.ClientCnxn: Session establishment complete on server zk1/192.0.2.3:2181, session id = 0xa1, negotiated timeout = 10000");
    logs.log(
        "zookeeper",
        "zk1",
        4000,
        "INFO  [t] server.ZooKeeperServer: Expiring session 0xa1, timeout of 10000ms exceeded",
    );
    assert_eq!(state(&logs.report(), "zkfc"), ProcessState::Dead);
    logs.rs("rs1", 3970, "WARN  [main-SendThread(zk1.example.com:2181)] zookeeper.ClientCnxn: Client session timed out, have not heard from server in 10000ms");
    assert_ne!(state(&logs.report(), "zkfc"), ProcessState::Dead);
}

#[test]
fn an_abort_is_not_the_cause_of_what_its_server_said_of_a_region_before() {
    let region = "0f3a9c1be2d4478899aabbccddeeff01";
    let refusal = format!(
        "org.apache.hadoop.hdfs.server.namenode.SafeModeException: Cannot create directory \
         /hbase/data/default/orders/{region}/.tmp/d. Name node is in safe mode."
    );
    let name = format!("orders,,1700000000000.{region}.");
    let mut logs = Logs::default();
    for host in ["rs1", "rs2"] {
        logs.starts(host, &server(host), 0);
    }
    logs.rs("rs1", 10, &format!("INFO [main] handler.AssignRegionHandler: Opened {name}"));
    let dropped = format!("org.apache.hadoop.hbase.DroppedSnapshotException: region: {name}");
    logs.rs(
        "rs1",
        1000,
        &format!("WARN [main] a.B: Cache flush failed for region {name}\n{refusal}"),
    );
    logs.aborts("rs1", 1009, &format!("Replay of WAL required\n{dropped}\nCaused by: {refusal}"));
    assert_eq!(logs.incident().root_cause, "hdfs");
}

#[test]
fn datanodes_that_fill_one_after_another_are_one_outage_that_began_with_the_first() {
    let mut logs = Logs::default();
    let full = [
        "org.apache.hadoop.util.DiskChecker$DiskOutOfSpaceException: Out of space: The volume with the most available space (=0 B) is less than the block size (=8388608 B).",
        "java.io.IOException: No space left on device",
    ];
    for (number, host) in (0..).zip(["dn1", "dn2"]) {
        let record = format!("ERROR a.DataNode: Could not write\n{}", full[number as usize]);
        logs.boots("datanode", host, number + 1, 0).log(
            "datanode",
            host,
            900 + 40 * i64::from(number),
            &record,
        );
    }
    let incident = logs.incident();
    assert_eq!(culprit(&incident), "datanode dn1");
    assert_says(&incident, "The same happened to DataNode on dn2");
}

#[test]
fn a_deadlock_in_the_dump_that_a_zkfc_logs_is_its_namenodes() {
    let dump = "INFO tools.DFSZKFailoverController: -- Local NN thread dump --\nProcess Thread Dump: \n\
        Thread 41 (a):\n  State: BLOCKED\n  Blocked on x.Log@1f\n  Blocked by 42 (b)\n\
        Thread 42 (b):\n  State: BLOCKED\n  Blocked on x.Map@2e\n  Blocked by 41 (a)";
    assert_eq!(culprit(&Logs::default().log("zkfc", "nn1", 0, dump).incident()), "namenode nn1");
}
