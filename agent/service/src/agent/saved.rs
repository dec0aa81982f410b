//! What an agent keeps in its store.

use std::collections::BTreeMap;

use regionwatch_engine::State;
use regionwatch_patterns::Time;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::logs::Watched;
use super::retention::Retention;
use crate::input::tail::{Checkpoint, TrackId};
use crate::store::{self, Migrations};
use crate::{fleet, outbox};

/// Once released, a step is never changed.
pub const MIGRATIONS: Migrations = &[&[store::SCHEMA, outbox::SCHEMA, fleet::SCHEMA]];

const ENGINE: &str = "engine";
const AGENT: &str = "agent";
const POSITIONS: &str = "remembered";

#[derive(Default)]
pub struct Saved {
    pub engine: State,
    pub checkpoints: Vec<(TrackId, Checkpoint)>,
    pub agent: Agent<Watched, Retention>,
    pub outbox: outbox::Stored,
    pub spool: fleet::Spool,
    pub collector: fleet::Saved,
    pub positions: BTreeMap<String, String>,
}

/// What the agent remembers of itself. It is read as values and written from references.
#[derive(Default, Serialize, Deserialize)]
pub struct Agent<W, R> {
    /// The time of the last commit.
    pub alive: Option<Time>,
    #[serde(flatten)]
    pub watched: W,
    #[serde(flatten)]
    pub retention: R,
}

impl Saved {
    pub fn read(store: &Connection) -> anyhow::Result<Saved> {
        Ok(Saved {
            engine: store::get(store, ENGINE)?.unwrap_or_default(),
            checkpoints: store::checkpoints(store)?,
            agent: store::get(store, AGENT)?.unwrap_or_default(),
            outbox: outbox::Stored::read(store)?,
            spool: fleet::Spool::read(store)?,
            collector: fleet::Saved::read(store)?,
            positions: store::get(store, POSITIONS)?.unwrap_or_default(),
        })
    }
}

/// `engine` is its state as JSON.
pub fn put_state(
    store: &Connection,
    engine: &str,
    agent: Agent<&Watched, &Retention>,
) -> anyhow::Result<()> {
    store::put(store, ENGINE, engine)?;
    Ok(store::put(store, AGENT, &serde_json::to_string(&agent)?)?)
}

pub fn put_positions(
    store: &Connection,
    positions: &BTreeMap<String, String>,
) -> anyhow::Result<()> {
    Ok(store::put(store, POSITIONS, &serde_json::to_string(positions)?)?)
}
