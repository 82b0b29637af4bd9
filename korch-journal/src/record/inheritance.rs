//! What passes from one run to the run that follows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::RunId;
use serde::{Deserialize, Serialize};

use crate::path::Path;
use crate::pause::EarlierCall;
use crate::transcript::Transcript;

/// All that a run has from the runs before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Inheritance {
    /// Each agent's conversation, under the path of its first round.
    pub conversations: BTreeMap<Path, InheritedConversation>,
    /// What an agent begins with that has no conversation yet, such as imported messages.
    #[serde(skip_serializing_if = "Transcript::is_empty")]
    pub common: Transcript,
    /// The agent that was the first to start in the latest run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<Arc<str>>,
    /// The side effects that are not to be repeated unasked. Those with no result are in doubt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_calls: Vec<EarlierCall>,
    /// The steering messages that a turn has taken, and whose own runs are yet to come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taken: Vec<RunId>,
}

/// One conversation of an [`Inheritance`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InheritedConversation {
    /// Its messages.
    pub messages: Transcript,
    /// The agent that it was handed over to, which gets the next message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<Arc<str>>,
}

/// An agent no longer starts in a run, so another has what it would have inherited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Succession {
    /// The agent that was removed or renamed.
    pub from: Arc<str>,
    /// The agent that gets its doubts, and its conversation unless it has one.
    pub to: Arc<str>,
}

impl Inheritance {
    pub(crate) fn transcripts(&self) -> impl Iterator<Item = &Transcript> {
        self.conversations.values().map(|it| &it.messages).chain([&self.common])
    }

    /// Whether a top-level agent has a conversation, or one of a swarm that it stands for.
    pub fn has_conversation(&self, agent: &str) -> bool {
        self.conversations.keys().any(|path| path.root_agent() == agent)
    }

    /// The top-level agents that it has anything for, the entry agent first.
    pub fn heirs(&self) -> Vec<&str> {
        let doubts = self.earlier_calls.iter().filter(|call| call.result.is_none());
        let paths = self.conversations.keys().chain(doubts.map(|call| &call.path));
        let mut agents: Vec<_> = paths.map(Path::root_agent).collect();
        agents.sort_by_key(|agent| (Some(*agent) != self.entry.as_deref(), *agent));
        agents.dedup();
        agents
    }

    pub(crate) fn pass_on(&mut self, Succession { from, to }: &Succession) {
        let has_own = self.has_conversation(to);
        let moved = self.conversations.extract_if(.., |path, _| path.root_agent() == &**from);
        for (path, mut conversation) in moved.collect::<Vec<_>>() {
            if path.is_round() {
                conversation.holder.get_or_insert_with(|| from.clone());
            }
            if !has_own {
                self.conversations.insert(path.with_root_agent(to), conversation);
            }
        }
        for call in self.earlier_calls.iter_mut().filter(|it| it.path.root_agent() == &**from) {
            call.path = call.path.with_root_agent(to);
        }
    }
}
