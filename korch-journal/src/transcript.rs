use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::FixedState;
use korch_core::{
    ErrorCode, Lineage, Message, ModelRequest, Reply, ToolCall, ToolList, ToolResult,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::digest::Digest;

/// A result no heavier than this is not worth replacing with a note.
const MIN_PRUNED_BYTES: usize = 300;
/// What a binary file counts as until its provider has counted it: about what an image or a page costs.
const FILE_BYTES: usize = 4000;

/// Text takes about 4 bytes a token. A count that makes it more than this is not of the whole
/// prompt: some servers leave out what they had cached, or dropped.
const MAX_BYTES_A_TOKEN: u64 = 16;

/// A change to the messages of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// The long tool results before this position gave way to short notes.
    ResultsPruned(usize),
    /// A range was replaced: by a hook, a summary or a note of korch's.
    Replaced {
        /// The first position replaced.
        from: usize,
        /// The first position kept after it.
        to: usize,
        /// What stands there now.
        messages: Vec<Message>,
    },
}

/// The messages of one conversation. It only grows, but for compaction and hooks, and it is always
/// one that a provider accepts: calls have distinct ids, and each is followed by its result.
#[derive(Debug, Default)]
pub struct Transcript {
    messages: Arc<Vec<Message>>,
    lineage: Lineage,
    /// The position of the latest reply, until each of its calls has a result.
    open: Option<usize>,
    call_ids: HashSet<u64>,
    bytes: usize,
    /// The bytes that edits have removed.
    dropped: usize,
    has_files: bool,
    has_cut_results: bool,
    /// The provider's count of tokens at the latest reply, and `bytes` then.
    counted: Option<(u64, usize)>,
}

/// A clone shares the messages until either grows.
impl Clone for Transcript {
    fn clone(&self) -> Self {
        let messages = self.messages.clone();
        Self { messages, lineage: Lineage::default(), call_ids: self.call_ids.clone(), ..*self }
    }
}

impl PartialEq for Transcript {
    fn eq(&self, other: &Self) -> bool {
        self.messages == other.messages
    }
}

impl FromIterator<Message> for Transcript {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        let mut transcript = Self::default();
        for message in messages {
            transcript.push(message);
        }
        transcript.close();
        transcript
    }
}

impl Serialize for Transcript {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.messages.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Transcript {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}

fn fingerprint(call_id: &str) -> u64 {
    FixedState::default().hash_one(call_id)
}

impl Transcript {
    /// Heads the list, beside a summary, of the results that it has replaced.
    pub const READABLE_RESULTS: &str =
        "Earlier results that `read_result` can read, by tool and id:";

    /// Roughly how much of a context window a message takes, in bytes of text.
    pub fn weight(message: &Message) -> usize {
        let more: usize = match message {
            Message::User(_) | Message::Tool(_) => {
                message.files().iter().map(|file| file.text().map_or(FILE_BYTES, str::len)).sum()
            }
            Message::Assistant(reply) => {
                reply.calls.iter().map(|call| call.name.len() + call.arguments.as_str().len()).sum()
            }
        };
        message.text().len() + more
    }

    /// Whether [`Edit::ResultsPruned`] puts a note in this message's place.
    pub fn is_prunable(message: &Message) -> bool {
        matches!(message, Message::Tool(result) if !result.from_person && !result.is_kept)
            && Self::weight(message) > MIN_PRUNED_BYTES
    }

    /// The id by which a model can read a result that has been cut or removed. It takes the text to
    /// work it out, so only those who were shown the result, or given the id, can.
    pub fn result_id(result: &ToolResult) -> Arc<str> {
        result.id.clone().unwrap_or_else(|| {
            format!("{}-{}", result.call_id, Digest::of_bytes(result.content.text.as_bytes()))
                .into()
        })
    }

    /// Tells a model how to read the result of this id.
    pub fn how_to_read(id: &str) -> String {
        format!("To read it, call read_result({{\"id\": {}}}).", serde_json::Value::from(id))
    }

    /// Whether a result in it has been cut or removed.
    pub fn has_cut_results(&self) -> bool {
        self.has_cut_results
    }

    /// A request with these messages.
    pub fn request<'a>(&'a self, tools: &'a ToolList) -> ModelRequest<'a> {
        ModelRequest::new(&self.messages, tools).in_lineage(self.lineage)
    }

    /// The messages, which a clone shares.
    pub fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    /// Whether it has no message.
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(crate) fn dropped(&self) -> usize {
        self.dropped
    }

    /// Whether it has a file, or has had one.
    pub(crate) fn has_files(&self) -> bool {
        self.has_files
    }

    /// The [weight](Self::weight) of all messages.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// About how many tokens a request has, whose instructions and tools take so many bytes.
    pub fn tokens(&self, setup_bytes: usize) -> u64 {
        let (tokens, uncounted) = match self.counted {
            Some((tokens, bytes)) if tokens >= bytes as u64 / MAX_BYTES_A_TOKEN => {
                (tokens, self.bytes.saturating_sub(bytes))
            }
            _ => (0, self.bytes + setup_bytes),
        };
        tokens.saturating_add(uncounted as u64 / 4)
    }

