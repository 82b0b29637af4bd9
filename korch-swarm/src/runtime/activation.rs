//! Carries out one task of a schedule.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;

use korch_core::{ErrorCode, panic_message};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Scope;
use crate::agent::{Given, as_text};
use crate::cx::difference;
use crate::journal::{Conversation, Ending, Entry, Path};
use crate::schedule::{Outcome, Part, Task};
use crate::{Cx, Error, EventKind, Input};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum End {
    Reached(Outcome),
    Failed(Error),
    /// It can go on once one of these pauses is decided.
    Waiting(#[serde(skip)] Vec<String>),
}

pub(crate) async fn activate(scope: &Arc<Scope>, task: Task) -> (Task, End) {
    let path = scope.path_of_task(&task);
    let ended = scope.run.journal.log().ending(&path);
    let end = match ended {
        Some(ending) => End::Reached(Outcome::Done(ending.matched.clone())),
        None if scope.run.is_stopping() => End::Waiting(Vec::new()),
        None => match work_on(scope, &task, &path).await {
            Ok(Worked::Split(items)) => End::Reached(Outcome::Split(items)),
            Ok(Worked::Waiting(pauses)) => End::Waiting(pauses),
            Ok(Worked::Ended(ending)) => finish(scope, &task, &path, Ok(ending)).await,
            Err(error) => finish(scope, &task, &path, Err(error)).await,
        },
    };
    (task, end)
}

/// How a task comes out, if the journal tells without any work.
pub(crate) fn recall(scope: &Scope, task: &Task) -> Option<Outcome> {
    let ended = scope.run.journal.log().ending(&scope.path_of_task(task));
    match ended {
        Some(ending) => Some(Outcome::Done(ending.matched.clone())),
        None if task.part == Part::Whole && task.round <= scope.swarm.limits.max_visits => {
            scope.swarm.members[task.agent].list.as_ref()?;
            Some(Outcome::Split(items(scope, task, &input_of(scope, task).ok()?).ok()?.len()))
        }
        None => None,
    }
}

enum Worked {
    Ended(Ending),
    Split(usize),
    Waiting(Vec<String>),
}

async fn work_on(scope: &Arc<Scope>, task: &Task, path: &Path) -> Result<Worked, Error> {
    let (member, most) = (&scope.swarm.members[task.agent], scope.swarm.limits.max_visits);
    if task.round > most {
        let why = format!(
            "agent `{}` has had its {most} rounds (max_visits), and its loop has not ended",
            member.id
        );
        return Err(Error::new(ErrorCode::LimitReached, why));
    }
    let mut input = input_of(scope, task)?;
    let conversation = match (&member.list, task.part) {
        (None, _) => conversation_before(scope, task),
        (Some(_), Part::Whole) => {
            return items(scope, task, &input).map(|items| Worked::Split(items.len()));
        }
        (Some(_), Part::Gather(items)) => return gather(scope, path, items).map(Worked::Ended),
        (Some(list), Part::Item(position)) => {
            let item = items(scope, task, &input)?.get(position).cloned();
            let source = task.inputs.iter().position(|source| source.agent == list.agent);
            source
                .into_iter()
                .zip(item)
                .for_each(|(source, item)| input.given[source].item = Some(item));
            input.returning = false;
            Conversation::default()
        }
    };

    let mut cx = Cx::begin(scope, None, task.agent, path.clone(), input, conversation)?;
    let frame = cx.frame().clone();
    let worked = frame.activity().supervise(pin!(cx.work())).await;
    // After a failure the journal may have results that the conversation has not got.
    let is_whole = matches!(&worked, Ok(Ok(ending)) if ending.error.is_none());
    if is_whole && member.list.is_none() && scope.swarm.graph.has_loops() {
        scope.run.conversations.lock().insert(path.clone(), cx.into_conversation());
    }
    worked.map_or_else(|pauses| Ok(Worked::Waiting(pauses)), |ending| ending.map(Worked::Ended))
}

fn ending_at(scope: &Scope, path: &Path) -> Result<Arc<Ending>, Error> {
    let missing =
        || Error::new(ErrorCode::ResumeDiverged, format!("the journal lacks the output of {path}"));
    scope.run.journal.log().ending(path).ok_or_else(missing)
}

fn input_of(scope: &Scope, task: &Task) -> Result<Input, Error> {
    let given = task.inputs.iter().map(|source| {
        let ending = ending_at(scope, &scope.path_of(source.agent, source.round))?;
        Ok(Given {
            agent: scope.swarm.members[source.agent].id.clone(),
            ending,
            item: None,
            new: source.new,
        })
    });
    let given = given.collect::<Result<_, Error>>()?;
    Ok(Input { objective: scope.objective.clone(), given, returning: task.round > 1 })
}

fn conversation_before(scope: &Scope, task: &Task) -> Conversation {
    let last_round = task.round - 1;
    let kept = (last_round > 0)
        .then(|| scope.run.conversations.lock().remove(&scope.path_of(task.agent, last_round)));
    match kept {
        None => Conversation::default(),
        Some(Some(conversation)) => conversation,
        Some(None) => {
            let (mut conversation, id) =
                (Conversation::default(), &scope.swarm.members[task.agent].id);
            scope.run.journal.log().extend(&mut conversation, &scope.path, id, last_round);
            conversation
        }
    }
}

fn items<'a>(scope: &Scope, task: &Task, input: &'a Input) -> Result<&'a Vec<Value>, Error> {
    let member = &scope.swarm.members[task.agent];
    let found = member.list.as_ref().and_then(|list| {
        let source = task.inputs.iter().position(|source| source.agent == list.agent)?;
        list.in_output(&input.given[source].ending.output)
    });
    found.and_then(Value::as_array).ok_or_else(|| {
        let (id, list) = (&member.id, member.spec.for_each.as_deref().unwrap_or_default());
        let found = found.map_or("missing".into(), |value| format!("{:.80}", value.to_string()));
        Error::agent(format!(
            "agent `{id}` runs for each item of `{list}`, which is no list: it is {found}"
        ))
    })
}

