//! Brings the stream and the heartbeats to the collector's pipeline.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, Stream};
use async_nats::{Message, Subject, jetstream};
use futures_util::StreamExt;
use regionwatch_patterns::same_host;
use tokio::sync::oneshot;

use super::broker::{Broker, Purpose};
use super::collector::{Content, Delivery};
use super::shared::Position;
use super::wire::{self, Reply};
use super::{Agent, Shared, Update, random_id};

/// Messages asked for at once, which bounds the memory that a backlog takes.
const PULL: usize = 64;
const RETRY: Duration = Duration::from_millis(500);
/// The broker says this often that it has nothing. Two misses end the consumer.
const IDLE_SIGNAL: Duration = Duration::from_secs(2);
/// Stands for the sender of a message whose subject ends in no host name.
const NOBODY: &str = "unknown";

/// Reads the stream until it is dropped.
pub async fn read_stream(broker: &Broker, shared: &Shared, agent: &impl Agent) {
    loop {
        let opened = open(broker, shared).await;
        shared.state().stream_failure = opened.as_ref().err().map(|error| broker.explain(error));
        if let Ok((stream, consumer)) = opened {
            if let Err(error) = consume(broker, &consumer, shared, agent).await {
                tracing::info!("opening the stream again: {error}");
            }
            let name = consumer.cached_info().name.clone();
            tokio::spawn(async move { stream.delete_consumer(&name).await.is_ok() });
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// The collector's own position is the one that counts, so each attempt makes a new consumer
/// there. Nothing waits for the broker to give up on what an earlier one left unacknowledged.
async fn open(broker: &Broker, shared: &Shared) -> anyhow::Result<(Stream, PullConsumer)> {
    broker.require_connection()?;
    let config = stream::Config {
        name: broker.store_name(),
        subjects: vec![broker.subject(Purpose::Events, ">")],
        max_age: broker.config.stream_retention,
        max_bytes: i64::from(broker.config.stream_mib) << 20,
        num_replicas: broker.config.replicas(),
        ..Default::default()
    };
    let stream = broker.jetstream.get_or_create_stream(config).await?;
    let position = shared.position();
    let deliver_policy = match has_position(&stream, position).await? {
        true => DeliverPolicy::ByStartSequence { start_sequence: position.sequence + 1 },
        false => DeliverPolicy::All,
    };
    let config = pull::Config {
        name: Some(format!("collector-{:x}", random_id())),
        deliver_policy,
        ack_policy: AckPolicy::All,
        // Reading goes on while a commit is awaited.
        max_ack_pending: -1,
        ack_wait: Duration::from_secs(10 * 60),
        inactive_threshold: Duration::from_secs(60),
        memory_storage: true,
        ..Default::default()
    };
    let consumer = stream.create_consumer(config).await?;
    Ok((stream, consumer))
}

/// False if the broker has lost messages and numbered others in their place. The stream is then
/// read from its start, and the edges' own numbers show what is new.
async fn has_position(stream: &Stream, position: Position) -> anyhow::Result<bool> {
    let state = &stream.cached_info().state;
    if position.sequence > state.last_sequence || position.sequence < state.first_sequence.max(1) {
        return Ok(false);
    }
    match stream.get_raw_message(position.sequence).await {
        Ok(message) => Ok(message.time.unix_timestamp_nanos() as i64 == position.nanos),
        Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(false),
        Err(error) => Err(error.into()),
    }
}

async fn consume(
    broker: &Broker,
    consumer: &PullConsumer,
    shared: &Shared,
    agent: &impl Agent,
) -> anyhow::Result<()> {
    let pull = consumer.stream().max_messages_per_batch(PULL);
    let pull = pull.heartbeat(IDLE_SIGNAL).expires(5 * IDLE_SIGNAL).messages().await?;
    let mut groups = pull.ready_chunks(PULL);
    let mut committed = shared.committed.subscribe();
    // The last message of each group. To acknowledge one is to acknowledge all before it.
    let mut unacknowledged: VecDeque<(Position, Subject)> = VecDeque::new();
    let mut count = 0;
    if consumer.cached_info().num_pending == 0 {
        deliver(agent, Vec::new(), true).await?;
    }
    loop {
        tokio::select! {
            group = groups.next() => {
                let (mut deliveries, mut last) = (Vec::new(), None);
                for message in group.context("it has ended")? {
                    let message = message?;
                    count += 1;
                    let (position, is_last) = place(&message, count)?;
                    deliveries.push(delivery(broker, &message, position));
                    last = message.reply.clone().map(|reply| (position, reply, is_last));
                }
                let Some((position, reply, is_last)) = last else { continue };
                unacknowledged.push_back((position, reply));
                deliver(agent, deliveries, is_last).await?;
            }
            _ = committed.changed() => {
                let position = *committed.borrow_and_update();
                if let Some(at) = unacknowledged.iter().position(|(it, _)| *it == position) {
                    let reply = unacknowledged[at].1.clone();
                    unacknowledged.drain(..=at);
                    broker.client.publish(reply, "+ACK".into()).await?;
                }
            }
        }
    }
}

/// The position of what must be the consumer's message number `count`, and whether it is the last.
fn place(message: &jetstream::Message, count: u64) -> anyhow::Result<(Position, bool)> {
    let info = message.info().map_err(|error| anyhow!(error))?;
    ensure!(info.consumer_sequence == count && info.delivered == 1, "a delivery went astray");
    let nanos = info.published.unix_timestamp_nanos() as i64;
    Ok((Position { sequence: info.stream_sequence, nanos }, info.pending == 0))
}

/// Waits until the pipeline has them, so that the rest stays with the broker.
async fn deliver(
    agent: &impl Agent,
    deliveries: Vec<Delivery>,
    is_last: bool,
) -> anyhow::Result<()> {
    let (taken, wait) = oneshot::channel();
    agent.update(Update::Deliveries { deliveries, is_last, taken });
    wait.await.context("the collector has stopped")
}

fn delivery(broker: &Broker, message: &Message, position: Position) -> Delivery {
    let node = broker.sender(Purpose::Events, &message.subject);
    let content = node.ok_or("its subject ends in no host name".to_owned()).and_then(|node| {
        let header = |name| message.headers.as_ref()?.get(name)?.as_str().parse::<i64>().ok();
        let follows = header(wire::FOLLOWS).unwrap_or(0).unsigned_abs();
        Content::decode(node, &message.payload, follows, header(wire::OFFSET))
    });
    Delivery { position, node: node.unwrap_or(NOBODY).to_owned(), content }
}

/// Answers heartbeats until it is dropped. They bypass the stream, so a backlog there
/// makes no edge look silent.
pub async fn answer_heartbeats(
    broker: &Broker,
    shared: &Shared,
    agent: &impl Agent,
) -> anyhow::Result<()> {
    let mut beats = broker.client.subscribe(broker.subject(Purpose::Heartbeats, ">")).await?;
    while let Some(message) = beats.next().await {
        let Some(node) = broker.sender(Purpose::Heartbeats, &message.subject) else { continue };
        let (time, beat) = (crate::now(), wire::read_heartbeat(&message.payload, node));
        let reply = beat.as_ref().ok().map(|beat| {
            let is_its = |server: &String| {
                same_host(server, node) || beat.hosts.iter().any(|host| same_host(server, host))
            };
            let state = shared.state();
            let silences = (state.silences.iter())
                .filter(|it| it.incident.is_none() && it.server.as_ref().is_none_or(is_its));
            Reply {
                collector: broker.node.clone(),
                time,
                is_reading: state.stream_failure.is_none(),
                silences: silences.take(50).cloned().collect(),
            }
        });
        agent.update(Update::Heartbeat { node: node.to_owned(), beat, time });
        let inbox = message.reply.clone().filter(|inbox| broker.is_inbox_of(node, inbox));
        if let Some((inbox, reply)) = inbox.zip(reply) {
            broker.client.publish(inbox, wire::encode(&reply).into()).await?;
        }
    }
    Err(anyhow!("the connection to the broker has closed"))
}
