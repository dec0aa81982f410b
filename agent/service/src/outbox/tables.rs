//! The outbox's part of the store.

use std::collections::BTreeMap;

use regionwatch_patterns::Time;
use rusqlite::{Connection, OptionalExtension, params};

use super::Outbox;
use super::queue::Entry;
use crate::config::Channel;

pub const SCHEMA: &str = "
    CREATE TABLE alerter (id INTEGER PRIMARY KEY CHECK (id = 1), state TEXT NOT NULL);
    CREATE TABLE outbox (
        key INTEGER PRIMARY KEY,
        raised INTEGER NOT NULL,
        recipients TEXT NOT NULL, -- one a line
        letter TEXT NOT NULL
    );
";

impl Outbox {
    /// Takes over what an earlier run left.
    pub fn load(&mut self, store: &Connection) -> anyhow::Result<()> {
        let state: Option<String> =
            store.query_row("SELECT state FROM alerter", [], |row| row.get(0)).optional()?;
        if let Some(state) = state {
            self.alerter = serde_json::from_str(&state)?;
        }
        let mut select =
            store.prepare("SELECT key, raised, recipients, letter FROM outbox ORDER BY key")?;
        let entries = select.query_map([], |row| {
            Ok(Entry {
                key: row.get(0)?,
                raised: Time(row.get(1)?),
                to: row.get::<_, String>(2)?.lines().map(str::to_owned).collect(),
                letter: row.get(3)?,
                backoff: Default::default(),
            })
        })?;
        for entry in entries {
            let entry = entry?;
            let channel = Channel::of_destination(entry.to.first().map_or("", String::as_str));
            self.last_key = entry.key;
            self.queues.entry(channel).or_default().entries.push(entry);
        }
        self.drop_unconfigured();
        Ok(())
    }

    /// Makes the tables equal to what is in memory. It writes only what differs, and finds that
    /// out by looking, so it is right after a transaction that failed and in a new store too.
    pub fn save(&self, store: &Connection) -> anyhow::Result<()> {
        store.execute(
            "INSERT INTO alerter VALUES (1, ?1) ON CONFLICT DO UPDATE SET state = ?1 WHERE state != ?1",
            [serde_json::to_string(&self.alerter)?],
        )?;
        let mut select = store.prepare("SELECT key, recipients FROM outbox")?;
        let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut stored: BTreeMap<i64, String> = rows.collect::<Result<_, _>>()?;
        for entry in self.queues.values().flat_map(|queue| &queue.entries) {
            let recipients = entry.to.join("\n");
            if stored.remove(&entry.key).as_ref() != Some(&recipients) {
                store.execute(
                    "INSERT OR REPLACE INTO outbox VALUES (?1, ?2, ?3, ?4)",
                    params![entry.key, entry.raised.0, recipients, entry.letter],
                )?;
            }
        }
        for key in stored.keys() {
            store.execute("DELETE FROM outbox WHERE key = ?1", [key])?;
        }
        Ok(())
    }
}
