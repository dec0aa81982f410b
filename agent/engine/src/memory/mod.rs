//! What the engine remembers of the logs. All of it is bounded, and none of it depends on the
//! order in which files are read. Incidents are worked out from it afresh (`diagnosis`).

mod activity;
mod episodes;
mod logs;
mod tasks;

use std::collections::BTreeMap;

use regionwatch_patterns::{
    Catalogue, Event, EventKind, FactKind, Time, address_of, host_of, is_address, is_loopback,
    short_host,
};
use serde::{Deserialize, Serialize};

pub use activity::ActivityLog;
pub use episodes::{Episode, Episodes, RUN_GAP};
pub use logs::{Log, Logs, Mark, region_of_work};
pub use tasks::Tasks;

const MAX_ADDRESSES: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub episodes: Episodes,
    pub logs: Logs,
    pub activity: ActivityLog,
    pub tasks: Tasks,
    /// The host name of each address that a log has shown beside one.
    pub addresses: BTreeMap<String, String>,
    /// The HBase version that was started last, and when.
    version: Option<(Option<Time>, String)>,
}

impl Memory {
    pub fn observe(&mut self, event: &Event, arrived: Option<Time>, catalogue: &Catalogue) {
        self.learn_address(event);
        match event.kind {
            EventKind::Finding(severity) => {
                let fields = &event.fields;
                let about = fields.get("quoted").or(fields.get("server"));
                let about = about.or_else(|| self.tasks.node_of(event));
                self.episodes.add(event, severity, about, arrived);
                self.activity.add(event, severity);
                self.logs.note_file(event);
            }
            EventKind::Fact(FactKind::Version) => {
                let seen =
                    event.fields.get("version").map(|version| (event.time, version.to_owned()));
                if event.fields.get("product") == Some("hbase") && seen > self.version {
                    self.version = seen;
                }
            }
            EventKind::Fact(FactKind::TaskPlaced) => self.tasks.place(event),
            EventKind::Fact(kind) => self.logs.observe(kind, event, arrived, catalogue),
        }
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_ref().map(|(_, version)| version.as_str())
    }

    /// How many pauses each server has had, by its name or else its short host name. Several
    /// threads report each pause, so where the pause monitor speaks, only it is counted.
    pub fn pauses_since(&self, time: Time, catalogue: &Catalogue) -> BTreeMap<&str, u64> {
        let mut by_kind: BTreeMap<(&str, bool), u64> = BTreeMap::new();
        for episode in self.episodes.iter().filter(|episode| episode.last >= Some(time)) {
            let origin = &episode.origin;
            let name = origin.server.as_deref().or(origin.host.as_deref().map(short_host));
            let signature = catalogue.signature(&episode.signature);
            if let Some(name) = name.filter(|_| signature.is_some_and(|s| s.family == "jvm-pause"))
            {
                let by_monitor = episode.evidence.iter().any(|e| e.text.contains("Detected pause"));
                *by_kind.entry((name, by_monitor)).or_default() += episode.count;
            }
        }
        by_kind.into_iter().map(|((name, _), count)| (name, count)).collect()
    }

    pub fn forget_before(&mut self, time: Time, keep: impl Fn(&Episode) -> bool) {
        self.episodes.forget_before(time, keep);
        self.logs.forget_before(time);
        self.activity.forget_before(time);
        self.tasks.forget_before(time);
    }

    fn learn_address(&mut self, event: &Event) {
        for name in [event.fields.get("peer"), event.fields.get("address")].into_iter().flatten() {
            let host = host_of(name);
            if let Some(address) = address_of(name)
                && !is_address(host)
                && !is_loopback(address)
                && self.addresses.len() < MAX_ADDRESSES
            {
                self.addresses.insert(address.to_owned(), host.to_lowercase());
            }
        }
    }
}
