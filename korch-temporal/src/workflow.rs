//! The workflow: it turns a job's tasks into activities and its times into timers, and has no rule
//! of its own. It lasts until the run comes to rest. A paused run has one only if it has a timer.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::{Duration, UNIX_EPOCH};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use korch_swarm::executor::Task;
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, SyncWorkflowContext,
    TimerResult, WorkflowCancellationToken, WorkflowContext, WorkflowResult,
};

use crate::activities::{Activities, Assignment};
use crate::dispatch::{Job, News, TaskReport};
use crate::error::explain;

/// An activity must have such a limit. Heartbeats, not this, show whether it is alive.
const MAX_ACTIVITY_TIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub job: Job,
    pub has_news: bool,
}

#[workflow]
pub(crate) struct RunWorkflow {
    heartbeat_timeout: Duration,
    /// The store has decisions or signals that the job may not have taken.
    has_news: bool,
}

impl RunWorkflow {
    pub fn new(heartbeat_timeout: Duration) -> Self {
        Self { heartbeat_timeout, has_news: false }
    }
}

#[workflow_methods(factory_only)]
impl RunWorkflow {
    #[run(name = "korch")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>, start: Start) -> WorkflowResult<()> {
        ctx.state_mut(|workflow| workflow.has_news |= start.has_news);
        let (out, timers) = Default::default();
        Driver { ctx, job: start.job, out, timers, is_reading_news: false }.drive().await
    }

    #[signal]
    pub(crate) fn decided(&mut self, _ctx: &mut SyncWorkflowContext<Self>) {
        self.has_news = true;
    }
}

enum Finished {
    Task(Task, TaskReport),
    News(News),
    /// The timer for this time.
    Timer(u64),
    /// Temporal will not try the activity again, or has cancelled the timer.
    Lost(String),
}

impl Finished {
    fn lost(error: ActivityExecutionError) -> Self {
        Self::Lost(explain(&error))
    }
}

struct Driver<'a> {
    ctx: &'a WorkflowContext<RunWorkflow>,
    job: Job,
    out: Vec<LocalBoxFuture<'a, Finished>>,
    /// By their times. One that an earlier one has overtaken is kept, since it may serve later.
    timers: BTreeMap<u64, LocalBoxFuture<'a, Finished>>,
    is_reading_news: bool,
}

impl Driver<'_> {
    async fn drive(mut self) -> WorkflowResult<()> {
        let ctx = self.ctx;
        while !self.job.is_void() {
            // A long history goes on in a new workflow, which cannot take over activities.
            let is_full = ctx.continue_as_new_suggested();
            if !is_full {
                self.keep_time();
                self.start_activities();
            }
            if !self.out.is_empty() || (!is_full && self.job.is_waiting()) {
                self.take_next(!is_full && !self.is_reading_news).await;
            } else if is_full {
                let start = Start { job: self.job, has_news: true };
                match ctx.continue_as_new(start, Default::default())? {}
            } else if self.conclude().await? {
                break;
            } else {
                ctx.state_mut(|workflow| workflow.has_news = true);
            }
        }
        Ok(())
    }

    fn options(&self) -> ActivityOptions {
        ActivityOptions::with_start_to_close_timeout(MAX_ACTIVITY_TIME)
            .heartbeat_timeout(self.ctx.state(|workflow| workflow.heartbeat_timeout))
            .retry_policy(RetryPolicy::builder().maximum_interval(Duration::from_secs(10)).build())
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
            .build()
    }

    fn keep_time(&mut self) {
        let since_1970 = self.ctx.workflow_time().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        let now = since_1970.unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX);
        if self.job.advance(now) && !self.is_reading_news {
            self.ctx.state_mut(|workflow| workflow.has_news = true);
        }
        let is_first = |time: &u64| self.timers.keys().next().is_none_or(|first| time < first);
        if let Some(time) = self.job.next_timer().filter(is_first) {
            let timer = self.ctx.timer(Duration::from_millis(time - now));
            let finished = timer.map(move |end| match end {
                TimerResult::Fired => Finished::Timer(time),
                TimerResult::Cancelled => Finished::Lost("its workflow was cancelled".into()),
            });
            self.timers.insert(time, finished.boxed_local());
        }
    }

    fn start_activities(&mut self) {
        let ticket = self.job.ticket().clone();
        if !self.is_reading_news && self.ctx.state(|workflow| workflow.has_news) {
            self.ctx.state_mut(|workflow| workflow.has_news = false);
            self.is_reading_news = true;
            let request = self.job.news_request();
            let news = self.ctx.execute_activity(Activities::news, request, self.options());
            self.out.push(
                news.map(|news| news.map_or_else(Finished::lost, Finished::News)).boxed_local(),
            );
        }
        while let Some(task) = self.job.next_task() {
            let assignment = Assignment { ticket: ticket.clone(), task: task.clone() };
            let report =
                self.ctx.execute_activity(Activities::activate, assignment, self.options());
            let finished = async {
                report.await.map_or_else(Finished::lost, |report| Finished::Task(task, report))
            };
            self.out.push(finished.boxed_local());
        }
    }

    /// Waits for an activity or a timer and tells the job of it, or returns early at news if it `listens`.
    async fn take_next(&mut self, listens: bool) {
        let (ctx, out, timers) = (self.ctx, &mut self.out, &mut self.timers);
        let news = async {
            if !listens || ctx.wait_condition(|workflow| workflow.has_news).await.is_err() {
                pending::<()>().await;
            }
        };
        // Polled in a fixed order, so that a replay of the history takes them in the same one.
        let first = poll_fn(|context| {
            let awaited = out.iter_mut().chain(timers.values_mut().take(1));
            let mut polled = awaited.map(|it| it.poll_unpin(context)).enumerate();
            let ready = polled.find_map(|(index, poll)| poll.is_ready().then_some((index, poll)));
            ready.map_or(Poll::Pending, |(index, poll)| poll.map(|finished| (index, finished)))
        });
        let (index, finished) = select! {
            first = first.fuse() => first,
            () = news.fuse() => return,
        };
        if index < self.out.len() {
            drop(self.out.remove(index));
        } else {
            self.timers.pop_first();
        }
        match finished {
            Finished::Timer(time) => _ = self.job.advance(time),
            Finished::Task(task, report) => self.job.take(task, report),
            Finished::News(news) => {
                self.is_reading_news = false;
                self.job.take_news(news);
            }
            Finished::Lost(why) => {
                self.job.give_up(format_args!("Temporal has given the run up: {why}"))
            }
        }
    }

    async fn conclude(&self) -> Result<bool, ActivityExecutionError> {
        let mut options = self.options();
        // A workflow that is cancelled in Temporal still has to leave its run at rest.
        options.cancellation_token = Some(WorkflowCancellationToken::new());
        self.ctx.execute_activity(Activities::conclude, self.job.clone(), options).await
    }
}
