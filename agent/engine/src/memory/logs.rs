//! Each daemon's log as a whole: how far it goes, its starts and stops, its unfinished work.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use regionwatch_patterns::{Catalogue, Daemon, Event, FactKind, Origin, Time};

use super::GROUP_GAP;
use crate::records::{Records, Stored, decode};

const MAX_LOGS: usize = 20_000;
/// A master's log has a few events for every start and stop in the cluster.
const MAX_EVENTS: usize = 20_000;
const SECOND: Duration = Duration::from_secs(1);
const HOUR_MS: i64 = 3_600_000;
const MAX_WORK: usize = 1000;
/// Nearly all work ends sooner, and needs no look at the catalogue.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(10);

/// A step in the life of a daemon: the log's own, or the one that `server` names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LifecycleEvent {
    pub time: Time,
    pub kind: FactKind,
    pub server: Option<String>,
    /// The family that recovered, the kind of daemon that named itself, the port that it listens
    /// on, its version, or what was changed.
    pub detail: Option<String>,
    /// For a start: the time of the record before it.
    pub previous: Option<Time>,
    /// The record, where it may be shown as evidence.
    pub text: String,
    /// For a start, and beside a `text`: the file and line.
    pub place: Option<(String, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub origin: Arc<Origin>,
    /// The time of the earliest record.
    pub begin: Option<Time>,
    /// The time and line of the latest record.
    pub end: Option<(Time, u64)>,
    /// When a running agent last saw the log grow.
    pub arrived: Option<Time>,
    /// In time order.
    pub lifecycle: Vec<LifecycleEvent>,
    /// Work that has begun and not ended, by its kind and region.
    pub unfinished: BTreeMap<String, Event>,
    /// Work that ran far too long and is over. `last` is when it ended.
    pub overdue: Vec<Event>,
}

#[derive(Clone, Debug, Default)]
pub struct Logs {
    /// Sorted. Hashed too, since every event looks its log up and the paths are long and alike.
    pub(super) by_stream: IndexMap<String, Log, foldhash::fast::RandomState>,
    /// The latest time in any log.
    pub end: Option<Time>,
}

