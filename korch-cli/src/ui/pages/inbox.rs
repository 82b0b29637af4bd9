//! The undecided pauses of all runs.

use axum::extract::{Query, State};
use korch::ErrorCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{Icon, action, brief, empty, link, run_link};
use super::{Console, Page, Problem, Section, Shared, frame, pause};

const PAGE: usize = 20;

#[derive(Deserialize)]
pub struct Position {
    #[serde(default)]
    from: usize,
}

pub async fn inbox(State(console): Shared, Query(at): Query<Position>) -> Page {
    frame(&console, Section::Inbox, "Inbox", content(&console, at.from).await).await
}

async fn content(console: &Console, from: usize) -> Result<Markup, Problem> {
    let pauses = console.runs.open_pauses(from.saturating_add(PAGE + 1)).await?;
    let from = if from < pauses.len() { from } else { pauses.len().saturating_sub(PAGE) };
    let mut cards = Vec::new();
    for (run, pause) in pauses.iter().skip(from).take(PAGE).filter(|(_, it)| it.needs_person()) {
        match console.views.get(run).await {
            Ok(view) => {
                cards.extend(view.open_pause(&pause.id).map(|it| pause::card(&view, it, true)))
            }
            Err(error) if error.code == ErrorCode::RunNotFound => {}
            Err(error) => return Err(error.into()),
        }
    }
    let (has_before, has_after) = (from > 0, pauses.len() > from + PAGE);
    let page = |from: usize| link("/", &[("from", &from)]);
    let stuck = console.drives.stuck().await;
    Ok(html! {
        header #head { div { h1 { "Inbox" } p { "What waits for a decision, oldest first." } } }
        @for (run, problem) in stuck {
            section.notice.failed id={ "stuck-" (run.run_id) } {
                div {
                    strong { a href=(run_link(&run.run_id)) { (brief(&run.objective, 80)) } " could not go on" }
                    pre { (problem.message) }
                }
                (action(&link("/run/resume", &[("id", &run.run_id)]), "Try again", "", None))
            }
        }
        #pauses .stack { @for card in &cards { (card) } }
        @if cards.is_empty() {
            (empty(Icon::Check, "Nothing waits for you", html! {
                p { "When an agent needs an approval, a review or an answer, it shows up here at once." }
                a.button href="/runs" { "See the runs" }
            }))
        }
        @if has_before || has_after {
            #pager .pager {
                a.button href=[has_before.then(|| page(from.saturating_sub(PAGE)))] { "Older" }
                a.button href=[has_after.then(|| page(from + PAGE))] { "Newer" }
            }
        }
    })
}
