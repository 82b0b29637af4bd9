//! A connector's call that goes on as a task, in this process's memory.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ClientCapabilities, CreateTaskResult, DetailedTask, InputResponses,
};
use rmcp::task_manager::{TaskExit, TaskManager, TaskOptions};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::call::{Call, CallResult, is_stateless, takes_forms};
use super::expiring::Expiring;
use super::handler::Request;
use super::tasks::{POLL_INTERVAL_MS, unless_in_doubt};
use super::{Caller, McpServer};

/// A task that nobody has asked about for this long is stopped and forgotten.
const IDLE_TIME: Duration = Duration::from_secs(60 * 60);
/// How long a result that has been sent is kept, in case it has not arrived.
const AFTER_DELIVERY: Duration = Duration::from_secs(5 * 60);
const MAX_RUNNING: usize = 1_000;

/// When a tool's call becomes a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct TaskPolicy {
    is_required: bool,
    after: Duration,
}

impl TaskPolicy {
    /// For a client of revision 2026-07-28 that declares the extension. Any other waits for the result.
    pub fn optional() -> Self {
        Self { is_required: false, after: Duration::ZERO }
    }

    /// For every client. One that does not declare the extension is refused, and the tool is not called.
    pub fn required() -> Self {
        Self { is_required: true, after: Duration::ZERO }
    }

    /// Only once the call has run this long. A result or a question that comes sooner needs no task.
    pub fn after(self, time: Duration) -> Self {
        Self { after: time, ..self }
    }
}

fn declares_tasks(request: &Request) -> bool {
    request.client_capabilities().is_some_and(|client| client.supports_tasks())
}

/// A client that opens with `initialize` gets a task only where nothing else will do.
pub(super) fn prefers_tasks(request: &Request) -> bool {
    declares_tasks(request) && is_stateless(request)
}

#[derive(Clone)]
pub(super) struct RunningTasks {
    all: Expiring<Arc<RunningTask>>,
    slots: Arc<Semaphore>,
}

/// Each task has a manager of its own, since rmcp's expires tasks only during a later request, and
/// looks through all of them at each.
struct RunningTask {
    manager: TaskManager,
    began: Instant,
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        self.manager.shutdown();
    }
}

/// A call's leave to become a task.
pub(super) struct Slot {
    /// How long the call runs first.
    pub(super) after: Duration,
    _permit: OwnedSemaphorePermit,
}

impl Default for RunningTasks {
    fn default() -> Self {
        Self { all: Expiring::default(), slots: Arc::new(Semaphore::new(MAX_RUNNING)) }
    }
}

impl RunningTasks {
    pub(super) fn get(&self, id: &str) -> Option<DetailedTask> {
        let running = self.all.renew(id, IDLE_TIME)?;
        let (mut task, mut time_left) = (running.manager.get_task(id).ok()?, IDLE_TIME);
        if task.task.status.is_terminal() {
            time_left = AFTER_DELIVERY;
            self.all.renew(id, time_left);
        }
        task.task.ttl_ms = time_to_live(running.began.elapsed() + time_left);
        Some(task)
    }

    pub(super) fn update(&self, id: &str, responses: InputResponses) -> Option<()> {
        self.all.renew(id, IDLE_TIME)?.manager.update_task(id, responses).ok()
    }

    pub(super) fn cancel(&self, id: &str) -> Option<()> {
        self.all.renew(id, AFTER_DELIVERY)?.manager.cancel_task(id).ok()
    }
}

fn time_to_live(since_creation: Duration) -> Option<u64> {
    since_creation.as_millis().try_into().ok()
}

impl McpServer {
    /// `None` if this call never becomes a task.
    pub(super) fn task_slot(
        &self,
        tool: &str,
        request: &Request,
    ) -> Result<Option<Slot>, ErrorData> {
        let policy = self.task_policies.get(tool);
        let Some(policy) = policy.filter(|it| it.is_required || prefers_tasks(request)) else {
            return Ok(None);
        };
        if !declares_tasks(request) {
            let lacking = ClientCapabilities::builder().enable_tasks().build();
            return Err(ErrorData::missing_required_client_capability(lacking));
        }
        let permit = self.running_tasks.slots.clone().try_acquire_owned().map_err(|_| {
            let why = format!("the server has {MAX_RUNNING} tasks under way; try again later");
            ErrorData::internal_error(why, None)
        })?;
        Ok(Some(Slot { after: policy.after, _permit: permit }))
    }

    pub(super) fn go_on_as_task<F>(
        &self,
        call: Call,
        slot: Option<Slot>,
        request: &Request,
        present: impl FnOnce(CallResult) -> F + Send + 'static,
    ) -> CreateTaskResult
    where
        F: Future<Output = CallToolResult> + Send,
    {
        let options = TaskOptions::new().with_ttl_ms(None).with_poll_interval_ms(POLL_INTERVAL_MS);
        let (manager, can_ask) = (TaskManager::new(), takes_forms(request));
        let mut task = manager.spawn(options, |task| {
            Box::pin(async move {
                let _slot = slot;
                let outcome = call.serve_task(&task, can_ask).await.ok_or(TaskExit::Cancelled)?;
                Ok(unless_in_doubt(present(outcome).await)?)
            })
        });
        let running = Arc::new(RunningTask { manager, began: Instant::now() });
        self.running_tasks.all.insert(&task.task_id, running, IDLE_TIME);
        task.ttl_ms = time_to_live(IDLE_TIME);
        task.task_id = self.seal.close(&task.task_id, &Caller::of(request));
        CreateTaskResult::new(task)
    }
}
