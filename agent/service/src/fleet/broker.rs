//! The connection to NATS, and the names that one cluster uses there.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use async_nats::connection::State;
use async_nats::{Client, ConnectOptions, Event, jetstream};

use super::{locked, wire};
use crate::config::{Config, Fleet, is_node_name};

/// For any one exchange with the broker.
pub const TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// The broker refuses a message by saying so aside, and the request merely times out.
const COMPLAINT_STANDS: Duration = Duration::from_secs(15);

/// What a subject is for. It is `regionwatch.<cluster>.<purpose>.<node>`.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// An edge's batches, which the stream keeps.
    Events,
    /// An edge's heartbeats, which the collector answers.
    Beats,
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
    complaint: Arc<Mutex<Option<(Instant, String)>>>,
}

/// Options that hold the agent's TLS settings and credentials.
pub fn login(config: &Fleet) -> anyhow::Result<ConnectOptions> {
    let mut options = ConnectOptions::new().require_tls(config.uses_tls());
    if let Some(path) = &config.ca_file {
        options = options.add_root_certificates(path.clone());
    }
    if let Some((cert, key)) = config.cert_file.clone().zip(config.key_file.clone()) {
        options = options.add_client_certificate(cert, key);
    }
    if let Some((user, path)) = config.user.clone().zip(config.password_file.as_ref()) {
        options = options.user_and_password(user, crate::text::read_secret(path)?);
    }
    if let Some(path) = &config.credentials_file {
        let name = path.display();
        let text = crate::text::read(path).with_context(|| format!("cannot read {name}"))?;
        options = (options.credentials(&text))
            .with_context(|| format!("{name} is not a NATS credentials file"))?;
    }
    Ok(options)
}

fn subject(cluster: &str, purpose: Purpose, node: &str) -> String {
    let purpose = match purpose {
        Purpose::Events => "events",
        Purpose::Beats => "beats",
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
        let complaint = Arc::new(Mutex::new(None));
        let heard = complaint.clone();
        let options = login(&fleet)?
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
        Ok(Broker { client, jetstream, config: fleet, node, cluster, complaint })
    }

    /// The name of the stream, and of the key-value bucket.
    pub fn store_name(&self) -> String {
        format!("regionwatch_{}", self.cluster)
    }

    /// `node` may be `>`, for all.
    pub fn subject(&self, purpose: Purpose, node: &str) -> String {
        subject(&self.cluster, purpose, node)
    }

    /// The node that a subject ends in. The broker's permissions vouch for it.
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

    /// The error in one line, with whatever the client or the broker has lately complained of.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        let complaint = locked(&self.complaint).clone();
        let text = match complaint.filter(|(when, _)| when.elapsed() < COMPLAINT_STANDS) {
            Some((_, complaint)) => format!("{error}: {}", complaint.trim_start_matches("nats: ")),
            None => error.to_string(),
        };
        wire::line(&text, 500)
    }
}
