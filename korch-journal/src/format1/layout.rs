//! Works out what each step of a run is. Format 1 said so only of named steps, in a sentence.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Reply, ToolCall};

use super::record::{Entry, Record};
use crate::path::{Path, StepKey};

#[derive(Clone, Debug)]
pub(super) enum Kind {
    UserMessage,
    Model,
    /// The call at `index` in the reply of step `reply_step`.
    Call {
        reply: Arc<Reply>,
        reply_step: u32,
        index: u32,
    },
    DirectCall(Arc<ToolCall>),
    Effect(Arc<str>),
    Question,
    Branch(Arc<str>),
    NestedSwarm,
    Output,
}

impl Kind {
    pub fn call(&self) -> Option<&ToolCall> {
        match self {
            Self::Call { reply, index, .. } => reply.calls.get(*index as usize),
            Self::DirectCall(call) => Some(call),
            _ => None,
        }
    }

    fn named(sentence: &str, step: u32) -> Self {
        let quoted = |prefix| sentence.strip_prefix(prefix)?.strip_suffix('`');
        let call = sentence.strip_prefix("a call of `").and_then(|rest| rest.split_once("` with "));
        if let Some((tool, args)) = call {
            Self::DirectCall(ToolCall::new(tool, args).with_id(format!("step_{step}")).into())
        } else if let Some(name) = quoted("branch `") {
            Self::Branch(name.into())
        } else if sentence.starts_with("the question ") {
            Self::Question
        } else if sentence == "a nested swarm" {
            Self::NestedSwarm
        } else if step == StepKey::OUTPUT {
            Self::Output
        } else {
            Self::Effect(quoted("step `").unwrap_or(sentence).into())
        }
    }
}

pub(super) struct Layout(HashMap<Path, BTreeMap<u32, Kind>>);

impl Layout {
    pub fn of(records: &[Record]) -> Self {
        let mut conversations: HashMap<Path, BTreeMap<u32, Kind>> = HashMap::default();
        let mut replies = Vec::new();
        for Record { path, step, entry, .. } in records {
            let kind = match entry {
                Entry::Named(sentence) => Kind::named(sentence, *step),
                Entry::Told(_) => Kind::UserMessage,
                Entry::Replied { reply, .. } => {
                    replies.push((path, *step, reply));
                    Kind::Model
                }
                Entry::Paused(pause) if !pause.live && pause.tool.is_none() => Kind::Model,
                Entry::Uses(_)
                | Entry::Instructed(_)
                | Entry::Shed(_)
                | Entry::Replaced { .. }
                | Entry::Spent(_)
                | Entry::Faulted(_) => Kind::Model,
                _ => continue,
            };
            conversations.entry(path.clone()).or_default().entry(*step).or_insert(kind);
        }
        for (path, reply_step, reply) in replies {
            let steps = conversations.entry(path.clone()).or_default();
            // An agent's own steps may come first. A message or a request means that the calls
            // were never made.
            let is_own = |step: &u32| {
                steps.get(step).is_some_and(|kind| !matches!(kind, Kind::UserMessage | Kind::Model))
            };
            let first = (reply_step..u32::MAX).skip(1).find(|step| !is_own(step));
            for (index, step) in
                (0..).zip(first.unwrap_or(u32::MAX)..u32::MAX).take(reply.calls.len())
            {
                if steps.contains_key(&step) {
                    break;
                }
                steps.insert(step, Kind::Call { reply: reply.clone(), reply_step, index });
            }
        }
        Self(conversations)
    }

    pub fn kind(&self, StepKey(path, step): &StepKey) -> Option<&Kind> {
        self.0.get(path)?.get(step)
    }

    /// The calls of the reply of this step, with their numbers.
    pub fn calls_of(&self, path: &Path, reply: u32) -> impl Iterator<Item = (u32, &Kind)> {
        let later =
            self.0.get(path).into_iter().flat_map(move |steps| steps.range(reply..).skip(1));
        let calls = later.take_while(|(_, kind)| !matches!(kind, Kind::Model));
        calls
            .filter(|(_, kind)| matches!(kind, Kind::Call { .. }))
            .map(|(step, kind)| (*step, kind))
    }
}