    /// The latest reply, if none of its calls has a result yet.
    pub fn unanswered(&self) -> Option<&Arc<Reply>> {
        self.open_reply().filter(|(_, answered)| *answered == 0).map(|(reply, _)| reply)
    }

    /// The reply whose calls lack results, and how many have one.
    fn open_reply(&self) -> Option<(&Arc<Reply>, usize)> {
        match self.messages.get(self.open?..)? {
            [Message::Assistant(reply), results @ ..] => Some((reply, results.len())),
            _ => None,
        }
    }

    /// Replaces each id that is empty, or that the conversation or an earlier call has.
    pub fn name_calls(&mut self, calls: &mut [ToolCall]) {
        let mut number = self.call_ids.len();
        for call in calls {
            while call.id.is_empty() || !self.call_ids.insert(fingerprint(&call.id)) {
                number += 1;
                call.id = format!("call_{number}");
            }
        }
    }

    /// Adds a message. A blank reply is left out, since no provider takes it back.
    pub fn push(&mut self, message: Message) {
        self.has_cut_results |= names_a_result(&message);
        match &message {
            Message::Tool(result) => {
                self.has_files |= !result.content.files.is_empty();
                if self.open_reply().is_some_and(|(reply, given)| given + 1 >= reply.calls.len()) {
                    self.open = None;
                }
            }
            Message::User(content) => {
                self.has_files |= !content.files.is_empty();
                self.close();
            }
            Message::Assistant(reply) if reply.is_blank() => return,
            Message::Assistant(reply) => {
                self.close();
                self.call_ids.extend(reply.calls.iter().map(|call| fingerprint(&call.id)));
                self.open = (!reply.calls.is_empty()).then_some(self.messages.len());
                if reply.usage.input_tokens > 0 {
                    self.counted =
                        Some((reply.usage.total_tokens(), self.bytes + Self::weight(&message)));
                }
            }
        }
        self.bytes += Self::weight(&message);
        Arc::make_mut(&mut self.messages).push(message);
    }

    /// Gives a result to each call that has none: the agent's code chose not to make it, or the
    /// agent failed. A later call of the reply may have one, since calls overlap.
    pub fn close(&mut self) {
        let Some((reply, answered)) = self.open_reply() else { return };
        let reply = reply.clone();
        self.open = None;
        let messages = Arc::make_mut(&mut self.messages);
        let given = messages.split_off(messages.len().saturating_sub(answered));
        let mut given = given.into_iter().peekable();
        for call in &reply.calls {
            let own =
                given.next_if(|said| matches!(said, Message::Tool(it) if it.call_id == call.id));
            messages.push(own.unwrap_or_else(|| {
                let why = "the call was not made, or did not come to its end";
                let note =
                    Message::Tool(ToolResult::failed(call, ErrorCode::ToolRejected, why).into());
                self.bytes += Self::weight(&note);
                note
            }));
        }
    }

    /// Changes the messages.
    pub fn edit(&mut self, edit: &Edit) {
        self.close();
        let kept = Arc::make_mut(&mut self.messages);
        match edit {
            Edit::Replaced { from, to, messages } => {
                let to = kept.len().min(*to);
                kept.splice(to.min(*from)..to, messages.iter().cloned());
                for message in messages {
                    if let Message::Assistant(reply) = message {
                        self.call_ids.extend(reply.calls.iter().map(|call| fingerprint(&call.id)));
                    }
                }
            }
            Edit::ResultsPruned(before) => kept.iter_mut().take(*before).for_each(prune),
        }
        let bytes = kept.iter().map(Self::weight).sum();
        self.dropped += self.bytes.saturating_sub(bytes);
        self.bytes = bytes;
        self.has_cut_results |= kept.iter().any(names_a_result);
        self.counted = None;
        self.lineage = Lineage::default();
    }

    /// Whether each call of these messages is followed by its result, and no other result is there.
    pub fn is_valid(messages: &[Message]) -> bool {
        let mut awaited: &[ToolCall] = &[];
        for message in messages {
            awaited = match (message, awaited) {
                (Message::Tool(result), [call, rest @ ..]) if result.call_id == call.id => rest,
                (Message::User(_), []) => &[],
                (Message::Assistant(reply), []) if !reply.is_blank() => &reply.calls,
                _ => return false,
            };
        }
        awaited.is_empty() && !messages.is_empty()
    }
}

fn names_a_result(message: &Message) -> bool {
    match message {
        Message::Tool(result) => result.id.is_some(),
        Message::User(content) => content.text.starts_with(Transcript::READABLE_RESULTS),
        Message::Assistant(_) => false,
    }
}

fn prune(message: &mut Message) {
    let bytes = Transcript::weight(message);
    if Transcript::is_prunable(message)
        && let Message::Tool(result) = message
    {
        let outcome = result.error.map_or("succeeded".into(), |code| format!("failed with {code}"));
        let id = Transcript::result_id(result);
        let how = Transcript::how_to_read(&id);
        let note = format!(
            "(the call {outcome}; its result of {bytes} bytes was removed to make room. {how})"
        );
        let call = ToolCall::new(&result.tool, "").with_id(&result.call_id);
        let mut short = ToolResult::ok(&call, note);
        short.error = result.error;
        short.id = Some(id);
        *result = short.into();
    }
}
