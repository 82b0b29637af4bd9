use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use korch_core::{Error, ErrorCode, RunId, Secrets, Usage};

use super::history_cache::HistoryCache;
use super::interface::Store;
use super::query::RunQuery;
use crate::decision::Decision;
use crate::export::Exporter;
use crate::pause::Pause;
use crate::record::{Record, RunEntry};
use crate::recording::Recording;
use crate::report::Report;
use crate::state::{RunState, RunSummary};
use crate::status::Status;
use crate::time::timer_now;

/// How many records are held at a time where a run need not be in memory whole.
pub(crate) const PAGE: usize = 256;
/// How often to look whether a run still has its driver. A driver that dies tells nobody.
const DRIVER_CHECK_INTERVAL: Duration = Duration::from_millis(100);

type Check = dyn Fn(&Pause, &Decision) -> Result<(), Error> + Send + Sync;

/// The runs in a store: list them, read them, decide their pauses, end and delete them.
/// It needs no swarm, so a process that only takes approvals can use it alone.
///
/// Every method fails with `STORE_FAILED` if the store does, and with `RUN_NOT_FOUND` for an
/// unknown id.
#[derive(Clone)]
pub struct Runs {
    store: Arc<dyn Store>,
    secrets: Secrets,
    check: Option<Arc<Check>>,
    histories: Arc<HistoryCache>,
}

impl<S: Store> From<S> for Runs {
    fn from(store: S) -> Self {
        Self::from(Arc::new(store) as Arc<dyn Store>)
    }
}

impl From<Arc<dyn Store>> for Runs {
    fn from(store: Arc<dyn Store>) -> Self {
        Self { store, secrets: Secrets::default(), check: None, histories: Arc::default() }
    }
}

impl Runs {
    /// The runs in this store.
    pub fn new(store: impl Store) -> Self {
        store.into()
    }

    /// Masks these secrets in what people answer, as it is stored and as it is read for a recording.
    /// `Swarm::runs` sets the swarm's.
    #[must_use]
    pub fn masking(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Has each decision pass this check before it is recorded. `Swarm::runs` sets one that
    /// refuses to approve what the swarm's rules deny by now.
    #[must_use]
    pub fn checking(
        self,
        check: impl Fn(&Pause, &Decision) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self { check: Some(Arc::new(check)), ..self }
    }

    pub(super) fn check(&self, pause: &Pause, decision: &Decision) -> Result<(), Error> {
        self.check.as_ref().map_or(Ok(()), |check| check(pause, decision))
    }

    /// The secrets that it masks.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub(super) fn histories(&self) -> &HistoryCache {
        &self.histories
    }

    /// The store itself.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// The runs that match, newest first.
    pub async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error> {
        match &query.search {
            Some(words) => self.search(query, words).await,
            None => self.store.list(query).await,
        }
    }

    /// What all the runs that match have cost, whatever the query's limit. Each model call counts
    /// once: a fork does not count the steps that it copied.
    pub async fn usage(&self, query: &RunQuery) -> Result<Usage, Error> {
        let mut usage = Usage::default();
        self.for_each_run(query, |run| usage += run.usage).await?;
        Ok(usage)
    }

    /// Goes over every run that matches, newest first, holding few at a time.
    pub async fn for_each_run(
        &self,
        query: &RunQuery,
        mut take: impl FnMut(RunSummary),
    ) -> Result<(), Error> {
        let mut query = query.clone().limit(4 * PAGE);
        loop {
            let page = self.list(&query).await?;
            let last = page.last().filter(|_| page.len() == query.limit);
            query.before = last.map(|run| run.run_id.to_string());
            page.into_iter().for_each(&mut take);
            if query.before.is_none() {
                return Ok(());
            }
        }
    }

    /// The runs to resume after a restart: those that were interrupted, those that are paused and
    /// due, and each queued message whose turn has come and that nobody waits for.
    pub async fn stranded(&self) -> Result<Vec<RunSummary>, Error> {
        let all = RunQuery::default().limit(usize::MAX);
        let mut stranded = Vec::new();
        for query in [
            all.clone().status(Status::Interrupted),
            all.clone().due_by(timer_now()),
            all.status(Status::Queued),
        ] {
            for run in self.list(&query).await? {
                if self.can_go_on(&run).await? {
                    stranded.push(run);
                }
            }
        }
        Ok(stranded)
    }

    /// Whether a run is one of those that [`stranded`](Self::stranded) lists.
    pub async fn can_go_on(&self, run: &RunSummary) -> Result<bool, Error> {
        Ok(match run.status {
            _ if run.is_rehearsal => false,
            Status::Interrupted => true,
            // An engine has timers of its own, and hears of every decision.
            Status::Paused => run.is_due(timer_now()) && !self.is_on_engine(&run.run_id).await?,
            Status::Queued => !run.is_held && self.is_next_in_thread(run).await?,
            _ => false,
        })
    }

