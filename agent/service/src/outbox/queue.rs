//! One channel's unsent messages: what to try next, and what to say of its failures.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use regionwatch_patterns::{Time, spoken};
use serde::{Deserialize, Serialize};

use super::{Outcome, Refusal};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// One failure is a hiccup. This many in a row are reported.
const REPORTED_FAILURES: u32 = 2;
/// How long a refusal or a loss is reported, unless the recipient takes a message sooner.
const REPORTED_FOR: Duration = Duration::from_secs(24 * 3600);
const MOST_MESSAGES: usize = 500;
const MOST_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Orders the queue, and names the row in the store.
    pub key: i64,
    pub raised: Time,
    /// The destinations that have yet to take it.
    pub to: Vec<String>,
    /// A [`super::Letter`] as JSON.
    pub letter: Arc<str>,
    /// For when the server is well and puts off this message alone.
    #[serde(skip)]
    pub backoff: Backoff,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backoff {
    failures: u32,
    failed: Time,
}

impl Backoff {
    fn fail(&mut self, now: Time) {
        *self = Backoff { failures: self.failures.saturating_add(1), failed: now };
    }

    fn is_over(self, now: Time) -> bool {
        let Some(doublings) = self.failures.checked_sub(1) else { return true };
        let wait = (FIRST_RETRY * (1 << doublings.min(16))).min(LONGEST_RETRY);
        now < self.failed || now >= self.failed + wait
    }
}

#[derive(Debug, Default)]
pub struct Queue {
    pub entries: Vec<Entry>,
    sending: Option<i64>,
    /// While the channel fails only its oldest message is tried, which keeps their order.
    backoff: Backoff,
    failure: String,
    /// By recipient; messages that were given up on are under the empty name.
    complaints: BTreeMap<String, (Time, String)>,
    lost: u64,
}

impl Queue {
    pub fn push(&mut self, entry: Entry, now: Time) {
        self.entries.push(entry);
        let mut bytes: usize = self.entries.iter().map(|entry| entry.letter.len()).sum();
        while self.entries.len() > MOST_MESSAGES || (bytes > MOST_BYTES && self.entries.len() > 1) {
            bytes -= self.entries.remove(0).letter.len();
            self.lose("the outbox is full", now);
        }
    }

    pub fn expire(&mut self, give_up_after: Duration, now: Time) {
        let (sending, before) = (self.sending, self.entries.len());
        self.entries.retain(|it| now < it.raised + give_up_after || sending == Some(it.key));
        for _ in self.entries.len()..before {
            self.lose(&format!("it could not be sent within {}", spoken(give_up_after)), now);
        }
        self.complaints.retain(|_, (time, _)| now < *time + REPORTED_FOR);
    }

    fn lose(&mut self, why: &str, now: Time) {
        self.lost = if self.complaints.contains_key("") { self.lost + 1 } else { 1 };
        let text = format!("Messages dropped unsent: {}. For the last, {why}.", self.lost);
        self.complaints.insert(String::new(), (now, text));
    }

    /// Drops what waits for destinations that are gone. New settings deserve a try at once.
    pub fn reconfigure(&mut self, is_configured: impl Fn(&str) -> bool) {
        for entry in &mut self.entries {
            entry.to.retain(|name| is_configured(name));
            entry.backoff.failed = Time::default();
        }
        self.entries.retain(|entry| !entry.to.is_empty());
        self.complaints.retain(|name, _| is_configured(name));
        self.backoff.failed = Time::default();
    }

    /// The message to try now. There is no other until its outcome is recorded.
    pub fn next(&mut self, now: Time) -> Option<&Entry> {
        if self.sending.is_some() || !self.backoff.is_over(now) {
            return None;
        }
        let entry = self.entries.iter().find(|entry| entry.backoff.is_over(now))?;
        self.sending = Some(entry.key);
        Some(entry)
    }

    pub fn is_sending(&self) -> bool {
        self.sending.is_some()
    }

