//! Text from outside: how its mark is set and passed on, and where a value has stood.

use std::collections::BTreeSet;
use std::sync::Arc;

use korch_core::Reply;
use korch_journal::{
    AgentEntry, ArgumentOrigin, FoundIn, OutsideText, Provenance, Record, RunState, StepKey,
    Untrusted,
};
use serde_json::Value;

use super::activation::Scope;
use super::input::as_text;
use crate::definition::OnError;
use crate::provenance::{Ledger, addresses, for_each_address, stands_in, without_scheme};

/// How many values of a call's arguments a pause tells of one by one.
const MAX_VALUES: usize = 100;
/// What a provider's citations count as, when it names no tool.
const CITED_BY: &str = "web_search";

impl Scope {
    /// What had made the conversation untrusted by this step.
    pub fn untrusted(&self, step: u32) -> Option<Arc<OutsideText>> {
        self.journal().state().untrusted(&self.path, step).cloned()
    }

    /// Records that the conversation is untrusted from this step on, unless it is already.
    pub fn mark_untrusted(&self, since: u32, source: Arc<OutsideText>) {
        if self.untrusted(since).is_none_or(|earlier| source.replaces(&earlier)) {
            self.journal()
                .push(Record::of_agent(self.path.clone(), AgentEntry::Untrusted(since, source)));
        }
    }

    /// As [`mark_untrusted`](Self::mark_untrusted), for what comes in at this step by no tool call.
    /// `permissions.trust` can name its source.
    pub fn read_outside(&self, source: &str, step: u32) {
        if !self.swarm().gate.trusts_name(source) {
            let (agent, run) = (self.agent().id.clone(), self.journal().id().clone());
            let source = self.secrets().mask(source).into_owned();
            self.mark_untrusted(
                step,
                OutsideText::new(source, agent, run, StepKey(self.path.clone(), step)).into(),
            );
        }
    }

    /// A conversation that begins is untrusted if its input is, or what it goes on with, or if it is
    /// told a client's context.
    pub fn inherit_mark(&self) {
        let input = &self.activation.input;
        let before = self.journal().state().untrusted_before(&self.path).cloned();
        let is_excused =
            |it: &OutsideText| it.is_import() && self.swarm().gate.trusts_name(&it.tool);
        let given = input.marks().map(|it| it.source.clone());
        for source in before.filter(|it| !is_excused(it)).into_iter().chain(given) {
            self.mark_untrusted(0, source);
        }
        if self.run().client_of(&self.path).is_some_and(|client| !client.context.is_empty()) {
            self.read_outside(OutsideText::CLIENT, 0);
        }
    }

    /// The error of this step's delegate or nested swarm may quote what any of its agents has read.
    /// It fails this agent too, so only `on_error: continue` makes text of it.
    pub fn mark_failed_child(&self, step: u32) {
        if self.activation.definition().spec.on_error != OnError::Continue {
            return;
        }
        let source = self.journal().state().untrusted_within(&self.path.child(step)).cloned();
        if let Some(source) = source {
            self.mark_untrusted(step.saturating_add(1), source);
        }
    }

    /// A provider's own tools have read before the model wrote this reply's calls.
    pub fn mark_provider_tools(&self, reply: &Reply, step: u32) {
        for used in reply.provider_tools() {
            self.read_outside(&used.name, step);
        }
        if reply.provider_tools().next().is_none() && reply.citations().next().is_some() {
            self.read_outside(CITED_BY, step);
        }
    }

    /// The mark of text that the conversation writes at this step for another to read.
    pub fn mark_for(&self, step: u32, text: &Value) -> Option<Arc<Untrusted>> {
        let source = self.untrusted(step)?;
        let mut unseen = BTreeSet::new();
        for_each_address(text, &mut |address| {
            unseen.insert(address.to_owned());
        });
        self.remove_seen(step, &mut unseen);
        let coined = unseen.iter().map(|address| address.to_lowercase()).collect();
        Some(Untrusted { source, coined, unchecked: false }.into())
    }

    pub fn ledger<T>(&self, step: u32, ask: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut reading = self.activation.reading().lock();
        let ledger = reading.at(&self.journal().state(), &self.activation.input, &self.path, step);
        ask(ledger)
    }

    /// Whether the conversation had read this URL, word for word.
    pub fn has_seen(&self, step: u32, url: &str) -> bool {
        let mut unseen = BTreeSet::from([without_scheme(url).to_owned()]);
        self.remove_seen(step, &mut unseen);
        unseen.is_empty() || self.given_origin(url).is_some()
    }

    /// Leaves the addresses that are neither in the ledger, the person's words nor the instructions.
    fn remove_seen(&self, step: u32, unseen: &mut BTreeSet<String>) {
        if !unseen.is_empty() {
            self.ledger(step, |ledger| unseen.retain(|address| !ledger.has_seen(address)));
        }
        if !unseen.is_empty() {
            let state = self.journal().state();
            let instructions: &str = &self.offer.config.recorded.instructions;
            for address in persons_words(&state).chain([instructions]).flat_map(addresses) {
                unseen.remove(address);
            }
        }
    }

    /// Whether the value stands in the person's words, or in the agent's instructions.
    fn given_origin(&self, value: &str) -> Option<FoundIn> {
        if persons_words(&self.journal().state()).any(|text| stands_in(text, value)) {
            return Some(FoundIn::Person);
        }
        stands_in(&self.offer.config.recorded.instructions, value).then_some(FoundIn::Instructions)
    }

    pub fn trusted_origin(&self, step: u32, value: &str) -> Option<FoundIn> {
        self.given_origin(value)
            .or_else(|| self.ledger(step, |ledger| ledger.trusted_origin(value)))
    }

    /// Where each value of a call's arguments stands, for the person who is asked.
    pub fn provenance(&self, step: u32, source: Arc<OutsideText>, args: &Value) -> Provenance {
        let mut arguments = Vec::new();
        for_each_value(args, &mut String::new(), &mut |name, value| {
            let text = as_text(value);
            if arguments.len() < MAX_VALUES && !text.trim().is_empty() && !value.is_null() {
                let untrusted = || self.ledger(step, |ledger| ledger.untrusted_origin(&text));
                let found =
                    self.trusted_origin(step, &text).or_else(untrusted).unwrap_or(FoundIn::Neither);
                arguments.push(ArgumentOrigin { name: name.into(), found });
            }
        });
        Provenance { source, arguments }
    }
}

fn persons_words(state: &RunState) -> impl Iterator<Item = &str> {
    let steers = state.steers().map(|steer| steer.content.text.as_str());
    let earlier = state.inheritance().into_iter().flat_map(|it| it.said.iter());
    steers.chain([state.origin().objective.text.as_str()]).chain(earlier)
}

/// Goes over the values that are no list or object, each with a name such as `cc[1]`.
fn for_each_value<'a>(value: &'a Value, name: &mut String, take: &mut impl FnMut(&str, &'a Value)) {
    let length = name.len();
    match value {
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                *name += &format!("[{position}]");
                for_each_value(item, name, take);
                name.truncate(length);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                name.extend([if length == 0 { "" } else { "." }, key]);
                for_each_value(field, name, take);
                name.truncate(length);
            }
        }
        _ => take(name, value),
    }
}
