//! A request's body: its settings, then its tools, then the conversation. What changes least comes
//! first, and the same turn always gives the same bytes.

use std::borrow::Cow;

use korch_core::Reply;
use serde_json::{Map, Value};

use crate::wire::{Continuation, Json, Quirks, Said, Step, Turn, Wire, joined, steps};
use crate::{ConfigError, ModelConfig};

/// Members that providers refuse in a request with no tools.
const FOR_TOOLS_ONLY: [&str; 3] = ["tool_choice", "parallel_tool_calls", "toolConfig"];
/// A guess at what surrounds a message's text, so that the buffer seldom grows.
const MESSAGE_OVERHEAD: usize = 192;

/// The members of a body that come from the config, written once.
pub(super) struct Settings {
    /// The quirks that they were written for.
    quirks: Quirks,
    with_tools: String,
    without_tools: String,
    provider_tools: String,
}

/// A reply that its provider stopped halfway, and how to ask for the rest.
pub(super) type Unfinished = (Reply, Continuation);

impl Settings {
    pub fn new<W: Wire>(config: &ModelConfig) -> Result<Self, ConfigError> {
        if config.extra.contains_key("tools") {
            return Err(ConfigError::invalid("extra", "cannot set `tools`: use `provider_tools`"));
        }
        let mut own = W::CONVERSATION_KEYS.iter().chain(&["stream"]);
        if let Some(key) = own.find(|key| config.extra.contains_key(**key)) {
            return Err(ConfigError::invalid("extra", format!("cannot set `{key}`: korch does")));
        }
        let tools = config.provider_tools.iter().map(|it| it.definition(W::web_search(config)));
        let quirks = Quirks::known(config);
        Ok(Self {
            with_tools: members::<W>(config, &quirks, true, [None; 2]),
            without_tools: members::<W>(config, &quirks, false, [None; 2]),
            provider_tools: joined(tools.collect::<Result<Vec<_>, _>>()?),
            quirks,
        })
    }

    pub fn body<W: Wire>(
        &self,
        turn: &Turn<'_>,
        tools: &str,
        unfinished: Option<&Unfinished>,
    ) -> Vec<u8> {
        let (request, has_tools) = (&turn.request, turn.has_tools());
        let patches = [turn.format(), unfinished.map(|(_, how)| &how.members)];
        let settings = if patches == [None; 2] && turn.quirks == self.quirks {
            Cow::from(if has_tools { &self.with_tools } else { &self.without_tools })
        } else {
            members::<W>(turn.config, &turn.quirks, has_tools, patches).into()
        };
        let mut steps = steps::<W>(turn);
        if let Some((reply, _)) = unfinished.filter(|(_, how)| how.repeats_reply) {
            steps.push(Step::Assistant(Said::new(reply, reply.reasoning.as_deref())));
        }
        let messages = request.messages.iter().map(|message| {
            let files: usize = message.files().iter().map(|file| file.data().len()).sum();
            message.text().len() + files + MESSAGE_OVERHEAD
        });
        let size = settings.len() + tools.len() + request.instructions.len();
        let mut json = Json::with_capacity(size + messages.sum::<usize>());
        json.object(|json| {
            json.raw(&settings);
            if has_tools {
                W::tools(tools, &self.provider_tools, json);
            }
            W::conversation(turn, &steps, json);
        });
        json.into_bytes()
    }
}

/// The settings as JSON, without the braces around them.
fn members<W: Wire>(
    config: &ModelConfig,
    quirks: &Quirks,
    has_tools: bool,
    patches: [Option<&Value>; 2],
) -> String {
    let mut members = Map::new();
    let own = W::settings(config, quirks);
    for patch in [&own].into_iter().chain(patches.into_iter().flatten()).flat_map(Value::as_object)
    {
        merge(&mut members, patch);
    }
    members.retain(|key, _| !quirks.omitted.contains(&key.as_str()));
    merge(&mut members, &W::extra(config));
    members.retain(|key, _| has_tools || !FOR_TOOLS_ONLY.contains(&key.as_str()));
    let members = members.into_iter().map(|(key, value)| format!("{}:{value}", Value::from(key)));
    members.collect::<Vec<_>>().join(",")
}

/// Merges objects that both sides have. There, a `null` removes a member.
fn merge(target: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (target.get_mut(key), value) {
            (_, Value::Null) => drop(target.shift_remove(key)),
            (Some(Value::Object(inner)), Value::Object(patch)) => merge(inner, patch),
            _ => drop(target.insert(key.clone(), value.clone())),
        }
    }
}