fn gather(scope: &Scope, path: &Path, items: usize) -> Result<Ending, Error> {
    let outputs = (0..items).map(|item| Ok(ending_at(scope, &path.item(item))?.output.clone()));
    Ok(Ending { output: outputs.collect::<Result<_, Error>>()?, matched: Vec::new(), error: None })
}

async fn finish(scope: &Scope, task: &Task, path: &Path, worked: Result<Ending, Error>) -> End {
    let routed = worked.and_then(|ending| match task.part {
        Part::Item(_) => Ok(ending),
        _ => Ok(Ending { matched: matching_edges(scope, task.agent, &ending)?, ..ending }),
    });
    match conclude(scope, task.agent, path, routed).await {
        Ok(ending) => End::Reached(Outcome::Done(ending.matched.clone())),
        Err(error) => End::Failed(error),
    }
}

fn matching_edges(scope: &Scope, agent: usize, ending: &Ending) -> Result<Vec<usize>, Error> {
    let swarm = &scope.swarm;
    let matches = |edge: usize| {
        swarm.conditions[edge]
            .as_ref()
            .is_none_or(|when| ending.error.is_none() && when.holds(&ending.output))
    };
    let edges = swarm.graph.outgoing(agent).iter().enumerate();
    catch_unwind(AssertUnwindSafe(|| {
        edges.filter(|(_, edge)| matches(**edge)).map(|(nth, _)| nth).collect()
    }))
    .map_err(|panic| {
        let id = &swarm.members[agent].id;
        Error::agent(format!(
            "the condition of an edge from `{id}` panicked: {}",
            panic_message(&*panic)
        ))
    })
}

/// Records how an activation or a delegation came out.
pub(crate) async fn conclude(
    scope: &Scope,
    agent: usize,
    path: &Path,
    worked: Result<Ending, Error>,
) -> Result<Arc<Ending>, Error> {
    let (run, id) = (&scope.run, &scope.swarm.members[agent].id);
    let recorded = run.recorded.as_ref().and_then(|recorded| recorded.lock().ending(path));
    let worked = worked.and_then(|ending| match recorded {
        Some(recorded) if recorded.output != ending.output => {
            let difference = difference(&as_text(&recorded.output), &as_text(&ending.output));
            Err(Error::new(
                ErrorCode::ReplayDiverged,
                format!("agent `{id}` gives another output than recorded:\n{difference}"),
            ))
        }
        _ => Ok(Arc::new(ending)),
    });
    match worked {
        Ok(ending) => {
            if let Some(error) = &ending.error {
                let message = format!("the run went on without `{path}`: {error}");
                run.emit(id, path, || EventKind::Warning { message: message.clone() });
                run.record(path, 0, Entry::Warning(message));
            }
            run.record(path, 0, Entry::Ended(ending.clone()));
            run.journal.commit().await?;
            run.emit(id, path, || EventKind::AgentEnded { output: ending.output.clone() });
            Ok(ending)
        }
        Err(mut error) => {
            scope.swarm.secrets().mask_string(&mut error.message);
            run.record(path, 0, Entry::Failed(error.clone().into()));
            run.emit(id, path, || EventKind::AgentFailed { error: error.clone() });
            run.journal.commit().await?;
            Err(error)
        }
    }
}
