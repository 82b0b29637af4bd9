//! One request: its span, its rounds of questions, and its cancellation.

use std::time::Duration;

use korch_core::CallContext;
use rmcp::RoleClient;
use rmcp::model::{ClientRequest, CustomRequest, GetMeta, ServerResult};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use serde_json::{Map, Value};
use tracing::Instrument;

use super::content::take;
use super::inbox::Inbox;
use super::trace::RequestSpan;
use super::{RpcSession, errors};
use crate::{McpError, McpErrorKind, limits, meta};

/// The pause before a request goes back to a server that only asked for more time.
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// A request that is under way. Dropped unanswered, it tells the server to stop.
struct Pending<'a> {
    handle: Option<RequestHandle<RoleClient>>,
    inbox: &'a Inbox,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        self.inbox.calls.lock().abandon(&handle.id);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(handle.cancel(Some("the caller gave up".into())));
        }
    }
}

impl RpcSession {
    /// Sends a request, and gives its final result. Only one with a context can be asked questions.
    pub(super) async fn request(
        &self,
        method: &'static str,
        name: Option<&str>,
        params: impl Fn() -> Value,
        cx: Option<&CallContext>,
    ) -> Result<Value, McpError> {
        let span = RequestSpan::new(&self.origin, &self.info.protocol_version, method, name, cx);
        match self.rounds(method, params, cx, &span).instrument(span.span().clone()).await {
            Ok(mut result) => {
                if result["isError"] == true {
                    span.fail_with("tool_error");
                }
                self.inbox.masks.result(&mut result);
                Ok(result)
            }
            Err(error) => {
                span.fail(&error);
                Err(self.inbox.masks.error(error))
            }
        }
    }

    async fn rounds(
        &self,
        method: &'static str,
        params: impl Fn() -> Value,
        cx: Option<&CallContext>,
        span: &RequestSpan,
    ) -> Result<Value, McpError> {
        let mut result = self.exchange(method, params(), cx, span).await?;
        for _ in 0..limits::INPUT_ROUNDS {
            let Some(cx) = cx.filter(|_| result["resultType"] == "input_required") else {
                return Ok(result);
            };
            let params = Box::pin(self.with_answers(params(), result, cx)).await?;
            // The first round may have had effects, so a later one that is turned away leaves a doubt.
            result = self.exchange(method, params, Some(cx), span).await.map_err(|error| {
                let is_turned_away =
                    error.kind != McpErrorKind::Failed && !error.kind.is_in_doubt();
                if is_turned_away { error.with_kind(McpErrorKind::ConnectionLost) } else { error }
            })?;
        }
        let why = format!("it asked for more input {} times", limits::INPUT_ROUNDS);
        Err(McpError::new(McpErrorKind::Limit, why))
    }

    async fn with_answers(
        &self,
        mut params: Value,
        mut asked: Value,
        cx: &CallContext,
    ) -> Result<Value, McpError> {
        let mut answers = Map::new();
        if let Value::Object(requests) = take(&mut asked, "inputRequests") {
            for (key, request) in requests {
                answers.insert(key, self.input_request(request)?.ask(cx).await);
            }
        }
        match take(&mut asked, "requestState") {
            // With neither answers nor state, the next round would be the same call over again.
            Value::Null if answers.is_empty() => {
                return Err(McpError::new(
                    McpErrorKind::Protocol,
                    "it wants input, but names none",
                ));
            }
            Value::Null => {}
            state => params["requestState"] = state,
        }
        if answers.is_empty() {
            tokio::time::sleep(ROUND_PAUSE).await;
        } else {
            params["inputResponses"] = answers.into();
        }
        Ok(params)
    }

    async fn exchange(
        &self,
        method: &'static str,
        params: Value,
        cx: Option<&CallContext>,
        span: &RequestSpan,
    ) -> Result<Value, McpError> {
        let mut request = CustomRequest::new(method, Some(params));
        if let Some(cx) = cx {
            request.extensions.insert(cx.clone());
        }
        let mut request = ClientRequest::CustomRequest(request);
        if !self.info.protocol_version.has_initialize() && self.info.capabilities.logging.is_some()
        {
            // Without a handshake, a server logs only for a request that asks.
            request.get_meta_mut().insert("io.modelcontextprotocol/logLevel".into(), "info".into());
        }
        if let Some(key) = cx.and_then(CallContext::request_key) {
            request.get_meta_mut().insert(meta::IDEMPOTENCY_KEY.into(), key.into());
        }
        #[cfg(feature = "opentelemetry")]
        span.propagate(request.get_meta_mut());
        let queued = self.peer.send_request_with_option(request, PeerRequestOptions::no_options());
        let handle = queued.await.map_err(|_| errors::lost().with_kind(McpErrorKind::NotSent))?;
        let id = handle.id.clone();
        span.set("jsonrpc.request.id", &id);

        let mut pending = Pending { handle: None, inbox: &self.inbox };
        let answer = (&mut pending.handle.insert(handle).rx).await;
        pending.handle = None;

        let result = match answer.unwrap_or(Err(rmcp::ServiceError::TransportClosed)) {
            Ok(ServerResult::CustomResult(result)) => Ok(result.0),
            Ok(typed) => Ok(serde_json::to_value(typed).unwrap_or_default()),
            Err(error) => {
                if let rmcp::ServiceError::McpError(error) = &error {
                    span.set("rpc.response.status_code", error.code.0);
                }
                Err(errors::of_request(error))
            }
        };
        match &result {
            Err(error) if error.kind.is_in_doubt() => self.inbox.calls.lock().abandon(&id),
            _ => self.inbox.calls.lock().end(&id),
        }
        result
    }
}
