//! Logs whose times are not the agent's.

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn line(time: Time, number: u64) -> String {
    let stamp = time.format(&TimeZone::UTC, "%Y-%m-%d %H:%M:%S,%3f");
    format!("{stamp} INFO test.Log: numbered record {number} ends\n")
}

fn times(rig: &Rig) -> Vec<Time> {
    rig.numbered().filter_map(|event| event.time).collect()
}

#[test]
fn a_log_in_another_zone_is_given_our_times_with_its_rotated_files() {
    for minutes in [-480, -210, 330] {
        let (mut rig, now) = (Rig::new(), crate::now());
        let there = |time: Time| Time(time.0 + minutes * 60_000);
        let mut expected = vec![now - 5 * HOUR, now - HOUR / 4, now - HOUR / 60];
        rig.append("rs.log.1.gz", gzipped(line(there(expected[0]), 0).as_bytes()));
        rig.append("rs.log", line(there(expected[1]), 1) + &line(there(expected[2]), 2));
        rig.read();
        rig.crash();
        // Too far from its file's time to tell the zone by itself.
        expected.push(now + rig.ahead - HOUR / 10);
        rig.append("rs.log", line(there(expected[3]), 3));
        rig.expect(0..4);
        assert_eq!(times(&rig), expected);
        let shifts = Vec::from_iter(rig.tailer.in_other_zones().map(|(_, shift)| shift));
        assert_eq!(shifts, [-minutes * 60_000]);
    }
}

#[test]
fn an_old_log_that_was_copied_keeps_its_times() {
    let (mut rig, written) = (Rig::new(), crate::now() - 8 * HOUR - HOUR / 6);
    rig.append("rs.log", line(written, 0));
    rig.expect(0..1);
    assert_eq!((times(&rig), rig.tailer.in_other_zones().count()), (vec![written], 0));
}

#[test]
fn a_record_from_a_clock_that_jumped_moves_no_time_on() {
    for jump in [HOUR / 3, 24 * HOUR, 9000 * HOUR] {
        let (mut rig, now) = (Rig::new(), crate::now());
        for (number, time) in (0..).zip([now - HOUR / 60, now + jump, now]) {
            rig.append("rs.log", line(time, number));
            rig.read();
        }
        assert_eq!(times(&rig), [now - HOUR / 60, now - HOUR / 60, now]);
        assert_eq!(rig.events.iter().filter_map(|event| event.time).max(), Some(now));
    }
}

#[test]
fn a_file_servers_wrong_clock_is_no_other_zone() {
    let (mut rig, now) = (Rig::new(), crate::now());
    rig.append("rs.log", line(now, 0));
    let file = std::fs::File::open(rig.path("rs.log")).unwrap();
    file.set_modified(std::time::SystemTime::now() - HOUR).unwrap();
    rig.expect(0..1);
    assert_eq!((times(&rig), rig.tailer.in_other_zones().count()), (vec![now], 0));
}