impl Logs {
    /// What the files of one daemon have in common, also across hosts.
    pub fn stream_of(origin: &Origin) -> std::borrow::Cow<'_, str> {
        match &origin.node {
            Some(node) => format!("{node}:{}", origin.stream).into(),
            None => origin.stream.as_str().into(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Log)> {
        self.by_stream.iter().map(|(stream, log)| (stream.as_str(), log))
    }

    /// Makes sure that the event's log is known. Tasks come and go too fast to be tracked.
    pub fn note_file(&mut self, event: &Event) -> Option<&mut Log> {
        self.end = self.end.max(event.last).max(event.time);
        let stream = Logs::stream_of(&event.origin);
        let index = self.by_stream.get_index_of(&*stream).or_else(|| {
            let is_tracked = event.origin.daemon != Daemon::Task && self.by_stream.len() < MAX_LOGS;
            let log = is_tracked.then(|| Log { origin: event.origin.clone(), ..Log::default() })?;
            Some(self.by_stream.insert_sorted(stream.into_owned(), log).0)
        })?;
        Some(&mut self.by_stream[index])
    }

    pub fn observe(
        &mut self,
        kind: FactKind,
        event: &Event,
        arrived: Option<Time>,
        catalogue: &Catalogue,
    ) {
        // The stop script dates its line in the host's language, which may not be readable.
        let after = event.fields.number("after").filter(|_| kind == FactKind::StopRequested);
        let time = event.time.or(after.map(|millis| Time(millis as i64)));
        let (Some(log), Some(time)) = (self.note_file(event), time) else { return };
        if let Some(now) = arrived {
            log.forget_future(time.max(now));
        }
        match kind {
            FactKind::LogAdvanced => log.advance(event, time, arrived),
            FactKind::WorkBegan => log.begin_work(event),
            FactKind::WorkEnded => log.end_work(event, time, catalogue),
            FactKind::Listening if event.fields.get("port").is_none() => {}
            _ => log.record(kind, event, time, catalogue),
        }
    }

    pub fn forget_before(&mut self, time: Time) {
        self.by_stream.retain(|_, log| log.end.map(|end| end.0).max(log.arrived) >= Some(time));
        for log in self.by_stream.values_mut() {
            // The present instance of the daemon is kept, however old.
            let start =
                log.lifecycle.iter().rfind(|step| step.kind == FactKind::Starting).map(|m| m.time);
            let is_own =
                |step: &LifecycleEvent| step.server.is_none() || step.kind == FactKind::Named;
            log.lifecycle
                .retain(|step| step.time >= time || is_own(step) && Some(step.time) >= start);
            log.overdue.retain(|work| work.last >= Some(time));
        }
    }
}

impl Stored for Logs {
    fn save(&self, records: &mut dyn Records) {
        records.put("end-of-logs", "", &self.end);
        for (stream, Log { origin, begin, end, arrived, lifecycle, unfinished, overdue }) in
            &self.by_stream
        {
            records.put_by(
                "log",
                stream,
                (origin, begin, end, arrived),
                &(origin, begin, end, arrived),
            );
            if !unfinished.is_empty() || !overdue.is_empty() {
                records.put("work", stream, &(unfinished, overdue));
            }
            for steps in lifecycle.chunk_by(|a, b| a.time.0 / HOUR_MS == b.time.0 / HOUR_MS) {
                records.put_by(
                    "lifecycle",
                    &format!("{} {stream}", steps[0].time.0 / HOUR_MS),
                    steps,
                    steps,
                );
            }
        }
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        let stream = match kind {
            "end-of-logs" => return decode(json).map(|end| self.end = end).map(|()| true),
            "lifecycle" => key.split_once(' ').map_or(key, |(_, stream)| stream),
            "log" | "work" => key,
            _ => return Ok(false),
        };
        let known = self.by_stream.get_index_of(stream);
        let at = known
            .unwrap_or_else(|| self.by_stream.insert_sorted(stream.to_owned(), Log::default()).0);
        let log = &mut self.by_stream[at];
        match kind {
            "log" => (log.origin, log.begin, log.end, log.arrived) = decode(json)?,
            "work" => (log.unfinished, log.overdue) = decode(json)?,
            _ => {
                let steps: Vec<LifecycleEvent> = decode(json)?;
                let at = log.lifecycle.partition_point(|it| Some(it) < steps.first());
                log.lifecycle.splice(at..at, steps);
            }
        }
        Ok(true)
    }
}

impl Log {
    /// How long the work that `began` announces may take.
    pub fn patience(began: &Event, catalogue: &Catalogue) -> Option<Duration> {
        catalogue.signature(began.fields.get("work")?)?.incident.lasting
    }

    /// The host's clock, and so ours, was ahead for a while and has been set back to `now`.
    fn forget_future(&mut self, now: Time) {
        if self.arrived.is_some_and(|arrived| arrived > now + GROUP_GAP) {
            self.lifecycle.retain(|event| event.time <= now);
            self.unfinished.retain(|_, began| began.time <= Some(now));
            (self.end, self.arrived) = (None, Some(now));
        }
    }

    fn advance(&mut self, event: &Event, time: Time, arrived: Option<Time>) {
        let from = event.fields.number("from").map_or(time, |millis| Time(millis as i64));
        self.begin = Some(self.begin.map_or(from, |begin| begin.min(from)));
        if self.end.is_none_or(|(end, _)| time >= end) {
            self.end = Some((time, event.line));
            self.origin = event.origin.clone();
        }
        self.arrived = self.arrived.max(arrived);
    }

