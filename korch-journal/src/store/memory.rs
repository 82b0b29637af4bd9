use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Error, PauseId, RunId, async_trait};
use parking_lot::Mutex;

use super::interface::{Delivered, Store};
use super::lease::{Appended, Lease};
use super::query::RunQuery;
use super::refusal::Refusal;
use super::watch::{Watch, Watchers};
use crate::pause::Pause;
use crate::record::Record;
use crate::state::{IndexChange, RunSummary};

/// A store in this process's memory, for tests and for runs that need not outlive it.
/// Clones share one store.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    tables: Arc<Mutex<Tables>>,
    watchers: Watchers,
}

#[derive(Debug, Default)]
struct Tables {
    /// Orders runs, pauses and epochs alike.
    clock: u64,
    ids: HashMap<RunId, u64>,
    runs: BTreeMap<u64, StoredRun>,
}

#[derive(Debug)]
struct StoredRun {
    summary: RunSummary,
    records: Vec<Record>,
    /// The positions of the records that were delivered.
    inbox: Vec<usize>,
    /// Each pause, and when it was raised unless it has been closed.
    pauses: HashMap<PauseId, (Arc<Pause>, Option<u64>)>,
    followers: BTreeSet<RunId>,
    epoch: Option<u64>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn lease(&self, tables: &mut Tables, run: &str) -> Result<Arc<dyn Lease>, Error> {
        let epoch = tables.tick(1);
        let stored = tables.run(run)?;
        if stored.epoch.is_some() {
            return Err(Refusal::Busy.of(run));
        }
        stored.epoch = Some(epoch);
        Ok(Arc::new(Claim { store: self.clone(), run: run.into(), epoch }))
    }
}

impl Tables {
    /// The first of so many new times.
    fn tick(&mut self, count: usize) -> u64 {
        self.clock += count as u64;
        self.clock - count as u64
    }

    fn run(&mut self, run: &str) -> Result<&mut StoredRun, Error> {
        let stored = self.ids.get(run).and_then(|number| self.runs.get_mut(number));
        stored.ok_or_else(|| Refusal::NotFound.of(run))
    }
}

impl StoredRun {
    fn summary(&self) -> RunSummary {
        self.summary.clone().driven(self.epoch.is_some())
    }

    fn write(&mut self, records: Vec<Record>, time: u64) -> Appended {
        let position = self.records.len();
        for (record, time) in records.into_iter().zip(time..) {
            self.summary.apply(&record);
            let change = IndexChange::of(&record);
            if let Some(pause) = change.opens {
                self.pauses.insert(pause.id.clone(), (pause.clone(), Some(time)));
            }
            if let Some((_, raised)) = change.closes.and_then(|id| self.pauses.get_mut(id)) {
                *raised = None;
            }
            self.records.push(record);
        }
        Appended { position, inbox_len: self.inbox.len() }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        let mut tables = self.tables.lock();
        if tables.ids.contains_key(run) {
            return Err(Refusal::Exists.of(run));
        }
        let mut stored = StoredRun {
            summary: RunSummary::new(run),
            records: Vec::new(),
            inbox: Vec::new(),
            pauses: HashMap::default(),
            followers: BTreeSet::new(),
            epoch: None,
        };
        let time = tables.tick(records.len() + 1);
        stored.write(records, time);
        if let Some(earlier) = &stored.summary.after {
            tables.run(earlier)?.followers.insert(run.into());
        }
        tables.ids.insert(run.into(), time);
        tables.runs.insert(time, stored);
        self.lease(&mut tables, run)
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        self.lease(&mut self.tables.lock(), run)
    }

    async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error> {
        Ok(self.tables.lock().run(run)?.records.iter().skip(skip).take(limit).cloned().collect())
    }

    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error> {
        let mut tables = self.tables.lock();
        let time = tables.tick(1);
        let stored = tables.run(run)?;
        let pause = IndexChange::of(&record).closes.and_then(|id| stored.pauses.get(id));
        stored.summary.admit(&record, pause.map(|(_, raised)| raised.is_some()))?;
        let position = stored.write(vec![record], time).position;
        stored.inbox.push(position);
        self.watchers.wake(run);
        Ok(())
    }

    async fn inbox(&self, run: &str, skip: usize) -> Result<Vec<Delivered>, Error> {
        let mut tables = self.tables.lock();
        let StoredRun { inbox, records, .. } = tables.run(run)?;
        let delivered =
            |&position: &usize| Delivered { position, record: records[position].clone() };
        Ok(inbox.iter().skip(skip).map(delivered).collect())
    }

    fn watch(&self, run: &str) -> Watch {
        self.watchers.watch(run)
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        Ok(self.tables.lock().run(run)?.summary())
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let tables = self.tables.lock();
        let before = match query.before.as_deref() {
            Some(run) => *tables.ids.get(run).ok_or_else(|| Refusal::NotFound.of(run))?,
            None => u64::MAX,
        };
        let newest_first = tables.runs.range(..before).rev().map(|(_, stored)| stored.summary());
        Ok(newest_first.filter(|run| query.matches(run)).take(query.limit).collect())
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        let found = self.tables.lock().run(run)?.pauses.get(pause).map(|(it, _)| Pause::clone(it));
        found.ok_or_else(|| Refusal::NoSuchPause(pause).of(run))
    }

    async fn open_pauses(
        &self,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(RunId, Pause)>, Error> {
        let mut tables = self.tables.lock();
        let runs: Vec<&StoredRun> = match run {
            Some(run) => vec![tables.run(run)?],
            None => tables.runs.values().collect(),
        };
        let mut open = BTreeMap::new();
        for stored in runs.into_iter().filter(|stored| !stored.summary.status.is_final()) {
            for (pause, raised) in stored.pauses.values() {
                open.extend(raised.map(|time| (time, (&stored.summary.run_id, pause))));
            }
        }
        let oldest = open.into_values().take(limit);
        Ok(oldest.map(|(run, pause)| (run.clone(), Pause::clone(pause))).collect())
    }

    async fn delete(&self, run: &str) -> Result<(), Error> {
        let mut tables = self.tables.lock();
        let stored = tables.run(run)?;
        if stored.epoch.is_some() {
            return Err(Refusal::Busy.of(run));
        }
        if let Some(follower) = stored.followers.first() {
            return Err(Refusal::FollowedBy(follower).of(run));
        }
        if let Some(earlier) = stored.summary.after.clone() {
            tables.run(&earlier)?.followers.remove(run);
        }
        if let Some(number) = tables.ids.remove(run) {
            tables.runs.remove(&number);
        }
        Ok(())
    }
}

struct Claim {
    store: MemoryStore,
    run: RunId,
    epoch: u64,
}

impl Claim {
    fn give_up(&self) {
        if let Ok(stored) = self.store.tables.lock().run(&self.run) {
            stored.epoch.take_if(|epoch| *epoch == self.epoch);
        }
    }
}

#[async_trait]
impl Lease for Claim {
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error> {
        let mut tables = self.store.tables.lock();
        let time = tables.tick(records.len());
        let stored = tables.run(&self.run)?;
        if stored.epoch != Some(self.epoch) {
            return Err(Refusal::Busy.of(&self.run));
        }
        Ok(stored.write(records, time))
    }

    async fn release(&self) {
        self.give_up();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.give_up();
    }
}
