use std::collections::BTreeMap;

use korch_core::Usage;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::journal::{Entry, Record};
use crate::{Error, Status};

/// How much of the objective a summary keeps, in characters.
const OBJECTIVE_CHARS: usize = 300;

/// A run as a listing shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run's id.
    pub run_id: String,
    /// Where it stands.
    pub status: Status,
    /// The beginning of its objective.
    pub objective: String,
    /// When it was made, in milliseconds since 1970.
    pub created_at: u64,
    /// When its status last changed, in milliseconds since 1970.
    pub updated_at: u64,
    /// Its usage when it last stopped.
    pub usage: Usage,
    /// The run that it follows.
    pub after: Option<String>,
    /// The labels that its callers gave it.
    pub labels: BTreeMap<String, String>,
}

impl RunSummary {
    /// The summary of a run that has no record yet.
    pub fn new(run_id: &str) -> Self {
        Self {
            run_id: run_id.into(),
            status: Status::Interrupted,
            objective: String::new(),
            created_at: 0,
            updated_at: 0,
            usage: Usage::default(),
            after: None,
            labels: BTreeMap::new(),
        }
    }

    /// Whether this record changes a summary. The steps of a run do not.
    pub fn is_changed_by(record: &Record) -> bool {
        matches!(
            record.entry,
            Entry::Created(_) | Entry::Opened { .. } | Entry::Stopped(_) | Entry::Cancelled
        )
    }

    /// Takes in the run's next record.
    pub fn apply(&mut self, record: &Record) {
        match &record.entry {
            Entry::Created(origin) => {
                self.objective = origin.objective.text.chars().take(OBJECTIVE_CHARS).collect();
                (self.created_at, self.after) = (record.at, origin.after.clone());
            }
            Entry::Opened { labels, .. } => self.labels.extend(labels.clone()),
            Entry::Stopped(stop) => self.usage = stop.usage,
            _ => {}
        }
        if Self::is_changed_by(record) {
            (self.status, self.updated_at) = (self.status.after(&record.entry), record.at);
        }
    }

    /// The summary as a store returns it: a running run that nobody holds is interrupted.
    #[must_use]
    pub fn driven(mut self, held: bool) -> Self {
        if self.status == Status::Running && !held {
            self.status = Status::Interrupted;
        }
        self
    }

    /// Checks that the run can still take a decision or a cancellation.
    ///
    /// # Errors
    /// `RUN_CANCELLED`, or `INVALID` if it has completed.
    pub fn admit_signal(&self) -> Result<(), Error> {
        match self.status {
            Status::Cancelled => Err(Refusal::Cancelled.of(&self.run_id)),
            Status::Completed => Err(Error::invalid(format!("run {} has completed", self.run_id))),
            _ => Ok(()),
        }
    }
}

/// Which runs to list. The default is the newest 50.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct RunQuery {
    /// Only runs with this status.
    pub status: Option<Status>,
    /// Only runs whose id or summarised objective holds this, in any ASCII case.
    pub search: Option<String>,
    /// Only runs made before the one of this id: the last of the page before.
    pub before: Option<String>,
    /// At most so many.
    pub limit: usize,
}

impl Default for RunQuery {
    fn default() -> Self {
        Self { status: None, search: None, before: None, limit: 50 }
    }
}

impl RunQuery {
    /// Sets the field of this name.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Sets the field of this name.
    pub fn search(self, text: impl Into<String>) -> Self {
        Self { search: Some(text.into()), ..self }
    }

    /// Sets the field of this name.
    pub fn before(self, run_id: impl Into<String>) -> Self {
        Self { before: Some(run_id.into()), ..self }
    }

    /// Sets the field of this name.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Whether a summary has the status and holds the text.
    pub fn matches(&self, run: &RunSummary) -> bool {
        let holds = |text: &String| {
            let text = text.to_ascii_lowercase();
            [&run.run_id, &run.objective]
                .iter()
                .any(|field| field.to_ascii_lowercase().contains(&text))
        };
        self.status.is_none_or(|status| status == run.status)
            && self.search.as_ref().is_none_or(holds)
    }
}
