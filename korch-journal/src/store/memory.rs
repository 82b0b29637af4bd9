use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::iter::successors;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use korch_core::{Error, PauseId, RunId, async_trait};
use parking_lot::Mutex;

use super::due::{DUE_BLOCK_BITS, DueCursor, DueIndex};
use super::index_key::{IndexKey, highest_in_all};
use super::interface::{Delivered, Store};
use super::lease::{Appended, Lease};
use super::memory_notes::MemoryNotes;
use super::note::NoteStore;
use super::query::RunQuery;
use super::refusal::Refusal;
use super::watch::{Watch, Watchers};
use crate::pause::Pause;
use crate::record::Record;
use crate::state::{IndexChange, RunSummary};
use crate::status::Status;

/// A store in this process's memory, for tests and for runs that need not outlive it.
/// Clones share one store.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    tables: Arc<Mutex<Tables>>,
    notes: Arc<MemoryNotes>,
    watchers: Watchers,
}

#[derive(Debug, Default)]
struct Tables {
    /// Orders pauses and epochs alike.
    clock: i64,
    runs_made: i64,
    ids: HashMap<RunId, i64>,
    runs: BTreeMap<i64, StoredRun>,
    index: BTreeSet<(Term, i64)>,
}

/// What the index has a run under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    Key(IndexKey),
    Status(&'static str),
    Due(u64),
    /// The run's block, and when it is due.
    DueIn(i64, u64),
    NeedsPerson,
}

impl Term {
    fn all(keys: impl IntoIterator<Item = IndexKey>, status: Option<Status>) -> Vec<Self> {
        // Only its lease tells a running run from an interrupted one.
        let status = status.map(|it| if it == Status::Interrupted { Status::Running } else { it });
        keys.into_iter().map(Self::Key).chain(status.map(|it| Self::Status(it.as_str()))).collect()
    }
}

#[derive(Debug)]
struct StoredRun {
    number: i64,
    terms: Vec<Term>,
    summary: RunSummary,
    records: Vec<Record>,
    /// The positions of the records that were delivered.
    inbox: Vec<usize>,
    /// Each pause, and when it was raised unless it has been closed.
    pauses: HashMap<PauseId, (Arc<Pause>, Option<i64>)>,
    /// How many of the open ones need a person.
    for_people: usize,
    followers: BTreeSet<RunId>,
    epoch: Option<i64>,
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
    fn tick(&mut self, count: usize) -> i64 {
        self.clock += count as i64;
        self.clock - count as i64
    }

    fn run(&mut self, run: &str) -> Result<&mut StoredRun, Error> {
        let stored = self.ids.get(run).and_then(|number| self.runs.get_mut(number));
        stored.ok_or_else(|| Refusal::NotFound.of(run))
    }

    fn write(&mut self, run: &str, records: Vec<Record>) -> Result<Appended, Error> {
        let time = self.tick(records.len());
        let changes_summary = records.iter().any(|record| IndexChange::of(record).summary);
        let stored = self.run(run)?;
        let for_people = stored.for_people;
        let appended = stored.write(records, time);
        if changes_summary || stored.for_people != for_people {
            self.reindex(run)?;
        }
        Ok(appended)
    }

    fn reindex(&mut self, run: &str) -> Result<(), Error> {
        let stored = self.run(run)?;
        let number = stored.number;
        let terms = stored.terms_now();
        for term in std::mem::replace(&mut stored.terms, terms.clone()) {
            self.index.remove(&(term, number));
        }
        self.index.extend(terms.into_iter().map(|term| (term, number)));
        Ok(())
    }

    /// The newest run before this number that has all the terms. `due` serves a [`Term::Due`].
    fn newest(
        &self,
        terms: &[Term],
        mut due: Option<&mut DueCursor>,
        before: i64,
    ) -> Option<&StoredRun> {
        if terms.is_empty() {
            return self.runs.range(..before).next_back().map(|(_, stored)| stored);
        }
        let Ok(number) = highest_in_all(terms, before, |&term, before| match (term, &mut due) {
            (Term::Due(_), Some(due)) => due.seek(self, before),
            _ => Ok(self.index.range((term, 0)..(term, before)).next_back().map(|entry| entry.1)),
        });
        self.runs.get(&number?)
    }

    fn under(&self, first: Term, last: Term) -> impl Iterator<Item = i64> {
        self.index.range((first, 0)..=(last, i64::MAX)).map(|(_, number)| *number)
    }
}

impl DueIndex for Tables {
    type Error = Infallible;

    fn due(&self, time: u64, limit: usize) -> Result<Vec<i64>, Infallible> {
        Ok(self.under(Term::Due(0), Term::Due(time)).take(limit).collect())
    }

    fn block_before(&self, block: i64) -> Result<Option<i64>, Infallible> {
        let mut earlier = self.index.range((Term::DueIn(0, 0), 0)..(Term::DueIn(block, 0), 0));
        Ok(earlier.next_back().map(|(_, number)| number >> DUE_BLOCK_BITS))
    }

    fn due_in(&self, block: i64, time: u64) -> Result<Vec<i64>, Infallible> {
        Ok(self.under(Term::DueIn(block, 0), Term::DueIn(block, time)).collect())
    }
}

