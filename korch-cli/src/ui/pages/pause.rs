//! One pause, and the forms that decide it. What is to be approved is never cut short.

use korch::journal::StepKind;
use korch::journal::state::PauseState;
use korch::{Origins, Pause, PauseKind};
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::calls::{self, arguments, earlier_call};
use super::parts::{ago, brief, capitalized, files, form_problem, link, plain, run_link, text};
use super::transcript::{self, Detail};
use crate::output::visible_json;
use crate::pause::{
    Doubt, Effects, OUTSIDE_TEXT, PREVIEW, has_come, heading, is_over, takes_decision,
};
use crate::report::deadline;
use crate::ui::model::RunView;

/// Goes before the names of a question's fields, to keep them apart from the form's own.
pub const FIELD: &str = "field.";
const LEAD_UP: usize = 4;

/// The fields of a question that has a form.
pub fn fields_of(pause: &Pause) -> Option<&Map<String, Value>> {
    let schema = pause.schema.as_ref().filter(|_| pause.kind == PauseKind::Question)?;
    schema.as_value()["properties"].as_object()
}

pub fn card(view: &RunView, open: &PauseState, names_run: bool) -> Markup {
    let pause = &*open.pause;
    let has_come = has_come(view.state(), pause);
    if has_come || !takes_decision(pause) {
        return html! {
            section.notice.paused id={ "pause-" (pause.id) "-" (view.id()) } {
                p { (text(&capitalized(&heading(pause)))) @if has_come { ". That has come." } }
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
        article.card.pause id={ "pause-" (pause.id) "-" (view.id()) } tabindex="-1" data-item {
            header {
                span.tag.(pause.kind.to_string()) { (kind) }
                h2 {
                    strong { (text(&pause.agent)) } " " (verb) " "
                    @if let Some(tool) = pause.tool.as_ref().filter(|_| pause.live || !is_question) { code { (text(tool)) } }
                }
                (ago(open.raised_at))
            }
            @if names_run {
                p.muted { "In " a href=(run_link(view.id())) { (brief(&view.summary.objective, 140)) } }
            }
            @if doubt.is_some() || pause.reason.is_some() || source.is_some() {
                .notice.paused {
                    @if let Some(doubt) = doubt { p { (explanation(doubt)) } }
                    @if let Some(reason) = &pause.reason { p.prose { (text(reason)) } }
                    @if let Some(source) = source { p { (OUTSIDE_TEXT) " " (source) "." } }
                }
            }
            @if let Some(said) = said.filter(|said| !said.is_empty() && pause.tool.is_some()) {
                blockquote { (brief(said, 400)) }
            }
            @if let Some(question) = &pause.question { p.question.prose { (text(question)) } }
            @if let Some(shown) = &pause.preview { (preview(shown)) }
            @if let Some(args) = pause.args.as_ref().filter(|_| !is_question) { (arguments(args)) }
            @if let Some(origins) = &origins { (calls::origins(origins)) }
            @if let Some(result) = &pause.result {
                p.caption { "Under review" }
                pre.block { (text(result)) }
                (files(&link("/run/image", &[("id", &view.id()), ("pause", &pause.id)]), view.files_of(pause)))
            }
            @for call in &pause.earlier { (earlier_call(call)) }
            @if !steps.is_empty() {
                details.lead-up {
                    summary { "What led to it" }
                    ol.steps { @for step in steps { (transcript::step(view, step, Detail::Aside)) } }
                }
            }
            @if let Some(until) = pause.until { p.muted { "Open until " (deadline(until)) } }
            @if !is_over(pause) { (choices(view.id(), pause)) }
            @if let Some(advice) = &pause.advice { p.advice.muted.prose { (text(advice)) } }
        }
    }
}

fn preview(shown: &str) -> Markup {
    let is_diff = shown.starts_with("--- ");
    html! {
        p.caption { (PREVIEW) }
        pre.block.preview {
            @for line in shown.split_inclusive('\n') {
                @match line.chars().next().filter(|_| is_diff) {
                    Some('+') => ins { (text(line)) },
                    Some('-') => del { (text(line)) },
                    _ => (text(line)),
                }
            }
        }
    }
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

fn choices(run: &str, pause: &Pause) -> Markup {
    let address = link("/run/decide", &[("id", &run), ("pause", &pause.id)]);
    let form = |decision: &str, fields: Markup, label: &str, class: &str| {
        html! {
            form.(decision) method="post" action=(address) {
                input type="hidden" name="decision" value=(decision);
                (fields) (form_problem())
                button class=(class) { (label) }
            }
        }
    };
    let panel = |name: &str, form: Markup| {
        html! { details name=(address) { summary.button { (name) } (form) } }
    };
    let area = |label: &str, rows: usize, is_required: bool, filled: &str| {
        html! { label { (label) textarea name="text" rows=(rows) required[is_required] spellcheck="false" { (filled) } } }
    };
    let Effects { approve, always, reuse, .. } = Effects::of(pause);
    let approve = approve.filter(|_| pause.kind != PauseKind::Approval).unwrap_or("approve");
    let instead = match pause.kind {
        PauseKind::Review => "What to pass on in its place",
        _ => "The result that the agent gets. The call does not run now.",
    };
    html! {
        .choices {
            @if pause.kind == PauseKind::Question {
                (form("answer", questions(pause).unwrap_or_else(|| area("Your answer", 2, true, "")), "Answer", "primary"))
            } @else if pause.kind == PauseKind::Pending {
                (panel("Give its result", form("answer", area("The result that the agent gets", 3, true, ""), "Send result", "primary")))
            } @else {
                @if let Some(reuse) = reuse { (form("reuse", html! {}, &capitalized(reuse), "primary")) }
                (form("approve", html! {}, &capitalized(approve), if reuse.is_some() { "" } else { "primary" }))
                @if let Some(always) = always { (form("always", html! {}, &capitalized(always), "")) }
                @if let Some(args) = pause.args.as_ref().filter(|_| pause.takes_arguments()) {
                    @let json = format!("{args:#}");
                    @let fields = area("Arguments, as JSON", json.lines().count().clamp(3, 20), true, &visible_json(&json));
                    (panel("Edit arguments", form("edit", fields, "Approve with these", "primary")))
                }
                (panel("Answer instead", form("answer", area(instead, 3, true, ""), "Send answer", "primary")))
            }
            (panel("Reject", form("reject", area("Why? The agent reads this. It may be left empty.", 2, false, ""), "Reject", "danger")))
        }
    }
}

fn questions(pause: &Pause) -> Option<Markup> {
    let required = pause.schema.as_ref()?.as_value()["required"].as_array();
    let flags = [true, false].map(Value::from).to_vec();
    Some(html! {
        @for (name, field) in fields_of(pause)? {
            @let is_required = required.is_some_and(|names| names.iter().any(|it| it == name));
            @let default = field.get("default").map(plain).unwrap_or_default();
            @let options = field["enum"].as_array().or((field["type"] == "boolean").then_some(&flags));
            label {
                (text(field["title"].as_str().unwrap_or(name)))
                @if let Some(help) = field["description"].as_str() { small { (text(help)) } }
                @if let Some(options) = options {
                    select name={ (FIELD) (name) } required[is_required] {
                        option value="" {}
                        @for option in options.iter().map(plain) {
                            option value=(option) selected[option == default] { (text(&option)) }
                        }
                    }
                } @else {
                    input name={ (FIELD) (name) } required[is_required] value=(text(&default)) autocomplete="off";
                }
            }
        }
    })
}
