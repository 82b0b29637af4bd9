//! The `scripted` provider of a swarm file.

use std::borrow::Cow;
use std::collections::BTreeMap;

use korch_core::{
    Delta, Message, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest, Reasoning,
    Reply, ToolCall, async_trait,
};
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ModelConfig;

/// One scripted reply.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Line {
    Say(String),
    Call { tool: String, args: Value },
}

impl TryFrom<Value> for Line {
    type Error = &'static str;

    fn try_from(line: Value) -> Result<Self, Self::Error> {
        const FORMS: &str = "a scripted reply is a text, `{call: name, args: {...}}`, \
            or `{say: value}` for an answer in JSON";
        let say = |value: &Value| {
            Self::Say(value.as_str().map_or_else(|| value.to_string(), String::from))
        };
        let Value::Object(fields) = &line else {
            return if line.is_null() || line.is_array() { Err(FORMS) } else { Ok(say(&line)) };
        };
        match (fields.get("say"), fields.get("call"), fields.get("args"), fields.len()) {
            (Some(value), None, None, 1) => Ok(say(value)),
            (None, Some(Value::String(tool)), None, 1) => {
                Ok(Self::Call { tool: tool.clone(), args: json!({}) })
            }
            (None, Some(Value::String(tool)), Some(args @ Value::Object(_)), 2) => {
                Ok(Self::Call { tool: tool.clone(), args: args.clone() })
            }
            _ => Err(FORMS),
        }
    }
}

impl JsonSchema for Line {
    fn schema_name() -> Cow<'static, str> {
        "ScriptedReply".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({"anyOf": [
            {"type": ["string", "number", "boolean"]},
            {
                "type": "object",
                "properties": {"call": {"type": "string"}, "args": {"type": "object"}},
                "required": ["call"],
                "additionalProperties": false,
            },
            {
                "type": "object",
                "properties": {"say": {}},
                "required": ["say"],
                "additionalProperties": false,
            },
        ]})
    }
}

/// Gives each conversation of an agent that agent's replies in order; a last text repeats.
///
/// Each reply carries its agent and its place in the script, so the conversation alone says what
/// comes next: after a resume, in a loop, after a handoff, and for each item of a `for_each`.
pub(crate) struct Script {
    replies: BTreeMap<String, Vec<Line>>,
    info: ModelInfo,
}

impl Script {
    pub fn new(config: &ModelConfig) -> Self {
        let mut info = ModelInfo::default();
        info.provider = config.provider.to_string();
        info.name = if config.name.is_empty() { &info.provider } else { &config.name }.clone();
        // It spends no tokens, so its cost of 0 is right at any price.
        info.priced = config.price.is_some();
        Self { replies: config.replies.clone(), info }
    }
}

fn place_in_script(message: &Message, origin: &str) -> Option<usize> {
    let Message::Assistant(reply) = message else { return None };
    let mark = reply.reasoning.as_ref().filter(|mark| mark.origin == origin)?;
    mark.data.as_u64()?.try_into().ok()
}

#[async_trait]
impl ModelGateway for Script {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let origin = format!("scripted/{}", request.agent);
        let last = request.messages.iter().rev().find_map(|said| place_in_script(said, &origin));
        let place = last.map_or(0, |last| last.saturating_add(1));
        let lines = self.replies.get(request.agent).map_or(&[][..], Vec::as_slice);
        let repeated = lines.last().filter(|line| matches!(line, Line::Say(_)));
        let mut reply = match lines.get(place).or(repeated) {
            Some(Line::Say(text)) => {
                request.emit(Delta::Text(text));
                Reply::say(text)
            }
            Some(Line::Call { tool, args }) => Reply::calling([ToolCall::new(tool, args.clone())]),
            None => {
                let agent = request.agent;
                let why = format!("`replies` has no reply left for agent `{agent}`; add one");
                return Err(ModelError::new(ModelErrorKind::Lasting, why));
            }
        };
        let mark = Reasoning { origin, text: String::new(), data: place.into() };
        reply.reasoning = Some(Box::new(mark));
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        self.info.clone()
    }
}