    fn record(&mut self, kind: FactKind, event: &Event, time: Time, catalogue: &Catalogue) {
        let field = |name| event.fields.get(name).map(str::to_owned);
        let previous = event.fields.number("previous").map(|millis| Time(millis as i64));
        let starts = kind == FactKind::Starting;
        // The start script writes whole seconds, and may follow a shutdown within one.
        let just_before = previous.filter(|it| starts && *it >= time && it.since(time) < SECOND);
        let time = just_before.map_or(time, |previous| Time(previous.0 + 1));
        let step = LifecycleEvent {
            time,
            kind,
            server: field("server"),
            detail: match kind {
                FactKind::Change => event.fields.get("text").map(|it| event.fields.fill_anyway(it)),
                _ => ["family", "daemon", "port", "version"].into_iter().find_map(field),
            },
            text: if starts { String::new() } else { event.text.clone() },
            // At the top of a file, the record before is the last of the file before.
            previous: previous.or(self.end.map(|end| end.0).filter(|end| starts && *end <= time)),
            place: (starts || !event.text.is_empty())
                .then(|| (event.origin.file.clone(), event.line)),
        };
        if starts || kind == FactKind::Exited {
            self.finish(|_| true, step.previous.unwrap_or(time), catalogue);
        }
        if let Err(index) = self.lifecycle.binary_search(&step) {
            self.lifecycle.insert(index, step);
        }
        if self.lifecycle.len() > MAX_EVENTS {
            self.lifecycle.drain(..MAX_EVENTS / 4);
        }
    }

    fn begin_work(&mut self, event: &Event) {
        let name = work_name(event);
        // Each blocked handler says so. A new flush, though, shows that the last one is over.
        let is_repeat =
            event.fields.get("repeats").is_some() && self.unfinished.contains_key(&name);
        // An older file, read late, cannot show that the work did not end in the next one.
        let is_late =
            self.end.zip(event.time).is_some_and(|((end, _), time)| time + GROUP_GAP < end);
        if !is_repeat && !is_late && self.unfinished.len() < MAX_WORK {
            self.unfinished.insert(name, event.clone());
        }
    }

    fn end_work(&mut self, event: &Event, time: Time, catalogue: &Catalogue) {
        if self.unfinished.is_empty() {
            return;
        }
        let name = work_name(event);
        if event.fields.get("ends_all").is_some() {
            let region = name.find('\n').map_or("", |at| &name[at..]);
            self.finish(|other| other.ends_with(region), time, catalogue);
        } else if let Entry::Occupied(began) = self.unfinished.entry(name)
            && began.get().time <= Some(time)
        {
            note_if_overdue(began.remove(), time, &mut self.overdue, catalogue);
        }
    }

    fn finish(&mut self, which: impl Fn(&str) -> bool, time: Time, catalogue: &Catalogue) {
        let is_over = |name: &String, began: &mut Event| which(name) && began.time <= Some(time);
        for (_, began) in self.unfinished.extract_if(.., is_over) {
            note_if_overdue(began, time, &mut self.overdue, catalogue);
        }
    }
}

fn note_if_overdue(began: Event, ended: Time, overdue: &mut Vec<Event>, catalogue: &Catalogue) {
    let took = ended.since(began.time.unwrap_or(ended));
    if took >= SHORTEST_PATIENCE
        && Log::patience(&began, catalogue).is_some_and(|patience| took >= patience)
        && overdue.len() < MAX_WORK
    {
        overdue.push(Event { last: Some(ended), ..began });
    }
}

fn work_name(event: &Event) -> String {
    [event.fields.get("work").unwrap_or_default(), "\n", region_of_work(event)].concat()
}

/// The encoded name if the line gives one, since the start and the end of one piece of work may
/// spell the rest differently.
pub fn region_of_work(event: &Event) -> &str {
    let name = event.fields.get("region").unwrap_or_default().trim_end_matches(['.', ',', ' ']);
    let encoded = memchr::memrchr(b'.', name.as_bytes()).map(|dot| &name[dot + 1..]);
    encoded.filter(|encoded| encoded.len() == 32).unwrap_or(name)
}
