//! Failures that no single record states.

use regionwatch_patterns::Severity;

use super::*;

const BLOCK: &str = "INFO org.apache.hadoop.hbase.regionserver.HRegion: Blocking updates for 'IPC Server handler 2 on 60020' on region orders,k5,1267776001234: memstore size 128.4m is >= than blocking 128.0m size";
const UNBLOCK: &str = "INFO org.apache.hadoop.hbase.regionserver.HRegion: Unblocking updates for region orders,k5,1267776001234 'IPC Server handler 2 on 60020'";
const FLUSH: &str = "INFO  [MemStoreFlusher.0] regionserver.HRegion: Flushing 5f0c2b9e7d1a4c38b6e90f12a3d47c55 1/1 column families, dataSize=12 MB";
const FLUSHED: &str = "INFO  [MemStoreFlusher.0] regionserver.HRegion: Finished flush of dataSize ~12 MB/12000000, heapSize ~14 MB/14000000, currentSize=0 B/0 for 5f0c2b9e7d1a4c38b6e90f12a3d47c55 in 900ms, sequenceid=9, compaction requested=false";

fn has(report: &Report, family: &str) -> bool {
    report.findings.iter().any(|finding| finding.family == family)
}

#[test]
fn updates_that_block_for_ever_lead_the_kill_retry_cycle() {
    let mut logs = Logs::default();
    logs.rs("rs1", 0, "INFO org.apache.zookeeper.ZooKeeper: Client environment:java.class.path=/opt/hbase/hbase-0.20.3.jar");
    logs.rs("rs1", 60, BLOCK);
    for minute in 2..35 {
        logs.ticks("rs1", 60 * minute);
    }
    for attempt in 0..3 {
        for task in 0..4 {
            logs.kills_task("tt1", 670 + 610 * i64::from(attempt) + i64::from(task), task, attempt);
        }
    }
    let incident = logs.incident();
    assert_eq!(incident.families, ["stall", "write-pressure", "task-timeout"]);
    assert!(incident.title.starts_with("rs1 has blocked updates"), "{}", incident.title);
    for wanted in ["12 attempts of 4 tasks", "up to 3 times", "blocked on HBase", "0.20.6"] {
        assert_says(&incident, wanted);
    }
}

#[test]
fn work_that_ends_or_whose_log_ends_is_no_stall() {
    for (begins, ends) in [(BLOCK, UNBLOCK), (FLUSH, FLUSHED)] {
        let mut logs = Logs::default();
        assert!(!has(&logs.rs("rs1", 0, begins).ticks("rs2", 5000).report(), "stall"));
        assert!(has(&logs.clone().ticks("rs1", 5000).report(), "stall"));
        assert!(!has(
            &logs.clone().starts("rs1", &successor("rs1"), 4000).ticks("rs1", 5000).report(),
            "stall"
        ));
        assert!(!has(&logs.rs("rs1", 3, ends).ticks("rs1", 5000).report(), "stall"));
    }
}

#[test]
fn a_stall_that_ends_at_last_is_resolved() {
    let incident = Logs::default().rs("rs1", 0, FLUSH).rs("rs1", 1500, FLUSHED).incident();
    assert_eq!((incident.root_cause.as_str(), incident.end), ("stall", Some(at(1500))));
}

#[test]
fn a_log_that_stops_is_only_a_finding_until_something_explains_it() {
    let mut logs = Logs::default();
    logs.starts("rs1", &server("rs1"), 0).ticks("rs1", 500).starts("rs1", &successor("rs1"), 2000);
    let report = logs.report();
    assert_eq!(
        (report.findings[0].signature.as_str(), report.incidents.len()),
        ("log-stops-without-shutdown", 0)
    );

    logs.expires("rs1", 640);
    assert_says(&logs.incident(), "killed or is frozen");

    let mut by_hook = logs.clone();
    by_hook.raw("hbase-ops-regionserver-rs1.example.com.out.1", "#\n# java.lang.OutOfMemoryError: Java heap space\n# -XX:OnOutOfMemoryError=\"kill -9 %p\"\n#   Executing /bin/sh -c \"kill -9 4242\"...");
    let by_kernel =
        logs.kernel("rs1", 550, "Out of memory: Killed process 4242 (java) total-vm:9000000kB");
    for incident in [by_hook.incident(), by_kernel.incident()] {
        assert_eq!(incident.families, ["out-of-memory", "server-down"]);
        assert_eq!((&incident.servers, incident.end), (&vec![server("rs1")], Some(at(2005))));
        let mut evidence = incident.timeline.iter().flat_map(|step| &step.evidence);
        assert!(evidence.any(|it| it.text.contains("starts again here, with no shutdown")));
    }
}

fn errors_about_rs4() -> Logs {
    let mut logs = Logs::default();
    let call = "WARN  [ship] client.Caller: java.io.IOException: Call to rs4.example.com/192.0.2.4:16020 failed on";
    for second in [20, 50, 80] {
        logs.rs(
            "rs1",
            second,
            &format!("{call} local exception: java.io.IOException: Connection reset by peer"),
        );
        logs.rs("rs2", second, "WARN  [DataStreamer] hdfs.DFSClient: java.net.SocketTimeoutException: 60000 millis timeout while waiting for channel to be ready for read. ch : java.nio.channels.SocketChannel[connected local=/192.0.2.2:40100 remote=/192.0.2.4:9866]");
        logs.rs(
            "rs3",
            second,
            &format!("{call} local exception: java.net.NoRouteToHostException: No route to host"),
        );
    }
    logs
}

#[test]
fn a_flapping_link_leads_the_errors_that_others_see() {
    let mut logs = errors_about_rs4();
    for second in [10, 40, 70] {
        logs.kernel("rs4", second, "e1000e: eth0 NIC Link is Down");
        logs.kernel("rs4", second + 8, "e1000e: eth0 NIC Link is Up 1000 Mbps Full Duplex");
    }
    let incident = logs.incident();
    assert_eq!(incident.families, ["packet-loss", "network"]);
    assert!(incident.title.starts_with("rs4 "), "{}", incident.title);
}

#[test]
fn errors_of_many_kinds_about_one_host_make_its_network_the_suspect() {
    let incident = errors_about_rs4().incident();
    assert_eq!(
        (incident.root_cause.as_str(), incident.servers[0].as_str()),
        ("packet-loss", "rs4.example.com")
    );
    // Unless it was simply dead.
    let report = errors_about_rs4().aborts("rs4", 10, "Unhandled: a bug").report();
    assert!(!has(&report, "packet-loss"));
}

#[test]
fn unknown_errors_show_only_in_a_burst() {
    let errors = |count: i64, apart: i64| {
        let mut logs = Logs::default();
        for number in 0..count {
            logs.rs(
                "rs1",
                number * apart / 10,
                &format!("ERROR [pool-{number}] audit.Exporter: Batch {number} was rejected"),
            );
        }
        logs.report()
    };
    assert_eq!(errors(500, 300).findings, []);
    let burst = errors(30, 1);
    assert_eq!((burst.findings[0].family.as_str(), burst.findings[0].count), ("unrecognised", 30));
    assert!(burst.incidents.is_empty());
    assert_eq!(only(errors(300, 1)).severity, Severity::Warning);
}
