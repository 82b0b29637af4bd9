use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use korch_core::{Error, ErrorCode, RunId, async_trait};
use korch_journal::store::{
    Appended, Delivered, Lease, NoteStore, RunQuery, RunSummary, Store, Watch, Watchers,
};
use korch_journal::{Pause, Record};
use rusqlite::Connection;

use crate::change::{self, Batch, Change};
use crate::claims::{Claim, Claims};
use crate::connection::Sql;
use crate::database::Database;
use crate::error::{Result, StoreError};
use crate::file::{self, OpenFiles};
use crate::queue::Queue;
use crate::session::Session;
use crate::space::Space;
use crate::standby::Standby;
use crate::watcher::Watcher;
use crate::writer::{Job, Writer, Written};
use crate::{open, query};

/// A store in one SQLite file on a local disk, which any number of processes can share.
/// Clones share one store.
///
/// Files whose names begin with its own lie beside it. `-reserve` holds the room that deleting
/// needs on a full disk. While the store is in use there are also SQLite's `-wal` and `-shm`, and
/// an empty `-lock-…` for each process that drives runs.
///
/// Opening it, and dropping its last clone, block the calling thread. Nothing else holds it for
/// much over 50 µs at a time.
#[derive(Clone)]
pub struct SqliteStore(Arc<Shared>);

struct Shared {
    path: PathBuf,
    claims: Arc<Claims>,
    watcher: Watcher,
    /// Reads have a connection of their own, so that they never wait for the disk to sync.
    reader: Session,
    /// `None` if the file is read-only.
    writers: Option<Writers>,
}

struct Writers {
    /// Deleting waits for other processes' readers too, and no run is to wait behind that.
    cleaner: Session,
    /// For what belongs to no run.
    aside: Session,
    /// Last, so that the writer finds the other connections closed as it is dropped.
    changes: Queue<Writer>,
}

impl SqliteStore {
    /// Opens the store at this path. A missing file or folder is made, for its owner alone, and a
    /// file of an older format is upgraded. A read-only file is left as it is, and its runs can be
    /// listed, read and exported.
    ///
    /// # Errors
    /// `STORE_FAILED` if the file cannot be opened, is damaged, is not a korch store, has a newer
    /// format, or has an older one and a run that is being driven. Such a file is left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Shared::open(path).map(|shared| Self(shared.into())).map_err(|error| error.at(path))
    }

    /// The file's absolute path, with symbolic links resolved.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    fn writers(&self) -> Result<&Writers, Error> {
        self.0.writers.as_ref().ok_or_else(|| StoreError::ReadOnly.at(self.path()))
    }

    /// Has a change written after all that came before, whether or not the future is awaited.
    fn write(&self, run: RunId, change: Change) -> impl Future<Output = Written> + use<> {
        let job = |caller| Job { run, change, caller: Some(caller) };
        let reply = self.writers().map(|writers| writers.changes.submit(job));
        async { reply?.await }
    }

    /// Takes a run, through the change that is made for a new claim.
    async fn lease(
        &self,
        run: &str,
        change: impl FnOnce(Claim) -> Change,
    ) -> Result<Arc<dyn Lease>, Error> {
        // Made first, so that a caller who gives up waiting leaves no claim behind.
        let lease =
            SqliteLease { store: self.clone(), run: run.into(), claim: self.0.claims.begin() };
        self.write(lease.run.clone(), change(lease.claim)).await?;
        Ok(Arc::new(lease))
    }

    pub(crate) async fn query<T: Send + 'static>(
        &self,
        read: impl Fn(&Connection, &Claims) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let claims = self.0.claims.clone();
        self.0.reader.run(move |connection| connection.read(|| read(connection, &claims))).await
    }

    /// Does one transaction that belongs to no run.
    pub(crate) async fn write_aside(
        &self,
        work: impl Fn(&Connection) -> Result<()> + Send + 'static,
    ) -> Result<(), Error> {
        self.writers()?.aside.run(move |connection| connection.write(|| work(connection))).await
    }

    pub(crate) async fn clean<T: Send + 'static>(
        &self,
        mut work: impl FnMut(&Space<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.0.path.clone();
        self.writers()?
            .cleaner
            .run(move |connection| work(&Space { connection, store: &store }))
            .await
    }
}

