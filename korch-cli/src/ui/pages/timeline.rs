//! What overlapped, and where the time went. A lane is painted in a fixed number of columns, so
//! its markup is as small at 2,000 steps as at 20.

use korch::Status;
use korch::journal::now;
use maud::{Markup, html};

use super::parts::{Window, duration, number, text};
use super::run::Focus;
use crate::ui::model::{AgentState, Lane, RunView, Span, Work};

const COLUMNS: usize = 240;
const LANES: usize = 16;
const LONGEST_SHOWN: usize = 6;

/// Maps the run's clock, which is at this many milliseconds, to columns.
#[derive(Clone, Copy)]
struct Scale(u64);

impl Scale {
    /// At least one, however short the time.
    fn columns(self, from: u64, to: u64) -> std::ops::Range<usize> {
        let column = |ms: u64| {
            (ms.saturating_mul(COLUMNS as u64) / self.0.max(1)).min(COLUMNS as u64) as usize
        };
        let first = column(from).min(COLUMNS - 1);
        first..column(to).max(first + 1)
    }
}

pub fn section(view: &RunView, focus: &Focus) -> Markup {
    let scale = Scale(view.elapsed(now()));
    let window = Window::new(focus.lanes, LANES, view.lanes().len());
    html! {
        @if !view.lanes().is_empty() {
            section #timeline .card {
                header {
                    h2 { "Timeline" }
                    .legend { @for work in Work::ALL { span.(work.as_str()) { @if work == Work::Person { "waiting" } @else { (work.as_str()) } } } }
                    (window.pager(|from| focus.with(|to| to.lanes = from)))
                }
                .lanes {
                    @if view.lanes().len() > LANES { (crowd(view, scale)) }
                    @for it in &view.lanes()[window.range] { (lane(view, focus, it, scale)) }
                    .lane.axis {
                        span {}
                        div { span { "0" } span { (duration(scale.0 / 2)) } span { (duration(scale.0)) } }
                    }
                }
                (longest(view))
            }
        }
    }
}

fn end_of(view: &RunView, lane: &Lane, scale: Scale) -> u64 {
    let goes_on = lane.state == AgentState::Running && view.summary.status == Status::Running;
    if goes_on { scale.0 } else { lane.latest }
}

fn bar(class: &str, columns: std::ops::Range<usize>) -> Markup {
    html! { rect class=(class) x=(columns.start) width=(columns.len()) height="1" {} }
}

fn lane(view: &RunView, focus: &Focus, lane: &Lane, scale: Scale) -> Markup {
    let end = end_of(view, lane, scale);
    let waits =
        (lane.pauses > 0).then_some(Span { work: Work::Person, from: lane.latest, to: end });
    let mut weights = [[0_u64; Work::ALL.len()]; COLUMNS];
    for span in lane.spans.iter().chain(&waits) {
        // A wait while nothing drove the run takes no time here, and must still be seen.
        let ms = if span.work == Work::Person {
            u64::MAX
        } else {
            span.to.saturating_sub(span.from) + 1
        };
        for column in &mut weights[scale.columns(span.from, span.to)] {
            column[span.work as usize] = column[span.work as usize].saturating_add(ms);
        }
    }
    let heaviest =
        |weights: [u64; 3]| weights.into_iter().zip(Work::ALL).max().filter(|it| it.0 > 0);
    let painted = Vec::from_iter(
        weights.map(|it| heaviest(it).map(|(_, work)| work)).into_iter().enumerate(),
    );
    let path = lane.path.as_str();
    let name = if path.rsplit('/').next().is_some_and(|last| last.starts_with(&*lane.agent)) {
        path.into()
    } else {
        format!("{path} → {}", lane.agent)
    };
    html! {
        a.lane.failed[lane.state == AgentState::Failed] href=(focus.transcript("", path)) aria-current=[(focus.path == path).then_some("true")] {
            span title=(text(&name)) { (text(&name)) }
            svg viewBox={ "0 0 " (COLUMNS) " 1" } preserveAspectRatio="none" aria-hidden="true" {
                (bar("life", scale.columns(lane.began, end)))
                @if end > lane.latest { (bar("busy", scale.columns(lane.latest, end))) }
                @for stretch in painted.chunk_by(|a, b| a.1 == b.1) {
                    @if let [(first, Some(work)), ..] = *stretch { (bar(work.as_str(), first..first + stretch.len())) }
                }
            }
            span.figure { (duration(end.saturating_sub(lane.began))) }
        }
    }
}

/// How many conversations were under way at each moment, over all pages.
fn crowd(view: &RunView, scale: Scale) -> Markup {
    let mut changes = [0_isize; COLUMNS + 1];
    for lane in view.lanes() {
        // By a column's first instant, so that lanes which follow each other do not add up.
        let column = |ms: u64| scale.columns(ms, ms).start;
        changes[column(lane.began)] += 1;
        changes[column(end_of(view, lane, scale).max(lane.began))] -= 1;
    }
    let counts = Vec::from_iter(changes.iter().scan(0, |count, change| {
        *count += change;
        Some(*count)
    }));
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    let outline: String = counts.iter().map(|count| format!("V{}h1", most - count)).collect();
    html! {
        .lane.crowd {
            span { "All at once" }
            svg viewBox={ "0 0 " (COLUMNS) " " (most) } preserveAspectRatio="none" aria-hidden="true" {
                path d={ "M0 " (most) (outline) "z" } {}
            }
            span.figure { "peak " (number(most)) }
        }
    }
}

fn longest(view: &RunView) -> Markup {
    let mut spent = Vec::from_iter(view.time_spent());
    spent.sort_by_key(|(what, (_, ms))| (std::cmp::Reverse(*ms), *what));
    html! {
        @if !spent.is_empty() {
            ul.spent aria-label="Where the time went" {
                @for ((work, name), (count, ms)) in spent.into_iter().take(LONGEST_SHOWN) {
                    li.(work.as_str()) {
                        span { @if *work == Work::Person { "Waiting" } @else { (text(name)) } }
                        strong { (duration(*ms)) } small { "×" (number(count)) }
                    }
                }
            }
        }
    }
}
