//! The reducer's access to the state, and to its observer.

use std::sync::Arc;

use korch_core::Usage;

use crate::event::{Event, EventKind};
use crate::path::{Path, StepKey};
use crate::state::change::{Change, Step, StepKind};
use crate::state::conversation::ConversationState;
use crate::state::conversation::ScriptEvent;
use crate::state::run::{Incidents, RunState};
use crate::state::step::StepState;
use crate::untrusted::OutsideText;

pub(super) struct Reducer<'a> {
    pub state: &'a mut RunState,
    pub at: u64,
    /// What nobody observes is not built.
    pub change: Option<&'a mut Change>,
}

impl Reducer<'_> {
    pub(super) fn incidents(&mut self) -> &mut Incidents {
        self.state.incidents.get_or_insert_default()
    }

    /// The conversation of this path. A new one is the given agent's, or else the one's that the
    /// path names.
    pub(super) fn conversation(
        &mut self,
        path: &Path,
        agent: impl FnOnce() -> Option<Arc<str>>,
    ) -> &mut ConversationState {
        let conversations = &mut self.state.conversations;
        let position = conversations.get_index_of(path).unwrap_or_else(|| {
            let agent = agent().unwrap_or_else(|| path.scheduled_agent().into());
            conversations.insert_full(path.clone(), ConversationState::new(agent)).0
        });
        &mut conversations[position]
    }

    pub(super) fn step_or(
        &mut self,
        StepKey(path, number): &StepKey,
        new: StepState,
    ) -> &mut StepState {
        self.conversation(path, || None).step_or(*number, new)
    }

    pub(super) fn step_mut(&mut self, StepKey(path, number): &StepKey) -> Option<&mut StepState> {
        self.state.conversations.get_mut(path)?.step_mut(*number)
    }

    /// Tells an observer of an event, from the agent that has the conversation at this step.
    pub(super) fn emit(&mut self, path: &Path, step: u32, kind: impl FnOnce() -> EventKind) {
        if let Some(change) = &mut self.change {
            let event = Event::new(agent_at(self.state, path, step), path.clone(), kind());
            change.event = Some(Event { run: self.state.summary.run_id.clone(), ..event });
        }
    }

    pub(super) fn emit_stop(&mut self) {
        if let Some(change) = &mut self.change {
            change.event =
                Some(Event::stopped(self.state.summary.run_id.clone(), self.state.status()));
        }
    }

    pub(super) fn emit_call(&mut self, key: &StepKey) {
        if self.change.is_none() {
            return;
        }
        let StepKey(path, number) = key;
        let Some(conversation) = self.state.conversations.get(path) else { return };
        let Some(StepState::Tool(tool)) = conversation.step(*number) else { return };
        let Some(call) = conversation.call_of(tool) else { return };
        let called = EventKind::ToolCalled {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            args: conversation.args_of(tool).unwrap_or_default(),
        };
        self.emit(path, *number, || called);
    }

    pub(super) fn finish(
        &mut self,
        key: &StepKey,
        ms: u64,
        kind: impl FnOnce(&RunState) -> StepKind,
    ) {
        self.state.finished += 1;
        if let Some(change) = &mut self.change {
            let StepKey(path, step) = key.clone();
            change.step = Some(Step {
                number: self.state.finished,
                agent: agent_at(self.state, &path, step),
                kind: kind(self.state),
                at: self.at,
                path,
                step,
                ms,
            });
        }
    }

    /// The earliest mark of a conversation stands. That of a branch is its agent's, at once, and
    /// that of a script is its agent's from the next step on.
    pub(super) fn mark_untrusted(&mut self, path: &Path, since: u32, source: Arc<OutsideText>) {
        if let Some(StepKey(caller, step)) = self.state.script_step(path) {
            self.mark_untrusted(&caller, step.saturating_add(1), source.clone());
        }
        let (path, since) =
            self.state.trunk(path).map_or((path.clone(), since), |trunk| (trunk, 0));
        let mark = self.incidents().untrusted.entry(path).or_insert((since, source.clone()));
        if source.replaces(&mark.1) || (since < mark.0 && !mark.1.replaces(&source)) {
            mark.1 = source;
        }
        mark.0 = mark.0.min(since);
    }

    pub(super) fn note_in_script(&mut self, path: &Path, event: ScriptEvent) {
        if let Some(script) = &mut self.conversation(path, || None).script {
            script.events.push(event);
        }
    }

    pub(super) fn spend(&mut self, StepKey(path, step): &StepKey, usage: &Usage) {
        if let Some(change) = &mut self.change {
            change.usage = Some((agent_at(self.state, path, *step), *usage));
        }
    }
}

pub(super) fn agent_at(state: &RunState, path: &Path, step: u32) -> Arc<str> {
    match state.conversations.get(path) {
        Some(conversation) => conversation.agent_at(step).clone(),
        None => path.scheduled_agent().into(),
    }
}
