use korch_core::{Error, ErrorCode};

use crate::record::{Entry, Record, RunEntry};
use crate::state::{IndexChange, RunSummary};
use crate::status::Status;

/// The refusals of a [`Store`](super::Store), worded alike for all of them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Refusal<'a> {
    /// There is no such run.
    NotFound,
    /// The id is in use.
    Exists,
    /// Another lease is held.
    Busy,
    /// The run was cancelled.
    Cancelled,
    /// The run has no pause of this id.
    NoSuchPause(&'a str),
    /// The pause of this id has its decision.
    AlreadyDecided(&'a str),
    /// The run of this id follows it.
    FollowedBy(&'a str),
    /// It is not to follow the latest run of its thread: another came first.
    Overtaken,
}

impl Refusal<'_> {
    /// The error, for this run.
    pub fn of(self, run: &str) -> Error {
        let (code, message) = match self {
            Self::NotFound => (ErrorCode::RunNotFound, format!("the store has no run {run}")),
            Self::Exists => (
                ErrorCode::RunExists,
                format!("there is a run {run} already: resume it, or choose another id"),
            ),
            Self::Busy => (ErrorCode::RunBusy, format!("run {run} is being driven elsewhere")),
            Self::Overtaken => (
                ErrorCode::RunBusy,
                format!("run {run} does not follow the latest run of its thread"),
            ),
            Self::Cancelled => (ErrorCode::RunCancelled, format!("run {run} was cancelled")),
            Self::NoSuchPause(id) => {
                (ErrorCode::PauseNotFound, format!("run {run} has no pause {id}"))
            }
            Self::AlreadyDecided(id) => (
                ErrorCode::AlreadyDecided,
                format!("pause {id} of run {run} has been decided, or has ended"),
            ),
            Self::FollowedBy(next) => (
                ErrorCode::Invalid,
                format!(
                    "run {next} goes on with the conversations of run {run}: delete that one first"
                ),
            ),
        };
        Error::new(code, message)
    }
}

const MAX_SIGNALS: u32 = 10_000;

impl RunSummary {
    /// Checks that the run can take this record into its inbox. If the record
    /// [closes](IndexChange::closes) a pause, `is_open` says how that stands: `None` if the run has
    /// no such pause.
    ///
    /// # Errors
    /// `PAUSE_NOT_FOUND`, `ALREADY_DECIDED`, `RUN_CANCELLED`, `LIMIT_REACHED` for too many signals,
    /// or `INVALID` if it has ended for good in another way. A dismissal is refused only if the
    /// run has changed since it was seen.
    pub fn admit(&self, record: &Record, is_open: Option<bool>) -> Result<(), Error> {
        let run = &self.run_id;
        if let Entry::Run(RunEntry::Dismissed(dismissal)) = &record.entry {
            let changed =
                || Error::invalid(format!("run {run} has changed since: look at it again"));
            return (dismissal.seen == self.updated_at).then_some(()).ok_or_else(changed);
        }
        match (IndexChange::of(record).closes, is_open, self.status) {
            (Some(pause), None, _) => Err(Refusal::NoSuchPause(pause).of(run)),
            (Some(pause), Some(false), _) => Err(Refusal::AlreadyDecided(pause).of(run)),
            (.., Status::Cancelled) => Err(Refusal::Cancelled.of(run)),
            (.., Status::Completed) => Err(Error::invalid(format!("run {run} has completed"))),
            _ if self.is_followed => Err(Error::invalid(format!(
                "run {run} has failed, and another has gone on from there"
            ))),
            _ if self.signals >= MAX_SIGNALS
                && matches!(&record.entry, Entry::Run(RunEntry::Signal(it)) if !it.is_result) =>
            {
                let why = format!("run {run} has had {MAX_SIGNALS} signals, which is the limit");
                Err(Error::new(ErrorCode::LimitReached, why))
            }
            _ => Ok(()),
        }
    }
}
