//! The side of the process that submits a run: it hands the run over, then reads its journal.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{Error, ErrorCode, async_trait};
use korch_journal::{Record, RunEntry, Status, Stop};
use korch_swarm::executor::{ActiveRun, Executor, Team};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::engine::Engine;
use super::job::Job;
use super::store::SharedRuns;

/// How soon the journal is read again while it grows, and while it stands still.
const MIN_WAIT: Duration = Duration::from_millis(25);
const MAX_WAIT: Duration = Duration::from_millis(250);
/// How long a journal may stand still before the engine is asked what has become of the job.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How long the side effects of a cancelled run have to end, and a little more to be recorded.
const CANCEL_WAIT: Duration = Duration::from_secs(6);

/// An [`Engine`] as the [`Executor`] of a run.
#[derive(Clone, Debug)]
pub struct Dispatch<E>(pub E);

#[async_trait]
impl<E: Engine> Executor for Dispatch<E> {
    fn accepts(&self, team: &Arc<Team>) -> Result<(), Error> {
        SharedRuns::of(team).map(drop)
    }

    async fn submit(&self, run: &ActiveRun) -> Result<(), Error> {
        let Some(_claim) = run.journal().close() else { return Ok(()) };
        let runs = SharedRuns::of(run.team())?;
        let id = run.journal().id();
        let job = Job::new(run, self.0.queue(), run.journal().inbox_read().await);
        runs.shared()?.hand_over(id, &job.handover()?).await?;
        // From here on the run is under way, so a fault is told by its report.
        match self.0.wake(&job, false).await {
            Ok(()) => {
                runs.shared()?.announced(id, &job.ticket.id.to_string(), job.inbox_read).await.ok()
            }
            Err(error) => fail(&runs, &job, error).await.ok(),
        };
        Ok(())
    }

    async fn follow(&self, run: &ActiveRun) -> Result<(), Error> {
        let runs = SharedRuns::of(run.team())?;
        let mut handlers = Handlers::default();
        let mut wait = MIN_WAIT;
        let mut last_news = Instant::now();
        loop {
            // Asked before the read, so that a decision of the last handler is in it.
            let was_asking = handlers.is_asking();
            match run.journal().catch_up().await {
                // The run outlasts an outage of the store, and so does its follower.
                Err(error) if error.code == ErrorCode::StoreFailed => tracing::warn!("{error}"),
                Err(error) => return Err(error),
                Ok(has_news) => {
                    if has_news {
                        wait = MIN_WAIT;
                        last_news = Instant::now();
                    }
                    handlers.ask_new(run);
                    let state = run.journal().state();
                    let may_go_on = match state.status() {
                        Status::Running => true,
                        Status::Paused => was_asking || handlers.is_asking(),
                        Status::Cancelled => {
                            state.has_running_side_effects() && last_news.elapsed() < CANCEL_WAIT
                        }
                        _ => false,
                    };
                    if !may_go_on {
                        return Ok(());
                    }
                }
            }
            if last_news.elapsed() > CHECK_INTERVAL
                && run.journal().state().status() != Status::Cancelled
            {
                match self.check(&runs, run.journal().id()).await {
                    Err(error) if error.code == ErrorCode::RunBusy => return Err(error),
                    checked => checked.unwrap_or_else(|error| tracing::warn!("{error}")),
                }
                last_news = Instant::now();
            }
            sleep(wait).await;
            wait = MAX_WAIT.min(wait * 5 / 4);
        }
    }
}

impl<E: Engine> Dispatch<E> {
    /// Fails a run that its engine has given up.
    async fn check(&self, runs: &SharedRuns, run: &str) -> Result<(), Error> {
        let job = runs.shared()?.job(run).await?;
        match (job, runs.0.summary(run).await?.status) {
            (Some(job), Status::Running) => {
                let job = Job::read(&job)?;
                let Some(why) = self.0.check(&job).await? else { return Ok(()) };
                fail(runs, &job, Error::new(ErrorCode::EngineFailed, why)).await
            }
            (_, Status::Interrupted) => Err(Error::new(
                ErrorCode::RunBusy,
                format!("a process took run {run} from its workers, and has ended"),
            )),
            _ => Ok(()),
        }
    }
}

async fn fail(runs: &SharedRuns, job: &Job, error: Error) -> Result<(), Error> {
    let stopped = Record::of_run(RunEntry::Stopped(Stop::failed(error).into()));
    runs.shared()?.rest(&job.ticket.run, &job.ticket.id.to_string(), stopped, None).await.map(drop)
}

/// Puts each pause to the handler that this run alone was given. Each has a task of its own: a
/// decision holds a connection, which the follower's read may be waiting for.
#[derive(Default)]
struct Handlers {
    asking: JoinSet<()>,
    pauses_seen: usize,
}

impl Handlers {
    fn is_asking(&mut self) -> bool {
        while self.asking.try_join_next().is_some() {}
        !self.asking.is_empty()
    }

    fn ask_new(&mut self, run: &ActiveRun) {
        for new in run.journal().state().pauses().skip(self.pauses_seen) {
            self.pauses_seen += 1;
            if new.resolution.is_none() {
                let (run, pause) = (run.clone(), new.pause.clone());
                self.asking.spawn(async move {
                    if let Err(error) = run.ask_own_handler(&pause).await {
                        tracing::warn!(
                            "the handler's decision on pause {} was not stored: {error}",
                            pause.id
                        );
                    }
                });
            }
        }
    }
}
