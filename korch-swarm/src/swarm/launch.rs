use std::fmt;
use std::future::{IntoFuture, pending};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use korch_core::{CallContext, Content, Context, Error};
use korch_journal::{EventSender, Handled, Pause};
use serde::Serialize;

use super::earlier::Earlier;
use super::handle::RunHandle;
use super::open::{Opening, Source};
use super::queue::Queue;
use super::run::Run;
use crate::executor::{Executor, Team};
use crate::steps::{Cast, StandIn, pause_handler};

/// A run that is about to begin or go on. Await it for the [`Run`], or [`start`](Self::start) it.
///
/// Dropping the future stops the work, and leaves a stored run to be resumed. `Err` means that
/// nothing ran; a run that failed is a `Run`. The resume of a thread's turn also takes the messages
/// that were queued behind it, before it returns.
#[must_use = "nothing runs until this is awaited or started"]
pub struct Launch(pub(super) Opening);

impl Run {
    /// Goes on, with the same typed values: after decisions, a failure or an interrupt.
    pub fn resume(self) -> Launch {
        self.launch(Source::Resume(Earlier::of(&self.active)))
    }

    /// As [`Swarm::fork`](crate::Swarm::fork), with or without a store.
    pub fn fork(&self, step: usize) -> Launch {
        self.launch(Source::Fork(Earlier::of(&self.active), step))
    }

    /// A new run in which each agent goes on with its conversation from this one, as
    /// [`Launch::after`] has it, with or without a store.
    pub fn follow_up(&self, objective: impl Into<Content>) -> Launch {
        let mut launch = self.launch(Source::New).objective(objective);
        launch.0.after = Some(Earlier::of(&self.active));
        launch
    }

    fn launch(&self, source: Source) -> Launch {
        Launch(Opening { caller: self.caller(), ..Opening::new(self.active.team.clone(), source) })
    }
}

impl Launch {
    pub(super) fn new(team: Arc<Team>, source: Source) -> Self {
        Self(Opening::new(team, source))
    }

    /// Sets the objective of a new run. In a replay it stands in place of the recorded one, and a
    /// difference fails the replay like any other.
    pub fn objective(mut self, objective: impl Into<Content>) -> Self {
        self.0.objective = Some(objective.into());
        self
    }

    /// Sets the id of a new run or a fork, in place of a random one: up to 200 bytes, with no
    /// control character. An id that the store has is refused, so this also guards against
    /// starting the same job twice.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.0.id = Some(id.into().into());
        self
    }

    /// Has a new run go on with the conversations, the labels and the context of a stored one that
    /// has ended. A failed run cannot be resumed after that. After the latest turn of a
    /// [`Thread`](crate::Thread) it is that thread's next turn; an earlier turn has its follower.
    pub fn after(mut self, run_id: impl Into<String>) -> Self {
        self.0.after = Some(Earlier::Stored(run_id.into().into()));
        self
    }

    /// Gives the run a value that handlers, hooks and agents find by its type. It is not stored,
    /// so a resume in another process needs it again: see [`requires`](crate::SwarmBuilder::requires).
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.0.caller.values.insert(value);
        self
    }

    /// Gives a new run its [`Context`], which is stored with it. A run that follows another has that
    /// one's unless it is given its own.
    pub fn context(mut self, context: impl Serialize) -> Self {
        self.0.context = Some(Context::new(context));
        self
    }

    /// Stores a label with the run, which its [summary](korch_journal::store::RunSummary) shows. Secrets
    /// are masked in it.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.labels.insert(name.into(), value.into());
        self
    }

    /// As [`SwarmBuilder::on_pause`](crate::SwarmBuilder::on_pause), for this run alone.
    pub fn on_pause<F>(
        mut self,
        handler: impl Fn(CallContext, Pause) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<Handled>> + Send + 'static,
    {
        self.0.caller.on_pause = Some(pause_handler(handler));
        self
    }

    /// Makes the run a rehearsal: its models are live, and this answers in place of its tools and
    /// of its agents' own steps. Only a read-only tool can run, nobody is notified, and no wait takes
    /// time. Permissions, hooks and pauses are as ever.
    ///
    /// The run is stored as one. No supervisor wakes it, and a resume, a fork and a run after it are
    /// refused unless they are given a stand-in too.
    pub fn rehearse(self, stand_in: Arc<dyn StandIn>) -> Self {
        self.with(Cast(stand_in))
    }

    /// Has this executor's workers carry out the run, while this process only follows it. The run
    /// goes on without this process, and a decision wakes it without a resume.
    pub fn on(mut self, executor: impl Executor) -> Self {
        self.0.caller.executor = Some(Arc::new(executor));
        self
    }

    /// Starts the run on a task of its own, and returns its events and controls. That is for this
    /// run alone: [`Thread::resume`](crate::Thread::resume) takes the messages queued behind a turn.
    ///
    /// # Errors
    /// When nothing ran: `RUN_EXISTS`, `RUN_NOT_FOUND`, `RUN_BUSY`, `RUN_CANCELLED`,
    /// `STORE_FAILED` or `INVALID`.
    pub async fn start(mut self) -> Result<RunHandle, Error> {
        let (sender, events) = EventSender::channel();
        self.0.caller.events = Some(sender);
        let executor = self.0.caller.executor.clone();
        Ok(RunHandle::spawn(self.0.open().await?, executor, events))
    }
}

impl IntoFuture for Launch {
    type Output = Result<Run, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let executor = self.0.caller.executor.clone();
        let is_resume = matches!(self.0.source, Source::Resume(_));
        // Boxed, so that the run's future stays small, also before its first poll (`fanout_10000`).
        let opening = Box::new(self.0);
        async move {
            // The braces free the first box here, and not at the run's end.
            let opening = Box::pin({ opening }.open());
            let active = opening.await?;
            let run = Run::drive(active, executor, pending()).await;
            if is_resume { Ok(Box::pin(Queue::go_on_after(run)).await) } else { Ok(run) }
        }
        .boxed()
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("id", &self.0.id).finish_non_exhaustive()
    }
}
