//! One log, in the forms in which it arrives.

use super::*;

const LOG: &str = "\
2024-03-05 10:00:00,000 INFO  [main] regionserver.HRegionServer: idle
2024-03-05 10:00:48,000 WARN  [JvmPauseMonitor] util.JvmPauseMonitor: Detected pause in JVM or host machine (eg GC): pause of approximately 41000ms
No GCs detected
2024-03-05 10:00:49,000 WARN  [flush] regionserver.HStore: Flush failed
java.io.IOException: No space left on device
\tat a.B.write(B.java:1)
Caused by: java.io.IOException: No space left on device
2024-03-05 10:00:50,000 INFO  [leases] regionserver.RSRpcServices: Scanner 7 lease expired
";

fn each_line(change: impl Fn(&str) -> String) -> Vec<u8> {
    LOG.lines().map(|line| change(line) + "\n").collect::<String>().into_bytes()
}

#[test]
fn every_form_gives_the_same_findings() {
    let docker = |line: &str| {
        serde_json::json!({"log": format!("{line}\n"), "stream": "stdout"}).to_string()
    };
    let forms = [
        ("CRLF", each_line(|line| format!("{line}\r"))),
        ("byte-order mark", format!("\u{feff}{LOG}").into_bytes()),
        ("no final newline", LOG.trim_end().into()),
        (
            "Latin-1",
            LOG.replace("idle", "?")
                .bytes()
                .map(|byte| if byte == b'?' { 0xe9 } else { byte })
                .collect(),
        ),
        (
            "colour",
            each_line(|line| {
                format!("\x1b[0;33m{}\x1b[m", line.replace("WARN", "\x1b[1mWARN\x1b[22m"))
            }),
        ),
        (
            "NUL hole",
            LOG.replace("idle\n", &format!("idle\n{}", "\0".repeat(3 << 20))).into_bytes(),
        ),
        ("pasted from a page", LOG.replace(' ', "\u{a0}").into_bytes()),
        ("indented", each_line(|line| format!("    {line}"))),
        ("docker json", each_line(docker)),
        ("docker logs -t", each_line(|line| format!("2024-03-05T11:00:00.123456789Z {line}"))),
        ("compose", each_line(|line| format!("region-1  | {line}"))),
        (
            "container runtime",
            each_line(|line| format!("2024-03-05T11:00:00.123456789+01:00 stdout F {line}")),
        ),
        ("kubectl", each_line(|line| format!("[pod/region-0/hbase] {line}"))),
        ("pdsh", each_line(|line| format!("db7: {line}"))),
        (
            "journald",
            each_line(|line| format!("Mar 05 11:00:00 db7.example.com hbase[812]: {line}")),
        ),
        (
            "rsyslog",
            each_line(|line| {
                format!(
                    "2024-03-05T11:00:00.123456+01:00 db7.example.com hbase: {}",
                    line.replace('\t', "#011")
                )
            }),
        ),
    ];
    let gist = |events: Vec<Event>| -> Vec<_> {
        events.into_iter().map(|e| (e.rule, e.kind, e.time, e.line)).collect()
    };
    let expected = gist(read(LOG));
    assert_eq!(expected.len(), 3);
    for (form, bytes) in forms {
        for step in [bytes.len() / 7, usize::MAX] {
            assert_eq!(
                gist(read_in_steps(reader(LOG_NAME), &bytes, End::More, || step)),
                expected,
                "{form}"
            );
        }
    }
}

#[test]
fn blanks_at_the_ends_of_lines_change_no_samples_events() {
    let catalogue = Catalogue::builtin();
    let gist = |text: &str| -> Vec<_> {
        catalogue.events_in(text).into_iter().map(|e| (e.rule, e.kind, e.line, e.fields)).collect()
    };
    for sample in catalogue.rules.iter().flat_map(|rule| rule.sample_texts()) {
        for ending in [" \n", "\t      \n"] {
            let padded: String = sample.lines().flat_map(|line| [line, ending]).collect();
            assert_eq!(gist(&padded), gist(&format!("{sample}\n")), "{sample}");
        }
    }
}

#[test]
fn a_title_above_the_log_changes_only_line_numbers() {
    let events = read(format!("Logs of db7, saved 2024-03-06\n=====\n\n{LOG}"));
    assert_eq!(
        found(&events),
        [("pause-host", 5), ("disk-full", 7), ("scanner-lease-expired", 11)]
    );
}

#[test]
fn a_collectors_lines_are_read_after_a_daemons_own() {
    let lease = LOG.lines().last().unwrap();
    let log =
        format!("{lease}\nSTARTUP_MSG: host = db7\nMar  5 11:00:00 db7 hbase[812]: {lease}\n");
    let times: Vec<_> = read(log).iter().map(|event| (event.line, event.time)).collect();
    assert_eq!(times, [1, 3].map(|line| (line, "2024-03-05T10:00:50Z".parse().ok())));
}

#[test]
fn a_central_syslog_gives_each_record_its_host() {
    let line = |host: &str| {
        format!("Mar  5 11:00:00 {host} hbase[812]: {}\n", LOG.lines().last().unwrap())
    };
    let events = read_with(reader("all.log"), line("db7") + &line("db8"));
    let hosts: Vec<_> = events.iter().map(|event| event.origin.host.as_deref().unwrap()).collect();
    assert_eq!(hosts, ["db7", "db8"]);
}
