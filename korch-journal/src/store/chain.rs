//! One run after another: the follower waits until nothing more can happen in the earlier one, and
//! inherits what that has left.

use std::time::Duration;

use foldhash::HashSet;
use korch_core::{Error, ErrorCode, RunId};
use tokio::time::Instant;

use super::runs::Runs;
use super::waiter::Waiter;
use crate::history::History;
use crate::record::{Origin, Record, RunEntry, StepEntry};
use crate::recording::Recording;
use crate::state::{RunState, RunSummary};
use crate::status::Status;
use crate::time::now;

/// How long the side effects of a cancelled run have to end, and a little more to be recorded.
const CANCEL_WAIT: Duration = Duration::from_secs(6);

/// When the workers of an engine, which no store can see, have had their time after a cancellation.
pub(crate) fn end_of_cancellation(cancelled: &RunSummary) -> Instant {
    let passed = Duration::from_millis(now().saturating_sub(cancelled.updated_at));
    Instant::now() + CANCEL_WAIT.saturating_sub(passed)
}

impl Runs {
    /// Makes this run, and those before it, ready to be followed: it waits for a cancelled one to
    /// record its last side effects, and leaves a failed one unable to be resumed.
    ///
    /// # Errors
    /// If it has not ended: `RUN_BUSY` in a thread, and else `INVALID`.
    pub async fn seal(&self, run: &RunSummary) -> Result<(), Error> {
        let mut earlier = Some(run.clone());
        while let Some(run) = earlier.take() {
            let run = self.seal_one(run).await?;
            if let Some(before) = run.after.filter(|_| run.is_unstarted) {
                earlier = Some(self.summary(&before).await?);
            }
        }
        Ok(())
    }

    async fn seal_one(&self, mut run: RunSummary) -> Result<RunSummary, Error> {
        let mut waiter = None;
        loop {
            let is_sealed = match run.status {
                Status::Completed => return Ok(run),
                Status::Failed => run.is_followed || self.mark_followed(&run.run_id).await?,
                Status::Cancelled => !run.is_held && self.fence_workers(&run).await?,
                _ => return Err(run.unended()),
            };
            if is_sealed {
                return Ok(run);
            }
            match &mut waiter {
                None => waiter = Some(Waiter::new(self.store(), &run.run_id)),
                Some(waiter) => waiter.changed().await,
            }
            run = self.summary(&run.run_id).await?;
        }
    }

    /// False if somebody else has the run, or has changed it.
    async fn mark_followed(&self, run: &str) -> Result<bool, Error> {
        let lease = match self.store().claim(run).await {
            Err(error) if error.code == ErrorCode::RunBusy => return Ok(false),
            claimed => claimed?,
        };
        let state = self.state(run).await?;
        let has_failed = state.status() == Status::Failed;
        if has_failed {
            lease.append(state.closing_records()).await?;
        }
        lease.release().await;
        Ok(has_failed)
    }

    /// Gives an engine's workers their time, and then stops their writes.
    async fn fence_workers(&self, run: &RunSummary) -> Result<bool, Error> {
        if self.store().shared().is_none() || run.is_unstarted {
            return Ok(true);
        }
        let deadline = end_of_cancellation(run);
        let mut waiter = Waiter::new(self.store(), &run.run_id);
        while Instant::now() < deadline && self.state(&run.run_id).await?.has_running_side_effects()
        {
            waiter.changed().await;
        }
        match self.store().claim(&run.run_id).await {
            Ok(lease) => lease.release().await,
            Err(error) if error.code == ErrorCode::RunBusy => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// The record that gives a run which is about to start what it inherits, if it follows another.
    /// That one has to be [sealed](Self::seal). Store the record unless it
    /// [is inherited](Record::is_inherited).
    ///
    /// Given a summary of that run which has just been read, it need not read one that it
    /// [has kept](Self::keep_for_follower).
    pub async fn begin_after(
        &self,
        run: &RunId,
        origin: &Origin,
        summary: Option<&RunSummary>,
    ) -> Result<Option<Record>, Error> {
        let Some(earlier) = &origin.after else { return Ok(None) };
        let summary = summary.filter(|it| it.run_id == *earlier);
        let mut history = match summary.and_then(|it| self.histories().take_after(it)) {
            Some(history) => history,
            None => self.history_after(earlier).await?,
        };
        let record = history.begin_run();
        self.histories().insert(run, origin.nonce, history);
        Ok(Some(record))
    }

    /// Keeps a stored run in memory for the one that will follow it, if it is a completed turn.
    pub fn keep_for_follower(&self, run: &RunSummary, recording: impl FnOnce() -> Recording) {
        if run.status == Status::Completed && run.thread.is_some() {
            self.histories().complete(run, recording());
        }
    }

    /// What a run that has started inherited. It is for a run whose own records
    /// [do not say](crate::Recording::has_inheritance).
    pub async fn inherited_by(
        &self,
        run: &RunId,
        origin: &Origin,
    ) -> Result<Option<Record>, Error> {
        let Some(earlier) = &origin.after else { return Ok(None) };
        if let Some(history) = self.histories().get(run, origin.nonce) {
            return Ok(Some(history.record()));
        }
        let history = self.history_after(earlier).await?;
        let record = history.record();
        self.histories().insert(run, origin.nonce, history);
        Ok(Some(record))
    }

    /// Reads back as far as a checkpoint, or a run whose history this process has.
    pub(crate) async fn history_after(&self, run: &RunId) -> Result<History, Error> {
        let mut history = History::default();
        let mut chain = Vec::new();
        let mut seen = HashSet::default();
        let mut next = Some(run.clone());
        while let Some(run) = next.take().filter(|run| seen.insert(run.clone())) {
            let recording = self.own_records(&run).await?;
            match self.histories().take(&run, recording.origin().nonce) {
                Some(known) => history = known,
                None if recording.has_inheritance() => {}
                None => next.clone_from(&recording.origin().after),
            }
            chain.push(recording);
        }
        Ok(chain.into_iter().rev().fold(history, History::after))
    }
}

impl RunSummary {
    /// The refusal to follow it before it has ended.
    pub fn unended(&self) -> Error {
        let Self { run_id, status, .. } = self;
        let code = if self.thread.is_some() { ErrorCode::RunBusy } else { ErrorCode::Invalid };
        Error::new(
            code,
            format!("only a run that has ended can be followed, and run {run_id} is {status}"),
        )
    }
}

impl RunState {
    /// The records with which a failed run gives way to the one that follows it.
    pub fn closing_records(&self) -> Vec<Record> {
        let open = self.pauses().filter(|it| it.resolution.is_none());
        let withdrawn = open
            .map(|it| Record::of_step(it.pause.key(), StepEntry::Withdrawn(it.pause.id.clone())));
        withdrawn.chain([Record::of_run(RunEntry::Followed)]).collect()
    }
}
