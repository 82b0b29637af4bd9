//! Connections and transactions. None of them waits for a lock: they fail as
//! [busy](StoreError::is_busy), and their caller tries again.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::FromSql;
use rusqlite::{Connection, MAIN_DB, OpenFlags, OptionalExtension, Params};

use crate::error::{Result, StoreError};

/// Connects for reading and writing. Nothing is read yet.
pub fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    if connection.is_readonly(MAIN_DB)? {
        return Err(StoreError::ReadOnly);
    }
    // SQLite's own back-off grows to 100 ms, which lets busier processes starve a waiting one.
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_prepared_statement_cache_capacity(48);
    Ok(connection)
}

/// Gives a connection to a store its settings.
pub fn configure(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA checkpoint_fullfsync = ON; PRAGMA secure_delete = ON;
         PRAGMA wal_autocheckpoint = 500; PRAGMA journal_size_limit = 4194304;",
    )?)
}

/// Short ways to use cached statements.
pub trait Sql {
    /// Runs a statement, and returns how many rows it changed.
    fn run(&self, sql: &str, values: impl Params) -> Result<usize>;

    /// The first column of a statement's first row.
    fn first<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>>;

    /// Does the work on one state of the file.
    fn read<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T>;

    /// Does all of the work or none, as the file's one writer.
    fn write<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T>;

    /// Moves the whole log into the file, syncs that, and cuts the log to nothing.
    fn empty_log(&self) -> Result<()>;
}

impl Sql for Connection {
    fn run(&self, sql: &str, values: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(values)?)
    }

    fn first<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?)
    }

    fn read<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        transact(self, "BEGIN", work)
    }

    fn write<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        transact(self, "BEGIN IMMEDIATE", work)
    }

    fn empty_log(&self) -> Result<()> {
        match self.first("PRAGMA wal_checkpoint(TRUNCATE)", [])? {
            Some(true) => Err(StoreError::Busy),
            _ => Ok(()),
        }
    }
}

fn transact<T>(
    connection: &Connection,
    begin: &str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    connection.run(begin, [])?;
    let result = work().and_then(|done| connection.run("COMMIT", []).map(|_| done));
    if !connection.is_autocommit() {
        connection.run("ROLLBACK", [])?;
    }
    result
}
