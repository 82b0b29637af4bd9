//! The evals in the store, and one eval's cases side by side.

use axum::extract::{Query, State};
use korch::evals::{CaseScore, Results, Scores, labels};
use korch::store::{RunQuery, RunSummary};
use korch::{ErrorCode, Runs, Usage};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    Icon, Window, ago, badge, brief, cost, duration, empty, link, number, run_link, text,
};
use super::{Page, Problem, Section, Shared, frame};

const PAGE: usize = 50;
/// An eval with no results is found by its runs, among so many of the newest.
const SEARCHED_RUNS: usize = 500;
const MAX_TRIES: usize = 50;
const MAX_FAILURES: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    id: String,
    /// The run that the page before ended with.
    before: String,
    /// The position of the first case.
    from: usize,
}

impl Place {
    /// One more than a page, to know whether another follows.
    fn query(&self) -> RunQuery {
        let before = Some(&self.before).filter(|it| !it.is_empty());
        before.into_iter().fold(RunQuery::default().limit(PAGE + 1), RunQuery::before)
    }

    fn older(&self, path: &str, listed: &[RunSummary]) -> Markup {
        html! {
            @if let Some([last, _]) = listed.get(PAGE - 1..) {
                #older .pager { a.button href=(link(path, &[("id", &self.id), ("before", &last.run_id)])) { "Older" } }
            }
        }
    }
}

pub fn eval_link(id: &str) -> String {
    link("/eval", &[("id", &id)])
}

fn label<'a>(run: &'a RunSummary, name: &str) -> &'a str {
    run.labels.get(name).map_or("", String::as_str)
}

pub async fn evals(State(console): Shared, Query(at): Query<Place>) -> Page {
    frame(&console, Section::Evals, "Evals", list(&console.runs, &at).await).await
}

pub async fn eval(State(console): Shared, Query(at): Query<Place>) -> Page {
    let main = match Results::stored(&console.runs, &at.id).await {
        Ok(results) => Ok(comparison(&results, &at)),
        Err(error) if error.code == ErrorCode::RunNotFound => runs_so_far(&console.runs, &at).await,
        Err(error) => Err(error.into()),
    };
    frame(&console, Section::Evals, "Eval", main).await
}

/// The latest run of each recent eval that has no results.
async fn unfinished(runs: &Runs) -> Result<Vec<RunSummary>, Problem> {
    let query = RunQuery::default().label(labels::PART, "case").limit(SEARCHED_RUNS);
    let (mut seen, mut found) = (std::collections::HashSet::new(), Vec::new());
    for run in runs.list(&query).await? {
        let id = label(&run, labels::EVAL);
        if seen.insert(id.to_owned()) {
            match runs.summary(id).await {
                Err(error) if error.code == ErrorCode::RunNotFound => found.push(run),
                results => drop(results?),
            }
        }
    }
    Ok(found)
}

async fn list(runs: &Runs, at: &Place) -> Result<Markup, Problem> {
    let ended = runs.list(&at.query().label(labels::PART, "results")).await?;
    let open = if at.before.is_empty() { unfinished(runs).await? } else { Vec::new() };
    let row = |run: &RunSummary, title: &str, state: Markup| {
        let address = eval_link(label(run, labels::EVAL));
        entry(&address, title, label(run, labels::NAME), state, run)
    };
    Ok(html! {
        header #head { div { h1 { "Evals" } } }
        @if ended.is_empty() && open.is_empty() {
            (empty(Icon::Evals, "No evals yet", html! {
                p { "Save a run as a case, and try it with " code { "korch eval cases.yaml --file swarm.yaml" } "." }
            }))
        } @else {
            #evals .card.rows {
                @for run in &open {
                    (row(run, &format!("Eval of {}", label(run, labels::SWARM)), html! { span.badge.paused { "Not ended" } }))
                }
                @for run in ended.iter().take(PAGE) { (row(run, &run.objective, html! { span.badge { "Ended" } })) }
            }
            (at.older("/evals", &ended))
        }
    })
}

fn entry(address: &str, title: &str, detail: &str, state: Markup, run: &RunSummary) -> Markup {
    html! {
        a.row.entry id={ "entry-" (run.run_id) } href=(address) data-item {
            span.what { span { (brief(title, 200)) } small { (brief(detail, 300)) } }
            span { (state) } span.when { (ago(run.created_at)) }
        }
    }
}

