//! What a server sends unasked: progress, logs, changes to its list, and questions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::TryFutureExt;
use korch_core::{CallContext, Progress, Question, Response, visible};
use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ClientJsonRpcMessage, ClientNotification, ClientResult, CustomResult, ErrorCode,
    ErrorData, GetExtensions, GetMeta, JsonRpcMessage, ProgressToken, ServerJsonRpcMessage,
    ServerNotification, ServerRequest,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::transport::Transport;
use rmcp::{RoleClient, Service};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Masks;
use super::calls::Calls;
use super::content::take;
use crate::McpError;
use crate::config::as_text;

pub(super) const ELICIT: &str = "elicitation/create";

pub(super) struct Inbox {
    pub(super) server: String,
    pub(super) masks: Arc<Masks>,
    pub(super) lost: AtomicBool,
    pub(super) tool_changes: watch::Sender<u64>,
    pub(super) calls: Mutex<Calls>,
}

/// Rides on a server's question, from the transport to the handler.
#[derive(Clone)]
struct Asker(CallContext, CancellationToken);

impl Inbox {
    pub(super) fn new(server: &str, masks: Arc<Masks>) -> Self {
        let (lost, tool_changes, calls) = Default::default();
        Self { server: server.to_owned(), masks, lost, tool_changes, calls }
    }

    fn note_sent(&self, message: &mut ClientJsonRpcMessage) {
        match message {
            JsonRpcMessage::Request(sent) => {
                if let Some(cx) = sent.request.extensions_mut().remove::<CallContext>() {
                    sent.request.get_meta_mut().set_progress_token(ProgressToken(sent.id.clone()));
                    self.calls.lock().begin(sent.id.clone(), cx);
                }
            }
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification {
                    cancelled.params.request_id.iter().for_each(|id| self.calls.lock().abandon(id));
                }
            }
            _ => {}
        }
    }

    /// Whether the message has been dealt with here.
    fn note_received(&self, message: &mut ServerJsonRpcMessage) -> bool {
        match message {
            JsonRpcMessage::Notification(news) => return self.deliver(&news.notification),
            JsonRpcMessage::Request(asked) if asked.request.method() == ELICIT => {
                let extensions = asked.request.extensions_mut();
                let mut calls = self.calls.lock();
                let call = match extensions.get() {
                    Some(InboundStreamOrigin::OutboundRequest(id)) => calls.get(id),
                    _ => calls.only_asker(),
                };
                match call {
                    Some(call) => {
                        _ = extensions.insert(Asker(call.cx.clone(), call.open_question()))
                    }
                    None => tracing::warn!(
                        "MCP server {:?}: declined a question that cannot be tied to one waiting call",
                        self.server
                    ),
                }
            }
            JsonRpcMessage::Response(answer) => self.calls.lock().end(&answer.id),
            JsonRpcMessage::Error(answer) => {
                answer.id.iter().for_each(|id| self.calls.lock().end(id))
            }
            _ => {}
        }
        false
    }

    #[expect(deprecated, reason = "servers still send logs")]
    fn deliver(&self, news: &ServerNotification) -> bool {
        match news {
            ServerNotification::ToolListChangedNotification(_) => {
                self.tool_changes.send_modify(|count| *count += 1);
            }
            ServerNotification::ProgressNotification(news) => {
                let news = &news.params;
                let cx = self.calls.lock().get(&news.progress_token.0).map(|call| call.cx.clone());
                if let Some(cx) = cx {
                    let message = news.message.as_deref().map(|text| self.masks.text(text));
                    cx.progress(Progress { done: news.progress, total: news.total, message });
                }
            }
            ServerNotification::LoggingMessageNotification(news) => {
                let level = format!("{:?}", news.params.level).to_lowercase();
                let line = self.masks.text(&as_text(news.params.data.clone()));
                // A line names no call, and one run must not read what belongs to another.
                let cx = self.calls.lock().only().map(|call| call.cx.clone());
                match cx {
                    Some(cx) => cx.log(level, line),
                    None => tracing::debug!(server = self.server, level, "{}", visible(&line)),
                }
            }
            _ => return false,
        }
        true
    }

    /// Puts a server's form to the person behind a call.
    pub(super) async fn elicit(&self, cx: &CallContext, mut params: Value) -> Value {
        self.masks.result(&mut params);
        let form = take(&mut params, "requestedSchema");
        if !form.is_object() {
            return declined();
        }
        let text = params["message"].as_str().unwrap_or_default();
        let Response::Answered(answer) = cx.ask(Question::from(text).schema(form.clone())).await
        else {
            return declined();
        };
        let Ok(Value::Object(mut answer)) = serde_json::from_str(&answer) else {
            return declined();
        };
        for (name, field) in form["properties"].as_object().into_iter().flatten() {
            if let Some(default) = field.get("default") {
                answer.entry(name).or_insert_with(|| default.clone());
            }
        }
        json!({"action": "accept", "content": answer})
    }
}

fn declined() -> Value {
    json!({"action": "decline"})
}

/// Shows the inbox each message as it passes. rmcp would hand every notification to a task of its
/// own, where progress could come out of order, or after its call's result.
pub(super) struct Tap<T: Transport<RoleClient>> {
    pub(super) transport: T,
    pub(super) inbox: Arc<Inbox>,
    pub(super) explain: fn(T::Error) -> McpError,
}

impl<T: Transport<RoleClient> + 'static> Transport<RoleClient> for Tap<T> {
    type Error = McpError;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), McpError>> + Send + 'static {
        self.inbox.note_sent(&mut message);
        self.transport.send(message).map_err(self.explain)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(mut message) = self.transport.receive().await {
            if !self.inbox.note_received(&mut message) {
                return Some(message);
            }
        }
        self.inbox.lost.store(true, Ordering::Release);
        None
    }

    async fn close(&mut self) -> Result<(), McpError> {
        self.transport.close().await.map_err(self.explain)
    }
}

/// Answers the server's requests.
pub(super) struct Handler(pub(super) Arc<Inbox>, pub(super) ClientConfig);

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let answer = match (request.method(), context.extensions.get()) {
            ("ping", _) => json!({}),
            (ELICIT, None) => declined(),
            (ELICIT, Some(Asker(cx, withdrawn))) => {
                let params =
                    take(&mut serde_json::to_value(&request).unwrap_or_default(), "params");
                tokio::select! {
                    answer = self.0.elicit(cx, params) => answer,
                    () = withdrawn.cancelled() => json!({"action": "cancel"}),
                    () = context.ct.cancelled() => json!({"action": "cancel"}),
                }
            }
            (other, _) => {
                return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, other.to_owned(), None));
            }
        };
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        self.1.clone()
    }
}
