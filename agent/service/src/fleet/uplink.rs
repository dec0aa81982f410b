//! An edge's side of the network: it publishes what the spool hands out, and sends heartbeats.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::{HeaderMap, RequestErrorKind};
use regionwatch_engine::fleet::{Clock, Heartbeat, condition};
use regionwatch_engine::report::Silence;
use regionwatch_patterns::{Time, spoken};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::broker::{Broker, Purpose};
use super::spool::Outgoing;
use super::wire::{self, Reply};

const RETRY: Duration = Duration::from_secs(1);
/// The pipeline takes several steps a second.
const STUCK: Duration = Duration::from_secs(60);
/// What is not published by then stays in the spool, for the next start.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// Shared by the pipeline and the tasks.
#[derive(Default)]
pub struct Uplink {
    state: Mutex<State>,
    pub(super) has_messages: Notify,
    /// The next heartbeat reports a change, and should not wait.
    pub(super) has_news: Notify,
}

#[derive(Default)]
pub(super) struct State {
    // From the pipeline.
    pub messages: VecDeque<Outgoing>,
    pub beat: Heartbeat,
    pub stepped: Option<Instant>,

    // For the pipeline.
    /// For each message that is done with, whether the broker took it.
    pub settled: Vec<bool>,
    /// The number of the last that it took.
    pub published: u64,
    pub clock: Clock,
    /// When a collector last answered, with the way to it open.
    pub contact: Option<Time>,
    /// Who answered the last heartbeat, or why that is no contact. None before the first.
    pub collector: Option<Result<String, String>>,
    pub silences: Vec<Silence>,
    pub broker_trouble: Option<String>,
    /// This agent holds the lease.
    pub is_collecting: bool,
    /// Why it could not work as the collector.
    pub collector_failure: Option<String>,

    /// Since when publishing has failed, and why.
    refused: Option<(Time, String)>,
}

impl Uplink {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        super::locked(&self.state)
    }

    pub(super) async fn run(&self, broker: &Broker) {
        broker.settle().await;
        // The first heartbeat measures the clock, which the first messages need.
        let mut has_contact = self.beat(broker).await;
        let beat = async {
            loop {
                let pause = broker.config.heartbeat;
                let pause = if has_contact { pause } else { pause.min(RETRY) };
                let _ = timeout(pause, self.has_news.notified()).await;
                has_contact = self.beat(broker).await;
            }
        };
        let publish = async {
            loop {
                match self.publish_all(broker).await {
                    true => self.has_messages.notified().await,
                    false => sleep(RETRY).await,
                }
            }
        };
        tokio::join!(beat, publish);
    }

    /// Sends the last messages and a final heartbeat, so that the stop raises no alarm.
    pub(super) async fn leave(&self, broker: &Broker) {
        let _ = timeout(STOP_TIMEOUT, self.publish_all(broker)).await;
        self.state().beat.leaving = true;
        let _ = timeout(STOP_TIMEOUT, self.ask_collector(broker)).await;
    }

    /// One at a time, so that the stream holds them in order. Returns whether none is left.
    async fn publish_all(&self, broker: &Broker) -> bool {
        loop {
            let Some(message) = self.state().messages.front().cloned() else { return true };
            let number = message.number;
            let result = self.publish(broker, message).await;
            let mut state = self.state();
            match result {
                Ok(is_taken) => {
                    state.messages.pop_front();
                    state.settled.push(is_taken);
                    state.published = if is_taken { number } else { state.published };
                    state.refused = None;
                }
                Err(error) => {
                    let since = state.refused.take().map_or_else(crate::now, |(since, _)| since);
                    state.refused = Some((since, broker.explain(&error)));
                    return false;
                }
            }
        }
    }

    /// False for a message that no further attempt would get through.
    async fn publish(&self, broker: &Broker, message: Outgoing) -> anyhow::Result<bool> {
        broker.require_connection()?;
        let mut headers = HeaderMap::new();
        headers.insert(wire::FOLLOWS, self.state().published.to_string());
        if let Some(offset) = self.state().clock.offset_ms {
            headers.insert(wire::OFFSET, offset.to_string());
        }
        let subject = broker.subject(Purpose::Events, &broker.node);
        match broker.jetstream.publish_with_headers(subject, headers, message.body.into()).await {
            Err(error) if error.kind() == PublishErrorKind::MaxPayloadExceeded => Ok(false),
            sent => Ok(sent?.await.map(|_| true)?),
        }
    }

    /// Returns whether this edge reached a collector.
    async fn beat(&self, broker: &Broker) -> bool {
        let (sent, began) = (crate::now(), Instant::now());
        let reply = self.ask_collector(broker).await;
        let mut state = self.state();
        let collector = reply.and_then(|reply| {
            let before = state.clock.offset_ms;
            state.clock.measure(sent, began.elapsed(), reply.time);
            if state.clock.offset_ms != before {
                self.has_news.notify_one();
            }
            state.silences = reply.silences;
            let name = wire::line(&reply.collector, 253);
            ensure!(reply.is_reading, "{name} cannot read the stream");
            if let Some(why) = state.lasting_refusal(broker) {
                bail!("the broker takes none of its messages: {why}");
            }
            Ok(name)
        });
        let collector = collector.map_err(|error| broker.explain(&error));
        match (&state.collector, &collector) {
            (Some(Ok(old)), Ok(new)) if old == new => {}
            (Some(Err(old)), Err(new)) if old == new => {}
            (_, Ok(name)) => tracing::info!("reporting to the collector on {name}"),
            (_, Err(why)) => tracing::warn!("not reaching a collector: {why}"),
        }
        state.broker_trouble = broker.require_connection().err().map(|it| broker.explain(&it));
        state.contact = collector.is_ok().then_some(sent).or(state.contact);
        state.collector.insert(collector).is_ok()
    }

    async fn ask_collector(&self, broker: &Broker) -> anyhow::Result<Reply> {
        broker.require_connection()?;
        let beat = wire::encode(&self.state().next_heartbeat(broker));
        let subject = broker.subject(Purpose::Heartbeats, &broker.node);
        match broker.client.request(subject, beat.into()).await {
            Ok(reply) => {
                wire::decode(&reply.payload).map_err(|why| anyhow!("of its answer, {why}"))
            }
            Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                bail!("no collector of this cluster is active")
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl State {
    /// An election among the brokers refuses messages too, for some seconds.
    fn lasting_refusal(&self, broker: &Broker) -> Option<&str> {
        let (since, why) = self.refused.as_ref()?;
        (crate::now().since(*since) >= broker.config.silent_after).then_some(why)
    }

    fn next_heartbeat(&self, broker: &Broker) -> Heartbeat {
        let mut beat = Heartbeat { clock_offset_ms: self.clock.offset_ms, ..self.beat.clone() };
        let idle = self.stepped.map(|stepped| stepped.elapsed()).filter(|idle| *idle >= STUCK);
        beat.uptime_ms += idle.unwrap_or_default().as_millis() as u64;
        let trouble = [
            ("edge-stuck", idle.map(|idle| format!("has read no log for {}", spoken(idle)))),
            ("edge-cannot-publish", self.lasting_refusal(broker).map(str::to_owned)),
        ];
        beat.conditions.extend(trouble.into_iter().filter_map(|(signature, reason)| {
            Some(condition(signature, Some(&broker.node), crate::now(), reason?))
        }));
        beat
    }
}
