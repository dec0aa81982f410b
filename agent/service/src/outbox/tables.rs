//! The outbox's part of the store.

use std::collections::BTreeMap;

use regionwatch_engine::alerts::Alerter;
use regionwatch_patterns::Time;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::Outbox;
use super::queue::Entry;

pub const SCHEMA: &str = "
    CREATE TABLE outbox (
        key INTEGER PRIMARY KEY,
        raised INTEGER NOT NULL,
        recipients TEXT NOT NULL, -- one a line
        letter TEXT NOT NULL
    );
";

/// What an earlier run left.
#[derive(Default, Serialize, Deserialize)]
pub struct Stored {
    pub alerter: Alerter,
    pub(super) entries: Vec<Entry>,
}

impl Stored {
    /// Only the unsent messages. The alerter is kept as records.
    pub fn read(connection: &Connection) -> anyhow::Result<Stored> {
        let mut select = connection
            .prepare("SELECT key, raised, recipients, letter FROM outbox ORDER BY key")?;
        let entries = select.query_map([], |row| {
            let to = row.get::<_, String>(2)?.lines().map(str::to_owned).collect();
            Ok(Entry::new(row.get(0)?, Time(row.get(1)?), to, row.get(3)?))
        })?;
        Ok(Stored { alerter: Alerter::default(), entries: entries.collect::<Result<_, _>>()? })
    }

    /// Takes another collector's outbox. Its keys are made new, or our rows would pass for them.
    pub fn give_way_to(&mut self, mut other: Stored) {
        let last = self.entries.last().map_or(0, |entry| entry.key);
        other.entries.sort_by_key(|entry| entry.key);
        other.entries.iter_mut().zip(last + 1..).for_each(|(entry, key)| entry.key = key);
        *self = other;
    }
}

impl Outbox {
    /// A copy, for another collector.
    pub fn stored(&self) -> Stored {
        let entries = self.queues.values().flat_map(|queue| queue.entries.clone()).collect();
        Stored { alerter: self.alerter.clone(), entries }
    }

    /// Makes the table equal to what is in memory. It writes only what differs, and finds that
    /// out by looking, so it is right after a transaction that failed and in a new store too.
    pub fn save(&self, connection: &Connection) -> anyhow::Result<()> {
        let mut select = connection.prepare_cached("SELECT key, recipients FROM outbox")?;
        let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut stored: BTreeMap<i64, String> = rows.collect::<Result<_, _>>()?;
        for entry in self.queues.values().flat_map(|queue| &queue.entries) {
            let recipients = entry.to.join("\n");
            if stored.remove(&entry.key).as_ref() != Some(&recipients) {
                connection.execute(
                    "INSERT OR REPLACE INTO outbox VALUES (?1, ?2, ?3, ?4)",
                    params![entry.key, entry.raised.0, recipients, entry.message],
                )?;
            }
        }
        for key in stored.keys() {
            connection.execute("DELETE FROM outbox WHERE key = ?1", [key])?;
        }
        Ok(())
    }
}
