//! The tools that a client says it has.

use korch_core::{Error, ToolSpec};
use korch_journal::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(crate) struct DeclaredTool {
    /// Empty where the name is the tool's key in an object.
    #[serde(default)]
    pub name: String,
    description: Option<String>,
    parameters: Option<Value>,
}

/// Comes before they are parsed, which takes far more memory than their JSON.
pub(crate) fn check_size_of_tools(json: Option<&RawValue>) -> Result<(), Error> {
    Error::check_size("`tools`", json.map_or(0, |json| json.get().len()), Client::MAX_BYTES)
}

impl From<DeclaredTool> for ToolSpec {
    fn from(DeclaredTool { name, description, parameters }: DeclaredTool) -> Self {
        let schema = parameters.filter(|schema| *schema != json!({}));
        let schema = schema.unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        Self::new(name, description.unwrap_or_default(), schema)
    }
}
