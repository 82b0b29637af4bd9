use std::any::Any;

use korch_core::{CallContext, Content, ToolOutput, ToolSpec, async_trait};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use crate::{McpError, McpErrorKind};

/// One connection to a server. Any type with `list_tools`, `call_tool` and `close` can stand in for
/// a server, through [`McpClient::with_session_factory`](crate::McpClient::with_session_factory).
///
/// Picking, prefixes, timeouts, rate limits and reconnecting all happen above this trait.
#[async_trait]
pub trait McpSession: Any + Send + Sync {
    /// All the tools, under the server's own names. A hint that is not set gets MCP's default.
    async fn list_tools(&self) -> Result<Vec<ToolSpec>, McpError>;

    /// Calls a tool. The future is dropped when the call is given up.
    ///
    /// A tool's own failure is [`McpErrorKind::Failed`]. Only [`McpErrorKind::NotSent`] makes the
    /// client try once more, on a new session. See also [`McpErrorKind::is_in_doubt`].
    async fn call_tool(
        &self,
        name: &str,
        args: &Value,
        cx: &CallContext,
    ) -> Result<ToolOutput, McpError>;

    /// Ends the session, and all that it started.
    async fn close(&self);

    /// Whether the session is lost, so that the next call needs a new one.
    fn is_lost(&self) -> bool {
        false
    }

    /// What the server tells models about using its tools.
    fn instructions(&self) -> Option<String> {
        None
    }

    /// A count that rises when the list of tools changes, if the server announces that.
    async fn watch_tools(&self) -> Option<watch::Receiver<u64>> {
        None
    }

    /// What helps to explain a failure, such as the tail of the server's standard error.
    async fn last_words(&self) -> Option<String> {
        None
    }

    /// All the resources, and then the templates for more.
    async fn list_resources(&self) -> Result<Vec<Resource>, McpError> {
        Ok(Vec::new())
    }

    /// Reads a resource.
    async fn read_resource(&self, uri: &str, _cx: &CallContext) -> Result<Content, McpError> {
        Err(McpError::new(McpErrorKind::Failed, format_args!("there is no resource {uri}")))
    }

    /// All the prompts.
    async fn list_prompts(&self) -> Result<Vec<PromptTemplate>, McpError> {
        Ok(Vec::new())
    }

    /// Fills in a prompt, from a JSON object of strings.
    async fn get_prompt(&self, name: &str, _args: &Value) -> Result<Vec<PromptMessage>, McpError> {
        Err(McpError::new(McpErrorKind::Failed, format_args!("there is no prompt `{name}`")))
    }
}

/// Something that a server offers for reading.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resource {
    /// Its address; for a template, with places to fill in such as `{id}`.
    #[serde(alias = "uriTemplate")]
    pub uri: String,
    /// Its name.
    #[serde(default)]
    pub name: String,
    /// What it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its media type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
}

/// A prompt that a server offers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PromptTemplate {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// What it can be given.
    #[serde(default, deserialize_with = "null_as_default")]
    pub arguments: Vec<PromptArgument>,
}

/// An argument of a [`PromptTemplate`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PromptArgument {
    /// Its name.
    pub name: String,
    /// What it means.
    pub description: Option<String>,
    /// Whether it must be given.
    #[serde(default, deserialize_with = "null_as_default")]
    pub required: bool,
}

/// One message of a prompt that was filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PromptMessage {
    /// `user` or `assistant`.
    pub role: String,
    /// What it says.
    pub content: Content,
}

fn null_as_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Option::deserialize(from).map(Option::unwrap_or_default)
}
