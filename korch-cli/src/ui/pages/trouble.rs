//! The card of a run that needs a person, though it asks nothing.

use korch::Status;
use korch::journal::state::PauseState;
use korch::store::RunSummary;
use maud::{Markup, html};

use super::parts::{action, ago, badge, brief, counted, form_problem, link, run_link, text};
use super::{Problem, calls, decisions, whole};
use crate::swarm::Source;
use crate::ui::drives::Pending;
use crate::ui::model::RunView;
use crate::ui::waiting::Trouble;

const MAX_CALLS: usize = 5;

pub fn card(
    view: &RunView,
    run: &RunSummary,
    trouble: Trouble,
    pending: Option<Pending>,
) -> Markup {
    let (tone, kind, words) = match trouble {
        Trouble::Failed => ("failed", "Failed", "has failed"),
        Trouble::CutOff => ("interrupted", "Cut off", "was cut off"),
        Trouble::Stuck => ("paused", "Stuck", "could not go on"),
        Trouble::InDoubt => ("in_doubt", "In doubt", "has calls with no known end"),
    };
    let error = view.state().stop().and_then(|stop| stop.error.as_ref());
    let doubts = view.state().unasked_doubts(false);
    let (source, can_go_on) = (Source::of(run), trouble != Trouble::InDoubt);
    let obstacle = match pending {
        Some(Pending::Failed(problem)) => Some(problem),
        _ => source.as_ref().filter(|_| can_go_on).and_then(|it| check(view, it).err()),
    };
    let to = |path: &str| link(path, &[("id", &run.run_id)]);
    html! {
        article.card.trouble id={ "trouble-" (run.run_id) } tabindex="-1" data-item data-settles {
            header {
                span.tag.(tone) { (kind) }
                h2 { a href=(run_link(&run.run_id)) { (brief(&run.objective, 100)) } " " (words) }
                @if !can_go_on { (badge(run.status)) }
                (ago(run.updated_at))
            }
            @if let Some(error) = error.filter(|_| trouble == Trouble::Failed) { (whole::block(&error.message)) }
            @if trouble == Trouble::Stuck { p { (last_wait(view)) " No process has taken it since." } }
            @if let Some(problem) = obstacle {
                p.caption { "What keeps it from going on" }
                (whole::block(&problem.message))
            }
            @if !doubts.is_empty() {
                p { strong { (counted(doubts.len(), "call")) " in doubt." } " Check what has taken effect." }
                @for call in doubts.iter().take(MAX_CALLS) { .earlier { (calls::call("", call)) } }
                @if doubts.len() > MAX_CALLS { p.muted { code { "korch show " (text(&run.run_id)) } " lists them all." } }
            }
            @if can_go_on && source.is_none() { p.muted { "Only the program that started it can resume it." } }
            .choices {
                @if can_go_on && source.is_some() { (action(&to("/run/resume"), "Resume", "primary", None)) }
                (dismissal([run], "Dismiss", None))
                @if can_go_on {
                    (action(&to("/run/cancel"), "Cancel run", "danger", Some("End this run for good? It cannot be resumed.")))
                }
            }
        }
    }
}

/// What a stuck run had waited for, and what came of that.
fn last_wait(view: &RunView) -> String {
    let ended = |it: &PauseState| {
        let ending = decisions::ending_of(view, &it.pause.id)?;
        Some(format!("{}: {ending}", text(&decisions::subject_of(&it.pause))))
    };
    match view.summary.status {
        Status::Queued => "The turns before this message have ended.".into(),
        _ => view.state().pauses().rev().find_map(ended).unwrap_or("Its wait is over.".into()),
    }
}

/// What can be told of a resume without starting a server.
fn check(view: &RunView, source: &Source) -> Result<(), Problem> {
    Ok(view.state().check_resumable(&source.load()?.check()?)?)
}

/// Names each run as it is shown, so that a later failure is not dismissed unseen.
pub fn dismissal<'a>(
    runs: impl IntoIterator<Item = &'a RunSummary>,
    label: &str,
    confirm: Option<&str>,
) -> Markup {
    html! {
        form.dismiss method="post" action="/inbox/dismiss" data-confirm=[confirm] {
            @for run in runs { input type="hidden" name="run" value={ (run.updated_at) " " (run.run_id) }; }
            (form_problem())
            button { (label) }
        }
    }
}
