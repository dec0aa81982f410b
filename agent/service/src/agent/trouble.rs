//! What is wrong with the agent's own reading and storing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regionwatch_engine::Condition;
use regionwatch_patterns::{Origin, Time, rotation, spoken};

use super::throttle::Throttle;
use crate::condition::condition;
use crate::input::tail::{Gap, Tailer, is_a_tasks, shown};
use crate::store::SetAside;

/// Rotation and start-up make these states for a moment, so they must last to be trouble.
const UNREADABLE_WAIT: Duration = Duration::from_secs(5);
const NO_LOGS_WAIT: Duration = Duration::from_secs(10);
const LAG_WAIT: Duration = Duration::from_secs(120);
const HISTORY_WAIT: Duration = Duration::from_secs(30 * 60);
const MUCH_LAG: u64 = 16 << 20;
/// How long something that happened once stays open, so that it is seen and sent.
const NOTICE: Duration = Duration::from_secs(15 * 60);
/// Past this many, unreadable paths share one condition.
const MAX_APART: usize = 20;
/// While one of these holds, the lack of incidents means nothing.
const DISABLING: [(&str, &str); 4] = [
    ("daemon-log-unreadable", "a daemon's log cannot be read"),
    ("no-logs", "no logs are being read"),
    ("reading-lags", "the agent is far behind the logs"),
    ("store-failing", "the store cannot be written"),
];

#[derive(Default)]
pub struct Trouble {
    unreadable_since: BTreeMap<PathBuf, Time>,
    blind_since: Option<Time>,
    lagging_since: Option<Time>,
    gaps: Vec<(Time, Gap)>,

    /// What has happened once, by signature.
    notices: BTreeMap<&'static str, (Time, String)>,
    /// The signatures that hold, each with its key and its reason.
    present: Vec<(&'static str, String, String)>,
    /// A daemon is being read from the journal or over HTTP, so the agent sees without files.
    pub reads_elsewhere: bool,
    pub next_review: Throttle,
    /// The conditions that the engine was last given.
    reported: Option<Vec<Condition>>,
}

impl Trouble {
    pub fn note_set_aside(&mut self, store: SetAside, now: Time) {
        let reason = format!("{}; it is kept as {}", store.reason, shown(&store.path));
        self.notices.insert("store-damaged", (now, reason));
    }

    pub fn note_unreadable(&mut self, records: Vec<String>, now: Time) {
        self.notices.extend(
            first_few(records.into_iter()).map(|why| ("store-records-unreadable", (now, why))),
        );
    }

    pub fn note_full_store(&mut self, kept: Duration, now: Time) {
        self.notices.insert("store-full", (now, spoken(kept)));
    }

    /// Brings the conditions up to date. `is_catching_up` while the logs that were there at the
    /// start are being read.
    pub fn review(
        &mut self,
        tailer: &mut Tailer,
        is_catching_up: bool,
        store_failure: Option<&str>,
        now: Time,
    ) {
        self.gaps.extend(tailer.take_gaps().into_iter().map(|gap| (now, gap)));
        self.gaps.retain(|(at, _)| now.since(*at) < NOTICE);
        self.notices.retain(|_, (at, _)| now.since(*at) < NOTICE);
        let found = [
            ("no-logs", self.blindness(tailer, now)),
            (
                "log-zone-differs",
                first_few(Vec::from_iter(tailer.in_other_zones().map(zone)).into_iter()),
            ),
            ("log-gap", first_few(self.gaps.iter().rev().map(|(_, gap)| describe(gap)))),
            ("reading-lags", self.lag(tailer.lag(), is_catching_up, now)),
            ("store-failing", store_failure.map(str::to_owned)),
        ];
        let mut present = self.unreadable(tailer.unreadable(), now);
        present.extend(tailer.deleted(now).take(MAX_APART).map(|it| of_path("log-deleted", it)));
        present.extend(found.into_iter().filter_map(|(id, why)| Some((id, String::new(), why?))));
        present.extend(self.notices.iter().map(|(id, (_, why))| (*id, String::new(), why.clone())));
        for (id, key, reason) in &present {
            if !self.present.iter().any(|known| (known.0, &known.1) == (id, key)) {
                tracing::warn!("{id}: {reason}");
            }
        }
        self.present = present;
    }

    fn holds(&self, signature: &str) -> bool {
        self.present.iter().any(|(id, ..)| *id == signature)
    }

    /// These conditions and `others`, if they differ from the last time.
    pub fn changed_conditions(
        &mut self,
        node: &str,
        others: Vec<Condition>,
    ) -> Option<Vec<Condition>> {
        let own = self
            .present
            .iter()
            .map(|(id, key, reason)| Condition { key: key.clone(), ..condition(id, node, reason) });
        let all: Vec<Condition> = own.chain(others).collect();
        (self.reported.replace(all.clone()).as_ref() != Some(&all)).then_some(all)
    }

    /// Why the report cannot be relied on. These words hold no log text or path.
    pub fn problems(&self) -> Vec<String> {
        DISABLING.iter().filter(|(id, _)| self.holds(id)).map(|(_, why)| (*why).into()).collect()
    }

