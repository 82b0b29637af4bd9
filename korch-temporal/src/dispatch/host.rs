use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use korch_core::{Error, ErrorCode, RunValues};
use korch_journal::state::AgentPhase;
use korch_journal::store::{IndexChange, Topic};
use korch_journal::{
    AgentEntry, Digest, Entry, Path, Record, Recording, RunEntry, RunState, Status, Stop, timer_now,
};
use korch_swarm::Swarm;
use korch_swarm::executor::{ActiveRun, Part, Task, TaskEnd, Team};

use super::cache::Cache;
use super::engine::Engine;
use super::job::{Job, News, NewsRequest, TaskReport, Ticket, Verdict};
use super::store::SharedRuns;
use super::waits::Wait;

/// How often a worker looks for news that its engine has not been told of.
const RELAY_INTERVAL: Duration = Duration::from_millis(250);
/// How many characters of an error travel through the engine. The journal has all of them.
const MAX_ERROR_CHARS: usize = 10_000;

/// Carries out the tasks of any run of one swarm, for an [`Engine`].
///
/// An `Err` from a method is never the run's failure: the store was away, or a later try has taken
/// over. The engine is to try again.
pub struct Host {
    team: Arc<Team>,
    version: Digest,
    values: RunValues,
    cache: Cache,
}

impl Host {
    /// A host for this swarm.
    ///
    /// # Errors
    /// `INVALID` unless the swarm's store can be [shared](korch_journal::store::Store::shared).
    pub fn new(swarm: &Swarm) -> Result<Self, Error> {
        let team = swarm.team().clone();
        SharedRuns::of(&team)?;
        Ok(Self {
            version: team.version(),
            team,
            values: RunValues::default(),
            cache: Cache::default(),
        })
    }

