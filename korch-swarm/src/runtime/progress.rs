use std::collections::{BTreeMap, BTreeSet};

use korch_core::ErrorCode;
use serde::{Deserialize, Serialize};

use super::{End, Halt, Scope};
use crate::Error;
use crate::schedule::{Graph, Outcome, Part, Schedule, Task};

/// Tells the unfinished tasks of a scope apart: an agent has one round at a time.
pub(crate) type Key = (usize, Part);

/// A schedule, with the tasks that wait for people and the failure that will be the run's. Like
/// the schedule it is pure, so the local driver and another engine go by the same rules.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Progress {
    schedule: Schedule,
    /// Tasks that wait for a person hold no future: a decision starts them again from the journal.
    /// The items of a round differ in their part alone, so the rest is kept once.
    parked: BTreeMap<usize, (Task, BTreeSet<Part>)>,
    failure: Option<((bool, Key), Error)>,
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
    pub fn new(graph: &Graph, width: usize) -> Self {
        Self { schedule: Schedule::new(graph, width), parked: BTreeMap::new(), failure: None }
    }

    pub fn next_task(&mut self) -> Option<Task> {
        self.schedule.next_task()
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub fn take(&mut self, graph: &Graph, task: Task, end: &End) {
        let (agent, part) = (task.agent, task.part);
        match end {
            End::Reached(outcome) => self.schedule.report(graph, &task, outcome),
            End::Failed(error) => {
                self.schedule.report(graph, &task, &Outcome::Held);
                // The first in declared order, so that timing does not choose the run's error.
                let rank = (!is_grave(error), (agent, part));
                if self.failure.as_ref().is_none_or(|(earlier, _)| rank < *earlier) {
                    self.failure = Some((rank, error.clone()));
                }
            }
            End::Waiting(_) => {
                self.schedule.report(graph, &task, &Outcome::Held);
                self.parked.entry(agent).or_insert((task, BTreeSet::new())).1.insert(part);
            }
        }
    }

    /// Makes a task ready again, if it is parked.
    pub fn wake(&mut self, (agent, part): Key) {
        let Some((task, parts)) = self.parked.get_mut(&agent) else { return };
        if parts.remove(&part) {
            self.schedule.wake(Task { part, ..task.clone() });
        }
        if parts.is_empty() {
            self.parked.remove(&agent);
        }
    }

    /// How things stand when nothing is ready or in flight.
    pub fn halt(&self, scope: &Scope, pauses: impl FnOnce() -> Vec<String>) -> Halt {
        let failure = self.failure.as_ref().map(|(_, error)| error.clone());
        match failure {
            Some(error) if !self.has_parked() || is_grave(&error) => Halt::Failed(error),
            None if !self.has_parked() => {
                scope.answer(&self.schedule).map_or_else(Halt::Failed, Halt::Answered)
            }
            failure => Halt::Waiting(pauses(), failure),
        }
    }

    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }
}
