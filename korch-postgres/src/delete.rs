//! Deleting runs, in portions of which the server does each in good time.

use std::collections::BTreeMap;

use foldhash::HashSet;
use korch_core::RunId;
use korch_journal::store::Refusal;

use crate::column::{escape, unescape};
use crate::connection::Connection;
use crate::fault::Fault;
use crate::files::Released;

const RUNS_PER_STATEMENT: usize = 1000;
const RECORDS_PER_STATEMENT: i64 = 1000;

/// The runs to delete, by the ids of their rows.
type Locked = BTreeMap<i64, LockedRow>;

struct LockedRow {
    name: String,
    records: i64,
}

pub(crate) async fn runs(transaction: &mut Connection, runs: &[RunId]) -> Result<(), Fault> {
    let locked = lock(transaction, runs).await?;
    check_followers(transaction, &locked).await?;

    let mut portion = Vec::new();
    let mut records = 0;
    let mut files = Released::default();
    // Newest first, so that a run goes no later than the one that it follows.
    for (&id, row) in locked.iter().rev() {
        records += trim(transaction, id, row.records).await?;
        portion.push(id);
        if records >= RECORDS_PER_STATEMENT || portion.len() == RUNS_PER_STATEMENT {
            remove(transaction, &std::mem::take(&mut portion), &mut files).await?;
            records = 0;
        }
    }
    remove(transaction, &portion, &mut files).await?;
    // Last, since other runs wait for the rows of these files until the commit.
    files.delete_unused(transaction).await
}

/// Locks the runs' rows, if all are there and none is driven.
async fn lock(transaction: &mut Connection, runs: &[RunId]) -> Result<Locked, Fault> {
    let sql = "select id, name, records,
            korch_is_alive(holder) or (ticket is not null and status = 'running') as is_driven
        from korch_runs where name = any ($1) order by id desc for no key update";
    let mut locked = Locked::new();
    for portion in runs.chunks(RUNS_PER_STATEMENT) {
        let names: Vec<_> = portion.iter().map(|run| escape(run)).collect();
        for row in transaction.query(sql, &[&names]).await? {
            let name = unescape(row.try_get("name")?);
            if row.try_get("is_driven")? {
                return Err(Refusal::Busy.of(&name).into());
            }
            locked.insert(row.try_get("id")?, LockedRow { name, records: row.try_get("records")? });
        }
    }
    let found: HashSet<&str> = locked.values().map(|row| row.name.as_str()).collect();
    if let Some(missing) = runs.iter().find(|run| !found.contains(run.as_str())) {
        return Err(Refusal::NotFound.of(missing).into());
    }
    Ok(locked)
}

async fn check_followers(transaction: &mut Connection, locked: &Locked) -> Result<(), Fault> {
    let sql = "select id, name, follows from korch_runs where follows = any ($1) order by name";
    let ids: Vec<i64> = locked.keys().copied().collect();
    for portion in ids.chunks(RUNS_PER_STATEMENT) {
        for follower in transaction.query(sql, &[&portion]).await? {
            if !locked.contains_key(&follower.try_get("id")?)
                && let Some(followed) = locked.get(&follower.try_get("follows")?)
            {
                let name = unescape(follower.try_get("name")?);
                return Err(Refusal::FollowedBy(&name).of(&followed.name).into());
            }
        }
    }
    Ok(())
}

/// Deletes a long run's records until a portion is left, and returns how many that is.
async fn trim(transaction: &mut Connection, id: i64, mut records: i64) -> Result<i64, Fault> {
    while records > RECORDS_PER_STATEMENT {
        records -= RECORDS_PER_STATEMENT;
        let sql = "delete from korch_records where run = $1 and position >= $2";
        transaction.query(sql, &[&id, &records]).await?;
    }
    Ok(records)
}

async fn remove(
    transaction: &mut Connection,
    ids: &[i64],
    files: &mut Released,
) -> Result<(), Fault> {
    files.add(transaction, ids).await?;
    let sql = "with gone as (delete from korch_runs where id = any ($1) returning id, keys),
            records as (delete from korch_records where run = any ($1))
        select korch_change_keys(id, keys, '{}') from gone";
    transaction.query(sql, &[&ids]).await.map(drop)
}
