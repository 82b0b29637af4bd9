//! What is read from the file.

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;

use super::claims::Claims;
use super::file::Fault;
use crate::journal::{Entry, Record};
use crate::store::{Refusal, RunQuery, RunSummary};
use crate::{Pause, Status};

/// A run's row, without its summary.
pub(super) struct Head {
    pub number: i64,
    pub cancelled: bool,
    /// The holder and the epoch of its latest claim, unless that was released.
    pub claim: Option<(i64, i64)>,
}

impl Head {
    pub fn find(connection: &Connection, run: &str) -> Result<Option<Self>, Fault> {
        let sql = "SELECT holder, epoch, number, status = 'cancelled' FROM runs WHERE id = ?";
        let read = |row: &Row<'_>| {
            Ok(Self { claim: claim(row)?, number: row.get(2)?, cancelled: row.get(3)? })
        };
        Ok(connection.prepare_cached(sql)?.query_row([run], read).optional()?)
    }

    pub fn of(connection: &Connection, run: &str) -> Result<Self, Fault> {
        Ok(Self::find(connection, run)?.ok_or_else(|| Refusal::NotFound.of(run))?)
    }

    /// The first and last key that the run's records or signals can have, without the first `skip`.
    pub fn keys(&self, skip: usize) -> [i64; 2] {
        let first = self.number << 32;
        [first | i64::from(u32::try_from(skip).unwrap_or(u32::MAX)), first | i64::from(u32::MAX)]
    }

    /// The summary as it is stored, whoever holds the run.
    pub fn summary(&self, connection: &Connection) -> Result<RunSummary, Fault> {
        let mut select = connection.prepare_cached("SELECT summary FROM runs WHERE number = ?")?;
        select.query_row([self.number], |row| Ok(decode(row, 0)))?
    }
}

/// What the `status` column holds for a status.
pub(super) fn status_column(status: Status) -> &'static str {
    if status == Status::Interrupted { Status::Running } else { status }.as_str()
}

fn claim(row: &Row<'_>) -> rusqlite::Result<Option<(i64, i64)>> {
    Ok(row.get::<_, Option<i64>>(0)?.zip(row.get(1)?))
}

fn decode<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, Fault> {
    let json = row.get_ref(column)?.as_bytes().unwrap_or_default();
    serde_json::from_slice(json).map_err(|why| Fault::Damaged(format!("a row is garbled: {why}")))
}

fn decode_pause(row: &Row<'_>) -> Result<Pause, Fault> {
    match decode::<Record>(row, 0)?.entry {
        Entry::Paused(pause) => Ok(std::sync::Arc::unwrap_or_clone(pause)),
        _ => Err(Fault::Damaged("a pause has lost its record".into())),
    }
}

/// The records that a statement selects by a range of keys, each with its key.
fn range(connection: &Connection, sql: &str, run: &str, skip: usize) -> Result<Vec<Record>, Fault> {
    let keys = Head::of(connection, run)?.keys(skip);
    let mut select = connection.prepare_cached(sql)?;
    let check = |(row, expected): (Result<(i64, Record), Fault>, i64)| match row? {
        (key, record) if key == expected => Ok(record),
        // Going on without it could repeat a side effect.
        _ => Err(Fault::Damaged(format!("run {run} has lost a record"))),
    };
    let rows = select.query_and_then(keys, |row| Ok((row.get(0)?, decode(row, 1)?)))?;
    rows.zip(keys[0]..=keys[1]).map(check).collect()
}

pub(super) fn records(
    connection: &Connection,
    run: &str,
    skip: usize,
) -> Result<Vec<Record>, Fault> {
    range(
        connection,
        "SELECT key, json FROM records WHERE key BETWEEN ? AND ? ORDER BY key",
        run,
        skip,
    )
}

pub(super) fn signals(
    connection: &Connection,
    run: &str,
    skip: usize,
) -> Result<Vec<Record>, Fault> {
    let sql = "SELECT signals.key, json FROM signals LEFT JOIN records ON records.key = record
               WHERE signals.key BETWEEN ? AND ? ORDER BY signals.key";
    range(connection, sql, run, skip)
}

fn as_driven(
    summary: RunSummary,
    claims: &Claims,
    claim: Option<(i64, i64)>,
) -> Result<RunSummary, Fault> {
    let held = summary.status == Status::Running && claims.is_held(claim)?;
    Ok(summary.driven(held))
}

pub(super) fn summary(
    connection: &Connection,
    claims: &Claims,
    run: &str,
) -> Result<RunSummary, Fault> {
    let head = Head::of(connection, run)?;
    as_driven(head.summary(connection)?, claims, head.claim)
}

pub(super) fn list(
    connection: &Connection,
    claims: &Claims,
    query: &RunQuery,
) -> Result<Vec<RunSummary>, Fault> {
    let before = match &query.before {
        Some(run) => Head::of(connection, run)?.number,
        None => i64::MAX,
    };
    // Two statements, so that the one with a status uses its index.
    let status = if query.status.is_some() { "status = ?2" } else { "?2 IS NULL" };
    let mut select = connection.prepare_cached(&format!(
        "SELECT holder, epoch, summary FROM runs WHERE number < ?1 AND {status} AND
         (?3 IS NULL OR instr(lower(id), ?3) OR instr(lower(summary ->> 'objective'), ?3))
         ORDER BY number DESC"
    ))?;
    let search = query.search.as_deref().map(str::to_ascii_lowercase);
    select
        .query_and_then(params![before, query.status.map(status_column), search], |row| {
            as_driven(decode(row, 2)?, claims, claim(row)?)
        })?
        .filter(|run| run.as_ref().map_or(true, |run| query.matches(run)))
        .take(query.limit)
        .collect()
}

pub(super) fn pause(connection: &Connection, run: &str, pause: &str) -> Result<Pause, Fault> {
    let sql = "SELECT json FROM pauses LEFT JOIN records ON key = record WHERE run = ? AND id = ?";
    let wanted = params![Head::of(connection, run)?.number, pause];
    let found = connection.prepare_cached(sql)?.query_row(wanted, |row| Ok(decode_pause(row)));
    found.optional()?.ok_or_else(|| Refusal::NoSuchPause(pause).of(run))?
}

pub(super) fn open_pauses(
    connection: &Connection,
    limit: usize,
) -> Result<Vec<(String, Pause)>, Fault> {
    let mut select = connection.prepare_cached(
        "SELECT json, runs.id FROM pauses INDEXED BY open_pauses
         LEFT JOIN records ON key = record LEFT JOIN runs ON number = run
         WHERE NOT decided AND NOT ended ORDER BY raised",
    )?;
    select.query_and_then([], |row| Ok((row.get(1)?, decode_pause(row)?)))?.take(limit).collect()
}
