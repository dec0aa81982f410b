//! The edges that a collector knows: each one's last heartbeat, and how far its messages have come.

use std::collections::BTreeMap;
use std::time::Duration;

use regionwatch_patterns::{Catalogue, Severity, Time, Trait, same_host, spoken};
use serde::{Deserialize, Serialize};

use super::{clock, condition};
use crate::Condition;
use crate::report::{self, EdgeState, Incident, Messages};

const MOST_EDGES: usize = 20_000;
/// Only a replay of the stream brings messages from so many restarts ago.
const MOST_RUNS: usize = 16;
const MOST_NOTICES: usize = 1000;
/// How long something that happened once stays open, so that it is seen and sent.
const NOTICE: Duration = Duration::from_secs(15 * 60);
/// This many silent edges, if they are half of all, have a cause in common.
const MASS_SILENCE: usize = 3;
const SILENT: &str = "edge-silent";
/// What every edge says while the broker is in trouble.
const CANNOT_PUBLISH: &str = "edge-cannot-publish";

/// What an edge says of itself, every few seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heartbeat {
    pub version: String,
    pub interval_ms: u32,
    pub uptime_ms: u64,
    pub clock_offset_ms: Option<i64>,
    pub files: u64,
    pub bytes: u64,
    pub spooled: u64,
    pub dropped: u64,
    /// Other hosts whose logs it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// Its own trouble.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// It is stopping on request.
    pub leaving: bool,
}

