//! A run's journal: its events in SQLite, and a snapshot that saves folding them all.

mod inbox;
mod snapshot;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

pub(crate) use inbox::{Inbox, Input, LockAction, LockRequest};

use crate::core::{Event, Run, RunState};
use crate::{Problem, Result};

/// The format of the events. Each format only adds to the one before, so all earlier ones open as they are.
const VERSION: i64 = 2;

/// A run with many tasks spaces its larger snapshots further apart, to cost the same per event.
const MIN_EVENTS_PER_SNAPSHOT: i64 = 500;

const RECORDS_PER_PAGE: i64 = 256;

const SCHEMA: &str = "
    CREATE TABLE events (number INTEGER PRIMARY KEY, at INTEGER NOT NULL, event TEXT NOT NULL);
    CREATE TABLE snapshot (number INTEGER NOT NULL, release TEXT NOT NULL, state BLOB NOT NULL);";

pub struct Journal {
    db: Connection,
    path: PathBuf,
    state: RunState,
    /// The number of the last event that `state` holds.
    folded: i64,
    /// The number of the last event that the stored snapshot holds.
    snapshotted: i64,
    /// The number of the last event at the time of the last checkpoint.
    checkpointed: i64,
}

/// An event as it was stored. They are numbered from 1.
pub struct Record {
    pub number: i64,
    pub at: u64,
    pub event: Event,
}

/// Milliseconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

impl Journal {
    /// Writes a new journal. It appears whole, with its first events, or not at all.
    pub(crate) fn create(path: &Path, run: Run, first: &[Event]) -> Result<Journal> {
        let draft = path.with_extension("draft");
        let write = || {
            let db = Connection::open(&draft)?;
            db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN")?;
            db.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION}"))?;
            for event in [Event::RunStarted(run)].iter().chain(first) {
                insert(&db, now(), event)?;
            }
            db.execute_batch("COMMIT")?;
            db.close().map_err(|(_, error)| error)
        };
        write().map_err(failed(path))?;
        std::fs::rename(&draft, path).map_err(Problem::at(path))?;
        Journal::open(path)
    }

    /// Reads a journal up to its last event. That needs no lead, and holds none up.
    pub fn open(path: &Path) -> Result<Journal> {
        let (db, version) = connect(path).map_err(failed(path))?;
        require_known(version, path)?;
        // Pages are written once and read at most once, so a large cache would only fill up.
        let settings = "PRAGMA synchronous = NORMAL; PRAGMA cache_size = 64";
        db.execute_batch(settings).map_err(failed(path))?;
        let (folded, state) = starting_point(&db).map_err(failed(path))?;
        let mut journal = Journal {
            db,
            path: path.to_owned(),
            state,
            folded,
            snapshotted: folded,
            checkpointed: 0,
        };
        journal.catch_up(|_, _| {})?;
        Ok(journal)
    }

    pub fn state(&self) -> &RunState {
        &self.state
    }

    pub fn into_state(self) -> RunState {
        self.state
    }

    /// Folds in what other processes have written since, and shows each event to `seen`.
    pub fn catch_up(&mut self, mut seen: impl FnMut(&Event, &RunState)) -> Result<()> {
        let mut fold = || {
            let sql = "SELECT number, at, event FROM events WHERE number > ? ORDER BY number";
            let mut statement = self.db.prepare_cached(sql)?;
            let mut rows = statement.query([self.folded])?;
            while let Some(row) = rows.next()? {
                let event = from_json(row, 2)?;
                self.state.apply(row.get::<_, i64>(1)? as u64, &event);
                self.folded = row.get(0)?;
                seen(&event, &self.state);
            }
            Ok(())
        };
        fold().map_err(failed(&self.path))
    }

    /// Every event after the one with this number, unfolded.
    ///
    /// They are read a page at a time, so a slow reader holds neither much memory nor a
    /// transaction that would keep the lead's log from being recycled.
    pub fn records(&self, mut after: i64) -> impl Iterator<Item = Result<Record>> {
        let mut page = VecDeque::new();
        std::iter::from_fn(move || {
            if page.is_empty() {
                match self.page(after) {
                    Ok(records) => page = records,
                    Err(error) => return Some(Err(failed(&self.path)(error))),
                }
            }
            let record = page.pop_front()?;
            after = record.number;
            Some(Ok(record))
        })
    }

    fn page(&self, after: i64) -> rusqlite::Result<VecDeque<Record>> {
        let sql = "SELECT number, at, event FROM events WHERE number > ? ORDER BY number LIMIT ?";
        let record = |row: &rusqlite::Row| {
            let at = row.get::<_, i64>(1)? as u64;
            Ok(Record { number: row.get(0)?, at, event: from_json(row, 2)? })
        };
        self.db.prepare_cached(sql)?.query_map([after, RECORDS_PER_PAGE], record)?.collect()
    }

    /// Starts a transaction. No other process can write until [`Journal::commit`].
    pub(crate) fn begin(&mut self, seen: impl FnMut(&Event, &RunState)) -> Result<()> {
        self.db.execute_batch("BEGIN IMMEDIATE").map_err(failed(&self.path))?;
        self.catch_up(seen)
    }

    /// Marks an older journal with the current format, before a lead adds events of that format.
    pub(crate) fn upgrade(&mut self) -> Result<()> {
        self.db.pragma_update(None, "user_version", VERSION).map_err(failed(&self.path))
    }

    /// Appends and folds an event. Nothing may act on it before the commit.
    pub(crate) fn record(&mut self, event: &Event) -> Result<()> {
        let at = now();
        self.folded = insert(&self.db, at, event).map_err(failed(&self.path))?;
        self.state.apply(at, event);
        Ok(())
    }

    /// Whether release 0.1.0 was the last to lead this run.
    pub(crate) fn has_first_format(&self) -> Result<bool> {
        let version = self.db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
        Ok(version.map_err(failed(&self.path))? == 1)
    }

    /// Moves what has been committed from SQLite's write-ahead file into the journal itself, and
    /// syncs it. A power cut, or a copy of the repository, can lose that file.
    pub(crate) fn checkpoint(&mut self) {
        if self.checkpointed == self.folded {
            return;
        }
        match self.db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())) {
            Ok(()) => self.checkpointed = self.folded,
            Err(error) => tracing::warn!(%error, "could not checkpoint the journal"),
        }
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        let spacing = MIN_EVENTS_PER_SNAPSHOT.max(self.state.board.tasks().len() as i64 / 2);
        if self.folded - self.snapshotted >= spacing {
            snapshot::write(&self.db, self.folded, &self.state).map_err(failed(&self.path))?;
            self.snapshotted = self.folded;
        }
        self.db.execute_batch("COMMIT").map_err(failed(&self.path))
    }
}

