//! The index of threads and labels.

use std::collections::BTreeSet;

use korch_journal::store::{IndexKey, highest_in_all};
use rusqlite::Connection;

use crate::connection::Sql;
use crate::error::Result;

/// Runs that an index has in the order of their numbers.
pub enum RunsWith {
    Key(IndexKey),
    /// As the `status` column has it.
    Status(&'static str),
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
    for key in keys.difference(&former) {
        connection.run("INSERT INTO run_key VALUES (?, ?)", (key.0, run))?;
    }
    if former != *keys {
        let column: Vec<u8> = keys.iter().flat_map(|key| key.0).collect();
        connection.run("UPDATE run SET keys = ? WHERE number = ?", (column, run))?;
    }
    Ok(())
}
