//! What is read from the tables.

use korch_core::RunId;
use korch_journal::store::{Delivered, IndexChange, IndexKey, Refusal, RunQuery, RunSummary};
use korch_journal::{Pause, Record};
use rusqlite::{Connection, OptionalExtension, Row};

use crate::claims::{Claim, Claims};
use crate::error::{Result, StoreError};
use crate::index::{self, RunsWith};
use crate::record_files::record;
use crate::row::{self, RunRow, decode, integer, position, record_keys, status_column};

pub fn records(
    connection: &Connection,
    run: &str,
    skip: usize,
    limit: usize,
) -> Result<Vec<Record>> {
    let keys = record_keys(RunRow::get(connection, run)?.number, skip);
    let sql = "SELECT key, json FROM record WHERE key BETWEEN ? AND ? ORDER BY key";
    unbroken(connection, sql, run, keys, limit, |row| record(connection, row, 1))
}

/// Up to `limit` of the rows that a statement selects, as key and JSON, from a range of keys.
/// A gap is an error: going on without a record could repeat a side effect.
pub fn unbroken<T>(
    connection: &Connection,
    sql: &str,
    run: &str,
    keys: [i64; 2],
    limit: usize,
    read: impl Fn(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut select = connection.prepare_cached(sql)?;
    let mut rows = select.query(keys)?;
    let mut values = Vec::new();
    for expected in (keys[0]..=keys[1]).take(limit) {
        let Some(row) = rows.next()? else { break };
        if row.get::<_, i64>(0)? != expected {
            return Err(StoreError::MissingRecord(run.into()));
        }
        values.push(read(row)?);
    }
    Ok(values)
}

pub fn inbox(connection: &Connection, run: &str, skip: usize) -> Result<Vec<Delivered>> {
    let row = RunRow::get(connection, run)?;
    let mut select = connection.prepare_cached(
        "SELECT key, json FROM inbox JOIN record ON key = record
         WHERE run = ? AND ordinal >= ? ORDER BY ordinal",
    )?;
    let read = |row: &Row<'_>| {
        Ok(Delivered { position: position(row.get(0)?), record: record(connection, row, 1)? })
    };
    let inbox =
        select.query_and_then((row.number, integer(skip)), read)?.collect::<Result<Vec<_>>>()?;
    if inbox.len() != (row.inbox_len as usize).saturating_sub(skip) {
        return Err(StoreError::MissingRecord(run.into()));
    }
    Ok(inbox)
}

/// Changes whenever another connection has committed.
pub fn data_version(connection: &Connection) -> Result<i64> {
    Ok(connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
}

fn as_driven(summary: RunSummary, claims: &Claims, claim: Option<Claim>) -> Result<RunSummary> {
    let held = summary.may_be_held() && claims.is_held(claim)?;
    Ok(summary.driven(held))
}

pub fn summary(connection: &Connection, claims: &Claims, run: &str) -> Result<RunSummary> {
    let row = RunRow::get(connection, run)?;
    as_driven(row.summary(connection)?, claims, row.claim)
}

pub fn list(connection: &Connection, claims: &Claims, query: &RunQuery) -> Result<Vec<RunSummary>> {
    let before = match &query.before {
        Some(run) => RunRow::get(connection, run)?.number,
        None => i64::MAX,
    };
    let keys = IndexKey::of_query(query);
    if !keys.is_empty() || query.due_by.is_some() {
        return list_by_indexes(connection, claims, query, keys, before);
    }
    // A statement for each index, since SQLite plans before it sees which values are null.
    let indexed = match query.status {
        Some(_) => "INDEXED BY run_by_status WHERE status = ?2",
        None => "WHERE true",
    };
    let cut = RunSummary::OBJECTIVE_CHARS;
    let mut select = connection.prepare_cached(&format!(
        "SELECT holder, epoch, summary FROM run {indexed} AND number < ?1 AND
         (?3 IS NULL OR instr(lower(id), ?3) OR instr(lower(summary ->> 'objective'), ?3)
          OR length(CAST(summary ->> 'objective' AS BLOB)) >= {cut})
         ORDER BY number DESC"
    ))?;
    let search = query.search.as_deref().map(str::to_ascii_lowercase);
    let values = (before, query.status.map(status_column), search);
    select
        .query_and_then(values, |row| as_driven(decode(row, 2)?, claims, row::claim(row)?))?
        .filter(|run| run.as_ref().map_or(true, |run| query.matches(run)))
        .take(query.limit)
        .collect()
}

fn list_by_indexes(
    connection: &Connection,
    claims: &Claims,
    query: &RunQuery,
    keys: Vec<IndexKey>,
    mut before: i64,
) -> Result<Vec<RunSummary>> {
    let status = query.status.map(status_column).map(RunsWith::Status);
    let due = query.due_by.map(|time| RunsWith::due_by(connection, time)).transpose()?;
    let keys = keys.into_iter().map(RunsWith::Key);
    let lists: Vec<_> = due.into_iter().chain(keys).chain(status).collect();
    let mut select =
        connection.prepare_cached("SELECT holder, epoch, summary FROM run WHERE number = ?")?;
    let mut runs = Vec::new();
    while runs.len() < query.limit
        && let Some(number) = index::newest(connection, &lists, before)?
    {
        let (summary, claim) =
            select.query_row([number], |row| Ok((decode(row, 2), row::claim(row)?)))?;
        let run = as_driven(summary?, claims, claim)?;
        if query.matches(&run) {
            runs.push(run);
        }
        before = number;
    }
    Ok(runs)
}

/// The pause that the record in a row's first column opens.
fn decode_pause(connection: &Connection, row: &Row<'_>, run: &str) -> Result<Pause> {
    let record = record(connection, row, 0)?;
    let pause = IndexChange::of(&record).opens.map(|pause| Pause::clone(pause));
    pause.ok_or_else(|| StoreError::MissingRecord(run.into()))
}

pub fn pause(connection: &Connection, run: &str, pause: &str) -> Result<Pause> {
    let sql = "SELECT json FROM pause LEFT JOIN record ON key = record WHERE run = ? AND id = ?";
    let wanted = (RunRow::get(connection, run)?.number, pause);
    let found = connection
        .prepare_cached(sql)?
        .query_row(wanted, |row| Ok(decode_pause(connection, row, run)));
    found.optional()?.ok_or_else(|| Refusal::NoSuchPause(pause).of(run))?
}

pub fn open_pauses(
    connection: &Connection,
    run: Option<&str>,
    limit: usize,
) -> Result<Vec<(RunId, Pause)>> {
    let number = run.map(|run| RunRow::get(connection, run)).transpose()?.map(|row| row.number);
    let (index, of_run) = match number {
        Some(_) => ("open_pause_by_run", "pause.run = ?"),
        None => ("open_pause", "? IS NULL AND is_asking"),
    };
    let mut select = connection.prepare_cached(&format!(
        "SELECT json, run.id FROM pause INDEXED BY {index}
         CROSS JOIN run ON number = pause.run LEFT JOIN record ON key = record
         WHERE {of_run} AND NOT closed AND NOT run_ended ORDER BY raised"
    ))?;
    let read = |row: &Row<'_>| {
        let run: String = row.get(1)?;
        Ok((run.as_str().into(), decode_pause(connection, row, &run)?))
    };
    select.query_and_then([number], read)?.take(limit).collect()
}
