//! What is wrong with the agent's own reading and storing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use regionwatch_engine::Condition;
use regionwatch_patterns::Time;

use super::throttle::Throttle;
use crate::condition::condition;
use crate::input::tail::{Gap, Tailer, shown};
use crate::store::SetAside;

/// Rotation and start-up make these states for a moment, so they must last to be trouble.
const UNREADABLE_WAIT: Duration = Duration::from_secs(5);
const NO_LOGS_WAIT: Duration = Duration::from_secs(10);
const LAG_WAIT: Duration = Duration::from_secs(120);
const HISTORY_WAIT: Duration = Duration::from_secs(30 * 60);
const MUCH_LAG: u64 = 16 << 20;
/// How long something that happened once stays open, so that it is seen and sent.
const NOTICE: Duration = Duration::from_secs(15 * 60);
/// While one of these holds, the lack of incidents means nothing.
const DISABLING: [(&str, &str); 3] = [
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
    set_aside: Option<(Time, SetAside)>,
    /// The signatures that hold, each with its reason.
    present: Vec<(&'static str, String)>,
    pub next_review: Throttle,
    /// The conditions that the engine was last given.
    reported: Option<Vec<Condition>>,
}

impl Trouble {
    pub fn note_set_aside(&mut self, store: SetAside, now: Time) {
        self.set_aside = Some((now, store));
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
        self.set_aside.take_if(|(at, _)| now.since(*at) >= NOTICE);
        let found = [
            ("no-logs", self.blindness(tailer, now)),
            ("log-unreadable", self.unreadable(tailer, now)),
            ("log-gap", first_few(self.gaps.iter().rev().map(|(_, gap)| describe(gap)))),
            ("reading-lags", self.lag(tailer.lag(), is_catching_up, now)),
            ("store-failing", store_failure.map(str::to_owned)),
            (
                "store-damaged",
                self.set_aside.as_ref().map(|(_, store)| {
                    format!("{}; it is kept as {}", store.reason, shown(&store.path))
                }),
            ),
        ];
        let present: Vec<_> =
            found.into_iter().filter_map(|(id, reason)| Some((id, reason?))).collect();
        for (id, reason) in present.iter().filter(|(id, _)| !self.holds(id)) {
            tracing::warn!("{id}: {reason}");
        }
        self.present = present;
    }

    fn holds(&self, signature: &str) -> bool {
        self.present.iter().any(|(id, _)| *id == signature)
    }

    /// These conditions and `others`, if they differ from the last time.
    pub fn changed_conditions(
        &mut self,
        node: &str,
        others: Vec<Condition>,
    ) -> Option<Vec<Condition>> {
        let own = self.present.iter().map(|(id, reason)| condition(id, node, reason));
        let all: Vec<Condition> = own.chain(others).collect();
        (self.reported.replace(all.clone()).as_ref() != Some(&all)).then_some(all)
    }

    /// Why the report cannot be relied on. These words hold no log text or path.
    pub fn problems(&self) -> Vec<String> {
        DISABLING.iter().filter(|(id, _)| self.holds(id)).map(|(_, why)| (*why).into()).collect()
    }

    fn blindness(&mut self, tailer: &Tailer, now: Time) -> Option<String> {
        let paths = &tailer.places().paths;
        let is_blind = !paths.is_empty() && tailer.files().next().is_none();
        has_lasted(&mut self.blind_since, is_blind, NO_LOGS_WAIT, now)
            .then(|| paths.iter().map(|path| shown(path)).collect::<Vec<_>>().join(", "))
    }

    fn unreadable(&mut self, tailer: &Tailer, now: Time) -> Option<String> {
        let before = std::mem::take(&mut self.unreadable_since);
        let mut lasting = Vec::new();
        for (path, why) in tailer.unreadable() {
            let since = before.get(path).copied().unwrap_or(now);
            self.unreadable_since.insert(path.to_owned(), since);
            if now.since(since) >= UNREADABLE_WAIT {
                lasting.push((path, why));
            }
        }
        first_few(lasting.into_iter().map(|(path, why)| format!("{}: {why}", shown(path))))
    }

    fn lag(&mut self, bytes: u64, is_catching_up: bool, now: Time) -> Option<String> {
        let wait = if is_catching_up { HISTORY_WAIT } else { LAG_WAIT };
        has_lasted(&mut self.lagging_since, bytes >= MUCH_LAG, wait, now)
            .then(|| format!("{} MiB of logs are waiting to be read", bytes >> 20))
    }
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
