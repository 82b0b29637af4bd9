//! The agents and their states: a graph, or tiles when there are too many to draw.

use std::collections::{BTreeMap, HashMap};

use korch::journal::Shape;
use maud::{Markup, html};

use super::parts::{Window, brief, counted, number, text};
use super::run::Focus;
use crate::ui::model::{AgentState, RunView};

const MAX_DRAWN: usize = 48;
const WIDTH: usize = 164;
const HEIGHT: usize = 52;
const ACROSS: usize = WIDTH + 52;
const DOWN: usize = HEIGHT + 28;
/// Room for the arcs of edges that go back, or past a column.
const MARGIN: usize = 28;

struct Edge {
    from: usize,
    to: usize,
    /// `plain`, `conditional`, `loop`, `handoff` or `delegation`.
    kind: &'static str,
    when: String,
}

pub fn section(view: &RunView, focus: &Focus) -> Markup {
    let shape = view.shape();
    let agents = shape.agents.iter().map(|agent| (view.state_of(&agent.id), &*agent.id));
    let mut agents: Vec<_> = agents.collect();
    let mut counts = BTreeMap::<_, usize>::new();
    agents.iter().for_each(|(state, _)| *counts.entry(*state).or_default() += 1);
    let window = Window::new(focus.agents, MAX_DRAWN, agents.len());
    let body = if agents.len() <= MAX_DRAWN {
        drawing(view, focus, &agents)
    } else {
        agents.sort_by_key(|(state, _)| *state);
        html! {
            .tiles {
                @for (state, id) in &agents[window.range.clone()] {
                    a.tile.(state.as_str()) href=(focus.transcript(id, "")) title=(caption(view, id, *state)) {
                        span { (text(id)) } small { (state.as_str()) }
                    }
                }
            }
        }
    };
    html! {
        section #graph .card {
            header {
                h2 { "Agents" }
                .legend { @for (state, count) in counts { span.(state.as_str()) { (number(count)) " " (state.as_str()) } } }
                (window.pager(|from| focus.with(|to| to.agents = from)))
            }
            (body)
        }
    }
}

fn caption(view: &RunView, id: &str, state: AgentState) -> String {
    let detail = view.agent(id).and_then(|it| match it.running + it.failed + it.done {
        all @ 2.. => Some(format!("{} of {}", number(it.done), number(all))),
        _ => (!it.steps.is_empty()).then(|| counted(it.steps.len(), "step")),
    });
    detail.map_or(state.as_str().into(), |detail| format!("{} · {detail}", state.as_str()))
}

fn edges(shape: &Shape) -> Vec<Edge> {
    let positions: HashMap<_, _> = shape.agents.iter().map(|agent| &*agent.id).zip(0..).collect();
    let edge = |from: &str, to: &str, kind, when| {
        Some(Edge { from: *positions.get(from)?, to: *positions.get(to)?, kind, when })
    };
    let declared = shape.edges.iter().filter_map(|it| match &it.when {
        None => edge(&it.from, &it.to, "plain", String::new()),
        Some(when) => {
            let kind = if it.repeats { "loop" } else { "conditional" };
            edge(&it.from, &it.to, kind, format!(" when {when}"))
        }
    });
    let offered = shape.agents.iter().flat_map(|agent| {
        let handoffs = agent.handoffs.iter().map(|to| (to, "handoff"));
        let all = handoffs.chain(agent.delegates.iter().map(|to| (to, "delegation")));
        all.filter_map(|(to, kind)| edge(&agent.id, to, kind, String::new()))
    });
    declared.chain(offered).collect()
}

/// Each agent's column: the longest way to it. Loops, and helpers declared earlier, do not count.
fn columns(agents: usize, edges: &[Edge]) -> Vec<usize> {
    let leads_on = |edge: &&Edge| match edge.kind {
        "plain" | "conditional" => true,
        "loop" => false,
        _ => edge.from < edge.to && edges.iter().all(|it| it.from != edge.to || it.to > edge.from),
    };
    let forward: Vec<_> = edges.iter().filter(leads_on).collect();
    let mut columns = vec![0; agents];
    for _ in 0..agents {
        for edge in &forward {
            columns[edge.to] = columns[edge.to].max(columns[edge.from] + 1).min(agents - 1);
        }
    }
    columns
}

fn drawing(view: &RunView, focus: &Focus, agents: &[(AgentState, &str)]) -> Markup {
    let edges = edges(&view.shape());
    let columns = columns(agents.len(), &edges);
    let among = |those: &[usize], column: usize| those.iter().filter(|it| **it == column).count();
    let rows = columns.iter().map(|column| among(&columns, *column)).max().unwrap_or(1);
    let corners = Vec::from_iter(columns.iter().enumerate().map(|(agent, column)| {
        let (row, spare) = (among(&columns[..agent], *column), rows - among(&columns, *column));
        (MARGIN + column * ACROSS, MARGIN + row * DOWN + spare * DOWN / 2)
    }));
    let width = columns.iter().max().unwrap_or(&0) * ACROSS + WIDTH + 2 * MARGIN;
    let height = (rows - 1) * DOWN + HEIGHT + 2 * MARGIN;
    html! {
        .drawing {
            svg width=(width) height=(height) role="group" aria-label="The agents and their edges" {
                marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto" {
                    path d="M0 0L8 4L0 8z" {}
                }
                @for edge in &edges {
                    path.edge.(edge.kind) d=(curve(corners[edge.from], corners[edge.to])) marker-end="url(#arrow)" {
                        title { (text(&format!("{} → {}: {}{}", agents[edge.from].1, agents[edge.to].1, edge.kind, edge.when))) }
                    }
                }
                @for ((state, id), (x, y)) in agents.iter().zip(corners) {
                    a.node.(state.as_str()) href=(focus.transcript(id, "")) aria-current=[(focus.agent == *id).then_some("true")] {
                        title { (text(id)) }
                        rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="9" {}
                        circle cx=(x + 17) cy=(y + 18) r="4" {}
                        text.name x=(x + 28) y=(y + 22) { (brief(id, 16)) }
                        text x=(x + 13) y=(y + 40) { (caption(view, id, *state)) }
                    }
                }
            }
        }
    }
}

fn curve((x, y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    let middle = WIDTH / 2;
    if to_x == x + ACROSS {
        let (from, y, to_y, bend) =
            (x + WIDTH, y + HEIGHT / 2, to_y + HEIGHT / 2, (x + WIDTH + to_x) / 2);
        format!("M{from} {y}C{bend} {y} {bend} {to_y} {to_x} {to_y}")
    } else if to_x > x {
        arc((x + middle, y), y.min(to_y) - (MARGIN - 8), (to_x + middle, to_y))
    } else {
        let level = y.max(to_y) + HEIGHT + MARGIN - 8;
        arc((x + middle + 20, y + HEIGHT), level, (to_x + middle - 20, to_y + HEIGHT))
    }
}

/// Leaves its row, and runs in the gap at this level, so that it passes behind no agent there.
fn arc((x, y): (usize, usize), level: usize, (to_x, to_y): (usize, usize)) -> String {
    let (turn, to_turn) = if to_x > x { (x + 14, to_x - 14) } else { (x - 14, to_x + 14) };
    format!("M{x} {y}Q{x} {level} {turn} {level}H{to_turn}Q{to_x} {level} {to_x} {to_y}")
}
