use std::fmt;
use std::future::{IntoFuture, pending};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use korch_core::{Error, ErrorCode, RunId};
use korch_journal::store::{RunQuery, RunSummary, Runs};
use korch_journal::{Status, timer_now};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::open::Caller;
use super::queue::{Brake, Errand, Queue, RestHandler};
use super::run::Run;
use crate::executor::{Executor, LIVE_WAIT, Team};

const PAGE: usize = 256;
/// A driver that dies tells nobody, and to find its runs takes a look at all that are running.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(10);
/// How many runs that it cannot take are remembered, so as not to read them at each look.
const MAX_PASSED_OVER: usize = 100_000;

type Filter = Arc<dyn Fn(&RunSummary) -> bool + Send + Sync>;

/// Resumes each run of a swarm that can go on: one that is due, signalled, decided or interrupted,
/// and a queued message that nobody waits for. A failed run is left for a person.
///
/// Await it to supervise for ever. Any number can share a store, and a run is woken by one of them.
/// Dropping it stops its runs as a crash would.
#[must_use = "nothing is resumed until this is awaited"]
pub struct Supervisor {
    team: Arc<Team>,
    caller: Caller,
    query: RunQuery,
    filter: Option<Filter>,
    on_rest: Option<RestHandler>,
    at_once: usize,
    interval: Duration,
}

impl Supervisor {
    pub(super) fn new(team: Arc<Team>) -> Self {
        let (caller, query) = (Caller::of(&team), RunQuery::default().limit(PAGE));
        Self {
            team,
            caller,
            query,
            filter: None,
            on_rest: None,
            at_once: 256,
            interval: Duration::from_millis(250),
        }
    }

    /// Takes only runs with this label. It leaves a run alone anyway unless the swarm has the agents
    /// that have started in it, so this is for swarms that share a store and their agents' ids.
    pub fn label(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { query: self.query.label(name, value), ..self }
    }

    /// Takes only the runs that this is true of.
    pub fn filter(self, filter: impl Fn(&RunSummary) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Some(Arc::new(filter)), ..self }
    }

    /// As [`Launch::with`](crate::Launch::with), for each run.
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.caller.values.insert(value);
        self
    }

    /// As [`Launch::on`](crate::Launch::on), for each run. One that an engine has is left to that.
    pub fn on(mut self, executor: impl Executor) -> Self {
        self.caller.executor = Some(Arc::new(executor));
        self
    }

    /// Calls this with each run that it has taken to its next rest.
    pub fn on_rest(self, report: impl Fn(&Run) + Send + Sync + 'static) -> Self {
        Self { on_rest: Some(Arc::new(report)), ..self }
    }

    /// Sets how many runs it drives at once; 256 by default. When more can go on, those that only
    /// wait come to rest.
    pub fn at_once(self, runs: usize) -> Self {
        Self { at_once: runs.max(1), ..self }
    }

    /// Sets how often it asks the store's index what is due; every 250 ms by default.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval: interval.max(Duration::from_millis(1)), ..self }
    }

    /// Takes each run that can go on now to its next rest, and returns; early if `stop` is ready, as
    /// [`until`](Self::until) does. A run stays live only for the waits that end in its first minute.
    ///
    /// # Errors
    /// As `until`; `STORE_FAILED`; and, once the others are at rest, the first reason why a run
    /// that is this swarm's could not be resumed.
    pub async fn once_until(
        self,
        stop: impl Future<Output = ()>,
        grace: Duration,
    ) -> Result<(), Error> {
        let mut watch = Watch { is_once: true, ..Watch::new(self)? };
        let pass = async {
            let looked = watch.look(true).await;
            while watch.reap().await {}
            looked.and(watch.first_error.take().map_or(Ok(()), Err))
        };
        let passed = tokio::select! {
            biased;
            () = stop => Ok(()),
            passed = pass => passed,
        };
        watch.shut_down(grace).await;
        passed
    }

    /// As [`once_until`](Self::once_until), with nothing to stop it.
    ///
    /// # Errors
    /// As that.
    pub async fn once(self) -> Result<(), Error> {
        self.once_until(pending(), Duration::ZERO).await
    }

    /// Supervises until `stop` is ready. Then no further step begins, and those in flight have
    /// `grace` to finish. It outlasts an outage of the store.
    ///
    /// # Errors
    /// `INVALID` at once if it lacks a value that the swarm requires, or its executor refuses the swarm.
    pub async fn until(self, stop: impl Future<Output = ()>, grace: Duration) -> Result<(), Error> {
        let mut watch = Watch::new(self)?;
        tokio::select! {
            biased;
            () = stop => {}
            () = watch.keep_looking() => {}
        }
        watch.shut_down(grace).await;
        Ok(())
    }
}

