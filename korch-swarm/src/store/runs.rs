use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use korch_core::{ErrorCode, Secrets};

use super::{RunQuery, RunSummary, Store};
use crate::journal::{Entry, Record, Recording, now};
use crate::runtime::SIGNAL_INTERVAL;
use crate::{Decision, Error, Pause, Report, Status};

/// The runs in a store: list them, read them, decide their pauses, end and delete them.
/// It needs no swarm, so a process that only takes approvals can use it alone.
///
/// Every method fails with `STORE_FAILED` if the store does, and with `RUN_NOT_FOUND` for an
/// unknown id.
#[derive(Clone)]
pub struct Runs {
    store: Arc<dyn Store>,
    secrets: Secrets,
}

impl<S: Store> From<S> for Runs {
    fn from(store: S) -> Self {
        Self::from(Arc::new(store) as Arc<dyn Store>)
    }
}

impl From<Arc<dyn Store>> for Runs {
    fn from(store: Arc<dyn Store>) -> Self {
        Self { store, secrets: Secrets::default() }
    }
}

impl Runs {
    /// The runs in this store.
    pub fn new(store: impl Store) -> Self {
        store.into()
    }

    /// Masks these secrets in what people answer, as it is stored and as it is read for a recording.
    /// [`Swarm::runs`](crate::Swarm::runs) sets the swarm's.
    #[must_use]
    pub fn masking(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// The store itself.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// The runs that match, newest first.
    pub async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        self.store.list(query).await
    }

    /// The runs to resume after a restart: those that were interrupted, and those that are paused
    /// with a decision that came after their last start. It reads the journal of each paused run
    /// that has had a decision.
    pub async fn stranded(&self) -> Result<Vec<RunSummary>, Error> {
        let all = |status| RunQuery::default().status(status).limit(usize::MAX);
        let mut stranded = self.list(&all(Status::Interrupted)).await?;
        for run in self.list(&all(Status::Paused)).await? {
            match self.has_fresh_decision(&run.run_id).await {
                Ok(true) => stranded.push(run),
                Err(error) if error.code != ErrorCode::RunNotFound => return Err(error),
                _ => {}
            }
        }
        Ok(stranded)
    }

    async fn has_fresh_decision(&self, run: &str) -> Result<bool, Error> {
        if self.store.signals(run, 0).await?.is_empty() {
            return Ok(false);
        }
        // Not since the last stop: a driver can miss a decision that is written just before it.
        let records = self.store.read(run, 0).await?;
        let entries = records.iter().rev().map(|record| &record.entry);
        let mut latest = entries.take_while(|entry| !matches!(entry, Entry::Opened { .. }));
        Ok(latest.any(|entry| matches!(entry, Entry::Decided { .. })))
    }

