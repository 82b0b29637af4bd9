//! Who decided what, and when.

use std::cmp::Reverse;

use korch::journal::state::{PauseState, Resolution};
use korch::{Decision, Error, Pause};
use maud::{Markup, html};

use super::Console;
use super::parts::{ago, brief, capitalized, run_link, text};
use super::pause::item_path;
use crate::pause::{by, decided, has_come, is_over};
use crate::report::moment;
use crate::ui::model::RunView;
use crate::ui::waiting::unless_deleted;

const RUNS: usize = 10;
/// A page of cards that are decided at once fits.
const DECISIONS: usize = 40;

/// What a pause is about and who waits, such as "`pay` of each, item 4".
pub fn subject_of(pause: &Pause) -> String {
    let what =
        pause.tool.as_ref().map_or(format!("The {}", pause.kind), |tool| format!("`{tool}`"));
    let item = item_path(pause).map(|(_, number)| format!(", item {number}")).unwrap_or_default();
    format!("{what} of {}{item}", pause.agent)
}

/// Why a pause takes no more decision, if it does not.
pub fn ending_of(view: &RunView, pause: &str) -> Option<String> {
    let PauseState { pause, resolution, .. } = view.state().pause(pause)?;
    let (expired, come) = ("The time to decide was up.", "Its result has come.");
    let words = match resolution {
        Some((Resolution::Decided(made), at)) => {
            let what = capitalized(decided(pause, &made.decision));
            format!("{what}{} at {}.", by(made.by.as_deref()), moment(*at))
        }
        Some((Resolution::Expired, _)) => expired.into(),
        Some((Resolution::Signalled, _)) => come.into(),
        Some((Resolution::Withdrawn, _)) => "Its step has stopped waiting.".into(),
        None if view.open_pauses().all(|open| open.pause.id != pause.id) => {
            format!("The run is {}.", view.summary.status)
        }
        None if is_over(pause) => expired.into(),
        None if has_come(view.state(), pause) => come.into(),
        None => return None,
    };
    Some(text(&words).into())
}

/// The latest decisions in the store, by any process.
pub async fn recent(console: &Console) -> Result<Markup, Error> {
    let mut rows = Vec::new();
    for run in console.runs.lately_decided(RUNS).await? {
        let Some(view) = unless_deleted(console.views.get(&run.run_id).await)? else { continue };
        let ended = view.state().resolved().iter().rev().filter_map(|id| view.state().pause(id));
        rows.extend(ended.filter_map(|it| row(&view, it)).take(DECISIONS));
    }
    rows.sort_by_key(|(at, _)| Reverse(*at));
    Ok(html! {
        @if !rows.is_empty() {
            section #decided .card {
                header { h2 { "Recent decisions" } }
                ol { @for (_, row) in rows.iter().take(DECISIONS) { (row) } }
            }
        }
    })
}

fn row(view: &RunView, PauseState { pause, resolution, .. }: &PauseState) -> Option<(u64, Markup)> {
    let Some((Resolution::Decided(made), at)) = resolution else { return None };
    // A fork has copies of its original's decisions.
    if *at < view.summary.created_at {
        return None;
    }
    let asked = pause.args.as_ref();
    let (tone, args, words) = match &made.decision {
        Decision::Reject(why) => ("failed", asked, why.as_str()),
        Decision::Answer(answer) => ("review", asked, answer.as_str()),
        Decision::ApproveWith(args) => ("done", Some(args), ""),
        _ => ("done", asked, ""),
    };
    let row = html! {
        li {
            p {
                span.tag.(tone) { (capitalized(decided(pause, &made.decision))) }
                (text(&by(made.by.as_deref()))) ": "
                @match &pause.tool { Some(tool) => code { (text(tool)) }, None => { "the " (pause.kind) } }
                " of " (text(&pause.agent))
                @if let Some((_, number)) = item_path(pause) { ", item " (number) "," }
                " in " a href=(run_link(view.id())) { (brief(&view.summary.objective, 60)) }
            }
            (ago(*at))
            @if let Some(args) = args { small { (brief(&args.to_string(), 160)) } }
            @if !words.is_empty() { small { (brief(words, 160)) } }
        }
    };
    Some((*at, row))
}
