use std::collections::BTreeMap;

use super::period::Period;
use crate::state::RunSummary;
use crate::status::Status;

/// Which runs to list. The default is the newest 50.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct RunQuery {
    /// Only runs with this status.
    pub status: Option<Status>,
    /// Only runs whose id and objective hold each of these words, in any order and case.
    pub search: Option<String>,
    /// Only runs made before the one of this id: the last of the page before.
    pub before: Option<String>,
    /// Only runs that were [due](RunSummary::due_at) by this time, in milliseconds since 1970.
    pub due_by: Option<u64>,
    /// Only runs of this thread.
    pub thread: Option<String>,
    /// Only runs that [begin a thread](RunSummary::begins_thread).
    pub first_turns: bool,
    /// Only runs that [need attention](RunSummary::needs_attention).
    pub needs_attention: bool,
    /// Only runs whose latest decision lies in this period.
    pub(super) decided_in: Option<Period>,
    /// Only runs that have each of these labels.
    pub labels: BTreeMap<String, String>,
    /// At most so many.
    pub limit: usize,
}

impl Default for RunQuery {
    fn default() -> Self {
        Self {
            status: None,
            search: None,
            before: None,
            due_by: None,
            thread: None,
            first_turns: false,
            needs_attention: false,
            decided_in: None,
            labels: BTreeMap::new(),
            limit: 50,
        }
    }
}

impl RunQuery {
    /// Lists only runs with this status.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Lists only runs whose id and objective hold each of these words.
    pub fn search(self, text: impl Into<String>) -> Self {
        Self { search: Some(text.into()), ..self }
    }

    /// Lists the page after the one that ended with this run.
    pub fn before(self, run_id: impl Into<String>) -> Self {
        Self { before: Some(run_id.into()), ..self }
    }

    /// Lists only runs that were due by this time.
    pub fn due_by(self, time: u64) -> Self {
        Self { due_by: Some(time), ..self }
    }

    /// Lists only the runs of this thread.
    pub fn thread(self, thread: impl Into<String>) -> Self {
        Self { thread: Some(thread.into()), ..self }
    }

    /// Lists only the first turn of each thread, and so the threads.
    pub fn first_turns(self) -> Self {
        Self { first_turns: true, ..self }
    }

    /// Lists only runs that [need attention](RunSummary::needs_attention).
    pub fn needing_attention(self) -> Self {
        Self { needs_attention: true, ..self }
    }

    /// Lists only runs with this label, and with any that were named before.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Lists at most so many runs.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Whether a store is to list this run, but for `before`. A store's `search` is a first sieve for
    /// [`Runs::list`](super::Runs::list): the id or the objective holds that text in any ASCII case,
    /// or the objective [may be cut](RunSummary::may_be_cut).
    pub fn matches(&self, run: &RunSummary) -> bool {
        let holds = |text: &String| {
            let text = text.to_ascii_lowercase();
            [run.run_id.as_str(), &run.objective]
                .iter()
                .any(|field| field.to_ascii_lowercase().contains(&text))
        };
        self.status.is_none_or(|status| status == run.status)
            && self.due_by.is_none_or(|time| run.due_at.is_some_and(|due| due <= time))
            && self.thread.as_deref().is_none_or(|thread| run.thread.as_deref() == Some(thread))
            && self.labels.iter().all(|(name, value)| run.labels.get(name) == Some(value))
            && (!self.first_turns || run.begins_thread())
            && (!self.needs_attention || run.needs_attention())
            && self.decided_in.is_none_or(|period| Period::of_decision(run).any(|it| it == period))
            && self.search.as_ref().is_none_or(|text| run.may_be_cut() || holds(text))
    }
}
