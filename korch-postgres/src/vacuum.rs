//! Gives the room of deleted runs back.

use std::time::Duration;

use crate::connection::Connection;
use crate::database::{Database, Retry};
use crate::fault::Fault;

const TABLES: &str = "korch_runs, korch_records, korch_pauses, korch_leases, korch_keys, korch_notes, korch_files, korch_run_files";

/// A rewrite locks its table, so it is done only if no more than this has to be copied.
const MAX_REWRITTEN_BYTES: i64 = 256 << 20;
/// About what a record takes besides its body: its row's header and its entries in the indexes.
const ROW_BYTES: i64 = 150;
const PING_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn reclaim(database: &Database) -> Result<(), Fault> {
    let mut session = Connection::open(database.address()).await?;
    // How long a vacuum takes is unknown, so another session shows that the server still answers.
    session.deadline = Duration::MAX;
    let ping = async {
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            database.query(Retry::Briefly, "select", &[]).await?;
        }
    };
    tokio::select! {
        failed = ping => failed,
        done = vacuum(&mut session) => done,
    }
}

async fn vacuum(session: &mut Connection) -> Result<(), Fault> {
    // This frees the room for new runs, but shortens a file only by its empty end.
    session.execute("set statement_timeout = 0").await?;
    session.execute(&format!("vacuum (skip_locked) {TABLES}")).await?;

    let sql = "select from (
            select coalesce(sum(pg_column_size(body) + $1::bigint), 0)
                + (select coalesce(sum(pg_column_size(data)), 0) from korch_files) as bytes from korch_records
        ) as live where bytes <= $2::bigint
            and bytes * 2 < pg_total_relation_size('korch_records') + pg_table_size('korch_files')";
    if session.query(sql, &[&ROW_BYTES, &MAX_REWRITTEN_BYTES]).await?.is_empty() {
        return Ok(());
    }
    // Others wait for the table meanwhile, and must get it before their deadline.
    session.execute("set lock_timeout = '1s'; set statement_timeout = '10s'").await?;
    if let Err(fault) = session.execute(&format!("vacuum full {TABLES}")).await {
        tracing::debug!("the tables were not rewritten: {fault:?}");
    }
    Ok(())
}
