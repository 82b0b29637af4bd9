//! A thread as its person has seen it. Unlike what a model is sent, this is never summarised.

use korch_core::{Error, Message, Reply};
use serde::{Deserialize, Serialize};

use super::stored::StoredThread;
use crate::record::{MessagePart, Purpose};
use crate::report::Report;
use crate::state::{RunState, RunSummary, StepState};
use crate::status::Status;
use crate::transcript::Transcript;

/// One message of a thread, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// Its run's id, status, answer, pauses and cost.
    pub report: Report,
    /// When it was sent, in milliseconds since 1970.
    pub sent_at: u64,
    /// The message, and then the replies, results and steering messages. Where several agents worked
    /// side by side or one after the other, their answer stands for what they said.
    pub messages: Vec<Message>,
}

impl StoredThread {
    /// Its latest turns, oldest first: up to `limit` of them, before the turn of this id or from the
    /// end. Those that were rewound are left out.
    pub async fn turns(&self, before: Option<&str>, limit: usize) -> Result<Vec<Turn>, Error> {
        let mut turns = Vec::new();
        // Such a message is shown in the turn that took it, which is read after it.
        let mut steers = Vec::new();
        let mut query = self.query();
        query.before = before.map(Into::into);
        'pages: while turns.len() < limit || !steers.is_empty() {
            let page = self.runs.list(&query).await?;
            if page.is_empty() {
                break;
            }
            for run in page {
                if turns.len() >= limit && steers.is_empty() {
                    break 'pages;
                }
                query = query.before(run.run_id.as_str());
                let state = self.runs.state(&run.run_id).await?;
                match state.origin().thread.as_ref().map(|thread| &thread.purpose) {
                    Some(Purpose::Rewind(turn)) => {
                        query = query.before(turn.as_str());
                        steers.clear();
                        continue 'pages;
                    }
                    Some(Purpose::Steer(_)) if state.taken_by().is_some() => continue,
                    Some(Purpose::Steer(turn)) if run.is_unstarted => steers.push(turn.clone()),
                    _ => {}
                }
                steers.retain(|turn| *turn != run.run_id);
                for taken in state.taken_steers() {
                    turns.retain(|turn: &Turn| turn.report.run_id != *taken);
                }
                turns.push(Turn::of(&run, &state));
            }
        }
        turns.truncate(limit);
        turns.reverse();
        Ok(turns)
    }

    /// The messages of all its [turns](Self::turns), in a form that [`import`](Self::import) takes.
    pub async fn history(&self) -> Result<Vec<Message>, Error> {
        let turns = self.turns(None, usize::MAX).await?;
        let transcript: Transcript = turns.into_iter().flat_map(|turn| turn.messages).collect();
        Ok(transcript.messages().to_vec())
    }
}

impl Turn {
    fn of(run: &RunSummary, state: &RunState) -> Self {
        let report = state.report(run.status != Status::Interrupted);
        let messages = match state.imported() {
            [] => messages_of(state, &report),
            imported => imported.to_vec(),
        };
        Self { report, sent_at: run.created_at, messages }
    }
}

fn messages_of(state: &RunState, report: &Report) -> Vec<Message> {
    let mut shown = Transcript::default();
    shown.push(Message::User(state.origin().objective.clone()));
    let rounds: Vec<_> = state.conversations().filter(|(path, _)| path.is_round()).collect();
    let mut has_answer = false;
    match rounds[..] {
        [(_, only)] if only.step(1) != Some(&StepState::NestedSwarm) => {
            for (_, step) in only.steps().filter(|(_, step)| is_shown(step)) {
                let Some(message) = state.message_of(step) else { continue };
                has_answer =
                    matches!(&message, Message::Assistant(reply) if reply.calls.is_empty());
                shown.push(message);
            }
        }
        _ => {
            for steer in state.taken_steers().filter_map(|id| state.steer(id)) {
                shown.push(Message::User(steer.content.clone()));
            }
        }
    }
    if let Some(answer) = report.answer.as_ref().filter(|_| !has_answer) {
        let text = answer.as_str().map_or_else(|| answer.to_string(), Into::into);
        shown.push(Message::Assistant(Reply::say(text).into()));
    }
    if report.status.has_ended() {
        shown.close();
    }
    shown.messages().to_vec()
}

/// What korch or the agent's code told the model is not, and nor is text that hooks had yet to see.
fn is_shown(step: &StepState) -> bool {
    match step {
        StepState::UserMessage(parts) => matches!(parts[..], [MessagePart::Steering(_)]),
        StepState::Model(model) => !model.is_withheld(),
        _ => true,
    }
}