    async fn is_next_in_thread(&self, queued: &RunSummary) -> Result<bool, Error> {
        let mut earlier = queued.after.clone();
        while let Some(id) = earlier {
            let run = match self.summary(&id).await {
                // The thread has been deleted since it was listed.
                Err(error) if error.code == ErrorCode::RunNotFound => return Ok(false),
                run => run?,
            };
            if !run.status.has_ended() {
                return Ok(false);
            }
            earlier = run.after.filter(|_| run.is_unstarted);
        }
        Ok(true)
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
    /// to take effect. `Launch::decide` does so for a caller with a swarm.
    ///
    /// That is true of a paused run, whose driver may have paused just before the decision came,
    /// unless it is [on an engine](Self::is_on_engine). It is false of one whose driver failed or
    /// was stopped: to go on with that is somebody's choice.
    pub async fn outwait_driver(&self, run: &str) -> Result<bool, Error> {
        loop {
            match self.summary(run).await?.status {
                Status::Running => tokio::time::sleep(DRIVER_CHECK_INTERVAL).await,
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
        let driven = is_driven().await?;
        let state = self.state(run).await?;
        Ok(state.report(driven || is_driven().await?))
    }

    /// What follows from a run's own records, without what it inherited.
    pub async fn state(&self, run: &str) -> Result<RunState, Error> {
        let mut state = RunState::new(run);
        self.for_each_page(run, |records| {
            records.iter().for_each(|record| state.apply(record));
            Ok(())
        })
        .await?;
        Ok(state)
    }

    /// A run's whole journal, with what it inherited.
    pub async fn recording(&self, run: &str) -> Result<Recording, Error> {
        let mut recording = self.own_records(run).await?;
        recording.inherit(self.unstored_inheritance(&recording).await?);
        Ok(recording)
    }

    /// `beginning` has the run's records up to its first agent's, or all.
    async fn unstored_inheritance(&self, beginning: &Recording) -> Result<Option<Record>, Error> {
        if beginning.has_inheritance() || !beginning.has_started() {
            return Ok(None);
        }
        self.inherited_by(beginning.run_id(), beginning.origin()).await
    }

    /// Writes a run as [`Recording::export`] does, without holding all of it in memory.
    ///
    /// # Errors
    /// `INVALID` if the writer fails, with its error as the source.
    pub async fn export(&self, run: &str, writer: impl Write) -> Result<(), Error> {
        let unwritten = |why: std::io::Error| {
            Error::invalid(format!("the export cannot be written: {why}")).with_source(why)
        };
        let beginning = Recording::new(run, self.read(run, 0, PAGE).await?)?;
        let mut inherited = self.unstored_inheritance(&beginning).await?;
        drop(beginning);
        let mut exporter = Exporter::new(writer, run.into()).map_err(unwritten)?;
        self.for_each_page(run, |mut records| {
            let after_first = records.len().min(1);
            records.splice(after_first..after_first, inherited.take());
            exporter.write(&records).map_err(unwritten)
        })
        .await
    }

    async fn for_each_page(
        &self,
        run: &str,
        mut take: impl FnMut(Vec<Record>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for skip in (0..).step_by(PAGE) {
            let records = self.read(run, skip, PAGE).await?;
            let is_last = records.len() < PAGE;
            take(records)?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// Up to `limit` of a run's own records without the first `skip`, with their decisions masked.
    pub async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error> {
        let mut records = self.store.read(run, skip, limit).await?;
        for record in &mut records {
            record.mask_delivered(&self.secrets);
        }
        Ok(records)
    }

    pub(crate) async fn own_records(&self, run: &str) -> Result<Recording, Error> {
        Recording::new(run, self.read(run, 0, usize::MAX).await?)
    }

    /// Up to `limit` undecided pauses of all runs, oldest first, each with its run's id.
    pub async fn open_pauses(&self, limit: usize) -> Result<Vec<(RunId, Pause)>, Error> {
        self.store.open_pauses(None, limit).await
    }

    /// Up to `limit` undecided pauses of one run, oldest first, without reading its journal.
    pub async fn open_pauses_of(&self, run: &str, limit: usize) -> Result<Vec<Pause>, Error> {
        let open = self.store.open_pauses(Some(run), limit).await?;
        Ok(open.into_iter().map(|(_, pause)| pause).collect())
    }

    /// Adds labels to a run that has not ended for good, whoever drives it.
    ///
    /// # Errors
    /// `RUN_CANCELLED`, or `INVALID` if it has completed.
    pub async fn label(&self, run: &str, labels: &BTreeMap<String, String>) -> Result<(), Error> {
        self.store.deliver(run, Record::labels(labels, &self.secrets)).await
    }

    /// Ends a run for good. Once this has returned, no side effect is made but those whose start
    /// the store already has. A live run drops its model calls, and gives those side effects 5
    /// seconds to end. Cancelling twice is no error.
    ///
    /// # Errors
    /// `INVALID` if the run has completed.
    pub async fn cancel(&self, run: &str) -> Result<(), Error> {
        match self.store.deliver(run, Record::of_run(RunEntry::Cancelled)).await {
            Err(error) if error.code == ErrorCode::RunCancelled => Ok(()),
            other => other,
        }
    }
}

impl fmt::Debug for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runs").finish_non_exhaustive()
    }
}
