//! What lies outside the process: the disk, the passing of time, and what goes wrong.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use korch_core::CallContext;
use korch_journal::Record;
use korch_journal::store::{Durability, MemoryStore, Store, Watchers};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::dice::roll;
use crate::judge::Judge;

#[derive(Clone)]
pub struct World {
    pub seed: u64,
    pub climate: Climate,
    mishap_due: Arc<Notify>,
    state: Arc<Mutex<State>>,
}

/// How tools and models behave.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Climate {
    /// Every call ends at once, so only a mishap leaves one in doubt.
    Calm,
    /// Calls are slow, time out and lose their connections, and the model tries them again.
    Rough,
}

pub struct State {
    pub store: Arc<dyn Store>,
    /// In place of SQLite's, whose thread would wake runs in real time.
    pub watchers: Watchers,
    pub judge: Judge,
    /// For each model call, its mark and how many replies with that mark were stored by then.
    pub model_calls: Vec<(String, usize)>,
    /// Whether some model calls fail for now.
    pub outage: bool,
    pub person: Person,
    /// What is still to go wrong, and from which write on.
    pub mishap: Option<(usize, Mishap)>,
    /// When a cancellation was stored.
    pub cancelled_at: Option<Instant>,
    /// How things stood at each write.
    pub moments: Vec<Moment>,
    pub faults: Vec<String>,
    pub timing: u64,
}

/// What a person does about a side effect that may be a repeat.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Person {
    #[default]
    Approves,
    /// Now and then gives the earlier call's result instead.
    LooksItUp,
    Refuses,
    DoesAnything,
}

/// What goes wrong while a run is live.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Mishap {
    WriteFails {
        lands: bool,
    },
    /// The process that writes is killed, while others go on.
    Killed {
        lands: bool,
    },
    ShutDown {
        grace: Duration,
    },
    Cancelled {
        by_handle: bool,
        after: Duration,
    },
    WorkerDies,
    /// The engine takes a worker for dead, and it goes on.
    WorkerIsCutOff,
    WorkerStops,
    /// The engine begins the job again from an earlier state.
    JobRestarts,
}

#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// How many records would outlast a power cut before the write.
    pub synced: usize,
    pub before: usize,
    pub after: usize,
    pub deeds: usize,
    pub outage: bool,
}

/// The part of a call's idempotency key that names its step.
pub fn key_in(context: &CallContext) -> String {
    context.idempotency_key().unwrap().split_once('-').unwrap().1.into()
}

impl World {
    pub fn new(seed: u64, climate: Climate) -> Self {
        Self { seed, climate, mishap_due: Arc::default(), state: Arc::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn die(&self, purpose: &str, key: &str, sides: u64) -> u64 {
        roll((self.seed, purpose, key)) % sides
    }

    /// A number that follows from the timing, not from the seed.
    pub fn chance(&self, sides: usize) -> usize {
        let mut state = self.state();
        state.timing = roll(state.timing);
        state.timing as usize % sides
    }

    /// Lets other work get ahead, by a varying amount.
    pub async fn dawdle(&self) {
        let mut turns = [0, 0, 0, 0, 1, 1, 2, 5][self.chance(8)];
        std::future::poll_fn(|context| {
            if turns == 0 {
                return Poll::Ready(());
            }
            turns -= 1;
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// Takes the mishap, if its time has come and it is one that the caller brings about.
    pub fn take_mishap(&self, is_own: impl Fn(Mishap) -> bool) -> Option<Mishap> {
        let mut state = self.state();
        let writes = state.moments.len();
        let due = state.mishap.take_if(|(write, mishap)| *write <= writes && is_own(*mishap));
        due.map(|(_, mishap)| mishap)
    }

    /// Waits for such a mishap.
    pub async fn mishap(&self, is_own: impl Fn(Mishap) -> bool) -> Mishap {
        loop {
            self.mishap_due.notified().await;
            if let Some(mishap) = self.take_mishap(&is_own) {
                return mishap;
            }
        }
    }

    pub fn before_write(&self) {
        let state = self.state();
        if state.mishap.is_some_and(|(write, _)| write <= state.moments.len()) {
            self.mishap_due.notify_waiters();
        }
    }
}

impl Default for State {
    fn default() -> Self {
        Self {
            store: Arc::new(MemoryStore::new()),
            watchers: Watchers::default(),
            judge: Judge::default(),
            model_calls: Vec::new(),
            outage: false,
            person: Person::default(),
            mishap: None,
            cancelled_at: None,
            moments: Vec::new(),
            faults: Vec::new(),
            timing: 0,
        }
    }
}

impl State {
    pub fn wrote(&mut self, records: &[Record]) {
        let judge = &mut self.judge;
        let before = judge.journal.len();
        judge.journal.extend(records);
        let after = judge.journal.len();
        let (synced, deeds) = (judge.synced, judge.deeds.len());
        self.moments.push(Moment { synced, before, after, deeds, outage: self.outage });
        if Durability::of(records) == Durability::Disk {
            judge.synced = after;
        }
        if judge.journal.cancelled.is_some() {
            self.cancelled_at.get_or_insert_with(Instant::now);
        }
    }
}
