//! What lies outside the process: the disk, and what has been done. It judges each deed as it is done.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use foldhash::HashMap;
use korch_core::{CallContext, Message};
use korch_swarm::journal::{Entry, Path, Record};
use korch_swarm::store::Durability;
use korch_swarm::{Decision, MemoryStore, PauseKind};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

use super::roll;

#[derive(Clone)]
pub struct World {
    pub seed: u64,
    pub time_to_stop: Arc<Notify>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub store: MemoryStore,
    pub journal: Vec<Record>,
    /// How many records would outlast a power cut.
    synced: usize,
    pub deeds: Vec<Deed>,
    /// For each model call, its mark and how many replies with that mark were stored by then.
    pub model_calls: Vec<(String, usize)>,
    /// Whether some model calls fail for now.
    pub outage: bool,
    /// Whether the person refuses to let anything in doubt run again.
    pub cautious: bool,
    /// The write that is to fail, and whether it lands all the same.
    pub failing: Option<(usize, bool)>,
    /// The write at which the run is told to stop, and how long its steps then have to finish.
    pub stop: Option<(usize, Duration)>,
    /// How things stood at each write.
    pub moments: Vec<Moment>,
    pub faults: Vec<String>,
    pub timing: u64,
}

/// A call of a tool, or a named step.
#[derive(Clone)]
pub struct Deed {
    pub key: String,
    /// What a person can give as its result, if the run would then go on just as after the call.
    pub answer: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub synced: usize,
    pub before: usize,
    pub after: usize,
    pub deeds: usize,
    pub outage: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Care {
    /// It leaves no trace. After a power cut its step may be lost, and another call take its key.
    ReadOnly,
    Repeatable,
    Once,
}

/// The part of an idempotency key that names the step. Other systems keep these keys, so it is
/// right that a change to how they are made breaks this.
pub fn key_of(path: &Path, step: u32) -> String {
    thread_local!(static KNOWN: Mutex<HashMap<(Path, u32), String>> = Mutex::default());
    let make = || {
        let digest = Sha256::digest(serde_json::to_vec(&(path, step)).unwrap());
        digest[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    };
    KNOWN.with(|known| known.lock().entry((path.clone(), step)).or_insert_with(make).clone())
}

pub fn key_in(context: &CallContext) -> String {
    context.idempotency_key().unwrap().split_once('-').unwrap().1.into()
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self { seed, time_to_stop: Arc::default(), state: Arc::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Lets other work get ahead, by a varying amount.
    pub async fn dawdle(&self) {
        let mut turns = {
            let mut state = self.state();
            state.timing = roll(state.timing);
            [0, 0, 0, 0, 1, 1, 2, 5][state.timing as usize % 8]
        };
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

    /// Does a deed, which with `gated` needs an approval of these arguments.
    pub async fn act(&self, deed: Deed, care: Care, gated: Option<&Value>) {
        {
            let mut state = self.state();
            if let Some(fault) = state.judge(&deed.key, care, gated) {
                state.faults.push(format!("{fault} (key {})", deed.key));
            }
            state.deeds.extend((care != Care::ReadOnly).then_some(deed));
        }
        self.dawdle().await;
    }
}

impl State {
    pub fn wrote(&mut self, records: &[Record]) {
        let (before, deeds) = (self.journal.len(), self.deeds.len());
        self.journal.extend_from_slice(records);
        let (synced, after, outage) = (self.synced, self.journal.len(), self.outage);
        self.moments.push(Moment { synced, before, after, deeds, outage });
        if Durability::of(records) == Durability::Disk {
            self.synced = after;
        }
    }

    /// Takes these records as what a restart finds, after a crash when so many had been synced.
    pub fn restore(&mut self, journal: &[Record], synced: usize) {
        let all_synced = Durability::of(&journal[synced..]) == Durability::Disk;
        (self.journal, self.synced) =
            (journal.to_vec(), if all_synced { journal.len() } else { synced });
    }

    pub fn replies_marked(&self, mark: &str) -> usize {
        let has_mark = |record: &&Record| match &record.entry {
            Entry::Replied { reply, .. } => {
                reply.reasoning.as_ref().is_some_and(|r| r.text == mark)
            }
            _ => false,
        };
        self.journal.iter().filter(has_mark).count()
    }

    /// Checks that the results which a model is about to read are in the store.
    pub fn check_stored(&mut self, messages: &[Message]) {
        for message in messages.iter().rev() {
            let Message::Tool(read) = message else { return };
            if !self.journal.iter().rev().any(|record| match &record.entry {
                Entry::Result(settled) | Entry::Held { settled, .. } => {
                    settled.result.call_id == read.call_id
                }
                _ => false,
            }) {
                self.faults.push(format!("a model read {} before it was stored", read.call_id));
            }
        }
    }

    fn judge(&self, key: &str, care: Care, gated: Option<&Value>) -> Option<&'static str> {
        let (mut starts, mut allowed, mut approved, mut pauses) = (0, 1, None, Vec::new());
        for (position, Record { path, step, entry, .. }) in self.journal.iter().enumerate() {
            use Entry::{Decided, Faulted, Held, Paused, Result, Started, Value};
            let matters = matches!(
                entry,
                Decided { .. }
                    | Faulted(_)
                    | Held { .. }
                    | Paused(_)
                    | Result(_)
                    | Started
                    | Value(_)
            );
            if !matters || key_of(path, *step) != key {
                continue;
            }
            match entry {
                Held { .. } | Result(_) | Value(_) => return Some("a finished call was repeated"),
                _ if position >= self.synced => {}
                Started => starts += 1,
                // A step whose error failed its agent is taken again by a resume.
                Faulted(_) => allowed += 1,
                Paused(pause) => pauses.push(pause),
                Decided { pause, decision } => {
                    let pause = pauses.iter().find(|raised| raised.id == *pause).unwrap();
                    let args = match &**decision {
                        Decision::Approve => pause.args.as_ref(),
                        Decision::ApproveWith(args) => Some(args),
                        _ => continue,
                    };
                    match pause.kind {
                        PauseKind::InDoubt => allowed += 1,
                        _ => approved = args,
                    }
                }
                _ => {}
            }
        }
        let done = self.deeds.iter().filter(|deed| deed.key == key).count();
        if gated.is_some() && gated != approved {
            Some("a gated call ran without its approval on disk")
        } else if care == Care::Once && done >= allowed {
            Some("a side effect ran twice unasked")
        } else if care == Care::Once && starts <= done {
            Some("a side effect ran before its start was on disk")
        } else {
            None
        }
    }
}
