//! The files that records carry. Each is kept once, for as long as a run has it.

use std::collections::BTreeMap;

use korch_journal::Record;
use korch_journal::store::{PackedFiles, digests_in, unpack};
use tokio_postgres::Row;

use crate::connection::Connection;
use crate::database::{Database, Retry};
use crate::fault::Fault;

/// The record in each row's `body`, with its files.
pub(crate) async fn records(
    database: &Database,
    retry: Retry,
    rows: &[Row],
) -> Result<Vec<Record>, Fault> {
    let mut files = PackedFiles::new();
    let mut records = Vec::with_capacity(rows.len());
    for row in rows {
        let packed: &str = row.try_get("body")?;
        let digests: Vec<_> = digests_in(packed).collect();
        for digest in digests {
            let sql = "select data from korch_files where digest = $1";
            if !files.contains_key(digest)
                && let Some(file) = database.query(retry, sql, &[&digest]).await?.first()
            {
                files.insert(digest.into(), file.try_get("data")?);
            }
        }
        records.push(unpack(packed, &files)?);
    }
    Ok(records)
}

/// For each file, how many runs have given it up.
#[derive(Default)]
pub(crate) struct Released(BTreeMap<String, i64>);

impl Released {
    /// Takes their files from the runs of these rows.
    pub async fn add(&mut self, transaction: &mut Connection, runs: &[i64]) -> Result<(), Fault> {
        let sql = "delete from korch_run_files where run = any ($1) returning digest";
        for row in transaction.query(sql, &[&runs]).await? {
            *self.0.entry(row.try_get("digest")?).or_default() += 1;
        }
        Ok(())
    }

    /// Deletes those that no run has now. Like a writer, it locks them in the order of their digests.
    pub async fn delete_unused(self, transaction: &mut Connection) -> Result<(), Fault> {
        for (digest, runs) in self.0 {
            let sql = "update korch_files set runs = runs - $2 where digest = $1";
            transaction.query(sql, &[&digest, &runs]).await?;
            let sql = "delete from korch_files where digest = $1 and runs = 0";
            transaction.query(sql, &[&digest]).await?;
        }
        Ok(())
    }
}
