//! The list of runs.

use axum::extract::{Query, State};
use korch::Status;
use korch::evals::labels::{EVAL, NAME as EVAL_NAME};
use korch::store::{RunQuery, RunSummary};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    Icon, ago, badge, brief, cost, counted, empty, file_name, link, number, run_link, text,
};
use super::{Console, Page, Problem, Section, Shared, frame, new_run};
use crate::labels::{RESERVED, wanted_label};
use crate::swarm::FILE_LABEL;

const PAGE: usize = 50;
/// How many runs a page reads, when most of them are folded into their evals' rows.
const MAX_READ: usize = 2000;
const LATER_READS: usize = 250;

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Filter {
    q: String,
    /// `NAME=VALUE`
    label: String,
    thread: String,
    status: String,
    before: String,
}

impl Filter {
    fn query(&self) -> Result<RunQuery, Problem> {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let mut query = RunQuery::default();
        (query.search, query.before) = (given(self.q.trim()), given(&self.before));
        query.thread = given(self.thread.trim());
        query.status = given(&self.status).map(|status| status.parse()).transpose()?;
        if let Some(label) = given(self.label.trim()) {
            let unfinished = |_| Problem::new("A label is NAME=VALUE, such as user=ann.");
            query.labels.extend([wanted_label(&label).map_err(unfinished)?]);
        }
        Ok(query)
    }

    fn link(&self, status: &str, before: &str) -> String {
        let Self { q, label, thread, .. } = self;
        link(
            "/runs",
            &[
                ("q", q),
                ("label", label),
                ("thread", thread),
                ("status", &status),
                ("before", &before),
            ],
        )
    }
}

struct Row {
    run: RunSummary,
    /// If the row stands for an eval: its id, and how many of its runs the page has met.
    eval: Option<(String, usize)>,
}

#[derive(Default)]
struct Listing {
    rows: Vec<Row>,
    /// The last run that was read, if there are older ones.
    older_than: Option<String>,
}

/// An eval takes one row, unless the query asks for evals' runs by one of their labels.
async fn list(console: &Console, query: RunQuery) -> Result<Listing, Problem> {
    let folds = !query.labels.keys().any(|name| name.starts_with(EVAL));
    let (mut query, mut rows, mut read) = (query.limit(PAGE + 1), Vec::<Row>::new(), 0);
    loop {
        let runs = console.runs.list(&query).await?;
        let is_last = runs.len() < query.limit;
        for run in runs {
            let eval = run.labels.get(EVAL).filter(|_| folds).cloned();
            let is_full = rows.len() == PAGE;
            let mut evals = rows.iter_mut().filter_map(|row| row.eval.as_mut());
            let known = evals.find(|(id, _)| Some(id) == eval.as_ref());
            if read == MAX_READ || (is_full && known.is_none()) {
                return Ok(Listing { rows, older_than: query.before });
            }
            (query.before, read) = (Some(run.run_id.to_string()), read + 1);
            match known {
                Some((_, count)) => *count += 1,
                None => rows.push(Row { run, eval: eval.map(|id| (id, 1)) }),
            }
        }
        if is_last {
            return Ok(Listing { rows, older_than: None });
        }
        query.limit = LATER_READS;
    }
}

pub async fn runs(State(console): Shared, Query(filter): Query<Filter>) -> Page {
    frame(&console, Section::Runs, "Runs", content(&console, &filter).await).await
}