impl Shared {
    fn open(path: &Path) -> Result<Self> {
        let path = file::ensure(path)?;
        let claims = Arc::new(Claims::new(&path));
        let (watchers, standby) = (Watchers::default(), Standby::default());
        let (database, writers) = match open::writable(&path, &claims) {
            Ok(connection) => {
                let files = Arc::new(OpenFiles::at(&path)?);
                let writer =
                    Writer::new(connection, files.clone(), claims.clone(), watchers.clone())?;
                let writers = Writers {
                    changes: Queue::new(&path, &standby, writer),
                    cleaner: Session::new(&path, &standby, Database::Writable(files.clone(), None)),
                    aside: Session::new(&path, &standby, Database::Writable(files.clone(), None)),
                };
                (Database::Writable(files, None), Some(writers))
            }
            Err(error) if error.is_read_only() => (open::read_only(&path)?, None),
            Err(error) => return Err(error),
        };
        let watcher = Watcher::new(watchers, database.reconnect());
        let reader = Session::new(&path, &standby, database);
        Ok(Self { path, claims, watcher, reader, writers })
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn file(&self) -> Option<&Path> {
        Some(self.path())
    }

    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        let batch = Batch::new(records)?;
        self.lease(run, |claim| Change::Create(claim, batch)).await
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        self.lease(run, Change::Claim).await
    }

    async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error> {
        let run = run.to_owned();
        self.query(move |connection, _| query::records(connection, &run, skip, limit)).await
    }

    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error> {
        self.write(run.into(), Change::Deliver(Batch::new(vec![record])?)).await.map(drop)
    }

    async fn inbox(&self, run: &str, skip: usize) -> Result<Vec<Delivered>, Error> {
        let run = run.to_owned();
        self.query(move |connection, _| query::inbox(connection, &run, skip)).await
    }

    fn watch(&self, run: &str) -> Watch {
        self.0.watcher.watch(run)
    }

    async fn revision(&self) -> Option<u64> {
        let version = self.query(|connection, _| query::data_version(connection));
        version.await.ok().map(i64::unsigned_abs)
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        let run = run.to_owned();
        self.query(move |connection, claims| query::summary(connection, claims, &run)).await
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let query = query.clone();
        self.query(move |connection, claims| query::list(connection, claims, &query)).await
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        let run = run.to_owned();
        let pause = pause.to_owned();
        self.query(move |connection, _| query::pause(connection, &run, &pause)).await
    }

    async fn open_pauses(
        &self,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(RunId, Pause)>, Error> {
        let run = run.map(str::to_owned);
        self.query(move |connection, _| query::open_pauses(connection, run.as_deref(), limit)).await
    }

    async fn delete(&self, runs: &[RunId]) -> Result<(), Error> {
        let runs = runs.to_vec();
        let claims = self.0.claims.clone();
        // The work is begun again after a wait for a lock.
        let mut is_deleted = false;
        self.clean(move |space| {
            if !is_deleted {
                space.write(|| change::delete(space.connection, &claims, &runs))?;
                is_deleted = true;
            }
            space.erase()
        })
        .await
    }

    fn notes(&self) -> Option<&dyn NoteStore> {
        Some(self)
    }

    async fn reclaim(&self) -> Result<(), Error> {
        self.clean(|space| space.reclaim()).await
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.0.path).finish()
    }
}

struct SqliteLease {
    store: SqliteStore,
    run: RunId,
    claim: Claim,
}

impl SqliteLease {
    async fn write(&self, append: Change) -> Result<Appended, Error> {
        let appended = self.store.write(self.run.clone(), append).await?;
        appended.ok_or_else(|| Error::new(ErrorCode::StoreFailed, "an append got no position"))
    }

    /// Ends the claim for this process at once, and for the others with the write that it starts.
    fn give_up(&self) -> Option<impl Future<Output = Written> + use<>> {
        let was_held = self.store.0.claims.end(self.claim);
        was_held.then(|| self.store.write(self.run.clone(), Change::Release(self.claim)))
    }
}

#[async_trait]
impl Lease for SqliteLease {
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.write(Change::Append(self.claim, Batch::new(records)?)).await
    }

    async fn append_last(&self, records: Vec<Record>) -> Result<Appended, Error> {
        let appended = self.write(Change::AppendLast(self.claim, Batch::new(records)?)).await?;
        self.store.0.claims.end(self.claim);
        Ok(appended)
    }

    async fn release(&self) {
        if let Some(written) = self.give_up() {
            // The writer tries a failed release again.
            _ = written.await;
        }
    }
}

impl Drop for SqliteLease {
    fn drop(&mut self) {
        drop(self.give_up());
    }
}
