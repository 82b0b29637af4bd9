//! What each kind of record means.

use std::sync::Arc;

use korch_core::RunId;

use super::reducer::{Reducer, agent_at};
use crate::event::EventKind;
use crate::path::{Path, StepKey};
use crate::record::{
    AgentEntry, Entry, Inheritance, MessagePart, Record, RunEntry, StateUpdate, StepEntry,
};
use crate::state::change::{Change, StepKind};
use crate::state::conversation::AgentPhase;
use crate::state::conversation::ScriptState;
use crate::state::run::{Resolution, RunState, SteerState};
use crate::state::step::{EffectPhase, ModelPhase, StepState};

impl RunState {
    /// Takes in the run's next record.
    pub fn apply(&mut self, record: &Record) {
        Reducer { state: self, at: record.at, change: None }.reduce(record);
    }

    /// As [`apply`](Self::apply), and says what the record brought about.
    pub fn observe(&mut self, record: &Record) -> Change {
        let mut change = Change::default();
        Reducer { state: self, at: record.at, change: Some(&mut change) }.reduce(record);
        change
    }
}

impl Reducer<'_> {
    fn reduce(&mut self, record: &Record) {
        self.state.summary.apply(record);
        self.state.clock.apply(record);
        match &record.entry {
            Entry::Run(entry) => self.run(entry),
            Entry::Agent(path, entry) => self.agent(path, entry),
            Entry::Step(key, entry) => self.step(key, entry),
        }
    }

    fn run(&mut self, entry: &RunEntry) {
        match entry {
            RunEntry::Created(origin) => self.state.origin = Some(origin.clone()),
            RunEntry::Inherited(inheritance) | RunEntry::Checkpoint(inheritance) => {
                self.inherit(inheritance.clone());
            }
            RunEntry::Succession(succession) => {
                if let Some(mut inheritance) = self.state.inheritance.take() {
                    Arc::make_mut(&mut inheritance).pass_on(succession);
                    self.inherit(inheritance);
                }
            }
            RunEntry::Imported(messages) => self.incidents().imported = Some(messages.clone()),
            RunEntry::Steered(steer) => {
                let unheard = SteerState { steer: steer.clone(), heard_in: Vec::new() };
                self.incidents().steers.entry(steer.id.clone()).or_insert(unheard);
            }
            RunEntry::StateUpdated(update) => self.update_state(update),
            RunEntry::Signal(signal) => {
                let at = self.at;
                self.incidents().alarms.receive(signal, at);
            }
            RunEntry::Forked(fork) => {
                if !fork.is_news {
                    // What was allowed, was allowed for the original.
                    self.incidents().grants.clear();
                    self.incidents().doubts.forget_own_keys();
                }
                for call in &fork.side_effects {
                    self.incidents().doubts.add_forked(call);
                }
            }
            RunEntry::Opened(shape) => {
                self.state.shape = shape.clone().or(self.state.shape.take());
                self.state.stop = None;
                self.cut_off_running_steps();
            }
            RunEntry::Defined(digest, definition) => {
                self.state.definitions.insert(*digest, definition.clone());
            }
            RunEntry::Warning(text) => {
                self.incidents().warnings.push((Path::default(), text.clone()));
            }
            RunEntry::Stopped(stop) => {
                self.state.stop = Some(stop.clone());
                self.cut_off_running_steps();
                self.emit_stop();
            }
            RunEntry::Cancelled => {
                self.give_up_pending_calls(None);
                // A run that is being driven stops when its driver says so.
                if self.state.stop.is_some() || self.state.summary.is_unstarted {
                    self.emit_stop();
                }
            }
            RunEntry::Followed => self.give_up_pending_calls(None),
            RunEntry::Labelled(_) | RunEntry::Dismissed(_) => {}
        }
    }

    fn inherit(&mut self, inheritance: Arc<Inheritance>) {
        if !inheritance.earlier_calls.is_empty() {
            self.incidents().doubts.inherit(&inheritance.earlier_calls);
        }
        if !inheritance.grants.is_empty() {
            self.incidents().grants.clone_from(&inheritance.grants);
        }
        self.state.inheritance = Some(inheritance);
    }

    fn update_state(&mut self, update: &StateUpdate) {
        let incidents = self.incidents();
        let version = incidents.shared.get(&update.key).map_or(0, |(_, version)| *version);
        if version != update.version || incidents.updates.contains_key(&update.id) {
            return;
        }
        incidents.updates.insert(update.id, update.result.clone());
        let (shared, version) = incidents.shared.entry(update.key.clone()).or_default();
        *version = version.saturating_add(1);
        update.patch.apply(Arc::make_mut(&mut shared.value));
        shared.untrusted.clone_from(&update.untrusted);
        let value = shared.value.clone();
        self.emit(&Path::default(), 0, || EventKind::StateChanged {
            key: update.key.clone(),
            value,
        });
    }

    fn take_steer(&mut self, StepKey(path, step): &StepKey, id: &RunId) {
        let Some(known) = self.incidents().steers.get_mut(id) else { return };
        known.heard_in.push(path.without_rounds());
        let content = known.steer.content.clone();
        self.emit(path, *step, || EventKind::Steered { id: id.clone(), content });
    }

    fn agent(&mut self, path: &Path, entry: &AgentEntry) {
        let agent = match entry {
            AgentEntry::Started(agent) => Some(agent.clone()),
            AgentEntry::Script(_) => path.parent_step().map(|it| agent_at(self.state, &it.0, it.1)),
            _ => None,
        };
        let began = self.at;
        let conversation = self.conversation(path, || agent);
        match entry {
            AgentEntry::Script(seed) => {
                let script = ScriptState { seed: *seed, began, events: Vec::new(), failure: None };
                conversation.script.get_or_insert(script.into());
            }
            AgentEntry::ScriptFailed(why) => {
                if let Some(script) = &mut conversation.script {
                    script.failure = Some(why.clone());
                }
            }
            AgentEntry::Started(_) => {
                let before = std::mem::replace(&mut conversation.phase, AgentPhase::Started);
                if matches!(before, AgentPhase::Failed(_)) {
                    self.retry_last_steps(path);
                }
                self.emit(path, 0, || EventKind::AgentStarted);
            }
            AgentEntry::Untrusted(since, source) => {
                self.mark_untrusted(path, *since, source.clone())
            }
            AgentEntry::Warning(text) => {
                self.incidents().warnings.push((path.clone(), text.clone()));
                self.emit(path, u32::MAX, || EventKind::Warning { message: text.to_string() });
            }
            AgentEntry::Ended(ending) => {
                conversation.phase = AgentPhase::Ended(ending.clone());
                self.give_up_pending_calls(Some(path));
                self.emit(path, 0, || EventKind::AgentEnded { output: ending.output.clone() });
            }
            AgentEntry::Failed(error) => {
                conversation.phase = AgentPhase::Failed(error.clone());
                self.emit(path, 0, || EventKind::AgentFailed { error: (**error).clone() });
            }
        }
    }

    pub(super) fn step(&mut self, key: &StepKey, entry: &StepEntry) {
        match entry {
            StepEntry::UserMessage(parts) => {
                self.step_or(key, StepState::UserMessage(parts.clone()));
                self.finish(key, 0, |state| StepKind::UserMessage(state.message(parts)));
                if let [MessagePart::Steering(id)] = &parts[..] {
                    self.take_steer(key, id);
                }
            }
            StepEntry::Model(entry) => self.model(key, entry),
            StepEntry::Tool(entry) => self.tool(key, entry),
            StepEntry::Effect(entry) => self.effect(key, entry),
            StepEntry::Wait(entry) => self.wait(key, entry),
            StepEntry::Output(entry) => self.output(key, entry),
            StepEntry::Branch(name) => {
                let StepKey(path, number) = key;
                self.step_or(key, StepState::Branch(name.clone()));
                let agent = self.conversation(path, || None).agent_at(*number).clone();
                self.conversation(&path.child(*number), || Some(agent));
            }
            StepEntry::NestedSwarm => _ = self.step_or(key, StepState::NestedSwarm),
            StepEntry::Paused(pause) => self.paused(key, pause),
            StepEntry::Notified(pause) => {
                if let Some(pause) = self.incidents().pauses.get_mut(pause) {
                    pause.is_notified = true;
                }
            }
            // A worker has only its own task's pauses, and the grants and signals of all.
            StepEntry::Decided(decided) => {
                let new = decided.grant.clone().filter(|it| !self.state.grants().contains(it));
                self.incidents().grants.extend(new);
                if let Some(pause) =
                    self.resolve(&decided.pause, Resolution::Decided(decided.clone()))
                {
                    self.decided(&pause, &decided.decision);
                }
            }
            StepEntry::Signalled(receipt) => {
                self.incidents().alarms.take(&receipt.name, receipt.number);
                self.resolve(&receipt.pause, Resolution::Signalled);
            }
            StepEntry::Expired(pause) => _ = self.resolve(pause, Resolution::Expired),
            StepEntry::Withdrawn(pause) => _ = self.resolve(pause, Resolution::Withdrawn),
        }
    }

    /// A failure stands if its agent went on after it. One that the agent ended on is tried again.
    fn retry_last_steps(&mut self, path: &Path) {
        let mut paths = vec![path.clone()];
        while let Some(path) = paths.pop() {
            let Some(conversation) = self.state.conversations.get_mut(&path) else { continue };
            let newest_first = conversation.steps().rev();
            let branches = newest_first.take_while(|(_, it)| matches!(it, StepState::Branch(_)));
            paths.extend(branches.map(|(number, _)| path.child(number)));
            let last = conversation.steps().next_back().filter(|(_, it)| it.failure().is_some());
            match last.map(|(number, _)| number).and_then(|number| conversation.step_mut(number)) {
                Some(StepState::Model(model)) => model.phase = ModelPhase::New,
                Some(StepState::Effect(effect)) => {
                    effect.phase = effect.tried.map_or(EffectPhase::New, |_| EffectPhase::CutOff);
                }
                Some(StepState::Output(output)) => output.failure = None,
                _ => {}
            }
        }
    }
}
