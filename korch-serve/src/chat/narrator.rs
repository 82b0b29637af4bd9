//! Decides what a client sees of a turn's events. A stream and the history both come from this, so
//! they agree, down to their ids.
//!
//! One conversation is shown: the first to start of those that answer. Of delegates and scripts that
//! leaves the call and its result, and of any other agent its output, if that is part of the answer.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use korch_core::{Connector, Content, Error, ErrorCode, Reply, RunId, ToolResult};
use korch_journal::{Event, EventKind, Origin, Path, RunState};
use serde::Deserialize;
use serde_json::Value;

use super::update::{Call, Outcome, Seen, Update};
use crate::host::Host;

pub(super) struct Narrator {
    host: Host,
    turn: RunId,
    /// The names of the tools that the turn's sender has brought.
    declared: HashSet<String>,
    /// The tools whose results the client has been asked for.
    run_by_client: HashSet<String>,
    speaker: Option<Path>,
    /// How many steps are whole.
    steps: usize,
    draft: Option<Draft>,
    /// The calls that have no result yet, by the model's ids.
    open_calls: BTreeMap<String, Call>,
    last_words: Option<Arc<Reply>>,
    /// The speaker's output.
    spoken: Option<Value>,
    has_other_outputs: bool,
    pub seen: Seen,
    /// What it has to tell.
    pub updates: Vec<Update>,
}

/// What has been told of a reply that is still coming.
#[derive(Default)]
struct Draft {
    reasoning: String,
    text: String,
}

impl Narrator {
    pub fn new(host: &Host, turn: &RunId, origin: &Origin, seen: Seen) -> Self {
        let declared = origin.client.iter().flat_map(|client| &client.tools);
        Self {
            host: host.clone(),
            turn: turn.clone(),
            declared: declared.map(|tool| tool.name.clone()).collect(),
            run_by_client: HashSet::new(),
            speaker: None,
            steps: 0,
            draft: None,
            open_calls: BTreeMap::new(),
            last_words: None,
            spoken: None,
            has_other_outputs: false,
            seen,
            updates: Vec::new(),
        }
    }

    pub fn take(&mut self, Event { agent, path, kind, .. }: Event) {
        let is_speaker = self.speaker.as_ref() == Some(&path);
        match kind {
            EventKind::AgentStarted if self.speaker.is_none() => {
                self.speaker = self.host.swarm().answers_in(&path).then_some(path);
            }
            EventKind::AgentEnded { output } if is_speaker => {
                if !self.has_said(&output) {
                    self.say(&agent, &output);
                }
                self.spoken = Some(output);
            }
            EventKind::AgentEnded { output } if path.is_round() => {
                self.has_other_outputs |= self.spoken.as_ref() != Some(&output);
            }
            EventKind::StateChanged { key, value } if self.host.shown_state.contains(&key) => {
                self.updates.push(Update::State { key, value });
            }
            EventKind::Steered { id, content } if self.seen.ids.insert(id.to_string()) => {
                self.updates.push(Update::Steered { id, content });
            }
            EventKind::Paused { pause } if pause.for_client => {
                self.run_by_client.extend(pause.tool.clone());
            }
            EventKind::PauseEnded { pause, .. } => self.updates.push(Update::Settled(pause)),
            _ if !is_speaker => {}
            EventKind::ReasoningDelta { text } => {
                if let Some(draft) = self.draft(&agent) {
                    draft.reasoning.push_str(&text);
                    self.updates.push(Update::Reasoning(text));
                }
            }
            EventKind::TextDelta { text } => {
                if let Some(draft) = self.draft(&agent) {
                    draft.text.push_str(&text);
                    self.updates.push(Update::Text(text));
                }
            }
            EventKind::ReplyRestarted => self.restart(),
            EventKind::Replied { reply } => self.reply(&agent, reply),
            // A client runs its tool as soon as it sees the call, so it is shown that when asked to.
            EventKind::ToolCalled { call_id, tool, .. } if !self.may_be_clients(&tool) => {
                if let Some(call) = self.open_calls.get(&call_id).cloned() {
                    self.show(call);
                }
            }
            EventKind::ToolReturned { result } => {
                if let Some(call) = self.open_calls.remove(&result.call_id) {
                    self.answer(call, self.shown_content(&result), result.error.is_some());
                }
            }
            _ => {}
        }
    }

    /// The call of this id, if that conversation is the one that is shown.
    pub fn open_call(&self, path: &Path, id: &str) -> Option<&Call> {
        self.open_calls.get(id).filter(|_| self.speaker.as_ref() == Some(path))
    }

    pub fn may_be_clients(&self, tool: &str) -> bool {
        let registered = || self.host.swarm().registry().get(tool);
        self.declared.contains(tool) || registered().as_ref().is_some_and(Connector::is_in_client)
    }

