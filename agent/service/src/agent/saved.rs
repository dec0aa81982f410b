//! What an agent keeps in its store. `docs/store.md` describes the formats.

use std::collections::BTreeMap;

use regionwatch_engine::records::{Records, Stored, decode};
use regionwatch_engine::{Engine, State};
use regionwatch_patterns::Time;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::logs::Watched;
use super::retention::Retention;
use crate::input::tail::{Checkpoint, TrackId};
use crate::outbox::Outbox;
use crate::store::history::{self, History};
use crate::store::records::{self, Written};
use crate::store::{self, Migrations};
use crate::{fleet, outbox};

/// Once released, a step is never changed.
pub const MIGRATIONS: Migrations =
    &[&[store::SCHEMA, outbox::SCHEMA, fleet::SCHEMA], &[records::SCHEMA, history::SCHEMA]];

const AGENT: &str = "agent";
/// Format 1 has each of these as one document. The commit that first writes their records removes them.
const DOCUMENTS: [&str; 3] = ["engine", "alerter", "remembered"];

#[derive(Default)]
pub struct Saved {
    pub engine: State,
    pub checkpoints: Vec<(TrackId, Checkpoint)>,
    pub agent: Agent<Watched, Retention>,
    pub outbox: outbox::Stored,
    pub spool: fleet::Spool,
    pub collector: fleet::Saved,
    pub positions: BTreeMap<String, String>,
    pub tables: Tables,
    /// The records that could not be read, each with the reason.
    pub unreadable: Vec<String>,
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

/// What the store's tables are known to hold.
#[derive(Default)]
pub struct Tables {
    engine: Written,
    alerter: Written,
    positions: Written,
    history: History,
    /// What `history` becomes if the open transaction commits.
    next_history: Option<History>,
}

struct Positions<'a>(&'a mut BTreeMap<String, String>);

impl Stored for Positions<'_> {
    fn save(&self, records: &mut dyn Records) {
        self.0.iter().for_each(|(key, value)| records.put_by("position", key, value, value));
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        Ok(kind == "position"
            && decode(json).map(|it| self.0.insert(key.to_owned(), it)).map(|_| true)?)
    }
}

impl Saved {
    pub fn read(store: &Connection) -> anyhow::Result<Saved> {
        let mut saved = Saved {
            engine: store::get(store, DOCUMENTS[0])?.unwrap_or_default(),
            checkpoints: store::checkpoints(store)?,
            agent: store::get(store, AGENT)?.unwrap_or_default(),
            outbox: outbox::Stored::read(store)?,
            spool: fleet::Spool::read(store)?,
            collector: fleet::Saved::read(store)?,
            positions: store::get(store, DOCUMENTS[2])?.unwrap_or_default(),
            ..Saved::default()
        };
        saved.outbox.alerter = store::get(store, DOCUMENTS[1])?.unwrap_or_default();
        let Saved { engine, outbox, positions, tables, .. } = &mut saved;
        let parts: &mut [(&mut dyn Stored, _)] = &mut [
            (engine, &mut tables.engine),
            (&mut outbox.alerter, &mut tables.alerter),
            (&mut Positions(positions), &mut tables.positions),
        ];
        saved.unreadable = records::load(store, parts)?;
        saved.engine.finish_loading();
        Ok(saved)
    }
}

impl Tables {
    /// Gives the bytes written.
    pub fn put_state(
        &mut self,
        store: &Connection,
        engine: &Engine,
        outbox: &Outbox,
        agent: Agent<&Watched, &Retention>,
    ) -> anyhow::Result<usize> {
        let bytes =
            self.engine.save(engine.state(), store)? + self.alerter.save(&outbox.alerter, store)?;
        self.next_history = Some(self.history.save(engine.concluded(), store)?);
        outbox.save(store)?;
        store::put(store, AGENT, &serde_json::to_string(&agent)?)?;
        DOCUMENTS[..2].iter().try_for_each(|key| store::remove(store, key))?;
        Ok(bytes)
    }

    pub fn put_positions(
        &mut self,
        store: &Connection,
        positions: &mut BTreeMap<String, String>,
    ) -> anyhow::Result<usize> {
        store::remove(store, DOCUMENTS[2])?;
        self.positions.save(&Positions(positions), store)
    }

    /// Call when a transaction has ended.
    pub fn settle(&mut self, is_committed: bool) {
        [&mut self.engine, &mut self.alerter, &mut self.positions]
            .into_iter()
            .for_each(|it| it.settle(is_committed));
        if let Some(history) = self.next_history.take().filter(|_| is_committed) {
            self.history = history;
        }
    }
}
