//! JSON and XML layouts.

use serde_json::json;

use super::*;

const TIME: &str = "2024-03-05T10:00:49.250Z";
const MILLIS: i64 = 1_709_632_849_250;
const CAUSE: &str = "java.io.IOException: No space left on device";
const TRACE: &str = "a.FlushException: no flush\n\tat a.B.write(B.java:1)\nCaused by: java.io.IOException: No space left on device\n";

fn layouts() -> Vec<(&'static str, String)> {
    let frames = json!([{"class": "a.B", "method": "write", "file": "B.java", "line": 1}]);
    let cause = json!({"name": "java.io.IOException", "message": "No space left on device"});
    let log4j2 = json!({
        "instant": {"epochSecond": MILLIS / 1000, "nanoOfSecond": 250_000_000},
        "thread": "flush", "level": "WARN", "loggerName": "a.Store", "message": "Flush failed",
        "thrown": {"name": "a.FlushException", "message": "no flush", "extendedStackTrace": frames, "cause": cause},
    });
    let ecs = json!({
        "@timestamp": TIME, "log.level": "WARN", "message": "Flush failed", "log.logger": "a.Store",
        "process.thread.name": "flush", "error.type": "a.FlushException", "error.stack_trace": TRACE,
    });
    let nested = json!({
        "@timestamp": TIME, "log": {"level": "warn", "logger": "a.Store"}, "message": "Flush failed",
        "process": {"thread": {"name": "flush"}}, "error": {"stack_trace": Vec::from_iter(TRACE.lines())},
    });
    let logstash = json!({
        "@timestamp": TIME, "level": "WARN", "logger_name": "a.Store", "thread_name": "flush",
        "message": "Flush failed", "exception": {"stacktrace": TRACE}, "source_host": "0a1b2c",
    });
    let gelf = json!({
        "timestamp": MILLIS as f64 / 1e3, "level": 4, "_logger": "a.Store", "_thread": "flush",
        "short_message": "Flush failed", "full_message": TRACE,
    });
    let whole = ecs.to_string();
    let (front, back) = whole.split_at(60);
    let runtime = "2024-03-05T11:00:00.123456789Z stdout";
    vec![
        ("JsonLayout", format!("{log4j2:#}\r\n")),
        ("JsonLayout, compact", format!("{log4j2}\n")),
        ("JsonLayout, in an array", format!(", {log4j2:#}\n")),
        ("ECS", format!("{ecs}\n")),
        ("ECS, nested", format!("{nested}\n")),
        ("ECS through Docker", format!("{}\n", json!({"log": format!("{ecs}\n")}))),
        ("ECS through Compose", format!("rs-1  | {ecs}\n")),
        ("ECS in parts", format!("{runtime} P {front}\n{runtime} F {back}\n")),
        ("Logstash", format!("{logstash}\n")),
        ("GELF", format!("{gelf}\n")),
        (
            "log4j XML",
            format!(
                "<log4j:event logger=\"a.Store\" timestamp=\"{MILLIS}\" level=\"WARN\" thread=\"flush\">\r\n\
                 <log4j:message><![CDATA[Flush failed]]></log4j:message>\r\n\
                 <log4j:throwable><![CDATA[{TRACE}]]></log4j:throwable>\r\n</log4j:event>\r\n\r\n"
            ),
        ),
        (
            "log4j2 XML",
            format!(
                "<Event xmlns=\"urn:example\" thread=\"flush\" level=\"WARN\" loggerName=\"a.Store\">\n  \
                 <Instant epochSecond=\"{}\" nanoOfSecond=\"250000000\"/>\n  <Message>Flush failed</Message>\n  \
                 <Thrown name=\"a.FlushException\" message=\"no flush\">\n    \
                 <Cause name=\"java.io.IOException\" message=\"No space left on device\"/>\n  </Thrown>\n</Event>\n",
                MILLIS / 1000
            ),
        ),
    ]
}

#[test]
fn every_layout_gives_an_ordinary_record_at_its_line_in_the_file() {
    for (layout, record) in layouts() {
        let (text, length) = (format!("a banner\n{record}{record}"), record.lines().count() as u64);
        for (end, step) in [(End::More, usize::MAX), (End::More, 9), (End::Idle, 9)] {
            let events = read_in_steps(reader(LOG_NAME), text.as_bytes(), end, || step);
            assert_eq!(found(&events), [("disk-full", 2), ("disk-full", 2 + length)], "{layout}");
            assert_eq!(events[0].time, TIME.parse().ok(), "{layout}");
            assert_eq!(
                events[0].text,
                format!(
                    "{TIME} WARN  [flush] a.Store: Flush failed\na.FlushException: no flush\nCaused by: {CAUSE}"
                ),
                "{layout}"
            );
        }
    }
}

#[test]
fn records_without_line_breaks_between_them_are_all_read() {
    let record = json!({"timeMillis": MILLIS, "level": "WARN", "message": CAUSE}).to_string();
    let text = record.repeat(crate::MAX_RECORD / record.len() + 50);
    let events = read_in_steps(reader(LOG_NAME), text.as_bytes(), End::More, || 200_000);
    assert_eq!(found(&events).len(), text.len() / record.len());
}

#[test]
fn json_in_an_ordinary_message_stays_part_of_it() {
    let text =
        format!("2024-03-05 10:00:00,000 WARN  [t] a.B: settings:\n{{\n  \"a\": 1\n}}\n{CAUSE}\n");
    assert_eq!(found(&read(text)), [("disk-full", 1)]);
}
