//! What was said and done, step by step.

use korch::journal::{Step, StepKind};
use korch::{Decision, Status};
use maud::{Markup, html};

use super::parts::{Window, action, capitalized, cost, duration, files, link, number, plain, text};
use super::run::Focus;
use crate::pause::decisions_on;
use crate::report::{direct_arguments, hook_instructions, readable_arguments, whole_result};
use crate::swarm::Source;
use crate::ui::live::{Live, PartialReply};
use crate::ui::markdown::markdown;
use crate::ui::model::{AgentState, AgentView, RunView, files_of};

const PAGE: usize = 30;
/// How much of a text, and how many of a reply's calls or a result's files, a list shows.
const MAX_BYTES: usize = 1500;
const MAX_PARTS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Beside a pause.
    Aside,
    Listed,
    Whole,
}

/// Text to read and not to approve, so a Windows line end is only a line end.
pub fn readable(raw: &str) -> String {
    text(&raw.replace("\r\n", "\n")).into()
}

pub fn section(view: &RunView, focus: &Focus, live: &Live) -> Markup {
    let (agent, name) = (view.agent(&focus.agent), format!("{}{}", focus.agent, focus.path));
    let chosen = agent.map(|it| &*it.steps).or(view.lane(&focus.path).map(|it| &*it.steps));
    let chosen = (!name.is_empty()).then(|| chosen.unwrap_or_default());
    let total = chosen.map_or(view.steps().len(), <[usize]>::len);
    let window = Window::new(focus.steps.unwrap_or(usize::MAX), PAGE, total);
    let pager = window.pager(|from| focus.with(|to| to.steps = Some(from)) + "#transcript");
    let is_coming = window.range.end == total && view.summary.status == Status::Running;
    let shown = focus.clone();
    let steps = window.range.map(|at| &view.steps()[chosen.map_or(at, |chosen| chosen[at])]);
    html! {
        section #transcript .card {
            header {
                h2 { "Transcript" }
                @if !name.is_empty() {
                    a.chip href=(focus.transcript("", "")) title="Show every agent" { (text(&name)) " ×" }
                }
                (pager)
            }
            @if let Some(agent) = agent { (about(agent, view.state_of(&focus.agent))) }
            @if total == 0 && !is_coming { p #no-steps .body.muted { "No step has finished." } }
            ol #steps .steps { @for it in steps { (step(view, it, Detail::Listed)) } }
            @if is_coming { (live.replies("coming", view.id(), move |replies| coming(replies, &shown))) }
            @if total > PAGE { footer #steps-pager { (pager) } }
        }
    }
}

/// The replies that models are still writing.
fn coming(replies: &[PartialReply], focus: &Focus) -> Markup {
    let shown = replies.iter().filter(|it| {
        (focus.agent.is_empty() || *it.agent == focus.agent)
            && (focus.path.is_empty() || it.path.outward().any(|path| path == focus.path))
    });
    html! {
        @for reply in shown.take(MAX_PARTS) {
            .step.model {
                span.number.busy { "…" }
                div {
                    header { strong title=(text(reply.path.as_str())) { (text(&reply.agent)) } span { "is replying" } }
                    @if reply.text.is_empty() { pre.prose.muted { (readable(&reply.reasoning)) } } @else { (markdown(&reply.text)) }
                }
            }
        }
    }
}

fn about(agent: &AgentView, state: AgentState) -> Markup {
    html! {
        #about .body {
            p.facts {
                @if let Some(config) = &agent.config { span { (text(&config.model)) } }
                span { (number(agent.usage.input_tokens)) " tokens in, " (number(agent.usage.output_tokens)) " out" }
                @if agent.usage.cost_usd > 0.0 { span { (cost(agent.usage)) } }
            }
            @if let Some(error) = agent.error.as_ref().filter(|_| state == AgentState::Failed) {
                pre.notice.failed { (text(&error.to_string())) }
            }
            @if let Some(config) = &agent.config {
                details { summary { "Instructions" } pre.block { (readable(&config.system_prompt())) } }
            }
        }
    }
}

