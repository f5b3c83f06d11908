//! The state after some event, as JSON in rows of bounded size. It is only a cache.

use std::error::Error;
use std::io::{self, BufWriter, Write};

use rusqlite::Connection;

use crate::core::RunState;

/// Only a build of the same source reads a snapshot, since any other may fold events differently.
const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("PLEACH_SOURCE_HASH"));

/// A snapshot is written in rows of this size, so that a long run's is never whole in memory.
const ROW_BYTES: usize = 32 << 10;

struct Rows<'a> {
    db: &'a Connection,
    number: i64,
}

pub(super) fn write(db: &Connection, number: i64, state: &RunState) -> rusqlite::Result<()> {
    db.execute("DELETE FROM snapshot", [])?;
    let mut rows = BufWriter::with_capacity(ROW_BYTES, Rows { db, number });
    let written = serde_json::to_writer(&mut rows, state).map_err(io::Error::from);
    let written = written.and_then(|()| rows.flush());
    // Discard what is still buffered: after a failure, a row written on drop would be outside the transaction.
    drop(rows.into_parts());
    written.map_err(|error| {
        error
            .downcast()
            .unwrap_or_else(|other| rusqlite::Error::ToSqlConversionFailure(other.into()))
    })
}

/// The state, and the number of the last event that it holds. `None` if there is none to be used.
pub(super) fn read(db: &Connection) -> Option<(i64, RunState)> {
    match try_read(db) {
        Ok(snapshot) => snapshot,
        Err(error) => {
            tracing::warn!(%error, "the snapshot is damaged, so all events are folded again");
            None
        }
    }
}

fn try_read(db: &Connection) -> Result<Option<(i64, RunState)>, Box<dyn Error>> {
    let mut statement =
        db.prepare("SELECT number, state FROM snapshot WHERE release = ? ORDER BY rowid")?;
    let mut rows = statement.query([RELEASE])?;
    let mut number = 0;
    let mut json = Vec::new();
    while let Some(row) = rows.next()? {
        number = row.get(0)?;
        json.extend_from_slice(row.get_ref(1)?.as_bytes()?);
    }
    if json.is_empty() {
        return Ok(None);
    }
    Ok(Some((number, serde_json::from_str(str::from_utf8(&json)?)?)))
}

impl Write for Rows<'_> {
    fn write(&mut self, part: &[u8]) -> io::Result<usize> {
        let sql = "INSERT INTO snapshot VALUES (?, ?, ?)";
        self.db.execute(sql, (self.number, RELEASE, part)).map_err(io::Error::other)?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_of_many_rows_is_read_back_whole() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(super::super::SCHEMA).unwrap();
        let run = serde_json::json!({
            "id": "1", "into": "main", "origin": "a".repeat(40), "branch_prefix": "pleach/1/",
        });
        let mut state = RunState::new(serde_json::from_value(run).unwrap(), 0);
        state.notes = vec!["né".repeat(99); 1000];
        write(&db, 7, &state).unwrap();

        let (number, read_back) = read(&db).unwrap();
        assert_eq!((number, read_back.notes), (7, state.notes));
        assert_eq!(db.execute("DELETE FROM snapshot WHERE rowid = 9", []), Ok(1));
        db.execute("DELETE FROM snapshot WHERE rowid > 9", []).unwrap();
        assert!(read(&db).is_none());
    }
}
