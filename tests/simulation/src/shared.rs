//! A [`SharedStore`] over memory, by the rules that PostgreSQL keeps.

use std::sync::Arc;

use foldhash::HashMap;
use futures::FutureExt;
use korch_core::{Error, RunId, async_trait};
use korch_journal::store::{
    Appended, Delivered, Handover, IndexChange, Lease, MemoryStore, Refusal, RunQuery, RunSummary,
    SharedStore, Store, Topic, Watch,
};
use korch_journal::{Path, Pause, Record, RunEntry, Status};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

#[derive(Clone, Default)]
pub struct SharedMemory {
    memory: MemoryStore,
    runs: Arc<Mutex<HashMap<String, SharedRun>>>,
}

struct SharedRun {
    /// The memory's lease, through which all who share the run write.
    writer: Arc<dyn Lease>,
    /// The topic of each record.
    topics: Vec<Topic>,
    /// The epoch and the number of the lease on each part. A process's claim is on the empty path.
    leases: HashMap<Path, (i64, u64)>,
    leases_given: u64,
    engine: Option<Handover>,
    /// How much of the inbox the engine has heard of, if of the run at all.
    announced: Option<usize>,
}

struct PartLease {
    store: SharedMemory,
    run: String,
    part: Path,
    number: u64,
}

/// A `MemoryStore` never waits.
fn ready<T>(request: impl Future<Output = T>) -> T {
    request.now_or_never().unwrap()
}

impl SharedRun {
    fn append(&mut self, records: Vec<Record>) -> Result<Appended, Error> {
        let is_new = |record: &Record| {
            let topic = Topic::of(record);
            let is_new = !(topic.is_definition() && self.topics.contains(&topic));
            self.topics.extend(is_new.then_some(topic));
            is_new
        };
        let mut records = records;
        records.retain(is_new);
        ready(self.writer.append(records))
    }

    fn is_claimed(&self) -> bool {
        self.leases.contains_key("")
    }

    fn has_ticket(&self, ticket: &str) -> bool {
        self.engine.as_ref().is_some_and(|engine| engine.ticket == ticket)
    }

    fn give(&mut self, engine: Option<&Handover>, announced: Option<usize>) {
        self.leases.clear();
        (self.engine, self.announced) = (engine.cloned(), announced);
    }
}

impl SharedMemory {
    fn run(&self, run: &str) -> Result<MappedMutexGuard<'_, SharedRun>, Error> {
        MutexGuard::try_map(self.runs.lock(), |runs| runs.get_mut(run))
            .map_err(|_| Refusal::NotFound.of(run))
    }

    fn status(&self, run: &str) -> Status {
        ready(self.memory.summary(run)).unwrap().status
    }

    fn inbox_len(&self, run: &str) -> usize {
        ready(self.memory.inbox(run, 0)).unwrap().len()
    }

    fn lease(&self, run: &str, shared: &mut SharedRun, part: Path, epoch: i64) -> Arc<dyn Lease> {
        shared.leases_given += 1;
        let number = shared.leases_given;
        shared.leases.insert(part.clone(), (epoch, number));
        Arc::new(PartLease { store: self.clone(), run: run.into(), part, number })
    }
}

impl PartLease {
    fn held(&self) -> Result<MappedMutexGuard<'_, SharedRun>, Error> {
        let run = self.store.run(&self.run)?;
        let is_held = run.leases.get(&self.part).is_some_and(|(_, number)| *number == self.number);
        if is_held { Ok(run) } else { Err(Refusal::Busy.of(&self.run)) }
    }

    /// The epoch of a task's lease stays, to fence off earlier tries.
    fn give_up(&self) {
        if self.part.is_run()
            && let Ok(mut run) = self.held()
        {
            run.leases.remove(&self.part);
        }
    }
}

#[async_trait]
impl Lease for PartLease {
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.held()?.append(records)
    }

    async fn release(&self) {
        self.give_up();
    }
}

impl Drop for PartLease {
    fn drop(&mut self) {
        self.give_up();
    }
}

