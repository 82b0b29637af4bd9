//! A connection to a server, made again when it is lost.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use korch_core::{Pacer, Secret, Secrets, ToolProvider, ToolSpec};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::rpc::{RpcSession, no_answer};
use crate::{McpClient, McpError, McpErrorKind, McpServerConfig, McpSession, limits};

/// How long a result waits for the new list of tools that its call announced.
const LIST_WAIT: Duration = Duration::from_secs(2);
/// Keeps a server that announces a change after every listing from being listed in a tight loop.
const LIST_PAUSE: Duration = Duration::from_millis(100);
/// The longest pause before a listing that failed is tried again.
const LONGEST_LIST_PAUSE: Duration = Duration::from_secs(60);

type Attempt = Shared<BoxFuture<'static, Result<Arc<Live>, McpError>>>;

pub(crate) struct Link {
    pub(crate) server: Arc<Server>,
    /// The latest attempt to connect, which all callers share.
    attempt: Mutex<Option<Attempt>>,
    _stop: DropGuard,
}

/// What outlasts a session.
pub(crate) struct Server {
    pub(crate) config: McpServerConfig,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) pacer: Option<Arc<Pacer>>,
    pub(crate) tools: Mutex<Vec<ToolSpec>>,
    pub(crate) provider: Mutex<Arc<ToolProvider>>,
    pub(crate) changes: AtomicU64,
    pub(crate) client: McpClient,
    masks: Secrets,
    follow: bool,
    pub(crate) stopped: CancellationToken,
}

/// A session in use. Calls hold it, so one that is replaced is closed when its last call ends.
pub(crate) struct Live {
    pub(crate) session: Arc<dyn McpSession>,
    lists: Option<Lists>,
    refused: AtomicBool,
    closed: AtomicBool,
}

/// How many changes to the list the server has announced, and how many have been taken in.
struct Lists {
    announced: watch::Receiver<u64>,
    taken: watch::Sender<u64>,
}

impl Link {
    pub(crate) async fn open(
        client: &McpClient,
        config: &McpServerConfig,
        follow: bool,
    ) -> Result<Arc<Self>, McpError> {
        config.check()?;
        if !config.is_enabled() {
            let disabled = McpError::new(McpErrorKind::Disabled, "it is disabled");
            return Err(disabled.of_server(config.name()));
        }
        config.check_expanded()?;
        let link = Self::new(client, config.clone(), follow);
        link.live().await.map_err(|error| link.server.explain(error))?;
        Ok(Arc::new(link))
    }

    /// It connects at its first request.
    pub(crate) fn new(client: &McpClient, config: McpServerConfig, follow: bool) -> Self {
        let (secrets, stopped) = (config.secrets(), CancellationToken::new());
        let mut provider = ToolProvider::new(config.name(), config.identity());
        provider.reach = crate::stdio::reach(&config);
        let server = Arc::new(Server {
            masks: secrets.iter().cloned().collect(),
            secrets,
            pacer: config.calls_a_minute().map(|calls| Arc::new(Pacer::per_minute(calls))),
            tools: Mutex::default(),
            provider: Mutex::new(provider.into()),
            changes: AtomicU64::new(0),
            config,
            client: client.clone(),
            follow,
            stopped: stopped.clone(),
        });
        Self { server, attempt: Mutex::default(), _stop: stopped.drop_guard() }
    }

    /// Begins to connect again if the link is lost and has a list of tools to follow.
    pub(crate) fn keep_following(&self) {
        if self.server.follow {
            self.live().now_or_never();
        }
    }

    /// Does one request of a call that began then. It is tried again, once, only if it is known not
    /// to have been sent.
    pub(crate) async fn send<T, F>(
        &self,
        began: Instant,
        request: impl Fn(Arc<Live>) -> F,
    ) -> Result<T, McpError>
    where
        F: Future<Output = Result<T, McpError>>,
    {
        let mut may_retry = true;
        loop {
            let unsent = |error: McpError| error.with_kind(McpErrorKind::NotSent);
            let live = self.live_in_time(began).await;
            let live = live.map_err(|error| self.server.explain(unsent(error)))?;
            let mut end = request(live.clone()).await;
            match end.as_ref().err().map(|error| error.kind) {
                Some(McpErrorKind::NotSent) => {
                    live.refused.store(true, Ordering::Release);
                    if std::mem::take(&mut may_retry) {
                        continue;
                    }
                }
                Some(McpErrorKind::ConnectionLost) => {
                    let words = live.session.last_words().await;
                    end = end.map_err(|error| error.and(words));
                }
                _ => live.list_is_current().await,
            }
            return end.map_err(|error| self.server.explain(error));
        }
    }

    /// Gives up before the call's own timeout would, which could not tell that nothing was sent.
    async fn live_in_time(&self, began: Instant) -> Result<Arc<Live>, McpError> {
        let limit = self.server.config.time_to_send();
        let Some(deadline) = began.checked_add(limit) else { return self.live().await };
        timeout_at(deadline, self.live()).await.unwrap_or_else(|_| {
            let why = format_args!("it did not start again within {limit:?} (`call_timeout`)");
            Err(McpError::new(McpErrorKind::NotSent, why))
        })
    }

    async fn live(&self) -> Result<Arc<Live>, McpError> {
        let attempt = {
            let mut latest = self.attempt.lock();
            if self.server.stopped.is_cancelled() {
                return Err(closed());
            }
            match latest.as_ref().map(|attempt| (attempt, attempt.peek())) {
                Some((_, Some(Ok(live)))) if live.is_usable() => return Ok(live.clone()),
                Some((under_way, None)) => under_way.clone(),
                _ => {
                    let attempt = self.server.clone().connect().boxed().shared();
                    // A task of its own, so that a slow start outlasts a caller that gives up.
                    tokio::spawn(attempt.clone().map(drop));
                    latest.insert(attempt).clone()
                }
            }
        };
        attempt.await
    }

