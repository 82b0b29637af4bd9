//! Makes the tables, or brings them to the present format.

use std::time::Duration;

use korch_journal::FORMAT;

use crate::connection::Connection;
use crate::database::{Database, Transaction};
use crate::fault::Fault;
use crate::format1;

const LOCK_INTERVAL: Duration = Duration::from_millis(50);
const FUNCTIONS: &str = concat!(include_str!("sql/functions.sql"), include_str!("sql/groups.sql"));

pub(crate) async fn set_up(database: &Database) -> Result<(), Fault> {
    if format_of(&mut *database.connection().await?).await? == Some(FORMAT) {
        return Ok(());
    }
    let mut transaction = begin_alone(database).await?;
    match format_of(&mut transaction).await? {
        Some(FORMAT) => return Ok(()),
        Some(1) => {
            format1::alter_tables(&mut transaction).await?;
            transaction.execute(FUNCTIONS).await?;
            format1::upgrade_runs(&mut transaction).await?;
        }
        Some(other) => return Err(Fault::permanent(format!("there is no format {other}"))),
        None => {
            transaction.execute(include_str!("sql/tables.sql")).await?;
            transaction.execute(include_str!("sql/keys.sql")).await?;
            transaction.execute(include_str!("sql/files.sql")).await?;
            transaction.execute(include_str!("sql/notes.sql")).await?;
            transaction.execute(FUNCTIONS).await?;
            transaction.execute("insert into korch_format values (0)").await?;
        }
    }
    transaction.query("update korch_format set version = $1", &[&FORMAT.cast_signed()]).await?;
    transaction.commit().await
}

/// The format of the tables, if there are any. A newer one is refused.
async fn format_of(connection: &mut Connection) -> Result<Option<u32>, Fault> {
    let sql = "select from pg_tables
        where schemaname = any (current_schemas(false)) and tablename = 'korch_format'";
    if connection.query(sql, &[]).await?.is_empty() {
        return Ok(None);
    }
    let version = connection.execute("select version from korch_format").await?;
    match version.and_then(|version| version.parse().ok()) {
        Some(found) if found > FORMAT => Err(Fault::permanent(format!(
            "it has format {found}, and this korch reads up to {FORMAT}: upgrade korch"
        ))),
        Some(found) => Ok(Some(found)),
        None => Err(Fault::permanent("the table korch_format is damaged")),
    }
}

/// Begins a transaction once no other process sets the database up. The lock is polled for, since
/// a migration may take longer than the server may be silent.
async fn begin_alone(database: &Database) -> Result<Transaction, Fault> {
    let mut transaction = database.begin().await?;
    let sql = "select where pg_try_advisory_xact_lock(hashtext('korch'), 0)";
    while transaction.query(sql, &[]).await?.is_empty() {
        tokio::time::sleep(LOCK_INTERVAL).await;
    }
    Ok(transaction)
}
