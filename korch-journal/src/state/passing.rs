//! What a run that has ended passes on to the run that follows it.

use std::sync::Arc;

use korch_core::Message;

use super::run::RunState;
use super::step::StepState;
use crate::path::Path;
use crate::pause::EarlierCall;
use crate::record::{Inheritance, InheritedConversation};
use crate::status::Status;

impl RunState {
    /// What the run inherited, with all that was said and done in it.
    pub(crate) fn into_inheritance(mut self) -> Inheritance {
        let mut next = self.inheritance.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        let dropped = next.dropped();
        let was_told = self.pass_conversations(&Path::default(), &mut next);
        // Or no summary would ever make an import smaller.
        if next.dropped() > dropped {
            next.common = Default::default();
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
        add_everywhere(&mut next, self.imported(), true);

        next.grants = self.summary.thread.iter().flat_map(|_| self.grants()).cloned().collect();
        let forked = self.forked_with().filter(|call| !self.has_settled(call)).cloned();
        let dated =
            |call: EarlierCall| EarlierCall { run: call.run.clone().or(Some(id.clone())), ..call };
        next.earlier_calls = self.in_doubt(false).into_iter().chain(forked).map(dated).collect();
        next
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
            let fresh = || InheritedConversation { messages: next.common.clone(), holder: None };
            let conversation = next.conversations.entry(path.clone()).or_insert_with(fresh);
            for round in self.rounds(scope, agent) {
                self.add_steps(round, &mut conversation.messages);
                conversation.holder =
                    Some(round.agent_at(u32::MAX).clone()).filter(|it| **it != *agent);
            }
            conversation.messages.close();
        }
        was_told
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