    pub fn is_in_a_reply(&self) -> bool {
        self.draft.is_some()
    }

    /// Whether the answer may have more than it has told.
    pub fn lacks_answer(&self) -> bool {
        self.has_other_outputs
    }

    /// Tells the rest of the answer of a turn that has completed.
    pub fn tell_answer(&mut self, state: &RunState) {
        for agent in state.stop().into_iter().flat_map(|stop| &stop.answer) {
            let is_speaker = self.speaker.as_ref().is_some_and(|it| *it.root_agent() == **agent);
            if let Some(output) = state.latest_output(agent)
                && !(is_speaker && self.spoken.as_ref() == Some(output))
            {
                self.say(agent, output);
            }
        }
    }

    /// Gives an end to each call that was shown, once the turn has ended without its result.
    pub fn close_calls(&mut self) {
        for call in std::mem::take(&mut self.open_calls).into_values() {
            if self.seen.ids.contains(&call.id) {
                self.answer(call, "The turn ended before this call had a result.".into(), true);
            }
        }
    }

    pub fn restart(&mut self) {
        if self.draft.take().is_some() {
            self.updates.push(Update::Restart);
        }
    }

    /// The step that is under way, unless the client has all of it.
    fn draft(&mut self, agent: &Arc<str>) -> Option<&mut Draft> {
        if self.steps < self.seen.steps {
            return None;
        }
        if self.draft.is_none() {
            let id = Seen::step_id(&self.turn, self.steps + 1);
            self.updates.push(Update::Step { id, agent: agent.clone() });
        }
        Some(self.draft.get_or_insert_default())
    }

    fn reply(&mut self, agent: &Arc<str>, reply: Arc<Reply>) {
        // A reply that hooks have yet to see comes empty, and what they pass finishes its step.
        if reply.text.is_empty() && reply.reasoning_text().is_empty() && reply.calls.is_empty() {
            return;
        }
        self.finish_step(agent, reply.reasoning_text(), &reply.text);
        for call in &reply.calls {
            let shown = Call {
                id: format!("{}-call-{}", self.turn, call.id),
                step: Some((Seen::step_id(&self.turn, self.steps), self.steps)),
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
            };
            self.open_calls.insert(call.id.clone(), shown);
        }
        if !reply.text.trim().is_empty() {
            self.last_words = Some(reply);
        }
    }

    /// Tells what the deltas have not, which is everything if another process drives the turn.
    fn finish_step(&mut self, agent: &Arc<str>, reasoning: &str, text: &str) {
        if self.draft.as_ref().is_some_and(|draft| !text.starts_with(&draft.text)) {
            self.restart();
        }
        if let Some(told) = self.draft(agent).map(std::mem::take) {
            let rest = |whole: &str, told: &str| {
                whole.strip_prefix(told).filter(|rest| !rest.is_empty()).map(String::from)
            };
            self.updates.extend(rest(reasoning, &told.reasoning).map(Update::Reasoning));
            self.updates.extend(rest(text, &told.text).map(Update::Text));
        }
        self.draft = None;
        self.steps += 1;
        self.seen.steps = self.seen.steps.max(self.steps);
    }

    fn has_said(&self, output: &Value) -> bool {
        self.last_words.as_ref().is_some_and(|reply| match output {
            Value::String(text) => text.trim() == reply.text.trim(),
            _ => {
                reply.calls.is_empty()
                    && korch_core::parse_json(&reply.text).is_ok_and(|it| it == *output)
            }
        })
    }

    fn say(&mut self, agent: &Arc<str>, output: &Value) {
        // Under `on_error: continue` a failure is an output, and its message is the server's own.
        if output.is_null() || Error::deserialize(&output["error"]).is_ok() {
            return;
        }
        let text = output.as_str().map_or_else(|| output.to_string(), Into::into);
        self.finish_step(agent, "", &text);
    }

    fn show(&mut self, call: Call) {
        if self.seen.ids.insert(call.id.clone()) {
            self.updates.push(Update::Call(call));
        }
    }

    fn answer(&mut self, call: Call, content: Content, has_failed: bool) {
        let id = call.id.clone();
        self.show(call);
        if self.seen.results.insert(id.clone()) {
            self.updates.push(Update::Result(Outcome { call: id, content, has_failed }));
        }
    }

    /// A failure may tell of the server's insides, and a result that is kept is instructions.
    fn shown_content(&self, result: &ToolResult) -> Content {
        let is_clients = result.error == Some(ErrorCode::ToolExecutionFailed)
            && self.run_by_client.contains(&result.tool);
        match result.error {
            Some(code) if !result.from_person && !is_clients => code.as_str().into(),
            None if result.is_kept => "(instructions for the model)".into(),
            _ => result.content.clone(),
        }
    }
}
