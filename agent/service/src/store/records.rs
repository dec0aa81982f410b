//! The table of records: each commit writes only those that have changed.

use std::collections::HashMap;

use regionwatch_engine::records::{Records, Stored, VERSION, fingerprint};
use rusqlite::{Connection, params};

/// The tables of format 2.
pub const SCHEMA: &str = "
    CREATE TABLE records (
        id INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        version INTEGER NOT NULL,
        body TEXT NOT NULL
    );
    CREATE UNIQUE INDEX records_by_key ON records (kind, key);
    CREATE TABLE unreadable (kind TEXT, key TEXT, version INTEGER, body TEXT, reason TEXT NOT NULL);
";

/// What the table holds of one part of the state.
#[derive(Default)]
pub struct Written {
    /// By a hash of kind and key.
    rows: HashMap<u64, Row>,
    /// What the open transaction has done, with None for a deletion.
    pending: Vec<(u64, Option<Row>)>,
    pass: u32,
}

#[derive(Clone, Copy)]
struct Row {
    id: i64,
    /// None for one that was loaded, and has not been compared since.
    fingerprint: Option<u64>,
    /// The last pass that put it.
    pass: u32,
}

struct Pass<'a> {
    written: &'a mut Written,
    connection: &'a Connection,
    bytes: rusqlite::Result<usize>,
}

impl Written {
    /// Makes the table equal to `state`, and gives the bytes written. Call [`Written::settle`] when
    /// the transaction has ended.
    pub fn save(&mut self, state: &dyn Stored, connection: &Connection) -> anyhow::Result<usize> {
        self.pass = self.pass.wrapping_add(1);
        let mut pass = Pass { written: self, connection, bytes: Ok(0) };
        state.save(&mut pass);
        let bytes = pass.bytes?;
        for (name, row) in self.rows.iter().filter(|(_, row)| row.pass != self.pass) {
            connection.prepare_cached("DELETE FROM records WHERE id = ?1")?.execute([row.id])?;
            self.pending.push((*name, None));
        }
        Ok(bytes)
    }

    pub fn settle(&mut self, is_committed: bool) {
        for (name, row) in std::mem::take(&mut self.pending).into_iter().filter(|_| is_committed) {
            match row {
                Some(row) => self.rows.insert(name, row),
                None => self.rows.remove(&name),
            };
        }
    }
}

impl Pass<'_> {
    fn write(
        &self,
        id: Option<i64>,
        kind: &str,
        key: &str,
        body: &str,
    ) -> rusqlite::Result<(i64, usize)> {
        let changed = match id {
            Some(id) => (self.connection)
                .prepare_cached("UPDATE records SET body = ?2 WHERE id = ?1 AND body != ?2")?
                .execute(params![id, body])?,
            None => (self.connection)
                .prepare_cached("REPLACE INTO records VALUES (NULL, ?1, ?2, ?3, ?4)")?
                .execute(params![kind, key, VERSION, body])?,
        };
        Ok((id.unwrap_or(self.connection.last_insert_rowid()), changed * body.len()))
    }
}

impl Records for Pass<'_> {
    fn put_lazily(
        &mut self,
        kind: &'static str,
        key: &str,
        content: u64,
        json: &mut dyn FnMut() -> String,
    ) {
        let (name, pass) = (fingerprint((kind, key)), self.written.pass);
        let known = self.written.rows.get_mut(&name).map(|row| {
            row.pass = pass;
            *row
        });
        let Ok(sum) = self.bytes else { return };
        if known.is_none_or(|row| row.fingerprint != Some(content)) {
            self.bytes =
                self.write(known.map(|row| row.id), kind, key, &json()).map(|(id, bytes)| {
                    self.written
                        .pending
                        .push((name, Some(Row { id, fingerprint: Some(content), pass })));
                    sum + bytes
                });
        }
    }
}

