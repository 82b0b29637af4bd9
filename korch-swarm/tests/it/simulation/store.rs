//! The world as a store: a `MemoryStore` whose writes take time, are watched, and can fail.

use std::sync::Arc;

use korch_core::{ErrorCode, async_trait};
use korch_swarm::journal::Record;
use korch_swarm::store::{Lease, RunQuery, RunSummary};
use korch_swarm::{Error, MemoryStore, Pause, Store};

use super::world::World;

impl World {
    pub fn kept(&self) -> MemoryStore {
        self.state().store.clone()
    }

    async fn write<T>(
        &self,
        records: &[Record],
        write: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.dawdle().await;
        let failing = {
            let mut state = self.state();
            let number = state.moments.len();
            if state.stop.is_some_and(|(write, _)| write <= number) {
                self.time_to_stop.notify_waiters();
            }
            state.failing.take_if(|(write, _)| *write == number).map(|(_, lands)| lands)
        };
        let failure = || Error::new(ErrorCode::StoreFailed, "the disk is full");
        if failing == Some(false) {
            return Err(failure());
        }
        let written = write.await?;
        self.state().wrote(records);
        self.dawdle().await;
        failing.map_or(Ok(written), |_| Err(failure()))
    }
}

struct Watched(World, Arc<dyn Lease>);

#[async_trait]
impl Lease for Watched {
    async fn append(&self, records: Vec<Record>) -> Result<(), Error> {
        self.0.write(&records, self.1.append(records.clone())).await
    }

    async fn release(&self) {
        self.1.release().await;
    }
}

#[async_trait]
impl Store for World {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        let lease = self.write(&records, self.kept().create(run, records.clone())).await?;
        Ok(Arc::new(Watched(self.clone(), lease)))
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        Ok(Arc::new(Watched(self.clone(), self.kept().claim(run).await?)))
    }

    async fn read(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        self.kept().read(run, skip).await
    }

    async fn signal(&self, run: &str, record: Record) -> Result<(), Error> {
        self.write(std::slice::from_ref(&record), self.kept().signal(run, record.clone())).await
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        self.kept().signals(run, skip).await
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        self.kept().summary(run).await
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        self.kept().list(query).await
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        self.kept().pause(run, pause).await
    }

    async fn open_pauses(&self, limit: usize) -> Result<Vec<(String, Pause)>, Error> {
        self.kept().open_pauses(limit).await
    }

    async fn delete(&self, run: &str) -> Result<(), Error> {
        self.kept().delete(run).await
    }
}
