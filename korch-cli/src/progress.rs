//! A live run's events, on standard error.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::IsTerminal;
use std::sync::Arc;

use korch::journal::Path;
use korch::{Event, EventKind, Notice};

use crate::output::{self, brief};
use crate::pause;
use crate::report::{speaker, text_of};

/// How much of a call's arguments, a result or an output is shown.
const WIDTH: usize = 100;
/// How many of the agents at work are named.
const MAX_NAMED: usize = 4;

pub struct Progress {
    quiet: bool,
    warned: HashSet<String>,
    narrator: Narrator,
    /// At a terminal: the conversations at work, and how many bytes of a reply each has streamed.
    working: Option<BTreeMap<String, usize>>,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        let working = (!quiet && std::io::stderr().is_terminal()).then(BTreeMap::new);
        Self { quiet, warned: HashSet::new(), narrator: Narrator::default(), working }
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
            _ => self.narrator.describe(event).into_iter().for_each(output::note),
        }
        self.show_who_works(event);
    }

    fn show_who_works(&mut self, Event { path, kind, .. }: &Event) {
        let Some(working) = &mut self.working else { return };
        match kind {
            EventKind::ToolNotice { notice: Notice::Progress(progress), .. }
                if let Some(message) = &progress.message =>
            {
                let message = brief(&output::masked(message), WIDTH);
                return output::status(Some(&format!("{path} ({message})")));
            }
            EventKind::AgentEnded { .. }
            | EventKind::AgentFailed { .. }
            | EventKind::Paused { .. } => {
                working.remove(path.as_str());
            }
            EventKind::RunStopped { .. } => working.clear(),
            EventKind::TextDelta { text } | EventKind::ReasoningDelta { text } => {
                *working.entry(path.to_string()).or_default() += text.len();
            }
            _ => _ = working.insert(path.to_string(), 0),
        }
        let names = working.iter().take(MAX_NAMED).map(|(name, streamed)| match streamed {
            0 => name.clone(),
            bytes => format!("{name} (writing, {bytes} bytes)"),
        });
        let more =
            (working.len() > MAX_NAMED).then(|| format!("and {} more", working.len() - MAX_NAMED));
        let names: Vec<_> = names.chain(more).collect();
        output::status((!names.is_empty()).then(|| names.join(", ")).as_deref());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        output::status(None);
    }
}

/// Puts events into words.
#[derive(Default)]
pub struct Narrator {
    /// Who last replied in each conversation. Its end names the agent that began it, even after a
    /// handoff.
    speakers: HashMap<Path, Arc<str>>,
}

impl Narrator {
    /// An event in one line, if it is worth one.
    pub fn describe(&mut self, Event { agent, path, kind, .. }: &Event) -> Option<String> {
        if let EventKind::Replied { .. } = kind {
            self.speakers.insert(path.clone(), agent.clone());
        }
        let is_end = matches!(kind, EventKind::AgentEnded { .. } | EventKind::AgentFailed { .. });
        let last = is_end.then(|| self.speakers.remove(path)).flatten();
        what_happened(kind)
            .map(|what| format!("[{}] {what}", speaker(last.as_ref().unwrap_or(agent), path)))
    }
}

fn what_happened(kind: &EventKind) -> Option<String> {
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
        EventKind::Paused { pause } => pause::wait(pause),
        EventKind::PauseEnded { pause, decision: Some(_), by } => {
            format!("has a decision on pause {pause}{}", pause::by(by.as_deref()))
        }
        EventKind::Steered { content, .. } => format!("is told: {}", short(&content.text)),
        _ => return None,
    })
}
