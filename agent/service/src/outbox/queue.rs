//! One channel's unsent messages: what to try next, and what to say of its failures.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use regionwatch_patterns::{Time, spoken};
use serde::{Deserialize, Serialize};

use super::{Outcome, Refusal};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// The longest `Retry-After` that is obeyed.
const LONGEST_REST: Duration = Duration::from_secs(15 * 60);
const JUST_NOW: Duration = Duration::from_secs(1);
/// One failure may be transient. This many in a row are reported.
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
    /// A [`super::Message`] as JSON.
    #[serde(rename = "letter")]
    pub message: Arc<str>,
    /// Another recipient has it.
    #[serde(skip)]
    pub is_partly_sent: bool,
    /// For when the server works and refuses only this message.
    #[serde(skip)]
    backoff: Backoff,
}

impl Entry {
    pub fn new(key: i64, raised: Time, to: Vec<String>, message: Arc<str>) -> Entry {
        let backoff = Backoff::default();
        Entry { key, raised, to, message, is_partly_sent: false, backoff }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Backoff {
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
    /// When the receiver asked for a rest, and for how long.
    throttled: (Time, Duration),
    /// By recipient; messages that were given up on are under the empty name.
    failures_by_recipient: BTreeMap<String, (Time, String)>,
    lost: u64,
    /// The key of the newest message that anyone has taken.
    newest_sent: Option<i64>,
    /// That of the newest which was dropped before anyone had, for as long as that is reported.
    newest_lost: Option<i64>,
}

impl Queue {
    pub fn push(&mut self, entry: Entry, now: Time) {
        self.entries.push(entry);
        let mut bytes: usize = self.entries.iter().map(|entry| entry.message.len()).sum();
        while self.entries.len() > MOST_MESSAGES || (bytes > MOST_BYTES && self.entries.len() > 1) {
            let oldest = self.entries.remove(0);
            bytes -= oldest.message.len();
            self.lose(&oldest, "the outbox is full", now);
        }
    }

    pub fn expire(&mut self, give_up_after: Duration, now: Time) {
        let is_old =
            |it: &mut Entry| now >= it.raised + give_up_after && self.sending != Some(it.key);
        for entry in Vec::from_iter(self.entries.extract_if(.., is_old)) {
            let why = format!("it could not be sent within {}", spoken(give_up_after));
            self.lose(&entry, &why, now);
        }
        self.failures_by_recipient.retain(|_, (time, _)| now < *time + REPORTED_FOR);
        self.newest_lost.take_if(|_| !self.failures_by_recipient.contains_key(""));
    }

    /// Drops the messages that a newer one has got past.
    pub fn drop_overtaken(&mut self) {
        self.entries.retain(|entry| Some(entry.key) > self.newest_sent);
    }

    fn lose(&mut self, entry: &Entry, why: &str, now: Time) {
        if !entry.is_partly_sent {
            self.newest_lost = self.newest_lost.max(Some(entry.key));
        }
        self.lost = if self.failures_by_recipient.contains_key("") { self.lost + 1 } else { 1 };
        let text = format!("Messages dropped unsent: {}. For the last, {why}.", self.lost);
        self.failures_by_recipient.insert(String::new(), (now, text));
    }

    /// Drops what waits for destinations that are gone. New settings deserve a try at once.
    pub fn reconfigure(&mut self, is_configured: impl Fn(&str) -> bool) {
        for entry in &mut self.entries {
            entry.to.retain(|name| is_configured(name));
            entry.backoff.failed = Time::default();
        }
        self.entries.retain(|entry| !entry.to.is_empty());
        self.failures_by_recipient.retain(|name, _| is_configured(name));
        self.backoff.failed = Time::default();
    }

    /// The message to try now. There is no other until its outcome is recorded.
    pub fn next(&mut self, now: Time) -> Option<&Entry> {
        let (since, rest) = self.throttled;
        if self.sending.is_some()
            || !self.backoff.is_over(now)
            || (since..since + rest).contains(&now)
        {
            return None;
        }
        let due = self.entries.iter().position(|entry| entry.backoff.is_over(now))?;
        // The oldest gets a try first, so that a server which works again has them in order.
        let oldest = self.entries[..due].iter().position(|entry| !entry.is_partly_sent);
        let oldest = oldest.filter(|at| now.since(self.entries[*at].backoff.failed) >= JUST_NOW);
        let entry = &self.entries[oldest.unwrap_or(due)];
        self.sending = Some(entry.key);
        Some(entry)
    }

    /// One refused message is no backlog: the next may be taken.
    pub fn is_backed_up(&self) -> bool {
        let is_untried = |entry: &Entry| entry.backoff.failures == 0;
        self.entries.len() > 1 || self.entries.iter().any(is_untried)
    }

    pub fn is_sending(&self) -> bool {
        self.sending.is_some()
    }

    pub fn record(&mut self, outcome: Outcome, now: Time) {
        let key = self.sending.take();
        let refusals = match outcome {
            Outcome::Answered(refusals) => refusals,
            Outcome::Throttled(reason, rest) => {
                (self.failure, self.throttled) = (reason, (now, rest.min(LONGEST_REST)));
                return self.backoff.fail(now);
            }
            Outcome::Failed(reason) => {
                self.failure = reason;
                return self.backoff.fail(now);
            }
        };
        self.backoff = Backoff::default();
        let Some(entry) = self.entries.iter_mut().find(|it| Some(it.key) == key) else { return };
        entry.backoff.fail(now);
        if entry.to.iter().any(|name| refusals.iter().all(|it| it.to != *name)) {
            (entry.is_partly_sent, self.newest_sent) = (true, self.newest_sent.max(key));
        }
        entry.to.retain(|name| {
            let Some(Refusal { reason, is_final, .. }) = refusals.iter().find(|it| it.to == *name)
            else {
                self.failures_by_recipient.remove(name);
                return false;
            };
            if *is_final || entry.backoff.failures >= REPORTED_FAILURES {
                self.failures_by_recipient.insert(name.clone(), (now, format!("{name}: {reason}")));
            }
            !(*is_final && entry.is_partly_sent)
        });
        self.entries.retain(|entry| !entry.to.is_empty());
    }

    /// Whether a message is reaching nobody, and no later one shows that the channel works.
    pub fn is_failing(&self) -> bool {
        let failures = |entry: &Entry| entry.backoff.failures.max(self.backoff.failures);
        let stuck = (self.entries.iter())
            .filter(|entry| !entry.is_partly_sent && failures(entry) >= REPORTED_FAILURES);
        stuck.map(|entry| entry.key).max().max(self.newest_lost) > self.newest_sent
    }

    /// What is wrong, in sentences.
    pub fn trouble(&self) -> Option<String> {
        let is_down = self.backoff.failures >= REPORTED_FAILURES && !self.entries.is_empty();
        let failures = self.failures_by_recipient.values().map(|(_, text)| text.as_str());
        let all: Vec<&str> =
            is_down.then_some(&self.failure[..]).into_iter().chain(failures).collect();
        (!all.is_empty()).then(|| all.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Time {
        Time(1_700_000_000_000 + seconds * 1000)
    }

    fn recipients() -> Vec<String> {
        vec!["a".into(), "b".into(), "c".into()]
    }

    fn queue(messages: i64) -> Queue {
        let mut queue = Queue::default();
        for key in 0..messages {
            queue.push(Entry::new(key, at(key), recipients(), "{}".into()), at(key));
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
    fn only_the_recipient_that_was_deferred_is_tried_again_and_holds_up_nothing() {
        let mut queue = queue(2);
        queue.next(at(0));
        queue.record(Outcome::Answered(vec![refusal("a", true), refusal("b", false)]), at(0));
        assert_eq!(queue.trouble().unwrap(), "a: no.");
        assert_eq!(queue.next(at(1)).unwrap().key, 1);
        queue.record(Outcome::Answered(Vec::new()), at(1));
        assert_eq!((queue.next(at(4)).cloned(), queue.trouble()), (None, None));
        assert_eq!(queue.next(at(5)).unwrap().to, ["b"]);
    }

    fn refused_by_all(is_final: bool) -> Outcome {
        Outcome::Answered(["a", "b", "c"].map(|to| refusal(to, is_final)).into())
    }

    #[test]
    fn what_nobody_takes_is_kept_and_goes_in_order_when_the_server_works_again() {
        for is_final in [false, true] {
            for fixed_at in (10..700).step_by(23) {
                let (mut queue, mut sent) = (queue(1), Vec::new());
                for second in 0..1100 {
                    if second == 9 || second == 200 {
                        let to = recipients();
                        queue.push(Entry::new(second, at(second), to, "{}".into()), at(second));
                    }
                    while let Some(key) = queue.next(at(second)).map(|entry| entry.key) {
                        sent.extend((second >= fixed_at).then_some(key));
                        let taken = Outcome::Answered(Vec::new());
                        let outcome =
                            if second < fixed_at { refused_by_all(is_final) } else { taken };
                        queue.record(outcome, at(second));
                    }
                    assert!(queue.is_failing() || !(5..fixed_at).contains(&second));
                }
                assert_eq!((sent, queue.is_failing()), (vec![0, 9, 200], false), "{fixed_at}");
            }
        }
    }

    #[test]
    fn a_channel_is_failing_until_a_later_message_is_taken_even_if_it_gave_up() {
        let mut queue = queue(1);
        for second in [0, 5] {
            queue.next(at(second));
            queue.record(refused_by_all(true), at(second));
        }
        queue.expire(Duration::from_secs(6), at(6));
        assert!(queue.entries.is_empty() && queue.is_failing());

        // One recipient is enough, however often another is refused.
        queue.push(Entry::new(1, at(7), recipients(), "{}".into()), at(7));
        for second in [7, 12, 22] {
            queue.next(at(second));
            queue.record(Outcome::Answered(vec![refusal("a", false)]), at(second));
        }
        assert!(queue.entries.len() == 1 && !queue.is_failing());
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