    /// A run's status and labels, without reading its journal.
    pub async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        self.store.summary(run).await
    }

    /// Whether an engine, such as Temporal, has the run, so that a decision wakes it without a
    /// resume.
    pub async fn is_on_engine(&self, run: &str) -> Result<bool, Error> {
        match self.store.shared() {
            Some(shared) => Ok(shared.job(run).await?.is_some()),
            None => Ok(false),
        }
    }

    /// Waits while a run is being driven, and says whether it has to be resumed then for a decision
    /// to take effect. [`Launch::decide`](crate::Launch::decide) does so for a caller with a swarm.
    ///
    /// That is true of a paused run, whose driver may have paused just before the decision came,
    /// unless it is [on an engine](Self::is_on_engine). It is false of one whose driver failed or
    /// was stopped: to go on with that is somebody's choice.
    pub async fn outwait_driver(&self, run: &str) -> Result<bool, Error> {
        loop {
            match self.summary(run).await?.status {
                Status::Running => tokio::time::sleep(SIGNAL_INTERVAL).await,
                Status::Paused => return Ok(!self.is_on_engine(run).await?),
                _ => return Ok(false),
            }
        }
    }

    /// A run's report, whether it is live or not.
    pub async fn report(&self, run: &str) -> Result<Report, Error> {
        // Asked on both sides, so that a run which ends or begins meanwhile never looks interrupted.
        let is_driven =
            async || Ok::<_, Error>(self.summary(run).await?.status != Status::Interrupted);
        let (driven, records) = (is_driven().await?, self.store.read(run, 0).await?);
        Ok(Report::read(run, &records, driven || is_driven().await?))
    }

    /// A run's whole journal, with the conversations that it inherited.
    pub async fn recording(&self, run: &str) -> Result<Recording, Error> {
        let mut recording = self.own_records(run).await?;
        recording.records.iter_mut().for_each(|record| record.mask_decision(&self.secrets));
        if let Some(earlier) = recording.origin().after.clone() {
            recording.records.splice(1..1, self.bequest(earlier).await?);
        }
        Ok(recording)
    }

    async fn own_records(&self, run: &str) -> Result<Recording, Error> {
        Recording::new(run, self.store.read(run, 0).await?)
    }

    /// The conversations that a run leaves to a follow-up.
    pub(crate) async fn bequest(&self, run: String) -> Result<Vec<Record>, Error> {
        let (mut chain, mut seen, mut next) = (Vec::new(), HashSet::default(), Some(run));
        while let Some(run) = next.filter(|run| seen.insert(run.clone())) {
            let recording = self.own_records(&run).await?;
            next = recording.origin().after.clone();
            chain.push(recording.records);
        }
        Ok(Recording::bequest(chain.into_iter().rev()))
    }

    /// Up to `limit` undecided pauses of all runs, oldest first, each with its run's id.
    pub async fn open_pauses(&self, limit: usize) -> Result<Vec<(String, Pause)>, Error> {
        self.store.open_pauses(limit).await
    }

    /// Decides a pause, given as itself or by its id. A live run goes on within a second; any other
    /// when it is resumed. [`Launch::decide`](crate::Launch::decide) does both.
    ///
    /// # Errors
    /// `PAUSE_NOT_FOUND`, `ALREADY_DECIDED`, `RUN_CANCELLED`, and those of [`Pause::check`].
    pub async fn decide(
        &self,
        run: &str,
        pause: impl AsRef<str>,
        decision: Decision,
    ) -> Result<(), Error> {
        let pause = self.store.pause(run, pause.as_ref()).await?;
        self.store.signal(run, pause.record_of(decision, &self.secrets)?).await
    }

    /// Ends a run for good. No side effect starts after this has returned, and a live run stops
    /// within a second. Cancelling twice is no error.
    ///
    /// # Errors
    /// `INVALID` if the run has completed.
    pub async fn cancel(&self, run: &str) -> Result<(), Error> {
        match self.store.signal(run, Record::of_run(Entry::Cancelled)).await {
            Err(error) if error.code == ErrorCode::RunCancelled => Ok(()),
            other => other,
        }
    }

    /// Removes a run.
    ///
    /// # Errors
    /// `RUN_BUSY` while it is driven; `INVALID` while a follow-up needs its conversations.
    pub async fn delete(&self, run: &str) -> Result<(), Error> {
        self.store.delete(run).await
    }

    /// Removes the completed and cancelled runs that ended longer ago than this, and returns their
    /// ids. A run that can still be resumed stays, and so does one that a follow-up needs.
    pub async fn prune(&self, older_than: Duration) -> Result<Vec<String>, Error> {
        let cutoff = now().saturating_sub(older_than.as_millis().try_into().unwrap_or(u64::MAX));
        let mut removed = Vec::new();
        // Newest first, so a follow-up goes before the run that it needs.
        for run in self.list(&RunQuery::default().limit(usize::MAX)).await? {
            if run.status.is_final() && run.updated_at <= cutoff {
                match self.delete(&run.run_id).await {
                    Ok(()) => removed.push(run.run_id),
                    Err(error) if error.code == ErrorCode::StoreFailed => return Err(error),
                    Err(_) => {}
                }
            }
        }
        Ok(removed)
    }
}

impl fmt::Debug for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runs").finish_non_exhaustive()
    }
}
