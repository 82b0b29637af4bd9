//! The world as a store: another store, whose writes take time, are watched, and can fail.

use std::sync::Arc;

use korch_core::{Error, ErrorCode, RunId, async_trait};
use korch_journal::store::{
    Appended, Delivered, Handover, Lease, RunQuery, RunSummary, SharedStore, Store, Topic, Watch,
};
use korch_journal::{Path, Pause, Record};

use crate::world::{Mishap, World};

/// Waits for a store without letting anything else run, so that SQLite's threads decide no timing.
pub fn at_once<T>(request: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::unconstrained(request))
}

impl World {
    pub fn kept(&self) -> Arc<dyn Store> {
        self.state().store.clone()
    }

    async fn write<T>(&self, write: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.dawdle().await;
        self.before_write();
        let failing = self.take_mishap(|mishap| matches!(mishap, Mishap::WriteFails { .. }));
        let failure = || Error::new(ErrorCode::StoreFailed, "the disk is full");
        if failing == Some(Mishap::WriteFails { lands: false }) {
            return Err(failure());
        }
        let written = at_once(write)?;
        {
            let mut state = self.state();
            let (run, known) = (state.judge.run, state.judge.journal.len());
            let new = at_once(state.store.read(run, known, usize::MAX))?;
            state.wrote(&new);
        }
        self.dawdle().await;
        failing.map_or(Ok(written), |_| Err(failure()))
    }

    /// Reads something that may be out of date by the time that it arrives.
    async fn read_slowly<T>(&self, read: impl Future<Output = T>) -> T {
        let found = at_once(read);
        self.dawdle().await;
        found
    }

    fn watched(&self, lease: Arc<dyn Lease>) -> Arc<dyn Lease> {
        Arc::new(Watched(self.clone(), lease))
    }
}

struct Watched(World, Arc<dyn Lease>);

#[async_trait]
impl Lease for Watched {
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.0.write(self.1.append(records)).await
    }

    async fn release(&self) {
        at_once(self.1.release());
    }
}

#[async_trait]
impl Store for World {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        Ok(self.watched(self.write(self.kept().create(run, records)).await?))
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        Ok(self.watched(at_once(self.kept().claim(run))?))
    }

    async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error> {
        at_once(self.kept().read(run, skip, limit))
    }

    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error> {
        self.write(self.kept().deliver(run, record)).await
    }

    async fn inbox(&self, run: &str, skip: usize) -> Result<Vec<Delivered>, Error> {
        self.read_slowly(self.kept().inbox(run, skip)).await
    }

    fn watch(&self, run: &str) -> Watch {
        self.kept().watch(run)
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        at_once(self.kept().summary(run))
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        at_once(self.kept().list(query))
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        at_once(self.kept().pause(run, pause))
    }

    async fn open_pauses(
        &self,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(RunId, Pause)>, Error> {
        at_once(self.kept().open_pauses(run, limit))
    }

    async fn delete(&self, runs: &[RunId]) -> Result<(), Error> {
        at_once(self.kept().delete(runs))
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        self.kept().shared().map(|_| self as &dyn SharedStore)
    }
}

#[async_trait]
impl SharedStore for World {
    async fn hand_over(&self, run: &str, handover: &Handover) -> Result<(), Error> {
        self.write(self.kept().shared().unwrap().hand_over(run, handover)).await
    }

    async fn job(&self, run: &str) -> Result<Option<String>, Error> {
        at_once(self.kept().shared().unwrap().job(run))
    }

    async fn unannounced(&self, queue: &str) -> Result<Vec<(String, usize)>, Error> {
        self.read_slowly(self.kept().shared().unwrap().unannounced(queue)).await
    }

    async fn announced(&self, run: &str, ticket: &str, inbox_read: usize) -> Result<(), Error> {
        at_once(self.kept().shared().unwrap().announced(run, ticket, inbox_read))
    }

    async fn claim_part(
        &self,
        run: &str,
        ticket: &str,
        activation: &Path,
        epoch: i64,
    ) -> Result<Option<(Arc<dyn Lease>, usize)>, Error> {
        let kept = self.kept();
        let claim = kept.shared().unwrap().claim_part(run, ticket, activation, epoch);
        Ok(self.read_slowly(claim).await?.map(|(lease, inbox)| (self.watched(lease), inbox)))
    }

    async fn excerpt(
        &self,
        run: &str,
        topics: &[Topic],
        skip: usize,
    ) -> Result<Vec<Record>, Error> {
        self.read_slowly(self.kept().shared().unwrap().excerpt(run, topics, skip)).await
    }

    async fn rest(
        &self,
        run: &str,
        ticket: &str,
        stopped: Record,
        next: Option<(&Handover, usize)>,
    ) -> Result<bool, Error> {
        self.write(self.kept().shared().unwrap().rest(run, ticket, stopped, next)).await
    }
}
