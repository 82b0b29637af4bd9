//! One swarm at work in a run: the run's own, or one nested in it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Error, ErrorCode, panic_message};
use korch_journal::{Ending, Path, Transcript, Untrusted};
use parking_lot::Mutex;
use serde_json::Value;

use super::progress::Progress;
use super::team::Team;
use crate::graph::{Part, Task, TaskOutcome};
use crate::steps::{Activation, Briefing, Given, Input, Reading, RunContext};

pub(super) struct Stage<'a> {
    pub run: &'a Arc<RunContext>,
    pub team: &'a Arc<Team>,
    pub path: Path,
    pub objective: Briefing,
    /// The objective's mark, in a nested swarm whose input is untrusted.
    pub untrusted: Option<Arc<Untrusted>>,
    /// How many delegations and nested swarms lie around it.
    pub depth: u32,
    /// What the agents of a loop go on with, by the path of their last round.
    pub carried: Mutex<HashMap<Path, (Transcript, Reading)>>,
}

/// The outputs that are the answer, each with its agent.
pub(super) type Answer = Vec<(Arc<str>, Arc<Ending>)>;

/// Why there is nothing more to do.
pub(super) enum Halt {
    Answered(Answer),
    Failed(Error),
    /// Tasks wait for pauses, or for the run to stop; another may have failed.
    Waiting(Option<Error>),
}

impl<'a> Stage<'a> {
    pub fn new(
        run: &'a Arc<RunContext>,
        team: &'a Arc<Team>,
        path: Path,
        objective: Briefing,
        depth: u32,
    ) -> Self {
        Self { run, team, path, objective, untrusted: None, depth, carried: Mutex::default() }
    }

    /// The run's own swarm.
    pub fn of_run(run: &'a Arc<RunContext>, team: &'a Arc<Team>) -> Self {
        Self::new(run, team, Path::default(), Briefing::objective(run.log.objective()), 0)
    }

    fn path_of(&self, agent: usize, round: u32) -> Path {
        self.path.round(&self.team.definition.agents[agent].id, round)
    }

    pub fn path_of_task(&self, task: &Task) -> Path {
        let round = self.path_of(task.agent, task.round);
        if let Part::Item(item) = task.part { round.item(item) } else { round }
    }

    pub fn ending(&self, path: &Path) -> Option<Arc<Ending>> {
        self.run.journal().state().ending(path).cloned()
    }

    fn required_ending(&self, path: &Path) -> Result<Arc<Ending>, Error> {
        let missing = || format!("the journal lacks the output of {path}");
        self.ending(path).ok_or_else(|| Error::new(ErrorCode::ResumeDiverged, missing()))
    }

    /// How a task comes out, if the journal tells without any work.
    pub fn recall(&self, task: &Task) -> Option<TaskOutcome> {
        if let Some(ending) = self.ending(&self.path_of_task(task)) {
            return Some(TaskOutcome::Done(ending.matched.clone()));
        }
        self.team.agent_of(task).list.as_ref().filter(|_| task.part == Part::Whole)?;
        let input = self.input_of(task).ok()?;
        Some(TaskOutcome::Split(self.items(task, &input).ok()?.len()))
    }

    /// What a task works on, unless its agent has had all its rounds.
    pub fn input_of(&self, task: &Task) -> Result<Input, Error> {
        let max_visits = self.team.limits().max_visits;
        if task.round > max_visits {
            let id = &self.team.agent_of(task).id;
            let why = format!(
                "agent `{id}` has had its {max_visits} rounds (max_visits), and its loop has not ended"
            );
            return Err(Error::new(ErrorCode::LimitReached, why));
        }
        let mut given = Vec::with_capacity(task.inputs.len());
        for source in &task.inputs {
            let ending = self.required_ending(&self.path_of(source.agent, source.round))?;
            let agent = self.team.definition.agents[source.agent].id.clone();
            given.push(Given { agent, ending, item: None, is_new: source.new });
        }
        let mut input = Input::new(self.objective.clone(), given, task.round > 1);
        input.untrusted.clone_from(&self.untrusted);
        if let Part::Item(position) = task.part {
            let item = self.items(task, &input)?.get(position).cloned();
            if let Some(source) = self.list_source(task) {
                input.given[source].item = item;
            }
            input.is_returning = false;
        }
        Ok(input)
    }

