//! The files that records carry. Each is kept once, for as long as a run has it.

use korch_journal::Record;
use korch_journal::store::{PackedFiles, digests_in, unpack};
use rusqlite::{Connection, Row};
use serde::de::Error as _;

use crate::connection::Sql;
use crate::error::Result;

/// Gives files to a run.
pub fn add(connection: &Connection, run: i64, files: &PackedFiles) -> Result<()> {
    for (digest, data) in files {
        connection.run("INSERT OR IGNORE INTO file VALUES (?, ?)", (digest, data))?;
        connection.run("INSERT OR IGNORE INTO run_file VALUES (?, ?)", (run, digest))?;
    }
    Ok(())
}

/// Takes one file from a run, and erases it unless another has it. False if the run has none.
pub fn remove_one(connection: &Connection, run: i64) -> Result<bool> {
    let sql = "SELECT digest FROM run_file WHERE run = ?";
    let Some(digest) = connection.first::<String>(sql, [run])? else { return Ok(false) };
    connection.run("DELETE FROM run_file WHERE run = ? AND digest = ?", (run, &digest))?;
    let sql = "DELETE FROM file
               WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM run_file WHERE digest = ?1)";
    connection.run(sql, [&digest])?;
    Ok(true)
}

/// The record in a column, with its files.
pub fn record(connection: &Connection, row: &Row<'_>, column: usize) -> Result<Record> {
    let packed = str::from_utf8(row.get_ref(column)?.as_bytes().unwrap_or_default())
        .map_err(serde_json::Error::custom)?;
    let mut files = PackedFiles::new();
    for digest in digests_in(packed) {
        if !files.contains_key(digest)
            && let Some(data) =
                connection.first("SELECT data FROM file WHERE digest = ?", [digest])?
        {
            files.insert(digest.into(), data);
        }
    }
    Ok(unpack(packed, &files)?)
}
