//! What collectors put in front of each line, and the headings with which tools join files.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use super::{Source, Stamp, log4j, syslog_header};
use crate::{Time, clean, host_of};

pub(super) struct Prefix<'a> {
    pub form: Form<'a>,
    pub source: Option<Source>,
    /// When the collector got the line, as a timestamp's text.
    pub time: Option<Cow<'a, [u8]>>,
    pub message: Cow<'a, [u8]>,
}

/// How sure it is that the front of a line is a prefix, and not part of a message.
#[derive(Clone, Copy)]
pub(super) enum Form<'a> {
    Certain,
    /// Once this tag has stood before a log line. A syslog also holds lines, such as the kernel's,
    /// whose only timestamp is in the prefix.
    Tagged(&'a [u8]),
    /// The same, or wherever no line is without one: the tool leaves none out.
    OnEveryLine(&'a [u8]),
}

impl<'a> Prefix<'a> {
    pub fn of(line: &'a [u8]) -> Option<Prefix<'a>> {
        if line.starts_with(b"{") {
            return from_json(line);
        }
        match Stamp::at(line, 0) {
            Some(stamp) => after_stamp(line, stamp),
            None => from_grep(line).or_else(|| after_name(line)),
        }
    }

    fn new(form: Form<'a>, source: Option<Source>, message: &'a [u8]) -> Prefix<'a> {
        Prefix { form, source, time: None, message: message.into() }
    }
}

fn program(host: &[u8], program: &[u8]) -> Option<Source> {
    Some(Source::Program { host: clean(host).to_lowercase(), program: clean(program) })
}

fn container(name: &[u8], container: &[u8]) -> Option<Source> {
    Some(Source::Container { name: clean(name), container: clean(container) })
}

fn after_stamp(line: &[u8], stamp: Stamp) -> Option<Prefix<'_>> {
    let rest = line[stamp.end..].strip_prefix(b" ").filter(|_| stamp.may_be_syslogs())?;
    // `docker logs -t` and `kubectl logs --timestamps` write nanoseconds.
    let header = syslog_header(line).filter(|_| stamp.end < 30 || line[29] != b'Z');
    let prefix = match header {
        // The container runtime's `stdout F `, for a full line, or `P`, for a part.
        _ if rest.starts_with(b"stdout ") || rest.starts_with(b"stderr ") => {
            Prefix::new(Form::Certain, None, rest.get(9..).unwrap_or_default())
        }
        Some(header) if header.tag == b"kernel" => return None,
        Some(header) => {
            Prefix::new(Form::Tagged(header.tag), program(header.host, header.tag), header.message)
        }
        None => Prefix::new(Form::Tagged(b""), None, rest),
    };
    Some(Prefix { time: Some(line[..stamp.end].into()), ..prefix })
}

fn split_at_first(text: &[u8], byte: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(byte, text).map(|at| (&text[..at], &text[at + 1..]))
}

fn is_name(word: &[u8]) -> bool {
    word.first().is_some_and(u8::is_ascii_alphanumeric)
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_@".contains(byte))
}

/// `[pod/name/container] ` from kubectl, `name  | ` from Compose, `host: ` from pdsh and clush,
/// `host<tab>` from GNU parallel, and `pod container ` from stern.
fn after_name(line: &[u8]) -> Option<Prefix<'_>> {
    let (word, rest) = line.split_at(memchr::memchr2(b' ', b'\t', line).unwrap_or(line.len()));
    let message = rest.get(1..).unwrap_or_default();
    if let Some(names) = word.strip_prefix(b"[pod/").and_then(|it| it.strip_suffix(b"]")) {
        let (pod, name) = split_at_first(names, b'/').unwrap_or((names, b""));
        return Some(Prefix::new(Form::Certain, container(pod, name), message));
    }
    if let Some(name) = word.strip_suffix(b":").filter(|name| is_name(name)) {
        let host = name.rsplit(|byte| *byte == b'@').next()?;
        return Some(Prefix::new(Form::OnEveryLine(word), program(host, b""), message));
    }
    if !is_name(word) || super::line::starts_with_level(line) {
        return None;
    }
    if let Some(message) = rest.trim_ascii_start().strip_prefix(b"|") {
        let message = message.strip_prefix(b" ").unwrap_or(message);
        return Some(Prefix::new(Form::OnEveryLine(word), container(word, b""), message));
    }
    if rest.starts_with(b"\t") {
        return Some(Prefix::new(Form::Tagged(word), program(word, b""), message));
    }
    let (name, message) = split_at_first(message, b' ')?;
    let tag = &line[..word.len() + 1 + name.len()];
    let is_pod = word.contains(&b'-') && is_name(name) && !tag.iter().any(u8::is_ascii_uppercase);
    is_pod.then(|| Prefix::new(Form::Tagged(tag), container(word, name), message))
}

