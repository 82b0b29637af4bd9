use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::async_trait;
use parking_lot::Mutex;

use super::{Lease, Refusal, RunQuery, RunSummary, Store};
use crate::journal::{Entry, Record};
use crate::{Error, Pause, Status};

/// A store in this process's memory, for tests and for runs that need not outlive it.
/// Clones share one store.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Shelf>>);

#[derive(Debug, Default)]
struct Shelf {
    /// Orders runs, pauses and epochs alike.
    clock: u64,
    ids: HashMap<String, u64>,
    runs: BTreeMap<u64, Kept>,
}

#[derive(Debug)]
struct Kept {
    summary: RunSummary,
    records: Vec<Record>,
    signals: Vec<Record>,
    /// Each pause, and when it was raised unless it has been decided.
    pauses: HashMap<String, (Arc<Pause>, Option<u64>)>,
    followers: BTreeSet<String>,
    epoch: Option<u64>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn lease(&self, shelf: &mut Shelf, run: &str) -> Result<Arc<dyn Lease>, Error> {
        shelf.clock += 1;
        let epoch = shelf.clock;
        match &mut shelf.run(run)?.epoch {
            Some(_) => Err(Refusal::Busy.of(run)),
            free => Ok(Arc::new(Claim {
                store: self.clone(),
                run: run.into(),
                epoch: *free.insert(epoch),
            })),
        }
    }
}

impl Shelf {
    fn run(&mut self, run: &str) -> Result<&mut Kept, Error> {
        let kept = self.ids.get(run).and_then(|number| self.runs.get_mut(number));
        kept.ok_or_else(|| Refusal::NotFound.of(run))
    }

    fn write(&mut self, run: &str, records: Vec<Record>) -> Result<(), Error> {
        let first = self.clock;
        self.clock += records.len() as u64;
        let kept = self.run(run)?;
        for (record, clock) in records.into_iter().zip(first..) {
            kept.summary.apply(&record);
            match &record.entry {
                Entry::Paused(pause) => {
                    _ = kept.pauses.insert(pause.id.clone(), (pause.clone(), Some(clock)))
                }
                Entry::Decided { pause, .. } => {
                    kept.pauses.entry(pause.clone()).and_modify(|(_, open)| *open = None);
                    kept.signals.push(record.clone());
                }
                Entry::Cancelled => kept.signals.push(record.clone()),
                _ => {}
            }
            kept.records.push(record);
        }
        Ok(())
    }
}

impl Kept {
    fn summary(&self) -> RunSummary {
        self.summary.clone().driven(self.epoch.is_some())
    }

    fn pause(&self, id: &str) -> Result<&(Arc<Pause>, Option<u64>), Error> {
        self.pauses.get(id).ok_or_else(|| Refusal::NoSuchPause(id).of(&self.summary.run_id))
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error> {
        let mut shelf = self.0.lock();
        if shelf.ids.contains_key(run) {
            return Err(Refusal::Exists.of(run));
        }
        if let Some(Entry::Created(origin)) = records.first().map(|record| &record.entry)
            && let Some(earlier) = &origin.after
        {
            shelf.run(earlier)?.followers.insert(run.into());
        }
        let kept = Kept {
            summary: RunSummary::new(run),
            records: Vec::new(),
            signals: Vec::new(),
            pauses: HashMap::default(),
            followers: BTreeSet::new(),
            epoch: None,
        };
        let number = shelf.clock;
        shelf.ids.insert(run.into(), number);
        shelf.runs.insert(number, kept);
        shelf.write(run, records)?;
        self.lease(&mut shelf, run)
    }

    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error> {
        self.lease(&mut self.0.lock(), run)
    }

    async fn read(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        Ok(self.0.lock().run(run)?.records.get(skip..).unwrap_or_default().to_vec())
    }

    async fn signal(&self, run: &str, record: Record) -> Result<(), Error> {
        let mut shelf = self.0.lock();
        let kept = shelf.run(run)?;
        if let Entry::Decided { pause, .. } = &record.entry
            && kept.pause(pause)?.1.is_none()
        {
            return Err(Refusal::AlreadyDecided(pause).of(run));
        }
        kept.summary.admit_signal()?;
        shelf.write(run, vec![record])
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error> {
        Ok(self.0.lock().run(run)?.signals.get(skip..).unwrap_or_default().to_vec())
    }

    async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        Ok(self.0.lock().run(run)?.summary())
    }

    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        let shelf = self.0.lock();
        let before = match &query.before {
            Some(run) => *shelf.ids.get(run).ok_or_else(|| Refusal::NotFound.of(run))?,
            None => u64::MAX,
        };
        let newest_first = shelf.runs.range(..before).rev().map(|(_, kept)| kept.summary());
        Ok(newest_first.filter(|run| query.matches(run)).take(query.limit).collect())
    }

    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error> {
        Ok(Pause::clone(&self.0.lock().run(run)?.pause(pause)?.0))
    }

    async fn open_pauses(&self, limit: usize) -> Result<Vec<(String, Pause)>, Error> {
        let shelf = self.0.lock();
        let mut open = BTreeMap::new();
        for kept in shelf.runs.values().filter(|kept| !kept.summary.status.is_final()) {
            let run = &kept.summary.run_id;
            open.extend(
                kept.pauses.values().filter_map(|(pause, raised)| Some(((*raised)?, (run, pause)))),
            );
        }
        Ok(open
            .into_values()
            .take(limit)
            .map(|(run, pause)| (run.clone(), Pause::clone(pause)))
            .collect())
    }

    async fn delete(&self, run: &str) -> Result<(), Error> {
        let mut shelf = self.0.lock();
        let kept = shelf.run(run)?;
        if kept.epoch.is_some() {
            return Err(Refusal::Busy.of(run));
        }
        if let Some(follower) = kept.followers.first() {
            return Err(Refusal::FollowedBy(follower).of(run));
        }
        if let Some(earlier) = kept.summary.after.clone() {
            shelf.run(&earlier)?.followers.remove(run);
        }
        shelf.ids.remove(run).and_then(|number| shelf.runs.remove(&number));
        Ok(())
    }
}

struct Claim {
    store: MemoryStore,
    run: String,
    epoch: u64,
}

impl Claim {
    fn give_up(&self) {
        if let Ok(kept) = self.store.0.lock().run(&self.run) {
            kept.epoch.take_if(|epoch| *epoch == self.epoch);
        }
    }
}

#[async_trait]
impl Lease for Claim {
    async fn append(&self, records: Vec<Record>) -> Result<(), Error> {
        let mut shelf = self.store.0.lock();
        match shelf.run(&self.run)? {
            kept if kept.epoch != Some(self.epoch) => Err(Refusal::Busy.of(&self.run)),
            kept if kept.summary.status == Status::Cancelled => {
                Err(Refusal::Cancelled.of(&self.run))
            }
            _ => shelf.write(&self.run, records),
        }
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
