//! Drives a schedule on tokio: a run's own, or a nested swarm's.

use std::pin::pin;
use std::sync::Arc;

use foldhash::HashMap;
use futures::StreamExt;
use futures::future::BoxFuture;
use korch_core::{Error, PauseId};
use korch_journal::{Ending, Path, RunState, Transcript, Untrusted};

use super::progress::{Progress, TaskEnd, TaskKey};
use super::stage::{Answer, Halt, Stage};
use super::team::Team;
use crate::definition::SwarmDefinition;
use crate::graph::{Part, Task, TaskOutcome};
use crate::in_flight::InFlight;
use crate::steps::{Activation, Activity, Briefing, Cx, Input, Subtasks};

/// Starts what a schedule says is ready, and tells it how each task came out.
pub(super) struct Driver<'a> {
    stage: &'a Stage<'a>,
    progress: Progress,
    /// The parked task that each pause would wake.
    wakes: HashMap<PauseId, TaskKey>,
    resolutions_read: usize,
}

impl<'a> Driver<'a> {
    pub fn new(stage: &'a Stage<'a>) -> Self {
        let progress = Progress::new(stage.team.graph(), stage.team.limits().concurrency);
        Self { stage, progress, wakes: HashMap::default(), resolutions_read: 0 }
    }

    /// Goes on until nothing is in flight. After a decision it can be called again.
    pub async fn drive(&mut self) -> Halt {
        let stage = self.stage;
        let mut running = InFlight::default();
        loop {
            self.wake_decided();
            while let Some(task) = self.progress.next_task() {
                let is_last = stage.depth == 0
                    && running.is_empty()
                    && self.progress.ends_with(stage.team.graph(), &task);
                running.push(Box::pin(async move { (stage.run_task(&task, is_last).await, task) }));
            }
            // A block, so that the future does not hold the task's end as it yields (`fanout_10000`).
            {
                let ended = if !self.progress.has_parked() || running.is_empty() {
                    running.next().await
                } else {
                    let decided =
                        stage.run.journal().until(|state| self.has_news(state).then_some(()));
                    tokio::select! {
                        biased;
                        () = Box::pin(decided) => continue,
                        ended = running.next() => ended,
                    }
                };
                let Some((end, task)) = ended else {
                    return stage.halt(&self.progress);
                };
                self.take(task, end);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn take(&mut self, task: Task, end: TaskEnd) {
        let key = (task.agent, task.part);
        self.progress.take(self.stage.team.graph(), task, &end);
        if self.progress.has_grave_failure() {
            // An agent that polls would keep the run from failing for ever.
            self.stage.run.rest_after(0);
        }
        let TaskEnd::Waiting(pauses) = end else { return };
        let state = self.stage.run.journal().state();
        if pauses.iter().any(|pause| state.resolution(pause).is_some()) {
            return self.progress.wake(key);
        }
        self.wakes.extend(pauses.into_iter().map(|pause| (pause, key)));
    }

    /// Readies the tasks whose pauses have ended since it last looked. Returns whether there are any.
    pub fn wake_decided(&mut self) -> bool {
        if !self.progress.has_parked() {
            return false;
        }
        let state = self.stage.run.journal().state();
        let parked = self.wakes.len();
        for pause in &state.resolved()[self.resolutions_read..] {
            if let Some(key) = self.wakes.remove(pause) {
                self.progress.wake(key);
            }
        }
        self.resolutions_read = state.resolved().len();
        self.wakes.len() < parked
    }

    /// Whether a pause has ended since it last looked.
    pub fn has_news(&self, state: &RunState) -> bool {
        state.resolved().len() > self.resolutions_read
    }
}

/// How far a task's own work came.
enum Worked {
    Ended(Ending),
    /// It is a `for_each` over so many items.
    Split(usize),
    Waiting(Vec<PauseId>),
}

impl Stage<'_> {
    /// Works on a task until it has ended or can only wait for people. After the run's last task
    /// nothing but its stop is recorded.
    pub async fn run_task(&self, task: &Task, is_last: bool) -> TaskEnd {
        let path = self.path_of_task(task);
        if let Some(ending) = self.ending(&path) {
            return TaskEnd::Reached(TaskOutcome::Done(ending.matched.clone()));
        }
        if let Some(error) = self.run.kept_failure(&path) {
            return TaskEnd::Failed(error);
        }
        if self.run.is_stopping() {
            return TaskEnd::Waiting(Vec::new());
        }
        let ended = match self.work_on(task, &path).await {
            Ok(Worked::Split(items)) => return TaskEnd::Reached(TaskOutcome::Split(items)),
            Ok(Worked::Waiting(pauses)) => return TaskEnd::Waiting(pauses),
            Ok(Worked::Ended(ending)) if matches!(task.part, Part::Item(_)) => Ok(ending),
            Ok(Worked::Ended(ending)) => {
                self.matching_edges(task, &ending).map(|matched| Ending { matched, ..ending })
            }
            Err(error) => Err(error),
        };
        match self.team.conclude(self.run, task.agent, &path, ended, is_last).await {
            Ok(ending) => TaskEnd::Reached(TaskOutcome::Done(ending.matched.clone())),
            Err(error) => TaskEnd::Failed(error),
        }
    }

    async fn work_on(&self, task: &Task, path: &Path) -> Result<Worked, Error> {
        let activation = {
            let input = self.input_of(task)?;
            match task.part {
                Part::Whole if self.team.agent_of(task).list.is_some() => {
                    return self.items(task, &input).map(|items| Worked::Split(items.len()));
                }
                Part::Gather(items) => return self.gather(path, items).map(Worked::Ended),
                Part::Whole | Part::Item(_) => {}
            }
            let (run, team) = (self.run.clone(), self.team.clone());
            Arc::new(Activation::new(
                run,
                team,
                Arc::<Activity>::default(),
                task.agent,
                input,
                self.depth,
            ))
        };
        let mut cx =
            Cx::begin(activation.clone(), path.clone(), self.carry_over(task, &activation))?;
        let worked =
            activation.activity.supervise(pin!(self.team.work(&activation, &mut cx))).await;
        let ending = match worked {
            Ok(ended) => ended?,
            Err(pauses) => return Ok(Worked::Waiting(pauses)),
        };
        // After a failure the journal may have results that the transcript has not got.
        if ending.error.is_none() && task.part == Part::Whole && self.team.graph().has_loops() {
            self.carried.lock().insert(path.clone(), cx.into_carried());
        }
        Ok(Worked::Ended(ending))
    }
}

impl Subtasks for Team {
    fn definition(&self) -> &SwarmDefinition {
        &self.definition
    }

    fn delegate(
        self: Arc<Self>,
        caller: &Arc<Activation>,
        agent: usize,
        path: Path,
        input: Input,
    ) -> BoxFuture<'_, Result<Arc<Ending>, Error>> {
        Box::pin(async move {
            if let Some(error) = caller.run.kept_failure(&path) {
                return Err(error);
            }
            let (run, activity) = (caller.run.clone(), caller.activity.clone());
            let activation = Arc::new(Activation::new(
                run,
                self.clone(),
                activity,
                agent,
                input,
                caller.deeper()?,
            ));
            let mut cx = Cx::begin(activation.clone(), path.clone(), Transcript::default())?;
            let worked = self.work(&activation, &mut cx).await;
            let _working = caller.activity.work();
            self.conclude(&caller.run, agent, &path, worked, false).await
        })
    }

    fn run_nested<'a>(
        &'a self,
        caller: &'a Activation,
        agent: usize,
        path: Path,
        objective: Briefing,
    ) -> BoxFuture<'a, Result<Answer, Error>> {
        Box::pin(async move {
            let team = self.members[agent]
                .nested
                .as_ref()
                .ok_or_else(|| Error::agent("the agent has no swarm"))?;
            let mut stage = Stage::new(&caller.run, team, path, objective, caller.deeper()?);
            stage.untrusted = Untrusted::joined(caller.input.marks());
            let mut driver = Driver::new(&stage);
            loop {
                let working = caller.activity.work();
                let pauses: Arc<[PauseId]> = match driver.drive().await {
                    Halt::Answered(answer) => return Ok(answer),
                    Halt::Failed(error) => return Err(error),
                    Halt::Waiting(_) => driver.wakes.keys().cloned().collect(),
                };
                drop(working);
                let _waiting = caller.activity.wait(pauses.clone());
                let journal = caller.run.journal();
                journal
                    .until(|state| {
                        pauses.iter().find_map(|pause| state.resolution(pause)).map(drop)
                    })
                    .await;
            }
        })
    }
}
