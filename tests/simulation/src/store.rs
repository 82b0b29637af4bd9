//! Another store, as a simulated process has it: its writes take time, are watched, and can fail.

use std::sync::Arc;

use futures::TryFutureExt;
use korch_core::{Error, ErrorCode, RunId, async_trait};
use korch_journal::store::{
    Appended, Delivered, Handover, Lease, MemoryStore, RunQuery, RunSummary, SharedStore, Store,
    Topic, Watch,
};
use korch_journal::{Path, Pause, Record};
use korch_sqlite::SqliteStore;
use tempfile::TempDir;

use crate::shared::SharedMemory;
use crate::world::{Mishap, World};

/// Where a run is kept, and who carries it out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Memory,
    Sqlite,
    Engine,
}

/// Gives one empty store after another. To empty a SQLite file is quicker than to make one.
#[derive(Default)]
pub struct Stores(Option<(Arc<dyn Store>, TempDir)>);

impl Stores {
    pub fn empty(&mut self, setting: Setting) -> Arc<dyn Store> {
        match setting {
            Setting::Memory => Arc::new(MemoryStore::new()),
            Setting::Engine => Arc::new(SharedMemory::default()),
            Setting::Sqlite => {
                let (store, _) = self.0.get_or_insert_with(|| {
                    let folder = TempDir::new().unwrap();
                    (Arc::new(SqliteStore::open(folder.path().join("runs.db")).unwrap()), folder)
                });
                let runs = at_once(store.list(&RunQuery::default().limit(usize::MAX))).unwrap();
                let ids: Vec<_> = runs.into_iter().map(|run| run.run_id).collect();
                at_once(store.delete(&ids)).unwrap();
                store.clone()
            }
        }
    }
}

/// Waits for a store without letting anything else run, so that SQLite's threads decide no timing.
pub fn at_once<T>(request: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::unconstrained(request))
}

pub fn disk_full() -> Error {
    Error::new(ErrorCode::StoreFailed, "the disk is full")
}

/// The way from a process to the store.
pub trait Access: Clone + Send + Sync + 'static {
    fn kept(&self) -> Arc<dyn Store>;

    fn write<T: Send>(
        &self,
        write: impl Future<Output = Result<T, Error>> + Send,
    ) -> impl Future<Output = Result<T, Error>> + Send;

    /// Reads something that may be out of date by the time that it arrives.
    fn read_slowly<T: Send>(
        &self,
        read: impl Future<Output = T> + Send,
    ) -> impl Future<Output = T> + Send;

    /// Makes any other request.
    fn ask<T: Send>(&self, ask: impl Future<Output = T> + Send) -> impl Future<Output = T> + Send {
        async { at_once(ask) }
    }

    fn watch(&self, run: &str) -> Watch;

    fn note_lease(&self, _lease: &Arc<dyn Lease>) {}

    fn note_delivery(&self, run: &str);
}

impl Access for World {
    fn kept(&self) -> Arc<dyn Store> {
        self.state().store.clone()
    }

    async fn write<T: Send>(
        &self,
        write: impl Future<Output = Result<T, Error>> + Send,
    ) -> Result<T, Error> {
        self.dawdle().await;
        self.before_write();
        let failing = self.take_mishap(|mishap| matches!(mishap, Mishap::WriteFails { .. }));
        if failing == Some(Mishap::WriteFails { lands: false }) {
            return Err(disk_full());
        }
        let written = at_once(write)?;
        {
            let mut state = self.state();
            let (run, known) = (state.judge.run, state.judge.journal.len());
            match at_once(state.store.read(run, known, usize::MAX)) {
                // It was a write to the failed run that this one is to follow.
                Err(error) if error.code == ErrorCode::RunNotFound => {}
                new => state.wrote(&new?),
            }
        }
        self.dawdle().await;
        failing.map_or(Ok(written), |_| Err(disk_full()))
    }

    async fn read_slowly<T: Send>(&self, read: impl Future<Output = T> + Send) -> T {
        let found = at_once(read);
        self.dawdle().await;
        found
    }

    fn watch(&self, run: &str) -> Watch {
        let state = self.state();
        if state.store.file().is_some() {
            state.watchers.watch(run)
        } else {
            state.store.watch(run)
        }
    }

    fn note_delivery(&self, run: &str) {
        self.state().watchers.wake(run);
    }
}