/// Where a message stands among those of its edge.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp {
    /// Differs each time that the edge starts, so a number that is used again is no repeat.
    pub run: u64,
    pub number: u64,
    /// The number of the message that the broker took before this one.
    pub follows: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub silent_after: Duration,
    pub forget_after: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Registry {
    pub(super) edges: BTreeMap<String, Edge>,
    /// By signature and node.
    pub(super) notices: BTreeMap<String, Notice>,
    pub messages: Messages,
    /// From when to when the broker is known to have worked. Silence outside it shows nothing.
    pub(super) listened: Option<(Time, Time)>,
    /// Since when the broker has not worked, and why.
    pub(super) outage: Option<(Time, String)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Edge {
    pub(super) beat: Heartbeat,
    pub(super) heard: Time,
    pub(super) is_silent: bool,
    /// The last number of each run, the latest run last.
    pub(super) runs: Vec<(u64, u64)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Notice {
    pub(super) last: Time,
    pub(super) count: u64,
    pub(super) condition: Condition,
}

impl Registry {
    /// Returns whether the edge has come or gone.
    pub fn take_heartbeat(&mut self, node: &str, beat: Heartbeat, now: Time) -> bool {
        let Some(edge) = self.register(node, now) else { return false };
        let has_changed =
            edge.is_silent || edge.beat.leaving != beat.leaving || edge.beat.version.is_empty();
        (edge.beat, edge.heard, edge.is_silent) = (beat, now, false);
        has_changed
    }

    fn register(&mut self, node: &str, now: Time) -> Option<&mut Edge> {
        if !self.edges.contains_key(node) && self.edges.len() < MOST_EDGES {
            self.edges.insert(node.to_owned(), Edge { heard: now, ..Edge::default() });
        }
        self.edges.get_mut(node)
    }

    /// Whether an edge that we know has lost its store, and so reads its logs again.
    pub fn has_started_afresh(&self, node: &str, stamp: Stamp) -> bool {
        let runs = self.edges.get(node).map_or(&[][..], |edge| &edge.runs);
        stamp.follows == 0 && !runs.is_empty() && runs.iter().all(|(run, _)| *run != stamp.run)
    }

    /// Whether a message is new, and so counts. An edge sends its messages in order.
    pub fn admit(&mut self, node: &str, stamp: Stamp, now: Time) -> bool {
        let Some(Edge { runs, .. }) = self.register(node, now) else {
            self.reject(node, &format!("a fleet has at most {MOST_EDGES} edges"), now);
            return false;
        };
        if runs.iter().any(|(run, number)| *run == stamp.run && *number >= stamp.number) {
            self.messages.repeated += 1;
            return false;
        }
        let lost = runs.last().map_or(0, |(_, number)| stamp.follows.saturating_sub(*number));
        runs.retain(|(run, _)| *run != stamp.run);
        runs.drain(..runs.len().saturating_sub(MOST_RUNS - 1));
        runs.push((stamp.run, stamp.number));
        if lost > 0 {
            self.messages.lost = self.messages.lost.saturating_add(lost);
            self.notice("edge-messages-lost", node, lost, "they were missing from the stream", now);
        }
        self.messages.taken += 1;
        true
    }

    pub fn reject(&mut self, node: &str, reason: &str, now: Time) {
        self.messages.rejected += 1;
        self.notice("edge-messages-rejected", node, 1, reason, now);
    }

    /// Reports something that has happened `count` more times, for a while.
    pub fn notice(&mut self, signature: &str, node: &str, count: u64, reason: &str, now: Time) {
        let key = format!("{signature} {node}");
        let earlier = self.notices.remove(&key);
        let since = earlier.as_ref().and_then(|it| it.condition.since).unwrap_or(now);
        let count = count.saturating_add(earlier.map_or(0, |it| it.count));
        let mut condition = condition(signature, Some(node), since, reason.to_owned());
        condition.fields.set("count", count.to_string());
        if self.notices.len() < MOST_NOTICES {
            self.notices.insert(key, Notice { last: now, count, condition });
        }
    }

    pub fn offset_of(&self, node: &str) -> Option<i64> {
        self.edges.get(node)?.beat.clock_offset_ms
    }

    /// Takes the result of an exchange with the broker that ended at `now`. Every heartbeat that came
    /// before it must have been taken.
    pub fn take_broker_check(&mut self, broker: Result<(), String>, timing: Timing, now: Time) {
        self.notices.retain(|_, notice| now.since(notice.last) < NOTICE);
        if let Err(reason) = broker {
            let since = self.outage.take().map_or(now, |(since, _)| since.min(now));
            (self.outage, self.listened) = (Some((since, reason)), None);
            return;
        }
        // A collector that was frozen, or whose clock jumped, was not listening either.
        let goes_on =
            |(_, last): &(Time, Time)| (*last..=*last + timing.silent_after * 2 / 3).contains(&now);
        let from = self.listened.filter(goes_on).map_or(now, |(from, _)| from);
        (self.outage, self.listened) = (None, Some((from, now)));
        for edge in self.edges.values_mut().filter(|edge| !edge.beat.leaving) {
            edge.heard = edge.heard.min(now);
            edge.is_silent |= now.since(edge.heard.max(from)) >= edge.timeout(timing);
        }
        self.edges.retain(|_, edge| {
            !(edge.is_silent || edge.beat.leaving) || now.since(edge.heard) < timing.forget_after
        });
    }

    /// Why the broker cannot be used, once that is more than an election or a restart.
    pub fn outage(&self, timing: Timing, now: Time) -> Option<&(Time, String)> {
        self.outage.as_ref().filter(|(since, _)| now.since(*since) >= timing.silent_after)
    }

    /// `collector` is the node that asks.
    pub fn conditions(&self, collector: &str, timing: Timing, now: Time) -> Vec<Condition> {
        let mut all: Vec<_> = self.notices.values().map(|it| it.condition.clone()).collect();
        all.extend(self.outage(timing, now).map(|(since, reason)| {
            condition("broker-unreachable", Some(collector), *since, reason.clone())
        }));
        let mass = self.mass_silence();
        let has_settled =
            self.listened.is_some_and(|(from, to)| to.since(from) >= timing.silent_after);
        let mut offsets = Vec::new();
        for (node, edge) in &self.edges {
            let last_heard = || format!("Its last heartbeat came at {}.", edge.heard);
            if edge.beat.leaving {
                all.push(condition("edge-stopped", Some(node), edge.heard, last_heard()));
                continue;
            }
            if edge.is_silent {
                let silent = condition(SILENT, Some(node), edge.heard, last_heard());
                all.push(Condition { severity: mass.as_ref().map(|_| Severity::Info), ..silent });
            } else {
                offsets.extend(edge.beat.clock_offset_ms.map(|offset| (node.as_str(), offset)));
            }
            let own = edge.beat.conditions.iter();
            all.extend(own.filter(|it| has_settled || it.signature != CANNOT_PUBLISH).cloned());
        }
        all.into_iter().chain(mass).chain(clock::odd_clocks(&offsets, now)).collect()
    }

    fn mass_silence(&self) -> Option<Condition> {
        let expected = self.edges.values().filter(|edge| !edge.beat.leaving).count();
        let silent = || self.edges.iter().filter(|(_, edge)| edge.is_silent);
        let count = silent().count();
        let since = silent().map(|(_, edge)| edge.heard).max()?;
        (count >= MASS_SILENCE && count * 2 >= expected).then(|| {
            let names: Vec<&str> =
                silent().take(MASS_SILENCE).map(|(node, _)| node.as_str()).collect();
            let reason =
                format!("{count} of {expected} edges are silent, among them {}.", names.join(", "));
            let mut mass = condition("edges-silent", None, since, reason);
            mass.fields.set("count", count.to_string());
            mass
        })
    }

    /// Where a server was lost and the agent beside it has reported all along, says so: that rules
    /// out the host and its network.
    pub fn note_live_hosts(&self, incidents: &mut [Incident], catalogue: &Catalogue) {
        let is_departure =
            |id: &str| catalogue.signature(id).is_some_and(|s| s.has(Trait::Departure));
        for incident in incidents.iter_mut().filter(|incident| incident.is_open()) {
            let steps = &incident.timeline;
            let lost = steps.iter().find(|step| is_departure(&step.signature));
            let Some((server, time)) = lost.and_then(|step| step.server.as_ref().zip(step.time))
            else {
                continue;
            };
            let witness = self.edges.iter().find(|(node, _)| same_host(node, server));
            if let Some((node, edge)) = witness
                && !(edge.is_silent || edge.beat.leaving)
                && steps.iter().all(|step| step.signature != SILENT)
                && (edge.heard - Duration::from_millis(edge.beat.uptime_ms)..edge.heard)
                    .contains(&time)
            {
                let uptime = spoken(Duration::from_millis(edge.beat.uptime_ms));
                incident.explanation += &format!(
                    " The host itself is up: the agent on {node} still reports, and has run for {uptime}."
                );
            }
        }
    }

    pub fn edges(&self, timing: Timing, now: Time) -> Vec<report::Edge> {
        let shown = |(node, edge): (&String, &Edge)| report::Edge {
            node: node.clone(),
            state: match () {
                () if edge.beat.leaving => EdgeState::Stopped,
                () if edge.is_silent => EdgeState::Silent,
                () if now.since(edge.heard) < edge.timeout(timing) => EdgeState::Reporting,
                () => EdgeState::Unknown,
            },
            last_heard: edge.heard,
            version: edge.beat.version.clone(),
            clock_offset_ms: edge.beat.clock_offset_ms,
            spooled: edge.beat.spooled,
            dropped: edge.beat.dropped,
            hosts: edge.beat.hosts.clone(),
        };
        self.edges.iter().map(shown).collect()
    }

    /// The files and bytes that the edges read between them.
    pub fn input(&self) -> report::Input {
        let sum = |of: fn(&Heartbeat) -> u64| {
            self.edges.values().fold(0, |sum: u64, edge| sum.saturating_add(of(&edge.beat)))
        };
        let (files, bytes) = (sum(|beat| beat.files), sum(|beat| beat.bytes));
        report::Input { files, bytes, ..report::Input::default() }
    }
}

impl Edge {
    /// An edge that is set to send heartbeats less often than the collector expects is not silent.
    fn timeout(&self, timing: Timing) -> Duration {
        timing.silent_after.max(3 * Duration::from_millis(self.beat.interval_ms.into()))
    }
}
