//! One turn: the message, what came of it, and the ways on.

use std::collections::HashSet;

use korch::journal::state::StepState;
use korch::journal::{MessagePart, Purpose, StepKind};
use korch::{Message, Status};
use maud::{Markup, html};

use super::said;
use crate::ui::drives::Pending;
use crate::ui::live::Live;
use crate::ui::model::RunView;
use crate::ui::pages::parts::{action, ago, cost, form_problem, link, run_link, text};
use crate::ui::pages::{calls, pause};

/// Of a turn's replies and messages. Its run's page has all.
const MAX_SHOWN: usize = 40;
const MAX_PAUSES: usize = 5;
const MAX_WARNINGS: usize = 3;
const MAX_EDITED_BYTES: usize = 64 << 10;
const NOT_UNDONE: &str =
    "What tools have done is not undone, and the same side effect asks before it is repeated.";

pub struct Place<'a> {
    pub thread: &'a str,
    pub is_last: bool,
    pub can_send: bool,
    pub pending: Option<Pending>,
}

pub fn draw(view: &RunView, place: &Place, live: &Live) -> Markup {
    let (id, status) = (view.id(), view.summary.status);
    let is_import = !view.state().imported().is_empty();
    if !view.summary.is_final() {
        live.follow(id);
    }
    let mut pauses = view.open_pauses();
    html! {
        section.turn id={ "turn-" (id) } {
            @if is_import {
                (imported(view))
            } @else {
                (said::message(view, &view.origin().objective))
                (course(view, live))
            }
            @for open in pauses.by_ref().take(MAX_PAUSES) { (pause::card(view, open, false)) }
            @if pauses.next().is_some() { p.muted { "More wait behind these, and in the " a href="/" { "inbox" } "." } }
            @for warning in view.warnings().iter().take(MAX_WARNINGS).filter(|_| place.is_last) {
                p.warning { (text(warning)) }
            }
            (standing(view, place))
            footer id={ "about-" (id) } {
                (ago(view.summary.created_at))
                @if view.summary.usage.cost_usd > 0.0 { small { (cost(view.summary.usage)) } }
                a.run href=(run_link(id)) { "Run" }
                @if place.can_send && !is_import && status.has_ended() { (retries(view, place)) }
            }
        }
    }
}

/// The replies and the steering messages. Those of items and delegates are on the run's page.
fn course(view: &RunView, live: &Live) -> Markup {
    let state = view.state();
    let mut heard = HashSet::new();
    let mut shown = Vec::new();
    for step in view.steps().iter().filter(|step| state.is_lasting(&step.path)) {
        match (&step.kind, state.step(&step.key())) {
            (StepKind::Replied(_), _) => shown.push((step, None)),
            (_, Some(StepState::UserMessage(parts))) => {
                if let [MessagePart::Steering(id)] = &parts[..]
                    && heard.insert(id)
                {
                    shown.push((step, state.steer(id)));
                }
            }
            _ => {}
        }
    }
    let hidden = shown.len().saturating_sub(MAX_SHOWN);
    let (mut speaker, mut last_text, mut parts) = (None, "", Vec::new());
    for (step, steer) in &shown[hidden..] {
        if let Some(steer) = steer {
            speaker = None;
            parts.push(said::message(view, &steer.content));
        } else if let StepKind::Replied(reply) = &step.kind {
            let is_withheld =
                matches!(state.step(&step.key()), Some(StepState::Model(it)) if it.is_withheld());
            last_text = if is_withheld { "" } else { &reply.text };
            let is_new = speaker.replace(&step.agent) != Some(&step.agent);
            parts.push(said::reply(view, step, reply, last_text, is_new));
        }
    }
    let answers = view.answer();
    let is_said = |output: &serde_json::Value| match output.as_str() {
        Some(answer) => answer.trim() == last_text.trim(),
        None => korch::parse_json(last_text).is_ok_and(|said| said == *output),
    };
    let is_said = matches!(answers[..], [(_, only)] if is_said(only));
    html! {
        @if hidden > 0 { a.more href=(run_link(view.id())) { (hidden) " earlier replies are on the run's page" } }
        @for part in parts { (part) }
        @if view.summary.status == Status::Running { (said::coming(view, speaker.cloned(), live)) }
        @for (agent, output) in answers.iter().take(MAX_SHOWN).filter(|_| !is_said) {
            .reply { p.speaker { (text(agent)) small { "answer" } } (said::words(&crate::report::text_of(output))) }
        }
        @if answers.len() > MAX_SHOWN { a.more href=(run_link(view.id())) { "The run's page has the rest" } }
    }
}

