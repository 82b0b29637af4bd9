use std::collections::BTreeMap;

use foldhash::HashMap;
use korch_core::RunId;
use parking_lot::Mutex;

use crate::digest::Digest;
use crate::history::History;
use crate::record::{Entry, Record, RunEntry};
use crate::recording::Recording;
use crate::state::RunSummary;

const MAX_BYTES: usize = 256 << 20;
/// What an entry takes however short its history is.
const ENTRY_BYTES: usize = 2 << 10;
/// A turn with more JSON than this is read again, which costs little beside what it took to make.
const MAX_TURN_BYTES: usize = 64 << 10;

/// What recent runs began with, so that the next turn of a chat reads only the turn before it.
/// That never changes, and a run's nonce tells it from a deleted one of the same id.
#[derive(Default)]
pub(super) struct HistoryCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_run: HashMap<RunId, Cached>,
    by_age: BTreeMap<u64, RunId>,
    clock: u64,
    bytes: usize,
}

struct Cached {
    nonce: Digest,
    history: History,
    completed: Option<Box<Completed>>,
    bytes: usize,
    age: u64,
}

/// A turn that this process has completed, which the next one need not even read (`chats_sqlite`).
struct Completed {
    instance: Digest,
    own_records: Recording,
}

/// Counts what is written to it, and fails past [`MAX_TURN_BYTES`].
struct Scale(usize);

impl std::io::Write for Scale {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        if self.0 > MAX_TURN_BYTES {
            Err(std::io::ErrorKind::StorageFull.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn is_inheritance(record: &Record) -> bool {
    matches!(record.entry, Entry::Run(RunEntry::Inherited(_) | RunEntry::Checkpoint(_)))
}

impl HistoryCache {
    pub fn get(&self, run: &str, nonce: Digest) -> Option<History> {
        let entries = self.0.lock();
        entries.by_run.get(run).filter(|it| it.nonce == nonce).map(|it| it.history.clone())
    }

    /// Removes the entry, so that its messages can be added to without a copy.
    pub fn take(&self, run: &str, nonce: Digest) -> Option<History> {
        self.0.lock().remove(run).filter(|it| it.nonce == nonce).map(|it| it.history)
    }

    pub fn forget(&self, run: &str) {
        self.0.lock().remove(run);
    }

    pub fn insert(&self, run: &RunId, nonce: Digest, history: History) {
        let bytes = ENTRY_BYTES + history.bytes() + history.file_bytes();
        self.0.lock().insert(run, Cached { nonce, history, completed: None, bytes, age: 0 });
    }

    /// Keeps the records of a turn that has completed, beside what it began with.
    pub fn complete(&self, summary: &RunSummary, recording: Recording) -> Option<()> {
        let (run, nonce) = (&summary.run_id, recording.origin().nonce);
        let instance = summary.instance?;
        if summary.after.is_none() && !recording.has_inheritance() {
            self.insert(run, nonce, History::default());
        }
        let mut records = recording.into_records();
        records.retain(|record| !is_inheritance(record));
        let mut scale = Scale(0);
        serde_json::to_writer(&mut scale, &records).ok()?;
        let own_records = Recording::new(run.clone(), records).ok()?;

        let entries = &mut *self.0.lock();
        let mut cached = entries.remove(run).filter(|it| it.nonce == nonce)?;
        if cached.completed.is_none() {
            // In memory, short records take more than their JSON.
            cached.bytes += 2 * scale.0;
            cached.completed = Some(Completed { instance, own_records }.into());
        }
        entries.insert(run, cached);
        Some(())
    }

    /// Removes the entry of a run whose records it has, and gives the history after that run.
    pub fn take_after(&self, run: &RunSummary) -> Option<History> {
        let mut entries = self.0.lock();
        let known = entries.by_run.get(&run.run_id)?.completed.as_ref()?;
        if Some(known.instance) != run.instance {
            return None;
        }
        let Cached { history, completed, .. } = entries.remove(&run.run_id)?;
        drop(entries);
        Some(history.after(completed?.own_records))
    }
}

impl Entries {
    fn insert(&mut self, run: &RunId, cached: Cached) {
        self.remove(run);
        self.clock += 1;
        self.bytes += cached.bytes;
        self.by_age.insert(self.clock, run.clone());
        self.by_run.insert(run.clone(), Cached { age: self.clock, ..cached });
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, run: &str) -> Option<Cached> {
        let cached = self.by_run.remove(run)?;
        self.by_age.remove(&cached.age);
        self.bytes -= cached.bytes;
        Some(cached)
    }
}
