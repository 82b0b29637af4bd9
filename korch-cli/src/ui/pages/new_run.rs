//! The form that starts a run, and what has become of it.

use std::path::Path;

use maud::{Markup, html};

use super::parts::{action, brief, file_name, form_problem, text};
use crate::swarm;
use crate::ui::start::Start;

const STOP: &str = "/runs/stop";

fn progress(start: &Start) -> Markup {
    html! {
        @if start.servers.is_empty() { "Setting up the swarm…" } @else {
            "Waiting for " (if start.servers.len() == 1 { "the server " } else { "the servers " })
            @for (at, name) in start.servers.iter().enumerate() { @if at > 0 { ", " } code { (text(name)) } }
            " to start…"
        }
    }
}

/// For every tab, and for one that has been reloaded.
pub fn notice(start: &Start) -> Markup {
    let objective = brief(&start.objective, 120);
    html! {
        @match &start.failure {
            None => section #starting .notice.running role="status" {
                div { strong { "Starting: " (objective) } p { (progress(start)) } }
                form #stop-start method="post" action=(STOP) { button { "Stop" } }
            },
            Some(problem) => section #not-started .notice.failed {
                div { strong { "Could not start: " (objective) } pre { (problem.message) } }
                (action(STOP, "Dismiss", "", None))
            },
        }
    }
}

pub fn dialog(path: &Path, start: Option<&Start>) -> Markup {
    let file = swarm::read(path);
    let start = start.filter(|it| it.failure.is_none());
    html! {
        dialog #new-run aria-labelledby="new-run-title" {
            form #start method="post" action="/runs" {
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
                @if let Some(start) = start { p #start-progress .muted role="status" { (progress(start)) } }
                (form_problem())
                #start-buttons .buttons.end {
                    button type="button" data-closes { "Close" }
                    // Not in Start's place, where the second half of a double click would land.
                    @if start.is_some() { button #stop-starting .danger form="stop-start" { "Stop" } }
                    @if file.is_ok() { button #start-run .primary disabled[start.is_some()] { "Start" } }
                }
            }
        }
    }
}
