//! Checks of HBase's and MapReduce's settings.

use std::fmt::Display;

use regionwatch_patterns::{host_of, is_loopback};

use super::knowledge::{KNOWLEDGE, keys, say};
use super::site::Property;
use super::{Cluster, Line, Site};
use crate::diagnosis::is_before;

const MIB: f64 = 1_048_576.0;
/// The default caching from 1.1 on, where the size of the result bounds a fetch.
const UNLIMITED_CACHING: f64 = i32::MAX as f64;

pub(super) fn check(site: &Site, cluster: &Cluster) -> Vec<Line> {
    let mut checker = Checker { site, cluster, lines: Vec::new() };
    let has = |product: &str| {
        let mut names = site.files.iter().filter_map(|file| file.file_name()?.to_str());
        site.has_key_under(product) || names.any(|name| name.starts_with(product))
    };
    if has("mapred") {
        checker.speculation("map");
        checker.speculation("reduce");
    }
    if has("mapred") || has("yarn") {
        checker.slots();
    }
    if has("hbase") || has("hfile") {
        checker.scanner_caching();
        checker.write_buffer();
        checker.heap_shares();
        checker.addresses();
    }
    if !site.files.is_empty() {
        checker.risky_settings();
    }
    if has("hbase") || cluster.hbase_version.is_some() {
        checker.lines.push(version(cluster.hbase_version.as_deref()));
    }
    checker.lines
}

fn version(version: Option<&str>) -> Line {
    let Some(version) = version else { return say("version", "unknown", &[]) };
    match KNOWLEDGE.known_hang.iter().find(|hang| is_before(version, &hang.before)) {
        Some(hang) => say(
            "version",
            "hangs",
            &[("version", &version), ("text", &hang.text), ("fix", &hang.fix)],
        ),
        None => say("version", "fine", &[("version", &version)]),
    }
}

struct Checker<'a> {
    site: &'a Site,
    cluster: &'a Cluster,
    lines: Vec<Line>,
}

