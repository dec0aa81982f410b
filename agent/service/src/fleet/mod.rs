//! Many agents and one diagnosis, over NATS JetStream. `docs/fleet.md` is the manual.
//!
//! Every member is an edge. Its pipeline seals what it reads into the `spool`, in the transaction
//! that saves the file offsets, and the `uplink` publishes from there.
//!
//! A collector is an edge that also competes for the `lease`. For as long as it holds it, a `term`,
//! it runs a second agent with a store of its own, whose only input is the stream (`intake`). That
//! agent's state includes its place in the stream, so any copy of it, the local one or the
//! `checkpoint` on the broker, goes on to the same counts.

mod broker;
mod checkpoint;
mod collector;
mod desk;
mod edge;
mod intake;
mod lease;
mod logs;
mod spool;
mod term;
#[cfg(test)]
mod tests;
mod uplink;
pub mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::agent::Handle;
use crate::config::Role;
pub(crate) use broker::login;
pub(crate) use collector::{Collector, News, Saved};
pub(crate) use desk::Desk;
pub(crate) use edge::{Edge, Vitals};
pub(crate) use spool::{SCHEMA, Spool};
pub(crate) use term::Seat;
pub(crate) use uplink::Uplink;

/// Plays this agent's part until `stop` comes, and then takes a few seconds at most to leave.
pub(crate) async fn run(handle: Handle, uplink: Arc<Uplink>, stop: impl Future) {
    let broker = match broker::Broker::connect(&handle.setup().config).await {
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
            _ = async { tokio::join!(uplink.run(&broker), logs::serve(&broker, &handle)) } => {}
            _ = stop => {}
        }
        uplink.leave(&broker).await;
        has_left.send_replace(true);
    };
    let as_collector = async {
        if broker.config.role == Role::Collector {
            term::compete(&broker, &handle, &uplink, left).await;
        }
    };
    tokio::join!(as_edge, as_collector);
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that no other process or call will draw. JSON readers keep it exactly.
fn draw_id() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(std::time::SystemTime::now()) >> 11
}
