//! One run. Each part shows a bounded window of it.

use axum::extract::{Query, State};
use korch::Status;
use korch::journal::now;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    Window, action, ago, badge, brief, cost, counted, duration, file_name, link, number, plain,
    run_link, text,
};
use super::transcript::{self, Detail};
use super::{Page, Problem, Section, Shared, calls, frame, graph, pause, timeline};
use crate::swarm::FILE_LABEL;
use crate::ui::actions::Target;
use crate::ui::drives::Pending;
use crate::ui::markdown::markdown;
use crate::ui::model::RunView;

const TITLE_CHARS: usize = 160;
const MAX_PAUSES: usize = 5;
const MAX_WARNINGS: usize = 20;
const ANSWERS: usize = 10;

/// What the page shows of a run.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Focus {
    pub id: String,
    /// The transcript is that of this agent, or of the conversation at this path.
    pub agent: String,
    pub path: String,
    /// The first position in each list. Without one, the transcript follows the run's end.
    pub steps: Option<usize>,
    pub lanes: usize,
    pub agents: usize,
    pub answers: usize,
}

impl Focus {
    /// The address of this page with a change.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut to = self.clone();
        change(&mut to);
        let steps = to.steps.filter(|from| *from < usize::MAX);
        let later = [to.lanes, to.agents, to.answers].map(|from| (from > 0).then_some(from));
        let [steps, lanes, agents, answers] = [steps, later[0], later[1], later[2]]
            .map(|from| from.map(|from| from.to_string()).unwrap_or_default());
        link(
            "/run",
            &[
                ("id", &to.id),
                ("agent", &to.agent),
                ("path", &to.path),
                ("steps", &steps),
                ("lanes", &lanes),
                ("agents", &agents),
                ("answers", &answers),
            ],
        )
    }

    /// The address of the transcript of an agent, of a conversation, or with neither of the run.
    pub fn transcript(&self, agent: &str, path: &str) -> String {
        self.with(|to| (to.agent, to.path, to.steps) = (agent.into(), path.into(), None))
            + "#transcript"
    }
}

pub async fn run(State(console): Shared, Query(focus): Query<Focus>) -> Page {
    let view = console.views.get(&focus.id).await.map_err(Problem::from);
    let title = view.as_ref().map_or("Run".into(), |view| brief(&view.summary.objective, 60));
    let main = view.map(|view| content(&view, &focus, console.drives.pending(&view.summary)));
    frame(&console, Section::Runs, &title, main).await
}

/// One step, however long it is.
pub async fn step(State(console): Shared, Query(at): Query<Target>) -> Page {
    let main = console.views.get(&at.id).await.map_err(Problem::from).and_then(|view| {
        let step = view.step(at.step).ok_or_else(|| Problem::missing("The run has no such step."))?;
        Ok(html! {
            header #head { div {
                p.crumbs { a href="/runs" { "Runs" } " / " a href=(run_link(&at.id)) { (text(&at.id)) } }
                h1 { "Step " (at.step) }
            } }
            ol.card.steps { (transcript::step(&view, step, Detail::Whole)) }
        })
    });
    frame(&console, Section::Runs, &format!("Step {}", at.step), main).await
}

fn content(view: &RunView, focus: &Focus, pending: Option<Pending>) -> Markup {
    let error = view.state().stop().and_then(|stop| stop.error.as_ref());
    let mut pauses = view.open_pauses();
    html! {
        (head(view, pending.as_ref()))
        (figures(view))
        @if let Some(Pending::Failed(problem)) = &pending {
            section #stuck .notice.failed { div { strong { "The run could not go on" } pre { (problem.message) } } }
        }
        @if let Some(error) = error {
            section #error .notice.failed { div { strong { (error.code.as_str()) } pre { (text(&error.message)) } } }
        }
        (calls::in_doubt(view))
        (warnings(view))
        #pauses .stack {
            @for open in pauses.by_ref().take(MAX_PAUSES) { (pause::card(view, open, false)) }
            @if pauses.next().is_some() { p #more-pauses .muted { "More wait behind these, and in the " a href="/" { "inbox" } "." } }
        }
        (answer(view, focus))
        (graph::section(view, focus))
        (timeline::section(view, focus))
        (transcript::section(view, focus))
    }
}

