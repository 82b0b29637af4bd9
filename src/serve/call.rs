//! One call of `run` or `resume`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;

use super::{SwarmService, ask};
use crate::journal::Entry;
use crate::store::Refusal;
use crate::{
    CallContext, Decision, Error, ErrorCode, Event, EventKind, Launch, Notice, Pause, Run,
    RunHandle, Status, ToolError, ToolOutput,
};

const GRACE: Duration = Duration::from_secs(3);
/// Shorter, since a client that has closed a server's input kills it about two seconds later.
const GRACE_AT_HANG_UP: Duration = Duration::from_secs(1);
/// How often `resume` looks at a run that another process drives.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

type Outcome = Result<ToolOutput, ToolError>;

impl SwarmService {
    pub(super) async fn run(&self, cx: &CallContext, objective: String) -> Outcome {
        self.drive(cx, self.swarm.run(objective)).await?
    }

    pub(super) async fn resume(&self, cx: &CallContext, run: &str) -> Outcome {
        // The same words for another swarm's run as for none, so that a caller learns nothing.
        let unknown = || Refusal::NotFound.of(run);
        let runs = self.swarm.runs().map_err(|_| unknown())?;
        let labels = runs.summary(run).await?.labels;
        let secrets = self.swarm.secrets();
        let has = |(name, value): (&String, &String)| {
            labels.get(&*secrets.mask(name)).is_some_and(|stored| *stored == secrets.mask(value))
        };
        if !self.labels.iter().all(has) {
            return Err(unknown().into());
        }
        let (mut read, mut questions) = (0, BTreeMap::new());
        loop {
            match self.drive(cx, self.swarm.resume(run)).await {
                Err(error) if error.code == ErrorCode::RunBusy => {}
                driven => return driven?,
            }
            let news = runs.store().read(run, read).await?;
            if !news.is_empty() {
                cx.progress(format!("run {run} is under way"));
            }
            read += news.len();
            for record in news {
                match record.entry {
                    Entry::Paused(pause) if pause.live => {
                        questions.insert(pause.id.clone(), pause);
                    }
                    Entry::Decided { pause, .. } => _ = questions.remove(&pause),
                    Entry::Opened { .. } => questions.clear(),
                    _ => {}
                }
            }
            if !questions.is_empty() {
                return Ok(waiting(run, questions.values().map(|pause| &**pause)));
            }
            let waited = self.hung_up.run_until_cancelled(tokio::time::sleep(WATCH_INTERVAL)).await;
            waited.ok_or_else(|| ToolError::new(format!("run {run} goes on elsewhere")))?;
        }
    }

    /// `Err` means that nothing ran.
    async fn drive(&self, cx: &CallContext, launch: Launch) -> Result<Outcome, Error> {
        let (caller, is_stored) = (cx.clone(), self.swarm.runs().is_ok());
        let (leave, mut left) = mpsc::channel(1);
        let launch = launch.on_pause(move |_, pause| {
            let (caller, leave) = (caller.clone(), leave.clone());
            async move {
                match ask::decide(&caller, &pause).await {
                    Ok(decision) => return Some(decision),
                    Err(why) if pause.live && !is_stored => return Some(Decision::Reject(why)),
                    // A tool's own question keeps its run live, so the call cannot wait for the end.
                    Err(_) if pause.live => _ = leave.try_send(pause),
                    Err(_) => {}
                }
                None
            }
        });
        let launch = self.labels.iter().fold(launch, |it, (name, value)| it.label(name, value));
        let handle = launch.start().await?;
        let id = handle.id().to_owned();
        cx.progress(format!("run {id} is under way"));
        let driver = self.drivers.spawn(relay(handle, cx.clone(), self.clone()));
        Ok(tokio::select! {
            ended = driver => ended.map_err(ToolError::new).and_then(|run| outcome(&run, is_stored)),
            Some(pause) = left.recv() => Ok(waiting(&id, [&pause])),
        })
    }
}

/// Runs on a task of its own, so that the run is ended properly after its call has been dropped.
async fn relay(mut handle: RunHandle, cx: CallContext, service: SwarmService) -> Run {
    loop {
        tokio::select! {
            biased;
            () = service.closing.cancelled() => return handle.shutdown(GRACE).await,
            () = service.hung_up.cancelled() => return handle.shutdown(GRACE_AT_HANG_UP).await,
            () = cx.cancellation().cancelled() => return handle.cancel().await,
            event = handle.next_event() => match event {
                Some(event) => progress(&event).into_iter().for_each(|line| cx.progress(line)),
                None => return handle.await,
            },
        }
    }
}

fn progress(event: &Event) -> Option<String> {
    let news = match &event.kind {
        EventKind::AgentStarted => "started".into(),
        EventKind::Replied { .. } => "replied".into(),
        EventKind::ToolCalled { tool, .. } => format!("calls {tool}"),
        EventKind::ToolNotice { tool, notice: Notice::Progress(_) } => format!("waits for {tool}"),
        EventKind::Paused { .. } => "waits for a person".into(),
        EventKind::AgentEnded { .. } => "finished".into(),
        EventKind::AgentFailed { .. } => "failed".into(),
        _ => return None,
    };
    Some(format!("{} {news}", event.agent))
}

fn outcome(run: &Run, is_stored: bool) -> Outcome {
    let id = run.id();
    match (run.answer(), run.status(), run.error()) {
        (Some(answer), ..) => Ok(answer.clone().into()),
        (_, Status::Paused, _) if is_stored => Ok(waiting(id, run.pauses())),
        (_, Status::Paused, _) => Err(ToolError::new(
            "the run needs a person's decision, but nobody answered and the swarm has no store to wait in",
        )),
        (_, Status::Failed, Some(error)) => {
            Err(ToolError::new(format!("run {id} failed: {error}")))
        }
        (_, status, _) => Err(ToolError::new(format!("run {id} was {status}"))),
    }
}

/// It leaves out what is under review, and any hint of how to decide.
fn waiting<'a>(run: &str, pauses: impl IntoIterator<Item = &'a Pause>) -> ToolOutput {
    let brief = |it: &Pause| json!({"kind": it.kind, "agent": it.agent, "tool": it.tool});
    ToolOutput::from(json!({
        "run_id": run,
        "status": Status::Paused,
        "pauses": Vec::from_iter(pauses.into_iter().map(brief)),
        "next": "Tell the user that this run waits for them in korch's inbox. \
                 Once they have decided there, call `resume` with the run_id.",
    }))
}
