//! Where records start and end, whose they are, and when they were written.

use super::*;
use crate::{Daemon, MAX_RECORD, fold_repeats};

const LEASE: &str = "INFO  [leases] regionserver.RSRpcServices: Scanner 7 lease expired";
const TRACE: &str = "\
2024-03-05 10:00:00,000 WARN  [flush] regionserver.HStore: Flush failed
java.io.IOException: No space left on device
\tat a.B.write(B.java:1)
Caused by: java.io.IOException: No space left on device
\t... 4 more
Caused by: java.lang.OutOfMemoryError: Java heap space
";

fn times(events: &[Event]) -> Vec<String> {
    events
        .iter()
        .map(|event| event.time.map_or("none".to_owned(), |time| time.to_string()))
        .collect()
}

#[test]
fn a_record_counts_once_in_each_family() {
    let events = read(TRACE.repeat(2));
    let mut found = found(&events);
    found.sort_unstable();
    assert_eq!(found, [("disk-full", 1), ("disk-full", 7), ("oom-heap", 1), ("oom-heap", 7)]);
}

#[test]
fn a_stack_trace_that_comes_late_still_belongs_to_its_record() {
    let mut events = read_in_steps(reader(LOG_NAME), TRACE.as_bytes(), End::Idle, || 5);
    // Its first line alone is an unknown warning.
    events.retain(|event| event.rule != crate::UNRECOGNISED);
    assert_eq!(found(&events), [("disk-full", 1), ("oom-heap", 1)]);
    assert_eq!(times(&events), ["2024-03-05T10:00:00.000Z"; 2]);
}

#[test]
fn lines_without_timestamps_are_records_of_their_own() {
    let events = read(
        "Scanner 1 lease expired\nScanner 2 lease expired\n\tat a.B.c(B.java:1)\nScanner 3 lease expired",
    );
    assert_eq!(events.iter().map(|event| event.line).collect::<Vec<_>>(), [1, 2, 4]);
    assert_eq!(times(&events), ["none"; 3]);
}

#[test]
fn the_jvms_last_words_do_not_take_the_time_of_the_line_above() {
    let events = read(
        "2024-03-05 10:00:00,000 INFO a.B: started\n#\n# java.lang.OutOfMemoryError: Java heap space\n# -XX:OnOutOfMemoryError=\"kill -9 %p\"\n",
    );
    assert_eq!(
        (found(&events), times(&events)),
        (vec![("oom-kill-hook", 2)], vec!["none".to_owned()])
    );
}

#[test]
fn an_overlong_line_is_cut_short_and_the_next_record_counts() {
    let record = format!("2024-03-05 10:00:00,000 {LEASE}");
    let log = format!("{record} {}\n{record}\n", "x".repeat(3 * MAX_RECORD));
    let events = read_in_steps(reader(LOG_NAME), log.as_bytes(), End::More, || MAX_RECORD / 2);
    assert_eq!(events.iter().map(|event| event.line).collect::<Vec<_>>(), [1, 2]);
    assert!(events[0].text.len() < 1000);
}

#[test]
fn the_repeated_autumn_hour_is_told_by_the_records_between() {
    let log = ["02:40", "02:55", "02:05", "02:30", "02:50", "03:10"]
        .map(|time| {
            format!(
                "2023-10-29 {time}:00,000 {}\n",
                if matches!(time, "02:40" | "02:50") { LEASE } else { "INFO a.B: idle" }
            )
        })
        .concat();
    for step in [30, usize::MAX] {
        let paris = reader_in(
            TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
            "2024-01-01T00:00:00Z",
            LOG_NAME,
        );
        let events = read_in_steps(paris, log.as_bytes(), End::More, || step);
        assert_eq!(times(&events), ["2023-10-29T00:40:00.000Z", "2023-10-29T01:50:00.000Z"]);
    }
}

#[test]
fn times_without_a_year_cross_new_year() {
    let log = ["Dec 31 23:59:58", "Jan  1 00:00:02"]
        .map(|time| format!("{time} db7 kernel: nf_conntrack: table full, dropping packet\n"));
    let events =
        read_with(reader_in(TimeZone::UTC, "2024-01-01T08:00:00Z", "syslog"), log.concat());
    assert_eq!(times(&events), ["2023-12-31T23:59:58.000Z", "2024-01-01T00:00:02.000Z"]);
    assert_eq!(
        (events[0].origin.daemon, events[0].origin.host.as_deref()),
        (Daemon::Kernel, Some("db7"))
    );
}

#[test]
fn a_log_names_its_daemon_when_its_file_does_not() {
    let name = "db7.example.com,16020,1709625601000";
    let log = format!(
        "2024-03-05 10:00:00,000 INFO  [rs] regionserver.HRegionServer: Serving as {name}, RpcServer on x\n2024-03-05 10:00:01,000 {LEASE}\n"
    );
    let origin = read_with(reader("stdin"), log).pop().unwrap().origin;
    assert_eq!((origin.daemon, origin.server.as_deref()), (Daemon::RegionServer, Some(name)));
}

#[test]
fn evidence_and_captures_are_redacted() {
    let events = read(
        "2024-03-05 10:00:00,000 FATAL [rs] regionserver.HRegionServer: ABORTING region server db7,16020,1: bad s3.secret.key=hunter2\n",
    );
    assert!(!events.is_empty() && !format!("{events:?}").contains("hunter2"));
}

#[test]
fn folding_keeps_the_count_and_the_worst() {
    let pause = |ms| {
        format!(
            "2024-03-05 10:00:00,000 INFO  [m] util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately {ms}ms\nNo GCs detected\n"
        )
    };
    let folded = fold_repeats(read([1100, 4000, 1200].map(pause).concat()));
    assert_eq!((folded.len(), folded[0].count, folded[0].line), (1, 3, 3));
}

#[test]
fn a_users_field_sees_the_timestamp() {
    let file = "[[field]]\nname = 'day'\npatterns = ['^(\\d+-\\d+-\\d+) ']\n";
    let catalogue = Catalogue::with_user_files(&[("own.toml".into(), file.into())]).unwrap();
    let events = catalogue.events_in(
        &["05", "06"].map(|day| format!("2024-03-{day} 10:00:00,000 {LEASE}\n")).concat(),
    );
    let days: Vec<_> = events.iter().map(|event| event.fields.get("day")).collect();
    assert_eq!(days, [Some("2024-03-05"), Some("2024-03-06")]);
}

#[test]
fn the_peer_is_found_after_any_run_of_spaces() {
    for spaces in [" ", "  ", "     "] {
        let log = format!("2024-03-05 10:00:00,000 {LEASE} [7]{spaces}on db9.example.com:16020");
        assert_eq!(read(log)[0].fields.get("peer"), Some("db9.example.com:16020"));
    }
}