/// The store at the end of an access.
pub struct Through<A>(pub A);

impl<A: Access> Through<A> {
    /// Notes a lease in the moment that it is given, since its process may end before it has it.
    async fn leasing(
        &self,
        request: impl Future<Output = Result<Arc<dyn Lease>, Error>>,
    ) -> Result<Arc<dyn Lease>, Error> {
        request.await.map(|lease| self.watched(lease))
    }

    fn watched(&self, lease: Arc<dyn Lease>) -> Arc<dyn Lease> {
        self.0.note_lease(&lease);
        Arc::new(Watched(self.0.clone(), lease))
    }
}

struct Watched<A>(A, Arc<dyn Lease>);

#[async_trait]
impl<A: Access> Lease for Watched<A> {
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.0.write(self.1.append(records)).await
    }

    async fn append_last(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.0.write(self.1.append_last(records)).await
    }

    async fn release(&self) {
        self.0.ask(self.1.release()).await;
    }
}

#[async_trait]
impl<A: Access> Store for Through<A> {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        self.0.write(self.leasing(self.0.kept().create(run, records))).await
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        self.0.ask(self.leasing(self.0.kept().claim(run))).await
    }

    async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error> {
        self.0.ask(self.0.kept().read(run, skip, limit)).await
    }

    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error> {
        let kept = self.0.kept();
        self.0.write(kept.deliver(run, record).inspect_ok(|()| self.0.note_delivery(run))).await
    }

    async fn inbox(&self, run: &str, skip: usize) -> Result<Vec<Delivered>, Error> {
        self.0.read_slowly(self.0.kept().inbox(run, skip)).await
    }

    fn watch(&self, run: &str) -> Watch {
        self.0.watch(run)
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        self.0.ask(self.0.kept().summary(run)).await
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        self.0.ask(self.0.kept().list(query)).await
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        self.0.ask(self.0.kept().pause(run, pause)).await
    }

    async fn open_pauses(
        &self,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(RunId, Pause)>, Error> {
        self.0.ask(self.0.kept().open_pauses(run, limit)).await
    }

    async fn delete(&self, runs: &[RunId]) -> Result<(), Error> {
        self.0.ask(self.0.kept().delete(runs)).await
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        self.0.kept().shared().map(|_| self as &dyn SharedStore)
    }
}

#[async_trait]
impl<A: Access> SharedStore for Through<A> {
    async fn hand_over(&self, run: &str, handover: &Handover) -> Result<(), Error> {
        self.0.write(self.0.kept().shared().unwrap().hand_over(run, handover)).await
    }

    async fn job(&self, run: &str) -> Result<Option<String>, Error> {
        self.0.ask(self.0.kept().shared().unwrap().job(run)).await
    }

    async fn unannounced(&self, queue: &str) -> Result<Vec<(String, usize)>, Error> {
        self.0.read_slowly(self.0.kept().shared().unwrap().unannounced(queue)).await
    }

    async fn announced(&self, run: &str, ticket: &str, inbox_read: usize) -> Result<(), Error> {
        self.0.ask(self.0.kept().shared().unwrap().announced(run, ticket, inbox_read)).await
    }

    async fn reopen(&self, run: &str, ticket: &str) -> Result<bool, Error> {
        self.0.ask(self.0.kept().shared().unwrap().reopen(run, ticket)).await
    }

    async fn claim_part(
        &self,
        run: &str,
        ticket: &str,
        activation: &Path,
        epoch: i64,
    ) -> Result<Option<(Arc<dyn Lease>, usize)>, Error> {
        let kept = self.0.kept();
        let claim = kept.shared().unwrap().claim_part(run, ticket, activation, epoch);
        Ok(self.0.read_slowly(claim).await?.map(|(lease, inbox)| (self.watched(lease), inbox)))
    }

    async fn excerpt(
        &self,
        run: &str,
        topics: &[Topic],
        skip: usize,
    ) -> Result<Vec<Record>, Error> {
        self.0.read_slowly(self.0.kept().shared().unwrap().excerpt(run, topics, skip)).await
    }

    async fn rest(
        &self,
        run: &str,
        ticket: &str,
        stopped: Record,
        next: Option<(&Handover, usize)>,
    ) -> Result<bool, Error> {
        self.0.write(self.0.kept().shared().unwrap().rest(run, ticket, stopped, next)).await
    }
}
