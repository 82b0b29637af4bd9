//! The store in one SQLite file.

mod change;
mod claims;
mod file;
mod query;
mod turns;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use change::{Batch, Change};
use claims::Claims;
use file::{Database, Fault, Patience};
use korch_core::async_trait;
use parking_lot::Mutex;
use rusqlite::Connection;
use turns::Turns;
use writer::Writer;

use super::{Lease, RunQuery, RunSummary, Store};
use crate::journal::Record;
use crate::{Error, Pause};

/// A store in one SQLite file on a local disk, which any number of processes can share.
/// Clones share one store.
///
/// While it is in use, files whose names begin with its own lie beside it: SQLite's `-wal` and
/// `-shm`, and an empty `-lock-…` for each process that drives runs.
#[derive(Clone)]
pub struct SqliteStore(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// Reads have a connection of their own, so that they never wait for the disk to sync.
    reader: Mutex<Option<Database>>,
    scans: Turns,
    writer: Writer,
    claims: Claims,
}

impl SqliteStore {
    /// Opens the store at this path. A missing file or folder is made, for its owner alone.
    ///
    /// # Errors
    /// `STORE_FAILED` if the file cannot be opened, is damaged, is not a korch store or has a newer
    /// format. Such a file is left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let open = || {
            let (path, connection) = file::open(path.as_ref())?;
            let (writer, claims) = (Writer::new(connection, &path)?, Claims::new(&path));
            let (reader, scans) = Default::default();
            Ok(Self(Arc::new(Shared { path, reader, scans, writer, claims })))
        };
        open().map_err(|fault: Fault| fault.at(path.as_ref()))
    }

    /// The file's absolute path, with symbolic links resolved.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Takes a run, through the change that is made for the new claim's epoch.
    async fn lease(
        &self,
        run: &str,
        change: impl FnOnce(i64) -> Change,
    ) -> Result<Arc<dyn Lease>, Error> {
        // Made first, so that a caller who gives up waiting leaves no claim behind.
        let claim = Claim { store: self.0.clone(), run: run.into(), epoch: self.0.claims.begin() };
        self.0.write(claim.run.clone(), change(claim.epoch)).await?;
        Ok(Arc::new(claim))
    }

    /// Reads on a thread that may wait.
    async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection, &Claims) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.0.clone();
        let scan = self.0.scans.take(move || {
            let mut reader = store.reader.lock();
            let connection = match &mut *reader {
                Some(connection) => connection,
                none => none.insert(Database::connect(&store.path)?),
            };
            connection.with(Patience::Wait).read(|| read(connection, &store.claims))
        });
        let outcome = scan.await.unwrap_or_else(|why| Err(std::io::Error::other(why).into()));
        outcome.map_err(|fault| fault.at(self.path()))
    }

    /// Reads a few rows of one run: in place, unless that would mean waiting.
    async fn look_up<T: Send + 'static>(
        &self,
        run: &str,
        read: impl Fn(&Connection, &Claims, &str) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        tokio::task::coop::consume_budget().await;
        let in_place = self.0.reader.try_lock().and_then(|reader| {
            let connection = reader.as_ref()?;
            let read = || read(connection, &self.0.claims, run);
            Some(connection.with(Patience::None).read(read))
        });
        match in_place {
            Some(Err(fault)) if !fault.is_busy() => Err(fault.at(self.path())),
            Some(Ok(found)) => Ok(found),
            _ => {
                let run = run.to_owned();
                self.scan(move |connection, claims| read(connection, claims, &run)).await
            }
        }
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        let batch = Batch::new(records)?;
        self.lease(run, |epoch| Change::Create { epoch, batch }).await
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        self.lease(run, |epoch| Change::Claim { epoch }).await
    }

    async fn read(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        let run = run.to_owned();
        self.scan(move |connection, _| query::records(connection, &run, skip)).await
    }

    async fn signal(&self, run: &str, record: Record) -> Result<(), Error> {
        self.0.write(run.into(), Change::Signal(Batch::new(vec![record])?)).await
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        self.look_up(run, move |connection, _, run| query::signals(connection, run, skip)).await
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        self.look_up(run, query::summary).await
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let query = query.clone();
        self.scan(move |connection, claims| query::list(connection, claims, &query)).await
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        let pause = pause.to_owned();
        self.look_up(run, move |connection, _, run| query::pause(connection, run, &pause)).await
    }

    async fn open_pauses(&self, limit: usize) -> Result<Vec<(String, Pause)>, Error> {
        self.scan(move |connection, _| query::open_pauses(connection, limit)).await
    }

    async fn delete(&self, run: &str) -> Result<(), Error> {
        self.0.write(run.into(), Change::Delete).await
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.0.path).finish()
    }
}

struct Claim {
    store: Arc<Shared>,
    run: Arc<str>,
    epoch: i64,
}

impl Claim {
    /// Ends the claim for this process at once, and for the others with the write that it starts.
    fn give_up(&self) -> Option<writer::Receipt> {
        let held = self.store.claims.end(self.epoch);
        held.then(|| self.store.submit(self.run.clone(), Change::Release { epoch: self.epoch }))
    }
}

#[async_trait]
impl Lease for Claim {
    async fn append(&self, records: Vec<Record>) -> Result<(), Error> {
        let change = Change::Append { epoch: self.epoch, batch: Batch::new(records)? };
        self.store.write(self.run.clone(), change).await
    }

    async fn release(&self) {
        if let Some(receipt) = self.give_up() {
            // The writer tries a failed release again.
            _ = receipt.outcome().await;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.give_up();
    }
}
