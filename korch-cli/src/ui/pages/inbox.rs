//! All that needs a person, and what has been decided lately.

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{Icon, Window, counted, empty, form_problem, link};
use super::{Console, Page, Problem, Section, Shared, decisions, frame, pause, trouble};
use crate::ui::waiting::{Waiting, unless_deleted};

/// How many pauses, and how many runs, are put in order and paged. The rest come up as these go.
const HORIZON: usize = 200;
const PAUSES: usize = 40;
const RUNS: usize = 10;

/// The first position in each list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Position {
    from: usize,
    runs: usize,
}

pub async fn inbox(State(console): Shared, Query(at): Query<Position>) -> Page {
    frame(&console, Section::Inbox, "Inbox", content(&console, &at).await).await
}

async fn content(console: &Console, at: &Position) -> Result<Markup, Problem> {
    let waiting = Waiting::find(console, HORIZON).await?;
    let pauses = Window::new(at.from, PAUSES, waiting.pauses.len());
    let mut cards = Vec::new();
    for (run, pause) in &waiting.pauses[pauses.range.clone()] {
        let Some(view) = unless_deleted(console.views.get(run).await)? else { continue };
        cards.extend(view.open_pause(&pause.id).map(|it| pause::card(&view, it, true)));
    }
    let runs = Window::new(at.runs, RUNS, waiting.runs.len());
    let shown = &waiting.runs[runs.range.clone()];
    let mut troubles = Vec::new();
    for (run, kind) in shown {
        let Some(view) = unless_deleted(console.views.get(&run.run_id).await)? else { continue };
        troubles.push(trouble::card(&view, run, *kind, console.drives.pending(run)));
    }
    let page = |from: usize, runs: usize| link("/", &[("from", &from), ("runs", &runs)]);
    let tally = |count: usize, thing: &str| {
        html! { @if count == HORIZON { "at least " } (counted(count, thing)) }
    };
    Ok(html! {
        header #head { div {
            h1 { "Inbox" }
            @if waiting.count() > 0 {
                p {
                    "Waiting for you: "
                    @if !waiting.pauses.is_empty() {
                        (tally(waiting.pauses.len(), "decision"))
                        @if !troubles.is_empty() { " and " }
                    }
                    @if !troubles.is_empty() { a href="#troubles" { (tally(waiting.runs.len(), "run")) } }
                    "."
                }
            }
        } }
        (many())
        template #ended-card {
            article.card.pause.gone tabindex="-1" data-item {
                header { h2 { "You were writing to a pause of run " a {} } }
                .choices { form.answer { label { "Your text" textarea name="text" rows="3" {} } } }
            }
        }
        #pauses .stack { @for card in &cards { (card) } }
        (pauses.pager(|from| page(from, at.runs) + "#head"))
        @if !troubles.is_empty() {
            section #troubles .stack {
                header data-settles {
                    h2 { "Runs that need a look" }
                    @if shown.len() > 1 {
                        (trouble::dismissal(shown.iter().map(|(run, _)| run), &format!("Dismiss these {}", shown.len()),
                            Some("Take these runs out of the inbox? They stay in the list of runs.")))
                    }
                }
                @for card in &troubles { (card) }
                (runs.pager(|runs| page(at.from, runs) + "#troubles"))
            }
        }
        @if waiting.count() == 0 {
            (empty(Icon::Check, "Nothing waits for you", html! {
                p { "Approvals, reviews, questions and runs that go wrong show up here at once." }
                a.button href="/runs" { "See the runs" }
            }))
        }
        (decisions::recent(console).await?)
    })
}

/// Decides the cards that are selected. The script counts them.
fn many() -> Markup {
    html! {
        form #many method="post" action="/inbox/decide" data-keep data-settles {
            label.box { input #pick-all type="checkbox" data-no-draft; span #picked { "Select all" } }
            input name="text" placeholder="Why, if you reject them" aria-label="Why, if you reject them" autocomplete="off";
            button.danger name="decision" value="reject" { "Reject" }
            button.primary name="decision" value="approve" { "Approve" }
            (form_problem())
        }
    }
}
