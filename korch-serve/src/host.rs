//! What every protocol shares: the swarm, its users, and the turns that this process drives.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::request::Parts;
use futures::FutureExt;
use futures::future::BoxFuture;
use korch_swarm::{Swarm, Thread, TurnHandle};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::conversation::{Conversation, Started};
use crate::visitor::{Refusal, Visitor};

/// So that no name or user can run on into the next part of a thread's id.
const IN_A_PART: &AsciiSet = &CONTROLS.add(b'/').add(b'%');

/// Chat clients send the whole conversation each time, with its files.
const DEFAULT_MAX_BODY: usize = 32 << 20;

/// Once the host has drained, a stream that has had nothing to tell for so long is ended.
const LAST_CALL: Duration = Duration::from_secs(1);

type Identify = dyn Fn(Parts) -> BoxFuture<'static, Result<Visitor, Refusal>> + Send + Sync;
type Prepare = dyn Fn(Thread) -> Thread + Send + Sync;

/// A swarm as many users reach it. Clones share it.
#[derive(Clone)]
#[must_use]
pub struct Host {
    name: Arc<str>,
    swarm: Swarm,
    identify: Arc<Identify>,
    prepare: Option<Arc<Prepare>>,
    drivers: TaskTracker,
    closing: CancellationToken,
    grace: Arc<OnceLock<Duration>>,
    /// Is cancelled once the last turn of this process has stopped.
    pub(crate) drained: CancellationToken,
    pub(crate) shown_state: Arc<BTreeSet<String>>,
    pub(crate) max_body: usize,
}

impl Host {
    /// `identify` says whose request it is, from its head. A conversation is the thread
    /// `NAME/USER/ID`, where the client chooses only the id.
    pub fn new<F>(
        name: &str,
        swarm: Swarm,
        identify: impl Fn(Parts) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Visitor, Refusal>> + Send + 'static,
    {
        Self {
            name: name.into(),
            swarm,
            identify: Arc::new(move |request| identify(request).boxed()),
            prepare: None,
            drivers: TaskTracker::new(),
            closing: CancellationToken::new(),
            grace: Arc::default(),
            drained: CancellationToken::new(),
            shown_state: Arc::default(),
            max_body: DEFAULT_MAX_BODY,
        }
    }

    /// Has each thread pass through this function, such as for [`Thread::with`] or [`Thread::on`].
    pub fn prepare(self, prepare: impl Fn(Thread) -> Thread + Send + Sync + 'static) -> Self {
        Self { prepare: Some(Arc::new(prepare)), ..self }
    }

    /// Has chat clients follow the shared state of this name. They see no other, and change none.
    pub fn show_state(mut self, name: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.shown_state).insert(name.into());
        self
    }

    /// Sets the largest body of a chat client's request, in bytes; 32 MiB by default.
    pub fn max_body(self, bytes: usize) -> Self {
        Self { max_body: bytes, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its swarm.
    pub fn swarm(&self) -> &Swarm {
        &self.swarm
    }

    /// Whose request this is.
    ///
    /// # Errors
    /// The program's refusal; 401 for a user with an empty id, as a missing header gives.
    pub async fn identify(&self, request: Parts) -> Result<Visitor, Refusal> {
        let visitor = (self.identify)(request).await?;
        if visitor.user.is_empty() { Err(Refusal::unauthorized()) } else { Ok(visitor) }
    }

    /// What the ids of this user's threads begin with.
    pub fn prefix_of(&self, visitor: &Visitor) -> String {
        let [name, user] =
            [&*self.name, &visitor.user].map(|part| utf8_percent_encode(part, IN_A_PART));
        format!("{name}/{user}/")
    }

    /// The user's conversation of this id.
    ///
    /// # Errors
    /// 400 for an id that no thread can have.
    pub fn conversation(&self, visitor: &Visitor, id: &str) -> Result<Conversation, Refusal> {
        korch_journal::store::check_id("conversation's id", id)?;
        let thread = self.swarm.thread(self.prefix_of(visitor) + id);
        let thread =
            visitor.labels.iter().fold(thread, |thread, (name, value)| thread.label(name, value));
        let thread = visitor.context.clone().transpose()?.into_iter().fold(thread, Thread::context);
        let thread = self.prepare.iter().fold(thread, |thread, prepare| prepare(thread));
        Ok(Conversation { host: self.clone(), visitor: visitor.clone(), id: id.into(), thread })
    }

    /// The user's conversation that has this turn.
    ///
    /// # Errors
    /// 404 if there is no such turn, or it is another's.
    pub async fn conversation_of(
        &self,
        visitor: &Visitor,
        turn: &str,
    ) -> Result<Conversation, Refusal> {
        let (prefix, none) =
            (self.prefix_of(visitor), || korch_journal::store::Refusal::NotFound.of(turn));
        let summary = self.swarm.thread(&prefix).runs().summary(turn).await?;
        let id = summary.thread.as_deref().and_then(|thread| thread.strip_prefix(&prefix));
        self.conversation(visitor, id.ok_or_else(none)?)
    }

    /// Takes no more messages, and stops the turns of this process so that they can be resumed.
    /// Steps in flight get so long to end. A stream then ends with an error, within a second.
    pub async fn drain(&self, grace: Duration) {
        self.grace.get_or_init(|| grace);
        self.closing.cancel();
        self.drivers.close();
        self.drivers.wait().await;
        self.drained.cancel();
    }

    /// Is cancelled once it has been told to [drain](Self::drain).
    pub fn closing(&self) -> CancellationToken {
        self.closing.child_token()
    }

    /// Returns a moment after it has drained, with the refusal that is to end a stream which waits.
    pub async fn last_call(&self) -> Refusal {
        last_call(&self.drained).await
    }

    pub(crate) fn check_open(&self) -> Result<(), Refusal> {
        if self.closing.is_cancelled() { Err(shutting_down()) } else { Ok(()) }
    }

    /// Starts a turn and sees it through on a task of its own, whatever becomes of the request.
    pub(crate) async fn drive(
        &self,
        start: impl Future<Output = Result<TurnHandle, Refusal>> + Send + 'static,
    ) -> Result<Started, Refusal> {
        self.check_open()?;
        let (tell, told) = tokio::sync::oneshot::channel();
        let (closing, grace) = (self.closing.clone(), self.grace.clone());
        self.drivers.spawn(async move {
            let mut handle = match start.await {
                Ok(handle) => handle,
                Err(refusal) => return drop(tell.send(Err(refusal))),
            };
            let (turn, events) = (handle.id().into(), handle.take_events());
            let ended = CancellationToken::new();
            let _ends = ended.clone().drop_guard();
            drop(tell.send(Ok(Started { turn, events, ended })));
            let stop = async {
                closing.cancelled().await;
                grace.get().copied().unwrap_or_default()
            };
            if let Err(error) = handle.until(stop).await {
                tracing::warn!(%error, "a turn could not be taken");
            }
        });
        told.await.unwrap_or_else(|_| {
            Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the turn was lost"))
        })
    }
}

pub(crate) async fn last_call(drained: &CancellationToken) -> Refusal {
    drained.cancelled().await;
    tokio::time::sleep(LAST_CALL).await;
    shutting_down()
}

fn shutting_down() -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down")
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("name", &self.name).finish_non_exhaustive()
    }
}
