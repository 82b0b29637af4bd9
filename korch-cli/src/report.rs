//! A run's report and its pauses, as a person reads them.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use korch::journal::Path;
use korch::{Pause, PauseKind, Report, Status, Usage};
use serde_json::Value;

use crate::exit::Outcome;
use crate::follow::Follow;
use crate::output::{self, indented};
use crate::store::StoreChoice;

/// Prints the answer or the report on standard output, and on standard error how the run stands.
pub fn conclude(report: &Report, options: &Follow, store: Option<&StoreChoice>) -> Outcome {
    if !options.quiet || report.status != Status::Completed {
        output::note(standing(report, store));
    }
    match &report.answer {
        _ if options.json => output::json(report)?,
        Some(Value::String(answer)) => output::product(answer)?,
        Some(answer) => output::json(answer)?,
        None => {}
    }
    Ok(report.status.into())
}

/// A run's status, error and open pauses, and exactly what to type next.
pub fn standing(report: &Report, store: Option<&StoreChoice>) -> String {
    let Report { run_id, status, usage, .. } = report;
    let spent = spent(usage).map(|spent| format!(" ({spent})")).unwrap_or_default();
    let mut lines = vec![format!("run {run_id}: {status}{spent}")];
    lines.extend(report.error.iter().map(|error| format!("error: {error}")));
    for pause in &report.pauses {
        lines.push(format!("\n{}", describe(pause)));
        lines.extend(store.map(|store| choices(run_id, pause, store)));
    }
    let next = match status {
        Status::Paused if report.pauses.is_empty() => "Every pause is decided. To go on:",
        Status::Paused => "\nOnce you have decided, go on with:",
        Status::Failed => "Once the cause is mended, go on from the failure with:",
        Status::Interrupted => "To go on:",
        _ => return lines.join("\n"),
    };
    lines.extend(store.map(|store| format!("{next}\n  {}", store.command("resume", &[run_id]))));
    lines.join("\n")
}

/// What a pause asks, whole.
pub fn describe(pause: &Pause) -> String {
    let agent = &pause.agent;
    let tool = pause.tool.as_deref().unwrap_or("its step").replace('\n', "\\n");
    let heading = match pause.kind {
        PauseKind::Approval => format!("agent `{agent}` wants to call `{tool}`"),
        PauseKind::Review => format!("agent `{agent}` has a result of `{tool}` to be reviewed"),
        PauseKind::InDoubt => format!(
            "agent `{agent}` was cut off while calling `{tool}`, which may have taken effect"
        ),
        _ => format!("agent `{agent}` has a question"),
    };
    let is_question = pause.kind == PauseKind::Question;
    let form = pause.schema.as_ref().filter(|_| is_question);
    let parts = [
        ("Why", pause.reason.clone()),
        ("Arguments", pause.args.as_ref().filter(|_| !is_question).map(|args| format!("{args:#}"))),
        ("Result", pause.result.clone()),
        ("Question", pause.question.clone()),
        ("The answer must fit", form.map(|schema| format!("{:#}", schema.as_value()))),
    ];
    let given = parts.into_iter().filter_map(|(name, text)| Some((name, text?)));
    given.fold(format!("Pause {} ({}): {heading}", pause.id, pause.kind), |all, (name, text)| {
        format!("{all}\n  {name}:\n{}", indented(&text))
    })
}

/// What approving, rejecting and answering would do to a pause. A question cannot be approved.
pub fn effects(kind: PauseKind) -> (Option<&'static str>, &'static str, &'static str) {
    match kind {
        PauseKind::Approval => (Some("run it"), "refuse it", "give the result yourself"),
        PauseKind::Review => (Some("pass it on"), "withhold it", "replace it"),
        PauseKind::InDoubt => (Some("run it again"), "go on without it", "say what came of it"),
        _ => (None, "decline", "answer it"),
    }
}

fn choices(run: &str, pause: &Pause, store: &StoreChoice) -> String {
    let (approve, reject, answer) = effects(pause.kind);
    let choice = |effect: &str, verb: &str, text: &[&str]| {
        let words = [&[run, &pause.id], text].concat();
        format!("  {:<29}{}", format!("To {effect}:"), store.command(verb, &words))
    };
    let approve = approve.map(|effect| choice(effect, "approve", &[]));
    let others = [choice(reject, "reject", &[]), choice(answer, "answer", &["YOUR TEXT"])];
    approve.into_iter().chain(others).collect::<Vec<_>>().join("\n")
}

/// Tokens and dollars, if any were spent.
pub fn spent(usage: &Usage) -> Option<String> {
    let tokens = format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens);
    let cost = (usage.cost_usd > 0.0).then(|| format!(", ${:.4}", usage.cost_usd));
    (usage.total_tokens() > 0).then(|| tokens + &cost.unwrap_or_default())
}

/// A conversation, and the agent too if it has taken that over from another.
pub fn speaker(agent: &str, path: &Path) -> String {
    let is_own = path.as_str().split(['/', '#', '[', '.']).any(|part| part == agent);
    if is_own { path.to_string() } else { format!("{path} as {agent}") }
}

/// A time in milliseconds since 1970, in UTC.
pub fn moment(at: u64) -> String {
    // The end of the year 9999, past which there is no RFC 3339.
    const LATEST: u64 = 253_402_300_799_000;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(at.min(LATEST)))
        .to_string()
}

/// An output as text: a string as it is, and any other value as JSON.
pub fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}
