//! The requests about tasks, and the tasks that a program keeps.

use std::time::{Duration, SystemTime};

use korch_core::{Question, Response, Secrets, ToolError, ToolOutput, async_trait};
use rmcp::ErrorData;
use rmcp::model::{
    self, CallToolResult, DetailedTask, InputResponses, JsonObject, TaskPayload, TaskStatus,
};
use serde::Serialize;
use serde_json::Value;

use super::call::takes_forms;
use super::form::Form;
use super::handler::{Request, report};
use super::{Caller, McpServer};

pub(super) const POLL_INTERVAL_MS: u64 = 1_000;
/// The end of the year 9999, past which RFC 3339 has no dates.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

/// Tasks that a program keeps, such as in a database. They are offered to clients of revision
/// 2026-07-28 that declare the extension. Each method has to keep a caller to their own tasks.
#[async_trait]
pub trait Tasks: Send + Sync + 'static {
    /// Starts a call whose arguments fit the tool's schema. `None` leaves it to the tool's connector.
    async fn start(
        &self,
        caller: &Caller,
        tool: &str,
        args: &Value,
    ) -> Result<Option<Task>, ToolError>;

    /// The task as it is now, if the caller has one of this id.
    async fn get(&self, caller: &Caller, id: &str) -> Result<Option<Task>, ErrorData>;

    /// Takes a person's response to a question that [`get`](Self::get) has just listed.
    async fn respond(
        &self,
        caller: &Caller,
        id: &str,
        key: &str,
        response: Response,
    ) -> Result<(), ErrorData>;

    /// Cancels a task, unless it has ended. False if the caller has none of this id.
    async fn cancel(&self, caller: &Caller, id: &str) -> Result<bool, ErrorData>;
}

/// One of a program's [`Tasks`].
#[derive(Clone, Debug)]
pub struct Task {
    /// Its id, which nobody can guess.
    pub id: String,
    /// When it was made, in milliseconds since 1970.
    pub created_at: u64,
    /// When it last changed, in milliseconds since 1970.
    pub updated_at: u64,
    /// What it is doing. The calling model may read this.
    pub message: Option<String>,
    /// Where it stands.
    pub state: TaskState,
}

/// Where a [`Task`] stands.
#[derive(Clone, Debug)]
pub enum TaskState {
    /// It goes on. These questions are for the person behind a client that has elicitation, each under
    /// a key that the task never uses again.
    Open(Vec<(String, Question)>),
    /// It has its result.
    Ended(Result<ToolOutput, ToolError>),
    /// It was cancelled.
    Cancelled,
}

impl Task {
    pub(super) fn head(&self) -> model::Task {
        let [created, updated] = [self.created_at, self.updated_at].map(|millis| {
            let time = SystemTime::UNIX_EPOCH + Duration::from_millis(millis.min(LAST_MILLISECOND));
            humantime::format_rfc3339_millis(time).to_string()
        });
        let mut head = model::Task::new(&self.id, TaskStatus::Working, created, updated);
        head.status_message.clone_from(&self.message);
        head.with_poll_interval_ms(POLL_INTERVAL_MS)
    }

    fn into_detailed(self, request: &Request) -> DetailedTask {
        let head = self.head();
        let payload = match self.state {
            TaskState::Open(questions) if !questions.is_empty() && takes_forms(request) => {
                let as_request = |(key, question)| (key, Form::new(question).request());
                let input_requests = questions.into_iter().map(as_request).collect();
                TaskPayload::InputRequired { input_requests }
            }
            TaskState::Open(_) => TaskPayload::Working,
            TaskState::Ended(outcome) => {
                match unless_in_doubt(report(outcome, &Secrets::default())) {
                    Ok(result) => TaskPayload::Completed { result: object(result) },
                    Err(error) => TaskPayload::Failed { error: object(error) },
                }
            }
            TaskState::Cancelled => TaskPayload::Cancelled,
        };
        DetailedTask::new(head, payload)
    }
}

fn object(value: impl Serialize) -> JsonObject {
    match serde_json::to_value(value) {
        Ok(Value::Object(fields)) => fields,
        _ => JsonObject::new(),
    }
}

/// A task whose tool has no known end, as after a panic or a timeout, has not completed.
pub(super) fn unless_in_doubt(result: CallToolResult) -> Result<CallToolResult, ErrorData> {
    if !result.meta.as_ref().is_some_and(|meta| meta.contains_key(crate::meta::IN_DOUBT)) {
        return Ok(result);
    }
    let why = result.content.iter().filter_map(|block| block.as_text()).map(|it| &*it.text);
    Err(ErrorData::internal_error(why.collect::<String>(), None))
}

/// The same words for another's task as for none.
fn unknown() -> ErrorData {
    ErrorData::invalid_params("there is no such task", None)
}

impl McpServer {
    pub(super) fn has_tasks(&self) -> bool {
        self.stored_tasks.is_some() || !self.task_policies.is_empty()
    }

    fn stored(&self) -> Result<&dyn Tasks, ErrorData> {
        self.stored_tasks.as_deref().ok_or_else(unknown)
    }

    pub(super) async fn task(
        &self,
        id: &str,
        request: &Request,
    ) -> Result<DetailedTask, ErrorData> {
        let caller = Caller::of(request);
        if let Some(own) = self.seal.open(id, &caller) {
            let mut task = self.running_tasks.get(own).ok_or_else(unknown)?;
            task.task.task_id = id.into();
            return Ok(task);
        }
        Ok(self.stored()?.get(&caller, id).await?.ok_or_else(unknown)?.into_detailed(request))
    }

    /// Responses to anything but an open question are ignored, as the protocol has it.
    pub(super) async fn answer_task(
        &self,
        id: &str,
        mut responses: InputResponses,
        request: &Request,
    ) -> Result<(), ErrorData> {
        let caller = Caller::of(request);
        if let Some(own) = self.seal.open(id, &caller) {
            return self.running_tasks.update(own, responses).ok_or_else(unknown);
        }
        let tasks = self.stored()?;
        let task = tasks.get(&caller, id).await?.ok_or_else(unknown)?;
        let TaskState::Open(questions) = task.state else { return Ok(()) };
        for (key, question) in questions.into_iter().filter(|_| takes_forms(request)) {
            if let Some(result) = responses.remove(&key) {
                tasks.respond(&caller, id, &key, Form::new(question).read_json(result)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn end_task(&self, id: &str, request: &Request) -> Result<(), ErrorData> {
        let caller = Caller::of(request);
        match self.seal.open(id, &caller) {
            Some(own) => self.running_tasks.cancel(own).ok_or_else(unknown),
            None => self.stored()?.cancel(&caller, id).await?.then_some(()).ok_or_else(unknown),
        }
    }
}
