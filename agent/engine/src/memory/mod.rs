//! What the engine remembers of the logs. All of it is bounded, and none of it depends on the
//! order in which files are read. Incidents are worked out from it afresh (`diagnosis`).

mod activity;
mod format;
mod groups;
mod logs;
mod sessions;
mod tasks;

use std::collections::BTreeMap;

use regionwatch_patterns::{
    Catalogue, Event, EventKind, FactKind, Time, address_of, host_of, is_address, is_localhost,
    port_of, short_host,
};

use crate::records::{Records, Stored, decode, decode_into};
pub use activity::ActivityLog;
pub use groups::{FindingGroup, FindingGroups, GROUP_GAP};
pub use logs::{LifecycleEvent, Log, Logs, region_of_work};
pub use sessions::Sessions;
pub use tasks::{Tasks, job_number};

const MAX_ADDRESSES: usize = 20_000;
const STOPS_KEPT_LONGER: std::time::Duration = std::time::Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub groups: FindingGroups,
    pub logs: Logs,
    pub activity: ActivityLog,
    pub tasks: Tasks,
    pub sessions: Sessions,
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
                let service = fields.get("peer").and_then(|peer| catalogue.role_at(port_of(peer)?));
                self.groups.add(event, severity, (about, service), arrived);
                if event.is_notable() {
                    self.activity.add(event, severity);
                }
                self.logs.note_file(event);
            }
            EventKind::Fact(FactKind::Version) => {
                let seen =
                    event.fields.get("version").map(|version| (event.time, version.to_owned()));
                if event.fields.get("product") == Some("hbase") && seen > self.version {
                    self.version = seen;
                }
                self.logs.observe(FactKind::Version, event, arrived, catalogue);
            }
            EventKind::Fact(FactKind::TaskPlaced) => self.tasks.place(event),
            EventKind::Fact(FactKind::JobEnded) => self.tasks.end_job(event),
            EventKind::Fact(FactKind::SessionOpened) => self.sessions.open(event),
            EventKind::Fact(FactKind::SessionExpired) => self.sessions.expire(event),
            EventKind::Fact(FactKind::Harmless | FactKind::Placement) => {}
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
        for group in self.groups.iter().filter(|group| group.last >= Some(time)) {
            let origin = &group.origin;
            let name = origin.server.as_deref().or(origin.host.as_deref().map(short_host));
            let signature = catalogue.signature(&group.signature);
            if let Some(name) = name.filter(|_| signature.is_some_and(|s| s.family == "jvm-pause"))
            {
                let by_monitor = group.evidence.iter().any(|e| e.text.contains("Detected pause"));
                *by_kind.entry((name, by_monitor)).or_default() += group.count;
            }
        }
        by_kind.into_iter().map(|((name, _), count)| (name, count)).collect()
    }

    pub fn forget_before(&mut self, time: Time, keep: impl Fn(&FindingGroup) -> bool) {
        self.groups.forget_before(time, keep);
        // A stop that explains a finding comes a little before it, and must outlast it.
        self.logs.forget_before(time - STOPS_KEPT_LONGER);
        self.activity.forget_before(time);
        self.tasks.forget_before(time);
        self.sessions.forget_before(time);
    }

    fn learn_address(&mut self, event: &Event) {
        let named = [event.fields.get("peer"), event.fields.get("address")].into_iter().flatten();
        let own = event.fields.get("own_address").zip(event.origin.host.as_deref());
        let pairs = named.filter_map(|name| Some((address_of(name)?, host_of(name)))).chain(own);
        pairs.for_each(|(address, host)| self.learn_name(address, host));
    }

    pub fn learn_name(&mut self, address: &str, host: &str) {
        let is_telling = !is_address(host) && !is_localhost(host) && !is_localhost(address);
        if is_telling && self.addresses.len() < MAX_ADDRESSES {
            self.addresses.insert(address.to_owned(), host.to_lowercase());
        }
    }
}

impl Stored for Memory {
    fn save(&self, records: &mut dyn Records) {
        let parts: [&dyn Stored; 5] =
            [&self.groups, &self.logs, &self.activity, &self.tasks, &self.sessions];
        parts.iter().for_each(|part| part.save(records));
        records.put_map("addresses", self.addresses.iter());
        records.put("version", "", &self.version);
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        match kind {
            "addresses" => decode_into(&mut self.addresses, json)?,
            "version" => self.version = decode(json)?,
            _ => {
                let Memory { groups, logs, activity, tasks, sessions, .. } = self;
                return crate::records::load_any(
                    [groups, logs, activity, tasks, sessions],
                    kind,
                    key,
                    json,
                );
            }
        }
        Ok(true)
    }
}