impl Checker<'_> {
    fn get(&self, setting: &str) -> Option<Property> {
        self.site.get(keys(setting))
    }

    fn is_older_than(&self, version: &str) -> bool {
        self.cluster.hbase_version.as_ref().is_some_and(|ours| is_before(ours, version))
    }

    /// Adds a line, which points at the first of `settings` that is set.
    fn add(&mut self, line: Line, settings: &[&str]) {
        self.lines.push(match settings.iter().find_map(|setting| self.get(setting)) {
            Some(property) => line.at(&property.place),
            None => line,
        });
    }

    /// None, and a line that says why, if the value is not what its type needs.
    fn parse<T>(&mut self, property: &Property, value: Option<T>, fault: &str) -> Option<T> {
        if value.is_none() {
            let fault = if property.value.contains("${") { "unresolved" } else { fault };
            let line =
                say("site-file", fault, &[("key", &property.key), ("value", &property.value)]);
            let line = line.at(&property.place);
            if !self.lines.contains(&line) {
                self.lines.push(line);
            }
        }
        value
    }

    fn number_in(&mut self, property: &Property) -> Option<f64> {
        let number = match property.value.to_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(|number| number as f64),
            // Java takes `0.4f` for a fraction.
            None if property.value.contains('.') => {
                property.value.trim_end_matches(['f', 'F']).parse().ok().filter(|n| *n <= 1.0)
            }
            None => property.value.parse::<i64>().ok().map(|number| number as f64),
        };
        self.parse(property, number, "not-a-number")
    }

    fn switch_in(&mut self, property: &Property) -> Option<bool> {
        self.parse(property, property.value.to_lowercase().parse().ok(), "not-a-switch")
    }

    fn number(&mut self, setting: &str) -> Option<f64> {
        match self.get(setting) {
            Some(property) => self.number_in(&property),
            None => KNOWLEDGE.settings[setting].default,
        }
    }

    /// Whether the files use Hadoop 1's names and none of the later ones.
    fn is_hadoop_1(&self) -> bool {
        self.site.has_key_under("mapred.") && !self.site.has_key_under("mapreduce.")
    }

    /// The name to use for a MapReduce setting in advice.
    fn key_to_set(&self, setting: &str) -> String {
        let usual = if self.is_hadoop_1() { keys(setting).last() } else { keys(setting).first() };
        self.get(setting).map(|property| property.key).or(usual.cloned()).unwrap_or_default()
    }

    fn speculation(&mut self, kind: &str) {
        let setting = format!("{kind}_speculation");
        let is_on = self.get(&setting).and_then(|property| self.switch_in(&property));
        let outcome = if is_on == Some(false) { "off" } else { "on" };
        let key = self.key_to_set(&setting);
        self.add(say("speculation", outcome, &[("kind", &kind), ("key", &key)]), &[&setting]);
    }

    fn slots(&mut self) -> Option<()> {
        let cores = self.cluster.cores.max(1);
        let has_slots = self.get("map_slots").or(self.get("reduce_slots")).is_some();
        let (setting, most, slots) = if has_slots || self.is_hadoop_1() {
            let (maps, reduces) = (self.number("map_slots")?, self.number("reduce_slots")?);
            let larger = if reduces > maps { "reduce_slots" } else { "map_slots" };
            (larger, maps.max(reduces), format!("{maps} map and {reduces} reduce slots"))
        } else {
            // -1 asks YARN to count the cores itself.
            let vcores = self.number("vcores").filter(|vcores| *vcores > 0.0)?;
            ("vcores", vcores, format!("{vcores} virtual cores"))
        };
        let tasks = match self.cluster.hosts.filter(|hosts| *hosts > 0) {
            Some(hosts) => {
                let at_once = u64::from(cores) * u64::from(hosts);
                let waves = KNOWLEDGE.limits.least_tasks.div_ceil(at_once);
                let count = waves * at_once;
                let values: [(_, &dyn Display); 4] =
                    [("count", &count), ("waves", &waves), ("cores", &cores), ("hosts", &hosts)];
                say("slots", "tasks", &values)
            }
            None => say("slots", "tasks-unknown", &[]),
        };
        let outcome = match most / f64::from(cores) {
            share if share > 1.0 => "too-many",
            share if share < 0.25 => "too-few",
            _ => "fit",
        };
        let key = self.key_to_set(setting);
        let values: [(_, &dyn Display); 4] =
            [("slots", &slots), ("cores", &cores), ("key", &key), ("tasks", &tasks.message)];
        self.add(say("slots", outcome, &values), &[setting]);
        Some(())
    }

    fn scanner_caching(&mut self) -> Option<()> {
        // Until 0.99, the old name wins over the new.
        let old = self.get("old_lease");
        let reads_old = self.is_older_than("0.95") || old.is_some() && self.is_older_than("0.99");
        let setting = if reads_old { "old_lease" } else { "lease" };
        let lease = self.number(setting)?;
        if old.is_some_and(|old| old.value != lease.to_string()) && !reads_old {
            self.add(say("scanner-caching", "old-name", &[("lease", &lease)]), &["old_lease"]);
        }
        if let Some(rpc) = self.number("rpc_timeout").filter(|rpc| (1.0..lease).contains(rpc)) {
            let line = say("scanner-caching", "rpc-shorter", &[("rpc", &rpc), ("lease", &lease)]);
            self.add(line, &["rpc_timeout", setting]);
        }
        let caching = if self.get("caching").is_some() { self.number("caching")? } else { 0.0 };
        if caching < 1.0 || caching == UNLIMITED_CACHING && !self.is_older_than("1.1") {
            self.add(say("scanner-caching", "default", &[]), &[]);
            return Some(());
        }
        let least = KNOWLEDGE.limits.least_ms_per_row;
        let (budget, most) = (round(lease / caching), (lease / least).floor().max(1.0));
        let outcome = if caching > most { "tight" } else { "fits" };
        let values: [(_, &dyn Display); 4] =
            [("caching", &caching), ("budget", &budget), ("lease", &lease), ("most", &most)];
        self.add(say("scanner-caching", outcome, &values), &["caching"]);
        Some(())
    }

    fn write_buffer(&mut self) -> Option<()> {
        let (bytes, handlers) = (self.number("write_buffer")?, self.number("handlers")?);
        let flush = round(self.number("flush_size")? / MIB);
        let (buffer, total) = (round(bytes / MIB), round(bytes * handlers / MIB));
        let is_raised = Some(bytes) > KNOWLEDGE.settings["write_buffer"].default;
        let outcome = match () {
            () if is_raised && buffer > flush => "above-flush",
            () if is_raised && total > KNOWLEDGE.limits.most_buffered_mib => "too-large",
            () => "fits",
        };
        let values: [(_, &dyn Display); 4] =
            [("buffer", &buffer), ("total", &total), ("handlers", &handlers), ("flush", &flush)];
        self.add(say("write-buffer", outcome, &values), &["write_buffer"]);
        Some(())
    }

    fn heap_shares(&mut self) -> Option<()> {
        let (memstore, cache) = (self.get("memstore_share"), self.get("cache_share"));
        // The cache's default was smaller then, and varied.
        let is_old = self.is_older_than("0.95")
            || memstore.as_ref().is_some_and(|memstore| memstore.key != keys("memstore_share")[0]);
        if cache.is_none() && (memstore.is_none() || is_old) {
            return None;
        }
        let share = round(self.number("memstore_share")? + self.number("cache_share")?);
        let outcome = if share > KNOWLEDGE.limits.most_heap_share { "too-large" } else { "fit" };
        let key = memstore.map_or(keys("memstore_share")[usize::from(is_old)].clone(), |m| m.key);
        let line = say("heap-shares", outcome, &[("share", &share), ("key", &key)]);
        self.add(line, &["cache_share", "memstore_share"]);
        Some(())
    }

    fn addresses(&mut self) {
        let distributed = self.get("distributed").and_then(|property| self.switch_in(&property));
        let quorum = self.get("quorum").map_or("localhost".into(), |property| property.value);
        if distributed == Some(true) && quorum.split(',').all(|m| is_loopback(host_of(m.trim()))) {
            self.add(say("addresses", "local-quorum", &[("value", &quorum)]), &["quorum"]);
        }
        if let Some(Property { value, .. }) = self.get("root")
            && value.trim_start_matches("file:").trim_start_matches('/').starts_with("tmp/")
            && value.starts_with("file:")
        {
            self.add(say("addresses", "temporary-root", &[("value", &value)]), &["root"]);
        }
    }

    fn risky_settings(&mut self) {
        let mut any = false;
        for rule in &KNOWLEDGE.risky_setting {
            let Some(property) = self.site.get(&rule.keys) else { continue };
            let departs = match rule.is {
                Some(risky) => self.switch_in(&property) == Some(risky),
                None => self.number_in(&property).is_some_and(|number| {
                    rule.above.is_none_or(|limit| number > limit)
                        && rule.below.is_none_or(|limit| number < limit)
                }),
            };
            if departs {
                let Property { key, value, place, .. } = &property;
                let values: [(_, &dyn Display); 4] = [
                    ("key", key),
                    ("value", value),
                    ("why", &rule.why),
                    ("default", &rule.default),
                ];
                self.lines.push(say("defaults", "risky", &values).at(place));
                any = true;
            }
        }
        if !any {
            self.lines.push(say("defaults", "kept", &[]));
        }
    }
}

fn round(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}
