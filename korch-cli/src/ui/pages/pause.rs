//! A pause's card.

use korch::journal::StepKind;
use korch::journal::state::PauseState;
use korch::{Origins, Pause, PauseKind};
use maud::{Markup, html};

use super::calls::{self, arguments, earlier_call};
use super::choices::choices;
use super::parts::{ago, brief, capitalized, files, link, run_link, text};
use super::transcript::{self, Detail};
use super::whole;
use crate::pause::{Doubt, OUTSIDE_TEXT, PREVIEW, has_come, heading, is_over, takes_decision};
use crate::report::deadline;
use crate::ui::model::RunView;

const LEAD_UP: usize = 4;

/// With `is_in_inbox` it names its run, and can be selected.
pub fn card(view: &RunView, open: &PauseState, is_in_inbox: bool) -> Markup {
    let pause = &*open.pause;
    let has_come = has_come(view.state(), pause);
    let has_expired = pause.needs_person() && is_over(pause);
    if has_come || has_expired || !takes_decision(pause) {
        return html! {
            section.notice.paused id={ "wait-" (pause.id) "-" (view.id()) } {
                p {
                    (text(&capitalized(&heading(pause))))
                    @if has_come { ". That has come." } @else if has_expired { ". The time to decide is up." }
                }
            }
        };
    }
    let steps = view.lead_up(pause, LEAD_UP);
    let said = steps.iter().rev().find_map(|it| match &it.kind {
        StepKind::Replied(reply) => Some(reply.text.trim()),
        _ => None,
    });
    let doubt = Doubt::of(pause);
    let (kind, verb) = match (pause.kind, &pause.tool) {
        (PauseKind::Review, Some(_)) => ("Review", "is about to read the result of"),
        (PauseKind::Review, None) => ("Review", "has an output to pass on"),
        (PauseKind::InDoubt, _) if pause.earlier.is_empty() => ("In doubt", "was cut off in"),
        (PauseKind::InDoubt, _) => ("In doubt", "wants to run"),
        (PauseKind::Question, _) if pause.live => ("Question", "has a question from"),
        (PauseKind::Question, _) => ("Question", "asks"),
        (PauseKind::Pending, _) => ("Pending", "waits for the result of"),
        (_, Some(_)) => ("Approval", "wants to run"),
        (_, None) => ("Approval", "wants to go on"),
    };
    let is_question = pause.kind == PauseKind::Question;
    let origins = Origins::of(pause);
    let source = origins.as_ref().and_then(|it| it.source.as_ref());
    html! {
        article.card.pause id={ "pause-" (pause.id) "-" (view.id()) } tabindex="-1" data-item
            data-ending=(link("/run/pause", &[("id", &view.id()), ("pause", &pause.id)])) {
            header {
                @if is_in_inbox {
                    input.pick type="checkbox" id={ "pick-" (pause.id) "-" (view.id()) } form="many" name="pause"
                        value={ (pause.id) " " (view.id()) } aria-label="Select";
                }
                span.tag.(pause.kind.to_string()) { (kind) }
                h2 {
                    strong { (text(&pause.agent)) } " " (verb) " "
                    @if let Some(tool) = pause.tool.as_ref().filter(|_| pause.live || !is_question) { code { (text(tool)) } }
                }
                @if let Some(until) = pause.until { span.tag.paused.deadline { "Open until " (deadline(until)) } }
                (ago(open.raised_at))
            }
            @if is_in_inbox {
                p.muted { "In " a href=(run_link(view.id())) { (brief(&view.summary.objective, 140)) } }
            }
            @if let Some((number, item)) = item_of(view, pause) {
                p.item { strong { "Item " (number) } " " (brief(item, 200)) }
            }
            @if doubt.is_some() || pause.reason.is_some() || source.is_some() {
                .notice.paused {
                    @if let Some(doubt) = doubt { p { (explanation(doubt)) } }
                    @if let Some(reason) = &pause.reason { p.prose { (whole::lines(reason)) } }
                    @if let Some(source) = source { p { (OUTSIDE_TEXT) " " (source) "." } }
                }
            }
            @if let Some(said) = said.filter(|said| !said.is_empty() && pause.tool.is_some()) {
                blockquote { (brief(said, 400)) }
            }
            @if let Some(question) = &pause.question { .asked.prose { (whole::inline(question)) } }
            @if let Some(shown) = &pause.preview { p.caption { (PREVIEW) } (whole::preview(shown)) }
            @if let Some(args) = pause.args.as_ref().filter(|_| !is_question) { (arguments(args)) }
            @if let Some(origins) = &origins { (calls::origins(origins)) }
            @if let Some(result) = &pause.result {
                p.caption { "Under review" }
                (whole::block(result))
                (files(&link("/run/image", &[("id", &view.id()), ("pause", &pause.id)]), view.files_of(pause)))
            }
            @for call in &pause.earlier { (earlier_call(call)) }
            @if !steps.is_empty() {
                details.lead-up {
                    summary { "What led to it" }
                    ol.steps { @for step in steps { (transcript::step(view, step, Detail::Aside)) } }
                }
            }
            @if !is_over(pause) { (choices(view.id(), pause)) }
            @if let Some(advice) = &pause.advice { p.advice.muted.prose { (text(advice)) } }
        }
    }
}

/// The path of the item that a pause lies in, and its number from 1.
pub fn item_path(pause: &Pause) -> Option<(&str, usize)> {
    pause.path.outward().find_map(|path| {
        let index: usize = path.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()?;
        Some((path, index.saturating_add(1)))
    })
}

/// The item of a fan-out that a pause belongs to: its number from 1, and what its agent was given.
fn item_of<'a>(view: &'a RunView, pause: &Pause) -> Option<(usize, &'a str)> {
    let (path, number) = item_path(pause)?;
    let first = view.lane(path).and_then(|lane| view.steps().get(*lane.steps.first()?));
    let item = first.and_then(|step| {
        let StepKind::UserMessage(message) = &step.kind else { return None };
        let (_, item) = message.0.iter().find_map(|it| it.text.split_once("## Your item from "))?;
        item.split_once("\n\n")?.1.split("\n\n## Output of ").next()
    });
    Some((number, item.unwrap_or_default()))
}

fn explanation(doubt: Doubt) -> Markup {
    html! {
        @match doubt {
            Doubt::CutOff => "This call began and has no known end, so it may have taken effect. Check before you run it again.",
            Doubt::EarlierCall => "An earlier call of this tool has no known end, and may have taken effect. Check that this one does not repeat it.",
            Doubt::MadeBy(run) => { "Run " a href=(run_link(run)) { (text(run)) } " has already made this call." },
        }
    }
}
