//! The list of runs.

use std::path::Path;

use axum::extract::{Query, State};
use korch::Status;
use korch::store::{RunQuery, RunSummary};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    Icon, ago, badge, brief, cost, empty, file_name, form_problem, link, number, run_link, text,
};
use super::{Console, Page, Problem, Section, Shared, frame};
use crate::swarm::{self, FILE_LABEL};

const PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    status: String,
    before: String,
}

pub async fn runs(State(console): Shared, Query(filter): Query<Filter>) -> Page {
    frame(&console, Section::Runs, "Runs", content(&console, &filter).await).await
}

async fn content(console: &Console, filter: &Filter) -> Result<Markup, Problem> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut query = RunQuery::default().limit(PAGE + 1);
    (query.search, query.before) = (given(filter.q.trim()), given(&filter.before));
    query.status = given(&filter.status).map(|status| status.parse()).transpose()?;
    let mut runs = console.runs.list(&query).await?;
    let has_more = runs.len() > PAGE;
    runs.truncate(PAGE);
    let to = |status: &str, before: &str| {
        link("/runs", &[("q", &filter.q), ("status", &status), ("before", &before)])
    };
    let is_whole = query == RunQuery::default().limit(PAGE + 1);
    Ok(html! {
        header #head {
            div { h1 { "Runs" } p { "Every run in the store, whichever process drives it." } }
            button.primary type="button" data-opens="new-run" data-key="n" { "New run" }
        }
        @if !(runs.is_empty() && is_whole) {
            #filters {
                form #search method="get" action="/runs" role="search" {
                    (Icon::Search)
                    input type="search" name="q" value=(filter.q) placeholder="Search objectives and ids" aria-label="Search" autocomplete="off" data-key="/";
                    input type="hidden" name="status" value=(filter.status);
                }
                .tabs {
                    @for status in [""].into_iter().chain(Status::ALL.map(Status::as_str)) {
                        a href=(to(status, "")) aria-current=[(status == filter.status).then_some("true")] {
                            (if status.is_empty() { "all" } else { status })
                        }
                    }
                }
            }
        }
        @if !runs.is_empty() {
            #runs .card.rows {
                .row.heading aria-hidden="true" {
                    span { "Objective" } span { "Status" } span.figure { "Tokens" } span.figure { "Cost" } span.when { "Started" }
                }
                @for run in &runs { (row(run)) }
            }
        } @else if is_whole {
            (empty(Icon::Runs, "No runs yet", html! {
                p { "Start one here, or with " code { "korch run FILE" } " in a terminal. It shows up as it begins." }
            }))
        } @else {
            (empty(Icon::Search, "No run matches", html! { p { "Try other words, or another status." } }))
        }
        @if has_more || query.before.is_some() {
            #pager .pager {
                a.button href=[query.before.as_ref().map(|_| to(&filter.status, ""))] { "Newest" }
                a.button href=[runs.last().filter(|_| has_more).map(|last| to(&filter.status, &last.run_id))] { "Older" }
            }
        }
        (new_run(&console.file))
    })
}

fn row(run: &RunSummary) -> Markup {
    let (file, tokens) = (run.labels.get(FILE_LABEL), run.usage.total_tokens());
    html! {
        a.row id={ "run-" (run.run_id) } href=(run_link(&run.run_id)) data-item {
            span.what {
                span { (brief(&run.objective, 160)) }
                small { (text(&run.run_id)) @if let Some(file) = file { " · " (text(&file_name(file.as_ref()))) } }
            }
            span { (badge(run.status)) }
            span.figure { @if tokens > 0 { (number(tokens)) } @else { "–" } }
            span.figure { (cost(run.usage)) }
            span.when { (ago(run.created_at)) }
        }
    }
}

fn new_run(path: &Path) -> Markup {
    let file = swarm::read(path);
    html! {
        dialog #new-run aria-labelledby="new-run-title" {
            form method="post" action="/runs" {
                h2 #new-run-title { "New run" }
                @match &file {
                    Ok(file) => label #new-objective {
                        "Objective" small { "For the agents of " code { (text(&file_name(path))) } }
                        textarea name="objective" rows="5" required { (file.objective.as_deref().unwrap_or_default()) }
                    },
                    Err(why) => {
                        pre.notice.failed { (text(&why.to_string())) }
                        p.muted { code { "korch init" } " writes a swarm file, and " code { "korch ui --file FILE" } " takes another." }
                    }
                }
                (form_problem())
                .buttons.end {
                    button type="button" data-closes { "Close" }
                    @if file.is_ok() { button.primary { "Start" } }
                }
            }
        }
    }
}
