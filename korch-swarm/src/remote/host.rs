use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::StreamExt;
use korch_core::{ErrorCode, RunValues};

use super::cache::Cache;
use super::job::Verdict;
use super::version::version_of;
use super::{Carried, Engine, Job, News, Ticket, shared_store, stores};
use crate::journal::{Digest, Entry, Path, Record, Recording, Stop};
use crate::runtime::{
    Caller, End, RunState, SIGNAL_INTERVAL, Scope, activate, cancelled_elsewhere, stop_of,
};
use crate::schedule::{Part, Task};
use crate::store::{Lease, Topic};
use crate::swarm::Inner;
use crate::{Error, Status, Swarm};

/// How many characters of an error travel through the engine. The journal has all of them.
const LONGEST_ERROR: usize = 10_000;

/// Carries out the tasks of any run of one swarm, for an [`Engine`].
///
/// An `Err` from a method is never the run's failure: the store was away, or a later try has taken
/// over. The engine is to try again.
pub struct Host {
    swarm: Arc<Inner>,
    version: Digest,
    values: RunValues,
    cache: Cache,
}

impl Host {
    /// A host for this swarm.
    ///
    /// # Errors
    /// `INVALID` unless the swarm's store can be [shared](crate::Store::shared).
    pub fn new(swarm: &Swarm) -> Result<Self, Error> {
        shared_store(&swarm.0)?;
        let (swarm, version) = (swarm.0.clone(), version_of(&swarm.0));
        Ok(Self { swarm, version, values: RunValues::default(), cache: Cache::default() })
    }

