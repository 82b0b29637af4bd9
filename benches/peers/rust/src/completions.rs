//! What a plain client reads of a streamed Chat Completions reply.

use anyhow::Result;
use serde::Deserialize;

#[derive(Deserialize)]
struct Chunk {
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Delta,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    #[serde(default)]
    tool_calls: Vec<CallDelta>,
}

#[derive(Deserialize)]
struct CallDelta {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: Option<String>,
    arguments: String,
}

/// The reply so far. The script makes at most one call in it.
#[derive(Default)]
pub struct Completion {
    pub text: String,
    pub call_id: Option<String>,
    pub tool: String,
    pub arguments: String,
    pub done: bool,
}

impl Completion {
    /// Adds the data of one event.
    pub fn add(&mut self, data: &str) -> Result<()> {
        if data == "[DONE]" {
            self.done = true;
            return Ok(());
        }
        for Choice { delta } in serde_json::from_str::<Chunk>(data)?.choices {
            self.text.extend(delta.content);
            for CallDelta { id, function } in delta.tool_calls {
                self.call_id = id.or(self.call_id.take());
                self.tool.extend(function.name);
                self.arguments += &function.arguments;
            }
        }
        Ok(())
    }
}
