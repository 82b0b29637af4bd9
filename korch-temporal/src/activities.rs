//! The activities: each is one call to the host, with heartbeats.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use korch_core::{Error, ErrorCode};
use korch_swarm::executor::Task;
use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::dispatch::{Engine, Host, Job, News, NewsRequest, TaskReport, Ticket};

/// How often the workers' store may lack a run before the workflow gives it up.
const TRIES_TO_FIND: u32 = 3;

/// How many heartbeats fit into a timeout.
pub(crate) const BEATS: u32 = 4;

#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub ticket: Ticket,
    pub task: Task,
}

pub(crate) struct Activities {
    pub host: Arc<Host>,
    pub engine: Box<dyn Engine>,
    pub grace: Duration,
}

#[activities]
impl Activities {
    #[activity(name = "korch.activate")]
    pub(crate) async fn activate(
        self: Arc<Self>,
        ctx: ActivityContext,
        assignment: Assignment,
    ) -> Result<TaskReport, ActivityError> {
        let Assignment { ticket, task } = assignment;
        self.attend(&ctx, self.host.run_task(&ticket, task, epoch(&ctx), ctx.cancelled())).await
    }

    #[activity(name = "korch.hear")]
    pub(crate) async fn news(
        self: Arc<Self>,
        ctx: ActivityContext,
        request: NewsRequest,
    ) -> Result<News, ActivityError> {
        self.attend(&ctx, self.host.news(&request)).await
    }

    #[activity(name = "korch.conclude")]
    pub(crate) async fn conclude(
        self: Arc<Self>,
        ctx: ActivityContext,
        job: Job,
    ) -> Result<bool, ActivityError> {
        self.attend(&ctx, self.host.conclude(&job, &*self.engine)).await
    }
}

/// The server's time for this attempt. Unlike the time of a claim, it is not moved by a worker that
/// freezes, and unlike the attempt's number it also rises from one activity to the next.
fn epoch(ctx: &ActivityContext) -> i64 {
    let info = ctx.info();
    let scheduled = info.current_attempt_scheduled_time.or(info.started_time);
    let since = scheduled.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    let micros = since.unwrap_or_default().as_micros() + u128::from(info.attempt);
    micros.try_into().unwrap_or(i64::MAX)
}

impl Activities {
    /// Heartbeats during the work, and drops it if it outlasts the grace after a cancellation.
    async fn attend<T>(
        &self,
        ctx: &ActivityContext,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, ActivityError> {
        let beat = async {
            let interval = ctx.info().heartbeat_timeout.unwrap_or(Duration::MAX) / BEATS;
            loop {
                tokio::time::sleep(interval).await;
                ctx.record_heartbeat(()).await.ok();
            }
        };
        let overdue = async {
            ctx.cancelled().await;
            tokio::time::sleep(self.grace).await;
            Err(Error::new(ErrorCode::EngineFailed, "the worker stopped in the middle of a step"))
        };
        let worked = tokio::select! {
            biased;
            never = beat => never,
            worked = work => worked,
            overdue = overdue => overdue,
        };
        worked.map_err(|error| {
            let info = ctx.info();
            if error.code == ErrorCode::RunNotFound && info.attempt >= TRIES_TO_FIND {
                let why = format!("on the worker, {}: all need the same store", error.message);
                return ActivityError::Application(ApplicationFailure::non_retryable(why).into());
            }
            if !ctx.is_cancelled() {
                let workflow = info.workflow_id.as_deref().unwrap_or_default();
                tracing::warn!("a task of {workflow} will be tried again: {error}");
            }
            ActivityError::Application(ApplicationFailure::new(error).into())
        })
    }
}
