use serde::{Deserialize, Serialize};

use super::content::Content;
use crate::arguments::Arguments;
use crate::code::ErrorCode;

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
    /// Whether it holds what a person answered, which never gives way to make room.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_person: bool,
    /// Whether it outlives compaction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_kept: bool,
    /// If it has been cut or removed: the id by which the model can read all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<std::sync::Arc<str>>,
    /// Who can have written it.
    #[serde(default, skip_serializing_if = "Trust::is_unknown")]
    pub trust: Trust,
}

/// Who can have written a tool's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// It is no tool's word, but korch's, a model's or a person's.
    #[default]
    Unknown,
    /// A tool that is not open-world gave it, or one that the permissions trust.
    Trusted,
    /// It is text from outside.
    Untrusted,
}

impl Trust {
    fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

impl ToolResult {
    /// The result of a call that worked.
    pub fn ok(call: &ToolCall, content: impl Into<Content>) -> Self {
        let (call_id, tool) = (call.id.clone(), call.name.clone());
        Self {
            call_id,
            tool,
            content: content.into(),
            error: None,
            from_person: false,
            is_kept: false,
            id: None,
            trust: Trust::Unknown,
        }
    }

    /// The result of a call that failed.
    pub fn failed(call: &ToolCall, code: ErrorCode, message: &str) -> Self {
        Self { error: Some(code), ..Self::ok(call, format!("{code}: {message}")) }
    }
}
