//! What a conversation had read when it came to a step, as the journal has it.

use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Message, Reply, ToolResult, Trust};
use korch_journal::state::{ModelPhase, ScriptEvent, StepState, ToolPhase, ToolStep};
use korch_journal::{CallSource, Ending, FoundIn, Path, RunState, StepKey, Untrusted, WaitFor};
use serde_json::Value;

use super::input::{Input, as_text};
use crate::provenance::{Ledger, Text};

/// The ledger of an agent's conversation, through its rounds and with all their branches.
#[derive(Default)]
pub(crate) struct Reading {
    ledger: Ledger,
    /// The round that the ledger has come to.
    round: Option<Round>,
    /// The inputs of later rounds that have ended.
    inputs: HashMap<Path, Input>,
}

struct Round {
    trunk: Cursor,
    /// Whether the ledger knows which addresses of the round's input were coined.
    has_input: bool,
}

/// How much of one conversation the ledger has.
struct Cursor {
    path: Path,
    /// The first step that the ledger lacks; of a script, the first event.
    next: u32,
    /// The branches and scripts that may still take steps. They end before their parent's next step.
    branches: Vec<Cursor>,
}

impl Reading {
    /// Keeps the input of a round that has ended, in case a later round has a call to check.
    pub(super) fn keep_input(&mut self, path: &Path, input: &Input) {
        if self.round.as_ref().is_none_or(|round| round.trunk.path != *path) {
            self.inputs.insert(path.clone(), input.clone());
        }
    }

    /// The ledger with all that came before this step, and with the step's own reply.
    pub(super) fn at(
        &mut self,
        state: &RunState,
        input: &Input,
        path: &Path,
        step: u32,
    ) -> &mut Ledger {
        // The ledger must not pass a reply that is still to come.
        let is_reply = matches!(
            state.step(&StepKey(path.clone(), step)),
            Some(StepState::Model(model)) if matches!(model.phase, ModelPhase::Replied(_))
        );
        // Where to stop in this conversation, and in each that it has branched from.
        let mut ends = vec![StepKey(path.clone(), step.saturating_add(is_reply.into()))];
        let mut trunk = path.clone();
        let parent_of = |path: &Path| state.branch_step(path).or_else(|| state.script_step(path));
        while let Some(StepKey(parent, step)) = parent_of(&trunk) {
            ends.push(StepKey(parent.clone(), step.saturating_add(1)));
            trunk = parent;
        }
        self.reach(state, input, &trunk);
        if let Some(Round { trunk, has_input }) = &mut self.round {
            trunk.advance(&mut self.ledger, state, Some(&ends), *has_input);
        }
        &mut self.ledger
    }

    /// Adds all that came before this round, and its input.
    fn reach(&mut self, state: &RunState, input: &Input, path: &Path) {
        let reached = self.round.as_ref().map(|round| &round.trunk.path);
        let lacking: Vec<_> = std::iter::successors(Some(path.clone()), Path::previous_round)
            .take_while(|round| Some(round) != reached)
            .collect();
        for round in lacking.into_iter().rev() {
            match &mut self.round {
                Some(last) => last.trunk.advance(&mut self.ledger, state, None, last.has_input),
                None => add_inherited(&mut self.ledger, state, &round),
            }
            let kept = self.inputs.remove(&round);
            let input = if round == *path { Some(input) } else { kept.as_ref() };
            if let Some(input) = input {
                add_input(&mut self.ledger, state, input);
            }
            self.round = Some(Round { trunk: Cursor::new(round), has_input: input.is_some() });
        }
    }
}

impl Cursor {
    fn new(path: Path) -> Self {
        Self { path, next: 0, branches: Vec::new() }
    }

    /// Adds the steps before its end among `ends`, or else those that are over. With no `ends` the
    /// conversation has ended. `reads_messages` says whether the ledger knows all that an untrusted
    /// model can have put in a message to this conversation.
    fn advance(
        &mut self,
        ledger: &mut Ledger,
        state: &RunState,
        ends: Option<&[StepKey]>,
        reads_messages: bool,
    ) {
        let Some(conversation) = state.conversation(self.path.as_str()) else { return };
        if let Some(script) = &conversation.script {
            return self.advance_script(ledger, state, &script.events);
        }
        let end = ends.map_or(Some(u32::MAX), |ends| {
            ends.iter().find(|end| end.0 == self.path).map(|end| end.1)
        });
        for (number, step) in conversation.steps_from(self.next) {
            if matches!(step, StepState::Branch(_)) {
                self.branches.push(Self::new(self.path.child(number)));
            } else if !end.map_or_else(|| is_over(step), |end| number < end) {
                break;
            } else if let Some(script) = script_of(state, &self.path, number, step) {
                self.branches.push(Self::new(script));
            } else {
                for mut branch in self.branches.drain(..) {
                    branch.advance(ledger, state, None, false);
                }
                add_step(ledger, state, &self.path, number, step, reads_messages);
            }
            self.next = number.saturating_add(1);
        }
        // A branch can be told what a later one has written, which the ledger does not have yet.
        for branch in &mut self.branches {
            branch.advance(ledger, state, ends, false);
        }
    }

