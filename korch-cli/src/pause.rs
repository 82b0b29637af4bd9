//! The words for a pause and its decisions, at the terminal and in the console.

use korch::journal::state::Resolution;
use korch::journal::{EarlierCall, RunState, StepKey};
use korch::{Decision, Origins, Pause, PauseKind, RunId};

use crate::output::{indented, one_line};
use crate::report::{deadline, moment};
use crate::store::StoreChoice;

/// Why an `in_doubt` pause asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt<'a> {
    /// This very call began, and has no known end.
    CutOff,
    /// An earlier call of the tool has no known end.
    EarlierCall,
    /// This other run, such as a fork's original, made the same call.
    MadeBy(&'a RunId),
}

impl<'a> Doubt<'a> {
    pub fn of(pause: &'a Pause) -> Option<Self> {
        let is_same = |call: &&EarlierCall| {
            call.result.is_some()
                || call.args.iter().zip(&pause.args).all(|(earlier, now)| earlier == now)
        };
        let other_run = pause.earlier.iter().filter(is_same).find_map(|call| call.run.as_ref());
        (pause.kind == PauseKind::InDoubt).then_some(match other_run {
            Some(run) => Self::MadeBy(run),
            None if pause.earlier.is_empty() => Self::CutOff,
            None => Self::EarlierCall,
        })
    }
}

/// What each decision would do to a pause, for those that apply.
pub struct Effects {
    pub approve: Option<&'static str>,
    pub always: Option<&'static str>,
    pub reuse: Option<&'static str>,
    pub reject: &'static str,
    pub answer: &'static str,
}

impl Effects {
    pub fn of(pause: &Pause) -> Self {
        let (approve, reject, answer) = match (pause.kind, Doubt::of(pause)) {
            (PauseKind::Question, _) => (None, "decline", "answer it"),
            (PauseKind::Pending, _) => (None, "give it up", "give its result"),
            (PauseKind::Review, _) => (Some("pass it on"), "withhold it", "replace it"),
            (_, Some(Doubt::CutOff)) => {
                (Some("run it again"), "go on without it", "say what came of it")
            }
            (_, Some(Doubt::EarlierCall)) => {
                (Some("run it anyway"), "refuse it", "give the result yourself")
            }
            (_, Some(Doubt::MadeBy(_))) => {
                (Some("run it again"), "refuse it", "give the result yourself")
            }
            (_, None) => (Some("run it"), "refuse it", "give the result yourself"),
        };
        let reuse = pause.earlier_result().map(|_| "reuse the earlier result");
        let always = pause.can_allow.then_some("always allow this tool");
        Self { approve, always, reuse, reject, answer }
    }
}

/// What a pause asks, whole.
pub fn describe(pause: &Pause) -> String {
    let is_question = pause.kind == PauseKind::Question;
    let args = pause.args.as_ref().filter(|_| !is_question && takes_decision(pause));
    let form = pause.schema.as_ref().filter(|_| is_question);
    let mut text = format!("Pause {} ({}): {}", pause.id, pause.kind, heading(pause));
    let mut add = |name: &str, body: Option<&str>| {
        text.extend(body.map(|body| format!("\n  {name}:\n{}", indented(body))));
    };
    add(
        "Time to decide",
        pause
            .until
            .filter(|_| pause.needs_person())
            .map(|at| format!("until {}", deadline(at)))
            .as_deref(),
    );
    add("Why", pause.reason.as_deref());
    let origins = Origins::of(pause);
    add(OUTSIDE_TEXT, origins.as_ref().and_then(|it| it.source.as_deref()));
    add("Arguments", args.map(|args| format!("{args:#}")).as_deref());
    add(ORIGINS, origins.map(|it| it.to_string()).filter(|it| !it.is_empty()).as_deref());
    add(PREVIEW, pause.preview.as_deref());
    add("Result", pause.result.as_deref());
    for file in &pause.files {
        add("File", Some(&one_line(file)));
    }
    add("Question", pause.question.as_deref());
    add("The answer must fit", form.map(|form| format!("{:#}", form.as_value())).as_deref());
    for call in &pause.earlier {
        let args = call.args.as_ref().map_or("(no arguments)".into(), |args| format!("{args:#}"));
        add(&format!("Earlier call {}", made_by(call)), Some(&args));
        add("Its result", Some(call.result.as_deref().unwrap_or(NO_RESULT)));
    }
    add("Advice", pause.advice.as_deref());
    text
}

/// Goes before a tool's preview of a call.
pub const PREVIEW: &str = "What it would do";
/// Goes before what made a conversation untrusted.
pub const OUTSIDE_TEXT: &str = "Outside text was read in";
/// Goes before the origins of a call's arguments.
pub const ORIGINS: &str = "Where each argument was found";

/// Stands for the result of an earlier call that has none.
pub const NO_RESULT: &str = "Not known. The call may have taken effect.";

/// Whether a person can end it, as one can a pending call and cannot a timer.
pub fn takes_decision(pause: &Pause) -> bool {
    pause.needs_person() || pause.kind == PauseKind::Pending
}

/// Whether its time is up, so that it ends as soon as its run goes on.
pub fn is_over(pause: &Pause) -> bool {
    pause.until.is_some_and(|until| until <= korch::journal::now())
}

