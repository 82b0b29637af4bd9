//! How runs and records stand in rows.

use korch_journal::Status;
use korch_journal::store::{Refusal, RunSummary};
use rusqlite::{Connection, OptionalExtension, Row};
use serde::de::DeserializeOwned;

use crate::claims::Claim;
use crate::error::Result;

/// A run's row, without its summary.
pub struct RunRow {
    pub number: i64,
    /// Its latest claim, unless that was released.
    pub claim: Option<Claim>,
    pub inbox_len: u32,
}

impl RunRow {
    pub fn find(connection: &Connection, run: &str) -> Result<Option<Self>> {
        let sql = "SELECT holder, epoch, number, inbox_len FROM run WHERE id = ?";
        let read = |row: &Row<'_>| {
            Ok(Self { claim: claim(row)?, number: row.get(2)?, inbox_len: row.get(3)? })
        };
        Ok(connection.prepare_cached(sql)?.query_row([run], read).optional()?)
    }

    pub fn get(connection: &Connection, run: &str) -> Result<Self> {
        Ok(Self::find(connection, run)?.ok_or_else(|| Refusal::NotFound.of(run))?)
    }

    /// The summary as it is stored, whoever holds the run.
    pub fn summary(&self, connection: &Connection) -> Result<RunSummary> {
        let mut select = connection.prepare_cached("SELECT summary FROM run WHERE number = ?")?;
        select.query_row([self.number], |row| Ok(decode(row, 0)))?
    }
}

/// The claim in a row's first two columns.
pub fn claim(row: &Row<'_>) -> rusqlite::Result<Option<Claim>> {
    let holder: Option<i64> = row.get(0)?;
    Ok(holder.zip(row.get(1)?).map(|(holder, epoch)| Claim { holder, epoch }))
}

/// The first and the last key that a run's records can have, without the first `skip`.
pub fn record_keys(run: i64, skip: usize) -> [i64; 2] {
    let first = run << 32;
    [first | i64::from(u32::try_from(skip).unwrap_or(u32::MAX)), first | i64::from(u32::MAX)]
}

/// The position in its run of the record with this key.
pub fn position(key: i64) -> usize {
    key as u32 as usize
}

/// What the `status` column holds for a status.
pub fn status_column(status: Status) -> &'static str {
    if status == Status::Interrupted { Status::Running } else { status }.as_str()
}

/// A time or a count as SQLite's integer, which is signed.
pub fn integer(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

pub fn decode<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    Ok(serde_json::from_slice(row.get_ref(column)?.as_bytes().unwrap_or_default())?)
}
