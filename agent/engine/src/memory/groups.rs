//! Groups of like findings. A storm of a million records is one group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use regionwatch_patterns::{Daemon, Event, Fields, Origin, Severity, Time, UNRECOGNISED, port_of};
use xxhash_rust::xxh3::xxh3_64;

use crate::Condition;
use crate::records::{Records, Stored, decode};
use crate::report::Evidence;

/// A longer silence ends a group.
pub const GROUP_GAP: Duration = Duration::from_secs(5 * 60);
/// Past this, the oldest and mildest groups are kept only as totals.
const MAX_GROUPS: usize = 10_000;
const RECENT: Duration = Duration::from_secs(3600);
const MIN_REPEATS: u64 = 3;
/// Past this many totals, new ones are no longer kept apart by server.
const MAX_TOTALS: usize = 5_000;
/// Groups of unknown records are bounded apart, so that they crowd out no finding.
const MAX_UNKNOWN: usize = 2000;
/// Fewer unknown errors of one template than this in a minute are no finding.
const MIN_BURST: u64 = 10;
/// A template with more groups than this in one log is routine there.
const MAX_RARE: usize = 3;
/// Failed calls that are further apart than this are two failures of their peer.
const STREAK_GAP: Duration = Duration::from_secs(30);
const MAX_STREAKS: usize = 4;
const MAX_NAMES: usize = 16;
const MAX_ATTEMPTS: usize = 500;
const MINUTE: Duration = Duration::from_secs(60);

/// Records of one signature and severity, in one daemon's log and about one server, with no long
/// silence between them.
#[derive(Clone, Debug, Default)]
pub struct FindingGroup {
    /// Stays the same while the group grows.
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
    /// By peer: from when to when the records named it, the latest few times.
    pub streaks: BTreeMap<String, Vec<(Time, Time)>>,
    pub tables: BTreeSet<String>,
    pub regions: BTreeSet<String>,
    /// Task attempts and containers.
    pub attempts: BTreeSet<String>,
    pub jobs: BTreeSet<String>,
    /// The most records in one minute.
    pub peak: u64,
    /// The start and the count of the minute being filled.
    pub minute: (Option<Time>, u64),
    /// The sum of what the records measured: in that minute, and the most in any.
    pub measured: (u64, u64),
    /// The log shows that it is over.
    pub ended: bool,
    /// Set if it is a condition, not a group of records.
    pub hold: Option<Hold>,
}

#[derive(Clone, Debug, Default)]
pub struct Hold {
    pub source: String,
    pub holds: bool,
    /// It was found already holding, and may be older than `first`.
    pub open_start: bool,
}

#[derive(Clone, Debug, Default)]
pub struct FindingGroups {
    /// By all that a group's records have in common. In the order of reading, which must not
    /// show in a report.
    pub(super) series: IndexMap<String, Vec<FindingGroup>, RandomState>,
    /// Evicted groups, summed, so that counts stay exact.
    pub(super) totals: BTreeMap<String, FindingGroup>,
    pub(super) length: usize,
    /// How many of them are of unknown records.
    pub(super) unknown: usize,
}

impl FindingGroup {
    pub fn new(name: &str, event: &Event, severity: Severity, about: Option<&str>) -> FindingGroup {
        let mut group = FindingGroup {
            key: xxh3_64(format!("{name}\n{:?}", event.time).as_bytes()),
            signature: event.rule.clone(),
            severity,
            origin: event.origin.clone(),
            about: about.map(str::to_owned),
            first: event.time,
            fields: event.fields.clone(),
            ..FindingGroup::default()
        };
        group.absorb(event);
        group
    }

    fn absorb(&mut self, event: &Event) {
        let is_worst = event.fields.tells_more_than(&self.fields);
        self.evidence.truncate(1);
        if is_worst {
            self.fields = event.fields.clone();
        }
        self.evidence.insert(if is_worst { 0 } else { self.evidence.len() }, Evidence::of(event));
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
        peers_in(fields).for_each(|peer| keep(&mut self.peers, Some(peer), MAX_NAMES));
        keep(&mut self.tables, fields.get("table"), MAX_NAMES);
        keep(&mut self.regions, fields.get("region"), MAX_NAMES);
        keep(&mut self.attempts, fields.get("attempt"), MAX_ATTEMPTS);
        keep(&mut self.attempts, fields.get("container"), MAX_ATTEMPTS);
        keep(&mut self.jobs, fields.get("job"), MAX_NAMES);

        peers_in(fields).for_each(|peer| self.extend_streak(peer, event));

        if self.minute.0.map(|start| start + MINUTE) < event.time {
            (self.minute, self.measured.0) = ((event.time, 0), 0);
        }
        let value = fields.number("value").unwrap_or(0.0) as u64;
        self.measured.0 = self.measured.0.saturating_add(value.saturating_mul(event.count));
        self.measured.1 = self.measured.1.max(self.measured.0);
        self.minute.1 = self.minute.1.saturating_add(event.count);
        self.peak = self.peak.max(self.minute.1);
    }

