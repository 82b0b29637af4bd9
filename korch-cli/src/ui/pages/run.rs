//! One run. Each part shows a bounded window of it.

use axum::extract::{Query, State};
use korch::evals::labels;
use korch::journal::now;
use korch::{Status, Usage};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    Window, action, ago, badge, brief, cost, counted, duration, file_name, link, number, plain,
    run_link, text,
};
use super::transcript::{self, Detail};
use super::{
    Page, Problem, Section, Shared, calls, case, evals, frame, graph, pause, timeline, waits,
};
use crate::swarm::Source;
use crate::ui::actions::Target;
use crate::ui::drives::Pending;
use crate::ui::live::Live;
use crate::ui::markdown::markdown;
use crate::ui::model::RunView;

const TITLE_CHARS: usize = 160;
const MAX_PAUSES: usize = 5;
const MAX_WARNINGS: usize = 20;
const ANSWERS: usize = 10;
/// How many values of the shared state, and how many instructions, are shown, and how much of each.
const MAX_FOLDED: usize = 20;
const MAX_FOLDED_BYTES: usize = 8000;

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

pub async fn run(State(console): Shared, Query(focus): Query<Focus>, live: Live) -> Page {
    live.follow(&focus.id);
    let view = console.views.get(&focus.id).await.map_err(Problem::from);
    let title = view.as_ref().map_or("Run".into(), |view| brief(&view.summary.objective, 60));
    let main = view.map(|view| {
        html! {
            (content(&view, &focus, console.drives.pending(&view.summary), &live))
            @if case::can_save(&view.summary) { (case::dialog(&view.summary, &console.file)) }
        }
    });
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

fn content(view: &RunView, focus: &Focus, pending: Option<Pending>, live: &Live) -> Markup {
    let error = view.state().stop().and_then(|stop| stop.error.as_ref());
    // An eval decides its own pauses.
    let mut pauses =
        view.open_pauses().filter(|it| !waits::is_wait(&it.pause) && !view.summary.is_rehearsal);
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
        (waits::section(view))
        (answer(view, focus))
        (shared_state(view))
        (graph::section(view, focus))
        (timeline::section(view, focus))
        (instructions(view))
        (transcript::section(view, focus, live))
    }
}

fn head(view: &RunView, pending: Option<&Pending>) -> Markup {
    let run = &view.summary;
    let objective = &view.origin().objective.text;
    let file = Source::of(run).map(|it| it.file);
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
                    @if let Some(file) = &file { span title=(text(&file.to_string_lossy())) { (text(&file_name(file))) } }
                    @if let Some((from, step)) = &view.origin().forked_from {
                        span { "Forked from " a href=(run_link(from)) { (text(from)) } " after step " (step) }
                    } @else if let Some(earlier) = &run.after {
                        span { "Follows " a href=(run_link(earlier)) { (text(earlier)) } }
                    }
                    @if let Some(eval) = run.labels.get(labels::EVAL).filter(|_| run.is_rehearsal) {
                        span { "Part of " a href=(evals::eval_link(eval)) { "an eval" } }
                    } @else if let Some(thread) = &run.thread {
                        span { "In thread " a href=(super::chat_link(thread)) { (text(thread)) } }
                    }
                    @if let Some(turn) = view.state().taken_by() {
                        span { "Steered " a href=(run_link(turn)) { (text(turn)) } ", which has the answer" }
                    }
                    @if run.status == Status::Queued { span { "Waits for the earlier turns to end" } }
                    @if run.is_followed { span { "A later run has gone on from here" } }
                    @if matches!(pending, Some(Pending::Starting)) { span { "Starting its servers…" } }
                }
            }
            .buttons {
                @if is_at_rest && !still_waits && file.is_some() && !run.is_rehearsal {
                    #resume { (action(&to("/run/resume"), "Resume", "primary", None)) }
                }
                @if case::can_save(run) { button #open-case type="button" data-opens="save-case" { "Save as a case" } }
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
    html! {
        dl #figures .card {
            div { dt { "Running time" } dd { (duration(view.elapsed(now()))) } }
            div { dt { "Steps" } dd { (number(view.steps().len())) } }
            (spent(view.summary.usage))
        }
    }
}

/// The entries of a list of figures that say what was spent.
pub fn spent(usage: Usage) -> Markup {
    html! {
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

fn shared_state(view: &RunView) -> Markup {
    let values = view.state().all_shared().into_iter();
    folded("state", "Shared state", values.map(|(name, value)| (name, format!("{value:#}"))))
}

fn instructions(view: &RunView) -> Markup {
    let all = view.instructions().iter();
    folded("instructions", "Instructions", all.map(|it| (&*it.agent, it.system_prompt())))
}

/// Named texts, each of which unfolds.
fn folded<'a>(
    id: &str,
    heading: &str,
    texts: impl ExactSizeIterator<Item = (&'a str, String)>,
) -> Markup {
    let count = texts.len();
    let rest = html! { code { "korch show --full" } " has the rest." };
    html! {
        @if count > 0 {
            section.card.folded id=(id) {
                header { h2 { (heading) } }
                .body {
                    @for (position, (name, whole)) in texts.take(MAX_FOLDED).enumerate() {
                        @let shown = &whole[..whole.floor_char_boundary(MAX_FOLDED_BYTES)];
                        details id={ (id) "-" (position) } {
                            summary { strong { (brief(name, 80)) } " " (brief(shown, 100)) }
                            pre.block { (transcript::readable(shown)) }
                            @if shown.len() < whole.len() { p.muted { (rest) } }
                        }
                    }
                    @if count > MAX_FOLDED { p.muted { (rest) } }
                }
            }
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
