//! What a command drives: a run, a message to a thread, or a thread's queue.

use std::time::Duration;

use futures::FutureExt;
use korch::store::RunSummary;
use korch::{
    Busy, Content, Decision, Error, Event, Handled, Launch, Pause, Run, RunHandle, Status, Thread,
    TurnHandle,
};

/// How long the steps in flight have to finish after a signal.
pub const GRACE: Duration = Duration::from_secs(2);

pub struct Message {
    pub content: Content,
    pub id: Option<String>,
    pub if_busy: Busy,
}

impl Message {
    pub fn new(content: impl Into<Content>, if_busy: Busy) -> Self {
        Self { content: content.into(), id: None, if_busy }
    }
}

pub enum Work {
    Run(Box<Launch>),
    Message(Thread, Message),
    /// All that the thread has yet to do.
    Queue(Thread),
}

impl From<Launch> for Work {
    fn from(launch: Launch) -> Self {
        Self::Run(launch.into())
    }
}

impl Work {
    /// Asks the person who runs this command, whose name goes on each decision.
    pub fn on_pause<F>(self, ask: impl Fn(Pause) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Decision>> + Send + 'static,
    {
        let ask = move |_, pause| ask(pause).map(|it| Handled(it.map(crate::login::sign)));
        match self {
            Self::Run(launch) => launch.on_pause(ask).into(),
            Self::Message(thread, message) => Self::Message(thread.on_pause(ask), message),
            Self::Queue(thread) => Self::Queue(thread.on_pause(ask)),
        }
    }

    pub async fn start(self) -> Result<Handle, Error> {
        let sending = match self {
            Self::Run(launch) => return launch.start().await.map(Handle::Run),
            Self::Message(thread, Message { content, id, if_busy }) => {
                id.into_iter().fold(thread.send(content).if_busy(if_busy), korch::Sending::id)
            }
            Self::Queue(thread) => thread.resume(),
        };
        sending.start().await.map(Handle::Turn)
    }
}

/// [`Work`] that has started.
pub enum Handle {
    Run(RunHandle),
    Turn(TurnHandle),
}

impl Handle {
    pub fn id(&self) -> &str {
        match self {
            Self::Run(run) => run.id(),
            Self::Turn(turn) => turn.id(),
        }
    }

    pub async fn next_event(&mut self) -> Option<Event> {
        match self {
            Self::Run(run) => run.next_event().await,
            Self::Turn(turn) => turn.next_event().await,
        }
    }

    pub async fn finish(self) -> Result<Run, Error> {
        match self {
            Self::Run(run) => Ok(run.await),
            Self::Turn(turn) => turn.await,
        }
    }

    /// Stops the work so that it can be resumed.
    pub async fn shutdown(self) -> Result<Run, Error> {
        match self {
            Self::Run(run) => Ok(run.shutdown(GRACE).await),
            Self::Turn(turn) => turn.shutdown(GRACE).await,
        }
    }
}

/// Whether the run is a queued message whose sender has left, as one does behind a paused turn.
pub fn is_left_queued(run: &RunSummary) -> bool {
    run.status == Status::Queued && !run.is_held
}

/// The messages that a thread has left to take once this turn of it has come to rest.
pub async fn left_behind(turn: &Run, thread: &Thread) -> Result<Vec<RunSummary>, Error> {
    if !turn.status().has_ended() {
        return Ok(Vec::new());
    }
    Ok(thread.unfinished().await?.into_iter().filter(is_left_queued).collect())
}