fn imported(view: &RunView) -> Markup {
    let messages = view.state().imported();
    let hidden = messages.len().saturating_sub(MAX_SHOWN);
    html! {
        p.muted { "Imported from elsewhere" @if hidden > 0 { ", after " (hidden) " earlier messages" } }
        @for message in &messages[hidden..] {
            @match message {
                Message::User(content) => (said::message(view, content)),
                Message::Assistant(reply) => .reply { (said::words(&reply.text)) },
                _ => {}
            }
        }
    }
}

/// How the turn stands, unless it simply has its answer.
fn standing(view: &RunView, place: &Place) -> Markup {
    let run = &view.summary;
    let error = view.state().stop().and_then(|stop| stop.error.as_ref());
    let purpose = view.origin().thread.as_ref().map(|it| &it.purpose);
    let can_resume = place.can_send && !run.is_final();
    let way_on = |what: &str, why: Option<&str>| {
        html! {
            .notice.failed.standing id={ "standing-" (view.id()) } {
                div {
                    strong { (what) }
                    @if let Some(why) = why { pre { (text(why)) } }
                }
                @if can_resume { (action(&link("/run/resume", &[("id", &view.id())]), "Resume", "primary", None)) }
            }
        }
    };
    html! {
        @if !view.in_doubt.is_empty() && run.status.has_ended() {
            @if place.is_last {
                (calls::in_doubt(view))
            } @else {
                p.warning { "A call of this turn began and has no known end. Its run's page has it." }
            }
        }
        @match (&place.pending, run.status) {
            (Some(Pending::Starting), _) => p.working { "Starting its servers" },
            (Some(Pending::Failed(problem)), _) => (way_on("The turn could not go on", Some(&problem.message))),
            (_, Status::Failed) => (way_on("The turn failed", error.map(|it| &*it.message))),
            (_, Status::Interrupted) => (way_on("The turn was cut off", None)),
            (_, Status::Running) => p.working role="status" { "Working" },
            (_, Status::Cancelled) => p.state { "Stopped. The chat keeps what was said and done." },
            (_, Status::Queued) if matches!(purpose, Some(Purpose::Steer(_))) => p.state.own { "Steering: the agent reads this before its next reply" },
            (_, Status::Queued) => p.state.own { "Queued" },
            (_, Status::Paused) if can_resume && view.open_pauses().next().is_none() => .standing {
                p.state { "Its wait is over." }
                (action(&link("/run/resume", &[("id", &view.id())]), "Resume", "quiet", None))
            },
            _ => {}
        }
    }
}

fn retries(view: &RunView, place: &Place) -> Markup {
    let id = view.id();
    let address = link("/chat/retry", &[("id", &place.thread), ("turn", &id)]);
    let dropped = if place.is_last { "This turn" } else { "This turn and all after it" };
    let effect = format!("{dropped} will be taken out of the chat. {NOT_UNDONE}");
    let message = crate::rewind::message_of(view.state()).text;
    html! {
        form.regenerate id={ "regenerate-" (id) } method="post" action=(address) data-confirm={ "Send this message again? " (effect) } {
            button.quiet { "Regenerate" }
        }
        @if message.len() <= MAX_EDITED_BYTES {
            details.rewrite id={ "rewrite-" (id) } {
                summary { "Edit" }
                form id={ "edit-" (id) } method="post" action=(address) {
                    textarea name="text" rows="3" aria-label="The message" { (message) }
                    p.muted { (effect) }
                    (form_problem())
                    button.primary { "Send instead" }
                }
            }
        }
    }
}
