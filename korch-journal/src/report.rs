use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use korch_core::{Error, ErrorCode, RunId, Usage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::decision::ReportedDecision;
use crate::path::Path;
use crate::pause::{EarlierCall, Pause};
use crate::shape::Shape;
use crate::state::RunState;
use crate::status::Status;

/// What a run has come to. But for its decisions, it does not depend on timing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The run's id.
    pub run_id: RunId,
    /// The thread that it is a turn of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The turn that this run's message steered, so that it had none of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_by: Option<RunId>,
    /// Where it stands.
    pub status: Status,
    /// The final agent's output, or the outputs of several under their ids. Only a completed run
    /// has one.
    pub answer: Option<Value>,
    /// The latest output of each agent that has one, in declared order.
    pub outputs: Map<String, Value>,
    /// The undecided pauses, in the order of their agents and calls.
    pub pauses: Vec<Pause>,
    /// Who decided what and when, in that order.
    #[serde(default)]
    pub decisions: Vec<ReportedDecision>,
    /// The side effects that began and have no known end, until a person settles them.
    #[serde(default)]
    pub in_doubt: Vec<EarlierCall>,
    /// What did not stop the run but should be known.
    pub warnings: Vec<String>,
    /// What failed. A paused run can have one too, from a branch that does not wait.
    pub error: Option<Error>,
    /// What the whole run has cost, across resumes.
    pub usage: Usage,
}

impl Report {
    /// The answer as a value of this type; `String` for an agent with no `output`.
    ///
    /// # Errors
    /// Unless the run completed: its own error if it failed. `INVALID` if the type does not fit.
    pub fn answer_as<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let Some(answer) = &self.answer else { return Err(self.why_unanswered()) };
        T::deserialize(answer).map_err(|why| {
            Error::invalid(format!("the answer is not of that type: {why}")).with_source(why)
        })
    }

    fn why_unanswered(&self) -> Error {
        let why = format!("run {} has no answer: it is {}", self.run_id, self.status);
        match (self.status, &self.error) {
            (Status::Failed, Some(error)) => error.clone(),
            (Status::Cancelled, _) => Error::new(ErrorCode::RunCancelled, why),
            _ => Error::invalid(why),
        }
    }
}

impl RunState {
    /// The report. `driven` says whether a process holds the run.
    pub fn report(&self, driven: bool) -> Report {
        let status = self.summary().status_if_driven(driven);
        let agents = self.shape().into_iter().flat_map(|shape| &shape.agents);
        let labelled = |id: &Arc<str>| Some((id.to_string(), self.latest_output(id)?.clone()));
        let completion = self.stop().filter(|_| status == Status::Completed);
        let answer = completion.and_then(|stop| match &*stop.answer {
            [] => None,
            [one] => self.latest_output(one).cloned(),
            several => Some(Value::Object(several.iter().filter_map(labelled).collect())),
        });

        let mut pauses: Vec<_> = self.open_pauses(driven).map(|it| (*it.pause).clone()).collect();
        let mut in_doubt = self.in_doubt(driven);
        // What a follow-up inherits is in the report of the run that made the call.
        in_doubt.retain(|call| call.run.is_none());
        let mut warnings: Vec<_> = self.warnings().iter().collect();
        if pauses.len() > 1 || in_doubt.len() > 1 || warnings.len() > 1 {
            let order = Order::new(self.shape());
            pauses.sort_by_cached_key(|pause| order.key(&pause.path, pause.step));
            in_doubt.sort_by_cached_key(|call| order.key(&call.path, call.step));
            warnings.sort_by_cached_key(|(path, _)| order.key(path, 0));
            let mut seen = HashSet::default();
            warnings.retain(|(_, text)| seen.insert(text));
        }

        Report {
            run_id: self.summary().run_id.clone(),
            thread: self.summary().thread.as_deref().map(Into::into),
            taken_by: self.taken_by().cloned(),
            status,
            answer,
            outputs: agents.filter_map(|agent| labelled(&agent.id)).collect(),
            pauses,
            decisions: self.decisions().collect(),
            in_doubt,
            warnings: warnings.into_iter().map(|(_, text)| text.to_string()).collect(),
            error: self.stop().and_then(|stop| stop.error.clone()),
            usage: self.summary().usage,
        }
    }

    /// The output of an agent's latest round that has one.
    pub fn latest_output(&self, agent: &str) -> Option<&Value> {
        let rounds = (1..).map_while(|round| self.ending(&Path::default().round(agent, round)));
        rounds.last().map(|ending| &ending.output)
    }
}

/// An order of steps that timing cannot change: by agent as declared, then by round, item and step.
struct Order<'a>(HashMap<&'a str, usize>);

impl<'a> Order<'a> {
    fn new(shape: Option<&'a Arc<Shape>>) -> Self {
        let agents = shape.into_iter().flat_map(|shape| &shape.agents);
        Self(agents.enumerate().map(|(position, agent)| (&*agent.id, position)).collect())
    }

    fn key(&self, path: &Path, step: u32) -> (Option<usize>, Vec<u64>, Path) {
        (self.0.get(path.root_agent()).copied(), path.numbers(step), path.clone())
    }
}
