use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use korch_core::{CallContext, Content, Context, Error, ErrorCode, Message, RunId};
use korch_journal::{Events, Handled, Pause, Signed, StoredThread};
use serde::Serialize;

use super::earlier::Earlier;
use super::launch::Launch;
use super::open::{Caller, Opening, Source};
use super::sending::{Sender, Sending};
use crate::executor::{Executor, Team};
use crate::steps::pause_handler;

/// A lasting conversation with a swarm: its turns in order, each of them a run. Any number of
/// tasks and processes can send to it.
///
/// The value is only a handle, which costs next to nothing. What needs no swarm, such as
/// [`history`](StoredThread::history), [`cancel`](StoredThread::cancel),
/// [`rewind`](StoredThread::rewind) and [`delete`](StoredThread::delete), it has from
/// [`StoredThread`].
#[derive(Clone)]
#[must_use]
pub struct Thread(Sender);

impl Thread {
    pub(super) fn new(team: Arc<Team>, id: &str) -> Self {
        let thread = team.thread_runs().thread(id);
        let caller = Caller::of(&team);
        Self(Sender { team, thread, caller, labels: Default::default(), context: None })
    }

    /// Gives the next turn a label, which later turns keep. An empty value takes the label away.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.labels.insert(name.into(), value.into());
        self
    }

    /// Gives the next turn its [`Context`], which later turns keep.
    pub fn context(mut self, context: impl Serialize) -> Self {
        self.0.context = Some(Context::new(context));
        self
    }

    /// As [`Launch::with`], for each turn that this handle drives.
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.0.caller.values.insert(value);
        self
    }

    /// As [`Launch::on_pause`], for each turn that this handle drives.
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

    /// As [`Launch::on`], for each turn that this handle drives.
    pub fn on(mut self, executor: impl Executor) -> Self {
        self.0.caller.executor = Some(Arc::new(executor));
        self
    }

    /// Sends a message. If nobody drives the thread, the sender does: first a turn that was
    /// interrupted or has been decided, then the queue, and then its own.
    pub fn send(&self, message: impl Into<Content>) -> Sending {
        Sending::new(self.0.clone(), Some(message.into()))
    }

    /// Drives the thread as a sender would, with no new message, and gives its last turn, or the
    /// paused one. [Started](Sending::start), it has the events of each turn on the way.
    pub fn resume(&self) -> Sending {
        Sending::new(self.0.clone(), None)
    }

    /// The pauses that its turn waits for.
    ///
    /// # Errors
    /// `STORE_FAILED`.
    pub async fn pauses(&self) -> Result<Vec<Pause>, Error> {
        match self.unfinished().await?.first() {
            Some(turn) => self.runs().open_pauses_of(&turn.run_id, usize::MAX).await,
            None => Ok(Vec::new()),
        }
    }

    /// As [`Launch::decide`], for a pause of the turn that is under way. No pause of another thread
    /// can be reached through it.
    ///
    /// # Errors
    /// As that.
    pub async fn decide(
        &self,
        pause: impl AsRef<str>,
        decision: impl Into<Signed>,
    ) -> Result<Events, Error> {
        let decision = decision.into();
        let Some(turn) = self.unfinished().await?.into_iter().next() else {
            let why = format!("thread {} has no pause {}", self.id(), pause.as_ref());
            return Err(Error::new(ErrorCode::PauseNotFound, why));
        };
        let opening =
            Opening::new(self.0.team.clone(), Source::Resume(Earlier::Stored(turn.run_id)));
        Launch(Opening { caller: self.0.caller.clone(), ..opening }).decide(pause, decision).await
    }

    /// As [`StoredThread::import`], with this handle's labels and context.
    ///
    /// # Errors
    /// As that.
    pub async fn import(
        &self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<RunId, Error> {
        let context = self.0.context.clone().transpose()?;
        context.iter().try_for_each(|context| self.0.team.check_context(context))?;
        self.0.thread.import(messages, &self.0.labels, context).await
    }
}

impl Deref for Thread {
    type Target = StoredThread;

    fn deref(&self) -> &StoredThread {
        &self.0.thread
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").field("id", &self.id()).finish_non_exhaustive()
    }
}
