//! The state after some event, as JSON in rows of bounded size. It is only a cache.

use std::io::{self, BufWriter, Write};

use rusqlite::Connection;

use crate::core::State;

/// Only the release that wrote a snapshot reads it.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Written whole, the state of a long run would pass through the lead's memory several times over.
const ROW_BYTES: usize = 32 << 10;

struct Rows<'a> {
    db: &'a Connection,
    number: i64,
}

pub(super) fn write(db: &Connection, number: i64, state: &State) -> rusqlite::Result<()> {
    db.execute("DELETE FROM snapshot", [])?;
    let mut rows = BufWriter::with_capacity(ROW_BYTES, Rows { db, number });
    let written = serde_json::to_writer(&mut rows, state).map_err(io::Error::from);
    let written = written.and_then(|()| rows.flush());
    // A failure ends the transaction, and no row may follow it.
    drop(rows.into_parts());
    written.map_err(|error| {
        error
            .downcast()
            .unwrap_or_else(|other| rusqlite::Error::ToSqlConversionFailure(other.into()))
    })
}

/// The number of the last event that it holds, and the state. `None` if there is none to be used.
pub(super) fn read(db: &Connection) -> Option<(i64, State)> {
    let sql = "SELECT number, state FROM snapshot WHERE release = ? ORDER BY rowid";
    let mut statement = db.prepare(sql).ok()?;
    let (mut rows, mut number, mut json) = (statement.query([RELEASE]).ok()?, 0, Vec::new());
    while let Some(row) = rows.next().ok()? {
        number = row.get(0).ok()?;
        json.extend_from_slice(row.get_ref(1).ok()?.as_bytes().ok()?);
    }
    Some((number, serde_json::from_str(str::from_utf8(&json).ok()?).ok()?))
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
        let mut state = State::new(serde_json::from_value(run).unwrap(), 0);
        state.notes = vec!["né".repeat(99); 1000];
        write(&db, 7, &state).unwrap();

        let (number, read_back) = read(&db).unwrap();
        assert_eq!((number, read_back.notes), (7, state.notes));
        assert_eq!(db.execute("DELETE FROM snapshot WHERE rowid = 9", []), Ok(1));
        db.execute("DELETE FROM snapshot WHERE rowid > 9", []).unwrap();
        assert!(read(&db).is_none());
    }
}
