//! What a person or an agent has said, and an agent's calls.

use std::collections::HashSet;
use std::sync::Arc;

use korch::journal::state::{StepState, ToolPhase, ToolStep};
use korch::journal::{CallSource, Path, Step};
use korch::{Content, Reply, ToolCall};
use maud::{Markup, html};

use crate::pause::decisions_on;
use crate::report::readable_arguments;
use crate::ui::live::{Live, PartialReply};
use crate::ui::markdown::markdown;
use crate::ui::model::{RunView, files_of};
use crate::ui::pages::calls::arguments;
use crate::ui::pages::parts::{brief, capitalized, duration, files, link, run_link, text};
use crate::ui::pages::transcript::readable;

/// Of a message, a reasoning, a call's arguments or its result. The run's page has the whole.
const MAX_BYTES: usize = 8000;
const MAX_CALLS: usize = 20;
const MAX_COMING: usize = 4;

fn excerpt(run: &str, class: &str, whole: &str) -> Markup {
    let shown = &whole[..whole.floor_char_boundary(MAX_BYTES)];
    html! {
        pre class=(class) {
            (readable(shown))
            @if shown.len() < whole.len() { "… " a.more href=(run_link(run)) { "The run has it all" } }
        }
    }
}

pub fn message(view: &RunView, content: &Content) -> Markup {
    // An image has an address once a step holds it.
    let holds = |step: &&Step| files_of(step).into_iter().eq(&content.files);
    let step = (!content.files.is_empty()).then(|| view.steps().iter().find(holds)).flatten();
    html! {
        .message {
            @if !content.text.trim().is_empty() { (excerpt(view.id(), "prose", &content.text)) }
            @match step {
                Some(step) => (files(&image_link(view, step.number), &content.files)),
                None => @for file in &content.files { p.caption { "File: " (text(&file.to_string())) } },
            }
        }
    }
}

fn image_link(view: &RunView, step: usize) -> String {
    link("/run/image", &[("id", &view.id()), ("step", &step)])
}

/// A reply's text: Markdown, or the JSON of a typed output.
pub fn words(said: &str) -> Markup {
    match korch::parse_json(said) {
        Ok(value) if value.is_object() || value.is_array() => {
            markdown(&format!("```json\n{value:#}\n```"))
        }
        _ => markdown(said),
    }
}

fn reasoning(run: &str, thought: &str) -> Markup {
    html! {
        @if !thought.is_empty() {
            details.reasoning { summary { "Reasoning" } (excerpt(run, "prose muted", thought)) }
        }
    }
}

pub fn reply(view: &RunView, step: &Step, reply: &Reply, said: &str, is_named: bool) -> Markup {
    html! {
        .reply id={ "reply-" (step.number) "-" (view.id()) } {
            @if is_named { p.speaker { (text(&step.agent)) } }
            (reasoning(view.id(), reply.reasoning.as_ref().map_or("", |it| &it.text)))
            @if !said.trim().is_empty() { (words(said)) }
            @for (at, made) in reply.calls.iter().enumerate().take(MAX_CALLS) { (call(view, step, at, made)) }
            @if reply.calls.len() > MAX_CALLS {
                a.more href=(run_link(view.id())) { (reply.calls.len() - MAX_CALLS) " more calls" }
            }
        }
    }
}

/// The step that makes a reply's call, once there is one, with its number.
fn step_of<'a>(view: &'a RunView, reply: &Step, at: usize) -> Option<(u32, &'a ToolStep)> {
    let source = CallSource::Reply(reply.step, at.try_into().ok()?);
    let mut later = view.state().conversation(reply.path.as_str())?.steps_from(reply.step);
    later.find_map(|(number, step)| match step {
        StepState::Tool(tool) if tool.call == source => Some((number, tool)),
        _ => None,
    })
}

