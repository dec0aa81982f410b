//! Files that hold several logs.

use super::*;
use crate::Daemon;

const PAUSE: &str = "2024-03-05 10:00:48,000 WARN  [m] util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately 41000ms";
const GC: &str = "GC pool 'G1 Old Generation' had collection(s): count=1 time=41100ms";
const IDLE: &str = "2024-03-05 10:00:48,001 INFO  [main] a.B: idle";

fn serving(host: &str) -> String {
    format!(
        "2024-03-05 09:00:00,000 INFO  [rs] regionserver.HRegionServer: Serving as {host},16020,1"
    )
}

fn findings(mut events: Vec<Event>) -> Vec<Event> {
    events.retain(|event| matches!(event.kind, EventKind::Finding(_)));
    events
}

#[test]
fn each_prefix_is_a_log_of_its_own_however_they_are_interleaved_and_cut() {
    let alone = findings(read(format!("{PAUSE}\n{GC}\n"))).remove(0);
    let (one, two) = (serving("db-1"), serving("db-2"));
    let mut lines = vec![("db-1", &*one), ("db-2", &two), ("db-1", PAUSE), ("db-2", IDLE)];
    lines.extend([("db-2", "No GCs detected"), ("db-1", GC)]);
    lines.extend([("db-2", IDLE); 80]);
    for form in [
        "[pod/HOST/main] ",
        "[pod/HOST/main] 2024-03-05T11:00:00.123456789Z ",
        "HOST   | ",
        "\x1b[36mHOST  |\x1b[0m 2024-03-05T11:00:00.123456789Z ",
        "HOST: ",
        "HOST\t",
        "HOST main ",
        "logs/hbase-ops-regionserver-HOST.log:",
        "logs/hbase-ops-regionserver-HOST.log:17:",
        "Mar  5 11:00:00 HOST hbase[7]: ",
    ] {
        let line = |(host, text): &(&str, &str)| format!("{}{text}\n", form.replace("HOST", host));
        let text: String = lines.iter().map(line).collect();
        for step in [50, 700, usize::MAX] {
            let events = read_in_steps(reader("stdin"), text.as_bytes(), End::More, || step);
            let [pause] = &findings(events)[..] else { panic!("{form}, in steps of {step}") };
            assert_eq!(
                (&pause.rule, &pause.text, pause.line),
                (&alone.rule, &alone.text, 3),
                "{form}"
            );
            let origin = &pause.origin;
            assert_eq!(
                (origin.host.as_deref(), origin.server.as_deref(), origin.daemon),
                (Some("db-1"), Some("db-1,16020,1"), Daemon::RegionServer),
                "{form}"
            );
        }
    }
}

#[test]
fn a_containers_name_gives_its_daemon_and_yields_to_the_host_that_the_log_names() {
    let text = format!(
        "hbase-master_1 | {PAUSE}\nhadoop-master | {PAUSE}\nrs_1 | {}\nrs_1 | {PAUSE}\n",
        serving("0a1b2c")
    );
    let events = findings(read_with(reader("compose.log"), text));
    let origins = events.iter().map(|it| (it.origin.daemon, it.origin.host.as_deref().unwrap()));
    assert_eq!(
        Vec::from_iter(origins),
        [
            (Daemon::Master, "hbase-master_1"),
            (Daemon::Unknown, "hadoop-master"),
            (Daemon::RegionServer, "0a1b2c")
        ]
    );
}

#[test]
fn each_container_in_yarns_output_is_a_task_on_its_node() {
    let rule = "=".repeat(60);
    let text = format!(
        "{IDLE}\n\nContainer: container_17_0001_01_000002 on w1.example.com_45454\n{rule}\n\
         LogType:syslog\nLog Upload Time:Tue Mar 05 12:00:00 +0000 2024\nLogLength:9\nLog Contents:\n\
         {PAUSE}\nEnd of LogType:syslog\n\n\
         Container: container_17_0001_01_000003 on w2.example.com:8041\nLogAggregationType: LOCAL\n\
         {rule}\nLogType:stderr\nLogContents:\njava.lang.OutOfMemoryError: Java heap space\n"
    );
    for step in [40, usize::MAX] {
        let events =
            findings(read_in_steps(reader("app.txt"), text.as_bytes(), End::More, || step));
        let gist = events.iter().map(|it| (it.line, it.origin.daemon, it.origin.host.as_deref()));
        assert_eq!(
            Vec::from_iter(gist),
            [(9, Daemon::Task, Some("w1.example.com")), (17, Daemon::Task, Some("w2.example.com"))]
        );
        assert_ne!(events[0].origin.stream, events[1].origin.stream);
    }
}

#[test]
fn headings_of_tail_pssh_and_ansible_part_the_logs() {
    for heading in [
        "==> hbase-ops-regionserver-HOST.log <==",
        "[1] 10:05:00 [SUCCESS] HOST",
        "HOST | CHANGED | rc=0 >>",
    ] {
        let [one, two] = ["db1", "db2"].map(|host| heading.replace("HOST", host));
        let events =
            findings(read_with(reader("stdin"), format!("{one}\n{IDLE}\n{two}\n{PAUSE}\n")));
        assert_eq!((events[0].origin.host.as_deref(), events[0].line), (Some("db2"), 4));
    }
}

#[test]
fn the_journal_names_the_unit_and_dates_a_layout_without_times() {
    let entry = serde_json::json!({
        "__REALTIME_TIMESTAMP": "1709632848000000", "_HOSTNAME": "db7", "SYSLOG_IDENTIFIER": "java",
        "_SYSTEMD_UNIT": "hbase-regionserver.service", "MESSAGE": &PAUSE[24..],
    });
    let pause = findings(read_with(reader("stdin"), entry.to_string())).remove(0);
    assert_eq!(
        (pause.origin.daemon, pause.origin.host.as_deref(), pause.time),
        (Daemon::RegionServer, Some("db7"), "2024-03-05T10:00:48Z".parse().ok())
    );
}

#[test]
fn a_stored_reader_goes_on_with_each_log_and_holds_no_text() {
    let mut first = reader("stdin");
    first.read(
        format!("db1: {}\ndb2: {IDLE}\n", serving("db1")).as_bytes(),
        End::Idle,
        &mut vec![],
    );
    let stored = serde_json::to_string(first.state()).unwrap();
    assert!(!stored.contains("idle"));
    let options = ReadOptions { zone: TimeZone::UTC, now: crate::Time(0), host: None };
    let next =
        Reader::resume(Catalogue::builtin(), options, serde_json::from_str(&stored).unwrap());
    let pause = findings(read_with(next, format!("db1: {PAUSE}\n"))).remove(0);
    assert_eq!((pause.origin.server.as_deref(), pause.line), (Some("db1,16020,1"), 3));
}
