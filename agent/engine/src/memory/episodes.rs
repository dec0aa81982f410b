//! Runs of like findings. A storm of a million records is one episode.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use regionwatch_patterns::{Event, Fields, Origin, Severity, Time, UNRECOGNISED};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Condition;
use crate::report::Evidence;

/// A longer silence ends a run.
pub const RUN_GAP: Duration = Duration::from_secs(5 * 60);
/// Past this, the oldest and mildest episodes are kept only as totals.
const MAX_EPISODES: usize = 10_000;
/// Past this many totals, new ones are no longer kept apart by server.
const MAX_TOTALS: usize = 5_000;
const MAX_SHAPES: usize = 500;
const MAX_NAMES: usize = 16;
const MAX_ATTEMPTS: usize = 500;
const MINUTE: Duration = Duration::from_secs(60);

/// Records of one signature and severity, in one daemon's log and about one server, with no long
/// silence between them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Episode {
    /// Stays the same while the episode grows.
    pub key: u64,
    pub signature: String,
    pub severity: Severity,
    pub origin: Arc<Origin>,
    /// The server that the records name as the one concerned.
    pub about: Option<String>,
    pub count: u64,
    pub first: Option<Time>,
    pub last: Option<Time>,
    /// When the last record reached a running agent.
    pub arrived: Option<Time>,
    /// Those of the worst record, or else of the first.
    pub fields: Fields,
    /// The worst record, or else the first; then the last.
    pub evidence: Vec<Evidence>,
    /// Where its first few records are.
    pub lines: Vec<u64>,
    pub peers: BTreeSet<String>,
    pub regions: BTreeSet<String>,
    /// Task attempts and containers.
    pub attempts: BTreeSet<String>,
    pub jobs: BTreeSet<String>,
    /// The most records in one minute.
    pub peak: u64,
    /// The start and the count of the minute being filled.
    pub minute: (Option<Time>, u64),
    /// The log shows that it is over.
    pub ended: bool,
    /// Set if it is a condition, not a run of records.
    pub hold: Option<Hold>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    pub source: String,
    pub holds: bool,
    /// It was found already holding, and may be older than `first`.
    pub open_start: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Episodes {
    /// By all that an episode's records have in common. In the order of reading, which must not
    /// show in a report.
    runs: IndexMap<String, Vec<Episode>, RandomState>,
    /// Evicted episodes, summed, so that counts stay exact.
    totals: BTreeMap<String, Episode>,
    length: usize,
    shapes: usize,
}

impl Episode {
    pub fn new(name: &str, event: &Event, severity: Severity, about: Option<&str>) -> Episode {
        let mut episode = Episode {
            key: xxh3_64(format!("{name}\n{:?}", event.time).as_bytes()),
            signature: event.rule.clone(),
            severity,
            origin: event.origin.clone(),
            about: about.map(str::to_owned),
            first: event.time,
            fields: event.fields.clone(),
            ..Episode::default()
        };
        episode.absorb(event);
        episode
    }

    fn absorb(&mut self, event: &Event) {
        let is_worst = event.fields.number("value") > self.fields.number("value");
        // It takes the place of the last, and its memory.
        let mut evidence =
            self.evidence.drain(self.evidence.len().min(1)..).next().unwrap_or_default();
        evidence.file.clone_from(&event.origin.file);
        evidence.text.clone_from(&event.text);
        evidence.node.clone_from(&event.origin.node);
        (evidence.line, evidence.time) = (event.line, event.time);
        if is_worst {
            self.fields = event.fields.clone();
        }
        self.evidence.insert(if is_worst { 0 } else { self.evidence.len() }, evidence);
        if self.lines.len() < MAX_NAMES {
            self.lines.push(event.line);
        }
        self.count = self.count.saturating_add(event.count);
        self.first = self.first.min(event.time);
        self.last = self.last.max(event.last).max(event.time);

        let keep = |names: &mut BTreeSet<String>, name: Option<&str>, most: usize| {
            if let Some(name) = name.filter(|name| names.len() < most && !names.contains(*name)) {
                names.insert(name.replace('"', ""));
            }
        };
        let fields = &event.fields;
        keep(&mut self.peers, fields.get("peer"), MAX_NAMES);
        keep(&mut self.regions, fields.get("region"), MAX_NAMES);
        keep(&mut self.attempts, fields.get("attempt"), MAX_ATTEMPTS);
        keep(&mut self.attempts, fields.get("container"), MAX_ATTEMPTS);
        keep(&mut self.jobs, fields.get("job"), MAX_NAMES);

        if self.minute.0.map(|start| start + MINUTE) < event.time {
            self.minute = (event.time, 0);
        }
        self.minute.1 = self.minute.1.saturating_add(event.count);
        self.peak = self.peak.max(self.minute.1);
    }

