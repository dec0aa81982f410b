//! Which collector is active: one key in the broker's key-value store, changed only by
//! compare-and-set. It also names the checkpoint, so only the holder can replace that.
//!
//! No clocks are compared. A standby takes the lease when it has seen the same revision for the
//! whole lease time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use async_nats::jetstream::kv::Store;
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind};
use serde::{Deserialize, Serialize};

use super::broker::Broker;
use super::checkpoint::Packed;
use super::random_id;

const KEY: &str = "lease";
const PART: usize = 256 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    holder: String,
    /// Tells apart two processes that go by one name.
    run: u64,
    released: bool,
    checkpoint: Option<Parts>,
}

/// The keys `<prefix>.0` and on. Each collector alternates between two prefixes of its own.
#[derive(Clone, Serialize, Deserialize)]
struct Parts {
    prefix: String,
    count: usize,
}

/// Another collector holds the lease.
#[derive(Debug, thiserror::Error)]
#[error("{0} has taken over")]
pub struct LeaseLost(String);

pub struct Lease {
    broker: Arc<Broker>,
    run: u64,
    bucket: Option<Store>,
    /// The key's revision and value. None when an exchange has left them in doubt.
    known: Option<(u64, Record)>,
    /// Another's revision, and since when it has stood.
    watched: Option<(u64, Instant)>,
    /// After this, a lease in our name is no longer taken for that of an earlier run.
    has_seen_another: bool,
}

impl Lease {
    pub fn new(broker: Arc<Broker>) -> Lease {
        let run = random_id();
        Lease { broker, run, bucket: None, known: None, watched: None, has_seen_another: false }
    }

    /// How often it is renewed, or looked at.
    pub fn period(&self) -> Duration {
        (self.broker.config.lease / 5).min(self.broker.config.heartbeat)
    }

    /// Takes the lease if it is free, and then gives the checkpoint, if there is one.
    pub async fn try_to_win(&mut self) -> anyhow::Result<Option<Option<Vec<u8>>>> {
        // After an outage, the holder has the whole lease time to show itself.
        let watched = self.watched.take();
        let (revision, record) = self.read().await?;
        let since = watched.filter(|(seen, _)| *seen == revision).map(|(_, since)| since);
        let since = since.unwrap_or_else(Instant::now);
        let is_ours = revision == 0 || record.holder == self.broker.node;
        if !(record.released || record.run == self.run || is_ours && !self.has_seen_another) {
            (self.has_seen_another, self.watched) = (true, Some((revision, since)));
            if since.elapsed() < self.broker.config.lease {
                return Ok(None);
            }
        }
        // The write fails if the holder has touched the checkpoint since.
        let last_checkpoint = self.download(record.checkpoint.as_ref()).await?;
        self.write(revision, record.checkpoint, false).await?;
        self.watched = None;
        Ok(Some(last_checkpoint))
    }

    /// Renews the lease or, with `released`, gives it up. It hands over the checkpoint that
    /// `newer` gives, which is told whether the broker has any. The inner result is that of the
    /// upload, whose failure does not cost the lease.
    pub async fn renew(
        &mut self,
        newer: impl FnOnce(bool) -> Option<Arc<Packed>>,
        released: bool,
    ) -> anyhow::Result<anyhow::Result<Option<u64>>> {
        let (revision, record) = self.confirm().await?;
        let (mut parts, mut uploaded) = (record.checkpoint, Ok(None));
        if let Some(packed) = newer(parts.is_some()) {
            match self.upload(&packed.bytes, parts.as_ref()).await {
                Ok(new) => (parts, uploaded) = (Some(new), Ok(Some(packed.serial))),
                Err(error) => uploaded = Err(error),
            }
        }
        if let Err(error) = self.write(revision, parts, released).await {
            return Err(self
                .confirm()
                .await
                .err()
                .filter(|it| it.is::<LeaseLost>())
                .unwrap_or(error));
        }
        Ok(uploaded)
    }

