//! The migration from format 1. Nothing else here knows its tables.

use korch_journal::format1::upgrade;
use rusqlite::Connection;

use crate::change::{Batch, RunTables};
use crate::claims::Claims;
use crate::connection::Sql;
use crate::error::{Result, StoreError};
use crate::query::unbroken;
use crate::row::{RunRow, decode, record_keys};

/// Moves every run to the tables of the present format, which the file has already, and drops the
/// old ones. The caller has it all in one transaction.
///
/// It is refused while a run is being driven. Its driver could not record the end of a call in
/// flight, and another could start on the run beside it.
pub fn migrate(connection: &Connection, claims: &Claims) -> Result<()> {
    let mut held = connection.prepare("SELECT id, holder FROM runs WHERE holder IS NOT NULL")?;
    for row in held.query_map([], |row| <(String, i64)>::try_from(row))? {
        let (run, holder) = row?;
        if claims.is_alive(holder)? {
            return Err(StoreError::DrivenByOlder(run));
        }
    }
    // Each run's pages are free for the next, so the file grows little.
    let sql = "DELETE FROM records WHERE key BETWEEN ? AND ?";
    copy_runs(connection, connection, |run| connection.run(sql, record_keys(run, 0)).map(drop))?;
    Ok(connection.execute_batch(
        "INSERT INTO holder SELECT holder FROM holders;
         DROP TABLE runs; DROP TABLE records; DROP TABLE signals;
         DROP TABLE pauses; DROP TABLE holders;",
    )?)
}

/// Writes every run of `old` to `new`, with its claim, so that one that is driven is listed so.
pub fn copy(old: &Connection, new: &Connection) -> Result<()> {
    copy_runs(old, new, |_| Ok(()))?;
    let mut held = old.prepare("SELECT holder, epoch, id FROM runs WHERE holder IS NOT NULL")?;
    for claim in held.query_map([], |row| <(i64, i64, String)>::try_from(row))? {
        new.run("UPDATE run SET holder = ?, epoch = ? WHERE id = ?", claim?)?;
    }
    Ok(())
}

/// Holds one run in memory at a time, and calls `copied` with the old number of each.
fn copy_runs(old: &Connection, new: &Connection, copied: impl Fn(i64) -> Result<()>) -> Result<()> {
    let mut runs = old.prepare("SELECT number, id FROM runs ORDER BY number")?;
    for row in runs.query_map([], |row| <(i64, String)>::try_from(row))? {
        let (number, run) = row?;
        copy_run(old, number, &RunTables { connection: new, id: &run }).map_err(
            |error| match error.is_damaged_run() || matches!(error, StoreError::Refused(_)) {
                true => StoreError::Unmigratable { run, source: error.into() },
                false => error,
            },
        )?;
        copied(number)?;
    }

    // The pauses now stand run by run. Each goes to the end, in the order in which they were raised.
    let mut pauses = old.prepare(
        "SELECT runs.id, pauses.id FROM pauses CROSS JOIN runs ON number = run ORDER BY raised",
    )?;
    for row in pauses.query_map([], |row| <(String, String)>::try_from(row))? {
        let (run, pause) = row?;
        new.run(
            "UPDATE pause SET raised = (SELECT max(raised) + 1 FROM pause) WHERE run = ? AND id = ?",
            (RunRow::get(new, &run)?.number, pause),
        )?;
    }
    Ok(())
}

fn copy_run(old: &Connection, number: i64, new: &RunTables<'_>) -> Result<()> {
    let sql = "SELECT key, json FROM records WHERE key BETWEEN ? AND ? ORDER BY key";
    let keys = record_keys(number, 0);
    let upgraded = upgrade(unbroken(old, sql, new.id, keys, usize::MAX, |row| decode(row, 1))?);
    let (records, is_delivered): (Vec<_>, Vec<_>) =
        upgraded.into_iter().map(|it| (it.record, it.is_delivered)).unzip();
    let mut row = new.create(&Batch::new(records)?, None)?;
    for position in (0..is_delivered.len()).filter(|position| is_delivered[*position]) {
        new.add_to_inbox(&mut row, position)?;
    }
    Ok(())
}
