//! A run's report, as a person reads it.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use korch::journal::state::{StepState, ToolStep};
use korch::journal::{CallSource, EarlierCall, Path, RunState, Step};
use korch::store::RunSummary;
use korch::{Pause, Report, Status, ToolCall, Usage};
use serde_json::Value;

use crate::exit::CommandResult;
use crate::output::{self, indented, one_line};
use crate::pause;
use crate::store::StoreChoice;
use crate::swarm::Source;

/// How a report is printed.
#[derive(clap::Args)]
pub struct ReportOptions {
    /// Print the report as JSON, in place of the answer
    #[arg(long)]
    pub json: bool,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
}

/// Prints the answer or the report on standard output, and the closing lines on standard error.
pub fn print(
    report: &Report,
    options: &ReportOptions,
    store: Option<&StoreChoice>,
) -> CommandResult {
    if !options.quiet || report.status != Status::Completed || !report.in_doubt.is_empty() {
        output::note(closing_lines(report, store));
    }
    match &report.answer {
        _ if options.json => output::json(report)?,
        Some(Value::String(answer)) => output::product(answer)?,
        Some(answer) => output::json(answer)?,
        None => {}
    }
    Ok(report.status.into())
}

/// How a run stands, and exactly what to type next.
pub fn closing_lines(report: &Report, store: Option<&StoreChoice>) -> String {
    let mut lines = standing(report, store);
    lines.extend(
        store.and_then(|it| how_to_resume(&report.run_id, report.status, &report.pauses, it)),
    );
    lines.join("\n")
}

/// A run's status, error, calls in doubt and open pauses.
pub fn standing(report: &Report, store: Option<&StoreChoice>) -> Vec<String> {
    let Report { run_id, status, usage, .. } = report;
    let mut lines = vec![status_line(run_id, *status, usage)];
    lines.extend(
        report
            .taken_by
            .iter()
            .map(|turn| format!("Its message steered run {turn}, which has the answer.")),
    );
    lines.extend(troubles(report));
    for pause in &report.pauses {
        lines.push(format!("\n{}", pause::describe(pause)));
        lines.extend(store.iter().flat_map(|store| pause::commands(run_id, pause, store)));
    }
    lines
}

/// A run's error and its calls in doubt.
pub fn troubles(report: &Report) -> impl Iterator<Item = String> {
    let error = report.error.iter().map(|error| format!("error: {error}"));
    error.chain(report.in_doubt.iter().map(in_doubt))
}

pub fn status_line(run: &str, status: Status, usage: &Usage) -> String {
    let spent = spent(usage).map(|spent| format!(" ({spent})")).unwrap_or_default();
    format!("run {run}: {status}{spent}")
}

fn in_doubt(call: &EarlierCall) -> String {
    let args = call.args.as_ref().map(|args| format!("\n{}", indented(&format!("{args:#}"))));
    format!(
        "\nIn doubt: the call of `{}` {} has no known end, and may have taken effect{}",
        one_line(&call.tool),
        pause::made_by(call),
        args.unwrap_or_default()
    )
}

/// A hint at `korch resume`, if that can go on with this run: it needs the run's swarm file.
pub fn resume_hint(run: &RunSummary, hint: String) -> String {
    match Source::of(run) {
        Some(_) => hint,
        None => "A program started this run. It goes on when that program resumes it.".into(),
    }
}

/// What to type to go on with a run, if it is at rest and can go on.
pub fn how_to_resume(
    run: &str,
    status: Status,
    pauses: &[Pause],
    store: &StoreChoice,
) -> Option<String> {
    let when = match status {
        Status::Paused if pauses.iter().any(|it| it.needs_person() && !pause::is_over(it)) => {
            "\nOnce you have decided, go on with:"
        }
        Status::Paused if pauses.iter().any(pause::is_over) => "\nIts time is up. To go on:",
        Status::Paused if !pauses.is_empty() => {
            let (one, all) =
                (store.command("resume", &[run]), store.command("resume --due --watch", &[]));
            return Some(format!(
                "\nOnce the wait is over, go on with:\n  {one}\nOr have every run woken on time by:\n  {all}"
            ));
        }
        Status::Paused => "Every pause is decided. To go on:",
        Status::Failed => "Once the cause is mended, go on from the failure with:",
        Status::Interrupted => "To go on:",
        Status::Queued => {
            "The message is kept in its thread's queue, so do not send it again. To see it through:"
        }
        _ => return None,
    };
    Some(format!("{when}\n  {}", store.command("resume", &[run])))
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

/// A time that something waits for, and how far off it is.
pub fn deadline(at: u64) -> String {
    let left = match at.saturating_sub(korch::journal::now()).div_ceil(1000) {
        0 => return format!("{} (which has passed)", moment(at)),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} days", (seconds + 43_200) / 86_400),
    };
    format!("{} (in {left})", moment(at))
}

/// An output as text: a string as it is, and any other value as JSON.
pub fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// The arguments of a call that no reply shows, since a script or the agent's own code made it.
pub fn direct_arguments<'a>(state: &'a RunState, step: &Step) -> Option<&'a str> {
    match state.step(&step.key())? {
        StepState::Tool(ToolStep { call: CallSource::Direct(call), .. }) => {
            Some(call.arguments.as_str())
        }
        _ => None,
    }
}

/// The text of a call's result, if the model has read it cut short.
pub fn whole_result<'a>(state: &'a RunState, step: &Step) -> Option<&'a str> {
    let StepState::Tool(tool) = state.step(&step.key())? else { return None };
    tool.phase.outcome()?.effects.as_ref()?.whole.as_deref()
}

/// The instructions that hooks gave this one request.
pub fn hook_instructions<'a>(state: &'a RunState, step: &Step) -> Option<&'a str> {
    let StepState::Model(model) = state.step(&step.key())? else { return None };
    Some(&state.content(model.instructions()?)?.text)
}

/// A call's arguments to read: a script as its code, and not as a string of JSON.
pub fn readable_arguments(call: &ToolCall) -> Cow<'_, str> {
    let args =
        Some(call).filter(|it| it.name == "run_code").and_then(|it| it.arguments.parse().ok());
    let code = args.as_ref().and_then(|args| args["code"].as_str());
    code.map_or(call.arguments.as_str().into(), |code| code.to_owned().into())
}
