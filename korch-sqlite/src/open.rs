//! Recognising a file, and making it ready for use.

use std::io;
use std::path::Path;

use korch_journal::FORMAT;
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use crate::claims::Claims;
use crate::connection::{Sql, configure, connect};
use crate::database::{Database, with_read_only};
use crate::error::{Result, StoreError};
use crate::file::{LOG, sibling};
use crate::lock_wait::until_unlocked;
use crate::space::Space;
use crate::{format1, reserve};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"krch");

/// What a file that korch can use holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Nothing,
    Format1,
    Current,
}

fn contents(connection: &Connection) -> Result<Contents> {
    let sql = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i32, i64, bool)>::try_from(row))? {
        (0, 0, false) => Ok(Contents::Nothing),
        (APPLICATION_ID, 1, _) => Ok(Contents::Format1),
        (APPLICATION_ID, format, _) if format == i64::from(FORMAT) => Ok(Contents::Current),
        (APPLICATION_ID, format, _) if format > i64::from(FORMAT) => Err(StoreError::Newer(format)),
        _ => Err(StoreError::Foreign),
    }
}

fn create_tables(connection: &Connection) -> Result<()> {
    connection.execute_batch(include_str!("schema.sql"))?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(connection.pragma_update(None, "user_version", FORMAT)?)
}

/// A connection for writing to a store of the present format.
pub fn writable(path: &Path, claims: &Claims) -> Result<Connection> {
    // SQLite takes a file of one byte for an empty one, and would write over it.
    if path.metadata()?.len() == 1 {
        return Err(StoreError::Foreign);
    }
    let open = || {
        let connection = connect(path)?;
        // Closing would otherwise move the log of somebody else's database into it.
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, sibling(path, LOG).exists())?;
        until_unlocked(path, || prepare(&connection, path, claims))?;
        Ok::<_, StoreError>(connection)
    };
    match open() {
        Err(error) if error.is_disk_full() && reserve::release_for_opening(path).is_ok() => open(),
        result => result,
    }
}

fn prepare(connection: &Connection, path: &Path, claims: &Claims) -> Result<()> {
    let found = contents(connection)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    configure(connection)?;
    if found == Contents::Nothing {
        // SQLite gives its own files the permissions of this one.
        #[cfg(unix)]
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        // Records of a kilobyte or two would leave much of a smaller page empty, and each page costs
        // two system calls (`chats_sqlite`).
        connection.execute_batch("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return Err(io::Error::other("it must be on a local disk").into());
    }
    // Read again, which also makes the log if the mode has just changed.
    if contents(connection)? == Contents::Current {
        return Ok(());
    }

    let found = connection.write(|| {
        // Another process may have come first.
        let found = contents(connection)?;
        if found != Contents::Current {
            create_tables(connection)?;
        }
        if found == Contents::Format1 {
            format1::migrate(connection, claims)?;
        }
        Ok(found)
    })?;
    if found == Contents::Format1 {
        let space = Space { connection, store: path };
        // The store is whole without this, and `reclaim` tries again.
        if let Err(error) = until_unlocked(path, || space.rebuild()) {
            tracing::warn!("it was upgraded but not compacted: {}", error.at(path));
        }
    }
    Ok(())
}

/// The tables of a store that this process cannot write to.
pub fn read_only(path: &Path) -> Result<Database> {
    let open = |file: &Connection| {
        let found = contents(file)?;
        if found == Contents::Current {
            return Ok(Database::ReadOnly(path.into()));
        }
        // With no name, it is a temporary file that only this connection can reach.
        let copy = Connection::open("")?;
        copy.write(|| {
            create_tables(&copy)?;
            if found == Contents::Format1 { format1::copy(file, &copy) } else { Ok(()) }
        })?;
        Ok(Database::Copy(copy))
    };
    until_unlocked(path, || with_read_only(path, |file| file.read(|| open(file))))
}
