//! The migration from format 1, in its caller's one transaction. Nothing else here knows that format.

use std::time::Duration;

use korch_journal::format1::{self, Upgraded};
use korch_journal::store::RunSummary;
use serde_json::Value;

use crate::batch::Batch;
use crate::column::{count, unescape};
use crate::connection::Connection;
use crate::fault::Fault;
use crate::run::LockedRun;

/// A statement may go through every run.
const DEADLINE: Duration = Duration::from_secs(300);
const RECORDS_PER_READ: i64 = 64;
const BYTES_PER_WRITE: usize = 4 << 20;

/// Puts what is made next to the tables, wherever they are on the search path, and waits for the
/// writes in flight. Those lock the runs first.
const LOCK: &str = "select set_config('search_path', relnamespace::regnamespace::text, true)
        from pg_class where oid = 'korch_format'::regclass;
    set local statement_timeout = 0;
    set local idle_in_transaction_session_timeout = '5min';
    set local lock_timeout = '15s';
    lock table korch_runs, korch_records, korch_pauses, korch_leases";

pub(crate) async fn alter_tables(transaction: &mut Connection) -> Result<(), Fault> {
    transaction.deadline = DEADLINE;
    transaction.execute(LOCK).await.map_err(unmigrated)?;
    // Its driver could no longer record the ends of the calls that it has in flight.
    let sql =
        "select name from korch_runs where holder is not null and korch_is_alive(holder) limit 1";
    if let Some(run) = transaction.execute(sql).await? {
        return Err(unmigrated(Fault::permanent(format!(
            "an earlier korch is driving run {}: let that finish, or stop it",
            unescape(&run)
        ))));
    }
    let steps = [
        include_str!("sql/from_format_1.sql"),
        include_str!("sql/keys.sql"),
        include_str!("sql/files.sql"),
        include_str!("sql/notes.sql"),
        include_str!("sql/access.sql"),
    ];
    for sql in steps {
        transaction.execute(sql).await.map_err(unmigrated)?;
    }
    Ok(())
}

fn unmigrated(mut fault: Fault) -> Fault {
    if let Fault::Transient(error) | Fault::Permanent(error) = &mut fault {
        error.message.insert_str(0, "it has format 1, and was not upgraded: ");
    }
    fault
}

/// Rewrites every run, with one of them in memory at a time.
pub(crate) async fn upgrade_runs(transaction: &mut Connection) -> Result<(), Fault> {
    let sql = "select id, name, records, job from korch_runs where id > $1 order by id limit 1";
    let mut id = i64::MIN;
    while let Some(row) = transaction.query(sql, &[&id]).await?.pop() {
        id = row.try_get("id")?;
        let name = unescape(row.try_get("name")?);
        let records = take_records(transaction, id, &name, count(&row, "records")?).await;
        let upgraded = format1::upgrade(records.map_err(unmigrated)?);
        let mut run = LockedRun::empty(transaction, id, RunSummary::new(name));
        if let Some(job) = row.try_get("job")? {
            let job = upgrade_job(job, &upgraded);
            run.query("update korch_runs set job = $2 where id = $1", &[&job]).await?;
        }
        write_records(&mut run, upgraded).await.map_err(unmigrated)?;
    }
    Ok(())
}

/// A job of Temporal's says how many records its run had at the handover, and that number changes.
fn upgrade_job(text: &str, upgraded: &[Upgraded]) -> String {
    let mut job: Value = serde_json::from_str(text).unwrap_or_default();
    let Some(since) = job.pointer_mut("/ticket/since") else { return text.into() };
    let before = since.as_u64().unwrap_or_default();
    *since = upgraded.partition_point(|record| (record.source as u64) < before).into();
    job.to_string()
}

/// Reads a run's records, and deletes them.
async fn take_records(
    transaction: &mut Connection,
    id: i64,
    name: &str,
    len: usize,
) -> Result<Vec<format1::Record>, Fault> {
    let sql = "with taken as (
            delete from korch_records where run = $1 and position >= $2 and position < $2 + $3
            returning position, body
        ) select body from taken order by position";
    let mut records = Vec::new();
    for from in (0..len as i64).step_by(RECORDS_PER_READ as usize) {
        for row in transaction.query(sql, &[&id, &from, &RECORDS_PER_READ]).await? {
            let record = serde_json::from_str(row.try_get("body")?).map_err(|why| {
                Fault::permanent(format!(
                    "record {} of run {name} is damaged ({why}): delete that run with the earlier korch",
                    records.len()
                ))
            })?;
            records.push(record);
        }
    }
    Ok(records)
}

async fn write_records(run: &mut LockedRun<'_>, upgraded: Vec<Upgraded>) -> Result<(), Fault> {
    let sql = "with emptied as (update korch_runs set records = 0, inbox_len = 0 where id = $1)
        delete from korch_pauses where run = $1 returning id, raised";
    let pauses = run.query(sql, &[]).await?;

    let mut batch = Batch::default();
    for Upgraded { record, is_delivered, .. } in upgraded {
        if batch.bytes() > BYTES_PER_WRITE {
            run.write(&std::mem::take(&mut batch)).await?;
        }
        batch.push(&record, is_delivered)?;
    }
    run.write(&batch).await?;

    // Pauses keep their order among those of other runs.
    let ids: Vec<&str> = pauses.iter().map(|row| row.try_get("id")).collect::<Result<_, _>>()?;
    let places: Vec<i64> =
        pauses.iter().map(|row| row.try_get("raised")).collect::<Result<_, _>>()?;
    let sql = "update korch_pauses p set raised = former.raised
        from unnest($2::text[], $3::bigint[]) as former (id, raised) where run = $1 and p.id = former.id";
    run.query(sql, &[&ids, &places]).await.map(drop)
}
