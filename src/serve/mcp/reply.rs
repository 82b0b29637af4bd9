//! What a caller is told of a run.

use serde_json::json;

use super::SwarmService;
use crate::{Event, EventKind, Notice, Pause, PauseKind, Report, Status, ToolError, ToolOutput};

pub(super) type CallResult = Result<ToolOutput, ToolError>;

pub(super) fn progress(event: &Event) -> Option<String> {
    let news = match &event.kind {
        EventKind::AgentStarted => "started".into(),
        EventKind::Replied { .. } => "replied".into(),
        EventKind::ToolCalled { tool, .. } => format!("calls {tool}"),
        EventKind::ToolNotice { tool, notice: Notice::Progress(_) } => format!("waits for {tool}"),
        EventKind::Paused { pause } if pause.needs_person() => "waits for a person".into(),
        EventKind::Paused { pause } => match pause.kind {
            PauseKind::Timer => "sleeps".into(),
            PauseKind::Signal => "waits for a signal".into(),
            _ => "waits for a call's result".into(),
        },
        EventKind::AgentEnded { .. } => "finished".into(),
        EventKind::AgentFailed { .. } => "failed".into(),
        _ => return None,
    };
    Some(format!("{} {news}", event.agent))
}

/// The result of a run that has come to rest, with its warnings, such as of a server that is down.
/// A visitor is told neither those nor more of a failure than its code.
pub(super) fn of(run: &Report, service: &SwarmService) -> CallResult {
    let is_visitor = service.user().is_some();
    if let Some(error) = run.error.as_ref().filter(|_| is_visitor && run.status == Status::Failed) {
        return Err(ToolError::new(format!("run {} failed: {}", run.run_id, error.code)));
    }
    let warnings = run.warnings.iter().filter(|_| !is_visitor);
    let warnings: String = warnings.map(|warning| format!("\n\nWarning: {warning}")).collect();
    let mut result = without_warnings(run, service.is_stored());
    match &mut result {
        _ if warnings.is_empty() => {}
        Ok(output) => output.content.text = output.clone().into_content().text + &warnings,
        Err(error) => error.message += &warnings,
    }
    result
}

fn without_warnings(run: &Report, is_stored: bool) -> CallResult {
    let id = &*run.run_id;
    match (&run.answer, run.status, &run.error) {
        (Some(answer), ..) => Ok(answer.clone().into()),
        (_, Status::Paused, _) if is_stored => Ok(paused(id, &run.pauses)),
        (_, Status::Paused, _) if !run.pauses.iter().any(Pause::needs_person) => {
            Err(ToolError::new("the run has to wait, but the swarm has no store to wait in"))
        }
        (_, Status::Paused, _) => Err(ToolError::new(
            "the run needs a person's decision, but nobody answered and the swarm has no store to wait in",
        )),
        (_, Status::Failed, Some(error)) => {
            Err(ToolError::new(format!("run {id} failed: {error}")))
        }
        (_, status, _) => stopped(id, status),
    }
}

/// The run did a part of its work, which another `run` would do again.
pub(super) fn stopped(run: &str, status: Status) -> CallResult {
    Err(ToolError::new(format!("run {run} was {status}")).in_doubt())
}

/// It leaves out what is under review, and any hint of how to decide.
pub(super) fn paused<'a>(run: &str, pauses: impl IntoIterator<Item = &'a Pause>) -> ToolOutput {
    let pauses = Vec::from_iter(pauses);
    let brief = |it: &&Pause| {
        let mut brief = json!({"kind": it.kind, "agent": it.agent, "tool": it.tool});
        if it.untrusted.is_some() {
            brief["after_outside_text"] = true.into();
        }
        if let Some(until) = it.until {
            brief["seconds_left"] =
                until.saturating_sub(crate::journal::now()).div_ceil(1000).into();
        }
        brief
    };
    let next = if pauses.iter().any(|pause| pause.needs_person()) {
        "Tell the user that this run waits for them in korch's inbox. \
         Once they have decided there, call `resume` with the run_id."
    } else {
        "This run waits for a time, a signal or a call's result, and there is nothing to decide. \
         Tell the user, and call `resume` with the run_id later. Do not call `run` again."
    };
    ToolOutput::from(json!({
        "run_id": run,
        "status": Status::Paused,
        "pauses": Vec::from_iter(pauses.iter().map(brief)),
        "next": next,
    }))
}

pub(super) fn running(run: &str) -> ToolOutput {
    ToolOutput::from(json!({
        "run_id": run,
        "status": Status::Running,
        "next": "The run goes on. Call `resume` with the run_id to wait for its answer. \
                 Do not call `run` again: that would do the work twice.",
    }))
}