    pub fn record(&mut self, outcome: Outcome, now: Time) {
        let key = self.sending.take();
        let refusals = match outcome {
            Outcome::Answered(refusals) => refusals,
            Outcome::Failed(reason) => {
                self.failure = reason;
                return self.backoff.fail(now);
            }
        };
        self.backoff = Backoff::default();
        let Some(entry) = self.entries.iter_mut().find(|it| Some(it.key) == key) else { return };
        entry.backoff.fail(now);
        entry.to.retain(|name| {
            let Some(Refusal { reason, is_final, .. }) = refusals.iter().find(|it| it.to == *name)
            else {
                self.complaints.remove(name);
                return false;
            };
            if *is_final || entry.backoff.failures >= REPORTED_FAILURES {
                self.complaints.insert(name.clone(), (now, format!("{name}: {reason}")));
            }
            !is_final
        });
        self.entries.retain(|entry| !entry.to.is_empty());
    }

    /// Whether messages are stuck: the channel fails, or keeps putting one off.
    pub fn is_failing(&self) -> bool {
        let mut backoffs = self.entries.iter().flat_map(|entry| [self.backoff, entry.backoff]);
        backoffs.any(|backoff| backoff.failures >= REPORTED_FAILURES)
    }

    /// What is wrong, in sentences.
    pub fn trouble(&self) -> Option<String> {
        let is_down = self.backoff.failures >= REPORTED_FAILURES && !self.entries.is_empty();
        let complaints = self.complaints.values().map(|(_, text)| text.as_str());
        let all: Vec<&str> =
            is_down.then_some(&self.failure[..]).into_iter().chain(complaints).collect();
        (!all.is_empty()).then(|| all.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Time {
        Time(1_700_000_000_000 + seconds * 1000)
    }

    fn queue(messages: i64) -> Queue {
        let mut queue = Queue::default();
        for key in 0..messages {
            let to = vec!["a".into(), "b".into(), "c".into()];
            let backoff = Backoff::default();
            queue.push(Entry { key, raised: at(key), to, letter: "{}".into(), backoff }, at(key));
        }
        queue
    }

    fn refusal(to: &str, is_final: bool) -> Refusal {
        Refusal { to: to.into(), reason: "no.".into(), is_final }
    }

    #[test]
    fn retries_begin_after_five_seconds_and_back_off_to_five_minutes() {
        let mut queue = queue(2);
        let mut attempts = Vec::new();
        for second in 0..1000 {
            if let Some(entry) = queue.next(at(second)) {
                assert_eq!(entry.key, 0);
                assert_eq!(queue.trouble().is_some(), attempts.len() >= 2);
                attempts.push(second);
                queue.record(Outcome::Failed("down".into()), at(second));
            }
        }
        assert_eq!(attempts, [0, 5, 15, 35, 75, 155, 315, 615, 915]);
        for key in 0..2 {
            assert_eq!(queue.next(at(1215)).unwrap().key, key);
            assert_eq!(queue.next(at(1215)), None);
            queue.record(Outcome::Answered(Vec::new()), at(1215));
        }
        assert_eq!((queue.entries.len(), queue.trouble()), (0, None));
    }

    #[test]
    fn only_the_recipient_that_was_put_off_is_tried_again_and_holds_up_nothing() {
        let mut queue = queue(2);
        queue.next(at(0));
        queue.record(Outcome::Answered(vec![refusal("a", true), refusal("b", false)]), at(0));
        assert_eq!(queue.trouble().unwrap(), "a: no.");
        assert_eq!(queue.next(at(1)).unwrap().key, 1);
        queue.record(Outcome::Answered(Vec::new()), at(1));
        assert_eq!((queue.next(at(4)).cloned(), queue.trouble()), (None, None));
        assert_eq!(queue.next(at(5)).unwrap().to, ["b"]);
    }

    #[test]
    fn what_is_dropped_for_age_or_room_is_reported() {
        let mut queue = queue(502);
        assert_eq!((queue.entries.len(), queue.entries[0].key), (500, 2));
        assert!(queue.trouble().unwrap().contains("unsent: 2. For the last, the outbox is full"));
        queue.expire(Duration::from_secs(600), at(611));
        assert_eq!(queue.entries[0].key, 12);
        assert!(queue.trouble().unwrap().contains("12. For the last, it could not be sent within"));
    }

    #[test]
    fn new_settings_are_tried_at_once_for_the_recipients_that_remain() {
        let mut queue = queue(1);
        queue.next(at(0));
        queue.record(Outcome::Failed("wrong password".into()), at(0));
        queue.reconfigure(|name| name == "c");
        assert_eq!(queue.next(at(1)).unwrap().to, ["c"]);
    }
}