#[async_trait]
impl Store for SharedMemory {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        let mut shared = SharedRun {
            topics: records.iter().map(Topic::of).collect(),
            writer: ready(self.memory.create(run, records))?,
            leases: HashMap::default(),
            leases_given: 0,
            engine: None,
            announced: None,
        };
        let lease = self.lease(run, &mut shared, Path::default(), 0);
        self.runs.lock().insert(run.into(), shared);
        Ok(lease)
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        let mut shared = self.run(run)?;
        if shared.is_claimed() || (shared.engine.is_some() && self.status(run) == Status::Running) {
            return Err(Refusal::Busy.of(run));
        }
        shared.give(None, None);
        Ok(self.lease(run, &mut shared, Path::default(), 0))
    }

    async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error> {
        self.memory.read(run, skip, limit).await
    }

    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error> {
        let mut shared = self.run(run)?;
        let (topic, is_news) = (Topic::of(&record), IndexChange::of(&record).is_news);
        ready(self.memory.deliver(run, record))?;
        shared.topics.push(topic);
        match self.status(run) {
            Status::Paused if is_news && shared.engine.is_some() => {
                shared.append(vec![Record::of_run(RunEntry::Opened(None))])?;
            }
            Status::Cancelled => shared.engine = None,
            _ => {}
        }
        Ok(())
    }

    async fn inbox(&self, run: &str, skip: usize) -> Result<Vec<Delivered>, Error> {
        self.memory.inbox(run, skip).await
    }

    fn watch(&self, run: &str) -> Watch {
        self.memory.watch(run)
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        let shared = self.run(run)?;
        Ok(ready(self.memory.summary(run))?.driven(shared.is_claimed() || shared.engine.is_some()))
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let mut any_status = query.clone().limit(usize::MAX);
        any_status.status = None;
        let all = ready(self.memory.list(&any_status))?.into_iter();
        let all = all.map(|run| ready(self.summary(&run.run_id)).unwrap());
        Ok(all.filter(|run| query.matches(run)).take(query.limit).collect())
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        self.memory.pause(run, pause).await
    }

    async fn open_pauses(
        &self,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(RunId, Pause)>, Error> {
        self.memory.open_pauses(run, limit).await
    }

    async fn delete(&self, _runs: &[RunId]) -> Result<(), Error> {
        Err(Error::invalid("each simulated run has a new store, so none is deleted"))
    }

    fn shared(&self) -> Option<&dyn SharedStore> {
        Some(self)
    }
}

#[async_trait]
impl SharedStore for SharedMemory {
    async fn hand_over(&self, run: &str, handover: &Handover) -> Result<(), Error> {
        let mut shared = self.run(run)?;
        if !shared.is_claimed() {
            return Err(Refusal::Busy.of(run));
        }
        shared.give(Some(handover).filter(|_| !self.status(run).is_final()), None);
        Ok(())
    }

    async fn job(&self, run: &str) -> Result<Option<String>, Error> {
        Ok(self.run(run)?.engine.as_ref().map(|engine| engine.job.clone()))
    }

    async fn unannounced(&self, queue: &str) -> Result<Vec<(String, usize)>, Error> {
        let unannounced = |(run, shared): (&String, &SharedRun)| {
            let engine = shared.engine.as_ref().filter(|engine| engine.queue == queue)?;
            let inbox_len = self.inbox_len(run);
            (self.status(run) == Status::Running && shared.announced < Some(inbox_len))
                .then(|| (engine.job.clone(), inbox_len))
        };
        Ok(self.runs.lock().iter().filter_map(unannounced).collect())
    }

    async fn announced(&self, run: &str, ticket: &str, inbox_read: usize) -> Result<(), Error> {
        let mut shared = self.run(run)?;
        if shared.has_ticket(ticket) {
            shared.announced = shared.announced.max(Some(inbox_read));
        }
        Ok(())
    }

    async fn reopen(&self, run: &str, ticket: &str) -> Result<bool, Error> {
        let mut shared = self.run(run)?;
        if shared.has_ticket(ticket) && self.status(run) == Status::Paused {
            shared.append(vec![Record::of_run(RunEntry::Opened(None))])?;
        }
        Ok(shared.has_ticket(ticket))
    }

    async fn claim_part(
        &self,
        run: &str,
        ticket: &str,
        activation: &Path,
        epoch: i64,
    ) -> Result<Option<(Arc<dyn Lease>, usize)>, Error> {
        let mut shared = self.run(run)?;
        if !shared.has_ticket(ticket) {
            return Ok(None);
        }
        if shared.leases.get(activation).is_some_and(|(later, _)| *later >= epoch) {
            return Err(Refusal::Busy.of(run));
        }
        Ok(Some((self.lease(run, &mut shared, activation.clone(), epoch), self.inbox_len(run))))
    }

    async fn excerpt(
        &self,
        run: &str,
        topics: &[Topic],
        skip: usize,
    ) -> Result<Vec<Record>, Error> {
        let shared = self.run(run)?;
        let wanted = shared.topics.iter().enumerate().skip(skip).filter(|it| topics.contains(it.1));
        Ok(wanted.flat_map(|(at, _)| ready(self.memory.read(run, at, 1)).unwrap()).collect())
    }

    async fn rest(
        &self,
        run: &str,
        ticket: &str,
        stopped: Record,
        next: Option<(&Handover, usize)>,
    ) -> Result<bool, Error> {
        let mut shared = self.run(run)?;
        let inbox_len = self.inbox_len(run);
        if !shared.has_ticket(ticket) {
            return Ok(true);
        }
        if next.is_some_and(|(_, inbox_read)| inbox_read < inbox_len) {
            return Ok(false);
        }
        shared.append(vec![stopped])?;
        shared.give(next.map(|(handover, _)| handover), Some(inbox_len));
        Ok(true)
    }
}
