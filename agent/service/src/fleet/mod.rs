//! Many agents and one diagnosis, over NATS JetStream. `docs/fleet.md` is the manual.
//!
//! Every member is an edge. Its pipeline seals what it reads into the `spool`, in the transaction
//! that saves the file offsets, and the `uplink` publishes from there.
//!
//! A collector is an edge that also competes for the `lease`. For as long as it holds it, a `leadership`,
//! it runs a second agent with a store of its own, whose only input is the stream (`consumer`). That
//! agent's state includes its place in the stream, so any copy of it, the local one or the
//! `checkpoint` on the broker, goes on to the same counts.

mod agent;
mod broker;
mod checkpoint;
mod collector;
mod consumer;
mod edge;
mod leadership;
mod lease;
mod logs;
mod shared;
mod spool;
mod uplink;
pub mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::config::Role;
pub(crate) use agent::{Agent, Leader};
pub(crate) use collector::{Collector, Saved, Update};
#[cfg(test)]
pub(crate) use collector::{Content, Delivery};
pub(crate) use edge::{Edge, Progress};
pub(crate) use shared::Shared;
pub(crate) use spool::{SCHEMA, Spool};
pub(crate) use uplink::Uplink;

/// Plays this agent's part until `stop` comes, and then takes a few seconds at most to leave.
pub(crate) async fn run(agent: impl Agent, uplink: Arc<Uplink>, stop: impl Future) {
    let setup = agent.setups().borrow().clone();
    let broker = match broker::Broker::connect(&setup.config).await {
        Ok(broker) => Arc::new(broker),
        Err(error) => {
            tracing::error!("cannot join the fleet: {error:#}");
            uplink.state().collector = Some(Err(format!("{error:#}")));
            stop.await;
            return;
        }
    };
    let (has_left, left) = watch::channel(false);
    let as_edge = async {
        tokio::select! {
            _ = async { tokio::join!(uplink.run(&broker), logs::serve(&broker, |request| agent.answer_locally(request))) } => {}
            _ = stop => {}
        }
        uplink.leave(&broker).await;
        has_left.send_replace(true);
    };
    let as_collector = async {
        if broker.config.role == Role::Collector {
            leadership::run_for_leader(&broker, &agent, &uplink, left).await;
        }
    };
    tokio::join!(as_edge, as_collector);
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that no other process or call will draw. JSON readers keep it exactly.
fn random_id() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(std::time::SystemTime::now()) >> 11
}
