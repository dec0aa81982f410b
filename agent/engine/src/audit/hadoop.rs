//! Checks of HDFS's and ZooKeeper's settings, and of the folders that they name.

use std::path::{Path, PathBuf};
use std::time::Duration;

use regionwatch_patterns::{host_of, is_loopback, spoken};

use super::knowledge::{KNOWLEDGE, keys, say};
use super::site::Property;
use super::{Cluster, Line, Site};

/// A folder on this host.
#[derive(Clone, Copy, Debug)]
pub struct Folder {
    /// The same for all folders of one file system.
    pub device: u64,
    /// The age of the newest fsimage in it.
    pub image_age: Option<Duration>,
}

/// None if this host has no such folder. The engine does no I/O of its own.
pub type InspectFolder<'a> = &'a dyn Fn(&Path) -> Option<Folder>;

pub(super) fn check(site: &Site, cluster: &Cluster) -> Vec<Line> {
    let mut lines = quorums(site);
    lines.extend(replication(site, cluster));
    lines.extend(failover(site));
    let sync = site.get(keys("force_sync")).filter(|sync| sync.value == "no");
    lines.extend(sync.map(|sync| say("force-sync", "off", &[("key", &sync.key)]).at(&sync.place)));
    for (setting, folder) in folders(site, &["images", "edits", "journal", "data", "snapshots"]) {
        if folder.starts_with("/tmp") {
            let line =
                say("storage", "temporary", &[("key", &setting.key), ("path", &folder.display())]);
            lines.push(line.at(&setting.place));
        }
    }
    lines
}

pub(super) fn check_folders(site: &Site, inspect: InspectFolder) -> Vec<Line> {
    let here = |settings: &[&str]| -> Vec<(Property, PathBuf, Folder)> {
        let inspected =
            |(setting, path): (_, PathBuf)| inspect(&path).map(|it| (setting, path, it));
        folders(site, settings).into_iter().filter_map(inspected).collect()
    };
    let (data, mut lines) = (here(&["data"]), Vec::new());
    for (setting, path, folder) in here(&["edits", "journal", "transactions"]) {
        let (key, path) = (&setting.key, &path.display());
        let line = match data.iter().find(|(_, _, other)| other.device == folder.device) {
            Some((_, other, _)) => say(
                "storage",
                "shared",
                &[("key", key), ("path", path), ("other", &other.display())],
            ),
            None => say("storage", "apart", &[("path", path)]),
        };
        lines.push(line.at(&setting.place));
    }
    let ages = here(&["images"]).into_iter().filter_map(|(_, _, folder)| folder.image_age);
    lines.extend(ages.min().and_then(|age| checkpoint(site, age)));
    lines
}

/// The folders that these settings list, without `[DISK]` and `file:`.
fn folders(site: &Site, settings: &[&str]) -> Vec<(Property, PathBuf)> {
    let mut folders = Vec::new();
    for property in settings.iter().filter_map(|setting| site.get(keys(setting))) {
        for entry in property.value.split(',') {
            let entry = entry.rsplit(']').next().unwrap_or(entry).trim();
            let path = Path::new(entry.strip_prefix("file:").unwrap_or(entry));
            if path.is_absolute() {
                folders.push((property.clone(), path.components().collect()));
            }
        }
    }
    folders
}

fn checkpoint(site: &Site, age: Duration) -> Option<Line> {
    let period = match site.get(keys("checkpoint_period")) {
        Some(Property { value, .. }) => {
            value.parse().map(Duration::from_secs).or(humantime::parse_duration(&value)).ok()?
        }
        None => Duration::from_secs_f64(KNOWLEDGE.settings["checkpoint_period"].default?),
    };
    let is_late = age > period.saturating_mul(KNOWLEDGE.limits.most_checkpoint_periods);
    let outcome = if is_late { "late" } else { "recent" };
    Some(say("checkpoint", outcome, &[("age", &spoken(age)), ("period", &spoken(period))]))
}

fn quorums(site: &Site) -> Vec<Line> {
    let judge = |what: &str, count: usize, place: &str| {
        let outcome = match count {
            0 | 1 => "single",
            _ if count.is_multiple_of(2) => "even",
            _ => "odd",
        };
        let spare = count.saturating_sub(1) / 2;
        say("quorum", outcome, &[("what", &what), ("count", &count), ("spare", &spare)]).at(place)
    };
    let mut lines = Vec::new();
    let mut voters = site.all_under("server.");
    voters.retain(|server| !server.value.contains(":observer"));
    if let Some(first) = voters.first() {
        lines.push(judge("ZooKeeper", voters.len(), &first.place));
    } else {
        // Without zoo.cfg, its clients' lists are all that there is to go by.
        for list in ["quorum", "failover_quorum"].iter().filter_map(|it| site.get(keys(it))) {
            let members: Vec<_> = list.value.split(',').map(str::trim).collect();
            if !list.value.contains("${") && !members.iter().all(|it| is_loopback(host_of(it))) {
                lines.push(judge(&list.key, members.len(), &list.place));
            }
        }
    }
    for journal in site.all_under(&keys("shared_edits")[0]) {
        if journal.value.starts_with("qjournal://") && !journal.value.contains("${") {
            lines.push(judge("the journal", journal.value.split(';').count(), &journal.place));
        }
    }
    lines
}

fn replication(site: &Site, cluster: &Cluster) -> Option<Line> {
    let setting = site.get(keys("replication"))?;
    let (copies, hosts): (u32, u32) = (setting.value.parse().ok()?, cluster.hosts?);
    let outcome = if copies > hosts { "too-many" } else { "fits" };
    Some(say("replication", outcome, &[("copies", &copies), ("hosts", &hosts)]).at(&setting.place))
}

/// Each of these settings may end in the name of a nameservice.
fn failover(site: &Site) -> Option<Line> {
    let all = |setting| site.all_under(&keys(setting)[0]);
    // A client's files list the NameNodes too, but not their shared edits.
    let journal = all("shared_edits").into_iter().next()?;
    if !all("automatic_failover").iter().any(|it| it.value.eq_ignore_ascii_case("true")) {
        return Some(say("failover", "manual", &[]).at(&journal.place));
    }
    let Some(methods) = all("fencing").into_iter().next() else {
        return Some(say("failover", "no-fencing", &[]).at(&journal.place));
    };
    let mut listed = methods.value.lines().map(str::trim).filter(|line| !line.is_empty());
    let outcome = match journal.value.starts_with("qjournal:") {
        true if listed.all(|method| method.starts_with("sshfence")) => "ssh-only",
        _ => "automatic",
    };
    Some(say("failover", outcome, &[]).at(&methods.place))
}
