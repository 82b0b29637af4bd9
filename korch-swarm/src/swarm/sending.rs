use std::fmt;
use std::future::IntoFuture;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use korch_core::{Content, Context, Error, ErrorCode, RunId};
use korch_journal::{Client, Event, EventSender, Events, StoredThread};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::draft::{Draft, Labels};
use super::open::Caller;
use super::post::{Busy, Post, Posted};
use super::queue::{Brake, Errand, Queue};
use super::run::Run;
use crate::executor::Team;

/// What a [`Thread`](crate::Thread) gives each of its messages.
#[derive(Clone)]
pub(super) struct Sender {
    pub team: Arc<Team>,
    pub thread: StoredThread,
    pub labels: Labels,
    pub context: Option<Result<Context, Error>>,
    pub caller: Caller,
}

/// A message that is about to be sent. Await it for the [`Run`] of the turn that takes it, or
/// [`start`](Self::start) it for that turn's events.
///
/// Dropping the future stops the work, as a crash would: a message that was stored is taken when
/// the thread is next driven. So in a handler whose client may hang up, use `start`.
#[must_use = "nothing is sent until this is awaited or started"]
pub struct Sending {
    sender: Sender,
    /// `None` only takes up what the thread has.
    message: Option<Content>,
    id: Option<RunId>,
    if_busy: Busy,
    client: Option<Box<Client>>,
}

impl Sending {
    pub(super) fn new(sender: Sender, message: Option<Content>) -> Self {
        Self { sender, message, id: None, if_busy: Busy::default(), client: None }
    }

    /// Sets the message's id, which is its turn's. Sending the same message with it again does
    /// nothing more than to wait for that turn, so a client can retry. Any other use of an id that
    /// the store has is refused with `RUN_EXISTS`.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into().into()), ..self }
    }

    /// Says what becomes of the message while a turn is running or paused.
    pub fn if_busy(self, if_busy: Busy) -> Self {
        Self { if_busy, ..self }
    }

    /// Gives the turn the tools and the context of the message's sender. Each top-level agent has
    /// them, and no item, delegate or nested swarm. A message that steers another turn brings none.
    pub fn client(self, client: Client) -> Self {
        Self { client: Some(client.into()), ..self }
    }

    /// Returns once the message is in the store, while a task of its own sees it through.
    ///
    /// # Errors
    /// When nothing was kept: `RUN_BUSY` under [`Busy::Reject`], `LIMIT_REACHED` for a full queue,
    /// `RUN_EXISTS` or `INVALID`. After `STORE_FAILED` it may have been: send it again, with an
    /// [`id`](Self::id).
    pub async fn start(mut self) -> Result<TurnHandle, Error> {
        let (events_in, events) = EventSender::channel();
        self.sender.caller.events = Some(events_in.clone());
        let brake = Arc::<Brake>::default();
        let (tell, told) = oneshot::channel();
        let work = self.send(brake.clone(), |turn| _ = tell.send(turn.clone()));
        let task = tokio::spawn(work.inspect(move |_| events_in.end()).in_current_span());
        match told.await {
            Ok(id) => Ok(TurnHandle { id, events, brake, task }),
            Err(_) => {
                Err(joined(task).await.err().unwrap_or_else(|| Error::agent("nothing was sent")))
            }
        }
    }

    async fn send(self, brake: Arc<Brake>, on_stored: impl FnOnce(&RunId)) -> Result<Run, Error> {
        let Self { sender, message, id, if_busy, client } = self;
        let Sender { team, thread, labels, context, caller } = sender;
        caller.check(&team)?;
        let errand = if message.is_some() { Errand::Turn } else { Errand::Thread };
        let mut queue = Queue::new(team.clone(), caller, errand, brake);
        let posted = match message {
            Some(message) => {
                let has_own_id = id.is_some();
                let draft = Draft::new(&team, id, message, context.transpose()?, labels)?;
                let draft = draft.with_client(&team, client)?;
                Post { team, thread: thread.clone(), draft, has_own_id, if_busy }
                    .store(&queue)
                    .await?
            }
            None => Posted::Queued { id: last_turn(&thread).await?, lease: None, steers: None },
        };
        on_stored(posted.turn());
        posted.see_through(&mut queue, &thread).await
    }
}

async fn last_turn(thread: &StoredThread) -> Result<RunId, Error> {
    let last = match thread.unfinished().await?.pop() {
        Some(run) => Some(run),
        None => thread.latest().await?,
    };
    let none = || Error::new(ErrorCode::RunNotFound, format!("thread {} has no turn", thread.id()));
    last.map(|run| run.run_id).ok_or_else(none)
}

impl IntoFuture for Sending {
    type Output = Result<Run, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.send(Arc::default(), |_| {}).boxed()
    }
}

impl fmt::Debug for Sending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Sending");
        fields
            .field("thread", &self.sender.thread.id())
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// A message that is in the store: a [`Stream`] of the [`Event`]s of the turn that takes it, whoever
/// drives that. Await the handle for the turn's [`Run`].
///
/// Dropping it stops nothing, so it can be handed to a client that may hang up. To end the turn,
/// [cancel](StoredThread::cancel) it.
pub struct TurnHandle {
    id: RunId,
    events: Events,
    brake: Arc<Brake>,
    task: JoinHandle<Result<Run, Error>>,
}

impl TurnHandle {
    /// The id of the turn that is to take the message: its own, or the one that it steers.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The next event, or `None` once the turn is at rest. It is safe to cancel in `select!`.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }

    /// Its events, for a reader that does not hold the handle. It has none after that.
    pub fn take_events(&mut self) -> Events {
        std::mem::replace(&mut self.events, EventSender::channel().1)
    }

    /// As [`RunHandle::shutdown`](crate::RunHandle::shutdown), for whichever turn this process is
    /// driving. A message that is still queued stays so.
    ///
    /// # Errors
    /// As when it is awaited.
    pub async fn shutdown(self, grace: Duration) -> Result<Run, Error> {
        self.until(async { grace }).await
    }

    /// Waits for the turn, and [shuts it down](Self::shutdown) if `stop` gives a grace first.
    ///
    /// # Errors
    /// As when it is awaited.
    pub async fn until(self, stop: impl Future<Output = Duration>) -> Result<Run, Error> {
        let mut ended = std::pin::pin!(joined(self.task));
        tokio::select! {
            biased;
            () = async { self.brake.apply(stop.await).await } => ended.await,
            run = &mut ended => run,
        }
    }
}

async fn joined(task: JoinHandle<Result<Run, Error>>) -> Result<Run, Error> {
    task.await.map_err(|ended| Error::agent("the turn's task was ended").with_source(ended))?
}

impl Stream for TurnHandle {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut TaskContext<'_>) -> Poll<Option<Event>> {
        self.events.poll_next_unpin(context)
    }
}

/// It fails with `STORE_FAILED`, or if an earlier turn cannot be resumed. The message is kept then.
impl IntoFuture for TurnHandle {
    type Output = Result<Run, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        joined(self.task).boxed()
    }
}

impl fmt::Debug for TurnHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnHandle").field("id", &self.id).finish_non_exhaustive()
    }
}