/// Fails for a newer release's journal, but not for a damaged one.
pub(crate) fn refuse_newer(path: &Path) -> Result<()> {
    match connect(path) {
        Ok((_, version)) => require_known(version, path),
        Err(error) => {
            tracing::debug!(%error, "a journal's format can't be read");
            Ok(())
        }
    }
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, i64)> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(Duration::from_secs(30))?;
    let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    // A newer release's journal must stay untouched, and closing would merge its log into it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, version > VERSION)?;
    Ok((db, version))
}

fn require_known(version: i64, path: &Path) -> Result<()> {
    if version > VERSION {
        let cause = format!("{} was written by a newer pleach (format {version})", path.display());
        return Err(Problem::new(cause, "Upgrade pleach to open it."));
    }
    Ok(())
}

/// The snapshot if it can be used, else the state after the first event.
fn starting_point(db: &Connection) -> rusqlite::Result<(i64, RunState)> {
    if let Some(snapshot) = snapshot::read(db) {
        return Ok(snapshot);
    }
    db.query_row("SELECT number, at, event FROM events ORDER BY number LIMIT 1", [], |row| {
        match from_json(row, 2)? {
            Event::RunStarted(run) => {
                Ok((row.get(0)?, RunState::new(run, row.get::<_, i64>(1)? as u64)))
            }
            _ => Err(rusqlite::Error::QueryReturnedNoRows),
        }
    })
}

fn insert(db: &Connection, at: u64, event: &Event) -> rusqlite::Result<i64> {
    db.prepare_cached("INSERT INTO events (at, event) VALUES (?, ?)")?
        .insert((at as i64, to_json(event)?))
}

fn to_json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn from_json<T: serde::de::DeserializeOwned>(
    row: &rusqlite::Row,
    column: usize,
) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })
}

fn failed(path: &Path) -> impl FnOnce(rusqlite::Error) -> Problem {
    move |error| {
        let fix = match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => {
                "Free some disk space, then run `pleach resume`."
            }
            _ => "Each task's work is safe on its branch: see `git branch --list 'pleach*'`.",
        };
        Problem::new(format!("the journal {} failed: {error}", path.display()), fix)
    }
}
