//! The runs that the console drives.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use korch::file::SwarmFile;
use korch::store::RunSummary;
use korch::{ErrorCode, Launch, Run, RunId, Runs, Status, Swarm};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::kept::KeptSwarms;
pub use super::kept::LiveSwarm;
use super::reply::Problem;
use crate::swarm::{self, Source};
use crate::work::{self, Handle, Work};

/// How long a process that has just claimed a run gets to show as its driver.
const RETRY: Duration = Duration::from_millis(200);

pub fn source_of(run: &RunSummary) -> Result<Source, Problem> {
    let none = || Problem::new("this run has no swarm file: only its own program can drive it");
    Source::of(run).ok_or_else(none)
}

/// A resume that has not begun.
#[derive(Clone)]
pub enum Pending {
    /// Another process has the run, and will probably see the decision itself.
    Watching,
    /// Its servers are starting.
    Starting,
    Failed(Problem),
}

pub struct Drives {
    runs: Runs,
    kept: KeptSwarms,
    pending: Mutex<HashMap<RunId, Pending>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Drives {
    pub fn new(runs: Runs) -> Arc<Self> {
        let (kept, pending, tasks, closing) = Default::default();
        Arc::new(Self { runs, kept, pending, tasks, closing })
    }

    /// Starts the swarm's servers and a run, and returns the run's id once it is in the store.
    pub async fn start(
        &self,
        source: &Source,
        launch: impl FnOnce(&Swarm) -> Launch,
    ) -> Result<RunId, Problem> {
        let file = source.load()?;
        let LiveSwarm { swarm, servers } = self.connect(&file).await?;
        let launch = swarm::labelled(launch(&swarm), &file, source.model.as_deref());
        Ok(self.drive(launch, LiveSwarm { swarm, servers }).await?)
    }

    pub async fn connect(&self, file: &SwarmFile) -> Result<LiveSwarm, Problem> {
        let live = self.closing.run_until_cancelled(self.kept.get(file, &self.runs)).await;
        live.ok_or_else(|| Problem::new("the console is stopping"))?
    }

    /// As `connect`, for a chat: the swarm then stays up until its file changes.
    pub async fn keep(&self, file: &SwarmFile) -> Result<LiveSwarm, Problem> {
        self.kept.keep(file);
        self.connect(file).await
    }

    pub async fn drive(
        &self,
        work: impl Into<Work>,
        live: LiveSwarm,
    ) -> Result<RunId, korch::Error> {
        let started = work.into().start().await;
        let id = started.as_ref().map(|run| RunId::from(run.id())).map_err(Clone::clone);
        let closing = self.closing.clone();
        self.tasks.spawn(async move {
            if let Ok(run) = started
                && let Err(error) = with_queue(run, &live.swarm, &closing).await
            {
                tracing::warn!(%error, "the queued messages wait for the next sender");
            }
            live.close().await;
        });
        id
    }

    /// Sees to it that the run goes on, here or in the process that has it. `swarm` is that of the
    /// source, if it has been started already.
    pub fn resume(self: &Arc<Self>, run: RunId, source: Source, mut swarm: Option<LiveSwarm>) {
        let mut pending = self.pending.lock();
        let is_seen_to = matches!(pending.get(&run), Some(Pending::Watching | Pending::Starting));
        if !is_seen_to {
            pending.insert(run.clone(), Pending::Watching);
        }
        let drives = self.clone();
        self.tasks.spawn(async move {
            if !is_seen_to
                && let Err(problem) = drives.resume_when_free(&run, &source, &mut swarm).await
            {
                drives.pending.lock().insert(run, Pending::Failed(problem));
            }
            if let Some(unused) = swarm {
                unused.close().await;
            }
        });
    }

    async fn resume_when_free(
        &self,
        run: &str,
        source: &Source,
        started: &mut Option<LiveSwarm>,
    ) -> Result<(), Problem> {
        // The person has chosen that a run which has failed or was stopped is to go on.
        let status = self.runs.summary(run).await?.status;
        let mut is_due = matches!(status, Status::Failed | Status::Interrupted);
        while is_due || self.outwait_driver(run).await? {
            is_due = false;
            self.pending.lock().insert(run.into(), Pending::Starting);
            let live = match started.take() {
                Some(swarm) => swarm,
                None => self.connect(&source.load()?).await?,
            };
            // The journal is read after this, so any later decision gets its own resume.
            self.pending.lock().remove(run);
            match self.drive(live.swarm.resume(run), live).await {
                Err(error) if error.code == ErrorCode::RunBusy => tokio::time::sleep(RETRY).await,
                Err(error) if error.code != ErrorCode::RunCancelled => return Err(error.into()),
                _ => return Ok(()),
            }
        }
        self.pending.lock().remove(run);
        Ok(())
    }

    async fn outwait_driver(&self, run: &str) -> Result<bool, korch::Error> {
        self.closing.run_until_cancelled(self.runs.outwait_driver(run)).await.unwrap_or(Ok(false))
    }

    pub fn pending(&self, run: &RunSummary) -> Option<Pending> {
        let mut pending = self.pending.lock();
        let has_gone_on = run.status == Status::Running || run.is_final();
        if has_gone_on && matches!(pending.get(&run.run_id), Some(Pending::Failed(_))) {
            pending.remove(&run.run_id);
        }
        pending.get(&run.run_id).cloned()
    }

    pub async fn shutdown(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.kept.close().await;
    }
}

/// Takes a run to its rest, and then the messages that were left queued behind it.
async fn with_queue(
    run: Handle,
    swarm: &Swarm,
    closing: &CancellationToken,
) -> Result<(), korch::Error> {
    let run = until_rest(run, closing).await?;
    let Some(thread) = run.report().thread.as_deref().map(|id| swarm.thread(id)) else {
        return Ok(());
    };
    if !closing.is_cancelled() && !work::left_behind(&run, &thread).await?.is_empty() {
        drop(until_rest(Work::Queue(thread).start().await?, closing).await?);
    }
    Ok(())
}

async fn until_rest(mut run: Handle, closing: &CancellationToken) -> Result<Run, korch::Error> {
    let events = async { while run.next_event().await.is_some() {} };
    match closing.run_until_cancelled(events).await {
        Some(()) => run.finish().await,
        None => run.shutdown().await,
    }
}
