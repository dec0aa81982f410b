//! What is joined, what stays apart, and which is the root.

use regionwatch_patterns::{Confidence, Severity};

use super::*;

const EXPIRED: &str = "regionserver:16020-0x51 received expired from ZooKeeper, aborting";

#[test]
fn a_pause_leads_all_that_follows_on_every_host() {
    let mut logs = Logs::default();
    logs.starts("rs3", &server("rs3"), 0).expires("rs3", 640);
    logs.loses_session("rs3", 648).pauses("rs3", 648, 48).aborts("rs3", 649, EXPIRED);
    logs.raw("job.log", "2024-03-05 10:11:30,000 WARN [main] mapred.YarnChild: org.apache.hadoop.hbase.client.ScannerTimeoutException: 91000ms passed since the last invocation, timeout is currently set to 60000");
    logs.kills_task("tt1", 1205, 1, 0);
    let incident = logs.incident();
    assert_eq!(incident.title, "rs3 aborted after a 48 s garbage collection");
    assert_eq!(
        incident.families,
        ["jvm-pause", "server-down", "zookeeper", "scanner-lease", "task-timeout"]
    );
    assert_eq!((incident.start, incident.confidence), (Some(at(600)), Confidence::High));
    assert_eq!(incident.servers[0], server("rs3"));
    assert_says(&incident, "blocked on HBase");
}

#[test]
fn a_frozen_host_is_told_from_a_collection() {
    let mut logs = Logs::default();
    logs.rs("rs1", 60, "WARN  [chore] util.Sleeper: We slept 44000ms instead of 3000ms, this is likely due to a long garbage collecting pause");
    logs.rs("rs1", 60, "WARN  [JvmPauseMonitor] util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately 41000ms\nNo GCs detected");
    assert_says(&logs.incident(), "tuning the heap will not help");
}

#[test]
fn unrelated_faults_in_one_minute_stay_apart() {
    let mut logs = Logs::default();
    logs.pauses("rs1", 100, 45).aborts("rs1", 101, EXPIRED).expires("rs1", 95);
    logs.rs("rs2", 110, "ERROR [flush] regionserver.HStore: Flush failed\njava.io.IOException: No space left on device");
    logs.pauses("rs4", 120, 35);
    let report = logs.report();
    let mut roots: Vec<_> =
        report.incidents.iter().map(|i| (i.root_cause.as_str(), i.servers.len())).collect();
    roots.sort_unstable();
    assert_eq!(roots, [("disk", 1), ("jvm-pause", 1), ("jvm-pause", 1)]);
}

#[test]
fn a_client_of_two_dead_servers_does_not_make_them_one() {
    let mut logs = Logs::default();
    for host in ["rs1", "rs2"] {
        logs.pauses(host, 100, 45).aborts(host, 101, EXPIRED);
        for second in 0..30 {
            logs.rs("rs9", 110 + 5 * second, &format!("WARN  [ship] client.Caller: java.net.ConnectException: Call to {host}.example.com/192.0.2.1{}:16020 failed on connection exception: java.net.ConnectException: Connection refused", &host[2..]));
        }
    }
    assert_eq!(logs.report().incidents.len(), 2);
}

#[test]
fn a_master_that_quotes_an_abort_has_not_aborted() {
    let (mut logs, name) = (Logs::default(), server("rs5"));
    logs.master(10, &format!("ERROR [handler] master.MasterRpcServices: Region server {name} reported a fatal error:\nABORTING region server {name}: IOE in log roller\nCause:\njava.io.IOException: All datanodes 192.0.2.8:50010 are bad. Aborting..."));
    let report = logs.report();
    assert!(report.findings.iter().all(|finding| finding.server.as_ref() == Some(&name)));
    let incident = only(report);
    assert_eq!((incident.root_cause.as_str(), incident.servers), ("hdfs", vec![name]));
}

