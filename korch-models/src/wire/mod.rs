//! The providers' wire formats. Each writes a request straight from the borrowed conversation, and
//! reads a reply's events into structs that borrow from them.

mod anthropic;
mod chat;
mod draft;
mod gemini;
mod json;
mod ollama;
mod responses;
mod think_tag;
mod tools;
mod turn;

use korch_core::ToolSpec;
use serde_json::{Value, json};
use url::Url;

pub(crate) use self::anthropic::Anthropic;
pub(crate) use self::chat::Chat;
pub(crate) use self::draft::Draft;
pub(crate) use self::gemini::Gemini;
pub(crate) use self::json::Json;
pub(crate) use self::ollama::Ollama;
pub(crate) use self::responses::Responses;
pub(crate) use self::tools::{Tools, fingerprint};
use self::turn::Step;
pub(crate) use self::turn::{Turn, images_of};
use crate::ModelConfig;
use crate::http::fault::Fault;

/// How a stream sets its events apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Sse,
    Lines,
}

/// One provider's way of asking.
pub(crate) trait Wire: 'static {
    type Reader: Reader;

    /// The members of the body that [`conversation`](Self::conversation) writes.
    const CONVERSATION_KEYS: &[&str];
    const FRAMING: Framing = Framing::Sse;
    /// Whether a tool's name may start with a digit or a dash.
    const ANY_INITIAL: bool = true;

    fn context_window(config: &ModelConfig) -> Option<u64> {
        config.context_window
    }

    /// Turns the base URL into that of the endpoint.
    fn route(url: &mut Url, config: &ModelConfig);

    fn headers(_: &ModelConfig, key: Option<&str>) -> Vec<(&'static str, String)> {
        bearer(key)
    }

    /// The members of the body that the config decides. Those that are `null` are left out.
    fn settings(config: &ModelConfig) -> Value;

    /// Further members that hold a reply to this schema, if the provider can do that.
    fn output_format(schema: &Value) -> Option<Value>;

    /// One tool, under the name that it has on the wire.
    fn tool(name: &str, spec: &ToolSpec) -> Value;

    /// The value of `tools`.
    fn tool_list(tools: Vec<Value>) -> Value {
        tools.into()
    }

    /// Writes the instructions and the messages, as members of the body.
    fn conversation(turn: &Turn<'_>, json: &mut Json);
}

/// Puts one reply together from its events.
pub(crate) trait Reader: Default + Send {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault>;

    /// After the last event, hands over what was kept back.
    fn end(self, draft: &mut Draft<'_>);
}

/// A tool as Chat Completions has it.
fn function_tool(name: &str, spec: &ToolSpec) -> Value {
    let parameters = tools::schema::parameters(spec.schema.as_value());
    let function = json!({"name": name, "description": spec.description, "parameters": parameters});
    json!({"type": "function", "function": function})
}

fn bearer(key: Option<&str>) -> Vec<(&'static str, String)> {
    key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
}

/// Ends the URL's path with `ending`, of which people write any leading part into a base URL.
fn end_path_with(url: &mut Url, ending: &str) {
    let path = url.path().trim_end_matches('/');
    let mut cuts = ending.match_indices('/').map(|(at, _)| at).chain([ending.len()]).rev();
    let written = cuts.find(|at| path.ends_with(&ending[..*at])).unwrap_or_default();
    url.set_path(&format!("{path}{}", &ending[written..]));
}

/// An object without its members that are `null`; itself `null` if it has no others.
fn given(mut object: Value) -> Value {
    let members = object.as_object_mut().map(|members| {
        members.retain(|_, value| !value.is_null());
        members.len()
    });
    if members == Some(0) { Value::Null } else { object }
}