fn call(view: &RunView, reply: &Step, at: usize, call: &ToolCall) -> Markup {
    let step = step_of(view, reply, at);
    let tool = step.map(|(_, tool)| tool);
    let is_doubted = view.in_doubt.iter().any(|doubt| {
        doubt.path == reply.path && step.is_some_and(|(number, _)| number == doubt.step)
    });
    let outcome = tool.and_then(|tool| match &tool.phase {
        ToolPhase::Done(outcome) => Some(outcome),
        _ => None,
    });
    if let Some(heir) = outcome.and_then(|it| it.effects.as_ref()?.transfer.as_ref()) {
        return html! { p.handoff { "Handed over to " strong { (text(heir)) } } };
    }
    let (tone, state) = match (outcome, tool.map(|tool| &tool.phase)) {
        _ if is_doubted => ("in_doubt", "in doubt".into()),
        (Some(outcome), _) => match outcome.result.error {
            Some(code) => ("failed", code.as_str().to_lowercase().replace('_', " ")),
            None if outcome.result.from_person => ("done", "answered".into()),
            None => ("done", duration(outcome.ms)),
        },
        _ if view.summary.status.has_ended() => ("", "no result".into()),
        (_, Some(ToolPhase::Started | ToolPhase::Held { .. })) => ("running", "running".into()),
        _ => ("waiting", "waiting".into()),
    };
    // Those that it ran with, which a hook or a person may have changed.
    let args = match tool.and_then(|tool| tool.args.as_ref()) {
        Some(changed) => changed.to_string().into(),
        None => readable_arguments(call),
    };
    let key = step.map(|(number, _)| korch::journal::StepKey(reply.path.clone(), number));
    let decisions = key.iter().flat_map(|key| decisions_on(view.state(), key));
    let result = outcome.map(|outcome| &outcome.result.content);
    let with_files = result.filter(|it| !it.files.is_empty()).and_then(|result| {
        Some((view.steps().iter().find(|it| Some(it.key()) == key)?.number, &result.files))
    });
    html! {
        details.made id={ "call-" (reply.number) "-" (at) "-" (view.id()) } {
            summary {
                code { (brief(&call.name, 80)) }
                span.gist { (brief(&args, 120)) }
                span.badge.(tone) { (state) }
            }
            div {
                @match (args.len() <= MAX_BYTES).then(|| korch::parse_json(&args).ok()).flatten() {
                    Some(args) => (arguments(&args)),
                    None => (excerpt(view.id(), "block", &args)),
                }
                @for ending in decisions { p.muted { (text(&capitalized(&ending.words))) } }
                @if let Some(result) = result { (excerpt(view.id(), "block", &result.text)) }
                @if let Some((number, found)) = with_files { (files(&image_link(view, number), found)) }
            }
        }
    }
}

/// The replies that are being written. The one who spoke last is not named again.
pub fn coming(view: &RunView, speaker: Option<Arc<str>>, live: &Live) -> Markup {
    let state = view.state();
    let paths = state.conversations().map(|(path, _)| path);
    let lasting: HashSet<Path> = paths.filter(|path| state.is_lasting(path)).cloned().collect();
    let run = view.id().to_owned();
    live.replies(&format!("coming-{run}"), view.id(), move |replies| {
        let is_shown = |it: &&PartialReply| it.path.is_round() || lasting.contains(&it.path);
        html! {
            @for reply in replies.iter().filter(is_shown).take(MAX_COMING) {
                .reply {
                    @if replies.len() > 1 || speaker.as_ref() != Some(&reply.agent) { p.speaker { (text(&reply.agent)) } }
                    @if reply.text.is_empty() {
                        @let from = reply.reasoning.len().saturating_sub(MAX_BYTES);
                        pre.prose.muted { (readable(&reply.reasoning[reply.reasoning.floor_char_boundary(from)..])) }
                    } @else {
                        (reasoning(&run, &reply.reasoning))
                        (markdown(&reply.text))
                    }
                }
            }
        }
    })
}
