use std::ops::AddAssign;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Arguments, ErrorCode};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One message of a conversation. A clone shares the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What the agent was told.
    User(Arc<Content>),
    /// What the model said.
    Assistant(Arc<Reply>),
    /// The result of one call of the reply before it. Results follow in the order of the calls.
    Tool(Arc<ToolResult>),
}

impl Message {
    /// A message to the model.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::User(Arc::new(content.into()))
    }

    /// The message's text, without its images, calls or reasoning.
    pub fn text(&self) -> &str {
        match self {
            Self::User(content) => &content.text,
            Self::Assistant(reply) => &reply.text,
            Self::Tool(result) => &result.content.text,
        }
    }
}

/// Text, and the images that go with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// The text.
    pub text: String,
    /// The images, which follow the text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Content {
    /// Adds an image.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Content {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

/// A PNG, JPEG, GIF or WebP image: the kinds that models take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    media_type: String,
    base64: Arc<str>,
}

impl Image {
    /// An image from a file's bytes; `None` unless they are of one of the four kinds.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        // Providers refuse an image whose declared type is not its real one, so the bytes decide.
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => return None,
        };
        Some(Self { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes).into() })
    }

    /// An image from standard Base64; `None` unless that decodes to one of the four kinds.
    pub fn from_base64(data: &str) -> Option<Self> {
        Self::from_bytes(&BASE64_STANDARD.decode(data).ok()?)
    }

    /// The media type, such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The file, in standard Base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }
}

/// One whole answer of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reply {
    /// What the model wrote, without its reasoning.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The tools that it wants called, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Its reasoning and signatures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Box<Reasoning>>,
    /// Why it stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub finish: Finish,
    /// What the request and the reply cost.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// What the gateway wants the user to know. These go into the run's report.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Reply {
    /// A reply of text alone.
    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that calls tools.
    pub fn calling(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { calls: calls.into_iter().collect(), ..Self::default() }
    }

    /// Whether the model neither said nor called anything.
    pub fn is_blank(&self) -> bool {
        self.calls.is_empty() && self.text.trim().is_empty()
    }
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had finished its answer or its calls.
    #[default]
    Done,
    /// It was cut off by the limit on output tokens.
    Length,
    /// It refused, or was filtered, for this reason.
    Refused(String),
}

/// A reply's reasoning and signatures, which go back unchanged and only to where they came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// Names the endpoint that made it, in terms that its gateway chooses. Holds no credential.
    pub origin: String,
    /// The part that a person can read, if any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Whatever else that gateway needs in order to send it back.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// A model's wish to call a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Ties the result to the call. The runtime replaces an empty or repeated one.
    pub id: String,
    /// The tool's real name, never an alias used on the wire.
    pub name: String,
    /// The arguments, as the model wrote them.
    pub arguments: Arguments,
}

impl ToolCall {
    /// A call whose id the runtime will choose. The arguments are a JSON value or JSON text.
    pub fn new(name: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        Self { id: String::new(), name: name.into(), arguments: arguments.into() }
    }

    /// Sets the id.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.id = id.into();
        self
    }
}

/// What the model reads about one of its calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The real name of the tool.
    pub tool: String,
    /// The result. The text of a failure begins with its code.
    pub content: Content,
    /// The code, if the call failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorCode>,
}

impl ToolResult {
    /// The result of a call that worked.
    pub fn ok(call: &ToolCall, content: impl Into<Content>) -> Self {
        let (call_id, tool) = (call.id.clone(), call.name.clone());
        Self { call_id, tool, content: content.into(), error: None }
    }

    /// The result of a call that failed.
    pub fn failed(call: &ToolCall, code: ErrorCode, message: &str) -> Self {
        Self { error: Some(code), ..Self::ok(call, format!("{code}: {message}")) }
    }
}

/// Tokens and dollars spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens sent, the cached ones included.
    pub input_tokens: u64,
    /// All tokens received, reasoning included.
    pub output_tokens: u64,
    /// The input tokens that were read from the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached_input_tokens: u64,
    /// The input tokens that were written to the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    /// The cost at the model's [`Price`](crate::Price); 0 when it has none.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_usd: f64,
}

impl Usage {
    /// So many tokens in and out, none of them cached.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Input and output tokens together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_input_tokens =
            self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        if more.cost_usd != 0.0 {
            // Whole nanodollars, so that the sum does not depend on the order of the replies.
            self.cost_usd = ((self.cost_usd * 1e9).round() + (more.cost_usd * 1e9).round()) / 1e9;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_known_by_its_bytes() {
        assert_eq!(Image::from_bytes(b"GIF89a..").unwrap().media_type(), "image/gif");
        assert_eq!(Image::from_bytes(b"<svg/>"), None);
        assert_eq!(Image::from_base64("not base64"), None);
    }
}