    async fn confirm(&mut self) -> anyhow::Result<(u64, Record)> {
        let (revision, record) = match self.known.take() {
            Some(known) => known,
            None => self.read().await?,
        };
        // A broker that has lost its store has no lease at all.
        if revision > 0 && record.run != self.run {
            self.has_seen_another = true;
            bail!(LeaseLost(super::wire::line(&record.holder, 253)));
        }
        Ok((revision, record))
    }

    async fn bucket(&mut self) -> anyhow::Result<&Store> {
        self.broker.require_connection()?;
        let (jetstream, name) = (&self.broker.jetstream, self.broker.store_name());
        let bucket = match self.bucket.take() {
            Some(bucket) => bucket,
            None => {
                // The client's own way to make a bucket takes a broker of 2.10 or later.
                let config = stream::Config {
                    name: format!("KV_{name}"),
                    subjects: vec![format!("$KV.{name}.>")],
                    max_messages_per_subject: 1,
                    discard: stream::DiscardPolicy::New,
                    allow_rollup: true,
                    deny_delete: true,
                    num_replicas: self.broker.config.replicas(),
                    ..Default::default()
                };
                jetstream.get_or_create_stream(config).await?;
                jetstream.get_key_value(name).await?
            }
        };
        Ok(self.bucket.insert(bucket))
    }

    /// Asks the bucket's leader, even if it is set to let replicas answer, which may lag.
    async fn get(&mut self, key: &str) -> anyhow::Result<Option<(u64, Vec<u8>)>> {
        let bucket = self.bucket().await?;
        let subject = format!("{}{key}", bucket.prefix);
        match bucket.stream.get_last_raw_message_by_subject(&subject).await {
            Ok(message) => Ok(Some((message.sequence, message.payload.into()))),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => {
                self.bucket = None;
                Err(error.into())
            }
        }
    }

    /// Revision 0 if there is no lease.
    async fn read(&mut self) -> anyhow::Result<(u64, Record)> {
        let (revision, value) = self.get(KEY).await?.unwrap_or_default();
        Ok((revision, serde_json::from_slice(&value).unwrap_or_default()))
    }

    async fn write(
        &mut self,
        revision: u64,
        checkpoint: Option<Parts>,
        released: bool,
    ) -> anyhow::Result<()> {
        let record =
            Record { holder: self.broker.node.clone(), run: self.run, released, checkpoint };
        let value = serde_json::to_vec(&record)?;
        let revision = self.bucket().await?.update(KEY, value.into(), revision).await?;
        self.known = Some((revision, record));
        Ok(())
    }

    async fn upload(&mut self, bytes: &[u8], in_force: Option<&Parts>) -> anyhow::Result<Parts> {
        let [one, other] = ["a", "b"].map(|slot| format!("checkpoint.{}.{slot}", self.broker.node));
        let prefix = if in_force.is_some_and(|parts| parts.prefix == one) { other } else { one };
        for (number, part) in bytes.chunks(PART).enumerate() {
            self.bucket().await?.put(format!("{prefix}.{number}"), part.to_vec().into()).await?;
        }
        Ok(Parts { prefix, count: bytes.len().div_ceil(PART) })
    }

    async fn download(&mut self, parts: Option<&Parts>) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(Parts { prefix, count }) = parts else { return Ok(None) };
        let mut bytes = Vec::new();
        for number in 0..*count {
            let Some((_, part)) = self.get(&format!("{prefix}.{number}")).await? else { break };
            bytes.extend(part);
        }
        Ok(Some(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_released_lease_names_its_holder_and_its_checkpoint() {
        let record: Record = serde_json::from_slice(include_bytes!(
            "../../../../tests/fixtures/format-1/lease.json"
        ))
        .unwrap();
        assert!(record.holder == "mon1.example.com" && record.released && record.run > 0);
        let Parts { prefix, count } = record.checkpoint.unwrap();
        assert_eq!((&prefix[..], count), ("checkpoint.mon1.example.com.b", 1));
    }
}
