//! A live run's events, on standard error.

use std::collections::HashSet;

use korch::{Event, EventKind, Notice};

use crate::output::{self, brief};
use crate::report::text_of;

/// How much of a call's arguments, a result or an output is shown.
const WIDTH: usize = 100;

pub struct Progress {
    quiet: bool,
    warned: HashSet<String>,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        Self { quiet, warned: HashSet::new() }
    }

    /// Shows those of the warnings that are new.
    pub fn warn_of<'a>(&mut self, warnings: impl IntoIterator<Item = &'a String>) {
        let new = warnings.into_iter().filter(|warning| self.warned.insert((*warning).clone()));
        new.for_each(output::warn);
    }

    pub fn show(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Warning { message } => self.warn_of([message]),
            _ if self.quiet => {}
            kind => describe(kind).into_iter().for_each(|what| {
                output::note(format_args!("[{}] {what}", speaker(event)));
            }),
        }
    }
}

/// The conversation, and the agent too if it has taken that over from another.
fn speaker(Event { agent, path, .. }: &Event) -> String {
    if path.as_str().contains(&**agent) { path.to_string() } else { format!("{path} as {agent}") }
}

fn describe(kind: &EventKind) -> Option<String> {
    // Masked first, or the cut could leave half a secret.
    let short = |text: &str| brief(&output::masked(text), WIDTH);
    Some(match kind {
        EventKind::AgentStarted => "started".into(),
        EventKind::AgentEnded { output } => format!("done: {}", short(&text_of(output))),
        EventKind::AgentFailed { error } => format!("failed: {}", error.code),
        EventKind::ToolCalled { tool, args, .. } => {
            format!("calls {} {}", short(tool), short(&args.to_string()))
        }
        EventKind::ToolReturned { result } => {
            format!("{} gave: {}", short(&result.tool), short(&result.content.text))
        }
        EventKind::ToolNotice { tool, notice: Notice::Log { level, message } } => {
            format!("{} logs ({}): {}", short(tool), short(level), short(message))
        }
        EventKind::Paused { pause } => format!("waits for a person ({} {})", pause.kind, pause.id),
        _ => return None,
    })
}