/// `path.log:`, and with `-n` a line's number after that.
fn from_grep(line: &[u8]) -> Option<Prefix<'_>> {
    let (path, rest) = split_at_first(line, b':')?;
    let holds = |ending: &[u8]| memchr::memmem::find(path, ending).is_some();
    if path.contains(&b' ') || !(holds(b".log") || holds(b".out")) {
        return None;
    }
    let numbered = split_at_first(rest, b':')
        .filter(|(number, _)| log4j(rest).is_none() && number.iter().all(u8::is_ascii_digit));
    let message = numbered.map_or(rest, |(_, message)| message);
    Some(Prefix::new(Form::OnEveryLine(path), Some(Source::File { path: clean(path) }), message))
}

/// A line of Docker's `json-file` driver, or of `journalctl -o json`.
#[derive(Deserialize)]
struct Entry {
    #[serde(alias = "MESSAGE")]
    log: Value,
    time: Option<String>,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    microseconds: Option<String>,
    #[serde(rename = "_HOSTNAME")]
    host: Option<String>,
    #[serde(rename = "SYSLOG_IDENTIFIER")]
    tag: Option<String>,
    #[serde(rename = "CONTAINER_NAME")]
    container: Option<String>,
    #[serde(rename = "_SYSTEMD_UNIT")]
    unit: Option<String>,
    /// The unit that one of systemd's own messages is about.
    #[serde(rename = "UNIT")]
    about: Option<String>,
}

fn from_json(line: &[u8]) -> Option<Prefix<'static>> {
    let Entry { log, time, microseconds, host, tag, container, unit, about } =
        serde_json::from_slice(line).ok()?;
    let mut message = match log {
        Value::String(text) => text.into_bytes(),
        // The journal gives a message with unprintable bytes as a list of numbers.
        other => serde_json::from_value(other).ok()?,
    };
    message.truncate(message.trim_ascii_end().len());
    let micros = microseconds.and_then(|text| text.parse::<i64>().ok());
    let time = time.or(micros.map(|micros| Time(micros / 1000).to_string()));
    let host = host.unwrap_or_default();
    if let (Some(time), Some(tag @ ("kernel" | "systemd"))) = (&time, tag.as_deref()) {
        let host = if host.is_empty() { "localhost" } else { &host };
        message.splice(..0, format!("{time} {host} {tag}: ").into_bytes());
    }
    let service = about.or(unit).filter(|unit| unit.ends_with(".service"));
    let name = container.or(service).or(tag).filter(|name| name != "kernel");
    Some(Prefix {
        form: Form::Certain,
        source: name.and_then(|name| program(host.as_bytes(), name.as_bytes())),
        time: time.map(|time| time.into_bytes().into()),
        message: message.into(),
    })
}

/// The source of the lines under a heading of `yarn logs`, `tail`, pssh or Ansible. `section` is
/// that of the lines above. The other lines of such a heading give it back unchanged.
pub(super) fn heading(line: &[u8], section: Option<&Source>) -> Option<Source> {
    let line = str::from_utf8(line).ok()?.trim_end();
    let name = |text: &str| clean(text.trim().as_bytes());
    if let Some(rest) = line.strip_prefix("Container: ").filter(|it| it.starts_with("container_")) {
        let (container, node) = rest.split_once(" on ").unwrap_or((rest, ""));
        let host = node.rsplit_once('_').filter(|(_, port)| port.parse::<u16>().is_ok());
        let host = name(host.map_or(host_of(node), |(host, _)| host)).to_lowercase();
        return Some(Source::Task { host, container: name(container), file: String::new() });
    }
    if let Some(task @ Source::Task { host, container, file }) = section {
        let is_rule = || line.len() > 20 && line.bytes().all(|byte| byte == b'=');
        let labels = ["LogAggregationType:", "Log Upload Time:", "LogLastModifiedTime:"];
        let more = ["LogLength:", "Log Contents:", "LogContents:", "End of LogType:"];
        if let Some(file) = line.strip_prefix("LogType:").map(name) {
            return Some(Source::Task { host: host.clone(), container: container.clone(), file });
        } else if labels.iter().chain(&more).any(|label| line.starts_with(label))
            || file.is_empty() && is_rule()
        {
            return Some(task.clone());
        }
    }
    if let Some(path) = line.strip_prefix("==> ").and_then(|rest| rest.strip_suffix(" <==")) {
        return Some(Source::File { path: name(path) });
    }
    let host = match line.strip_suffix(" | rc=0 >>") {
        Some(front) => front.split(' ').next()?,
        None => line.strip_prefix('[')?.split_once(" [SUCCESS] ")?.1,
    };
    program(host.as_bytes(), b"").filter(|_| is_name(host.as_bytes()))
}
