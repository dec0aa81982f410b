//! The connection to NATS, and the names that one cluster uses there.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::ensure;
use async_nats::connection::State;
use async_nats::{Client, Event, jetstream};

use super::{locked, wire};
use crate::config::{Config, Fleet, is_node_name};

/// For any one exchange with the broker.
pub const TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// The broker refuses a message by saying so aside, and the request merely times out.
const ERROR_KEPT: Duration = Duration::from_secs(15);

/// What a subject is for. It is `regionwatch.<cluster>.<purpose>.<node>`.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// An edge's batches, which the stream keeps.
    Events,
    /// An edge's heartbeats, which the collector answers.
    Heartbeats,
    /// The collector's questions about an edge's logs.
    Logs,
    /// Answers to an agent's own requests come below this.
    Inbox,
}

pub struct Broker {
    pub client: Client,
    pub jetstream: jetstream::Context,
    pub config: Fleet,
    pub node: String,
    cluster: String,
    last_error: Arc<Mutex<Option<(Instant, String)>>>,
}

fn subject(cluster: &str, purpose: Purpose, node: &str) -> String {
    let purpose = match purpose {
        Purpose::Events => "events",
        Purpose::Heartbeats => "beats",
        Purpose::Logs => "logs",
        Purpose::Inbox => "inbox",
    };
    format!("regionwatch.{cluster}.{purpose}.{node}")
}

/// No node's name has a part `_`, so the inbox of `rs1` does not hold that of `rs1.example.com`.
fn inbox(cluster: &str, node: &str) -> String {
    subject(cluster, Purpose::Inbox, node) + "._"
}

impl Broker {
    /// Does not wait for a connection. The client goes on trying, now and after any loss.
    pub async fn connect(config: &Config) -> anyhow::Result<Broker> {
        crate::net::install_crypto();
        let fleet = config.fleet.clone().unwrap_or_default();
        let (cluster, node) = (config.cluster.clone().unwrap_or("default".into()), config.node());
        let last_error = Arc::new(Mutex::new(None));
        let heard = last_error.clone();
        let options = fleet
            .connect_options()?
            .name(format!("regionwatch {node}"))
            .custom_inbox_prefix(inbox(&cluster, &node))
            // Only the listed brokers have passed the configuration's checks.
            .ignore_discovered_servers()
            .retry_on_initial_connect()
            .reconnect_delay_callback(|attempt| {
                (Duration::from_millis(100) * attempt.min(100) as u32).min(LONGEST_RECONNECT_DELAY)
            })
            .ping_interval(TIMEOUT / 2)
            .connection_timeout(TIMEOUT)
            .request_timeout(Some(TIMEOUT))
            .event_callback(move |event| {
                *locked(&heard) = match event {
                    Event::ServerError(error) => Some((Instant::now(), error.to_string())),
                    Event::ClientError(error) => Some((Instant::now(), error.to_string())),
                    _ => None,
                };
                async {}
            });
        let client = options.connect(fleet.addresses()).await?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(TIMEOUT);
        Ok(Broker { client, jetstream, config: fleet, node, cluster, last_error })
    }

    /// The name of the stream, and of the key-value bucket.
    pub fn store_name(&self) -> String {
        format!("regionwatch_{}", self.cluster)
    }

    /// `node` may be `>`, for all.
    pub fn subject(&self, purpose: Purpose, node: &str) -> String {
        subject(&self.cluster, purpose, node)
    }

    /// The node that a subject ends in. The broker's permissions guarantee it.
    pub fn sender<'s>(&self, purpose: Purpose, subject: &'s str) -> Option<&'s str> {
        subject.strip_prefix(&self.subject(purpose, "")).filter(|node| is_node_name(node))
    }

    /// The broker does not check where a request wants its answer.
    pub fn is_inbox_of(&self, node: &str, subject: &str) -> bool {
        subject.strip_prefix(&inbox(&self.cluster, node)).is_some_and(|rest| rest.starts_with('.'))
    }

    /// Without a connection the client would queue a message, to send it when it is stale.
    pub fn require_connection(&self) -> anyhow::Result<()> {
        ensure!(
            self.client.connection_state() == State::Connected,
            "no connection to {}",
            self.config.servers.join(" or ")
        );
        Ok(())
    }

    /// Gives a connection that is being made a moment, so that a start is not taken for trouble.
    pub async fn settle(&self) {
        let began = Instant::now();
        while began.elapsed() < TIMEOUT / 2 && self.require_connection().is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// The error in one line, with any recent error from the client or the broker.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        let last_error = locked(&self.last_error).clone();
        let text = match last_error.filter(|(when, _)| when.elapsed() < ERROR_KEPT) {
            Some((_, last_error)) => {
                format!("{error}: {}", last_error.trim_start_matches("nats: "))
            }
            None => error.to_string(),
        };
        wire::line(&text, 500)
    }
}
