use std::collections::{BTreeMap, BTreeSet};

use korch_core::{Error, ErrorCode, PauseId};
use serde::{Deserialize, Serialize};

use crate::graph::{Graph, Part, Schedule, Task, TaskOutcome};

/// How a task was left.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskEnd {
    /// It has come to this.
    Reached(TaskOutcome),
    /// Its agent failed.
    Failed(Error),
    /// It can go on once one of these pauses is decided.
    Waiting(#[serde(skip)] Vec<PauseId>),
}

/// Tells the unfinished tasks of a scope apart: an agent has one round at a time.
pub type TaskKey = (usize, Part);

/// A schedule, with the tasks that wait for people and the failure that will be the run's. Like
/// the schedule it is pure, so every executor goes by the same rules.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    schedule: Schedule,
    /// Tasks that wait for a person hold no future: a decision starts them again from the journal.
    /// The items of a round differ in their part alone, so the rest is kept once.
    parked: BTreeMap<usize, (Task, BTreeSet<Part>)>,
    failure: Option<((bool, TaskKey), Error)>,
}

/// Whether an error says that the run itself is unsound, rather than that one agent failed.
fn is_grave(error: &Error) -> bool {
    use ErrorCode::{
        ReplayDiverged, ResumeDiverged, RunBusy, RunCancelled, StoreFailed, ToolNotFound,
    };
    matches!(
        error.code,
        ReplayDiverged | ResumeDiverged | RunBusy | RunCancelled | StoreFailed | ToolNotFound
    )
}

impl Progress {
    /// The progress of a new run, in which a `for_each` has at most `width` items going at once.
    pub fn new(graph: &Graph, width: usize) -> Self {
        Self { schedule: Schedule::new(graph, width), parked: BTreeMap::new(), failure: None }
    }

    /// Takes the next task that is ready.
    pub fn next_task(&mut self) -> Option<Task> {
        self.schedule.next_task()
    }

    /// Whether no task can come after this one, if it is the only one that is running.
    pub(super) fn ends_with(&self, graph: &Graph, task: &Task) -> bool {
        let has_followers =
            matches!(task.part, Part::Item(_)) || !graph.outgoing(task.agent).is_empty();
        !has_followers && !self.has_parked() && !self.schedule.has_ready()
    }

    /// Whether a task waits for a person.
    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    /// Whether a task has failed in a way that ends the run although others are parked.
    pub fn has_grave_failure(&self) -> bool {
        self.failure().is_some_and(|(_, is_grave)| is_grave)
    }

    /// Takes in how a task was left.
    pub fn take(&mut self, graph: &Graph, task: Task, end: &TaskEnd) {
        let (agent, part) = (task.agent, task.part);
        match end {
            TaskEnd::Reached(outcome) => self.schedule.report(graph, &task, outcome),
            TaskEnd::Failed(error) => {
                self.schedule.report(graph, &task, &TaskOutcome::Held);
                // The first in declared order, so that timing does not choose the run's error.
                let rank = (!is_grave(error), (agent, part));
                if self.failure.as_ref().is_none_or(|(earlier, _)| rank < *earlier) {
                    self.failure = Some((rank, error.clone()));
                }
            }
            TaskEnd::Waiting(_) => {
                self.schedule.report(graph, &task, &TaskOutcome::Held);
                self.parked.entry(agent).or_insert((task, BTreeSet::new())).1.insert(part);
            }
        }
    }

    /// Makes a task ready again, if it is parked.
    pub fn wake(&mut self, (agent, part): TaskKey) {
        let Some((task, parts)) = self.parked.get_mut(&agent) else { return };
        if parts.remove(&part) {
            self.schedule.wake(Task { part, ..task.clone() });
        }
        if parts.is_empty() {
            self.parked.remove(&agent);
        }
    }

    /// The failure that is to be the run's, and whether it ends the run although tasks are parked.
    pub(super) fn failure(&self) -> Option<(&Error, bool)> {
        self.failure.as_ref().map(|(_, error)| (error, is_grave(error)))
    }

    pub(super) fn schedule(&self) -> &Schedule {
        &self.schedule
    }
}
