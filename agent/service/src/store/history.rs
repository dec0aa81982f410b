//! Past incidents as they were concluded. They stay on disk, and are read only when asked for.

use std::collections::HashSet;

use regionwatch_engine::records::{VERSION, fingerprint};
use regionwatch_engine::report::Incident;
use regionwatch_patterns::Time;
use rusqlite::{Connection, params};

pub const SCHEMA: &str = "
    CREATE TABLE history (
        id TEXT NOT NULL,
        began INTEGER NOT NULL,
        ended INTEGER NOT NULL,
        version INTEGER NOT NULL,
        incident TEXT NOT NULL,
        PRIMARY KEY (id, began)
    );
    CREATE INDEX history_by_end ON history (ended);
";

/// One answer lists no more than this.
const MAX_LISTED: u32 = 5000;

/// Which incidents the table is known to hold.
#[derive(Default)]
pub struct History(HashSet<u64>);

impl History {
    /// Gives what to keep if the transaction commits.
    pub fn save<'a>(
        &self,
        concluded: impl Iterator<Item = &'a Incident>,
        connection: &Connection,
    ) -> anyhow::Result<History> {
        let mut held = HashSet::new();
        for incident in concluded {
            let name = fingerprint((
                &incident.id,
                incident.end,
                incident.acknowledged.as_ref().map(|it| it.time),
            ));
            held.insert(name);
            if !self.0.contains(&name) {
                let (began, ended) =
                    (incident.start.unwrap_or_default().0, incident.end.unwrap_or_default().0);
                let upsert = "INSERT INTO history VALUES (?1, ?2, ?3, ?4, ?5)
                    ON CONFLICT DO UPDATE SET ended = ?3, incident = ?5 WHERE incident != ?5";
                let row =
                    params![incident.id, began, ended, VERSION, serde_json::to_string(incident)?];
                connection.prepare_cached(upsert)?.execute(row)?;
            }
        }
        Ok(History(held))
    }
}

/// Drops what ended before `time`, and the oldest of what does not fit in `most_bytes`.
pub fn trim(connection: &Connection, time: Time, most_bytes: usize) -> rusqlite::Result<()> {
    let delete = "DELETE FROM history WHERE ended < ?1 OR rowid IN (
        SELECT rowid FROM (SELECT rowid, sum(length(incident)) OVER (ORDER BY ended DESC) AS bytes FROM history)
        WHERE bytes > ?2)";
    connection.execute(delete, [time.0, most_bytes as i64]).map(drop)
}

/// The latest first, of those whose id begins with `id`. `shape` may cut each down.
pub fn read(
    connection: &Connection,
    since: Option<Time>,
    id: &str,
    shape: impl Fn(Incident) -> Incident,
) -> anyhow::Result<Vec<Incident>> {
    let select = "SELECT incident FROM history WHERE ended >= ?1 AND substr(id, 1, length(?2)) = ?2
        ORDER BY ended DESC LIMIT ?3";
    let mut select = connection.prepare(select)?;
    let rows = select.query_and_then(
        params![since.map_or(i64::MIN, |it| it.0), id, MAX_LISTED],
        |row| {
            let json: String = row.get(0)?;
            let unreadable = |error| Incident {
                title: format!("A stored incident cannot be read: {error}"),
                ..Incident::default()
            };
            Ok(shape(serde_json::from_slice(json.as_bytes()).unwrap_or_else(unreadable)))
        },
    )?;
    rows.collect()
}
