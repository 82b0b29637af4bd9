//! What can go wrong, and how it is told.

use std::io;
use std::path::Path;

use korch_core::{Error, ErrorCode};
use korch_journal::FORMAT;
use rusqlite::{ErrorCode as SqlCode, ffi};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why the store did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The store works, and its answer is no.
    #[error(transparent)]
    Refused(#[from] Error),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a row is garbled: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error("run {0} has lost a record")]
    MissingRecord(String),
    #[error("another process is at work on it")]
    Busy,
    #[error("it or its log was deleted, moved or replaced while in use")]
    Gone,
    #[error("it or its folder is read-only, so its runs can only be read")]
    ReadOnly,
    #[error("it is not a korch store: choose another path")]
    Foreign,
    #[error("it has format {0}, and this korch reads up to {FORMAT}: upgrade korch")]
    Newer(i64),
    #[error(
        "it has to be upgraded to format {FORMAT}, and an older korch is driving its run {0}: \
         let that run stop, then try again"
    )]
    DrivenByOlder(String),
    #[error(
        "its run {run} is damaged, so it cannot be upgraded to format {FORMAT}: delete that run \
         with the korch that wrote it ({source})"
    )]
    Unmigratable { run: String, source: Box<Self> },
}

impl StoreError {
    fn sql_code(&self) -> Option<SqlCode> {
        match self {
            Self::Sql(error) => error.sqlite_error_code(),
            _ => None,
        }
    }

    /// Whether another try will do, once another connection has got on.
    pub fn is_busy(&self) -> bool {
        use SqlCode::{DatabaseBusy, FileLockingProtocolFailed};
        matches!(self, Self::Busy)
            || matches!(self.sql_code(), Some(DatabaseBusy | FileLockingProtocolFailed))
    }

    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match self {
            Self::Io(error) => matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge),
            // SQLite reports a spent quota, and no room for its index of the log, as I/O errors.
            Self::Sql(rusqlite::Error::SqliteFailure(error, _)) => matches!(
                error.extended_code.get(),
                ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_SHMSIZE
            ),
            _ => false,
        }
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self, Self::ReadOnly)
            || matches!(self.sql_code(), Some(SqlCode::ReadOnly | SqlCode::CannotOpen))
    }

    /// Whether the rows of one run are at fault, and not the file.
    pub fn is_damaged_run(&self) -> bool {
        matches!(self, Self::Garbled(_) | Self::MissingRecord(_))
    }

    /// The error that callers see, for the store at this path.
    pub fn at(self, path: &Path) -> Error {
        let what = match self.sql_code() {
            code if self.is_damaged_run() || code == Some(SqlCode::DatabaseCorrupt) => {
                "is damaged; restore it from a copy, or move it away to start afresh"
            }
            Some(SqlCode::NotADatabase) => "is damaged, or is not a korch store",
            Some(SqlCode::SystemIoFailure) => "failed; the disk may be full or faulty",
            _ if self.is_disk_full() => "is on a full disk; prune it or free some space",
            _ => "cannot be used",
        };
        match self {
            Self::Refused(error) => error,
            cause => {
                let message = format!("the store {} {what}: {cause}", path.display());
                Error::new(ErrorCode::StoreFailed, message).with_source(cause)
            }
        }
    }
}
