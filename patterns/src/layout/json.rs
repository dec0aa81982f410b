//! JSON layouts: log4j2's JsonLayout and its ECS, Logstash and GELF templates, Logback's encoder,
//! and Hadoop's Log4Json.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::structured::Structured;
use crate::Time;

/// The names that layouts give each part. A dot may be part of a name, or lead into an object.
const TIME: &[&str] = &["@timestamp", "instant", "timeMillis", "timestamp", "time", "ts", "date"];
const LEVEL: &[&str] = &["log.level", "level", "@fields.level", "severity", "priority"];
const THREAD: &[&str] = &[
    "process.thread.name",
    "thread",
    "thread_name",
    "threadName",
    "_thread",
    "@fields.threadName",
];
const LOGGER: &[&str] =
    &["log.logger", "loggerName", "logger_name", "logger", "_logger", "@fields.loggerName", "name"];
const MESSAGE: &[&str] = &["message", "@message", "short_message", "msg", "message.message"];
const HOST: &[&str] = &["host.name", "host.hostname", "source_host", "@source_host", "host"];
const TRACE: &[&str] = &[
    "error.stack_trace",
    "stack_trace",
    "exception.stacktrace",
    "@fields.exception.stacktrace",
    "stacktrace",
    "stack",
    "exception",
    "throwable",
    "full_message",
];
const ERROR_CLASS: &[&str] = &["error.type", "exception.exception_class", "exceptionclass"];
const ERROR_MESSAGE: &[&str] = &["error.message", "exception.exception_message"];

/// Only the few values that are wanted are ever decoded.
type Object<'a> = BTreeMap<CompactString, &'a RawValue>;

pub(super) fn records(mut text: &str) -> Option<Vec<Structured>> {
    let mut records = Vec::new();
    loop {
        // JsonLayout can make an array of the whole file.
        text = text.trim_start_matches(|c: char| c.is_whitespace() || "[],".contains(c));
        let mut values = Deserializer::from_str(text).into_iter::<Object>();
        let Some(value) = values.next() else { return Some(records) };
        records.push(record(&value.ok()?)?);
        text = &text[values.byte_offset()..];
    }
}

fn record(event: &Object) -> Option<Structured> {
    let event = Vec::from_iter(event.iter().map(|(key, value)| (key.as_str(), *value)));
    let get = |name: &str| get(event.iter().copied(), name);
    let text = |names: &[&str]| names.iter().find_map(|name| text_of(get(name)?));
    let level = text(LEVEL).or_else(|| syslog_level(decode(get("level")?)?));
    let mut trace = text(TRACE).unwrap_or_default();
    // A list of frames may come without the line that names the exception.
    if let Some(class) = text(ERROR_CLASS).filter(|class| !trace.contains(class)) {
        trace = format!("{class}: {}\n{trace}", text(ERROR_MESSAGE).unwrap_or_default());
    }
    let message = text(MESSAGE)?;
    Some(Structured {
        time: TIME.iter().find_map(|name| time_of(get(name)?))?,
        level: level?,
        thread: text(THREAD).unwrap_or_default(),
        logger: text(LOGGER).unwrap_or_default(),
        trace: get("thrown").and_then(decode).as_ref().map_or(trace, thrown),
        host: text(HOST).unwrap_or_default(),
        message,
    })
}

fn get<'k, 'a>(
    entries: impl Iterator<Item = (&'k str, &'a RawValue)>,
    name: &str,
) -> Option<&'a RawValue> {
    let mut entries = entries.filter(|(key, _)| key.bytes().next() == name.bytes().next());
    entries.find_map(|(key, value)| match name.strip_prefix(key)? {
        "" => Some(value),
        rest => nested(value, rest.strip_prefix('.')?),
    })
}

fn nested<'a>(value: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    let object: Object = decode(Some(value).filter(|it| it.get().starts_with('{'))?)?;
    get(object.iter().map(|(key, value)| (key.as_str(), *value)), name)
}

fn decode<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

fn text_of(value: &RawValue) -> Option<String> {
    match value.get().as_bytes().first()? {
        b'"' => decode(value),
        b'[' => {
            let lines: Vec<Value> = decode(value)?;
            Some(Vec::from_iter(lines.iter().filter_map(Value::as_str)).join("\n"))
        }
        _ => None,
    }
}

fn syslog_level(number: u64) -> Option<String> {
    let names = ["FATAL", "FATAL", "FATAL", "ERROR", "WARN", "INFO", "INFO", "DEBUG"];
    names.get(number as usize).map(|name| (*name).to_owned())
}

fn time_of(value: &RawValue) -> Option<String> {
    let number = |value: &RawValue| value.get().trim_matches('"').parse::<f64>().ok();
    let millis = match number(value) {
        // No log is from before 1973, so a smaller number counts seconds.
        Some(seconds) if seconds < 1e11 => (seconds * 1e3).round(),
        Some(millis) => millis,
        None if value.get().starts_with('{') => {
            let instant: Object = decode(value)?;
            let part = |name: &str| number(instant.get(name)?);
            part("epochSecond")? * 1e3 + (part("nanoOfSecond")? / 1e6).floor()
        }
        None => return decode(value),
    };
    Some(Time(millis as i64).to_string())
}

/// JsonLayout's exception, as Java would print it.
fn thrown(error: &Value) -> String {
    let word = |value: &Value, name: &str| value[name].as_str().unwrap_or_default().to_owned();
    let mut trace = word(error, "name");
    trace.extend(error["message"].as_str().map(|message| format!(": {message}")));
    match &error["extendedStackTrace"] {
        Value::String(whole) => return whole.clone(),
        frames => trace.extend(frames.as_array().into_iter().flatten().map(|frame| {
            let [class, method, file] = ["class", "method", "file"].map(|name| word(frame, name));
            format!("\n\tat {class}.{method}({file}:{})", frame["line"])
        })),
    }
    let cause = error.get("cause").filter(|cause| cause.is_object());
    trace.extend(cause.map(|cause| format!("\nCaused by: {}", thrown(cause))));
    trace
}