    fn extend_streak(&mut self, peer: &str, event: &Event) {
        let Some(first) = event.time else { return };
        let (peer, last) = (peer.replace('"', ""), event.last.unwrap_or(first));
        if !self.peers.contains(&peer) {
            return;
        }
        let streaks = self.streaks.entry(peer).or_default();
        let is_near =
            |it: &&mut (Time, Time)| first <= it.1 + STREAK_GAP && last >= it.0 - STREAK_GAP;
        match streaks.iter_mut().find(is_near) {
            Some(streak) => *streak = (streak.0.min(first), streak.1.max(last)),
            None => streaks.push((first, last)),
        }
        // The first says when it began, and the latest whether it goes on.
        if streaks.len() > MAX_STREAKS {
            streaks.remove(1);
        }
    }

    /// Whether no signature knows its records.
    pub fn is_unknown(&self) -> bool {
        self.signature == UNRECOGNISED
    }

    /// Whether it is unknown errors that came fast enough to be a finding.
    pub fn is_burst(&self) -> bool {
        self.is_unknown() && self.severity > Severity::Info && self.peak >= MIN_BURST
    }

    fn is_near(&self, first: Option<Time>, last: Option<Time>) -> bool {
        match (self.first.zip(self.last), first) {
            (Some((from, to)), Some(first)) => {
                first <= to + GROUP_GAP && last.unwrap_or(first) >= from - GROUP_GAP
            }
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    /// Whether it comes from asking a daemon on its own port.
    pub fn is_polled(&self) -> bool {
        self.hold.is_some() && self.origin.daemon.is_server()
    }

    pub fn holds(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.holds)
    }
}

impl FindingGroups {
    pub fn iter(&self) -> impl Iterator<Item = &FindingGroup> {
        self.series.values().flatten()
    }

    /// Findings that are counted, but no longer take part in diagnosis.
    pub fn totals(&self) -> impl Iterator<Item = &FindingGroup> {
        self.totals.values()
    }