    /// Gives every run a value, as [`Launch::with`](crate::Launch::with) gives it to one.
    #[must_use]
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.values.insert(value);
        self
    }

    /// Works on a task until it has ended or can only wait for people. Each try has a higher epoch
    /// than the one before, which it fences off. Once `stop` is ready no further step begins.
    pub async fn carry_out(
        &self,
        ticket: &Ticket,
        task: Task,
        epoch: i64,
        stop: impl Future<Output = ()>,
    ) -> Result<Carried, Error> {
        if let Some(refusal) = self.refusal(ticket) {
            return Ok(Carried(Verdict::Refused(refusal)));
        }
        let round = self.path_of(task.agent, task.round)?;
        let path = if let Part::Item(item) = task.part { round.item(item) } else { round.clone() };
        let (store, id) = (shared_store(&self.swarm)?, ticket.id.to_string());
        let Some((lease, signals)) = store.claim_part(&ticket.run, &id, &path, epoch).await? else {
            return Ok(Carried(Verdict::Void));
        };
        let records = self.records_for(ticket, &task, &round, &path).await?;
        // Working on a failed task would resume it, and that is for a person to ask.
        if let Some(failure) = failure_of(&records, &path)
            && !store
                .excerpt(&ticket.run, &[Topic::steps(&path)], ticket.since)
                .await?
                .iter()
                .all(|record| record.entry.is_signal())
        {
            return Ok(failed(failure));
        }
        let state = self.state(ticket, records, Some(lease))?;
        state.signals_read.store(signals, Relaxed);
        state.withdraw_stale();

        let scope = Scope::of_run(&state);
        let stopping = async {
            stop.await;
            state.stopping.store(true, Relaxed);
            std::future::pending().await
        };
        let end = tokio::select! {
            biased;
            never = stopping => never,
            () = cancelled_elsewhere(&state) => return Ok(Carried(Verdict::Void)),
            (_, end) = activate(&scope, task) => end,
        };
        let stored = state.journal.commit().await;
        match (stored, end) {
            (Err(error), _) if error.code == ErrorCode::RunCancelled => Ok(Carried(Verdict::Void)),
            (Err(error), _) => Err(error),
            (_, End::Waiting(_)) if state.is_stopping() => {
                Err(Error::new(ErrorCode::EngineFailed, "the worker was told to stop"))
            }
            (_, End::Failed(error)) => Ok(failed(&error)),
            (_, end) => Ok(Carried(Verdict::Ended(end))),
        }
    }

    /// The decisions on a run, without its first so many [signals](Job::signals_read).
    pub async fn news(&self, ticket: &Ticket, skip: usize) -> Result<News, Error> {
        let signals = stores(&self.swarm)?.0.store().signals(&ticket.run, skip).await?;
        let key = |Record { path, .. }: &Record| {
            let agent = *self.swarm.positions.get(path.root_agent())?;
            Some((agent, path.root_item().map_or(Part::Whole, Part::Item)))
        };
        let decided =
            self.refusal(ticket).map_or_else(|| Ok(signals.iter().filter_map(key).collect()), Err);
        Ok(News { decided, signals: skip.saturating_add(signals.len()) })
    }

    /// Records how a run stands once its job has no task to give and none is out. Returns false if
    /// it would be paused, but has decisions that the job has yet to hear.
    pub async fn conclude(&self, job: &Job) -> Result<bool, Error> {
        let (store, Ticket { run, id, .. }) = (shared_store(&self.swarm)?, &job.ticket);
        let usage = store.usage(run).await?;
        let stop = match job.given_up.clone().or_else(|| self.refusal(&job.ticket)) {
            None => Stop { usage, ..self.stop_of(job).await? },
            error => Stop { status: Status::Failed, error, answer: Vec::new(), usage },
        };
        let mut next = job.clone();
        next.ticket.id = Digest::random();
        let next = (stop.status == Status::Paused).then(|| next.handover()).transpose()?;
        let stopped = Record::of_run(Entry::Stopped(stop.into()));
        store.rest(run, &id.to_string(), stopped, next.as_ref().zip(Some(job.signals))).await
    }

    /// Tells the engine of decisions, which know only the store, and of runs whose submitter ended
    /// before it could. It never returns: every worker runs it beside its tasks.
    pub async fn relay(&self, engine: &dyn Engine) -> std::convert::Infallible {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(SIGNAL_INTERVAL).await;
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
        let store = shared_store(&self.swarm)?;
        let announce = async |(job, signals): (String, usize)| {
            let job = Job::read(&job)?;
            engine.wake(&job, signals > job.signals).await?;
            store.announced(&job.ticket.run, &job.ticket.id.to_string(), signals).await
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

    fn path_of(&self, agent: usize, round: u32) -> Result<Path, Error> {
        let member = self.swarm.members.get(agent);
        let member = member.ok_or_else(|| Error::invalid("the task is of another swarm"))?;
        Ok(Path::default().round(&member.id, round))
    }

    /// What a task needs of its run's journal, and no more.
    async fn records_for(
        &self,
        ticket: &Ticket,
        task: &Task,
        round: &Path,
        path: &Path,
    ) -> Result<Vec<Record>, Error> {
        let ((runs, store), run) = (stores(&self.swarm)?, &ticket.run);
        let mut given = vec![Topic::origin()];
        for source in &task.inputs {
            given.push(Topic::ending(&self.path_of(source.agent, source.round)?));
        }
        let mut own = vec![Topic::steps(path), Topic::ending(path)];
        match task.part {
            Part::Item(_) => {
                let key = (ticket.id, round.clone());
                let mut records = self.cache.get(key, store.excerpt(run, &given, 0)).await?;
                records.extend(store.excerpt(run, &own, 0).await?);
                return Ok(records);
            }
            Part::Gather(items) => {
                own.extend((0..items).map(|item| Topic::ending(&round.item(item))));
            }
            Part::Whole => {
                for earlier in 1..task.round {
                    own.push(Topic::steps(&self.path_of(task.agent, earlier)?));
                }
            }
        }
        let mut records = store.excerpt(run, &[given, own].concat(), 0).await?;
        if let Some(Entry::Created(origin)) = records.first().map(|record| &record.entry)
            && let Some(earlier) = origin.after.clone()
        {
            let mut left =
                self.cache.get((ticket.id, Path::default()), runs.bequest(earlier)).await?;
            left.retain(|record| record.path.root_agent() == path.root_agent());
            records.splice(1..1, left);
        }
        Ok(records)
    }

    fn state(
        &self,
        ticket: &Ticket,
        records: Vec<Record>,
        lease: Option<Arc<dyn Lease>>,
    ) -> Result<Arc<RunState>, Error> {
        let (values, on_pause) = (self.values.clone(), self.swarm.on_pause.clone());
        let caller = Caller { values, on_pause, ..Caller::default() };
        let recording = Recording::new(&ticket.run, records)?;
        let mut state = RunState::new(self.swarm.clone(), recording, lease, caller);
        state.is_part = true;
        Ok(state.into())
    }

    async fn stop_of(&self, job: &Job) -> Result<Stop, Error> {
        let (schedule, mut topics) = (job.progress.schedule(), vec![Topic::origin()]);
        for agent in self.swarm.answering(schedule) {
            topics.push(Topic::ending(&self.path_of(agent, schedule.rounds(agent))?));
        }
        let records = shared_store(&self.swarm)?.excerpt(&job.ticket.run, &topics, 0).await?;
        let state = self.state(&job.ticket, records, None)?;
        Ok(stop_of(&state, Some(job.progress.halt(&Scope::of_run(&state), Vec::new))))
    }
}

/// The error of an activation whose latest try has failed.
fn failure_of<'a>(records: &'a [Record], path: &Path) -> Option<&'a Error> {
    records.iter().rev().filter(|record| record.path == *path).find_map(|record| {
        match &record.entry {
            Entry::Failed(error) => Some(Some(&**error)),
            Entry::Began(_) | Entry::Ended(_) => Some(None),
            _ => None,
        }
    })?
}

fn failed(error: &Error) -> Carried {
    let message: String = error.message.chars().take(LONGEST_ERROR).collect();
    Carried(Verdict::Ended(End::Failed(Error::new(error.code, message))))
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("version", &self.version).finish_non_exhaustive()
    }
}
