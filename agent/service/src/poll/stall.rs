//! A server whose handlers are all busy, and finish nothing. It logs not a word of that.

use std::time::Duration;

use regionwatch_engine::Condition;
use regionwatch_engine::cluster::read::jmx::Handlers;
use regionwatch_patterns::threads::{common_blocker, lock_cycle};
use regionwatch_patterns::{Fields, Time, clean, spoken};

use super::ask::Target;

#[derive(Default)]
pub struct StallWatch {
    /// The poll since which calls have waited and nothing has been served.
    first: Option<(Time, Handlers)>,
    polls: u32,
    /// What the thread dump showed. It is fetched once for each stall.
    stacks: Option<Stacks>,
}

struct Stacks {
    deadlock: bool,
    summary: Option<String>,
    evidence: String,
}

impl StallWatch {
    /// Takes a poll, and says whether the server is stalled.
    pub fn observe(&mut self, handlers: Handlers, now: Time, timeout: Duration) -> bool {
        // Calls wait in the queue only while every handler that could take them is busy.
        let saturated = handlers.queued > 0 && handlers.active > 0;
        let stands_still = |first: Handlers| {
            handlers.requests == first.requests && handlers.queued >= first.queued
        };
        match self.first {
            Some((_, first)) if saturated && stands_still(first) => self.polls += 1,
            _ => {
                *self = StallWatch {
                    first: saturated.then_some((now, handlers)),
                    polls: 1,
                    stacks: None,
                }
            }
        }
        self.polls >= 3 && self.first.is_some_and(|(since, _)| now.since(since) >= timeout)
    }

    pub fn wants_stacks(&self) -> bool {
        self.stacks.is_none()
    }

    pub fn read_stacks(&mut self, dump: anyhow::Result<String>) {
        let plain = |evidence: String| Stacks { deadlock: false, summary: None, evidence };
        self.stacks = Some(match dump.map(|dump| clean(dump.as_bytes())) {
            Ok(dump) => {
                let cycle = lock_cycle(&dump);
                let deadlock = cycle.is_some();
                match cycle.or_else(|| common_blocker(&dump)) {
                    Some(found) => {
                        Stacks { deadlock, summary: Some(found.summary), evidence: found.evidence }
                    }
                    None => {
                        plain("Its thread dump shows no lock cycle and no common blocker.".into())
                    }
                }
            }
            Err(error) => plain(format!("Its thread dump could not be fetched: {error:#}.")),
        });
    }

    pub fn condition(&self, target: &Target, handlers: Handlers, now: Time) -> Option<Condition> {
        let ((since, first), stacks) = (self.first?, self.stacks.as_ref()?);
        let Handlers { active, queued, .. } = handlers;
        let lasted = spoken(now.since(since));
        let mut fields = Fields::default().with("lasted", &lasted).with("queued", queued);
        if let Some(summary) = &stacks.summary {
            fields.set("blocker", summary);
        }
        Some(Condition {
            signature: if stacks.deadlock { "handlers-deadlocked" } else { "handlers-stalled" }
                .into(),
            server: Some(target.name.clone()),
            since: Some(since),
            fields,
            source: format!("{}stacks", target.url),
            text: format!(
                "{active} handlers are busy and no request has been served for {lasted}, while \
                 the queue went from {} to {queued} calls.\n{}",
                first.queued, stacks.evidence
            ),
            ..Condition::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Polls 30 s apart, each as busy handlers, queued calls and requests served.
    fn is_stalled(polls: &[(u64, u64, u64)]) -> bool {
        let mut watch = StallWatch::default();
        let verdicts = (0..).zip(polls).map(|(at, &(active, queued, requests))| {
            let handlers = Handlers { active, queued, requests };
            watch.observe(handlers, Time(at * 30_000), Duration::from_secs(55))
        });
        verdicts.collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn a_queue_that_grows_or_stays_full_while_nothing_is_served_is_a_stall() {
        assert!(is_stalled(&[(3, 0, 5), (30, 4, 9), (30, 20, 9), (30, 50, 9)]));
        assert!(is_stalled(&[(30, 300, 9), (30, 300, 9), (30, 300, 9)]));
    }

    #[test]
    fn busy_idle_and_recovered_servers_are_not_stalled() {
        assert!(!is_stalled(&[(30, 4, 9), (30, 20, 900), (30, 50, 1800)]));
        assert!(!is_stalled(&[(0, 0, 9), (0, 0, 9), (0, 0, 9)]));
        assert!(!is_stalled(&[(1, 0, 9), (1, 0, 9), (1, 0, 9)]));
        assert!(!is_stalled(&[(30, 4, 9), (30, 20, 9)]));
        assert!(!is_stalled(&[(30, 4, 9), (30, 20, 9), (30, 50, 9), (30, 50, 70)]));
    }
}
