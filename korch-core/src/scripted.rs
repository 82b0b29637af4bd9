use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::arguments::Arguments;
use crate::gateway::{
    Delta, Lineage, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest,
};
use crate::message::{Message, Reply, ToolCall};
use crate::price::Price;
use crate::tool_list::ToolList;

/// A model that follows a script, for tests and demos. It keeps what it was asked.
///
/// Replies go out in order to whoever asks, or, after [`agent`](Self::agent), to that agent alone.
/// Clones share the script and the requests.
///
/// ```
/// # use korch_core::ScriptedGateway;
/// # use serde_json::json;
/// let gateway = ScriptedGateway::new()
///     .agent("forecaster").call("weather", json!({"city": "Austin"})).say("Sunny.")
///     .agent("writer").say("Expect sun.");
/// assert_eq!(gateway.remaining(), 3);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ScriptedGateway {
    state: Arc<Mutex<State>>,
    writing_for: Option<String>,
    price: Option<Price>,
    repeats: bool,
}

#[derive(Debug, Default)]
struct State {
    scripts: BTreeMap<Option<String>, VecDeque<Result<Reply, ModelError>>>,
    /// Each request without its messages, and the prefix of one of `histories` that they are.
    asked: Vec<(SeenRequest, Lineage, usize)>,
    histories: BTreeMap<Lineage, History>,
}

#[derive(Debug, Default)]
struct History {
    messages: Vec<Message>,
    /// How many of the replies are each script's.
    replies: BTreeMap<Option<String>, usize>,
    /// The script of the latest of them.
    speaker: Option<String>,
}

/// A request that a [`ScriptedGateway`] was sent.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SeenRequest {
    /// The agent that asked.
    pub agent: String,
    /// The system prompt.
    pub instructions: String,
    /// The conversation.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: ToolList,
}

impl SeenRequest {
    /// The text of each tool result in the conversation.
    pub fn results(&self) -> Vec<&str> {
        let results = self.messages.iter().filter(|message| matches!(message, Message::Tool(_)));
        results.map(Message::text).collect()
    }

    /// The instructions and the text of every message, a line apart.
    pub fn text(&self) -> String {
        let texts = self.messages.iter().map(Message::text);
        std::iter::once(self.instructions.as_str()).chain(texts).collect::<Vec<_>>().join("\n")
    }
}

impl ScriptedGateway {
    /// A gateway with an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the replies that follow to this agent alone.
    pub fn agent(mut self, id: impl Into<String>) -> Self {
        self.writing_for = Some(id.into());
        self
    }

    /// Adds a reply of text. A JSON value becomes its text.
    pub fn say(self, text: impl ToString) -> Self {
        self.reply(Reply::say(text.to_string()))
    }

    /// Adds a reply that calls one tool.
    pub fn call(self, tool: impl Into<String>, args: impl Into<Arguments>) -> Self {
        self.reply(Reply::calling([ToolCall::new(tool, args)]))
    }

    /// Adds any reply: several calls, usage, or one that is cut off.
    pub fn reply(self, reply: Reply) -> Self {
        self.push(Ok(reply))
    }

    /// Adds a failure.
    pub fn fail(self, error: ModelError) -> Self {
        self.push(Err(error))
    }

    /// Prices the usage of the replies.
    pub fn price(mut self, price: Price) -> Self {
        self.price = Some(price);
        self
    }

    /// Uses no reply up: each conversation gets the first reply, then the second, and so on, by how
    /// many of that script's it holds already. So one script serves many runs at once, and goes on after a restart.
    pub fn repeating(mut self) -> Self {
        self.repeats = true;
        self
    }

    fn push(self, line: Result<Reply, ModelError>) -> Self {
        self.state.lock().scripts.entry(self.writing_for.clone()).or_default().push_back(line);
        self
    }

