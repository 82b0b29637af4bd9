//! A run's timers and signals, and the form that sends a signal.

use axum::extract::{Query, State};
use korch::journal::state::{PauseState, Resolution};
use korch::{Pause, PauseKind, Status};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::parts::{ago, brief, form_problem, link, number, text};
use super::{Problem, Shared};
use crate::pause::{has_come, is_over};
use crate::report::deadline;
use crate::swarm::{self, Source};
use crate::ui::fields::Fields;
use crate::ui::model::RunView;
use crate::ui::reply::Done;

const MAX_SHOWN: usize = 10;

pub fn is_wait(pause: &Pause) -> bool {
    matches!(pause.kind, PauseKind::Timer | PauseKind::Signal)
}

fn takes_signal(view: &RunView, pause: &Pause) -> bool {
    let run = &view.summary;
    let is_open = !run.is_final() && !is_over(pause) && !has_come(view.state(), pause);
    pause.kind == PauseKind::Signal && is_open && !run.is_rehearsal
}

/// Those that are open, and then the latest that have ended.
pub fn section(view: &RunView) -> Markup {
    let mut waits = Vec::from_iter(view.state().pauses().rev().filter(|it| is_wait(&it.pause)));
    waits.sort_by_key(|it| it.resolution.is_some());
    html! {
        @if !waits.is_empty() {
            section #waits .card {
                header {
                    h2 { "Timers and signals" }
                    @if waits.len() > MAX_SHOWN { small { (MAX_SHOWN) " of " (number(waits.len())) } }
                }
                @for it in waits.iter().take(MAX_SHOWN) { (wait(view, it)) }
            }
        }
    }
}

fn wait(view: &RunView, wait: &PauseState) -> Markup {
    let pause = &*wait.pause;
    let name = pause.signal.as_deref();
    let came = name.and_then(|name| view.state().signal(name, pause.signal_number));
    let (tone, state) = match wait.resolution.as_ref().map(|(how, _)| how) {
        Some(Resolution::Signalled) => ("done", "Received"),
        Some(Resolution::Expired) if name.is_none() => ("done", "Over"),
        Some(Resolution::Expired) => ("failed", "Timed out"),
        Some(_) => ("", "Given up"),
        None if view.summary.is_final() => ("", "Given up"),
        None if came.is_some() => ("running", "Has come"),
        None if is_over(pause) => ("running", "Due"),
        None => ("waiting", "Waiting"),
    };
    html! {
        .wait.body id={ "wait-" (pause.id) } tabindex="-1" data-item {
            p {
                span.tag.(tone) { (state) } " " strong { (text(&pause.agent)) }
                @match name { Some(name) => { " · signal " code { (text(name)) } }, None => " · timer" }
                @match (&wait.resolution, pause.until) {
                    (Some((_, at)), _) => span.muted { " · " (ago(*at)) },
                    (None, Some(until)) => { " until " (deadline(until)) },
                    (None, None) => {},
                }
            }
            @if let Some(signal) = came.filter(|it| tone != "failed" && !it.value.is_null()) {
                pre.block { (brief(&signal.value.to_string(), 600)) }
            }
            @if wait.resolution.is_none() && takes_signal(view, pause) { (form(view.id(), pause)) }
        }
    }
}

fn form(run: &str, pause: &Pause) -> Markup {
    html! {
        form.signal id={ "signal-" (pause.id) } method="post" action=(link("/run/signal", &[("id", &run), ("pause", &pause.id)])) {
            textarea name="value" rows="1" aria-label="What the agent reads" placeholder="What the agent reads (may be empty)" spellcheck="false" {}
            select name="as" aria-label="Send it as" { option value="text" { "Text" } option value="json" { "JSON" } }
            button.primary { "Send signal" }
            (form_problem())
        }
    }
}

#[derive(Deserialize)]
pub struct Wait {
    id: String,
    pause: String,
}

pub async fn send_signal(
    State(console): Shared,
    Query(at): Query<Wait>,
    form: Fields,
) -> Result<Done, Problem> {
    let value = match (form.get("value"), form.get("as")) {
        ("", _) => Value::Null,
        (typed, "json") => korch::parse_json(typed)
            .map_err(|why| Problem::new(format_args!("the value is not JSON: {why}")))?,
        (typed, _) => typed.into(),
    };
    // The view is held until the signal is stored: a second one would be kept for a later wait.
    let view = console.views.get(&at.id).await?;
    let pause = view.open_pause(&at.pause).filter(|it| takes_signal(&view, &it.pause));
    let name = pause.and_then(|it| it.pause.signal.as_ref());
    let name = name.ok_or_else(|| Problem::new("This wait has ended, so nothing was sent."))?;
    let run = &view.summary;
    swarm::runs_for(&console.runs, run).signal(&at.id, name, value).await?;
    if let Some(source) = Source::of(run).filter(|_| run.status != Status::Failed) {
        console.drives.resume(run.run_id.clone(), source, None);
    }
    Ok(Done::new(format_args!("Sent the signal {name}")))
}
