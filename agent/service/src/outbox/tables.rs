//! The outbox's part of the store.

use std::collections::BTreeMap;

use regionwatch_engine::alerts::Alerter;
use regionwatch_patterns::Time;
use rusqlite::{Connection, params};

use super::Outbox;
use super::queue::Entry;
use crate::store;

pub const SCHEMA: &str = "
    CREATE TABLE outbox (
        key INTEGER PRIMARY KEY,
        raised INTEGER NOT NULL,
        recipients TEXT NOT NULL, -- one a line
        letter TEXT NOT NULL
    );
";

const ALERTER: &str = "alerter";

/// What an earlier run left.
#[derive(Default)]
pub struct Stored {
    pub(super) alerter: Alerter,
    pub(super) entries: Vec<Entry>,
}

impl Stored {
    pub fn read(connection: &Connection) -> anyhow::Result<Stored> {
        let mut select = connection
            .prepare("SELECT key, raised, recipients, letter FROM outbox ORDER BY key")?;
        let entries = select.query_map([], |row| {
            Ok(Entry {
                key: row.get(0)?,
                raised: Time(row.get(1)?),
                to: row.get::<_, String>(2)?.lines().map(str::to_owned).collect(),
                letter: row.get(3)?,
                backoff: Default::default(),
            })
        })?;
        let alerter = store::get(connection, ALERTER)?.unwrap_or_default();
        Ok(Stored { alerter, entries: entries.collect::<Result<_, _>>()? })
    }
}

impl Outbox {
    /// Makes the tables equal to what is in memory. It writes only what differs, and finds that
    /// out by looking, so it is right after a transaction that failed and in a new store too.
    pub fn save(&self, connection: &Connection) -> anyhow::Result<()> {
        store::put(connection, ALERTER, &serde_json::to_string(&self.alerter)?)?;
        let mut select = connection.prepare("SELECT key, recipients FROM outbox")?;
        let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut stored: BTreeMap<i64, String> = rows.collect::<Result<_, _>>()?;
        for entry in self.queues.values().flat_map(|queue| &queue.entries) {
            let recipients = entry.to.join("\n");
            if stored.remove(&entry.key).as_ref() != Some(&recipients) {
                connection.execute(
                    "INSERT OR REPLACE INTO outbox VALUES (?1, ?2, ?3, ?4)",
                    params![entry.key, entry.raised.0, recipients, entry.letter],
                )?;
            }
        }
        for key in stored.keys() {
            connection.execute("DELETE FROM outbox WHERE key = ?1", [key])?;
        }
        Ok(())
    }
}
