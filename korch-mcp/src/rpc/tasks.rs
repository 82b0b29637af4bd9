//! The requests of a call that becomes a task: in the extension, and in revision 2025-11-25's form.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{CallContext, ToolOutput};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::RpcSession;
use super::content::{self, take};
use super::inbox::{ELICIT, Inbox};
use crate::config::as_text;
use crate::{McpError, McpErrorKind, limits, meta};

const USUAL_POLL: Duration = Duration::from_secs(1);
/// A server answers these requests at once, so one that takes longer is on a dead connection.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// What a run's journal keeps of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskHandle {
    #[serde(rename = "task")]
    pub(crate) id: String,
    /// Whether it has revision 2025-11-25's form, where `tasks/result` has its questions and result.
    is_legacy: bool,
}

pub(crate) enum Begun {
    Done(ToolOutput),
    /// With the time until it is first worth a poll.
    Task(TaskHandle, Duration),
}

pub(crate) enum TaskNews {
    Ended(Result<ToolOutput, McpError>),
    Open { poll_after: Duration, message: Option<String>, asks: Vec<(String, InputRequest)> },
}

/// A server's form, which has yet to be put to a person.
pub(crate) struct InputRequest(Arc<Inbox>, Value);

impl InputRequest {
    pub(crate) async fn ask(self, cx: &CallContext) -> Value {
        self.0.elicit(cx, self.1).await
    }
}

pub(super) fn name_if_needed(tool: &Value) -> Option<String> {
    tool["name"].as_str().filter(|_| tool["_meta"][meta::NEEDS_TASK] == true).map(Into::into)
}

fn poll_interval(task: &Value) -> Duration {
    let millis = task["pollIntervalMs"].as_f64().or(task["pollInterval"].as_f64());
    // The cast saturates.
    let asked = millis.map_or(USUAL_POLL, |millis| Duration::from_millis(millis as u64));
    asked.clamp(limits::SHORTEST_POLL, limits::LONGEST_POLL)
}

/// A task that broke off may have done any part of its work.
fn broken_off(how: &str, why: &Value) -> TaskNews {
    let error = McpError::new(McpErrorKind::InDoubt, format_args!("its task {how}"));
    TaskNews::Ended(Err(error.and((!why.is_null()).then(|| as_text(why.clone())))))
}

impl RpcSession {
    pub(crate) async fn begin_call(
        &self,
        name: &str,
        args: &Value,
        cx: &CallContext,
    ) -> Result<Begun, McpError> {
        let asks_for_task =
            self.info.protocol_version.has_initialize() && self.need_tasks.lock().contains(name);
        let params = || match asks_for_task {
            true => json!({"name": name, "arguments": args, "task": {}}),
            false => json!({"name": name, "arguments": args}),
        };
        let schema = self.output_schemas.lock().get(name).cloned();
        let result = self.request("tools/call", Some(name), params, Some(cx)).await?;
        let is_legacy = result["task"]["taskId"].is_string();
        if !is_legacy && result["resultType"] != "task" {
            return content::tool_output(result, schema.as_ref()).map(Begun::Done);
        }
        let task = if is_legacy { &result["task"] } else { &result };
        let nameless = || McpError::new(McpErrorKind::Protocol, "it began a task without an id");
        let id = task["taskId"].as_str().ok_or_else(nameless)?.into();
        let wait = if task["status"] == "working" { poll_interval(task) } else { Duration::ZERO };
        Ok(Begun::Task(TaskHandle { id, is_legacy }, wait))
    }

    pub(crate) async fn update_task(
        &self,
        task: &TaskHandle,
        answers: &Map<String, Value>,
    ) -> Result<(), McpError> {
        let params = json!({"taskId": task.id, "inputResponses": answers});
        self.about_task("tasks/update", params).await.map(drop)
    }

    pub(crate) async fn cancel_task(&self, task: &TaskHandle) -> Result<(), McpError> {
        self.about_task("tasks/cancel", json!({"taskId": task.id})).await.map(drop)
    }

    /// `Err` says nothing of the task, only of this request.
    pub(crate) async fn poll_task(
        &self,
        tool: &str,
        task: &TaskHandle,
        cx: &CallContext,
    ) -> Result<TaskNews, McpError> {
        let params = || json!({"taskId": task.id});
        let mut state = self.about_task("tasks/get", params()).await?;
        let result = match (take(&mut state, "status").as_str(), task.is_legacy) {
            (Some("cancelled"), _) => {
                return Ok(broken_off("was cancelled", &state["statusMessage"]));
            }
            (Some("failed"), false) => return Ok(broken_off("failed", &state["error"]["message"])),
            (Some("completed"), false) => take(&mut state, "result"),
            (Some(status @ ("input_required" | "completed" | "failed")), true) => {
                match self.request("tasks/result", None, params, Some(cx)).await {
                    Err(error) if error.kind == McpErrorKind::Failed && status == "failed" => {
                        return Ok(broken_off("failed", &error.message.into()));
                    }
                    result => result?,
                }
            }
            (Some("working" | "input_required"), _) => return self.open_task(state),
            _ => return Err(McpError::new(McpErrorKind::Protocol, "its task has no known status")),
        };
        let schema = self.output_schemas.lock().get(tool).cloned();
        Ok(TaskNews::Ended(content::tool_output(result, schema.as_ref())))
    }

    fn open_task(&self, mut state: Value) -> Result<TaskNews, McpError> {
        let mut asks = Vec::new();
        if let Value::Object(requests) = take(&mut state, "inputRequests") {
            for (key, request) in requests {
                asks.push((key, self.input_request(request)?));
            }
        }
        let message = state["statusMessage"].as_str().map(|text| self.inbox.masks.text(text));
        Ok(TaskNews::Open { poll_after: poll_interval(&state), message, asks })
    }

    pub(super) fn input_request(&self, mut request: Value) -> Result<InputRequest, McpError> {
        if request["method"] != ELICIT {
            let why = format!("it needs {}, which korch does not offer", request["method"]);
            return Err(McpError::new(McpErrorKind::Protocol, why));
        }
        Ok(InputRequest(self.inbox.clone(), take(&mut request, "params")))
    }

    async fn about_task(&self, method: &'static str, params: Value) -> Result<Value, McpError> {
        let asked = timeout(REQUEST_TIMEOUT, self.request(method, None, || params.clone(), None));
        let late = |_| McpError::new(McpErrorKind::Timeout, format_args!("no answer to {method}"));
        asked.await.map_err(late)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_interval_is_honoured_within_limits() {
        for (task, millis) in [
            (json!({"pollIntervalMs": 2500}), 2_500),
            (json!({"pollInterval": 300.5}), 300),
            (json!({"pollIntervalMs": "soon"}), 1_000),
            (json!({"pollIntervalMs": -1}), 100),
            (json!({"pollIntervalMs": 1e300}), 60_000),
        ] {
            assert_eq!(poll_interval(&task), Duration::from_millis(millis), "{task}");
        }
    }
}
