//! What passes from one run to the run that follows it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use korch_core::RunId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decision::Grant;
use crate::path::Path;
use crate::pause::EarlierCall;
use crate::transcript::Transcript;
use crate::untrusted::OutsideText;

/// How much of what the person has said in earlier turns still counts as their words.
const MAX_SAID_BYTES: usize = 64 << 10;

/// All that a run has from the runs before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Inheritance {
    /// Each agent's conversation, under the path of its first round.
    pub conversations: BTreeMap<Path, InheritedConversation>,
    /// What an agent begins with that has no conversation yet, such as imported messages. It is
    /// kept until a conversation is first made shorter.
    #[serde(skip_serializing_if = "Transcript::is_empty")]
    pub common: Transcript,
    /// What makes that untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_untrusted: Option<Arc<OutsideText>>,
    /// The person's latest messages, which no summary replaces.
    #[serde(skip_serializing_if = "Said::is_empty")]
    pub said: Said,
    /// The agent that was the first to start in the latest run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<Arc<str>>,
    /// The side effects that are not to be repeated unasked. Those with no result are in doubt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_calls: Vec<EarlierCall>,
    /// The state that agents and tools share.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub state: BTreeMap<String, SharedValue>,
    /// The tools that people have allowed for the rest of the thread.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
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
    /// What has made it untrusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Arc<OutsideText>>,
    /// If it is untrusted, how many of its first messages are as they were before that.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub clean_messages: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The shared state of one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SharedValue {
    /// Its value.
    pub value: Arc<Value>,
    /// What had made a conversation untrusted that has written to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Arc<OutsideText>>,
}

/// The text of a person's latest messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Said {
    messages: VecDeque<Arc<str>>,
    bytes: usize,
}

impl Said {
    /// The messages, newest first.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.messages.iter().rev().map(|text| &**text)
    }

    fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn push(&mut self, text: &str) {
        if text.is_empty() || text.len() > MAX_SAID_BYTES {
            return;
        }
        self.messages.push_back(text.into());
        self.bytes = self.bytes.saturating_add(text.len());
        while self.bytes > MAX_SAID_BYTES
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes = self.bytes.saturating_sub(oldest.len());
        }
    }
}

/// An agent no longer starts in a run, so another has what it would have inherited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Succession {
    /// The path of the agent that was removed or renamed.
    pub from: Path,
    /// The path of the agent that gets its earlier calls, and its conversation unless it has one.
    pub to: Path,
    /// The first agent, if it is still there to be handed over to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<Arc<str>>,
}

impl Inheritance {
    pub(crate) fn transcripts(&self) -> impl Iterator<Item = &Transcript> {
        self.conversations.values().map(|it| &it.messages).chain([&self.common])
    }

    /// The bytes that edits have removed from its conversations, in this process.
    pub(crate) fn dropped(&self) -> usize {
        self.transcripts().map(Transcript::dropped).sum()
    }

    /// Whether the agent of this path has a conversation, or one of a swarm that it stands for.
    pub fn has_conversation(&self, agent: &Path) -> bool {
        self.conversations.keys().any(|path| path.moved(agent, agent).is_some())
    }

    /// Whether a conversation that it passes on finds another in its place, and is dropped.
    pub fn would_displace(&self, Succession { from, to, .. }: &Succession) -> bool {
        let mut moved = self.conversations.keys().filter_map(|path| path.moved(from, to));
        moved.any(|path| self.conversations.contains_key(&path))
    }

    /// Moves what one agent would inherit to another.
    pub fn pass_on(&mut self, Succession { from, to, holder }: &Succession) {
        let passed = self.conversations.extract_if(.., |path, _| path.moved(from, to).is_some());
        for (path, mut conversation) in passed.collect::<Vec<_>>() {
            if path == *from {
                conversation.holder = conversation.holder.or(holder.clone());
            }
            self.conversations.entry(path.moved(from, to).unwrap_or(path)).or_insert(conversation);
        }
        for call in &mut self.earlier_calls {
            if let Some(path) = call.path.moved(from, to) {
                call.path = path;
            }
        }
    }
}
