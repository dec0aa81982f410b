//! One attempt to send something, and what came of it.

use std::sync::Arc;

use regionwatch_engine::alerts::Notification;

use super::queue::Entry;
use super::{Message, email, web};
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
    let refuse = |reason: String| {
        let refusal =
            |to: &String| Refusal { to: to.clone(), reason: reason.clone(), is_final: true };
        Outcome::Answered(entry.to.iter().map(refusal).collect())
    };
    let message: Message = match serde_json::from_slice(entry.message.as_bytes()) {
        Ok(message) => message,
        Err(error) => return refuse(format!("The stored message is damaged: {error}.")),
    };
    match (channel, &config.email, &config.webhook, &config.alertmanager) {
        (Channel::Email, Some(to), _, _) => {
            email::send(to, &config.zone(), &message, &entry.to).await
        }
        (Channel::Webhook, _, Some(to), _) => web::send_webhook(to, &message).await,
        (Channel::Alertmanager, _, _, Some(to)) => web::send_alertmanager(to, &message).await,
        _ => refuse(format!("There is no [{channel}] any more.")),
    }
}

fn log(channel: Channel, entry: &Entry, outcome: &Outcome) {
    let refusals = match outcome {
        Outcome::Answered(refusals) => refusals,
        Outcome::Failed(reason) => {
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

/// Mails a test message at once, past the outbox.
pub fn send_test_email(config: &Config, to: &[String]) -> anyhow::Result<Outcome> {
    let Some(settings) = &config.email else {
        anyhow::bail!("there is no [email] section in the configuration");
    };
    let (time, node) = (crate::now(), config.node());
    let id = format!("test.{}.{}", time.0, std::process::id());
    let notification = Notification { id, to: to.to_vec(), time, ..Notification::default() };
    let message = Message { notification, cluster: config.cluster.clone(), node, load: None };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let outcome = email::send(settings, &config.zone(), &message, to).await;
        // Lets the session send QUIT.
        tokio::task::yield_now().await;
        outcome
    });
    // A name lookup that hangs must not outlast the timeout.
    runtime.shutdown_background();
    Ok(outcome)
}