    /// A script's calls overlap, so one may give back what a later one has written.
    fn advance_script(&mut self, ledger: &mut Ledger, state: &RunState, events: &[ScriptEvent]) {
        for event in events.iter().skip(self.next as usize) {
            self.next += 1;
            let (ScriptEvent::Called(number) | ScriptEvent::Returned(number, _)) = *event;
            let key = StepKey(self.path.clone(), number);
            let Some(StepState::Tool(tool)) = state.step(&key) else { continue };
            match event {
                ScriptEvent::Called(_) => add_direct_call(ledger, state, &key, tool),
                ScriptEvent::Returned(..) => add_outcome(ledger, state, &key, tool),
            }
        }
    }
}

fn script_of(state: &RunState, path: &Path, number: u32, step: &StepState) -> Option<Path> {
    matches!(step, StepState::Tool(_))
        .then(|| path.child(number))
        .filter(|it| state.script(it).is_some())
}

/// Whether a step has all the text that it will give.
fn is_over(step: &StepState) -> bool {
    match step {
        StepState::Model(model) => !matches!(model.phase, ModelPhase::New | ModelPhase::Failed(_)),
        StepState::Tool(tool) => matches!(tool.phase, ToolPhase::Done(_)),
        StepState::Wait(wait) => wait.value.is_some(),
        _ => true,
    }
}

/// Of what other models wrote in earlier turns, only that counts which came while the conversation
/// was clean: which addresses the rest had coined is not kept.
fn add_inherited(ledger: &mut Ledger, state: &RunState, path: &Path) {
    let Some(transcript) = state.inherited_transcript(path) else { return };
    let own = state.inheritance().and_then(|it| it.conversations.get(path));
    let clean = match state.untrusted_before(path) {
        Some(_) => own.map_or(0, |it| it.clean_messages),
        None => usize::MAX,
    };
    for (position, message) in transcript.messages().iter().enumerate() {
        let is_clean = position < clean;
        match message {
            Message::Assistant(reply) => add_reply(ledger, reply, !is_clean),
            Message::Tool(it) if is_clean && it.trust == Trust::Unknown && it.error.is_none() => {
                let origin = if it.from_person { FoundIn::Person } else { FoundIn::Neither };
                ledger.read(Text::Result(it.clone()), origin);
            }
            Message::Tool(result) => add_result(ledger, result),
            Message::User(content) if is_clean => {
                ledger.read(Text::Message(content.clone()), FoundIn::Neither);
            }
            Message::User(_) => {}
        }
    }
}

fn add_input(ledger: &mut Ledger, state: &RunState, input: &Input) {
    if !std::ptr::eq(input.objective(), &*state.origin().objective) {
        let task = Value::from(input.objective().text.as_str());
        add_mark(ledger, input.untrusted.as_ref(), &task, true);
        let origin =
            origin_if(input.untrusted.is_some(), "the task that this agent was given".into());
        ledger.read(Text::Owned(input.objective().text.clone()), origin);
    }
    for given in &input.given {
        add_mark(ledger, given.ending.untrusted.as_ref(), given.value(), given.item.is_some());
        read_output(ledger, &given.agent, &given.ending, given.value());
    }
}

fn origin_if(is_untrusted: bool, text: String) -> FoundIn {
    if is_untrusted { FoundIn::Untrusted { text } } else { FoundIn::Neither }
}

fn add_mark(ledger: &mut Ledger, mark: Option<&Arc<Untrusted>>, text: &Value, is_for_many: bool) {
    match mark {
        Some(mark) if mark.unchecked => ledger.said(text.clone()),
        Some(mark) => ledger.coined(mark, is_for_many),
        None => {}
    }
}