    /// The place among a task's inputs of the one that has its list.
    fn list_source(&self, task: &Task) -> Option<usize> {
        let list = self.team.agent_of(task).list.as_ref()?;
        task.inputs.iter().position(|source| source.agent == list.agent)
    }

    /// The items of a `for_each`.
    pub fn items<'i>(&self, task: &Task, input: &'i Input) -> Result<&'i Vec<Value>, Error> {
        let agent = self.team.agent_of(task);
        let source = agent.list.as_ref().zip(self.list_source(task));
        let found =
            source.and_then(|(list, source)| list.in_output(&input.given[source].ending.output));
        found.and_then(Value::as_array).ok_or_else(|| {
            let (id, list) = (&agent.id, agent.spec.for_each.as_deref().unwrap_or_default());
            let found =
                found.map_or("missing".into(), |value| format!("{:.80}", value.to_string()));
            Error::agent(format!(
                "agent `{id}` runs for each item of `{list}`, which is no list: it is {found}"
            ))
        })
    }

    /// The outputs of a round's items, as a list.
    pub fn gather(&self, path: &Path, items: usize) -> Result<Ending, Error> {
        let endings = (0..items).map(|item| self.required_ending(&path.item(item)));
        let endings = endings.collect::<Result<Vec<_>, Error>>()?;
        let untrusted = Untrusted::joined(endings.iter().filter_map(|it| it.untrusted.as_ref()));
        let output: Value = endings.iter().map(|it| it.output.clone()).collect();
        Ok(Ending { untrusted, ..output.into() })
    }

    /// The conversation that an agent goes on with; the activation gets what was read in it. Items
    /// start afresh.
    pub fn carry_over(&self, task: &Task, activation: &Activation) -> Transcript {
        if task.round == 1 || task.part != Part::Whole {
            return Transcript::default();
        }
        let last_round = task.round - 1;
        let kept = self.carried.lock().remove(&self.path_of(task.agent, last_round));
        if let Some((transcript, reading)) = kept {
            *activation.reading().lock() = reading;
            return transcript;
        }
        let agent = &self.team.agent_of(task).id;
        self.run.journal().state().transcript(&self.path, agent, last_round)
    }

    /// The agent's outgoing edges that an output matches.
    pub fn matching_edges(&self, task: &Task, ending: &Ending) -> Result<Vec<usize>, Error> {
        let swarm = &self.team.definition;
        let matches = |edge: usize| match &swarm.conditions[edge] {
            Some(condition) => ending.error.is_none() && condition.holds(&ending.output),
            None => true,
        };
        let edges = swarm.graph.outgoing(task.agent).iter().enumerate();
        let matching = || edges.filter(|(_, edge)| matches(**edge)).map(|(nth, _)| nth).collect();
        catch_unwind(AssertUnwindSafe(matching)).map_err(|panic| {
            let id = &self.team.agent_of(task).id;
            Error::agent(format!(
                "the condition of an edge from `{id}` panicked: {}",
                panic_message(&*panic)
            ))
        })
    }

    /// How things stand when nothing is ready or in flight.
    pub fn halt(&self, progress: &Progress) -> Halt {
        match progress.failure() {
            Some((error, is_grave)) if is_grave || !progress.has_parked() => {
                Halt::Failed(error.clone())
            }
            None if !progress.has_parked() => {
                self.answer(progress).map_or_else(Halt::Failed, Halt::Answered)
            }
            failure => Halt::Waiting(failure.map(|(error, _)| error.clone())),
        }
    }

    fn answer(&self, progress: &Progress) -> Result<Answer, Error> {
        let mut answer = Answer::new();
        for (agent, round) in self.team.answering(progress) {
            let id = &self.team.definition.agents[agent].id;
            let skipped =
                || format!("agent `{id}` was to give the answer, but no edge to it fired");
            let ending =
                self.ending(&self.path_of(agent, round)).ok_or_else(|| Error::agent(skipped()))?;
            answer.push((id.clone(), ending));
        }
        if answer.iter().any(|(_, ending)| ending.error.is_none()) {
            return Ok(answer);
        }
        // With nothing but failures to show, the run must not look completed.
        let first_failure = answer.first().and_then(|(_, ending)| ending.error.clone());
        Err(first_failure.unwrap_or_else(|| Error::agent("no agent ran, so there is no answer")))
    }
}