impl StoredRun {
    fn terms_now(&self) -> Vec<Term> {
        let RunSummary { status, due_at, .. } = self.summary;
        let mut terms = Term::all(IndexKey::of_run(&self.summary), Some(status));
        if let Some(time) = due_at {
            terms.extend([Term::Due(time), Term::DueIn(self.number >> DUE_BLOCK_BITS, time)]);
        }
        terms.extend((self.for_people > 0 && !status.is_final()).then_some(Term::NeedsPerson));
        terms
    }

    fn summary(&self) -> RunSummary {
        self.summary.clone().driven(self.epoch.is_some())
    }

    fn write(&mut self, records: Vec<Record>, time: i64) -> Appended {
        let position = self.records.len();
        for (record, time) in records.into_iter().zip(time..) {
            self.summary.apply(&record);
            let change = IndexChange::of(&record);
            let ended = change.closes.or(change.opens.map(|pause| &pause.id));
            if let Some((pause, raised)) = ended.and_then(|id| self.pauses.get_mut(id)) {
                self.for_people -= usize::from(raised.take().is_some() && pause.needs_person());
            }
            if let Some(pause) = change.opens {
                self.pauses.insert(pause.id.clone(), (pause.clone(), Some(time)));
                self.for_people += usize::from(pause.needs_person());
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
        let time = tables.tick(records.len());
        tables.runs_made += 1;
        let number = tables.runs_made;
        let mut stored = StoredRun {
            number,
            terms: Vec::new(),
            summary: RunSummary::new(run),
            records: Vec::new(),
            inbox: Vec::new(),
            pauses: HashMap::default(),
            for_people: 0,
            followers: BTreeSet::new(),
            epoch: None,
        };
        stored.write(records, time);
        if let Some(thread) = &stored.summary.thread {
            let latest = tables.newest(&[Term::Key(IndexKey::thread(thread))], None, i64::MAX);
            if latest.map(|latest| &latest.summary.run_id) != stored.summary.after.as_ref() {
                return Err(Refusal::Overtaken.of(run));
            }
        }
        if let Some(earlier) = &stored.summary.after {
            tables.run(earlier)?.followers.insert(run.into());
        }
        tables.ids.insert(run.into(), number);
        tables.runs.insert(number, stored);
        tables.reindex(run)?;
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
        let stored = tables.run(run)?;
        let pause = IndexChange::of(&record).closes.and_then(|id| stored.pauses.get(id));
        stored.summary.admit(&record, pause.map(|(_, raised)| raised.is_some()))?;
        let position = tables.write(run, vec![record])?.position;
        tables.run(run)?.inbox.push(position);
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
            None => i64::MAX,
        };
        let mut terms = Term::all(IndexKey::of_query(query), query.status);
        terms.extend(query.due_by.map(Term::Due));
        let Ok(mut due) = query.due_by.map(|time| DueCursor::new(&*tables, time)).transpose();
        let first = tables.newest(&terms, due.as_mut(), before);
        let next = |stored: &&StoredRun| tables.newest(&terms, due.as_mut(), stored.number);
        let newest_first = successors(first, next).map(StoredRun::summary);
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
            None => {
                let numbers = tables.under(Term::NeedsPerson, Term::NeedsPerson);
                numbers.filter_map(|number| tables.runs.get(&number)).collect()
            }
        };
        let mut open = BTreeMap::new();
        for stored in runs.into_iter().filter(|stored| !stored.summary.status.is_final()) {
            for (pause, raised) in
                stored.pauses.values().filter(|(it, _)| run.is_some() || it.needs_person())
            {
                open.extend(raised.map(|time| (time, (&stored.summary.run_id, pause))));
            }
        }
        let oldest = open.into_values().take(limit);
        Ok(oldest.map(|(run, pause)| (run.clone(), Pause::clone(pause))).collect())
    }

    fn notes(&self) -> Option<&dyn NoteStore> {
        Some(&*self.notes)
    }

    async fn delete(&self, runs: &[RunId]) -> Result<(), Error> {
        let mut tables = self.tables.lock();
        let listed: HashSet<_> = runs.iter().collect();
        for run in runs {
            let stored = tables.run(run)?;
            if stored.epoch.is_some() {
                return Err(Refusal::Busy.of(run));
            }
            if let Some(follower) = stored.followers.iter().find(|it| !listed.contains(it)) {
                return Err(Refusal::FollowedBy(follower).of(run));
            }
        }
        for run in runs {
            let number = tables.ids.remove(run);
            let Some(stored) = number.and_then(|it| tables.runs.remove(&it)) else { continue };
            for term in stored.terms {
                tables.index.remove(&(term, stored.number));
            }
            if let Some(Ok(earlier)) = stored.summary.after.map(|earlier| tables.run(&earlier)) {
                earlier.followers.remove(run);
            }
        }
        Ok(())
    }
}

struct Claim {
    store: MemoryStore,
    run: RunId,
    epoch: i64,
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
        if tables.run(&self.run)?.epoch != Some(self.epoch) {
            return Err(Refusal::Busy.of(&self.run));
        }
        tables.write(&self.run, records)
    }

    async fn append_last(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.append(records).await.inspect(|_| self.give_up())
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
