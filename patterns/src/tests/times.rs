//! Dates that are not the log's time, clocks that are wrong, and zones that differ.

use std::time::Duration;

use super::*;
use crate::{Bounds, Limit, LogStamp, Time};

const LEASE: &str = "INFO  [leases] regionserver.RSRpcServices: Scanner 7 lease expired";

fn at(text: &str) -> Time {
    format!("{text}Z").parse().unwrap()
}

fn end_of(mut reader: Reader, log: &str) -> Option<Time> {
    let mut events = Vec::new();
    reader.read(log.as_bytes(), End::Final, &mut events);
    events.iter().filter_map(|event| event.time).max()
}

#[test]
fn a_date_further_down_in_a_message_is_not_the_logs_time() {
    for date in [
        "2031-01-01 00:00:00 is when the ticket ends",
        "2031-01-01 00:00:00,000 Renewal is due",
        "2031-01-01T00:00:00Z is when the ticket ends",
        "[2031-01-01 00:00:00.000]Container exited",
        "Wed Jan 01 00:00:00 UTC 2031",
    ] {
        let log = format!(
            "2024-03-05 10:00:00,000 WARN  [t] a.B: note:\n{date}\nNo space left on device\n"
        );
        assert_eq!(end_of(reader(LOG_NAME), &log), Some(at("2024-03-05T10:00:00")), "{date}");
        assert_eq!(found(&read(&log)), [("disk-full", 1)], "{date}");
    }
}

#[test]
fn other_layouts_among_a_daemons_lines_keep_their_times() {
    for line in [
        "2024-03-05T10:05:00.000+0000: 5.4: [GC pause (young), 0.01 secs]",
        "2024-03-05 10:05:00\nFull thread dump OpenJDK:",
        "Di 5. Mär 10:05:00 CET 2024 Terminating regionserver",
        "Mar 05, 2024 10:05:00 AM a.B run",
        "2024-03-05 10:05:00,000 [main] a.B: no level",
    ] {
        let log = format!("2024-03-05 10:00:00,000 INFO  [t] a.B: idle\n{line}\n");
        assert_eq!(end_of(reader(LOG_NAME), &log), Some(at("2024-03-05T10:05:00")), "{line}");
    }
}

#[test]
fn a_stop_line_whose_date_cannot_be_read_is_still_a_record() {
    let log =
        "2024-03-05 10:00:00,000 INFO  [t] a.B: idle\n۱۵ اسفند ۱۴۰۲، ۱۰:۰۵:۰۰ Terminating master\n";
    let stop = read(log).remove(0);
    assert_eq!((stop.kind, stop.line), (EventKind::Fact(FactKind::StopRequested), 2));
}

/// The times that the records with these stamps are given, and how many are said to be corrected.
fn corrected(bounds: Bounds, stamps: &[&str]) -> (Vec<Time>, usize) {
    let log: String = stamps.iter().map(|stamp| format!("{stamp},000 {LEASE}\n")).collect();
    let mut reader = reader(LOG_NAME);
    reader.set_bounds(bounds);
    let (said, leases): (Vec<_>, Vec<_>) =
        read_with(reader, log).into_iter().partition(|event| event.rule == "log-clock-wrong");
    (leases.iter().filter_map(|event| event.time).collect(), said.len())
}

#[test]
fn records_from_a_wrong_clock_go_on_from_the_last_sound_one() {
    let now = Limit { time: at("2024-03-05T12:00:00"), slack: Duration::from_secs(300) };
    let written =
        Bounds { written: Some(now), earliest: Some(Limit::FIRST_LOGS), ..Bounds::default() };
    let by_last = Bounds { written: None, last_record: Some(now), ..written };
    let expected =
        ["10:00:00", "10:00:00", "10:00:30", "10:01:00"].map(|it| at(&format!("2024-03-05T{it}")));
    for bounds in [written, by_last] {
        for day in ["2025-03-05", "2024-03-06", "1970-01-01"] {
            let wrong = [format!("{day}T00:00:00"), format!("{day}T00:00:30")];
            let stamps = ["2024-03-05T10:00:00", &wrong[0], &wrong[1], "2024-03-05T10:01:00"];
            assert_eq!(corrected(bounds, &stamps), (expected.to_vec(), 2), "{day}");
        }
    }
    let first_is_wrong =
        corrected(written, &["2025-03-05T00:00:00", "2024-03-05T10:00:00", "2024-03-05T10:00:30"]);
    assert_eq!(first_is_wrong, (expected[..3].to_vec(), 1));
    let all_are = corrected(Bounds { end: Some(expected[0]), ..written }, &["2025-03-05T00:00:00"]);
    assert_eq!(all_are, (expected[..1].to_vec(), 1));
}

#[test]
fn long_gaps_and_joined_logs_are_believed() {
    let last = Some(Limit::in_any_zone(at("2024-03-01T00:00:00")));
    let stamps = [
        "2024-03-05T10:00:00",
        "2024-06-05T10:00:00",
        "2024-01-01T00:00:00",
        "2024-03-01T00:00:00",
    ];
    let bounds =
        Bounds { last_record: last, earliest: Some(Limit::FIRST_LOGS), ..Bounds::default() };
    assert_eq!(corrected(bounds, &stamps), (stamps.map(at).to_vec(), 0));
}

#[test]
fn only_whole_half_hours_are_taken_for_a_zone() {
    let written = at("2024-03-05T12:00:00");
    for (stamp, minutes) in [
        ("2024-03-05 11:59:59,000", Some(0)),
        ("2024-03-05 03:59:00,000", Some(480)),
        ("2024-03-05 17:30:00,000", Some(-330)),
        ("2024-03-05 03:50:00,000", None),
        ("2024-03-04 12:00:00,000", None),
        ("2024-03-05T04:00:00.000Z", None),
    ] {
        let options = ReadOptions { zone: TimeZone::UTC, now: written, host: None };
        let last = LogStamp::last(format!("{stamp} {LEASE}\n").as_bytes()).unwrap();
        assert_eq!(last.zone_shift_ms(options, written), minutes.map(|it| it * 60_000), "{stamp}");
    }
}