pub fn step(view: &RunView, step: &Step, detail: Detail) -> Markup {
    let decisions = decisions_on(view.state(), &step.key());
    let attached = files_of(step);
    let to = |path: &str| link(path, &[("id", &view.id()), ("step", &step.number)]);
    let (bytes, parts) =
        if detail == Detail::Whole { (usize::MAX, usize::MAX) } else { (MAX_BYTES, MAX_PARTS) };
    let whole = html! { a.more href=(to("/run/step")) { "Show all" } };
    let block = |class: &str, raw: &str| {
        let shown = &raw[..raw.floor_char_boundary(bytes)];
        html! { pre class=(class) { (readable(shown)) @if shown.len() < raw.len() { "… " (whole) } } }
    };
    let class = match &step.kind {
        StepKind::Replied(_) => "model",
        StepKind::Result(result) if result.error.is_some() => "failed",
        StepKind::UserMessage(_) => "told",
        _ => "tool",
    };
    let is_scripted = view.state().script(&step.path).is_some();
    let id = (detail != Detail::Aside).then(|| format!("step-{}", step.number));
    html! {
        li.step.(class).scripted[is_scripted] id=[id] tabindex="-1" data-item[detail == Detail::Listed] {
            a.number href=(to("/run/step")) aria-label={ "Step " (step.number) } { (step.number) }
            div {
                header {
                    strong title=(text(step.path.as_str())) { (text(&step.agent)) }
                    @match &step.kind {
                        StepKind::UserMessage(_) => span { "was told" },
                        StepKind::Replied(_) => span { "replied" },
                        StepKind::Result(result) => span { @if is_scripted { "in its script " } "got from " code { (text(&result.tool)) } },
                        StepKind::Value { name, .. } => span { "ran " (text(name)) },
                        StepKind::Answer { .. } => span { "asked a person" },
                        _ => {}
                    }
                    @for ending in &decisions { span.tag.approval { (text(&capitalized(&ending.words))) } }
                    @if view.is_in_doubt(step) { span.tag.in_doubt { "In doubt" } }
                    small {
                        @if step.path.as_str() != &*step.agent { span { (text(step.path.as_str())) } }
                        @if let StepKind::Replied(reply) = &step.kind {
                            @if reply.usage.total_tokens() > 0 {
                                span { (number(reply.usage.input_tokens)) " in, " (number(reply.usage.output_tokens)) " out" }
                            }
                        }
                        @if step.ms > 0 { span { (duration(step.ms)) } }
                    }
                    @if detail != Detail::Aside && !view.summary.is_rehearsal && Source::of(&view.summary).is_some() {
                        (action(&to("/run/fork"), "Fork", "quiet", Some(&format!(
                            "Start a new run from the steps up to {}? What follows is done afresh, and a side effect that this run made there asks before it is repeated.", step.number
                        ))))
                    }
                }
                @for ending in &decisions {
                    @if let Some(Decision::ApproveWith(args)) = ending.decision { (block("block call", &args.to_string())) }
                }
                @match &step.kind {
                    StepKind::UserMessage(content) => (block("prose", &content.join().text)),
                    StepKind::Replied(reply) => {
                        @if let Some(reasoning) = reply.reasoning.as_ref().filter(|it| !it.text.is_empty()) {
                            details { summary { "Reasoning" } (block("prose muted", &reasoning.text)) }
                        }
                        @if let Some(given) = hook_instructions(view.state(), step) {
                            details { summary { "Instructions from a hook" } (block("block", given)) }
                        }
                        @let said = &reply.text[..reply.text.floor_char_boundary(bytes)];
                        @if !said.is_empty() { (markdown(said)) }
                        @if said.len() < reply.text.len() { (whole) }
                        @for call in reply.calls.iter().take(parts) {
                            .block.call.script[call.name == "run_code"] { strong { (text(&call.name)) } (block("", &readable_arguments(call))) }
                        }
                        @if reply.calls.len() > parts { (whole) }
                    }
                    StepKind::Result(result) => {
                        @if let Some(args) = direct_arguments(view.state(), step) { (block("block call", args)) }
                        (block("block", whole_result(view.state(), step).unwrap_or(&result.content.text)))
                    }
                    StepKind::Value { value, .. } => (block("block", &plain(value))),
                    StepKind::Answer { question, answer } => {
                        (block("prose", question)) (block("block", &plain(answer)))
                    }
                    _ => {}
                }
                (files(&to("/run/image"), attached.iter().copied().take(parts)))
                @if attached.len() > parts { (whole) }
            }
        }
    }
}