fn head(id: &str, title: &str) -> Markup {
    html! {
        header #head { div {
            p.crumbs { a href="/evals" { "Evals" } " / " (text(id)) }
            h1 { (brief(title, 200)) }
        } }
    }
}

async fn runs_so_far(runs: &Runs, at: &Place) -> Result<Markup, Problem> {
    let query = at.query().label(labels::EVAL, &at.id).label(labels::PART, "case");
    let listed = runs.list(&query).await?;
    if listed.is_empty() {
        return Err(Problem::missing("There is no such eval."));
    }
    Ok(html! {
        (head(&at.id, "An eval that has not ended"))
        p #not-ended .notice.paused { "It has no results yet. If it was cut off, or a model gave no reply, the same command goes on from here." }
        #tries .card.rows {
            @for run in listed.iter().take(PAGE) {
                (entry(&run_link(&run.run_id), label(run, labels::CASE), label(run, labels::SWARM), badge(run.status), run))
            }
        }
        (at.older("/eval", &listed))
    })
}

fn comparison(results: &Results, at: &Place) -> Markup {
    let names = Vec::from_iter(results.sides().map(|side| &*side.swarm));
    let window = Window::new(at.from, PAGE, results.scores.cases.len());
    let tone = match results.difference {
        Some(difference) if difference.is_better() => "done",
        Some(difference) if difference.is_worse() => "failed",
        _ => "",
    };
    html! {
        (head(&at.id, &names.join(" against ")))
        @if let Some(conclusion) = results.conclusion() { p #conclusion .notice.(tone) { (conclusion) } }
        @for warning in &results.warnings { p.notice.paused { (text(warning)) } }
        section #cases .card {
            header { h2 { "Cases" } (window.pager(|from| link("/eval", &[("id", &at.id), ("from", &from)]))) }
            .case.totals {
                div { strong { "All" } }
                @for side in results.sides() { (total(side)) }
            }
            @for position in window.range {
                @let case = &results.scores.cases[position];
                @let other = results.against.as_ref().and_then(|it| it.cases.get(position));
                @let verdict = case.verdict(other).to_lowercase();
                .case id={ "case-" (position) } tabindex="-1" data-item {
                    div { strong { (text(&case.name)) } " " span.tag.(verdict) { (verdict) } }
                    (score(case))
                    @if let Some(other) = other { (score(other)) }
                }
            }
        }
    }
}

fn price(usage: Usage) -> String {
    let tokens = || format!("{} tokens", number(usage.total_tokens()));
    if usage.cost_usd > 0.0 { cost(usage) } else { tokens() }
}

fn facts(passed: usize, runs: usize, usage: Usage, ms: u64) -> Markup {
    html! { p.facts { strong { (number(passed)) " of " (number(runs)) " passed" } span { (price(usage)) } span { (duration(ms)) } } }
}

fn total(side: &Scores) -> Markup {
    html! {
        div {
            h3 { (text(&side.swarm)) }
            (facts(side.passed, side.runs, side.usage, side.ms))
            @if side.judge_usage != Usage::default() { p.muted { "The judge cost " (price(side.judge_usage)) "." } }
            @if side.unanswered > 0 { p.muted { "Calls with no answer: " (number(side.unanswered)) } }
        }
    }
}

fn score(case: &CaseScore) -> Markup {
    let mut tries = Vec::from_iter(&case.tries);
    // So that those which are left out are the ones that passed.
    tries.sort_by_key(|it| it.failures.is_empty());
    let mut failures = Vec::from_iter(tries.iter().flat_map(|it| &it.failures));
    failures.sort();
    failures.dedup();
    html! {
        div {
            (facts(case.passed, case.runs, case.usage(), case.ms()))
            p.buttons {
                @for it in tries.iter().take(MAX_TRIES) {
                    @let end = if it.is_outage { "unknown" } else if it.failures.is_empty() { "passed" } else { "failed" };
                    a.tag.(end) href=(run_link(&it.run_id)) { "Try " (it.number + 1) " " (end) }
                }
                @if tries.len() > MAX_TRIES { small { "and " (number(tries.len() - MAX_TRIES)) " more" } }
            }
            @for why in failures.iter().take(MAX_FAILURES) { p.failure { (brief(why, 600)) } }
            @if failures.len() > MAX_FAILURES { small { "and " (number(failures.len() - MAX_FAILURES)) " more failures" } }
        }
    }
}
