//! Daemons that log to the systemd journal, and to no file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use glob::{MatchOptions, Pattern};
use regionwatch_patterns::{
    Bounds, Daemon, End, Event, Limit, LogStamp, Origin, ReadOptions, Reader, Time,
};
use serde_json::Value;

use super::journal::{self, Query, time_of};
use crate::config::Config;
use crate::sink::{Input, Sink};

/// A daemon's output, and what systemd says about it.
pub(super) const QUERY: Query = Query {
    cursor: "units-cursor",
    matches: &["_TRANSPORT=stdout", "_TRANSPORT=syslog", "_TRANSPORT=journal"],
};
const READER: &str = "units-reader";
const LAST_ENTRY: &str = "units-last-entry";
const USUAL_UNITS: [&str; 12] = [
    "*hbase*",
    "*hadoop*",
    "*hdfs*",
    "*yarn*",
    "*zookeeper*",
    "zk*",
    "*regionserver*",
    "*namenode*",
    "*datanode*",
    "*journalnode*",
    "*nodemanager*",
    "*resourcemanager*",
];
/// What the start scripts put on a daemon's command line, whatever its unit is called.
const USUAL_ARGUMENTS: [&str; 2] = [" -Dproc_", ".QuorumPeerMain"];
const FIRST_PERSON_UID: u32 = 1000;
const MINUTE: Duration = Duration::from_secs(60);
/// ZooKeeper can be silent for days.
const LONGEST_SILENCE: Duration = Duration::from_secs(7 * 86_400);

/// Which units to follow.
#[derive(Clone, Debug, PartialEq)]
pub struct Units {
    patterns: Vec<Pattern>,
    pub(super) are_named: bool,
}

impl Units {
    /// None if the configuration wants none.
    pub fn of(config: &Config) -> Option<Units> {
        let (patterns, are_named): (Vec<&str>, _) = match &config.logs.journal_units {
            Some(named) => (named.iter().map(String::as_str).collect(), true),
            None if config.host.enabled || config.logs.paths.is_none() => {
                (USUAL_UNITS.into(), false)
            }
            None => return None,
        };
        let patterns = Vec::from_iter(patterns.into_iter().flat_map(Pattern::new));
        (!patterns.is_empty()).then_some(Units { patterns, are_named })
    }

    fn wrote(&self, entry: &Value) -> bool {
        let field = |name: &str| entry[name].as_str();
        let fits = |name: &str| {
            let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
            let names = [name, name.trim_end_matches(".service")];
            self.patterns.iter().any(|it| names.iter().any(|name| it.matches_with(name, any_case)))
        };
        let service = field("_SYSTEMD_UNIT")
            .filter(|it| it.ends_with(".service") && !it.starts_with("user@"));
        // The fields without a `_` are the writer's own word, which anybody who logs in can give.
        let is_person = field("_UID").and_then(|it| it.parse().ok()) >= Some(FIRST_PERSON_UID);
        let claimed = ["UNIT", "SYSLOG_IDENTIFIER", "CONTAINER_NAME"].into_iter().filter_map(field);
        let is_usual = |line: &str| USUAL_ARGUMENTS.iter().any(|it| line.contains(it));
        (service.is_some() || !is_person) && claimed.chain(service).any(fits)
            || !self.are_named && service.is_some() && field("_CMDLINE").is_some_and(is_usual)
    }
}

/// Whether a daemon has lately been read from the journal.
pub fn has_daemons(sink: &Sink, now: Time) -> bool {
    let last = sink.recall(LAST_ENTRY).and_then(|text| text.parse().ok());
    last.is_some_and(|last| now.since(last) < LONGEST_SILENCE)
        && Units::of(&sink.setup().config).is_some()
}

pub(super) struct Follower {
    units: Units,
    /// As JSON, which is how the store has it.
    reader: Option<String>,
    zone_shift_ms: i64,
    /// When the cursor was last passed on.
    noted: Time,
}

impl Follower {
    pub fn new(units: Units, sink: &Sink) -> Follower {
        Follower { units, reader: sink.recall(READER), zone_shift_ms: 0, noted: Time::default() }
    }

    /// What `entries` teach. `files` are the logs that the tailer reads.
    pub fn read(
        &mut self,
        mut entries: Vec<Value>,
        files: &[PathBuf],
        sink: &Sink,
    ) -> Option<Vec<Input>> {
        let (setup, now) = (sink.setup(), crate::now());
        entries.retain(|entry| entry.is_object() && self.units.wrote(entry));
        if entries.is_empty() {
            // Other programs' chatter is not worth a commit each time.
            let is_due = now.since(self.noted) > 10 * MINUTE;
            return is_due.then(|| self.noted = now).map(|()| Vec::new());
        }
        let options = setup.read_options(now);
        let mut reader =
            match self.reader.as_deref().and_then(|json| serde_json::from_str(json).ok()) {
                Some(state) => Reader::resume(setup.catalogue.clone(), options.clone(), state),
                None => {
                    Reader::new(setup.catalogue.clone(), Path::new("journalctl"), options.clone())
                }
            };
        let shift = entries.iter().rev().take(100).find_map(|entry| zone_shift(entry, &options));
        self.zone_shift_ms = shift.unwrap_or(self.zone_shift_ms);
        reader.set_zone_shift(self.zone_shift_ms);
        let written = Some(Limit { time: now, slack: 5 * MINUTE });
        reader.set_bounds(Bounds { written, end: Some(now), ..Bounds::default() });

        let (first_line, mut text, mut events) = (reader.lines() + 1, String::new(), Vec::new());
        for entry in &mut entries {
            entry["_HOSTNAME"] = setup.node.as_str().into();
            text += &format!("{entry}\n");
        }
        reader.read(text.as_bytes(), End::Final, &mut events);
        let in_files = last_written(files);
        let events = events.into_iter().filter_map(|event| {
            let entry = entries.get(event.line.saturating_sub(first_line) as usize);
            let time = event.time.or(entry.and_then(time_of));
            // A daemon that logs to its console and to a file would count twice.
            let is_twice = |(daemon, written): &(Daemon, Time)| {
                *daemon == event.origin.daemon
                    && event.time.is_some_and(|it| it <= *written + MINUTE)
            };
            (!in_files.iter().any(is_twice)).then(|| Event {
                time,
                last: event.last.or(time),
                ..event
            })
        });
        let mut inputs = journal::by_age(events, now);
        self.reader = serde_json::to_string(reader.state()).ok();
        let remember = |key: &str, value| Input::Remember { key: key.to_owned(), value };
        inputs.extend(self.reader.clone().map(|state| remember(READER, state)));
        inputs.push(remember(LAST_ENTRY, now.to_string()));
        Some(inputs)
    }
}

fn zone_shift(entry: &Value, options: &ReadOptions) -> Option<i64> {
    let stamp = LogStamp::first(entry["MESSAGE"].as_str()?.as_bytes())?;
    stamp.zone_shift_ms(options.clone(), time_of(entry)?)
}

/// The daemons that have a live `.log`, each with when that was written.
fn last_written(files: &[PathBuf]) -> Vec<(Daemon, Time)> {
    let logs = files.iter().filter(|path| path.extension().is_some_and(|it| it == "log"));
    let written = logs.filter_map(|path| {
        let daemon = Some(Origin::from_path(path).daemon).filter(|it| *it != Daemon::Unknown)?;
        Some((daemon, path.metadata().and_then(|file| file.modified()).ok()?.into()))
    });
    written.collect()
}
