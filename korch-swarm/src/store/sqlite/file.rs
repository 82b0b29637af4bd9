//! Making, recognising and connecting to the file.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io};

use korch_core::ErrorCode;
use parking_lot::Mutex;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode as SqlCode, OpenFlags};

use crate::Error;
use crate::journal::FORMAT;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"krch");

/// Why the store did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Refused(#[from] Error),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("it is not a korch store: choose another path")]
    Foreign,
    #[error("it has format {0}, and this korch reads up to {FORMAT}: upgrade korch")]
    Newer(i64),
}

impl Fault {
    fn sql_code(&self) -> Option<SqlCode> {
        match self {
            Self::Sql(error) => error.sqlite_error_code(),
            _ => None,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.sql_code() == Some(SqlCode::DatabaseBusy)
    }

    /// The error, for the store at this path.
    pub fn at(&self, path: &Path) -> Error {
        let what = match (self, self.sql_code()) {
            (Self::Refused(error), _) => return error.clone(),
            (Self::Damaged(_), _) | (_, Some(SqlCode::DatabaseCorrupt)) => {
                "is damaged; restore it from a copy, or move it away to start afresh"
            }
            (_, Some(SqlCode::NotADatabase)) => "is damaged, or is not a korch store",
            (_, Some(SqlCode::DiskFull)) => "has no room; free some disk space, then resume",
            (_, Some(SqlCode::DatabaseBusy)) => "is kept locked by another process",
            (_, Some(SqlCode::SystemIoFailure)) => "failed; the disk may be full or faulty",
            _ => "cannot be used",
        };
        Error::new(ErrorCode::StoreFailed, format!("the store {} {what}: {self}", path.display()))
    }
}

/// For about how many milliseconds to wait while another connection holds a lock.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    None = 0,
    Brief = 1_000,
    Wait = 30_000,
}

/// Waits a little, unless that has been done often enough. SQLite's own back-off grows to 100 ms,
/// which lets busier processes starve a waiting one.
fn nap(tries: i32, most: i32) -> bool {
    (tries < most).then(|| std::thread::sleep(Duration::from_millis(1))).is_some()
}

/// A connection whose patience is set for each transaction.
pub(super) struct Database {
    connection: Connection,
    patience: Arc<AtomicI32>,
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Database {
    pub fn connect(path: &Path) -> Result<Self, Fault> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        connection.set_prepared_statement_cache_capacity(32);
        let patience = Arc::new(AtomicI32::new(Patience::Wait as i32));
        let most = patience.clone();
        connection.busy_handler(Some(move |tries| nap(tries, most.load(Relaxed))))?;
        // Whichever connection closes last makes a checkpoint.
        connection.pragma_update(None, "checkpoint_fullfsync", true)?;
        Ok(Self { connection, patience })
    }

    pub fn with(&self, patience: Patience) -> &Self {
        self.patience.store(patience as i32, Relaxed);
        self
    }

    /// Does the work on one state of the file.
    pub fn read<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.transact("BEGIN", work)
    }

    /// Does all of the work or none, as the file's one writer.
    pub fn write<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.transact("BEGIN IMMEDIATE", work)
    }

    fn transact<T>(
        &self,
        begin: &str,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let execute = |sql| self.prepare_cached(sql)?.execute([]);
        execute(begin)?;
        let outcome = work().and_then(|done| Ok(execute("COMMIT").map(|_| done)?));
        if !self.is_autocommit() {
            execute("ROLLBACK")?;
        }
        outcome
    }
}

/// The path of a file beside the store.
pub(super) fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Opens a file for writing. If it is missing it is made, for its owner alone.
pub(super) fn private_file(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

/// Makes the file if it is missing, and returns its one true path.
fn make(path: &Path) -> io::Result<PathBuf> {
    // Closing any descriptor of a file drops all of this process's POSIX locks on it, so the file
    // must never be opened here once another thread may have connected to it.
    static MAKING: Mutex<()> = Mutex::new(());
    let _alone = MAKING.lock();
    if !path.try_exists()? {
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(path.parent().unwrap_or(path))?;
        private_file(path)?;
    }
    if !path.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    path.canonicalize()
}

/// The true path of a store that is ready for use, and a connection for writing to it.
pub(super) fn open(path: &Path) -> Result<(PathBuf, Database), Fault> {
    let path = make(path)?;
    // SQLite takes a file of one byte for an empty one, and would write over it.
    if path.metadata()?.len() == 1 {
        return Err(Fault::Foreign);
    }
    let has_log = sibling(&path, "-wal").exists();
    let connection = Database::connect(&path)?;
    // Closing would otherwise move the log of somebody else's database into it.
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    let blank = is_blank(&connection)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    // SQLite gives its own files the permissions of this one.
    #[cfg(unix)]
    if blank {
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    use_log(connection.with(Patience::None))?;
    connection.with(Patience::Wait);
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 16777216;",
    )?;
    if blank {
        connection.write(|| {
            if is_blank(&connection)? {
                connection.execute_batch(include_str!("schema.sql"))?;
                connection.pragma_update(None, "application_id", APPLICATION_ID)?;
                connection.pragma_update(None, "user_version", FORMAT)?;
            }
            Ok(())
        })?;
    }
    Ok((path, connection))
}

/// Whether the file has nothing in it yet. It is refused unless it has that, or a store.
fn is_blank(connection: &Connection) -> Result<bool, Fault> {
    let sql = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i32, i64, bool)>::try_from(row))? {
        (0, 0, false) => Ok(true),
        (APPLICATION_ID, format, _) if format > FORMAT.into() => Err(Fault::Newer(format)),
        (APPLICATION_ID, ..) => Ok(false),
        _ => Err(Fault::Foreign),
    }
}

/// Turns the write-ahead log on. SQLite does not wait for another process that does so too.
fn use_log(connection: &Connection) -> Result<(), Fault> {
    let mut tries = 0;
    loop {
        let mode = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0));
        match mode.map_err(Fault::from) {
            Ok::<String, _>(mode) if mode == "wal" => return Ok(()),
            Ok(_) => return Err(io::Error::other("it must be on a local disk").into()),
            Err(fault) if fault.is_busy() && nap(tries, Patience::Wait as i32) => tries += 1,
            Err(fault) => return Err(fault),
        }
    }
}
