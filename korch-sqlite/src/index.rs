//! The indexes of threads, labels and due runs.

use std::cell::RefCell;
use std::collections::BTreeSet;

use korch_journal::store::{DueCursor, DueIndex, IndexKey, highest_in_all};
use rusqlite::{Connection, Params};

use crate::connection::Sql;
use crate::error::{Result, StoreError};
use crate::row::integer;

/// Runs that an index has in the order of their numbers.
pub enum RunsWith {
    Key(IndexKey),
    /// As the `status` column has it.
    Status(&'static str),
    Due(RefCell<DueCursor>),
}

impl RunsWith {
    pub fn due_by(connection: &Connection, time: u64) -> Result<Self> {
        Ok(Self::Due(DueCursor::new(&Times(connection), time)?.into()))
    }
}

struct Times<'a>(&'a Connection);

impl Times<'_> {
    fn numbers(&self, sql: &str, values: impl Params) -> Result<Vec<i64>> {
        let mut select = self.0.prepare_cached(sql)?;
        select.query_and_then(values, |row| Ok(row.get(0)?))?.collect()
    }
}

impl DueIndex for Times<'_> {
    type Error = StoreError;

    fn due(&self, time: u64, limit: usize) -> Result<Vec<i64>> {
        let sql = "SELECT number FROM run INDEXED BY run_by_due_at WHERE due_at <= ? LIMIT ?";
        self.numbers(sql, (integer(time), integer(limit)))
    }

    fn block_before(&self, block: i64) -> Result<Option<i64>> {
        let sql = "SELECT number >> 10 FROM run INDEXED BY run_by_block
            WHERE number >> 10 < ? AND due_at IS NOT NULL ORDER BY number >> 10 DESC LIMIT 1";
        self.0.first(sql, [block])
    }

    fn due_in(&self, block: i64, time: u64) -> Result<Vec<i64>> {
        let sql =
            "SELECT number FROM run INDEXED BY run_by_block WHERE number >> 10 = ? AND due_at <= ?";
        self.numbers(sql, (block, integer(time)))
    }
}

/// The number of the newest run before this one that is in each of the lists.
pub fn newest(connection: &Connection, lists: &[RunsWith], before: i64) -> Result<Option<i64>> {
    highest_in_all(lists, before, |list, before| match list {
        RunsWith::Key(key) => connection.first(
            "SELECT run FROM run_key WHERE key = ? AND run < ? ORDER BY run DESC LIMIT 1",
            (key.0, before),
        ),
        RunsWith::Status(status) => connection.first(
            "SELECT number FROM run INDEXED BY run_by_status
             WHERE status = ? AND number < ? ORDER BY number DESC LIMIT 1",
            (status, before),
        ),
        RunsWith::Due(cursor) => cursor.borrow_mut().seek(&Times(connection), before),
    })
}

/// Has a run found under these keys, and no others.
pub fn set_keys(connection: &Connection, run: i64, keys: &BTreeSet<IndexKey>) -> Result<()> {
    let sql = "SELECT keys FROM run WHERE number = ?";
    let column: Vec<u8> = connection.first(sql, [run])?.unwrap_or_default();
    let former: BTreeSet<_> = column.as_chunks().0.iter().copied().map(IndexKey).collect();
    for key in former.difference(keys) {
        connection.run("DELETE FROM run_key WHERE key = ? AND run = ?", (key.0, run))?;
    }
    add_keys(connection, run, keys.difference(&former))?;
    if former != *keys {
        connection.run("UPDATE run SET keys = ? WHERE number = ?", (IndexKey::pack(keys), run))?;
    }
    Ok(())
}

/// Has a run found under these keys too. Its row must list them.
pub fn add_keys<'a>(
    connection: &Connection,
    run: i64,
    keys: impl IntoIterator<Item = &'a IndexKey>,
) -> Result<()> {
    for key in keys {
        connection.run("INSERT INTO run_key VALUES (?, ?)", (key.0, run))?;
    }
    Ok(())
}