async fn content(console: &Console, filter: &Filter) -> Result<Markup, Problem> {
    // A filter that is half typed must not take the page away.
    let (Listing { rows, older_than }, slip) = match filter.query() {
        Ok(query) => (list(console, query).await?, None),
        Err(slip) => (Listing::default(), Some(slip.message)),
    };
    let is_new_store = rows.is_empty() && *filter == Filter::default();
    let start = console.starts.latest();
    Ok(html! {
        header #head {
            div { h1 { "Runs" } p { "Every run in the store, from any process." } }
            button.primary type="button" data-opens="new-run" data-key="n" { "New run" }
        }
        @if let Some(start) = &start { (new_run::notice(start)) }
        @if !is_new_store { (filters(filter)) }
        @if !rows.is_empty() {
            #runs .card.rows {
                .row.heading aria-hidden="true" {
                    span { "Objective" } span { "Status" } span.figure { "Tokens" } span.figure { "Cost" } span.when { "Started" }
                }
                @for row in &rows {
                    @match &row.eval {
                        Some((eval, count)) => (eval_row(&row.run, eval, *count, filter)),
                        None => (run_row(&row.run)),
                    }
                }
            }
        } @else if is_new_store {
            (empty(Icon::Runs, "No runs yet", html! {
                p { "Start one here, or with " code { "korch run FILE" } " in a terminal. It shows up as it begins." }
            }))
        } @else {
            (empty(Icon::Search, "No run matches", html! {
                p { (slip.as_deref().unwrap_or("Try other words, or fewer filters.")) }
                a.button href="/runs" { "Show all runs" }
            }))
        }
        @if older_than.is_some() || !filter.before.is_empty() {
            #pager .pager {
                a.button href=[(!filter.before.is_empty()).then(|| filter.link(&filter.status, ""))] { "Newest" }
                a.button href=[older_than.map(|last| filter.link(&filter.status, &last))] { "Older" }
            }
        }
        (new_run::dialog(&console.file, start.as_ref()))
    })
}

fn filters(filter: &Filter) -> Markup {
    html! {
        form #filters method="get" action="/runs" role="search" autocomplete="off" spellcheck="false" {
            #search {
                (Icon::Search)
                input type="search" name="q" value=(filter.q) placeholder="Search objectives and ids" aria-label="Search" data-key="/";
            }
            input type="search" name="label" value=(filter.label) placeholder="Label: user=ann" aria-label="Label, as NAME=VALUE";
            input type="search" name="thread" value=(filter.thread) placeholder="Thread" aria-label="Thread";
            input type="hidden" name="status" value=(filter.status);
            .tabs {
                @for status in [""].into_iter().chain(Status::ALL.map(Status::as_str)) {
                    a href=(filter.link(status, "")) aria-current=[(status == filter.status).then_some("true")] {
                        (if status.is_empty() { "all" } else { status })
                    }
                }
            }
        }
    }
}

fn run_row(run: &RunSummary) -> Markup {
    let (file, tokens) = (run.labels.get(FILE_LABEL), run.usage.total_tokens());
    let labels =
        run.labels.iter().filter(|(name, it)| !it.is_empty() && !RESERVED.contains(&name.as_str()));
    html! {
        a.row id={ "run-" (run.run_id) } href=(run_link(&run.run_id)) data-item {
            span.what {
                span { (brief(&run.objective, 160)) }
                small {
                    (text(&run.run_id))
                    @if let Some(file) = file { " · " (text(&file_name(file.as_ref()))) }
                    @if let Some(thread) = &run.thread { " · thread " (brief(thread, 60)) }
                    @for (name, value) in labels { " · " (brief(&format!("{name}={value}"), 60)) }
                }
            }
            span { (badge(run.status)) }
            span.figure { @if tokens > 0 { (number(tokens)) } @else { "–" } }
            span.figure { (cost(run.usage)) }
            span.when { (ago(run.created_at)) }
        }
    }
}

fn eval_row(newest: &RunSummary, eval: &str, count: usize, filter: &Filter) -> Markup {
    let its_runs = Filter { label: format!("{EVAL}={eval}"), ..filter.clone() };
    html! {
        a.row id={ "eval-" (eval) } href=(its_runs.link(&filter.status, "")) data-item {
            span.what {
                span { "Eval " (brief(newest.labels.get(EVAL_NAME).map_or(eval, String::as_str), 160)) }
                small { (text(&its_runs.label)) }
            }
            span { span.tag { (counted(count, "run")) } }
            span.figure {} span.figure {}
            span.when { (ago(newest.created_at)) }
        }
    }
}
