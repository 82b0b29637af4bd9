use std::collections::BTreeMap;

use foldhash::HashMap;
use korch_core::RunId;
use parking_lot::Mutex;

use crate::digest::Digest;
use crate::history::History;

const MAX_BYTES: usize = 256 << 20;
/// What an entry takes however short its history is.
const ENTRY_BYTES: usize = 2 << 10;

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
    bytes: usize,
    age: u64,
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
        let entries = &mut *self.0.lock();
        entries.remove(run);
        entries.clock += 1;
        entries.bytes += bytes;
        entries.by_age.insert(entries.clock, run.clone());
        entries.by_run.insert(run.clone(), Cached { nonce, history, bytes, age: entries.clock });
        while entries.bytes > MAX_BYTES
            && let Some((_, oldest)) = entries.by_age.pop_first()
        {
            entries.remove(&oldest);
        }
    }
}

impl Entries {
    fn remove(&mut self, run: &str) -> Option<Cached> {
        let cached = self.by_run.remove(run)?;
        self.by_age.remove(&cached.age);
        self.bytes -= cached.bytes;
        Some(cached)
    }
}