/// Whether its signal or its result is in the store, so that it ends as soon as its run goes on.
pub fn has_come(state: &RunState, pause: &Pause) -> bool {
    pause.signal.as_ref().is_some_and(|name| state.signal(name, pause.signal_number).is_some())
}

/// What an agent waits for and until when, such as "waits for the signal `ci`".
pub fn wait(pause: &Pause) -> String {
    let name = |name: &Option<String>| one_line(name.as_deref().unwrap_or_default());
    let what = match pause.kind {
        PauseKind::Timer => "sleeps".into(),
        PauseKind::Signal => format!("waits for the signal `{}`", name(&pause.signal)),
        PauseKind::Pending => format!("waits for the result of `{}`", name(&pause.tool)),
        kind => format!("waits for a person ({kind} {})", pause.id),
    };
    what + &pause.until.map(|at| format!(" until {}", deadline(at))).unwrap_or_default()
}

/// A pause in one line.
pub fn heading(pause: &Pause) -> String {
    let tool = pause.tool.as_deref().map(one_line);
    let what = match (pause.kind, Doubt::of(pause), tool) {
        _ if !pause.needs_person() => wait(pause),
        (PauseKind::Question, ..) => "has a question".into(),
        (PauseKind::Review, _, None) => "has an output to be reviewed".into(),
        (PauseKind::Review, _, Some(tool)) => format!("has a result of `{tool}` to be reviewed"),
        (.., None) => "wants to go on".into(),
        (_, None, Some(tool)) => format!("wants to call `{tool}`"),
        (_, Some(Doubt::CutOff), Some(tool)) => {
            format!("was cut off while calling `{tool}`, which may have taken effect")
        }
        (_, Some(Doubt::EarlierCall), Some(tool)) => {
            format!("wants to call `{tool}`, but an earlier call of it has no known end")
        }
        (_, Some(Doubt::MadeBy(run)), Some(tool)) => {
            format!("wants to call `{tool}`, but run {run} has already made this call")
        }
    };
    format!("agent `{}` {what}", pause.agent)
}

/// Who made a call, such as "by agent `clerk` in run r1".
pub fn made_by(call: &EarlierCall) -> String {
    let run = call.run.as_ref().map(|run| format!(" in run {run}")).unwrap_or_default();
    format!("by agent `{}`{run}", crate::report::speaker(&call.agent, &call.path))
}

/// The commands that end a pause, one a line.
pub fn commands(run: &str, pause: &Pause, store: &StoreChoice) -> Vec<String> {
    let line = |effect: &str, verb: &str, words: &[&str]| {
        format!("  {:<29}{}", format!("To {effect}:"), store.command(verb, words))
    };
    match (pause.kind, &pause.signal) {
        _ if is_over(pause) => return Vec::new(),
        (PauseKind::Signal, Some(name)) => return vec![line("send it", "signal", &[run, name])],
        _ if !takes_decision(pause) => return Vec::new(),
        _ => {}
    }
    let Effects { approve, always, reuse, reject, answer } = Effects::of(pause);
    let choices = [
        (reuse, "answer --reuse", None),
        (approve, "approve", None),
        (always, "approve --always", None),
        (Some(reject), "reject", None),
        (Some(answer), "answer", Some("YOUR TEXT")),
    ];
    let lines = choices.into_iter().filter_map(|(effect, verb, text)| {
        let words: Vec<_> = [run, &pause.id].into_iter().chain(text).collect();
        Some(line(effect?, verb, &words))
    });
    lines.collect()
}

/// A decision as it is recorded, in the past tense.
pub fn decided(pause: &Pause, decision: &Decision) -> &'static str {
    match (pause.kind, decision) {
        (PauseKind::Review, Decision::Approve) => "passed on",
        (PauseKind::Review, Decision::Reject(_)) => "withheld",
        (PauseKind::Review, _) => "replaced",
        (_, Decision::Approve) => "approved",
        (_, Decision::ApproveAlways) => "always allowed",
        (_, Decision::ApproveWith(_)) => "edited and approved",
        (_, Decision::Reject(_)) => "rejected",
        (_, Decision::Answer(text)) if pause.earlier_result() != Some(text) => "answered",
        _ => "earlier result reused",
    }
}

/// How a pause of a step has ended.
pub struct Ending<'a> {
    /// Such as "approved by ann at 2027-01-02T10:00:00Z".
    pub words: String,
    pub decision: Option<&'a Decision>,
}

/// The decisions that people took on a step, and those that nobody took in time, oldest first.
pub fn decisions_on<'a>(state: &'a RunState, key: &StepKey) -> Vec<Ending<'a>> {
    let endings = state.pauses_of(key).filter_map(|it| {
        let (resolution, at) = it.resolution.as_ref()?;
        let (what, decision) = match resolution {
            Resolution::Decided(made) => {
                let what = decided(&it.pause, &made.decision);
                (format!("{what}{}", by(made.by.as_deref())), Some(&made.decision))
            }
            Resolution::Expired if it.pause.needs_person() => ("expired undecided".into(), None),
            _ => return None,
        };
        Some(Ending { words: format!("{what} at {}", moment(*at)), decision })
    });
    endings.collect()
}

/// " by NAME", if a decision has one.
pub fn by(name: Option<&str>) -> String {
    name.map(|name| format!(" by {}", one_line(name))).unwrap_or_default()
}