fn head(view: &RunView, pending: Option<&Pending>) -> Markup {
    let run = &view.summary;
    let objective = &view.origin().objective.text;
    let file = run.labels.get(FILE_LABEL);
    let to = |path: &str| link(path, &[("id", &run.run_id)]);
    let is_at_rest = !run.is_final() && !matches!(run.status, Status::Running | Status::Queued);
    let still_waits =
        run.status == Status::Paused && view.open_pauses().next().is_some() && !run.is_due(now());
    html! {
        header #head {
            div {
                p.crumbs { a href="/runs" { "Runs" } " / " (text(&run.run_id)) }
                h1 { (brief(objective, TITLE_CHARS)) }
                p.facts {
                    (badge(run.status))
                    span { "Started " (ago(run.created_at)) }
                    @if let Some(file) = file { span title=(text(file)) { (text(&file_name(file.as_ref()))) } }
                    @if let Some((from, step)) = &view.origin().forked_from {
                        span { "Forked from " a href=(run_link(from)) { (text(from)) } " after step " (step) }
                    } @else if let Some(earlier) = &run.after {
                        span { "Follows " a href=(run_link(earlier)) { (text(earlier)) } }
                    }
                    @if let Some(thread) = &run.thread { span { "In thread " (text(thread)) } }
                    @if let Some(turn) = view.state().taken_by() {
                        span { "Steered " a href=(run_link(turn)) { (text(turn)) } ", which has the answer" }
                    }
                    @if run.status == Status::Queued { span { "Waits for the earlier turns to end" } }
                    @if run.is_followed { span { "A later run has gone on from here" } }
                    @if matches!(pending, Some(Pending::Starting)) { span { "Starting its servers…" } }
                }
            }
            .buttons {
                @if is_at_rest && !still_waits && file.is_some() {
                    #resume { (action(&to("/run/resume"), "Resume", "primary", None)) }
                }
                a #export .button href=(to("/run/export")) download={ (run.run_id) ".jsonl" } { "Export" }
                @if !run.is_final() {
                    #cancel { (action(&to("/run/cancel"), "Cancel run", "danger", Some("End this run for good? It cannot be resumed."))) }
                }
            }
        }
        @if objective.chars().nth(TITLE_CHARS).is_some() {
            details #objective { summary { "The whole objective" } pre.block { (text(objective)) } }
        }
    }
}

fn figures(view: &RunView) -> Markup {
    let usage = view.summary.usage;
    html! {
        dl #figures .card {
            div { dt { "Running time" } dd { (duration(view.elapsed(now()))) } }
            div { dt { "Steps" } dd { (number(view.steps().len())) } }
            div {
                dt { "Tokens in" }
                dd {
                    (number(usage.input_tokens))
                    @if usage.cached_input_tokens > 0 { " " small { (number(usage.cached_input_tokens)) " cached" } }
                }
            }
            div { dt { "Tokens out" } dd { (number(usage.output_tokens)) } }
            div { dt { "Cost" } dd { (cost(usage)) } }
        }
    }
}

fn warnings(view: &RunView) -> Markup {
    let count = view.warnings().len();
    let shown = view.warnings().iter().take(MAX_WARNINGS);
    html! {
        @if count > 0 {
            details #warnings .notice.paused {
                summary { (counted(count, "warning")) }
                ul {
                    @for warning in shown { li.prose { (text(warning)) } }
                    @if count > MAX_WARNINGS { li { "The export has them all." } }
                }
            }
        }
    }
}

fn answer(view: &RunView, focus: &Focus) -> Markup {
    let outputs = view.answer();
    let window = Window::new(focus.answers, ANSWERS, outputs.len());
    html! {
        @if !outputs.is_empty() {
            section #answer .card {
                header { h2 { "Answer" } (window.pager(|from| focus.with(|to| to.answers = from))) }
                .body tabindex="0" {
                    @for (agent, output) in &outputs[window.range] {
                        @if outputs.len() > 1 { h3 { (text(agent)) } }
                        @match output.as_str() {
                            Some(answer) => (markdown(answer)),
                            None => pre { (text(&plain(output))) },
                        }
                    }
                }
            }
        }
    }
}
