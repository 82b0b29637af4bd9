//! Tools that a provider runs itself, such as its web search.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ConfigError;

/// The starts of the types of tools that would act on a user's own systems, or that the client has
/// to run. Those belong on the path that has permissions, approvals and the journal.
const NOT_THE_PROVIDERS_OWN: [&str; 11] = [
    "mcp",
    "function",
    "toolSpec",
    "custom",
    "computer",
    "bash",
    "shell",
    "local_shell",
    "apply_patch",
    "text_editor",
    "memory",
];

/// `web_search`, or a tool's definition in the provider's own terms.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("anyOf" = [{"const": "web_search"}, {"type": "object"}]))]
pub(crate) struct ProviderTool(pub Value);

impl ProviderTool {
    /// The tool as it is sent, given the provider's form of a web search.
    pub fn definition(&self, web_search: Option<Value>) -> Result<Value, ConfigError> {
        let invalid = |why: &str| ConfigError::invalid("provider_tools", why);
        match &self.0 {
            Value::String(name) if name == "web_search" => web_search.ok_or_else(|| {
                invalid(
                    "cannot have `web_search` for this model; give the provider's own definition",
                )
            }),
            Value::Object(tool) => match foreign_kind(tool) {
                Some(kind) => Err(invalid(&format!(
                    "cannot have `{kind}`, which would act without korch's permissions and \
                     journal; mount it as a connector or an MCP server"
                ))),
                None => Ok(self.0.clone()),
            },
            _ => Err(invalid("holds `web_search`, or a tool as the provider's API defines it")),
        }
    }
}

/// Gemini and Bedrock give a tool's kind as its one key.
fn foreign_kind(tool: &Map<String, Value>) -> Option<&str> {
    let kinds: Vec<&str> = match tool.get("type").and_then(Value::as_str) {
        Some(kind) => vec![kind],
        None => tool.keys().map(String::as_str).collect(),
    };
    kinds.into_iter().find(|kind| NOT_THE_PROVIDERS_OWN.iter().any(|it| kind.starts_with(it)))
}