impl IntoFuture for Supervisor {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.until(pending(), Duration::ZERO).boxed()
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Supervisor").field("labels", &self.query.labels).finish_non_exhaustive()
    }
}

/// Changes whenever there is a new reason to look at a run.
type Version = (u64, u32);

/// A supervisor at work.
struct Watch {
    settings: Supervisor,
    runs: Runs,
    tasks: JoinSet<Result<bool, Error>>,
    driving: HashMap<tokio::task::Id, (RunId, Version)>,
    brakes: HashMap<RunId, Arc<Brake>>,
    passed_over: HashMap<RunId, Version>,
    first_error: Option<Error>,
    is_once: bool,
    /// The runs that have not been told yet to make room.
    lingering: HashSet<RunId>,
}

impl Watch {
    fn new(settings: Supervisor) -> Result<Self, Error> {
        settings.caller.check(&settings.team)?;
        Ok(Self {
            runs: settings.team.thread_runs(),
            tasks: JoinSet::new(),
            driving: HashMap::default(),
            brakes: HashMap::default(),
            passed_over: HashMap::default(),
            first_error: None,
            is_once: false,
            lingering: HashSet::default(),
            settings,
        })
    }

    async fn keep_looking(&mut self) {
        let mut next_for_orphans = Instant::now();
        let mut is_failing = false;
        loop {
            let for_orphans = Instant::now() >= next_for_orphans;
            let looked = self.look(for_orphans).await;
            if let Some(error) = looked.as_ref().err().filter(|_| !is_failing) {
                tracing::warn!("no run can be resumed for now: {error}");
            }
            is_failing = looked.is_err();
            if for_orphans {
                next_for_orphans = Instant::now() + ORPHAN_INTERVAL;
            }
            let interval = self.settings.interval;
            let reap = async {
                while self.reap().await {}
                pending::<()>().await;
            };
            tokio::time::timeout(interval, reap).await.ok();
        }
    }

    async fn look(&mut self, for_orphans: bool) -> Result<(), Error> {
        let query = self.settings.query.clone();
        self.take_all(query.clone().due_by(timer_now())).await?;
        if for_orphans {
            self.take_all(query.clone().status(Status::Interrupted)).await?;
            self.take_all(query.status(Status::Queued)).await?;
        }
        Ok(())
    }

    async fn take_all(&mut self, mut query: RunQuery) -> Result<(), Error> {
        loop {
            let page = self.runs.list(&query).await?;
            query.before = page.get(PAGE - 1).map(|last| last.run_id.to_string());
            for run in page {
                self.take(run).await;
            }
            if query.before.is_none() {
                return Ok(());
            }
        }
    }

