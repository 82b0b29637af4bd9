//! A request's body: its settings, then its tools, then the conversation. What changes least comes
//! first, and the same turn always gives the same bytes.

use serde_json::{Map, Value};

use crate::wire::{Json, Turn, Wire, images_of};
use crate::{ConfigError, ModelConfig};

/// Members that providers refuse in a request with no tools.
const FOR_TOOLS_ONLY: [&str; 3] = ["tool_choice", "parallel_tool_calls", "toolConfig"];
/// A guess at what surrounds a message's text, so that the buffer seldom grows.
const MESSAGE_OVERHEAD: usize = 192;

/// The members of a body that come from the config, written once.
pub(super) struct Settings {
    with_tools: String,
    without_tools: String,
}

impl Settings {
    pub fn new<W: Wire>(config: &ModelConfig) -> Result<Self, ConfigError> {
        let mut own = W::CONVERSATION_KEYS.iter().chain(&["tools", "stream"]);
        if let Some(key) = own.find(|key| config.extra.contains_key(**key)) {
            return Err(ConfigError::invalid("extra", format!("cannot set `{key}`: korch does")));
        }
        Ok(Self {
            with_tools: members::<W>(config, true, None),
            without_tools: members::<W>(config, false, None),
        })
    }

    pub fn body<W: Wire>(&self, turn: &Turn<'_>, tools: &str, format: Option<&Value>) -> Vec<u8> {
        let request = &turn.request;
        let has_tools = !request.tools.is_empty();
        let formatted = format.map(|format| members::<W>(turn.config, has_tools, Some(format)));
        let usual = if has_tools { &self.with_tools } else { &self.without_tools };
        let settings = formatted.as_ref().unwrap_or(usual);
        let messages = request.messages.iter().map(|message| {
            let images: usize = images_of(message).iter().map(|image| image.base64().len()).sum();
            message.text().len() + images + MESSAGE_OVERHEAD
        });
        let size = settings.len() + tools.len() + request.instructions.len();
        let mut json = Json::with_capacity(size + messages.sum::<usize>());
        json.object(|json| {
            json.raw(settings);
            if has_tools {
                json.key("tools").raw(tools);
            }
            W::conversation(turn, json);
        });
        json.into_bytes()
    }
}

/// The settings as JSON, without the braces around them.
fn members<W: Wire>(config: &ModelConfig, has_tools: bool, format: Option<&Value>) -> String {
    let mut members = Map::new();
    let own = W::settings(config);
    for patch in [own.as_object(), format.and_then(Value::as_object), Some(&config.extra)] {
        patch.into_iter().for_each(|patch| merge(&mut members, patch));
    }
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
