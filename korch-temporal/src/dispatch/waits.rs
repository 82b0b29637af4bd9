//! The times and signals that a job's parked tasks wait for.

use std::collections::{BTreeMap, BTreeSet};

use korch_journal::Digest;
use korch_swarm::executor::{ActiveRun, TaskKey};
use serde::{Deserialize, Serialize};

/// What wakes one task, beside a decision. Times are in milliseconds since 1970. The keys are short,
/// since a job has to fit into one payload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Wait {
    /// When it is to be run again.
    #[serde(rename = "t", default, skip_serializing_if = "Option::is_none")]
    pub wakes_at: Option<u64>,
    /// When the first of its waits that are for no person ends.
    #[serde(rename = "e", default, skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<u64>,
    /// The digests of the signals' names.
    #[serde(rename = "s", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub signals: BTreeSet<Digest>,
}

impl Wait {
    /// What the task of this excerpt waits for.
    pub fn of(run: &ActiveRun) -> Self {
        let wakes_at = run.next_wake();
        let state = run.journal().state();
        let open = || state.pauses().filter(|it| it.resolution.is_none()).map(|it| &it.pause);
        let ends_at = open().filter(|it| !it.needs_person()).filter_map(|it| it.until).min();
        let signals = open().filter_map(|it| it.signal.as_ref()).map(Digest::of).collect();
        Self { wakes_at, ends_at, signals }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(TaskKey, Wait)>", into = "Vec<(TaskKey, Wait)>")]
pub(super) struct Waits {
    of_task: BTreeMap<TaskKey, Wait>,
    by_time: BTreeSet<(u64, TaskKey)>,
    by_signal: BTreeMap<Digest, BTreeSet<TaskKey>>,
}

impl Waits {
    pub fn insert(&mut self, task: TaskKey, wait: Wait) {
        self.remove(task);
        self.by_time.extend(wait.wakes_at.map(|time| (time, task)));
        for signal in &wait.signals {
            self.by_signal.entry(*signal).or_default().insert(task);
        }
        self.of_task.insert(task, wait);
    }

    pub fn remove(&mut self, task: TaskKey) {
        let Some(wait) = self.of_task.remove(&task) else { return };
        if let Some(time) = wait.wakes_at {
            self.by_time.remove(&(time, task));
        }
        for signal in wait.signals {
            if self.by_signal.get_mut(&signal).is_some_and(|it| it.remove(&task) && it.is_empty()) {
                self.by_signal.remove(&signal);
            }
        }
    }

    /// The earliest time, and its task.
    pub fn next(&self) -> Option<(u64, TaskKey)> {
        self.by_time.first().copied()
    }

    pub fn for_signal(&self, signal: Digest) -> impl Iterator<Item = TaskKey> {
        self.by_signal.get(&signal).into_iter().flatten().copied()
    }

    /// Whether a wait that is for no person will have ended by this time.
    pub fn has_end_by(&self, time: u64) -> bool {
        let woken = self.by_time.iter().take_while(|(wakes_at, _)| *wakes_at <= time);
        woken.filter_map(|(_, task)| self.of_task.get(task)?.ends_at).any(|end| end <= time)
    }
}

impl From<Vec<(TaskKey, Wait)>> for Waits {
    fn from(stored: Vec<(TaskKey, Wait)>) -> Self {
        let mut waits = Self::default();
        for (task, wait) in stored {
            waits.insert(task, wait);
        }
        waits
    }
}

impl From<Waits> for Vec<(TaskKey, Wait)> {
    fn from(waits: Waits) -> Self {
        waits.of_task.into_iter().collect()
    }
}