    async fn take(&mut self, run: RunSummary) {
        let version = (run.updated_at, run.news);
        let Supervisor { filter, at_once, .. } = &self.settings;
        if run.is_held
            || self.brakes.contains_key(&run.run_id)
            || self.passed_over.get(&run.run_id) == Some(&version)
            || filter.as_ref().is_some_and(|filter| !filter(&run))
        {
            return;
        }
        if self.tasks.len() >= *at_once {
            // A run that polls never rests by itself. It is taken again when it is due.
            for brake in self.lingering.drain().filter_map(|run| self.brakes.get(&run)) {
                brake.limit_waits(Duration::ZERO);
            }
            self.reap().await;
        }
        let brake = Arc::<Brake>::default();
        if self.is_once {
            brake.limit_waits(LIVE_WAIT);
        }
        let Supervisor { team, caller, on_rest, .. } = &self.settings;
        let mut queue = Queue::new(team.clone(), caller.clone(), Errand::Turn, brake.clone());
        queue.on_rest.clone_from(on_rest);
        let id = run.run_id.clone();
        let task = self.tasks.spawn(wake(team.clone(), queue, run).in_current_span());
        self.driving.insert(task.id(), (id.clone(), version));
        self.lingering.insert(id.clone());
        self.brakes.insert(id, brake);
    }

    /// Waits for one of its runs. False if it has none.
    async fn reap(&mut self) -> bool {
        let (task, woken) = match self.tasks.join_next_with_id().await {
            Some(Ok(ended)) => ended,
            Some(Err(ended)) => (ended.id(), Err(Error::agent(ended))),
            None => return false,
        };
        let Some((run, version)) = self.driving.remove(&task) else { return true };
        self.brakes.remove(&run);
        self.lingering.remove(&run);
        let is_hopeless = match woken {
            Ok(is_own) => !is_own,
            Err(error) => {
                tracing::warn!("run {run} cannot be resumed: {error}");
                let code = error.code;
                self.first_error.get_or_insert(error);
                code != ErrorCode::StoreFailed
            }
        };
        if self.passed_over.len() >= MAX_PASSED_OVER {
            self.passed_over.clear();
        }
        self.passed_over.extend(is_hopeless.then_some((run, version)));
        true
    }

    async fn shut_down(mut self, grace: Duration) {
        let brakes: Vec<_> = self.brakes.values().cloned().collect();
        let apply = async {
            join_all(brakes.iter().map(|brake| brake.apply(grace))).await;
            pending::<()>().await;
        };
        tokio::select! {
            biased;
            () = apply => {}
            () = async { while self.reap().await {} } => {}
        }
    }
}

/// Takes a run to its next rest, unless somebody else has. False if it is another swarm's.
async fn wake(team: Arc<Team>, mut queue: Queue, run: RunSummary) -> Result<bool, Error> {
    let runs = team.thread_runs();
    let woken = async {
        if !runs.can_go_on(&run).await? {
            return Ok(true);
        }
        if !is_own(&team, &runs, &run).await? {
            return Ok(false);
        }
        // The queue looks at the run again under the lease, and leaves it if it is no longer due.
        let mut lease = Some(runs.store().claim(&run.run_id).await?);
        let driven = queue.see_through(&run.run_id, &mut lease).await;
        if let Some(lease) = lease {
            lease.release().await;
        }
        queue.go_on_from(&driven?).await;
        Ok::<_, Error>(true)
    };
    match woken.await {
        Err(error) if matches!(error.code, ErrorCode::RunBusy | ErrorCode::RunNotFound) => Ok(true),
        woken => woken,
    }
}

/// Whether the swarm has the agents that have worked on the run, or on its thread's latest turn.
async fn is_own(team: &Team, runs: &Runs, run: &RunSummary) -> Result<bool, Error> {
    let mut next = Some(run.run_id.clone());
    while let Some(run) = next {
        let state = runs.state(&run).await?;
        if let Some(shape) = state.shape() {
            let started = state.started_agents();
            let mut agents = shape.agents.iter().map(|agent| &*agent.id);
            let has = |agent| team.definition.positions.contains_key(agent);
            return Ok(if started.is_empty() {
                agents.all(has)
            } else {
                started.into_iter().all(has)
            });
        }
        next = state.origin().after.clone();
    }
    Ok(false)
}
