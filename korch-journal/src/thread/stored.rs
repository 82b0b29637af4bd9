use std::sync::Arc;

use korch_core::{Error, ErrorCode, RunId};
use serde::de::DeserializeOwned;

use crate::record::{InThread, Purpose};
use crate::state::RunSummary;
use crate::store::{Refusal, RunQuery, Runs, check_id};
use crate::subscription::Subscription;

/// A thread in a store: read it, rewind it, end it and delete it. Sending to it takes a swarm.
///
/// A thread that has no run yet is empty, and that is no error.
#[derive(Clone, Debug)]
pub struct StoredThread {
    pub(super) runs: Runs,
    pub(super) id: Arc<str>,
}

impl Runs {
    /// The thread of this id.
    pub fn thread(&self, id: impl AsRef<str>) -> StoredThread {
        StoredThread { runs: self.clone(), id: id.as_ref().into() }
    }
}

impl StoredThread {
    /// The thread's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The runs of its store.
    pub fn runs(&self) -> &Runs {
        &self.runs
    }

    pub(super) fn query(&self) -> RunQuery {
        RunQuery::default().thread(self.id())
    }

    /// The place of a new run in it.
    ///
    /// # Errors
    /// `INVALID` unless its id has 1 to 200 bytes and no control character.
    pub fn place(&self, purpose: Purpose) -> Result<Arc<InThread>, Error> {
        check_id("thread's id", &self.id)?;
        Ok(InThread { id: self.id.clone(), purpose }.into())
    }

    /// Its latest run, which has its labels and its context.
    pub async fn latest(&self) -> Result<Option<RunSummary>, Error> {
        Ok(self.runs.list(&self.query().limit(1)).await?.pop())
    }

    /// Its latest run, if this turn is the last that started: the runs after it are messages that
    /// steered it or are queued.
    ///
    /// # Errors
    /// `RUN_BUSY` if a later turn has started.
    pub async fn end_after(&self, turn: RunSummary) -> Result<RunSummary, Error> {
        let latest = self.latest().await?.unwrap_or_else(|| turn.clone());
        let mut run = latest.clone();
        while run.run_id != turn.run_id {
            let Some(earlier) = run.after.filter(|_| run.is_unstarted) else {
                let why = format!(
                    "thread {} has gone on since turn {}: send to it, or rewind it",
                    self.id, turn.run_id
                );
                return Err(Error::new(ErrorCode::RunBusy, why));
            };
            run = self.runs.summary(&earlier).await?;
        }
        Ok(latest)
    }

    /// Its shared state of this name, as the latest turn that has started has it.
    ///
    /// # Errors
    /// `INVALID` if it is of another type.
    pub async fn state<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, Error> {
        let mut next = self.latest().await?;
        while let Some(run) = next {
            match run.after.filter(|_| run.is_unstarted) {
                Some(earlier) => next = Some(self.runs.summary(&earlier).await?),
                None => return self.runs.recording(&run.run_id).await?.state().shared_as(key),
            }
        }
        Ok(T::default())
    }

    /// The summary of one of its runs.
    ///
    /// # Errors
    /// `RUN_NOT_FOUND` for a run of another thread too.
    pub async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        let summary = self.runs.summary(run).await?;
        let is_own = summary.thread.as_ref() == Some(&self.id);
        is_own.then_some(summary).ok_or_else(|| Refusal::NotFound.of(run))
    }

    /// As [`Runs::subscribe`], for one of its own runs.
    ///
    /// # Errors
    /// As [`summary`](Self::summary).
    pub async fn subscribe(
        &self,
        run: &str,
        after: impl Into<Option<usize>>,
    ) -> Result<Subscription, Error> {
        let after = after.into();
        self.summary(run).await?;
        self.runs.subscribe(run, after).await
    }

    /// The turn that is running, paused or interrupted, if there is one, and then the queue.
    pub async fn unfinished(&self) -> Result<Vec<RunSummary>, Error> {
        let mut unfinished = Vec::new();
        let mut query = self.query().limit(2);
        'pages: loop {
            let page = self.runs.list(&query).await?;
            let Some(last) = page.last() else { break };
            query = self.query().before(last.run_id.as_str());
            for run in page {
                let is_unstarted = run.is_unstarted;
                unfinished.extend((!run.status.has_ended()).then_some(run));
                if !is_unstarted {
                    break 'pages;
                }
            }
        }
        unfinished.reverse();
        Ok(unfinished)
    }

    /// Cancels the turn that is under way and those that are queued, and returns their ids. What was
    /// said and done in them stays in the conversation, and the thread takes new messages.
    pub async fn cancel(&self) -> Result<Vec<RunId>, Error> {
        let mut cancelled = Vec::new();
        // Newest first, so that none starts because the one before it has ended.
        for run in self.unfinished().await?.into_iter().rev() {
            if self.cancel_turn(&run.run_id).await? {
                cancelled.push(run.run_id);
            }
        }
        cancelled.reverse();
        Ok(cancelled)
    }

    /// Cancels one of its runs. False if that has ended for good in another way.
    pub async fn cancel_turn(&self, run: &str) -> Result<bool, Error> {
        match self.runs.cancel(run).await {
            Err(error) if error.code == ErrorCode::Invalid => {
                let has_ended = self.runs.summary(run).await?.is_final();
                if has_ended { Ok(false) } else { Err(error) }
            }
            cancelled => cancelled.map(|()| true),
        }
    }

    /// Removes the thread with all its runs and their forks, and returns their ids.
    ///
    /// # Errors
    /// As [`Runs::delete_all`]: cancel a turn that is running, and wait for it, first.
    pub async fn delete(&self) -> Result<Vec<RunId>, Error> {
        self.runs.delete_all(&self.query()).await
    }
}
