//! What a run that has ended passes on to the run that follows it.

use std::sync::Arc;

use korch_core::{ErrorCode, Message, ToolResult};

use super::conversation::ConversationState;
use super::run::RunState;
use super::step::{StepState, ToolStep};
use super::transcripts::edits_of;
use crate::path::{Path, StepKey};
use crate::pause::EarlierCall;
use crate::record::{CallSource, Inheritance, InheritedConversation, Purpose};
use crate::status::Status;
use crate::transcript::Edit;
use crate::untrusted::OutsideText;

const CANCELLED_NOTE: &str =
    "(That was cancelled before it was answered. Do not act on it unless you are asked again.)";

impl RunState {
    /// What the run inherited, with all that was said and done in it.
    pub(crate) fn into_inheritance(mut self) -> Inheritance {
        let mut next = self.inheritance.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        let dropped = next.dropped();
        let was_told = self.pass_conversations(&Path::default(), &mut next);
        // Or no summary would ever make an import smaller.
        if next.dropped() > dropped {
            (next.common, next.common_untrusted) = Default::default();
        }
        let mut started = self.conversations().map(|(path, _)| path.root_agent());
        next.entry = started.next().map(Into::into).or(next.entry);

        let id = &self.summary.run_id;
        let was_taken = next.taken.contains(id);
        next.taken.retain(|taken| taken != id);
        next.taken.extend(self.taken_steers().cloned());
        if !was_told && !was_taken && self.status() != Status::Completed {
            let is_first = next.conversations.is_empty();
            add_everywhere(&mut next, &[Message::User(self.origin().objective.clone())], is_first);
        }
        if !was_taken && self.status() == Status::Cancelled {
            mark_as_cancelled(&mut next);
        }
        self.pass_import(&mut next);
        if !was_taken && self.has_message() {
            next.said.push(&self.origin().objective.text);
        }
        for steer in self.taken_steers().filter_map(|id| self.steer(id)) {
            next.said.push(&steer.content.text);
        }

        next.grants = self.summary.thread.iter().flat_map(|_| self.grants()).cloned().collect();
        let updated = self.incidents().shared.iter();
        next.state.extend(updated.map(|(key, (value, _))| (key.clone(), value.clone())));
        let forked = self.forked_with().filter(|call| !self.has_settled(call)).cloned();
        let dated =
            |call: EarlierCall| EarlierCall { run: call.run.clone().or(Some(id.clone())), ..call };
        next.earlier_calls =
            self.without_known_end(false).into_iter().chain(forked).map(dated).collect();
        next
    }

    /// Whether its objective is a person's message, and not the title of an import or a rewind.
    fn has_message(&self) -> bool {
        let purpose = self.origin().thread.as_ref().map(|place| &place.purpose);
        !matches!(purpose, Some(Purpose::Import | Purpose::Rewind(_)))
    }

    /// Nobody knows what the model of an imported conversation had read.
    fn pass_import(&self, next: &mut Inheritance) {
        add_everywhere(next, self.imported(), true);
        let mut has_reply = false;
        for message in self.imported() {
            match message {
                Message::User(content) => next.said.push(&content.text),
                _ => has_reply = true,
            }
        }
        if has_reply {
            let (run, nowhere) = (self.summary.run_id.clone(), StepKey(Path::default(), 0));
            let source =
                Arc::new(OutsideText::new(OutsideText::IMPORT, Arc::default(), run, nowhere));
            let known = next.conversations.values_mut().map(|it| &mut it.untrusted);
            for mark in known.chain([&mut next.common_untrusted]) {
                mark.get_or_insert_with(|| source.clone());
            }
        }
    }

    /// Adds the rounds of the agents of the swarm that works under this path. Returns whether any of
    /// them told its model anything.
    fn pass_conversations(&self, scope: &Path, next: &mut Inheritance) -> bool {
        let mut was_told = false;
        for (path, first) in self.conversations() {
            let agent = path.scheduled_agent();
            if *path != scope.round(agent, 1) {
                continue;
            }
            if first.step(1) == Some(&StepState::NestedSwarm) {
                was_told |= self.pass_conversations(&path.child(1), next);
                continue;
            }
            let mut steps = self.rounds(scope, agent).flat_map(|round| round.steps());
            if !steps.any(|(_, step)| matches!(step, StepState::UserMessage(_))) {
                continue;
            }
            was_told = true;
            let fresh = || InheritedConversation {
                messages: next.common.clone(),
                holder: None,
                untrusted: next.common_untrusted.clone(),
                clean_messages: 0,
            };
            let conversation = next.conversations.entry(path.clone()).or_insert_with(fresh);
            for (number, round) in (1..).zip(self.rounds(scope, agent)) {
                self.pass_round(&scope.round(agent, number), round, conversation);
                conversation.holder =
                    Some(round.agent_at(u32::MAX).clone()).filter(|it| **it != *agent);
            }
            conversation.messages.close();
        }
        was_told
    }

    fn pass_round(&self, path: &Path, round: &ConversationState, to: &mut InheritedConversation) {
        for (number, step) in round.steps() {
            // The step that brings the mark is not clean itself.
            let next = number.saturating_add(1);
            if to.untrusted.is_none()
                && let Some(source) = self.untrusted(path, next)
            {
                to.untrusted = Some(source.clone());
                to.clean_messages = to.messages.messages().len();
            }
            for edit in edits_of(step) {
                if let Edit::Replaced { from, .. } = **edit {
                    to.clean_messages = to.clean_messages.min(from);
                }
            }
            self.add_step(step, &mut to.messages, || {
                self.cut_off_note(round, &path.child(number), step)
            });
        }
        to.untrusted = self.untrusted(path, u32::MAX).cloned().or(to.untrusted.take());
    }

    /// The result of a call whose run ended after it had begun. The model must not take it for one
    /// that was not made.
    fn cut_off_note(
        &self,
        conversation: &ConversationState,
        child: &Path,
        step: &StepState,
    ) -> Option<Message> {
        let StepState::Tool(tool @ ToolStep { call: CallSource::Reply(..), .. }) = step else {
            return None;
        };
        let why = match (self.script_side_effects(child), tool.phase.outcome()) {
            (Some(made), _) => format!("its turn ended before the script had a result. {made}"),
            _ if !tool.took_effect => return None,
            (_, Some(_)) => {
                "the call was made, but its turn ended before its result was let through".into()
            }
            _ => "its turn ended before the call had a result; it may have taken effect".into(),
        };
        let call = conversation.call_of(tool)?;
        Some(Message::Tool(ToolResult::failed(call, ErrorCode::ToolConnectionLost, &why).into()))
    }
}

/// A message with no reply reads as part of the next one, so its orders would be carried out.
fn mark_as_cancelled(next: &mut Inheritance) {
    let known = next.conversations.values_mut().map(|it| &mut it.messages);
    for transcript in known.chain([&mut next.common]) {
        if let Some(Message::User(last)) = transcript.messages().last()
            && &*last.text != CANCELLED_NOTE
        {
            transcript.push(Message::user(CANCELLED_NOTE));
        }
    }
}

fn add_everywhere(next: &mut Inheritance, messages: &[Message], to_new_agents: bool) {
    let known = next.conversations.values_mut().map(|it| &mut it.messages);
    for transcript in known.chain(to_new_agents.then_some(&mut next.common)) {
        for message in messages {
            transcript.push(message.clone());
        }
    }
}
