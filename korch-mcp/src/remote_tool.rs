//! A server's tool as a connector. A call that becomes a task is followed over any number of sessions.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use korch_core::{CallContext, Connector, ToolError, ToolOutput, ToolSpec};
use serde_json::{Map, Value};
use tokio::time::sleep;

use crate::link::Live;
use crate::rpc::{Begun, InputRequest, TaskHandle, TaskNews};
use crate::{McpConnection, McpError, McpErrorKind, limits};

/// The pause after a poll that failed. It doubles.
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// How often in a row a server may refuse a poll before its task counts as lost.
const REFUSALS: u32 = 3;

pub(crate) struct RemoteTool {
    pub(crate) server: McpConnection,
    /// The server's own name for it.
    pub(crate) name: String,
}

impl RemoteTool {
    pub(crate) fn into_connector(self, spec: ToolSpec) -> Connector {
        let tool = Arc::new(self);
        let (called, rejoined) = (tool.clone(), tool.clone());
        Connector::from_spec(spec, move |cx, args| called.clone().call(cx, args))
            .rejoin(move |cx, task| rejoined.clone().follow(cx, task, Duration::ZERO))
            .on_give_up(move |cx, task: TaskHandle| {
                let tool = tool.clone();
                async move { tool.cancel(&cx, &task).await }
            })
    }

    async fn call(self: Arc<Self>, cx: CallContext, args: Value) -> Result<ToolOutput, ToolError> {
        let (name, args, context) = (&self.name, &args, &cx);
        let begin = |live: Arc<Live>| async move {
            match live.rpc() {
                Ok(session) => session.begin_call(name, args, context).await,
                Err(_) => live.session.call_tool(name, args, context).await.map(Begun::Done),
            }
        };
        match self.server.send(cx.run_context(), begin).await.map_err(McpError::into_tool_error)? {
            Begun::Done(output) => Ok(output),
            Begun::Task(task, wait) => {
                cx.keep_handle(&task).await?;
                Box::pin(self.follow(cx, task, wait)).await
            }
        }
    }

    async fn follow(
        self: Arc<Self>,
        cx: CallContext,
        task: TaskHandle,
        mut wait: Duration,
    ) -> Result<ToolOutput, ToolError> {
        let (mut questions, mut told) = (Questions::default(), None);
        let (mut retry, mut refusals) = (FIRST_RETRY, 0);
        loop {
            tokio::select! {
                () = sleep(wait) => {}
                () = questions.next_answer() => {}
            }
            match self.poll(&cx, &task, &mut questions).await {
                Ok(TaskNews::Ended(end)) => {
                    return end.map_err(|error| self.server.explain(error).into_tool_error());
                }
                Ok(TaskNews::Open { poll_after, message, asks }) => {
                    if let Some(news) = message.filter(|news| told.as_ref() != Some(news)) {
                        cx.progress(told.insert(news).as_str());
                    }
                    questions.keep_to(asks, &cx);
                    (wait, retry, refusals) = (poll_after, FIRST_RETRY, 0);
                }
                Err(error) => {
                    refusals += u32::from(!is_outage(error.kind));
                    if refusals == REFUSALS || self.server.is_closed() {
                        return Err(self.lost(&cx, &task, error).await);
                    }
                    wait = retry;
                    retry = limits::LONGEST_POLL.min(retry * 2);
                }
            }
        }
    }

    /// Delivers the answers that are ready, and asks for the task's state.
    async fn poll(
        &self,
        cx: &CallContext,
        task: &TaskHandle,
        questions: &mut Questions,
    ) -> Result<TaskNews, McpError> {
        if !questions.unsent.is_empty() {
            let answers = &questions.unsent.clone();
            let update =
                |live: Arc<Live>| async move { live.rpc()?.update_task(task, answers).await };
            match questions.during(self.server.send(cx.run_context(), update)).await {
                Err(error) if is_outage(error.kind) => return Err(error),
                // The task may have ended meanwhile, which the poll will show.
                Err(error) => tracing::warn!("an answer to a task was refused: {error}"),
                Ok(()) => {}
            }
            questions.unsent.retain(|key, _| !answers.contains_key(key));
        }
        let get =
            |live: Arc<Live>| async move { live.rpc()?.poll_task(&self.name, task, cx).await };
        questions.during(self.server.send(cx.run_context(), get)).await
    }

    async fn lost(&self, cx: &CallContext, task: &TaskHandle, mut error: McpError) -> ToolError {
        // The server still has a task that korch cannot understand, and nobody else will end it.
        if matches!(error.kind, McpErrorKind::Protocol | McpErrorKind::Limit) {
            self.cancel(cx, task).await;
        }
        error.message = format!("its task is lost: {}", error.message);
        error.with_kind(McpErrorKind::ConnectionLost).into_tool_error()
    }

    async fn cancel(&self, cx: &CallContext, task: &TaskHandle) {
        let cancel = |live: Arc<Live>| async move { live.rpc()?.cancel_task(task).await };
        if let Err(error) = self.server.send(cx.run_context(), cancel).await {
            tracing::warn!("a task could not be cancelled: {error}");
        }
    }
}

/// Whether the server is away, and so has said nothing of the task.
fn is_outage(kind: McpErrorKind) -> bool {
    use McpErrorKind::{ConnectionLost, Http, NotSent, Timeout};
    matches!(kind, NotSent | ConnectionLost | Timeout | Http(408 | 429 | 499..))
}

/// A task's input requests. Each is put to a person once, while the polls go on.
#[derive(Default)]
struct Questions {
    /// Those that the task still lists, answered or not.
    known: HashMap<String, AbortHandle>,
    open: FuturesUnordered<Abortable<BoxFuture<'static, (String, Value)>>>,
    unsent: Map<String, Value>,
}

impl Questions {
    /// Asks what is new, and withdraws what the task no longer asks.
    fn keep_to(&mut self, asks: Vec<(String, InputRequest)>, cx: &CallContext) {
        let listed: HashSet<_> = asks.iter().map(|(key, _)| key).collect();
        for (key, question) in self.known.extract_if(|key, _| !listed.contains(key)) {
            question.abort();
            self.unsent.remove(&key);
        }
        for (key, request) in asks {
            if self.open.len() < limits::OPEN_QUESTIONS && !self.known.contains_key(&key) {
                let (cx, name) = (cx.clone(), key.clone());
                let (asked, question) =
                    abortable(async move { (name, request.ask(&cx).await) }.boxed());
                self.known.insert(key, question);
                self.open.push(asked);
            }
        }
    }

    async fn next_answer(&mut self) {
        while let Some(asked) = self.open.next().await {
            if let Ok((key, answer)) = asked {
                self.unsent.insert(key, answer);
                return;
            }
        }
        std::future::pending().await
    }

    async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                () = self.next_answer() => {}
            }
        }
    }
}
