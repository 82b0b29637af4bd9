//! What the records of one step mean.

use std::sync::Arc;

use korch_core::{Reply, Trust};

use super::reducer::Reducer;
use crate::event::EventKind;
use crate::path::StepKey;
use crate::record::{
    CallSource, EffectEntry, ModelEntry, OutputEntry, Repeat, ToolEntry, ToolOutcome, WaitEntry,
    WaitFor,
};
use crate::state::change::StepKind;
use crate::state::conversation::ScriptEvent;
use crate::state::step::{
    EffectPhase, EffectStep, ModelPhase, ModelStep, OutputStep, StepState, ToolPhase, ToolStep,
    WaitStep,
};
use crate::state::summary::usage_of;
use crate::status::Status;
use crate::untrusted::OutsideText;

impl Reducer<'_> {
    pub(super) fn model(&mut self, key: &StepKey, entry: &ModelEntry) {
        let StepState::Model(model) = self.step_or(key, StepState::Model(ModelStep::default()))
        else {
            return;
        };
        match entry {
            ModelEntry::ConfigSet(config) => {
                model.config = Some(*config);
                if let Some(change) = &mut self.change {
                    change.config = self.state.config(*config).cloned();
                }
            }
            ModelEntry::Edited(edit) => {
                model.preparation.get_or_insert_default().edits.push(edit.clone());
            }
            ModelEntry::Screened { instructions } => {
                let preparation = model.preparation.get_or_insert_default();
                preparation.is_screened = true;
                preparation.instructions = *instructions;
            }
            ModelEntry::UsageSpent(_) => {}
            ModelEntry::Replied { reply, ms, withheld } => {
                model.phase = ModelPhase::Replied(reply.clone());
                if *withheld {
                    model.preparation.get_or_insert_default().is_withheld = true;
                }
                self.finish(key, *ms, |_| StepKind::Replied(reply.clone()));
                self.emit(&key.0, key.1, || EventKind::Replied {
                    reply: if *withheld { without_text(reply) } else { reply.clone() },
                });
            }
            ModelEntry::Interrupted(reply) => {
                model.phase = ModelPhase::Interrupted(reply.clone());
                self.finish(key, 0, |_| StepKind::Replied(reply.clone()));
            }
            ModelEntry::Failed(error) => model.phase = ModelPhase::Failed(error.clone()),
        }
        if let Some(usage) = usage_of(entry) {
            self.spend(key, usage);
        }
    }

    pub(super) fn tool(&mut self, key: &StepKey, entry: &ToolEntry) {
        if let ToolEntry::Requested { call, concurrent } = entry {
            self.step_or(key, StepState::Tool(ToolStep::new(call.clone(), *concurrent)));
            if matches!(call, CallSource::Direct(_)) {
                self.note_in_script(&key.0, ScriptEvent::Called(key.1));
            }
            return;
        }
        // A driver that finds a cancellation ahead of a start does not make the call.
        let is_cancelled = self.state.status() == Status::Cancelled;
        let Some(StepState::Tool(tool)) = self.step_mut(key) else { return };
        match entry {
            ToolEntry::Requested { .. } => {}
            ToolEntry::Screened(args) => {
                tool.is_screened = true;
                tool.args = args.clone().or(tool.args.take());
            }
            ToolEntry::Started { repeat, args, .. } => {
                tool.args = args.clone().or(tool.args.take());
                let is_retry = tool.tried.replace(*repeat).is_some();
                tool.handle = None;
                tool.lost_a_try = tool.took_effect;
                tool.took_effect |= *repeat == Repeat::Unsafe && !is_cancelled;
                if is_retry {
                    self.note_retry(key);
                }
                self.set_tool_phase(key, ToolPhase::Started);
                self.settle_step(key);
                self.emit_call(key);
            }
            ToolEntry::HandleKept(handle) if tool.phase == ToolPhase::Started => {
                tool.handle = Some(handle.clone());
            }
            ToolEntry::HandleKept(_) => {}
            ToolEntry::Rejoined => {
                self.set_tool_phase(key, ToolPhase::Started);
                self.settle_step(key);
                self.emit_call(key);
            }
            ToolEntry::Abandoned => self.cut_off(key),
            ToolEntry::Reconciled(true) => self.settle_step(key),
            ToolEntry::Reconciled(false) => {
                tool.took_effect = false;
                tool.lost_a_try = false;
                tool.tried = None;
                let next =
                    tool.approval.as_ref().map_or(ToolPhase::New, |_| ToolPhase::AwaitingApproval);
                self.note_retry(key);
                self.set_tool_phase(key, next);
                self.settle_step(key);
            }
            ToolEntry::Settled(call) => self.incidents().doubts.settle(call),
            ToolEntry::Found(call) => self.incidents().doubts.add_found(key, call),
            ToolEntry::Held { outcome, review } => {
                self.end_try(key, outcome);
                let outcome = outcome.clone();
                self.set_tool_phase(key, ToolPhase::Held { outcome, review: *review });
            }
            ToolEntry::Passed => {
                if let Some(outcome) = tool.phase.outcome().cloned() {
                    self.finish_call(key, outcome);
                }
            }
            ToolEntry::Finished(outcome) => {
                self.end_try(key, outcome);
                self.finish_call(key, outcome.clone());
            }
        }
    }

    /// Takes in a call's first result, which says whether its try has a known end.
    fn end_try(&mut self, key: &StepKey, outcome: &ToolOutcome) {
        let Some(StepState::Tool(tool)) = self.step_mut(key) else { return };
        tool.handle = None;
        if !matches!(tool.phase, ToolPhase::Started | ToolPhase::Waiting(_)) {
            return;
        }
        if outcome.effects.as_ref().is_some_and(|effects| effects.in_doubt) {
            self.raise_doubt(key);
        } else if outcome.result.error.is_some() {
            tool.took_effect = tool.lost_a_try;
        }
    }

    fn finish_call(&mut self, key: &StepKey, outcome: ToolOutcome) {
        let StepKey(path, number) = key;
        self.finish(key, outcome.ms, |_| StepKind::Result(outcome.result.clone()));
        self.emit(path, *number, || EventKind::ToolReturned { result: outcome.result.clone() });
        let next = number.saturating_add(1);
        if outcome.result.trust == Trust::Untrusted
            && self.state.untrusted(path, next).is_none_or(|source| source.is_import())
        {
            let agent = self.conversation(path, || None).agent_at(*number).clone();
            let run = self.state.summary.run_id.clone();
            self.mark_untrusted(
                path,
                next,
                OutsideText::new(&outcome.result.tool, agent, run, key.clone()).into(),
            );
        }
        if let Some(agent) = outcome.effects.as_ref().and_then(|effects| effects.transfer.clone()) {
            // The other calls of the reply are still the first agent's.
            let conversation = self.conversation(path, || None);
            let last = conversation.steps().next_back().map_or(*number, |(last, _)| last);
            conversation.handoffs.push((last, agent));
        }
        self.note_in_script(path, ScriptEvent::Returned(*number, self.at));
        self.set_tool_phase(key, ToolPhase::Done(outcome));
    }

    pub(super) fn effect(&mut self, key: &StepKey, entry: &EffectEntry) {
        let at = self.at;
        if let EffectEntry::Requested(name) = entry {
            let effect = EffectStep {
                phase: EffectPhase::New,
                name: name.clone(),
                tried: None,
                lost_a_try: false,
                since: at,
            };
            self.step_or(key, StepState::Effect(effect));
            return;
        }
        let is_cancelled = self.state.status() == Status::Cancelled;
        let Some(StepState::Effect(effect)) = self.step_mut(key) else { return };
        match entry {
            EffectEntry::Requested(_) => {}
            EffectEntry::Started(repeat) => {
                effect.lost_a_try |= effect.tried == Some(Repeat::Unsafe);
                let is_retry = effect.tried.is_some();
                effect.tried = (!is_cancelled).then_some(*repeat);
                effect.since = at;
                if is_retry {
                    self.note_retry(key);
                }
                self.set_effect_phase(key, EffectPhase::Started);
                self.settle_step(key);
            }
            EffectEntry::Abandoned => self.cut_off(key),
            EffectEntry::Finished(value) => {
                let name = effect.name.clone();
                let ms = at.saturating_sub(effect.since);
                self.set_effect_phase(key, EffectPhase::Done(value.clone()));
                self.finish(key, ms, |_| StepKind::Value { name, value: value.clone() });
            }
            EffectEntry::Failed(error) => {
                if effect.phase != EffectPhase::CutOff {
                    effect.tried = None;
                }
                self.set_effect_phase(key, EffectPhase::Failed(error.clone()));
            }
        }
    }

    pub(super) fn wait(&mut self, key: &StepKey, entry: &WaitEntry) {
        let at = self.at;
        match entry {
            WaitEntry::Requested(target) => {
                let wait = WaitStep { target: target.clone(), pause: None, value: None, since: at };
                self.step_or(key, StepState::Wait(wait));
            }
            WaitEntry::Finished(value) => {
                let Some(StepState::Wait(wait)) = self.step_mut(key) else { return };
                wait.value = Some(value.clone());
                let value = value.clone();
                let kind = match wait.target.clone() {
                    WaitFor::Answer(question) => StepKind::Answer { question, answer: value },
                    WaitFor::Time => StepKind::Value { name: "sleep".into(), value },
                    WaitFor::Signal(name) => {
                        StepKind::Value { name: format!("signal {name}").into(), value }
                    }
                };
                let ms = at.saturating_sub(wait.since);
                self.finish(key, ms, |_| kind);
            }
        }
    }

    pub(super) fn output(&mut self, key: &StepKey, entry: &OutputEntry) {
        let StepState::Output(output) = self.step_or(key, StepState::Output(OutputStep::default()))
        else {
            return;
        };
        match entry {
            OutputEntry::Screened(changed) => {
                output.is_screened = true;
                output.changed.clone_from(changed);
            }
            OutputEntry::Edited(edit) => output.edit = Some(edit.clone()),
            OutputEntry::Failed(error) => output.failure = Some(error.clone()),
        }
    }
}

fn without_text(reply: &Reply) -> Arc<Reply> {
    let mut shown = Reply::default();
    shown.usage = reply.usage;
    shown.finish = reply.finish.clone();
    shown.into()
}