    fn is_near(&self, first: Option<Time>, last: Option<Time>) -> bool {
        match (self.first.zip(self.last), first) {
            (Some((from, to)), Some(first)) => {
                first <= to + RUN_GAP && last.unwrap_or(first) >= from - RUN_GAP
            }
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    pub fn holds(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.holds)
    }
}

impl Episodes {
    pub fn iter(&self) -> impl Iterator<Item = &Episode> {
        self.runs.values().flatten()
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// Findings that are counted, but no longer take part in diagnosis.
    pub fn totals(&self) -> impl Iterator<Item = &Episode> {
        self.totals.values()
    }

    pub fn add(
        &mut self,
        event: &Event,
        severity: Severity,
        about: Option<&str>,
        arrived: Option<Time>,
    ) {
        let Origin { stream, server, node, file, .. } = &*event.origin;
        let parts = [
            &*event.rule,
            severity.as_str(),
            node.as_deref().unwrap_or_default(),
            // Without a time, only the file tells one life of a daemon from the next.
            if event.time.is_some() { stream } else { file },
            server.as_deref().unwrap_or_default(),
            about.unwrap_or_default(),
            event.fields.get("shape").unwrap_or_default(),
        ];
        let name = parts.join("\n");
        if event.rule == UNRECOGNISED && !self.runs.contains_key(&name) {
            self.make_room_for_a_shape();
        }
        let is_near = |episode: &&mut Episode| episode.is_near(event.time, event.last);
        match self.runs.get_mut(&name).and_then(|run| run.iter_mut().rfind(is_near)) {
            Some(episode) => {
                episode.absorb(event);
                episode.arrived = episode.arrived.max(arrived);
            }
            None => {
                let episode = Episode { arrived, ..Episode::new(&name, event, severity, about) };
                // Most runs stay one episode long, and an episode is large.
                self.runs.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(episode);
                self.grew();
            }
        }
    }

    /// Replaces what `source` said before. `rate` gives the severity of a known signature.
    pub fn set_conditions(
        &mut self,
        source: &str,
        conditions: Vec<Condition>,
        now: Option<Time>,
        rate: impl Fn(&mut Condition) -> Option<Severity>,
    ) {
        let prefix = format!("\n{source}\n");
        let own = self.runs.iter_mut().filter(|(name, _)| name.starts_with(&prefix));
        for episode in own.flat_map(|(_, run)| run).filter(|episode| episode.holds()) {
            episode.last = episode.last.max(now);
            episode.hold.iter_mut().for_each(|hold| hold.holds = false);
        }
        for mut condition in conditions {
            let Some(severity) = rate(&mut condition) else { continue };
            let Condition { signature, server, key, since, fields, text, .. } = condition;
            let name =
                format!("{prefix}{signature}\n{}\n{key}", server.as_deref().unwrap_or_default());
            let run = self.runs.entry(name.clone()).or_default();
            let earlier = run.pop_if(|episode| episode.is_near(now, now));
            let first =
                earlier.as_ref().map_or(since.or(now), |earlier| earlier.first.min(since.or(now)));
            let names = |field| fields.get(field).map(str::to_owned).into_iter().collect();
            run.push(Episode {
                key: earlier
                    .as_ref()
                    .map_or(xxh3_64(format!("{name}{first:?}").as_bytes()), |e| e.key),
                signature,
                severity,
                origin: Arc::new(Origin { stream: name, ..Origin::default() }),
                about: server,
                count: 1,
                first,
                last: now.max(first),
                evidence: vec![Evidence {
                    file: condition.source,
                    text,
                    time: now,
                    ..Evidence::default()
                }],
                peers: names("peer"),
                regions: names("region"),
                fields,
                hold: Some(Hold {
                    source: source.to_owned(),
                    holds: true,
                    open_start: since.is_none(),
                }),
                ..Episode::default()
            });
            if earlier.is_none() {
                self.grew();
            }
        }
    }

    /// Drops what ended before `time`, unless it still matters.
    pub fn forget_before(&mut self, time: Time, keep: impl Fn(&Episode) -> bool) {
        let is_recent =
            |episode: &Episode| episode.last.max(episode.arrived).is_some_and(|last| last >= time);
        self.totals.retain(|_, total| is_recent(total));
        self.retain(|episode| is_recent(episode) || episode.holds() || keep(episode));
    }

    fn retain(&mut self, mut keep: impl FnMut(&Episode) -> bool) {
        self.runs.retain(|_, run| {
            run.retain(&mut keep);
            !run.is_empty()
        });
        self.length = self.iter().count();
        self.shapes = self.runs.keys().filter(|name| name.starts_with(UNRECOGNISED)).count();
    }

    /// Shapes that never came in a burst make way for new ones.
    fn make_room_for_a_shape(&mut self) {
        self.shapes += 1;
        if self.shapes > MAX_SHAPES {
            let is_shape = |episode: &Episode| episode.signature == UNRECOGNISED;
            let mut ranks: Vec<_> =
                self.iter().filter(|e| is_shape(e)).map(|e| (e.peak, e.last, e.key)).collect();
            ranks.sort_unstable();
            let floor = ranks.get(ranks.len().saturating_sub(MAX_SHAPES / 2)).copied();
            self.retain(|e| !is_shape(e) || Some((e.peak, e.last, e.key)) >= floor);
        }
    }

    fn grew(&mut self) {
        self.length += 1;
        if self.length <= MAX_EPISODES {
            return;
        }
        let rank = |e: &Episode| (e.holds(), e.severity, e.last, e.key);
        let mut ranks: Vec<_> = self.iter().map(rank).collect();
        ranks.sort_unstable();
        let floor = ranks.get(MAX_EPISODES / 4).copied();
        let mut totals = std::mem::take(&mut self.totals);
        self.retain(|episode| {
            let stays = Some(rank(episode)) >= floor;
            if !stays && episode.signature != UNRECOGNISED {
                add_to_totals(&mut totals, episode);
            }
            stays
        });
        self.totals = totals;
    }
}

fn add_to_totals(totals: &mut BTreeMap<String, Episode>, episode: &Episode) {
    let origin = &episode.origin;
    let server = episode.about.as_ref().or(origin.server.as_ref()).or(origin.host.as_ref());
    let name =
        |server: Option<&String>| format!("{}\n{}", episode.signature, server.map_or("", |s| s));
    let server = server.filter(|_| totals.len() < MAX_TOTALS || totals.contains_key(&name(server)));
    let total = totals.entry(name(server)).or_insert_with(|| Episode {
        signature: episode.signature.clone(),
        about: server.cloned(),
        first: episode.first,
        fields: episode.fields.clone(),
        evidence: episode.evidence.iter().take(1).cloned().collect(),
        ..Episode::default()
    });
    total.count = total.count.saturating_add(episode.count);
    total.severity = total.severity.max(episode.severity);
    total.first = total.first.into_iter().chain(episode.first).min();
    total.last = total.last.max(episode.last);
}