/// Gives each record to the part whose it is. One that none can read is moved to the table
/// `unreadable`, and described in the result.
pub fn load(
    connection: &Connection,
    parts: &mut [(&mut dyn Stored, &mut Written)],
) -> anyhow::Result<Vec<String>> {
    let mut select = connection.prepare("SELECT id, kind, key, version, body FROM records")?;
    let (mut rows, mut unreadable) = (select.query([])?, Vec::new());
    'rows: while let Some(row) = rows.next()? {
        let text = |at| row.get_ref(at).ok().and_then(|it| it.as_str().ok()).unwrap_or_default();
        let (id, kind, key): (i64, _, _) = (row.get(0)?, text(1), text(2));
        let mut reason = "this release knows no such kind or version".to_owned();
        for (state, written) in parts.iter_mut().filter(|_| row.get(3).ok() == Some(VERSION)) {
            match state.load(kind, key, text(4)) {
                Ok(true) => {
                    written
                        .rows
                        .insert(fingerprint((kind, key)), Row { id, fingerprint: None, pass: 0 });
                    continue 'rows;
                }
                Ok(false) => {}
                Err(why) => reason = why,
            }
        }
        unreadable.push((id, format!("{kind} {key}").trim_end().to_owned(), reason));
    }
    for (id, _, reason) in &unreadable {
        let transaction = connection.unchecked_transaction()?;
        let keep =
            "INSERT INTO unreadable SELECT kind, key, version, body, ?2 FROM records WHERE id = ?1";
        transaction.execute(keep, params![id, reason])?;
        transaction.execute("DELETE FROM records WHERE id = ?1", [id])?;
        transaction.commit()?;
    }
    Ok(unreadable.into_iter().map(|(_, name, reason)| format!("{name}: {reason}")).collect())
}

/// How many bytes `state` takes, without the kinds in `except`.
pub fn size(state: &dyn Stored, except: &[&str]) -> usize {
    struct Scale<'a>(&'a [&'a str], usize);
    impl Records for Scale<'_> {
        fn put_lazily(
            &mut self,
            kind: &'static str,
            key: &str,
            _: u64,
            json: &mut dyn FnMut() -> String,
        ) {
            self.1 += if self.0.contains(&kind) { 0 } else { 2 * key.len() + json().len() };
        }
    }
    let mut scale = Scale(except, 0);
    state.save(&mut scale);
    scale.1
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use regionwatch_engine::records::decode;
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct Count {
        n: u32,
    }

    #[derive(Debug, Default, PartialEq)]
    struct Counts(BTreeMap<String, Count>);

    impl Stored for Counts {
        fn save(&self, records: &mut dyn Records) {
            self.0.iter().for_each(|(key, count)| records.put("count", key, count));
        }

        fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
            Ok(kind == "count"
                && decode(json).map(|it| self.0.insert(key.into(), it)).map(|_| true)?)
        }
    }

    fn loaded(connection: &Connection) -> (Counts, Written, Vec<String>) {
        let (mut counts, mut written) = (Counts::default(), Written::default());
        let unreadable = load(connection, &mut [(&mut counts, &mut written)]).unwrap();
        (counts, written, unreadable)
    }

    #[test]
    fn the_table_follows_the_state_through_failed_commits_and_restarts() {
        let mut connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(SCHEMA).unwrap();
        let (mut counts, mut written, mut dice) =
            (Counts::default(), Written::default(), fastrand::Rng::with_seed(3));
        for _ in 0..300 {
            let key = dice.u8(..9).to_string();
            match dice.bool() {
                true => counts.0.insert(key, Count { n: dice.u32(..3) }),
                false => counts.0.remove(&key),
            };
            let (transaction, commits) = (connection.transaction().unwrap(), dice.u8(..4) > 0);
            written.save(&counts, &transaction).unwrap();
            if commits { transaction.commit() } else { transaction.rollback() }.unwrap();
            written.settle(commits);
            if commits {
                let (stored, fresh, _) = loaded(&connection);
                assert_eq!(stored, counts);
                written = if dice.bool() { fresh } else { written };
                assert_eq!(written.save(&counts, &connection).unwrap(), 0);
                written.settle(true);
            }
        }
    }

    #[test]
    fn what_cannot_be_read_is_kept_and_takes_nothing_with_it() {
        let connection = Connection::open_in_memory().unwrap();
        let rows = r#"INSERT INTO records VALUES (1, 'count', 'good', 1, '{"n":1}'),
            (2, 'count', 'renamed', 1, '{"m":1}'), (3, 'count', 'retyped', 1, '{"n":"1"}'),
            (4, 'count', 'newer', 2, '{"n":1}'), (5, 'other', '', 1, '1');"#;
        connection.execute_batch(&format!("{SCHEMA}{rows}")).unwrap();
        let (counts, _, unreadable) = loaded(&connection);
        assert_eq!(Vec::from_iter(counts.0.keys()), ["good"]);
        assert_eq!(
            (unreadable.len(), &*unreadable[0]),
            (4, "count renamed: it has the unknown field `m`")
        );
        let kept =
            connection.query_row("SELECT body FROM unreadable WHERE key = 'renamed'", [], |row| {
                row.get(0)
            });
        assert_eq!(kept, Ok(r#"{"m":1}"#.to_owned()));
    }
}
