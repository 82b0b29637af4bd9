//! How a store's tables are reached.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};

use crate::connection::{configure, connect};
use crate::error::{Result, StoreError};
use crate::file::{LOG, LOG_INDEX, OpenFiles, sibling};

pub enum Database {
    /// The file itself. The connection is made at its first use.
    Writable(Arc<OpenFiles>, Option<Connection>),
    /// A file that this process cannot write, though another may.
    ReadOnly(PathBuf),
    /// A private copy, in the present format, of a read-only file in an older one.
    Copy(Connection),
}

impl Database {
    /// The same tables through another connection, if they can change.
    pub fn reconnect(&self) -> Option<Self> {
        match self {
            Self::Writable(files, _) => Some(Self::Writable(files.clone(), None)),
            Self::ReadOnly(path) => Some(Self::ReadOnly(path.clone())),
            Self::Copy(_) => None,
        }
    }

    pub fn with<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match self {
            Self::Writable(files, connection) => {
                files.check_all()?;
                let connection = match connection {
                    Some(connection) => connection,
                    None => {
                        let new = connect(files.path())?;
                        configure(&new)?;
                        connection.insert(new)
                    }
                };
                work(connection)
            }
            Self::ReadOnly(path) => with_read_only(path, work),
            Self::Copy(connection) => work(connection),
        }
    }
}

/// Reads a store without writing to it or making any file beside it.
pub fn with_read_only<T>(path: &Path, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let connect = |options: &str| {
        let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(format!("file:{name}?{options}"), flags)?;
        connection.busy_timeout(Duration::ZERO)?;
        Ok::<_, StoreError>(connection)
    };
    let version = || path.metadata().and_then(|file| Ok((file.len(), file.modified()?)));

    let before = version()?;
    let connection = match [LOG, LOG_INDEX].map(|suffix| sibling(path, suffix).exists()) {
        [true, true] => return work(&connect("")?),
        // A copy of a store that was in use. In this mode SQLite indexes the log in memory.
        [true, false] => {
            let connection = connect(if cfg!(unix) { "vfs=unix-none" } else { "vfs=win32-none" })?;
            connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
            connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            connection
        }
        [false, _] => connect("immutable=1")?,
    };
    // Nobody has the file open, and with no index there is no lock to keep it so.
    let result = work(&connection);
    if version()? == before { result } else { Err(StoreError::Busy) }
}