#[test]
fn an_outage_that_fifty_servers_see_is_one_incident() {
    let zookeeper = "WARN  [main-SendThread(zk1.example.com:2181)] zookeeper.ClientCnxn: Session 0x51 for server null, unexpected error, closing socket connection and attempting reconnect\njava.net.ConnectException: Connection refused";
    let hdfs = "WARN  [DataStreamer] hdfs.DataStreamer: DataStreamer Exception\njava.io.IOException: File /hbase/WALs/a could only be written to 0 of the 1 minReplication nodes. There are 0 datanode(s) running";
    for (family, error, reason) in
        [("zookeeper", zookeeper, EXPIRED), ("hdfs", hdfs, "IOE in log roller")]
    {
        let mut logs = Logs::default();
        for number in 0..50 {
            let host = format!("rs{number}");
            for retry in 0..30 {
                logs.rs(&host, number + 5 * retry, error);
            }
            logs.aborts(&host, number + 150, reason);
        }
        let incident = logs.incident();
        let victims = incident.servers.iter().filter(|server| server.starts_with("rs")).count();
        assert_eq!((incident.root_cause.as_str(), victims), (family, 50));
        assert!(incident.title.ends_with("; 50 region servers aborted"), "{}", incident.title);
    }
}

#[test]
fn an_exhausted_datanode_explains_lost_leases_at_low_confidence() {
    let mut logs = Logs::default();
    logs.log("datanode", "dn2", 0, "ERROR org.apache.hadoop.hdfs.server.datanode.DataNode: DataXceiver\njava.io.IOException: xceiverCount 258 exceeds the limit of concurrent xcievers 256");
    for second in 60..120 {
        logs.rs("rs7", second, "WARN org.apache.hadoop.hdfs.DFSClient: org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException: No lease on /hbase/t/1/f File does not exist.");
    }
    let incident = logs.incident();
    assert_eq!(incident.families, ["resource-limit", "hdfs-lease"]);
    assert_eq!(incident.confidence, Confidence::Low);
    assert_says(&incident, "Only their timing");
}

#[test]
fn pauses_before_a_full_heap_are_its_effect() {
    let mut logs = Logs::default();
    logs.pauses("rs1", 100, 14).pauses("rs1", 200, 33);
    logs.rs("rs1", 230, "ERROR [handler] ipc.RpcServer: Unexpected throwable\njava.lang.OutOfMemoryError: Java heap space");
    assert_eq!(logs.incident().families, ["out-of-memory", "jvm-pause"]);
}

#[test]
fn timeouts_with_expired_leases_and_no_stall_mean_tasks_too_large() {
    let mut logs = Logs::default();
    for task in 0..12 {
        logs.rs(
            "rs1",
            70 + i64::from(task),
            "INFO org.apache.hadoop.hbase.regionserver.HRegionServer: Scanner 4417 lease expired",
        );
        logs.kills_task("tt1", 610 + i64::from(task), task, 0);
    }
    let incident = logs.incident();
    assert!(incident.title.starts_with("Tasks are too large"), "{}", incident.title);
    assert_says(&incident, "smaller tasks");
}

#[test]
fn one_kill_that_two_daemons_log_is_one_attempt() {
    let mut logs = Logs::default();
    for task in 0..3 {
        let id = format!("attempt_202403050900_0003_r_{task:06}_0");
        logs.kills_task("tt1", 600, task, 0);
        logs.log("jobtracker", "m1", 603, &format!("INFO org.apache.hadoop.mapred.TaskInProgress: Error from {id}: Task {id} failed to report status for 601 seconds. Killing!"));
    }
    let report = logs.report();
    assert_eq!(report.findings.iter().map(|finding| finding.count).sum::<u64>(), 6);
    let incident = only(report);
    assert_says(&incident, "3 attempts of 3 tasks");
    assert_says(&incident, "working without reporting");
}

#[test]
fn a_bare_expiry_says_which_log_would_tell_more() {
    let incident = Logs::default().expires("rs2", 0).incident();
    assert_eq!(
        (incident.root_cause.as_str(), incident.confidence),
        ("server-down", Confidence::Low)
    );
    assert_says(&incident, ".out files on rs2");
}

