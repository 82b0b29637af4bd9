use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet, HashSetExt};
use korch_core::{ErrorCode, Usage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Entry, Path, Record, Shape};
use crate::{Error, Pause};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A process is driving it.
    Running,
    /// Its process ended in the middle. It can be resumed.
    Interrupted,
    /// Nothing can go on until a person decides.
    Paused,
    /// It has its answer.
    Completed,
    /// An agent failed or a limit was hit. It can be resumed.
    Failed,
    /// It was ended for good.
    Cancelled,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 6] = [
        Self::Running,
        Self::Interrupted,
        Self::Paused,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
    ];

    /// The status as reports write it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether nothing more will ever happen to the run.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }

    /// The status after this entry.
    pub(crate) fn after(self, entry: &Entry) -> Self {
        match entry {
            _ if self == Self::Cancelled => self,
            Entry::Opened { .. } => Self::Running,
            Entry::Stopped(stop) => stop.status,
            Entry::Cancelled => Self::Cancelled,
            _ => self,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Status {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|status| status.as_str() == text).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            Error::invalid(format!("`{text}` is not a status; there are {known}"))
        })
    }
}

/// What a run has come to. It does not depend on timing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The run's id.
    pub run_id: String,
    /// Where it stands.
    pub status: Status,
    /// The final agent's output, or the outputs of several under their ids. Only a completed run
    /// has one.
    pub answer: Option<Value>,
    /// The latest output of each agent that has one, in declared order.
    pub outputs: Map<String, Value>,
    /// The undecided pauses, in the order of their agents and calls.
    pub pauses: Vec<Pause>,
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
        let Some(answer) = &self.answer else {
            let failure = self.error.clone().filter(|_| self.status == Status::Failed);
            let code = if self.status == Status::Cancelled {
                ErrorCode::RunCancelled
            } else {
                ErrorCode::Invalid
            };
            let unfinished = format!("run {} has no answer: it is {}", self.run_id, self.status);
            return Err(failure.unwrap_or_else(|| Error::new(code, unfinished)));
        };
        T::deserialize(answer)
            .map_err(|why| Error::invalid(format!("the answer is not of that type: {why}")))
    }

    /// Reads a report from a run's records. `driven` says whether a process holds the run.
    pub(crate) fn read(run_id: &str, records: &[Record], driven: bool) -> Self {
        let (mut status, mut usage, mut stop) = (Status::Interrupted, Usage::default(), None);
        let (mut shape, mut latest, mut decided) = (None, HashMap::default(), HashSet::new());
        let (mut pauses, mut warnings) = (Vec::new(), Vec::new());
        for Record { path, entry, .. } in records {
            status = status.after(entry);
            entry.usage().into_iter().for_each(|more| usage += more);
            match entry {
                Entry::Opened { shape: new, .. } => (shape, stop) = (new.as_ref().or(shape), None),
                Entry::Stopped(stopped) => stop = Some(stopped),
                Entry::Paused(pause) => pauses.push(pause),
                Entry::Decided { pause, .. } => _ = decided.insert(pause),
                Entry::Warning(text) => warnings.push((path, text)),
                Entry::Ended(ending) if path.is_round() => {
                    _ = latest.insert(path.root_agent(), &ending.output)
                }
                _ => {}
            }
        }
        if status == Status::Running && !driven {
            status = Status::Interrupted;
        }
        let ids = shape.into_iter().flat_map(|shape| &shape.agents).map(|agent| &agent.id);
        let labelled = |id: &Arc<str>| Some((id.to_string(), (*latest.get(&**id)?).clone()));
        let answer =
            stop.filter(|_| status == Status::Completed).and_then(|stop| match &*stop.answer {
                [one] => latest.get(&**one).copied().cloned(),
                several => Some(Value::Object(several.iter().filter_map(labelled).collect())),
            });

        let can_wait =
            |pause: &Pause| if pause.live { status == Status::Running } else { !status.is_final() };
        pauses.retain(|pause| can_wait(pause) && !decided.contains(&pause.id));
        if pauses.len() > 1 || warnings.len() > 1 {
            let order = Order::new(shape.map(|shape| &**shape));
            pauses.sort_by_cached_key(|pause| order.key(&pause.path, pause.step));
            warnings.sort_by_cached_key(|(path, _)| order.key(path, 0));
            let mut seen = HashSet::new();
            warnings.retain(|(_, text)| seen.insert(*text));
        }
        Self {
            run_id: run_id.into(),
            status,
            answer,
            outputs: ids.filter_map(labelled).collect(),
            pauses: pauses.into_iter().map(|pause| (**pause).clone()).collect(),
            warnings: warnings.into_iter().map(|(_, text)| text.clone()).collect(),
            error: stop.and_then(|stop| stop.error.clone()),
            usage,
        }
    }
}

/// An order of steps that timing cannot change: by agent as declared, then by round, item and step.
struct Order<'a>(HashMap<&'a str, usize>);

impl<'a> Order<'a> {
    fn new(shape: Option<&'a Shape>) -> Self {
        let agents = shape.into_iter().flat_map(|shape| &shape.agents);
        Self(agents.enumerate().map(|(position, agent)| (&*agent.id, position)).collect())
    }

    fn key(&self, path: &Path, step: u32) -> (Option<usize>, Vec<u64>, Path) {
        (self.0.get(path.root_agent()).copied(), path.numbers(step), path.clone())
    }
}
