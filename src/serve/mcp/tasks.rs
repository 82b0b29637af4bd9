//! A run as an MCP task. The task's id is the run's, and its state is read from the store.

use serde::Deserialize;
use serde_json::Value;

use super::args::RunArgs;
use super::call::Call;
use super::{RUN, SwarmService, ask, reply};
use crate::mcp::server::{Caller, ErrorData, Task, TaskState, Tasks};
use crate::store::RunSummary;
use crate::{CallContext, Error, ErrorCode, Pause, Response, Status, ToolError, async_trait};

/// How many of a run's pauses one poll shows. The rest follow as these are decided.
const MAX_QUESTIONS: usize = 100;
/// How many open pauses are looked through for those.
const MAX_PAUSES: usize = 10_000;

pub(super) struct RunTasks(pub(super) SwarmService);

fn failure(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

#[async_trait]
impl Tasks for RunTasks {
    async fn start(
        &self,
        caller: &Caller,
        tool: &str,
        args: &Value,
    ) -> Result<Option<Task>, ToolError> {
        if tool != RUN {
            return Ok(None);
        }
        let (service, cx) = (self.0.visited_by(caller.get()), CallContext::default());
        let objective = RunArgs::deserialize(args)?.into_content()?;
        let launch = service.claim(Call::new(&service, &cx).swarm().await?.run(objective));
        let id = service.launch_task(launch).await.map_err(|error| service.told(error))?;
        let now = crate::journal::now();
        let state = TaskState::Open(Vec::new());
        Ok(Some(Task { id, created_at: now, updated_at: now, message: None, state }))
    }

    async fn get(&self, caller: &Caller, id: &str) -> Result<Option<Task>, ErrorData> {
        let service = self.0.visited_by(caller.get());
        let told = |error| failure(service.told(error));
        let Some(run) = service.own_run(id).await.map_err(told)? else { return Ok(None) };
        service.wake(&run).await.map_err(failure)?;
        service.task_of(run).await.map(Some).map_err(told)
    }

    async fn respond(
        &self,
        caller: &Caller,
        id: &str,
        key: &str,
        response: Response,
    ) -> Result<(), ErrorData> {
        let service = self.0.visited_by(caller.get());
        let decided = service.decide_in_task(id, key, response).await;
        match decided.map_err(|error| service.told(error)) {
            Ok(Some(run)) => service.wake(&run).await.map_err(failure),
            Ok(None) => Ok(()),
            Err(error) => match error.code {
                ErrorCode::AlreadyDecided | ErrorCode::PauseExpired | ErrorCode::RunCancelled => {
                    Ok(())
                }
                ErrorCode::StoreFailed => Err(failure(error)),
                _ => Err(ErrorData::invalid_params(error.to_string(), None)),
            },
        }
    }

    async fn cancel(&self, caller: &Caller, id: &str) -> Result<bool, ErrorData> {
        let service = self.0.visited_by(caller.get());
        let cancelled = async {
            let Some(run) = service.own_run(id).await? else { return Ok(false) };
            if run.status.has_ended() {
                return Ok(true);
            }
            match service.swarm().runs()?.cancel(id).await {
                // It has completed meanwhile.
                Err(error) if error.code == ErrorCode::Invalid => Ok(true),
                cancelled => cancelled.map(|()| true),
            }
        };
        cancelled.await.map_err(|error| failure(service.told(error)))
    }
}

impl SwarmService {
    /// Goes on with a run that nobody drives: after a restart, a decision, or the end of a wait.
    async fn wake(&self, run: &RunSummary) -> Result<(), ToolError> {
        let can_go_on = async { self.swarm().runs()?.can_go_on(run).await };
        if self.is_stopping() || !can_go_on.await.map_err(|error| self.told(error))? {
            return Ok(());
        }
        let cx = CallContext::default();
        match self.launch_task(Call::new(self, &cx).swarm().await?.resume(&*run.run_id)).await {
            Err(error) if !matches!(error.code, ErrorCode::RunBusy | ErrorCode::RunCancelled) => {
                Err(self.told(error).into())
            }
            _ => Ok(()),
        }
    }

    async fn task_of(&self, run: RunSummary) -> Result<Task, Error> {
        let (runs, id) = (self.swarm().runs()?, run.run_id.to_string());
        let (state, message) = match run.status {
            Status::Cancelled => (TaskState::Cancelled, None),
            Status::Completed | Status::Failed => match runs.report(&id).await? {
                report if report.status.has_ended() => {
                    (TaskState::Ended(reply::of(&report, self)), None)
                }
                _ => (TaskState::Open(Vec::new()), None),
            },
            _ => {
                let pauses = runs.open_pauses_of(&id, MAX_PAUSES).await?;
                let own = pauses.iter().filter(|pause| self.may_decide(pause)).take(MAX_QUESTIONS);
                let questions = own.map(|pause| (pause.id.to_string(), self.question(pause)));
                (TaskState::Open(questions.collect()), self.news_of(&id, &pauses))
            }
        };
        Ok(Task { id, created_at: run.created_at, updated_at: run.updated_at, message, state })
    }

    /// It leaves out what a pause is about, since the calling model may read it.
    fn news_of(&self, run: &str, pauses: &[Pause]) -> Option<String> {
        if pauses.iter().any(Pause::needs_person) {
            return Some(format!("run {run} waits for a person, who can decide in korch's inbox"));
        }
        let live = self.shared.live.lock().get(run).and_then(|live| live.0.borrow().news.clone());
        let waits = || format!("run {run} waits for a time, a signal or a call's result");
        live.or_else(|| (!pauses.is_empty()).then(waits))
    }

    /// The run as it is after the decision, if the response makes one. A form that was only closed
    /// leaves its pause open.
    async fn decide_in_task(
        &self,
        run: &str,
        pause: &str,
        response: Response,
    ) -> Result<Option<RunSummary>, Error> {
        let runs = self.swarm().runs()?;
        let pause = runs.store().pause(run, pause).await?;
        let Ok(decision) = ask::decision(&pause, response) else { return Ok(None) };
        runs.decide(run, &pause, self.signed(decision)).await?;
        self.own_run(run).await
    }
}
