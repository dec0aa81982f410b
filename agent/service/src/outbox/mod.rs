//! Turns reports into messages, and keeps each until its receiver has taken it.
//!
//! The [`Outbox`] lives on the agent's thread, and is saved in the transaction that saves the file
//! offsets. It works from memory, so alerts still go out when the disk is full. The sending is
//! handed out as [`Job`]s, so a slow server holds up nothing else.

mod chat;
mod content;
mod email;
mod job;
mod message;
mod pagerduty;
mod queue;
mod tables;
mod web;

use std::collections::BTreeMap;
use std::sync::Arc;

use regionwatch_engine::Condition;
use regionwatch_engine::alerts::{Alerter, Kind, Notification, Policy, date_placement_evidence};
use regionwatch_engine::report::Report;
use regionwatch_patterns::Time;

use crate::condition::condition;
use crate::config::{Channel, Config};
pub use job::{Finished, Job, Outcome, Refusal, send_test};
use message::Message;
use queue::{Entry, Queue};
pub use tables::{SCHEMA, Stored};

/// A monitor that misses one ping says nothing yet, and neither do we.
const REPORTED_PING_FAILURES: u32 = 3;

pub struct Outbox {
    pub alerter: Alerter,
    config: Arc<Config>,
    policy: Policy,
    queues: BTreeMap<Channel, Queue>,
    last_key: i64,
    heartbeat: Heartbeat,
}

#[derive(Default)]
struct Heartbeat {
    last: Option<Time>,
    under_way: bool,
    failures: u32,
    failure: String,
}

impl Outbox {
    pub fn new(config: Config, stored: Stored) -> Outbox {
        let mut queues: BTreeMap<Channel, Queue> = BTreeMap::new();
        let last_key = stored.entries.last().map_or(0, |entry| entry.key);
        for mut entry in stored.entries {
            let message = serde_json::from_slice::<Message>(entry.message.as_bytes());
            entry.is_partly_sent =
                message.is_ok_and(|it| it.notification.to.len() > entry.to.len());
            let channel = Channel::of_destination(entry.to.first().map_or("", String::as_str));
            queues.entry(channel).or_default().entries.push(entry);
        }
        let mut outbox = Outbox {
            alerter: stored.alerter,
            config: Arc::default(),
            policy: Policy::default(),
            queues,
            last_key,
            heartbeat: Heartbeat::default(),
        };
        outbox.reconfigure(config);
        outbox
    }

    pub fn reconfigure(&mut self, config: Config) {
        if config.alerts.heartbeat_url != self.config.alerts.heartbeat_url {
            self.heartbeat = Heartbeat::default();
        }
        self.policy = config.alert_policy();
        self.config = Arc::new(config);
        for queue in self.queues.values_mut() {
            queue.reconfigure(|name| self.policy.destinations.iter().any(|to| to.name == name));
        }
    }

    /// Queues what the report calls for. Returns whether there was anything.
    pub fn review(&mut self, report: &mut Report, now: Time) -> bool {
        date_placement_evidence(report);
        let notifications = self.alerter.notify(&self.policy, &mut report.incidents, now);
        for notification in &notifications {
            for channel in Channel::ALL {
                self.enqueue(channel, notification, report, now);
            }
        }
        !notifications.is_empty()
    }

    fn enqueue(
        &mut self,
        channel: Channel,
        notification: &Notification,
        report: &Report,
        now: Time,
    ) {
        let queue = self.queues.entry(channel).or_default();
        let mut to = notification.to.clone();
        to.retain(|name| Channel::of_destination(name) == channel);
        // Another refresh comes in a minute, so they need not pile up during an outage.
        let is_refresh = channel == Channel::Alertmanager
            && notification.notices.iter().all(|notice| notice.kind == Kind::Reminder);
        if to.is_empty() || (is_refresh && queue.is_backed_up()) {
            return;
        }
        // PagerDuty takes one event at a time, and a storm must get on in spite of its rate limit.
        let together = if channel == Channel::PagerDuty { 1 } else { usize::MAX };
        let blank = Notification { to: to.clone(), notices: Vec::new(), ..notification.clone() };
        for notices in notification.notices.chunks(together) {
            let notification = Notification { notices: notices.to_vec(), ..blank.clone() };
            let message = Message::new(notification, report, self.config.node());
            let message = serde_json::to_string(&message).unwrap_or_default().into();
            self.last_key += 1;
            queue.push(Entry::new(self.last_key, now, to.clone(), message), now);
        }
    }

    /// What to send now. Each job's result must come back to [`Outbox::record`]. The heartbeat is
    /// among them only if the agent is `healthy`, which takes no [`Outbox::problems`].
    pub fn jobs(&mut self, healthy: bool, now: Time) -> Vec<Job> {
        let mut jobs = Vec::new();
        for (channel, queue) in &mut self.queues {
            queue.expire(self.config.alerts.give_up_after, now);
            let next = queue.next(now).cloned();
            jobs.extend(next.map(|entry| Job::Deliver(self.config.clone(), *channel, entry)));
        }
        let (alerts, heartbeat) = (&self.config.alerts, &mut self.heartbeat);
        let due =
            (heartbeat.last).is_none_or(|it| now < it || now >= it + alerts.heartbeat_interval);
        if let Some(url) = &alerts.heartbeat_url
            && due
            && healthy
            && !heartbeat.under_way
        {
            (heartbeat.last, heartbeat.under_way) = (Some(now), true);
            jobs.push(Job::Ping(url.clone()));
        }
        jobs
    }

    /// Returns whether there is something to save.
    pub fn record(&mut self, finished: Finished, now: Time) -> bool {
        let is_answered = matches!(finished, Finished::Delivery(_, Outcome::Answered(_)));
        match finished {
            Finished::Delivery(channel, outcome) => {
                let queue = self.queues.entry(channel).or_default();
                queue.record(outcome, now);
                if channel == Channel::Alertmanager {
                    // An old alert that arrived after its resolution would fire again.
                    queue.drop_overtaken();
                }
            }
            Finished::Ping(result) => {
                let heartbeat = &mut self.heartbeat;
                heartbeat.under_way = false;
                heartbeat.failures = if result.is_ok() { 0 } else { heartbeat.failures + 1 };
                heartbeat.failure = result.err().unwrap_or_default();
            }
        }
        is_answered
    }

    /// Whether a message is on its way, and would be sent again if the agent stopped now.
    pub fn is_sending(&self) -> bool {
        self.queues.values().any(Queue::is_sending)
    }

    pub fn waiting(&self) -> u64 {
        self.queues.values().map(|queue| queue.entries.len() as u64).sum()
    }

    /// For `agent.problems`, so these words hold no address.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let failing = self.queues.iter().filter(|(_, queue)| queue.is_failing());
        failing.map(|(channel, _)| format!("alerts are not getting through by {channel}"))
    }

    /// The channels' own trouble.
    pub fn conditions(&self) -> Vec<Condition> {
        let node = self.config.node();
        let channels = self.queues.iter().filter_map(|(channel, queue)| {
            Some(condition(&channel.failure_signature(), &node, &queue.trouble()?))
        });
        let heartbeat = (self.heartbeat.failures >= REPORTED_PING_FAILURES)
            .then(|| condition("heartbeat-failing", &node, &self.heartbeat.failure));
        channels.chain(heartbeat).collect()
    }
}