    fn blindness(&mut self, tailer: &Tailer, now: Time) -> Option<String> {
        let paths = &tailer.places().paths;
        let is_blind =
            !paths.is_empty() && !self.reads_elsewhere && tailer.files().next().is_none();
        has_lasted(&mut self.blind_since, is_blind, NO_LOGS_WAIT, now)
            .then(|| paths.iter().map(|path| shown(path)).collect::<Vec<_>>().join(", "))
    }

    /// A condition for each path, so that one which is always closed hides no other.
    fn unreadable<'a>(
        &mut self,
        paths: impl Iterator<Item = (&'a Path, &'a str)>,
        now: Time,
    ) -> Vec<(&'static str, String, String)> {
        let before = std::mem::take(&mut self.unreadable_since);
        let mut lasting = Vec::new();
        for (path, why) in paths {
            let since = before.get(path).copied().unwrap_or(now);
            self.unreadable_since.insert(path.to_owned(), since);
            if now.since(since) >= UNREADABLE_WAIT {
                lasting.push((path, why));
            }
        }
        // Tasks' folders come and go all day, and each is no news.
        let (mut together, mut apart): (Vec<_>, Vec<_>) =
            lasting.into_iter().partition(|(path, _)| is_a_tasks(path));
        apart.sort_by_cached_key(|(path, _)| {
            (!is_a_daemons_log(path), self.unreadable_since[*path])
        });
        together.extend(apart.drain(apart.len().min(MAX_APART)..));
        let together = first_few(together.into_iter().map(|it| of_path("", it).2));
        let id =
            |path| if is_a_daemons_log(path) { "daemon-log-unreadable" } else { "log-unreadable" };
        let apart = apart.into_iter().map(|it| of_path(id(it.0), it));
        apart.chain(together.map(|reason| ("log-unreadable", String::new(), reason))).collect()
    }

    fn lag(&mut self, bytes: u64, is_catching_up: bool, now: Time) -> Option<String> {
        let wait = if is_catching_up { HISTORY_WAIT } else { LAG_WAIT };
        has_lasted(&mut self.lagging_since, bytes >= MUCH_LAG, wait, now)
            .then(|| format!("{} MiB of logs are waiting to be read", bytes >> 20))
    }
}

fn of_path(signature: &'static str, (path, why): (&Path, &str)) -> (&'static str, String, String) {
    (signature, shown(path), format!("{}: {why}", shown(path)))
}

/// Whether it is the file that a daemon writes its records to now.
fn is_a_daemons_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Origin::from_path(path).daemon.is_server()
        && (name.ends_with(".log") || name.ends_with(".log.out"))
        && rotation::earlier_names(&name).is_empty()
        && path.exists()
}

fn zone((path, shift_ms): (&Path, i64)) -> String {
    let amount = spoken(Duration::from_millis(shift_ms.unsigned_abs()));
    format!("{} is {amount} {}", shown(path), if shift_ms > 0 { "behind" } else { "ahead" })
}

fn has_lasted(since: &mut Option<Time>, holds: bool, wait: Duration, now: Time) -> bool {
    *since = holds.then(|| since.unwrap_or(now));
    since.is_some_and(|since| now.since(since) >= wait)
}

fn describe(gap: &Gap) -> String {
    let path = shown(&gap.path);
    match gap.bytes {
        Some(bytes) => format!("{path}: at least {bytes} bytes went before they were read"),
        None => format!("{path}: it was emptied or removed while the agent was not looking"),
    }
}

fn first_few(mut items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let mut named: Vec<String> = items.by_ref().take(3).collect();
    if items.len() > 0 {
        named.push(format!("and {} more", items.len()));
    }
    (!named.is_empty()).then(|| named.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_always_closed_hides_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let live = folder.path().join("hbase-ops-regionserver-db7.log");
        std::fs::write(&live, "").unwrap();
        let tasks = (0..50).map(|n| PathBuf::from(format!("/logs/userlogs/application_1_{n}")));
        let paths = Vec::from_iter(tasks.chain(["/logs/audit".into(), live.clone()]));
        let closed = || paths.iter().map(|path| (&**path, "permission denied"));
        let mut trouble = Trouble::default();
        assert_eq!(trouble.unreadable(closed(), Time(0)), []);
        trouble.present = trouble.unreadable(closed(), Time(0) + UNREADABLE_WAIT);
        assert_eq!(
            Vec::from_iter(trouble.present.iter().map(|(id, key, _)| (*id, &**key))),
            [
                ("daemon-log-unreadable", &*shown(&live)),
                ("log-unreadable", "/logs/audit"),
                ("log-unreadable", "")
            ]
        );
        assert_eq!(trouble.problems(), ["a daemon's log cannot be read"]);
    }

    #[test]
    fn lag_is_trouble_only_when_it_is_large_and_lasts() {
        let mut trouble = Trouble::default();
        let mut lags = |mib: u64, is_catching_up, second: i64| {
            trouble.lag(mib << 20, is_catching_up, Time(second * 1000)).is_some()
        };
        assert!(!lags(500, false, 0) && !lags(1, false, 100) && !lags(500, false, 130));
        assert!(!lags(500, true, 300));
        assert!(lags(500, false, 300));
    }
}