    pub(crate) async fn close(&self) {
        self.server.stopped.cancel();
        let latest = self.attempt.lock().clone();
        if let Some(attempt) = latest
            && let Ok(live) = attempt.await
        {
            live.closed.store(true, Ordering::Release);
            live.session.close().await;
        }
    }
}

pub(crate) fn closed() -> McpError {
    McpError::new(McpErrorKind::NotSent, "the connection has been closed")
}

impl Server {
    pub(crate) fn explain(&self, error: McpError) -> McpError {
        error.of_server(self.config.name()).masked(&self.masks)
    }

    async fn connect(self: Arc<Self>) -> Result<Arc<Live>, McpError> {
        self.stopped.run_until_cancelled(self.start()).await.unwrap_or_else(|| Err(closed()))
    }

    async fn start(self: &Arc<Self>) -> Result<Arc<Live>, McpError> {
        let began = Instant::now();
        let config = self.config.for_discovery().await?;
        let session = self.client.open_session(&config).await?;
        let mut live = Live { session, lists: None, refused: false.into(), closed: false.into() };
        let listing = async {
            if self.follow {
                live.lists = live.session.watch_tools().await.map(|mut announced| {
                    let taken = watch::Sender::new(*announced.borrow_and_update());
                    Lists { announced, taken }
                });
            }
            live.session.list_tools().await
        };
        let left = self.config.time_to_start().saturating_sub(began.elapsed());
        match timeout(left, listing).await.unwrap_or_else(|_| Err(no_answer(&self.config))) {
            Ok(tools) => {
                self.publish_instructions(&live.session.instructions().unwrap_or_default());
                self.publish(tools);
            }
            Err(error) => {
                let words = live.session.last_words().await;
                *live.closed.get_mut() = true;
                live.session.close().await;
                return Err(error.and(words));
            }
        }
        let live = Arc::new(live);
        if let Some(Lists { announced, taken }) = &live.lists {
            let (server, live) = (self.clone(), Arc::downgrade(&live));
            tokio::spawn(server.follow(live, announced.clone(), taken.clone()));
        }
        Ok(live)
    }

    async fn follow(
        self: Arc<Self>,
        live: Weak<Live>,
        mut announced: watch::Receiver<u64>,
        taken: watch::Sender<u64>,
    ) {
        let following = async {
            let mut pause = LIST_PAUSE;
            while announced.changed().await.is_ok() {
                let count = *announced.borrow_and_update();
                let Some(live) = live.upgrade().filter(|live| live.is_usable()) else { return };
                let listed = timeout(self.config.time_to_start(), live.session.list_tools()).await;
                match listed.unwrap_or_else(|_| Err(no_answer(&self.config))) {
                    Ok(tools) => {
                        self.publish(tools);
                        pause = LIST_PAUSE;
                    }
                    Err(error) => {
                        if pause == LIST_PAUSE {
                            tracing::warn!("will list its tools again: {}", self.explain(error));
                        }
                        announced.mark_changed();
                        pause = LONGEST_LIST_PAUSE.min(pause * 2);
                    }
                }
                drop(live);
                taken.send_replace(count);
                sleep(pause).await;
            }
        };
        self.stopped.run_until_cancelled(following).await;
    }

    fn publish_instructions(&self, instructions: &str) {
        // Masked first, so that a cut leaves no part of a secret.
        let mut instructions = self.masks.mask(instructions.trim()).into_owned();
        if instructions.len() > limits::INSTRUCTION_BYTES {
            instructions.truncate(instructions.floor_char_boundary(limits::INSTRUCTION_BYTES));
            instructions.push_str("\n(the rest of the server's instructions is left out)");
        }
        let mut provider = self.provider.lock();
        if provider.instructions != instructions {
            Arc::make_mut(&mut provider).instructions = instructions;
            self.changes.fetch_add(1, Ordering::Release);
        }
    }

    fn publish(&self, mut tools: Vec<ToolSpec>) {
        let mut names = std::collections::HashSet::new();
        tools.retain(|tool| names.insert(tool.name.clone()));
        let mut known = self.tools.lock();
        if *known != tools {
            *known = tools;
            self.changes.fetch_add(1, Ordering::Release);
        }
    }
}

impl Live {
    /// The session, unless it is a stand-in. Those have no tasks.
    pub(crate) fn rpc(&self) -> Result<&RpcSession, McpError> {
        let session: &dyn Any = &*self.session;
        let none = || McpError::new(McpErrorKind::Failed, "this session has no tasks");
        session.downcast_ref().ok_or_else(none)
    }

    fn is_usable(&self) -> bool {
        !self.refused.load(Ordering::Acquire) && !self.session.is_lost()
    }

    /// A call that changes the list has announced that before its result, so waiting here lets the
    /// very next model call see the change.
    async fn list_is_current(&self) {
        let Some(Lists { announced, taken }) = &self.lists else { return };
        let count = *announced.borrow();
        if *taken.borrow() < count {
            let mut taken = taken.subscribe();
            let waiting = taken.wait_for(|taken| *taken >= count).map(drop);
            _ = Box::pin(timeout(LIST_WAIT, waiting)).await;
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if !*self.closed.get_mut()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let session = self.session.clone();
            runtime.spawn(async move { session.close().await });
        }
    }
}