    /// `service` is the role whose usual port a failed call went to. Calls to two services are two troubles.
    pub fn add(
        &mut self,
        event: &Event,
        severity: Severity,
        (about, service): (Option<&str>, Option<Daemon>),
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
        let name = parts.join("\n") + service.map_or("", Daemon::as_str);
        let is_near = |group: &&mut FindingGroup| group.is_near(event.time, event.last);
        match self.series.get_mut(&name).and_then(|series| series.iter_mut().rfind(is_near)) {
            Some(group) => {
                group.absorb(event);
                group.arrived = group.arrived.max(arrived);
            }
            None => {
                let group =
                    FindingGroup { arrived, ..FindingGroup::new(&name, event, severity, about) };
                // Most series stay one group long, and a group is large.
                self.series.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(group);
                self.unknown += usize::from(event.rule == UNRECOGNISED);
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
        let own = self.series.iter_mut().filter(|(name, _)| name.starts_with(&prefix));
        for group in own.flat_map(|(_, series)| series).filter(|group| group.holds()) {
            group.last = group.last.max(now);
            group.hold.iter_mut().for_each(|hold| hold.holds = false);
        }
        for mut condition in conditions {
            let Some(severity) = rate(&mut condition) else { continue };
            let Condition { signature, server, role, key, since, fields, text, .. } = condition;
            let name =
                format!("{prefix}{signature}\n{}\n{key}", server.as_deref().unwrap_or_default());
            let series = self.series.entry(name.clone()).or_default();
            // A daemon that is away again has died anew, however soon.
            let is_new_absence = |it: &FindingGroup| role.is_server() && since > it.last;
            let earlier = series.pop_if(|group| group.is_near(now, now) && !is_new_absence(group));
            let first =
                earlier.as_ref().map_or(since.or(now), |earlier| earlier.first.min(since.or(now)));
            let names = |field| fields.get(field).map(str::to_owned).into_iter().collect();
            series.push(FindingGroup {
                key: earlier
                    .as_ref()
                    .map_or(xxh3_64(format!("{name}{first:?}").as_bytes()), |e| e.key),
                signature,
                severity,
                origin: Arc::new(Origin { stream: name, daemon: role, ..Origin::default() }),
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
                ..FindingGroup::default()
            });
            if earlier.is_none() {
                self.grew();
            }
        }
    }

    /// Drops what ended before `time`, unless it still matters.
    pub fn forget_before(&mut self, time: Time, keep: impl Fn(&FindingGroup) -> bool) {
        let is_recent =
            |group: &FindingGroup| group.last.max(group.arrived).is_some_and(|last| last >= time);
        self.totals.retain(|_, total| is_recent(total));
        self.retain(|group| is_recent(group) || group.holds() || keep(group));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&FindingGroup) -> bool) {
        self.series.retain(|_, series| {
            series.retain(&mut keep);
            !series.is_empty()
        });
        self.length = self.iter().count();
        self.unknown = self.iter().filter(|group| group.is_unknown()).count();
    }

    /// Drops the unknown records that ended before `time`, unless they still matter.
    pub fn forget_unknown_before(&mut self, time: Time, keep: impl Fn(&FindingGroup) -> bool) {
        let is_old = |it: &FindingGroup| it.is_unknown() && it.last.max(it.arrived) < Some(time);
        self.retain(|group| !is_old(group) || group.is_burst() || keep(group));
    }

    /// Routine and mild templates make way for rare and grave ones, which may be causes.
    fn evict_unknown(&mut self) {
        let mut ranks = Vec::with_capacity(self.unknown);
        for series in self.series.values() {
            for group in series.iter().filter(|group| group.is_unknown()) {
                let is_fatal = group.severity == Severity::Critical;
                let has_cause = group.fields.get("has_cause").is_some();
                let is_rare = series.len() <= MAX_RARE;
                let worth = (is_fatal, group.is_burst(), is_rare, group.severity, has_cause);
                ranks.push((worth, group.last, group.key));
            }
        }
        ranks.sort_unstable();
        let evicted: BTreeSet<u64> = ranks[..ranks.len() / 4].iter().map(|rank| rank.2).collect();
        self.retain(|group| !evicted.contains(&group.key));
    }

    fn grew(&mut self) {
        self.length += 1;
        if self.unknown > MAX_UNKNOWN {
            self.evict_unknown();
        }
        if self.length.saturating_sub(self.unknown) <= MAX_GROUPS {
            return;
        }
        // What is recent or repeated may be an incident, however mild each of its records is.
        let recent = self.iter().filter_map(|group| group.last).max().map(|last| last - RECENT);
        let rank = |it: &FindingGroup| {
            let is_repeated = it.count >= MIN_REPEATS;
            let may_be_open = it.last >= recent && (is_repeated || it.severity > Severity::Info);
            (
                it.holds(),
                it.severity == Severity::Critical,
                may_be_open,
                is_repeated,
                it.severity,
                it.last,
                it.key,
            )
        };
        let mut ranks: Vec<_> = self.iter().filter(|e| !e.is_unknown()).map(rank).collect();
        ranks.sort_unstable();
        let floor = ranks.get(MAX_GROUPS / 4).copied();
        let mut totals = std::mem::take(&mut self.totals);
        self.retain(|group| {
            let stays = group.is_unknown() || Some(rank(group)) >= floor;
            if !stays {
                add_to_totals(&mut totals, group);
            }
            stays
        });
        self.totals = totals;
    }
}

impl Stored for FindingGroups {
    fn save(&self, records: &mut dyn Records) {
        for (name, group) in
            self.series.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)))
        {
            let changing = (
                group.count,
                group.first,
                group.last,
                group.arrived,
                group.severity,
                group.holds(),
            );
            records.put_by("group", &format!("{:016x}", group.key), changing, &(name, group));
        }
        self.totals
            .iter()
            .for_each(|(name, total)| records.put_by("total", name, total.count, total));
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        match kind {
            "group" => {
                let (name, group): (String, FindingGroup) = decode(json)?;
                (self.length, self.unknown) =
                    (self.length + 1, self.unknown + usize::from(group.is_unknown()));
                let series = self.series.entry(name).or_default();
                series.insert(series.partition_point(|it| it.last <= group.last), group);
            }
            "total" => drop(self.totals.insert(key.to_owned(), decode(json)?)),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// The other end of a call, and each datanode of a write's pipeline.
fn peers_in(fields: &Fields) -> impl Iterator<Item = &str> {
    let words = fields.get("pipeline").unwrap_or_default().split(['[', ']', ',', ' ']);
    fields.get("peer").into_iter().chain(words.filter(|word| port_of(word).is_some()))
}

fn add_to_totals(totals: &mut BTreeMap<String, FindingGroup>, group: &FindingGroup) {
    let origin = &group.origin;
    let server = group.about.as_ref().or(origin.server.as_ref()).or(origin.host.as_ref());
    let name =
        |server: Option<&String>| format!("{}\n{}", group.signature, server.map_or("", |s| s));
    let server = server.filter(|_| totals.len() < MAX_TOTALS || totals.contains_key(&name(server)));
    let total = totals.entry(name(server)).or_insert_with(|| FindingGroup {
        signature: group.signature.clone(),
        about: server.cloned(),
        first: group.first,
        fields: group.fields.clone(),
        evidence: group.evidence.iter().take(1).cloned().collect(),
        ..FindingGroup::default()
    });
    total.count = total.count.saturating_add(group.count);
    total.severity = total.severity.max(group.severity);
    total.first = total.first.into_iter().chain(group.first).min();
    total.last = total.last.max(group.last);
}