pub(super) fn add_output(ledger: &mut Ledger, agent: &str, ending: &Ending) {
    add_mark(ledger, ending.untrusted.as_ref(), &ending.output, false);
    read_output(ledger, agent, ending, &ending.output);
}

/// What a model has written is never trusted text, even if its conversation is.
fn read_output(ledger: &mut Ledger, agent: &str, ending: &Ending, value: &Value) {
    let origin = origin_if(ending.untrusted.is_some(), format!("the output of agent `{agent}`"));
    ledger.read(Text::Owned(as_text(value).into_owned()), origin);
}

fn add_step(
    ledger: &mut Ledger,
    state: &RunState,
    path: &Path,
    number: u32,
    step: &StepState,
    reads_messages: bool,
) {
    let is_untrusted = state.untrusted(path, number).is_some();
    match step {
        StepState::UserMessage(parts) if reads_messages || !is_untrusted => {
            ledger.read(Text::Message(state.message(parts).join()), FoundIn::Neither);
        }
        StepState::Model(model) => {
            if let ModelPhase::Replied(reply) | ModelPhase::Interrupted(reply) = &model.phase {
                add_reply(ledger, reply, is_untrusted);
            }
        }
        StepState::Tool(tool) => {
            let key = StepKey(path.clone(), number);
            add_direct_call(ledger, state, &key, tool);
            add_outcome(ledger, state, &key, tool);
        }
        StepState::Wait(wait) => {
            let origin = match &wait.target {
                WaitFor::Answer(_) => FoundIn::Person,
                WaitFor::Signal(name) => {
                    FoundIn::Untrusted { text: format!("the signal `{name}`") }
                }
                WaitFor::Time => return,
            };
            if let Some(value) = wait.value.as_ref().filter(|value| !value.is_null()) {
                ledger.read(Text::Owned(as_text(value).into_owned()), origin);
            }
        }
        _ => {}
    }
}

fn add_direct_call(ledger: &mut Ledger, state: &RunState, key: &StepKey, tool: &ToolStep) {
    if let (CallSource::Direct(call), Some(_)) = (&tool.call, state.untrusted(&key.0, key.1)) {
        ledger.wrote(call);
    }
}

fn add_outcome(ledger: &mut Ledger, state: &RunState, key: &StepKey, tool: &ToolStep) {
    let ToolPhase::Done(outcome) = &tool.phase else { return };
    let (child, result) = (key.0.child(key.1), &outcome.result);
    match state.conversation(child.as_str()).zip(state.ending(&child)) {
        // Not the result, in which a cut may have made a new address.
        Some((delegate, ending)) if result.error.is_none() && !result.from_person => {
            add_output(ledger, &delegate.agent, ending);
        }
        Some((_, ending)) => {
            add_mark(ledger, ending.untrusted.as_ref(), &ending.output, false);
            add_result(ledger, result);
        }
        None => add_result(ledger, result),
    }
}

fn add_reply(ledger: &mut Ledger, reply: &Reply, is_untrusted: bool) {
    for used in reply.provider_tools() {
        ledger.said(used.input.clone());
        let urls = used.sources.iter().map(|source| source.url.as_str());
        let text = std::iter::once(used.output.as_str()).chain(urls).collect::<Vec<_>>().join("\n");
        let origin =
            FoundIn::Untrusted { text: format!("the result of the provider's `{}`", used.name) };
        ledger.read(Text::Owned(text), origin);
    }
    for citation in reply.citations() {
        let origin = FoundIn::Untrusted { text: "the provider's citations".into() };
        ledger.read(Text::Owned(citation.url.clone()), origin);
    }
    if is_untrusted {
        // The agent's own code may tell it, or a field of it, to a model again.
        ledger.said(reply.text.as_str().into());
        if let Ok(value) = serde_json::from_str(&reply.text) {
            ledger.said(value);
        }
        reply.calls.iter().for_each(|call| ledger.wrote(call));
    }
}

fn add_result(ledger: &mut Ledger, result: &Arc<ToolResult>) {
    let text = || format!("the result of `{}` ({})", result.tool, result.call_id);
    let origin = match (result.trust, result.error) {
        (Trust::Untrusted, _) => FoundIn::Untrusted { text: text() },
        // A refusal may name the very thing that it forbids.
        (_, Some(_)) => return,
        (Trust::Trusted, None) => FoundIn::Trusted { text: text() },
        _ if result.from_person => FoundIn::Person,
        _ => return,
    };
    ledger.read(Text::Result(result.clone()), origin);
}