#[test]
fn a_warning_and_its_effect_are_an_incident_although_neither_is_alone() {
    let cause = "WARN  [MemStoreFlusher.0] regionserver.MemStoreFlusher: 5f0c2b9e7d1a4c38b6e90f12a3d47c55 has too many store files(17); delaying flush up to 90000 ms";
    let effect = "WARN  [handler] regionserver.HRegion: org.apache.hadoop.hbase.RegionTooBusyException: Over memstore limit=512.0 M, regionName=5f0c2b9e7d1a4c38b6e90f12a3d47c55";
    Logs::default().rs("rs1", 0, cause).assert_quiet();
    Logs::default().rs("rs1", 30, effect).assert_quiet();
    let incident = Logs::default().rs("rs1", 0, cause).rs("rs1", 30, effect).incident();
    assert_eq!(incident.families, ["compaction-backlog", "write-pressure"]);
}

#[test]
fn clocks_may_differ() {
    let mut logs = Logs::default();
    logs.pauses("rs1", 100, 40).aborts("rs1", 101, EXPIRED).expires("rs1", 45);
    assert_eq!(logs.incident().root_cause, "jvm-pause");
}

#[test]
fn a_short_and_a_full_name_are_one_host_unless_two_domains_claim_it() {
    let mut logs = Logs::default();
    logs.kernel("rs4", 0, "e1000e: eth0 NIC Link is Down").loses_session("rs4", 100);
    assert_eq!(logs.incident().root_cause, "packet-loss");
    logs.raw(
        "hbase-ops-regionserver-rs4.example.org.log",
        "2024-03-05 10:00:00,000 INFO  [main] a.B: idle",
    );
    assert_eq!(logs.report().incidents.len(), 2);
}

#[test]
fn unlogged_writes_are_reported_lost_when_their_server_dies() {
    let mut logs = Logs::default();
    logs.rs("rs1", 0, "INFO  [handler] regionserver.HRegion: writing data to region t,,1.5f0c2b9e7d1a4c38b6e90f12a3d47c55. with WAL disabled. Data may be lost in the event of a crash.");
    logs.assert_quiet();
    let incident = logs.pauses("rs1", 900, 50).aborts("rs1", 901, EXPIRED).incident();
    assert_says(&incident, "not yet flushed is lost");
}

#[test]
fn slow_syncs_are_tied_to_the_datanode_they_share() {
    let mut logs = Logs::default();
    for (second, other) in (0..20).zip([5, 6, 7].into_iter().cycle()) {
        logs.rs("rs1", 20 * second, &format!("INFO  [sync.0] wal.FSHLog: Slow sync cost: 6200 ms, current pipeline: [DatanodeInfoWithStorage[192.0.2.{other}:9866,DS-1,DISK], DatanodeInfoWithStorage[192.0.2.9:9866,DS-2,DISK]]"));
    }
    let incident = logs.incident();
    assert_eq!(incident.severity, Severity::Warning);
    assert_says(&incident, "192.0.2.9 is in every slow pipeline");
}

#[test]
fn a_master_that_stood_still_misreads_a_servers_clock() {
    let story = |pause: i64, skew_at: i64| {
        let mut logs = Logs::default();
        logs.master(100, &format!("WARN  [JvmPauseMonitor] util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately {pause}000ms\nNo GCs detected"));
        logs.master(skew_at, &format!("WARN  [handler] master.ServerManager: Reported time for server {} is out of sync with master by 24000ms. (Warning threshold is 10000ms; error threshold is 30000ms)", server("rs1")));
        logs
    };
    let incident = story(25, 100).incident();
    assert_eq!(
        incident.title,
        "HBase master on m1 paused for 25 s, and so misread the clock of rs1"
    );
    assert_eq!(incident.root_cause, "jvm-pause");
    let mut own_pause = story(11, 400);
    own_pause.starts("rs1", &server("rs1"), 300).pauses("rs1", 399, 45);
    assert!(!titles(&own_pause.report()).concat().contains("misread"));
    for (pause, skew_at) in [(11, 100), (25, 60), (25, 130)] {
        let report = story(pause, skew_at).report();
        assert!(
            report.incidents.iter().any(|it| it.root_cause == "clock-skew"),
            "{pause} {skew_at}"
        );
    }
}
