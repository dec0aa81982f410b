//! An edge's messages, from when they are sealed until the broker has taken them.
//!
//! Only their sizes stay in memory. A message is handed out once it is in the store, so after a
//! crash the same bytes go out under the same number, and the collector knows them again.

use std::collections::VecDeque;

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use crate::store;

pub const SCHEMA: &str = "
    CREATE TABLE spool (number INTEGER PRIMARY KEY, records INTEGER NOT NULL, body BLOB NOT NULL);
";
const KEY: &str = "spool";
/// How much may be with the uplink at once.
const WINDOW: usize = 256 << 10;
/// How much waits in memory while the store cannot be written.
const MOST_UNSAVED: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    pub number: u64,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// The number of the last message that was sealed.
    pub sealed: u64,
    /// That of the last which the broker took.
    pub published: u64,
    /// That of the last whose events are in the stored state of this agent's own engine.
    in_engine: u64,
    /// Records dropped, in all.
    pub dropped: u64,
}

struct Entry {
    number: u64,
    size: usize,
    /// How many log records it tells of. None of a NIC sample, or of a log's mere progress.
    records: u64,
    /// Until it is in the store.
    unsaved: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Spool {
    pub marks: Marks,
    /// Oldest first.
    waiting: VecDeque<Entry>,
    bytes: usize,
    /// So many of the first are with the uplink.
    handed: usize,
    /// Dropped, and perhaps still in the store.
    to_delete: Vec<u64>,
    /// Messages that were committed after the engine's state, for it to catch up with.
    pub beyond_engine: Vec<Vec<u8>>,
}

impl Spool {
    pub fn read(connection: &Connection) -> anyhow::Result<Spool> {
        let marks: Marks = store::get(connection, KEY)?.unwrap_or_default();
        let select = "SELECT number, length(body), records FROM spool WHERE number > ?1 ORDER BY 1";
        let waiting: VecDeque<Entry> = (connection.prepare(select)?)
            .query_map([marks.published as i64], |row| {
                let column = |at: usize| row.get::<_, i64>(at).map(i64::unsigned_abs);
                let (number, size, records) = (column(0)?, column(1)? as usize, column(2)?);
                Ok(Entry { number, size, records, unsaved: None })
            })?
            .collect::<Result<_, _>>()?;
        let beyond_engine = connection
            .prepare("SELECT body FROM spool WHERE number > ?1 ORDER BY number")?
            .query_map([marks.in_engine as i64], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let bytes = waiting.iter().map(|entry| entry.size).sum();
        Ok(Spool { marks, waiting, bytes, beyond_engine, ..Spool::default() })
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Adds the message numbered `marks.sealed + 1`, and keeps the whole within `cap` bytes.
    pub fn push(&mut self, body: Vec<u8>, records: u64, cap: usize) {
        self.marks.sealed += 1;
        self.bytes += body.len();
        let (number, size) = (self.marks.sealed, body.len());
        self.waiting.push_back(Entry { number, size, records, unsaved: Some(body) });
        while self.bytes > cap && self.drop_one(self.handed) {}
    }

    /// Drops one from `start` on: the oldest that tells of no record, or else the oldest. What the
    /// uplink holds comes before that, so the beginning of an outage is kept along with its end.
    fn drop_one(&mut self, start: usize) -> bool {
        let routine = self.waiting.range(start..).position(|entry| entry.records == 0);
        self.discard(start + routine.unwrap_or(0))
    }

    fn discard(&mut self, at: usize) -> bool {
        let Some(entry) = self.waiting.remove(at) else { return false };
        self.bytes -= entry.size;
        self.marks.dropped += entry.records;
        self.to_delete.extend(entry.unsaved.is_none().then_some(entry.number));
        true
    }

    /// Call [`Spool::saved`] with the same `has_engine` if the transaction commits.
    pub fn save(&self, connection: &Connection, has_engine: bool) -> anyhow::Result<()> {
        for entry in self.waiting.range(self.first_unsaved()..) {
            let row = params![entry.number as i64, entry.records as i64, entry.unsaved];
            connection.prepare_cached("REPLACE INTO spool VALUES (?1, ?2, ?3)")?.execute(row)?;
        }
        for number in &self.to_delete {
            connection.execute("DELETE FROM spool WHERE number = ?1", [*number as i64])?;
        }
        let marks = self.marks_after(has_engine);
        let done = marks.published.min(marks.in_engine) as i64;
        connection.execute("DELETE FROM spool WHERE number <= ?1", [done])?;
        Ok(store::put(connection, KEY, &serde_json::to_string(&marks)?)?)
    }

    fn marks_after(&self, has_engine: bool) -> Marks {
        if has_engine { Marks { in_engine: self.marks.sealed, ..self.marks } } else { self.marks }
    }

    fn first_unsaved(&self) -> usize {
        self.waiting.partition_point(|entry| entry.unsaved.is_none())
    }

    pub fn saved(&mut self, has_engine: bool) {
        let first = self.first_unsaved();
        self.waiting.range_mut(first..).for_each(|entry| entry.unsaved = None);
        self.marks = self.marks_after(has_engine);
        self.to_delete.clear();
    }

    /// A commit has failed, so what is unsaved must fit in memory.
    pub fn not_saved(&mut self) {
        let start = self.first_unsaved().max(self.handed);
        let unsaved = |spool: &Spool| spool.waiting.range(start..).map(|it| it.size).sum::<usize>();
        while unsaved(self) > MOST_UNSAVED && self.drop_one(start) {}
    }

    /// The next messages for the uplink. A full disk is just what the collector must report, so
    /// while the store `is_failing` they go out unsaved, at the risk of counting twice.
    pub fn hand_out(&mut self, store: Option<&Connection>, is_failing: bool) -> Vec<Outgoing> {
        let mut out: usize = self.waiting.range(..self.handed).map(|entry| entry.size).sum();
        let mut messages = Vec::new();
        while out < WINDOW
            && let Some(Entry { number, size, unsaved, .. }) = self.waiting.get(self.handed)
        {
            let select = "SELECT body FROM spool WHERE number = ?1";
            let body = match (unsaved, store) {
                (Some(_), _) if !is_failing => break,
                (None, Some(store)) => {
                    store.query_row(select, [*number as i64], |row| row.get(0)).optional()
                }
                _ => Ok(unsaved.clone()),
            };
            match body {
                Ok(Some(body)) => {
                    messages.push(Outgoing { number: *number, body });
                    (out, self.handed) = (out + size, self.handed + 1);
                }
                // The store was damaged, or has been set aside for it.
                Ok(None) | Err(_) => _ = self.discard(self.handed),
            }
        }
        messages
    }

    /// The uplink is done with the oldest message: the broker has it, or will never take it.
    pub fn settle(&mut self, is_published: bool) {
        self.handed = self.handed.saturating_sub(1);
        if !is_published {
            self.discard(0);
        } else if let Some(entry) = self.waiting.pop_front() {
            (self.bytes, self.marks.published) = (self.bytes - entry.size, entry.number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAP: usize = 1 << 20;

    fn store() -> Connection {
        let store = Connection::open_in_memory().unwrap();
        store.execute_batch(SCHEMA).unwrap();
        store.execute_batch("CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT)").unwrap();
        store
    }

    fn commit(spool: &mut Spool, store: &Connection, has_engine: bool) {
        spool.save(store, has_engine).unwrap();
        spool.saved(has_engine);
    }

    fn drain(spool: &mut Spool, store: &Connection) -> Vec<u64> {
        let mut numbers = Vec::new();
        while spool.waiting() > 0 {
            numbers.extend(spool.hand_out(Some(store), false).iter().map(|message| message.number));
            spool.settle(true);
        }
        numbers
    }

    #[test]
    fn a_message_goes_out_once_it_is_stored_and_again_after_a_crash() {
        let (mut spool, store) = (Spool::default(), store());
        spool.push(b"one".to_vec(), 1, CAP);
        assert_eq!(spool.hand_out(Some(&store), false), []);
        commit(&mut spool, &store, true);
        spool.push(b"two".to_vec(), 1, CAP);
        commit(&mut spool, &store, false);
        let sent = spool.hand_out(Some(&store), false);
        spool.settle(true);

        let mut spool = Spool::read(&store).unwrap();
        assert_eq!((spool.hand_out(Some(&store), false), sent.len()), (sent, 2));
        (0..2).for_each(|_| spool.settle(true));
        commit(&mut spool, &store, false);
        let spool = Spool::read(&store).unwrap();
        assert_eq!((spool.waiting(), spool.beyond_engine), (0, vec![b"two".to_vec()]));
    }

    #[test]
    fn a_full_spool_drops_routine_first_and_keeps_both_ends_of_the_rest() {
        let (mut spool, store) = (Spool::default(), store());
        for number in 1..=12 {
            spool.push(vec![0; CAP / 4], if number == 5 { 0 } else { 10 }, CAP);
            commit(&mut spool, &store, true);
            spool.hand_out(Some(&store), false);
            assert_eq!(spool.marks.dropped, 10 * u64::saturating_sub(number, 5));
        }
        assert_eq!(drain(&mut Spool::read(&store).unwrap(), &store), [1, 10, 11, 12]);
    }

    #[test]
    fn without_a_store_messages_go_out_from_bounded_memory() {
        let mut spool = Spool::default();
        (0..10).for_each(|_| spool.push(vec![0; CAP], 1, usize::MAX));
        spool.not_saved();
        assert_eq!((spool.hand_out(None, true)[0].number, spool.marks.dropped), (7, 6));
    }
}
