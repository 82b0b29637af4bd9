//! What a conversation had read when it came to a step, as the journal has it.

use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Message, Reply, ToolResult, Trust};
use korch_journal::state::{ModelPhase, StepState, ToolPhase};
use korch_journal::{CallSource, Ending, FoundIn, Path, RunState, StepKey, WaitFor};
use serde_json::Value;

use super::input::{Input, as_text};
use crate::provenance::{Ledger, Text};

/// The ledgers of an activation's conversation and of its branches.
#[derive(Default)]
pub(crate) struct Readings(HashMap<Path, Reading>);

struct Reading {
    ledger: Ledger,
    /// The first step that the ledger lacks.
    next: u32,
}

impl Readings {
    /// The ledger with all that came before this step, and with the step's own reply.
    pub(super) fn at(
        &mut self,
        state: &RunState,
        input: &Input,
        path: &Path,
        step: u32,
    ) -> &mut Ledger {
        let reading =
            self.0.entry(path.clone()).or_insert_with(|| Reading::begin(state, input, path));
        let is_reply =
            matches!(state.step(&StepKey(path.clone(), step)), Some(StepState::Model(_)));
        let end = step.saturating_add(is_reply.into());
        add_steps(&mut reading.ledger, state, path, reading.next, end);
        reading.next = reading.next.max(end);
        &mut reading.ledger
    }
}

impl Reading {
    fn begin(state: &RunState, input: &Input, path: &Path) -> Self {
        let mut ledger = Ledger::default();
        let mut rounds: Vec<_> =
            std::iter::successors(path.previous_round(), Path::previous_round).collect();
        rounds.reverse();
        let first = rounds.first().unwrap_or(path);
        let was_untrusted = state.untrusted_before(first).is_some();
        for message in state.inherited_transcript(first).iter().flat_map(|it| it.messages().iter())
        {
            match message {
                Message::Assistant(reply) => add_reply(&mut ledger, reply, was_untrusted),
                Message::Tool(result) => add_result(&mut ledger, result),
                // The person's own words are kept apart from summaries and other agents' outputs.
                Message::User(_) => {}
            }
        }
        for round in &rounds {
            add_steps(&mut ledger, state, round, 0, u32::MAX);
        }
        if !std::ptr::eq(input.objective(), &*state.origin().objective) {
            ledger.coined(input.untrusted.as_ref().map_or(&[], |it| &it.coined));
            let origin =
                origin_if(input.untrusted.is_some(), "the task that this agent was given".into());
            ledger.read(Text::Owned(input.objective().text.clone()), origin);
        }
        for given in &input.given {
            add_output(&mut ledger, &given.agent, &given.ending, given.value());
        }
        Self { ledger, next: 0 }
    }
}

fn origin_if(is_untrusted: bool, text: String) -> FoundIn {
    if is_untrusted { FoundIn::Untrusted { text } } else { FoundIn::Neither }
}

/// What a model has written is never trusted text, even if its conversation is.
pub(super) fn add_output(ledger: &mut Ledger, agent: &str, ending: &Ending, value: &Value) {
    ledger.coined(ending.untrusted.as_ref().map_or(&[], |it| &it.coined));
    let origin = origin_if(ending.untrusted.is_some(), format!("the output of agent `{agent}`"));
    ledger.read(Text::Owned(as_text(value).into_owned()), origin);
}

/// Adds the steps from one number to just before another.
fn add_steps(ledger: &mut Ledger, state: &RunState, path: &Path, from: u32, to: u32) {
    let Some(conversation) = state.conversation(path.as_str()) else { return };
    for (number, step) in conversation.steps_from(from).take_while(|(number, _)| *number < to) {
        let is_untrusted = state.untrusted(path, number).is_some();
        match step {
            StepState::Model(model) => {
                if let ModelPhase::Replied(reply) = &model.phase {
                    add_reply(ledger, reply, is_untrusted);
                }
            }
            StepState::Tool(tool) => {
                if let (CallSource::Direct(call), true) = (&tool.call, is_untrusted) {
                    ledger.wrote(call);
                }
                let ToolPhase::Done(outcome) = &tool.phase else { continue };
                let child = path.child(number);
                match state.conversation(child.as_str()).zip(state.ending(&child)) {
                    Some((delegate, ending))
                        if outcome.result.error.is_none() && !outcome.result.from_person =>
                    {
                        add_output(
                            ledger,
                            &delegate.agent,
                            ending,
                            &outcome.result.content.text.as_str().into(),
                        );
                    }
                    _ => add_result(ledger, &outcome.result),
                }
            }
            StepState::Wait(wait) => {
                let origin = match &wait.target {
                    WaitFor::Answer(_) => FoundIn::Person,
                    WaitFor::Signal(name) => {
                        FoundIn::Untrusted { text: format!("the signal `{name}`") }
                    }
                    WaitFor::Time => continue,
                };
                if let Some(value) = wait.value.as_ref().filter(|value| !value.is_null()) {
                    ledger.read(Text::Owned(as_text(value).into_owned()), origin);
                }
            }
            _ => {}
        }
    }
}

fn add_reply(ledger: &mut Ledger, reply: &Reply, is_untrusted: bool) {
    for used in reply.provider_tools() {
        let urls = used.sources.iter().map(|source| source.url.as_str());
        let text = std::iter::once(used.output.as_str()).chain(urls).collect::<Vec<_>>().join("\n");
        let origin =
            FoundIn::Untrusted { text: format!("the result of the provider's `{}`", used.name) };
        ledger.read(Text::Owned(text), origin);
    }
    for call in reply.calls.iter().filter(|_| is_untrusted) {
        ledger.wrote(call);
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
