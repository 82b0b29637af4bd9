//! A conversation on the screen. What an agent says is indented, so that it cannot pass for the
//! command's own lines or for the person's.

use std::collections::HashMap;

use korch::journal::Path;
use korch::{Event, EventKind, Message, Report, Status, Turn, visible};

use super::rows::Rows;
use crate::editor::{self, PROMPT};
use crate::progress::{Narrator, Progress};
use crate::store::StoreChoice;
use crate::{output, report};

const INDENT: &str = "    ";
const MIN_WIDTH: usize = 10;

pub struct View {
    warnings: Progress,
    narrator: Narrator,
    /// The text so far of each reply that is coming.
    drafts: HashMap<Path, String>,
    /// The one of them that is shown as it comes. The others wait until they are whole.
    streamed: Option<Path>,
    rows: Rows,
    last_reply: String,
}

impl View {
    pub fn new() -> Self {
        let (narrator, drafts, streamed, rows, last_reply) = Default::default();
        Self { warnings: Progress::new(true), narrator, drafts, streamed, rows, last_reply }
    }

    pub fn show(&mut self, event: &Event) {
        let Event { path, agent, kind, .. } = event;
        let is_streamed = self.streamed.as_ref() == Some(path);
        let line = self.narrator.describe(event);
        match kind {
            EventKind::TextDelta { text } => {
                let draft = self.drafts.entry(path.clone()).or_default();
                draft.push_str(text);
                if is_streamed {
                    self.write(text);
                } else if self.streamed.is_none() {
                    let draft = draft.clone();
                    self.say(&report::speaker(agent, path), &draft);
                    self.streamed = Some(path.clone());
                }
            }
            EventKind::Replied { reply } => {
                let draft = self.drafts.remove(path).filter(|_| is_streamed);
                self.streamed.take_if(|_| is_streamed);
                match draft.and_then(|draft| reply.text.strip_prefix(&draft)) {
                    Some(rest) => self.write(rest),
                    None => self.say(&report::speaker(agent, path), &reply.text),
                }
                self.last_reply.clone_from(&reply.text);
            }
            EventKind::ReplyRestarted => {
                self.drafts.remove(path);
                if self.streamed.take_if(|_| is_streamed).is_some() {
                    output::note("(the model begins this reply again)");
                }
            }
            EventKind::RunStopped { .. } => (self.drafts, self.streamed) = Default::default(),
            EventKind::Warning { message } => self.warnings.warn_of([message]),
            EventKind::Paused { pause } if pause.needs_person() => {}
            EventKind::AgentStarted
            | EventKind::AgentEnded { .. }
            | EventKind::PauseEnded { .. } => {}
            _ => line.into_iter().for_each(output::note),
        }
    }

    /// Shows how a turn has come to rest, as far as its events have not.
    pub fn close(&mut self, turn: &Report, store: &StoreChoice) {
        self.warnings.warn_of(&turn.warnings);
        let last_reply = std::mem::take(&mut self.last_reply);
        if let Some(answer) = turn.answer.as_ref().map(report::text_of)
            && answer.trim() != last_reply.trim()
            && korch::parse_json(&last_reply).ok() != turn.answer
        {
            self.say("answer", &answer);
        }
        let what = match turn.status {
            Status::Completed => None,
            Status::Paused if !turn.pauses.iter().any(korch::Pause::needs_person) => {
                turn.pauses.iter().map(crate::pause::heading).for_each(output::note);
                Some(
                    "The turn rests: /resume goes on once its wait is over, and Ctrl-C stops it. What you type meanwhile is kept for it.",
                )
            }
            Status::Paused => Some(
                "The turn waits for you: /resume asks again, and Ctrl-C stops it. What you type meanwhile is kept for it.",
            ),
            Status::Cancelled => Some("Stopped. The thread keeps what was said and done."),
            Status::Failed => {
                Some("The turn failed: /resume goes on with it, or type another message.")
            }
            _ => return output::note(report::closing_lines(turn, Some(store))),
        };
        report::troubles(turn).for_each(output::note);
        what.into_iter().for_each(output::note);
    }

    /// Shows a turn from before this session.
    pub fn recall(&mut self, turn: &Turn) {
        for message in &turn.messages {
            match message {
                Message::User(content) => {
                    output::note(format_args!("{PROMPT}{}", content.text.replace('\n', "\n  ")));
                }
                Message::Assistant(reply) => {
                    self.say("reply", &reply.text);
                    for call in &reply.calls {
                        output::note(format_args!("(called {})", output::brief(&call.name, 100)));
                    }
                }
                _ => {}
            }
        }
        if turn.report.status != Status::Completed {
            output::note(format_args!("({})", turn.report.status));
        }
    }

    fn say(&mut self, speaker: &str, text: &str) {
        if !text.is_empty() {
            output::note(format_args!("[{speaker}]"));
            self.rows = Rows::default();
            self.write(text);
        }
    }

    fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        // If something has come below the unfinished row, the text goes on in a new one.
        let replaces = editor::has_draft() && !self.rows.last.is_empty();
        if !replaces {
            self.rows = Rows::default();
        }
        let columns = usize::from(console::Term::stdout().size().1);
        let width = columns.saturating_sub(INDENT.len() + 1).max(MIN_WIDTH);
        let complete = self.rows.push(&visible(text), width);
        let rows = complete.iter().chain(Some(&self.rows.last).filter(|row| !row.is_empty()));
        let rows: Vec<_> = rows.map(|row| format!("{INDENT}{row}\n")).collect();
        editor::print_draft(&rows.concat(), replaces);
    }
}
