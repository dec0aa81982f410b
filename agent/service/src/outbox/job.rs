//! One attempt to send something, and what came of it.

use std::sync::Arc;
use std::time::Duration;

use regionwatch_engine::alerts::Notification;

use super::queue::Entry;
use super::{Message, chat, email, pagerduty, web};
use crate::config::{Channel, Config, Url};

pub enum Job {
    Deliver(Arc<Config>, Channel, Entry),
    Ping(Url),
}

#[derive(Debug)]
pub enum Finished {
    Delivery(Channel, Outcome),
    Ping(Result<(), String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Every recipient has it, except these.
    Answered(Vec<Refusal>),
    /// The channel does not work at present, for this reason.
    Failed(String),
    /// The receiver wants nothing more for this long.
    Throttled(String, Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub to: String,
    pub reason: String,
    /// Trying again is unlikely to help, so it is enough that another recipient has the message.
    pub is_final: bool,
}

impl Job {
    /// Always ends within the channel's timeout.
    pub async fn run(self) -> Finished {
        match self {
            Job::Deliver(config, channel, entry) => {
                // In a task of its own, so that even a panic gives an outcome and frees the queue.
                let attempt = tokio::spawn(deliver(config, channel, entry.clone())).await;
                let outcome = attempt.unwrap_or_else(|error| Outcome::Failed(error.to_string()));
                log(channel, &entry, &outcome);
                Finished::Delivery(channel, outcome)
            }
            Job::Ping(url) => Finished::Ping(web::ping(&url).await),
        }
    }
}

async fn deliver(config: Arc<Config>, channel: Channel, entry: Entry) -> Outcome {
    let reason = match serde_json::from_slice(entry.message.as_bytes()) {
        Ok(message) => match send(&config, channel, &message, &entry.to).await {
            Some(outcome) => return outcome,
            None => format!("There is no [{channel}] any more."),
        },
        Err(error) => format!("The stored message is damaged: {error}."),
    };
    let refusal = |to: &String| Refusal { to: to.clone(), reason: reason.clone(), is_final: true };
    Outcome::Answered(entry.to.iter().map(refusal).collect())
}

/// None if the channel is not configured.
async fn send(
    config: &Config,
    channel: Channel,
    message: &Message,
    to: &[String],
) -> Option<Outcome> {
    let (zone, now) = (config.zone(), crate::now());
    let body = match channel {
        Channel::Email => {
            return Some(email::send(config.email.as_ref()?, &zone, message, to).await);
        }
        Channel::PagerDuty => {
            return Some(pagerduty::send(config.pagerduty.as_ref()?, message).await);
        }
        Channel::Alertmanager => {
            return Some(web::send_alertmanager(config.alertmanager.as_ref()?, message).await);
        }
        Channel::Webhook => web::webhook_body(message),
        Channel::Slack => chat::slack(message, &zone, now),
        Channel::Teams => chat::teams(message, &zone, now),
    };
    let (_, hook) = config.hooks().find(|(known, _)| *known == channel)?;
    Some(web::send_hook(channel, hook, &message.notification.id, &body).await)
}

fn log(channel: Channel, entry: &Entry, outcome: &Outcome) {
    let refusals = match outcome {
        Outcome::Answered(refusals) => refusals,
        Outcome::Failed(reason) | Outcome::Throttled(reason, _) => {
            return tracing::warn!("{channel} will be tried again. {reason}");
        }
    };
    for to in &entry.to {
        match refusals.iter().find(|refusal| refusal.to == *to) {
            Some(refusal) => tracing::warn!("an alert did not reach {to}. {}", refusal.reason),
            // It is refreshed every minute.
            None if channel == Channel::Alertmanager => {}
            None => tracing::info!("sent an alert to {to}"),
        }
    }
}

/// Sends a test message at once, past the outbox.
pub fn send_test(config: &Config, channel: Channel, to: &[String]) -> anyhow::Result<Outcome> {
    let (time, node) = (crate::now(), config.node());
    let id = format!("test.{}.{}", time.0, std::process::id());
    let notification = Notification { id, to: to.to_vec(), time, ..Notification::default() };
    let message =
        Message { notification, cluster: config.cluster.clone(), node, ..Message::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let outcome = send(config, channel, &message, to).await;
        // Lets the session send QUIT.
        tokio::task::yield_now().await;
        outcome
    });
    // A name lookup that hangs must not outlast the timeout.
    runtime.shutdown_background();
    outcome.ok_or_else(|| anyhow::anyhow!("there is no [{channel}] section in the configuration"))
}
