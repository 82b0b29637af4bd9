use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use korch_core::Content;

use super::{End, Key, Progress, RunState, activate};
use crate::Error;
use crate::journal::{Ending, Path};
use crate::schedule::{Part, Schedule, Task};
use crate::swarm::Inner;

/// The outputs that are the answer, each with its agent.
pub(crate) type Answer = Vec<(Arc<str>, Arc<Ending>)>;

/// One swarm at work in a run: the run's own, or one nested in it.
pub(crate) struct Scope {
    pub run: Arc<RunState>,
    pub swarm: Arc<Inner>,
    pub path: Path,
    pub objective: Arc<Content>,
    /// How many delegations and nested swarms lie around it.
    pub depth: u32,
}

impl Scope {
    pub fn of_run(run: &Arc<RunState>) -> Arc<Self> {
        let (swarm, objective) = (run.swarm.clone(), run.origin.objective.clone());
        Arc::new(Self { run: run.clone(), swarm, path: Path::default(), objective, depth: 0 })
    }

    pub fn path_of(&self, agent: usize, round: u32) -> Path {
        self.path.round(&self.swarm.members[agent].id, round)
    }

    pub fn path_of_task(&self, task: &Task) -> Path {
        let round = self.path_of(task.agent, task.round);
        if let Part::Item(item) = task.part { round.item(item) } else { round }
    }

    /// The agents whose outputs are the answer once a schedule has run out, and those outputs.
    pub fn answer(&self, schedule: &Schedule) -> Result<Answer, Error> {
        let agents = self.swarm.answering(schedule);
        let ended = |agent: usize| {
            let id = &self.swarm.members[agent].id;
            let ending =
                self.run.journal.log().ending(&self.path_of(agent, schedule.rounds(agent)));
            let skipped = || {
                Error::agent(format!(
                    "agent `{id}` was to give the answer, but no edge to it fired"
                ))
            };
            Ok((id.clone(), ending.ok_or_else(skipped)?))
        };
        let answer = agents.into_iter().map(ended).collect::<Result<Vec<_>, Error>>()?;
        // With nothing but failures to show, the run must not look completed.
        match answer
            .iter()
            .map(|(_, ending)| ending.error.as_ref())
            .collect::<Option<Vec<_>>>()
            .as_deref()
        {
            Some([error, ..]) => Err(Error::clone(error)),
            Some([]) => Err(Error::agent("no agent ran, so there is no answer")),
            _ => Ok(answer),
        }
    }
}

/// Why a driver has nothing more to do.
pub(crate) enum Halt {
    Answered(Answer),
    Failed(Error),
    /// Activations wait for these pauses, or for the run to stop; another may have failed.
    Waiting(Vec<String>, Option<Error>),
}

/// Starts what a schedule says is ready, and tells it how each task came out.
pub(crate) struct Driver {
    scope: Arc<Scope>,
    progress: Progress,
    wakes: HashMap<String, Key>,
    decisions_read: usize,
}

impl Driver {
    pub fn new(scope: Arc<Scope>) -> Self {
        let progress = Progress::new(&scope.swarm.graph, scope.swarm.limits.concurrency);
        Self { scope, progress, wakes: HashMap::default(), decisions_read: 0 }
    }

    /// Goes on until nothing is in flight. After a decision it can be called again.
    pub async fn drive(&mut self) -> Halt {
        let scope = self.scope.clone();
        let mut running = FuturesUnordered::new();
        loop {
            self.wake_decided();
            while let Some(task) = self.progress.next_task() {
                // Boxed, since the set keeps an empty place of its futures' size.
                running.push(Box::pin(activate(&scope, task)));
            }
            let ended = if !self.progress.has_parked() || running.is_empty() {
                running.next().await
            } else {
                let read = self.decisions_read;
                let news = Box::pin(
                    scope.run.upon_decision(move |log| (log.decided().len() > read).then_some(())),
                );
                tokio::select! {
                    biased;
                    () = news => continue,
                    ended = running.next() => ended,
                }
            };
            let Some((task, end)) = ended else {
                return self.progress.halt(&scope, || self.wakes.keys().cloned().collect());
            };
            self.take(task, end);
            tokio::task::coop::consume_budget().await;
        }
    }

    fn take(&mut self, task: Task, end: End) {
        let key = (task.agent, task.part);
        self.progress.take(&self.scope.swarm.graph, task, &end);
        let End::Waiting(pauses) = end else { return };
        self.scope.run.looks_back.store(true, Relaxed);
        if pauses.iter().any(|pause| self.scope.run.decision(pause).is_some()) {
            return self.progress.wake(key);
        }
        self.wakes.extend(pauses.into_iter().map(|pause| (pause, key)));
    }

    fn wake_decided(&mut self) {
        if !self.progress.has_parked() {
            return;
        }
        let log = self.scope.run.journal.log();
        for pause in &log.decided()[self.decisions_read..] {
            self.wakes.remove(pause).into_iter().for_each(|key| self.progress.wake(key));
        }
        self.decisions_read = log.decided().len();
    }
}
