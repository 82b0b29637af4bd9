//! One call of `run` or `resume`.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::SwarmService;
use super::args::RunArgs;
use super::live::{Caller, End};
use super::reply::{self, CallResult};
use crate::journal::Digest;
use crate::{CallContext, Error, ErrorCode, Pause, Status, Swarm, ToolError};

/// How often a caller hears that the run lives. Many clients restart their timeout at each notice.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// How often `resume` looks at a run that another process drives.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// The least time that a run gets to end in after a person has filled in a form.
const AFTER_A_FORM: Duration = Duration::from_secs(5);
/// How long a call that was given up can be taken up by another with the same arguments.
const RETRY_WINDOW: Duration = Duration::from_secs(10 * 60);

pub(super) struct Call<'a> {
    service: &'a SwarmService,
    cx: &'a CallContext,
    /// When to answer `running`. `None` if the caller waits for the end.
    deadline: Option<Instant>,
}

/// Notes a `run` that is dropped. Its caller never got the id, and can only try again.
struct RetryNote<'a> {
    service: &'a SwarmService,
    request: Option<Digest>,
    run: &'a str,
}

impl Drop for RetryNote<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            let mut given_up = self.service.shared.given_up.lock();
            given_up.retain(|_, (_, since)| since.elapsed() < RETRY_WINDOW);
            given_up.insert(request, (self.run.to_owned(), Instant::now()));
        }
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(service: &'a SwarmService, cx: &'a CallContext) -> Self {
        // Without a store there is no `resume` to come back with.
        let limit =
            Some(service.answer_within).filter(|_| service.is_served && service.is_stored());
        Self { service, cx, deadline: limit.and_then(|limit| Instant::now().checked_add(limit)) }
    }

    pub(super) async fn run(&self, args: RunArgs) -> CallResult {
        let request = Digest::of(&(self.service.user(), &args));
        let objective = args.into_content()?;
        self.with_heartbeat(async {
            let (run, caller) = match self.given_up_run(request).await {
                Some(run) => (run, None),
                None => {
                    let launch = self.service.claim(self.swarm().await?.run(objective));
                    let launched = self.service.launch(self.cx, launch).await;
                    let (run, caller) = launched.map_err(|error| self.service.told(error))?;
                    (run, Some(caller))
                }
            };
            let request = Some(request).filter(|_| self.service.is_served);
            let mut note = RetryNote { service: self.service, request, run: &run };
            let result = match caller {
                Some(caller) => self.wait(&run, caller).await.result,
                None => self.go_on(&run).await,
            };
            note.request = None;
            result
        })
        .await
    }

    pub(super) async fn resume(&self, run: &str) -> CallResult {
        // The same words for another's run as for none, so that a caller learns nothing.
        let unknown =
            || ToolError::new(format!("{}: there is no run `{run}`", ErrorCode::RunNotFound));
        let own = self.service.own_run(run).await;
        own.map_err(|error| self.service.told(error))?.ok_or_else(unknown)?;
        self.with_heartbeat(self.go_on(run)).await
    }

    async fn with_heartbeat(&self, work: impl Future<Output = CallResult>) -> CallResult {
        let mut work = pin!(work);
        loop {
            match tokio::time::timeout(HEARTBEAT, &mut work).await {
                Ok(result) => return result,
                Err(_) => self.cx.progress("the run is under way"),
            }
        }
    }

    async fn given_up_run(&self, request: Digest) -> Option<String> {
        let (run, since) = self.service.shared.given_up.lock().remove(&request)?;
        let status = self.status(&run).await.ok()?;
        (since.elapsed() < RETRY_WINDOW && status != Status::Cancelled).then_some(run)
    }

    async fn status(&self, run: &str) -> Result<Status, Error> {
        let summary = self.service.swarm().runs()?.summary(run).await;
        Ok(summary.map_err(|error| self.service.told(error))?.status)
    }

    /// The swarm to launch with. A slow refresh goes on for a later call.
    pub(super) async fn swarm(&self) -> Result<Swarm, ToolError> {
        if let Some(refreshing) = self.service.start_refresh() {
            let half = self.deadline.map(|deadline| deadline - self.service.answer_within / 2);
            tokio::select! {
                refreshed = refreshing => refreshed??,
                () = until(half) => {}
            }
        }
        Ok(self.service.swarm())
    }

    /// Waits for the run wherever it is driven, and resumes it if nobody does.
    async fn go_on(&self, run: &str) -> CallResult {
        let service = self.service;
        loop {
            let live = service.shared.live.lock().get(run).cloned();
            if let Some(live) = live {
                let had_ended = live.0.borrow().end.is_some();
                if had_ended && self.status(run).await? != Status::Failed {
                    // Somebody else has gone on with it since it failed here.
                    service.forget(run, &live);
                    continue;
                }
                match self.wait(run, live.attach(self.cx)).await {
                    // It was still stopping for a call that had been given up.
                    End { status: Status::Interrupted, .. } if !service.is_stopping() => continue,
                    end => return end.result,
                }
            }
            if self.status(run).await? != Status::Running {
                match service.launch(self.cx, self.swarm().await?.resume(run)).await {
                    Ok((_, caller)) => return self.wait(run, caller).await.result,
                    Err(error) if error.code == ErrorCode::RunBusy => {}
                    Err(error) => return Err(service.told(error).into()),
                }
            }
            let questions = self.open_questions(run).await?;
            if !questions.is_empty() {
                return Ok(reply::paused(run, &questions));
            }
            tokio::select! {
                () = sleep(WATCH_INTERVAL) => {}
                () = until(self.deadline) => return Ok(reply::running(run)),
                () = service.hung_up.cancelled() => return Ok(reply::running(run)),
            }
        }
    }

    /// The tools' own questions, which keep a run live, so that a call cannot wait for its end.
    async fn open_questions(&self, run: &str) -> Result<Vec<Pause>, Error> {
        let report = self.service.swarm().runs()?.report(run).await;
        let report = report.map_err(|error| self.service.told(error))?;
        Ok(report.pauses.into_iter().filter(|pause| pause.live && pause.needs_person()).collect())
    }

    async fn wait(&self, run: &str, mut caller: Caller) -> End {
        let (mut changes, mut deadline) = (caller.run.0.subscribe(), self.deadline);
        let going_on = |result| End { status: Status::Running, result };
        let end = loop {
            let (end, is_asking, mut unanswered) = {
                let state = changes.borrow_and_update();
                (state.end.clone(), state.asking > 0, state.unanswered.clone())
            };
            if let Some(end) = end {
                self.service.forget(run, &caller.run);
                break end;
            }
            if !unanswered.is_empty() {
                let open = match self.open_questions(run).await {
                    Ok(open) => open,
                    Err(error) => break going_on(Err(error.into())),
                };
                unanswered.retain(|pause| open.iter().any(|open| open.id == pause.id));
                if !unanswered.is_empty() && !is_asking {
                    break going_on(Ok(reply::paused(run, &unanswered)));
                }
            }
            // An answer now would take the form away from the person.
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = until(deadline), if !is_asking => break going_on(Ok(reply::running(run))),
            }
            if is_asking {
                deadline = deadline.map(|deadline| deadline.max(Instant::now() + AFTER_A_FORM));
            }
        };
        caller.is_answered = true;
        end
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