    /// How many replies have not been asked for.
    pub fn remaining(&self) -> usize {
        self.state.lock().scripts.values().map(VecDeque::len).sum()
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<SeenRequest> {
        let state = self.state.lock();
        let whole = |(request, lineage, length): &(SeenRequest, Lineage, usize)| SeenRequest {
            messages: state.histories[lineage].messages[..*length].to_vec(),
            ..request.clone()
        };
        state.asked.iter().map(whole).collect()
    }

    /// The requests of one agent, in order.
    pub fn requests_of(&self, agent: &str) -> Vec<SeenRequest> {
        self.requests().into_iter().filter(|request| request.agent == agent).collect()
    }
}

impl State {
    /// Keeps a request, and returns how many replies of this script it holds. Only what is new in
    /// its conversation is looked at, so that a turn of a long script costs no more than one of a
    /// short script.
    fn keep(&mut self, request: &ModelRequest<'_>, script: &Option<String>) -> usize {
        let lineage = request.lineage().unwrap_or_default();
        let history = self.histories.entry(lineage).or_default();
        for message in request.messages.iter().skip(history.messages.len()) {
            if let Message::Assistant(reply) = message {
                // After a handoff, a conversation has the replies of several agents.
                let is_next_of = |name: &&Option<String>| {
                    let position = history.replies.get(name).copied().unwrap_or(0);
                    let next = self.scripts.get(name).and_then(|lines| lines.get(position));
                    next.is_some_and(|line| {
                        line.as_ref().is_ok_and(|line| says_the_same(line, reply))
                    })
                };
                let author = [&history.speaker, script]
                    .into_iter()
                    .chain(self.scripts.keys())
                    .find(is_next_of);
                history.speaker = author.unwrap_or(script).clone();
                *history.replies.entry(history.speaker.clone()).or_default() += 1;
            }
            history.messages.push(message.clone());
        }
        let seen = SeenRequest {
            agent: request.agent.into(),
            instructions: request.instructions.into(),
            messages: Vec::new(),
            tools: request.tools.clone(),
        };
        self.asked.push((seen, lineage, request.messages.len()));
        history.replies.get(script).copied().unwrap_or(0)
    }
}

fn says_the_same(one: &Reply, other: &Reply) -> bool {
    one.text == other.text
        && one.calls.iter().map(|it| &it.name).eq(other.calls.iter().map(|it| &it.name))
}

#[async_trait]
impl ModelGateway for ScriptedGateway {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let line = {
            let mut state = self.state.lock();
            let own = Some(request.agent.to_owned());
            let script = if state.scripts.contains_key(&own) { own } else { None };
            let replies = state.keep(&request, &script);
            state.scripts.get_mut(&script).and_then(|lines| {
                if self.repeats { lines.get(replies).cloned() } else { lines.pop_front() }
            })
        };
        let mut reply = line.unwrap_or_else(|| {
            let why =
                format!("the script has no reply left for agent `{}`; add one", request.agent);
            Err(ModelError::new(ModelErrorKind::Lasting, why))
        })?;
        if let Some(price) = self.price {
            reply.usage.cost_usd = price.cost(&reply.usage);
        }
        if !reply.text.is_empty() {
            request.emit(Delta::Text(&reply.text));
        }
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        let (provider, name) = ("scripted".into(), "scripted".into());
        ModelInfo { provider, name, priced: self.price.is_some(), ..ModelInfo::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn messages_that_a_wrapper_has_replaced_are_kept_as_they_came() {
        let (gateway, tools) = (ScriptedGateway::new().say("ok").repeating(), ToolList::default());
        let (own, other) = (["a", "b"].map(Message::user), ["x", "y"].map(Message::user));
        let lineage = Lineage::default();
        let of = |length| ModelRequest::new(&own[..length], &tools).in_lineage(lineage);
        let mut replaced = of(2);
        replaced.messages = &other;
        for request in [of(1), replaced, of(2)] {
            gateway.complete(request).await.unwrap();
        }
        let seen: Vec<_> = gateway.requests().iter().map(SeenRequest::text).collect();
        assert_eq!(seen, ["\na", "\nx\ny", "\na\nb"]);
    }
}