    /// Gives every run a value, as [`Launch::with`](korch_swarm::Launch::with) gives it to one.
    #[must_use]
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.values.insert(value);
        self
    }

    /// Checks that it has each value that the swarm requires.
    ///
    /// # Errors
    /// `INVALID`, naming the type of one that it lacks.
    pub fn check_values(&self) -> Result<(), Error> {
        self.team.check_values(&self.values)
    }

    /// Works on a task until it has ended or can only wait. Each try has a higher epoch
    /// than the one before, which it fences off. Once `stop` is ready no further step begins.
    pub async fn run_task(
        &self,
        ticket: &Ticket,
        task: Task,
        epoch: i64,
        stop: impl Future<Output = ()>,
    ) -> Result<TaskReport, Error> {
        if let Some(refusal) = self.refusal(ticket) {
            return Ok(TaskReport(Verdict::Refused(refusal)));
        }
        let runs = SharedRuns::of(&self.team)?;
        let round = self.team.path_of(task.agent, task.round)?;
        let path = if let Part::Item(item) = task.part { round.item(item) } else { round.clone() };
        let claim =
            runs.shared()?.claim_part(&ticket.run, &ticket.id.to_string(), &path, epoch).await?;
        let Some(lease) = claim else { return Ok(TaskReport(Verdict::Void)) };
        let excerpt = self.excerpt(&runs, ticket, &task, &round, &path).await?;
        let mut run =
            ActiveRun::of_task(self.team.clone(), excerpt, Some(lease), self.values.clone());

        // Working on what has failed would resume it, and that is for a person to ask.
        let phase = run.journal().state().conversation(path.as_str()).map(|it| it.phase.clone());
        if has_failures(&run.journal().state()) {
            let since =
                runs.shared()?.excerpt(&ticket.run, &[Topic::steps(&path)], ticket.since).await?;
            if let Some(AgentPhase::Failed(failure)) = phase
                && since.iter().any(|record| IndexChange::of(record).closes.is_none())
            {
                return Ok(failed(&failure));
            }
            let failures = since.into_iter().filter_map(|record| match record.entry {
                Entry::Agent(path, AgentEntry::Failed(_)) => Some(path),
                _ => None,
            });
            run = run.keeping_failures(failures.collect());
        }
        // The store wakes the run's watch only from now on.
        run.journal().catch_up().await?;
        // A pause that no step waits on just now ends too, or the task would stay due.
        run.journal().ring_alarms().await?;

        let stopping = async {
            stop.await;
            run.stop();
            std::future::pending().await
        };
        let end = tokio::select! {
            biased;
            never = stopping => never,
            end = run.run_task(&task) => end?,
        };
        match end {
            None => Ok(TaskReport(Verdict::Void)),
            Some(TaskEnd::Waiting(_)) if run.is_stopping() => {
                Err(Error::new(ErrorCode::EngineFailed, "the worker was told to stop"))
            }
            Some(TaskEnd::Waiting(pauses)) => Ok(TaskReport(match Wait::of(&run) {
                wait if wait == Wait::default() => Verdict::Ended(TaskEnd::Waiting(pauses)),
                wait => Verdict::Waiting { wait, now: timer_now() },
            })),
            Some(TaskEnd::Failed(error)) => Ok(failed(&error)),
            Some(end) => Ok(TaskReport(Verdict::Ended(end))),
        }
    }

    /// The decisions and signals that a job has not had. If that has slept, its run is running again.
    pub async fn news(&self, request: &NewsRequest) -> Result<News, Error> {
        let NewsRequest { ticket, skip, reopens } = request;
        let runs = SharedRuns::of(&self.team)?;
        let is_void =
            *reopens && !runs.shared()?.reopen(&ticket.run, &ticket.id.to_string()).await?;
        let inbox = runs.0.store().inbox(&ticket.run, *skip).await?;
        // The rest of the inbox is what tasks have ended themselves.
        let news = || inbox.iter().map(|it| &it.record).filter(|it| IndexChange::of(it).is_news);
        let tasks = news().filter_map(|record| self.team.task_of(record.path()?));
        let signals = news().filter_map(|record| match &record.entry {
            Entry::Run(RunEntry::Signal(signal)) => Some(Digest::of(&signal.name)),
            _ => None,
        });
        Ok(News {
            decided: self.refusal(ticket).map_or_else(|| Ok(tasks.collect()), Err),
            inbox_read: skip.saturating_add(inbox.len()),
            signalled: signals.collect(),
            is_void,
        })
    }

    /// Records how a run stands once its job has no task to give, none is out, and it is not
    /// [waiting](Job::is_waiting). If it rests with a timer, the engine gets a job that sleeps.
    /// Returns false if it would be paused, but has news that the job has yet to take.
    pub async fn conclude(&self, job: &Job, engine: &dyn Engine) -> Result<bool, Error> {
        let runs = SharedRuns::of(&self.team)?;
        let (store, Ticket { run, id, .. }) = (runs.shared()?, &job.ticket);
        let mut stop = match job.given_up.clone().or_else(|| self.refusal(&job.ticket)) {
            Some(error) => Stop::failed(error),
            None => self.stop_of(&runs, job).await?,
        };
        let mut next = None;
        if stop.status == Status::Paused {
            stop.until = job.waits.next().map(|(time, _)| time);
            // The store refuses the rest if the job has not taken all of them.
            stop.news_seen = Some(runs.0.summary(run).await?.news);
            let mut job = job.clone();
            job.ticket.id = Digest::random();
            job.is_asleep = stop.until.is_some();
            next = Some(job.handover()?);
            // To know would take the whole journal at each rest.
            stop.has_open_calls = true;
        } else {
            stop = runs.0.state(run).await?.noting_doubts(stop);
        }
        let has_timer = stop.until.is_some();
        let stopped = Record::of_run(RunEntry::Stopped(stop.into()));
        if !store
            .rest(run, &id.to_string(), stopped, next.as_ref().zip(Some(job.inbox_read)))
            .await?
        {
            return Ok(false);
        }
        // It is read back, since an earlier try may have stored it under another ticket.
        if has_timer && let Some(stored) = store.job(run).await? {
            let stored = Job::read(&stored)?;
            if stored.is_asleep {
                engine.wake(&stored, false).await?;
            }
        }
        Ok(true)
    }

    /// Tells the engine of decisions and signals, which know only the store, and of runs whose
    /// submitter ended before it could. Every worker runs it for ever, beside its tasks.
    pub async fn relay(&self, engine: &dyn Engine) -> std::convert::Infallible {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(RELAY_INTERVAL).await;
            self.cache.forget_unused();
            match self.announce_all(engine).await {
                Err(error) if !is_failing => {
                    tracing::warn!("decisions cannot be passed on for now: {error}");
                    is_failing = true;
                }
                announced => is_failing = announced.is_err(),
            }
        }
    }

    async fn announce_all(&self, engine: &dyn Engine) -> Result<(), Error> {
        let runs = SharedRuns::of(&self.team)?;
        let store = runs.shared()?;
        let announce = async |(job, inbox_len): (String, usize)| {
            let job = Job::read(&job)?;
            engine.wake(&job, inbox_len > job.inbox_read).await?;
            store.announced(&job.ticket.run, &job.ticket.id.to_string(), inbox_len).await
        };
        let jobs = futures::stream::iter(store.unannounced(engine.queue()).await?);
        jobs.map(announce).buffer_unordered(32).fold(Ok(()), async |all, one| all.and(one)).await
    }

    fn refusal(&self, ticket: &Ticket) -> Option<Error> {
        (ticket.version != self.version).then(|| {
            Error::invalid(format!(
                "run {} is of version {} of the swarm, and a worker has version {}: give every worker of the task queue the same agents, models, permissions and limits, then resume with those",
                ticket.run, ticket.version, self.version
            ))
        })
    }

    /// What a task needs of its run's journal, and no more.
    async fn excerpt(
        &self,
        runs: &SharedRuns,
        ticket: &Ticket,
        task: &Task,
        round: &Path,
        path: &Path,
    ) -> Result<Recording, Error> {
        let (store, run) = (runs.shared()?, &ticket.run);
        let mut given = vec![Topic::origin()];
        for source in &task.inputs {
            given.push(Topic::ending(&self.team.path_of(source.agent, source.round)?));
        }
        let mut own = vec![Topic::steps(path), Topic::ending(path), Topic::common()];
        let mut records = Vec::new();
        match task.part {
            Part::Item(_) => {
                records = self
                    .cache
                    .get((ticket.id, round.clone()), store.excerpt(run, &given, 0))
                    .await?;
                given.clear();
            }
            Part::Gather(items) => {
                own.extend((0..items).map(|item| Topic::ending(&round.item(item))))
            }
            Part::Whole => {
                for earlier in 1..task.round {
                    own.push(Topic::steps(&self.team.path_of(task.agent, earlier)?));
                }
            }
        }
        records.extend(store.excerpt(run, &[given, own].concat(), 0).await?);
        let mut excerpt = Recording::new(run, records)?;

        if !excerpt.has_inheritance() {
            excerpt.inherit(runs.0.inherited_by(run, excerpt.origin()).await?);
        }
        let shared: Vec<_> =
            excerpt.state().missing_content().into_iter().map(Topic::definition).collect();
        if !shared.is_empty() {
            excerpt.extend(store.excerpt(run, &shared, 0).await?);
        }
        Ok(excerpt)
    }

    async fn stop_of(&self, runs: &SharedRuns, job: &Job) -> Result<Stop, Error> {
        let mut topics = vec![Topic::origin()];
        for (agent, round) in self.team.answering(&job.progress) {
            topics.push(Topic::ending(&self.team.path_of(agent, round)?));
        }
        let run = &job.ticket.run;
        let excerpt = Recording::new(run, runs.shared()?.excerpt(run, &topics, 0).await?)?;
        Ok(ActiveRun::of_task(self.team.clone(), excerpt, None, RunValues::default())
            .stop_at(&job.progress))
    }
}

fn has_failures(state: &RunState) -> bool {
    state.conversations().any(|(_, it)| matches!(it.phase, AgentPhase::Failed(_)))
}

fn failed(error: &Error) -> TaskReport {
    let message: String = error.message.chars().take(MAX_ERROR_CHARS).collect();
    TaskReport(Verdict::Ended(TaskEnd::Failed(Error::new(error.code, message))))
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("version", &self.version).finish_non_exhaustive()
    }
}
