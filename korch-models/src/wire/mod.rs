//! The providers' wire formats. Each writes a request straight from the borrowed conversation, and
//! reads a reply's events into structs that borrow from them.

mod anthropic;
#[cfg(feature = "bedrock")]
mod bedrock;
mod blocks;
mod chat;
mod draft;
mod embeddings;
mod gemini;
mod json;
mod markup;
mod ollama;
mod openai;
mod quirks;
mod responses;
mod steps;
mod think_tag;
mod tools;
mod turn;

use korch_core::{File, FileKind, ToolSpec};
use serde_json::{Map, Value, json};
use url::Url;

pub(crate) use self::anthropic::Anthropic;
#[cfg(feature = "bedrock")]
pub(crate) use self::bedrock::Bedrock;
pub(crate) use self::chat::Chat;
pub(crate) use self::draft::{Continuation, Draft};
pub(crate) use self::embeddings::EmbeddingWire;
pub(crate) use self::gemini::Gemini;
pub(crate) use self::json::Json;
pub(crate) use self::markup::Unparsed;
pub(crate) use self::ollama::Ollama;
pub(crate) use self::quirks::Quirks;
pub(crate) use self::responses::Responses;
pub(crate) use self::steps::{Said, Step, steps};
pub(crate) use self::tools::{Tools, fingerprint, joined};
pub(crate) use self::turn::Turn;
use crate::ModelConfig;
use crate::fault::Fault;

/// Turns a base URL into that of an endpoint.
pub(crate) type Route = fn(&mut Url, &ModelConfig);

/// How a stream sets its events apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Sse,
    Lines,
    #[cfg(feature = "bedrock")]
    AwsEventStream,
}

/// One provider's way of asking.
pub(crate) trait Wire: 'static {
    type Reader: Reader;

    /// The members of the body that the tools and the conversation are written as.
    const CONVERSATION_KEYS: &[&str];
    const FRAMING: Framing = Framing::Sse;
    /// Whether a tool's name may start with a digit or a dash.
    const ANY_INITIAL: bool = true;
    /// Whether reasoning has signatures, so that a refusal of it is a matter of one conversation.
    const SIGNS_REASONING: bool = true;

    fn context_window(config: &ModelConfig) -> Option<u64> {
        config.context_window
    }

    /// Whether it has a form for this binary file. A text file goes as text.
    fn takes(file: &File) -> bool {
        matches!(file.kind(), FileKind::Image | FileKind::Pdf)
    }

    /// Whether this model is likely to take audio, which the wire has a form for.
    fn hears(_: &ModelConfig) -> bool {
        true
    }

    /// Whether a file that it takes may stand in a tool's result.
    fn takes_in_results(_: &File, _: &ModelConfig) -> bool {
        false
    }

    /// Turns the base URL into that of the endpoint.
    fn route(url: &mut Url, config: &ModelConfig);

    /// The header that carries an API key; `None` for a bearer token.
    fn key_header(_: &ModelConfig) -> Option<&'static str> {
        None
    }

    /// A header that this request needs.
    fn header(_: &Turn<'_>) -> Option<(&'static str, String)> {
        None
    }

    /// The members of the body that the config decides. Those that are `null` are left out.
    fn settings(config: &ModelConfig, quirks: &Quirks) -> Value;

    /// The config's `extra`, as it is merged into the body.
    fn extra(config: &ModelConfig) -> Map<String, Value> {
        config.extra.clone()
    }

    /// Further members that hold a reply to this schema, if the provider can do that.
    fn output_format(schema: &Value) -> Option<Value>;

    /// One tool, under the name that it has on the wire.
    fn tool(name: &str, spec: &ToolSpec) -> Value;

    /// The provider's own tool for searching the web.
    fn web_search(_: &ModelConfig) -> Option<Value> {
        None
    }

    /// Writes the tools as members of the body. Each argument has the items of a list, or none.
    fn tools(functions: &str, provider_tools: &str, json: &mut Json) {
        json.key("tools").array(|json| {
            json.raw(functions).raw(provider_tools);
        });
    }

    /// Writes the instructions and the messages, as members of the body.
    fn conversation(turn: &Turn<'_>, steps: &[Step<'_>], json: &mut Json);
}

/// Puts one reply together from its events.
pub(crate) trait Reader: Default + Send + Sync {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault>;

    /// After a response's last event, hands over what was kept back.
    fn end(&mut self, _: &mut Draft<'_>) {}

    /// What has to go back with the reply, in a form that the wire format chooses.
    fn data(&self, draft: &Draft<'_>) -> Value;
}

/// A tool as Chat Completions has it.
fn function_tool(name: &str, spec: &ToolSpec) -> Value {
    let parameters = tools::schema::parameters(spec.schema.as_value());
    let function = json!({"name": name, "description": spec.description, "parameters": parameters});
    json!({"type": "function", "function": function})
}

/// Ends the URL's path with a model's place on Vertex AI.
fn route_on_vertex(url: &mut Url, config: &ModelConfig, publisher: &str, method: &str) {
    let [project, region] = [&config.project, &config.region].map(|it| it.as_deref().unwrap_or(""));
    let is_versioned = url.path().split('/').any(|segment| segment.starts_with("v1"));
    let version = if is_versioned { "" } else { "/v1" };
    let place = format!("/projects/{project}/locations/{region}/publishers/{publisher}/models");
    end_path_with(url, &format!("{version}{place}"));
    push_segment(url, &format!("{}:{method}", config.name));
}

fn push_segment(url: &mut Url, segment: &str) {
    if let Ok(mut path) = url.path_segments_mut() {
        path.push(segment);
    }
}

/// The text of a member; empty if it is none.
fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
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
