//! The transcripts that a run's steps make.

use std::sync::Arc;

use korch_core::Message;

use super::conversation::ConversationState;
use super::run::RunState;
use super::step::{ModelPhase, StepState, ToolPhase};
use crate::path::{Path, StepKey};
use crate::record::CallSource;
use crate::transcript::{Edit, Transcript};

pub(super) fn edits_of(step: &StepState) -> &[Arc<Edit>] {
    match step {
        StepState::Model(model) => model.edits(),
        StepState::Output(output) => output.edit.as_slice(),
        _ => &[],
    }
}

impl RunState {
    /// Whether a conversation goes on from run to run, and hears steering messages: it is a round of
    /// an agent, at the top or in a nested swarm, and no item, delegation or branch.
    pub fn is_lasting(&self, path: &Path) -> bool {
        let mut parts = path.as_str().rsplitn(3, '/').skip(1);
        !path.is_in_item()
            && match (parts.next().map(str::parse), parts.next().map(Path::from)) {
                (None, _) => !path.is_run(),
                (Some(Ok(step)), Some(outer)) => {
                    self.is_lasting(&outer)
                        && self.step(&StepKey(outer, step)) == Some(&StepState::NestedSwarm)
                }
                _ => false,
            }
    }

    /// What the conversation of this path begins with, from the runs before.
    pub fn inherited_transcript(&self, path: &Path) -> Option<&Transcript> {
        let inheritance = self.inheritance()?;
        let own = inheritance.conversations.get(path).map(|it| &it.messages);
        own.or_else(|| {
            (path.is_first_round() && self.is_lasting(path)).then_some(&inheritance.common)
        })
    }

    /// The agent that the conversation of this path was handed over to in the runs before.
    pub fn inherited_holder(&self, path: &Path) -> Option<&str> {
        self.inheritance()?.conversations.get(path)?.holder.as_deref()
    }

    /// An agent's conversation from its first round up to this one, or to its last. `scope` is the
    /// path that its swarm works under.
    pub fn transcript(&self, scope: &Path, agent: &str, rounds: u32) -> Transcript {
        let inherited = self.inherited_transcript(&scope.round(agent, 1));
        let mut transcript = inherited.cloned().unwrap_or_default();
        for conversation in self.rounds(scope, agent).take(rounds as usize) {
            conversation
                .steps()
                .for_each(|(_, step)| self.add_step(step, &mut transcript, || None));
        }
        transcript
    }

    /// The rounds that an agent has begun.
    pub(crate) fn rounds<'a>(
        &'a self,
        scope: &'a Path,
        agent: &'a str,
    ) -> impl Iterator<Item = &'a ConversationState> {
        (1..).map_while(|round| self.conversation(scope.round(agent, round).as_str()))
    }

    /// `unfinished` gives the message of a step that has none of its own.
    pub(super) fn add_step(
        &self,
        step: &StepState,
        transcript: &mut Transcript,
        unfinished: impl FnOnce() -> Option<Message>,
    ) {
        edits_of(step).iter().for_each(|edit| transcript.edit(edit));
        if let Some(message) = self.message_of(step).or_else(unfinished) {
            transcript.push(message);
        }
    }

    /// The message that a step adds. What the agent's own code does adds none.
    pub(crate) fn message_of(&self, step: &StepState) -> Option<Message> {
        match step {
            StepState::UserMessage(parts) => Some(Message::User(self.message(parts).join())),
            StepState::Model(model) => match &model.phase {
                ModelPhase::Replied(reply) | ModelPhase::Interrupted(reply) => {
                    Some(Message::Assistant(reply.clone()))
                }
                ModelPhase::New | ModelPhase::Failed(_) => None,
            },
            StepState::Tool(tool) => match (&tool.call, &tool.phase) {
                (CallSource::Reply(..), ToolPhase::Done(outcome)) => {
                    Some(Message::Tool(outcome.result.clone()))
                }
                _ => None,
            },
            _ => None,
        }
    }
}
