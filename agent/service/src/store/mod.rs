//! The SQLite file in the state folder, and the lock on that folder.

pub mod history;
pub mod records;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FILE: &str = "regionwatch.db";

/// The store's own tables, in format 1.
pub const SCHEMA: &str = "
    CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE logs (id INTEGER PRIMARY KEY, checkpoint TEXT NOT NULL);
";

/// Step `n` is the SQL that takes a store from format `n` to the next.
pub type Migrations = &'static [&'static [&'static str]];

/// Pages kept free inside the file, so that commits go on for a while on a full disk.
const RESERVE: &str = "
    CREATE TABLE reserve AS SELECT zeroblob(512 * 1024);
    DROP TABLE reserve;
";

/// The store does not hold what this program writes.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Damaged(String);

pub struct Store {
    /// None for a store in memory.
    path: Option<PathBuf>,
    migrations: Migrations,
    /// None until a new store could be made.
    connection: Option<Connection>,
    /// Nothing has been committed to it.
    is_blank: bool,
    set_aside: Option<SetAside>,
    _lock: Option<File>,
}

/// A damaged store that was moved out of the way.
pub struct SetAside {
    pub path: PathBuf,
    pub reason: String,
}

impl Store {
    pub fn temporary(migrations: Migrations) -> Store {
        Store {
            path: None,
            migrations,
            connection: None,
            is_blank: true,
            set_aside: None,
            _lock: None,
        }
    }

    /// Takes the folder for this process, and reads the store in it with `load`. That gives None
    /// if there is no store yet, or it is damaged.
    pub fn open<T>(
        folder: &Path,
        migrations: Migrations,
        load: impl FnOnce(&Connection) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Store, Option<T>)> {
        let path = folder.join(FILE);
        let mut store = Store {
            path: Some(path.clone()),
            _lock: Some(lock(folder)?),
            ..Store::temporary(migrations)
        };
        if !path.exists() {
            return Ok((store, None));
        }
        let opened = connect(&path).and_then(|mut connection| {
            check(&connection, migrations.len())?;
            migrate(&mut connection, migrations)?;
            Ok((load(&connection)?, connection))
        });
        match opened {
            Ok((loaded, connection)) => {
                // Also grows the write-ahead log, which is reused. On a full disk, we do without.
                let _ = connection.execute_batch(&format!("SAVEPOINT r; {RESERVE} RELEASE r;"));
                if !connection.is_autocommit() {
                    connection.execute_batch("ROLLBACK")?;
                }
                (store.connection, store.is_blank) = (Some(connection), false);
                Ok((store, Some(loaded)))
            }
            Err(error) if is_damage(&error) => {
                store.put_aside(&error)?;
                Ok((store, None))
            }
            Err(error) => Err(error.context(format!("cannot use the store {}", path.display()))),
        }
    }

    /// Whether the next commit must write everything, and not only what has changed.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// For reading what has been committed.
    pub fn reader(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }

    pub fn take_set_aside(&mut self) -> Option<SetAside> {
        self.set_aside.take()
    }

    /// All that `write` does is stored, or none of it. Any commit survives a crash of the agent;
    /// a `synced` one survives a power cut too.
    pub fn commit(
        &mut self,
        synced: bool,
        write: impl FnOnce(&Transaction) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let result = self.connection().and_then(|connection| {
            connection.pragma_update(
                None,
                "synchronous",
                if synced { "FULL" } else { "NORMAL" },
            )?;
            let transaction = connection.transaction()?;
            write(&transaction)?;
            Ok(transaction.commit()?)
        });
        match &result {
            Ok(()) => self.is_blank = false,
            // If a new store fails the same way, yet another would not help.
            Err(error) if is_damage(error) && !self.is_blank => self.put_aside(error)?,
            Err(_) => {}
        }
        result
    }

    fn connection(&mut self) -> anyhow::Result<&mut Connection> {
        let connection = match (self.connection.take(), &self.path) {
            (Some(connection), _) => connection,
            (None, Some(path)) => create(path, self.migrations)?,
            (None, None) => {
                let mut connection = Connection::open_in_memory()?;
                migrate(&mut connection, self.migrations)?;
                connection
            }
        };
        Ok(self.connection.insert(connection))
    }

    /// Gives back the space that forgetting has freed.
    pub fn shrink(&mut self) {
        if let Some(connection) = &self.connection {
            let _ = connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);");
        }
    }

    fn put_aside(&mut self, error: &anyhow::Error) -> anyhow::Result<()> {
        (self.connection, self.is_blank) = (None, true);
        let Some(path) = &self.path else { return Ok(()) };
        let stamp = crate::now().format(&jiff::tz::TimeZone::UTC, "%Y%m%dT%H%M%S%.3fZ");
        let aside = suffixed(path, &format!(".damaged-{stamp}"));
        let _ = fs::rename(suffixed(path, "-wal"), suffixed(&aside, "-wal"));
        fs::rename(path, &aside).with_context(|| format!("cannot set {} aside", path.display()))?;
        self.set_aside = Some(SetAside { path: aside, reason: format!("{error:#}") });
        Ok(())
    }
}

fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn private_file(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn lock(folder: &Path) -> anyhow::Result<File> {
    let name = folder.display();
    let file = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .and_then(|()| private_file(&folder.join("lock")))
        .with_context(|| format!("cannot use the state folder {name} (state_dir sets another)"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another agent is already using {name}"),
        Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {name}")),
    }
}

fn connect(path: &Path) -> anyhow::Result<Connection> {
    let connection = Connection::open(path)?;
    // An exclusive connection needs no shared-memory file, which a full disk would refuse.
    // The write-ahead log starts over well within the size to which `RESERVE` has grown it.
    connection.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256;
         PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 64;",
    )?;
    Ok(connection)
}

/// Builds it under another name, so that a store that exists is never half made.
fn create(path: &Path, migrations: Migrations) -> anyhow::Result<Connection> {
    let draft = suffixed(path, ".new");
    for stale in [&draft, &suffixed(&draft, "-wal"), &suffixed(path, "-wal")] {
        let _ = fs::remove_file(stale);
    }
    private_file(&draft)?;
    let mut connection = connect(&draft)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    migrate(&mut connection, migrations)?;
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    drop(connection);
    fs::rename(&draft, path)?;
    let connection = connect(path)?;
    let _ = connection.execute_batch(RESERVE);
    Ok(connection)
}

fn format_of(connection: &Connection) -> rusqlite::Result<usize> {
    connection
        .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        .map(|n| n as usize)
}

fn check(connection: &Connection, known: usize) -> anyhow::Result<()> {
    let format = format_of(connection)?;
    if format > known {
        bail!(
            "it has format {format}, from a newer regionwatch, and this one knows formats up to \
             {known}. Upgrade, or move the file away to start afresh"
        );
    }
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    match (format, verdict.as_str()) {
        (0, _) => bail!(Damaged("it is empty".into())),
        (_, "ok") => Ok(()),
        _ => bail!(Damaged(verdict.replace('\n', " "))),
    }
}

fn migrate(connection: &mut Connection, steps: &[&[&str]]) -> rusqlite::Result<()> {
    for (from, step) in steps.iter().enumerate().skip(format_of(connection)?) {
        let transaction = connection.transaction()?;
        step.iter().try_for_each(|sql| transaction.execute_batch(sql))?;
        transaction.pragma_update(None, "user_version", from as u32 + 1)?;
        transaction.commit()?;
    }
    Ok(())
}

/// As opposed to trouble with the disk or with permissions, which a new store would share.
fn is_damage(error: &anyhow::Error) -> bool {
    use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
    match error.downcast_ref::<rusqlite::Error>() {
        // A missing table is `Unknown`, and a value of the wrong type has no code.
        Some(error) => matches!(
            error.sqlite_error_code(),
            None | Some(DatabaseCorrupt | NotADatabase | Unknown)
        ),
        None => error.is::<Damaged>() || error.is::<serde_json::Error>(),
    }
}

pub fn get<T: DeserializeOwned>(store: &Connection, key: &str) -> anyhow::Result<Option<T>> {
    let select = "SELECT value FROM state WHERE key = ?1";
    let json: Option<String> = store.query_row(select, [key], |row| row.get(0)).optional()?;
    // Reading JSON from bytes everywhere keeps one copy of each type's parser in the binary.
    Ok(json.map(|json| serde_json::from_slice(json.as_bytes())).transpose()?)
}

pub fn put(store: &Connection, key: &str, json: &str) -> rusqlite::Result<()> {
    let upsert =
        "INSERT INTO state VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
    store.prepare_cached(upsert)?.execute([key, json]).map(drop)
}

pub fn remove(store: &Connection, key: &str) -> rusqlite::Result<()> {
    store.prepare_cached("DELETE FROM state WHERE key = ?1")?.execute([key]).map(drop)
}

pub fn checkpoints<T: DeserializeOwned>(store: &Connection) -> anyhow::Result<Vec<(i64, T)>> {
    let mut select = store.prepare("SELECT id, checkpoint FROM logs")?;
    let rows = select.query_and_then([], |row| {
        Ok((row.get(0)?, serde_json::from_slice(row.get::<_, String>(1)?.as_bytes())?))
    })?;
    rows.collect()
}

/// None deletes it.
pub fn put_checkpoint(
    store: &Connection,
    id: i64,
    checkpoint: Option<&impl Serialize>,
) -> anyhow::Result<()> {
    match checkpoint.map(serde_json::to_string).transpose()? {
        Some(json) => {
            store.prepare_cached("REPLACE INTO logs VALUES (?1, ?2)")?.execute(params![id, json])?
        }
        None => store.prepare_cached("DELETE FROM logs WHERE id = ?1")?.execute([id])?,
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(folder: &Path) -> (Store, Option<Option<u32>>) {
        Store::open(folder, &[&[SCHEMA]], |store| get(store, "n")).unwrap()
    }

    #[test]
    fn a_commit_that_fails_leaves_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, _) = open(folder.path());
        store.commit(true, |store| Ok(put(store, "n", "1")?)).unwrap();
        store
            .commit(false, |store| {
                put(store, "n", "2").map_err(Into::into).and_then(|()| bail!("no"))
            })
            .unwrap_err();
        drop(store);
        assert_eq!(open(folder.path()).1, Some(Some(1)));
    }

    #[test]
    fn a_value_that_cannot_be_read_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path()).0.commit(false, |store| Ok(put(store, "n", "{")?)).unwrap();
        let (mut store, loaded) = open(folder.path());
        assert_eq!(loaded, None);
        assert!(store.take_set_aside().unwrap().path.exists());
    }

    #[test]
    fn migrations_keep_the_data_and_apply_whole_or_not_at_all() {
        let mut connection = Connection::open_in_memory().unwrap();
        let first: &[&str] = &["CREATE TABLE t (a); INSERT INTO t VALUES (7)"];
        let second = "ALTER TABLE t ADD COLUMN b DEFAULT 1";
        migrate(&mut connection, &[first]).unwrap();
        migrate(&mut connection, &[first, &[second, "nonsense"]]).unwrap_err();
        assert_eq!(format_of(&connection).unwrap(), 1);
        migrate(&mut connection, &[first, &[second]]).unwrap();
        let sum = connection.query_row("SELECT a + b FROM t", [], |row| row.get::<_, i64>(0));
        assert_eq!((format_of(&connection).unwrap(), sum.unwrap()), (2, 8));
    }
}
