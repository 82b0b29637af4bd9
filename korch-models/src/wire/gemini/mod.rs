//! Google's Gemini, on its own API and on Vertex AI.

mod reader;
mod subset;

use korch_core::{File, ToolResult, ToolSpec};
use serde_json::{Value, json};
use url::Url;

use super::blocks::{Block, each_block};
use super::steps::{Piece, Shown};
use super::tools::schema;
use super::{Json, Quirks, Said, Step, Turn, Wire};
use super::{end_path_with, given, push_segment, route_on_vertex};
use crate::{ModelConfig, Provider};

/// What Gemini takes in place of a signature on a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini;

pub(super) fn route_to(url: &mut Url, config: &ModelConfig, method: &str) {
    let versioned = url.path().split('/').any(|segment| segment.starts_with("v1"));
    end_path_with(url, if versioned { "/models" } else { "/v1beta/models" });
    push_segment(url, &format!("{}:{method}", model_name(config)));
}

pub(super) fn model_name(config: &ModelConfig) -> &str {
    config.name.strip_prefix("models/").unwrap_or(&config.name)
}

fn is_before_gemini_3(config: &ModelConfig) -> bool {
    ["gemini-1", "gemini-2"].iter().any(|old| model_name(config).starts_with(old))
}

impl Wire for Gemini {
    type Reader = reader::CandidateReader;

    const CONVERSATION_KEYS: &[&str] = &["systemInstruction", "contents"];
    const ANY_INITIAL: bool = false;

    fn takes(_: &File) -> bool {
        true
    }

    fn route(url: &mut Url, config: &ModelConfig) {
        const METHOD: &str = "streamGenerateContent";
        if config.provider == Provider::Vertex {
            route_on_vertex(url, config, "google", METHOD);
        } else {
            route_to(url, config, METHOD);
        }
        url.query_pairs_mut().append_pair("alt", "sse");
    }

    fn key_header(_: &ModelConfig) -> Option<&'static str> {
        Some("x-goog-api-key")
    }

    fn settings(config: &ModelConfig, quirks: &Quirks) -> Value {
        let generation = given(json!({
            "temperature": quirks.temperature(config),
            "maxOutputTokens": quirks.output_limit,
        }));
        // Gemini 3 needs this to use its own tools beside ours. Vertex AI and older models lack it.
        let mixes_tools = !config.provider_tools.is_empty()
            && config.provider != Provider::Vertex
            && !is_before_gemini_3(config);
        let tools = mixes_tools.then(|| json!({"includeServerSideToolInvocations": true}));
        json!({"generationConfig": generation, "toolConfig": tools})
    }

    fn output_format(schema: &Value) -> Option<Value> {
        let format = json!({"responseMimeType": "application/json", "responseJsonSchema": schema});
        Some(json!({"generationConfig": format}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        let mut tool = json!({"name": name, "description": spec.description});
        let parameters = schema::parameters(spec.schema.as_value());
        // An object that says nothing of its fields takes any.
        let is_free = spec.schema.as_value().get("properties").is_none()
            && parameters["additionalProperties"] != false;
        if is_free
            || subset::has_unlisted_fields(&parameters)
            || parameters["properties"] != json!({})
        {
            match subset::translate(&parameters) {
                Some(translated) => tool["parameters"] = translated,
                None => tool["parametersJsonSchema"] = parameters,
            }
        }
        tool
    }

    fn web_search(_: &ModelConfig) -> Option<Value> {
        Some(json!({"googleSearch": {}}))
    }

    fn tools(functions: &str, provider_tools: &str, json: &mut Json) {
        json.key("tools").array(|json| {
            if !functions.is_empty() {
                json.object(|json| {
                    json.key("functionDeclarations").array(|json| {
                        json.raw(functions);
                    });
                });
            }
            json.raw(provider_tools);
        });
    }

    fn conversation(turn: &Turn<'_>, steps: &[Step<'_>], json: &mut Json) {
        if let Some(instructions) = turn.instructions() {
            json.key("systemInstruction").object(|json| {
                json.key("parts").array(|json| part(Piece::Text(instructions), json));
            });
        }
        let are_results = |a: &_, b: &_| matches!((a, b), (Step::Result(..), Step::Result(..)));
        json.key("contents").array(|json| {
            let mut calls_kept = &Value::Null;
            for steps in steps.chunk_by(are_results) {
                let role = if steps.iter().any(Step::is_reply) { "model" } else { "user" };
                json.object(|json| {
                    json.key("role").text(role).key("parts").array(|json| {
                        for (at, step) in steps.iter().enumerate() {
                            match step {
                                Step::User(shown) => shown.pieces().for_each(|it| part(it, json)),
                                Step::Assistant(said) => {
                                    calls_kept = &said.kept["calls"];
                                    assistant(turn, *said, json);
                                }
                                Step::Result(one, shown) => {
                                    result(turn, one, shown, &calls_kept[at], json);
                                }
                            }
                        }
                    });
                });
            }
        });
    }
}

fn part(piece: Piece<'_>, json: &mut Json) {
    json.object(|json| {
        match piece {
            Piece::Text(text) => json.key("text").text(text),
            Piece::File(file) => json.key("inlineData").object(|json| {
                json.key("mimeType").text(file.media_type()).key("data").text(file.data());
            }),
        };
    });
}

fn optional(key: &'static str, text: Option<&str>, json: &mut Json) {
    if let Some(text) = text {
        json.key(key).text(text);
    }
}

/// What is kept is the `signature` of the text, under `calls` each call's own `id` and `signature`,
/// and the `blocks`. Other ids are not sent: Gemini pairs calls and results by their order.
fn assistant(turn: &Turn<'_>, Said { reply, kept, .. }: Said<'_>, json: &mut Json) {
    let mut loose_signature = kept["signature"].as_str();
    let mut stand_in = (!is_before_gemini_3(turn.config)).then_some(UNSIGNED);
    let mut blocks = Vec::new();
    each_block(reply, &kept["blocks"], |block| blocks.push(block));
    let last_text = blocks.iter().rposition(|block| matches!(block, Block::Text(..)));
    for (place, block) in blocks.into_iter().enumerate() {
        match block {
            Block::Kept(part) => json.value(part),
            Block::Text(text, _) => json.object(|json| {
                let signature = loose_signature.take_if(|_| Some(place) == last_text);
                optional("thoughtSignature", signature, json.key("text").text(text));
            }),
            Block::Call(at, call) => json.object(|json| {
                let kept = &kept["calls"][at];
                json.key("functionCall").object(|json| {
                    optional("id", kept["id"].as_str(), json);
                    json.key("name").text(&turn.names.on_wire(&call.name));
                    json.key("args").raw(call.arguments.as_object());
                });
                // Of several calls, only the first needs a signature.
                let spare = loose_signature.take_if(|_| last_text.is_none()).or(stand_in.take());
                optional("thoughtSignature", kept["signature"].as_str().or(spare), json);
            }),
        };
    }
}

fn result(
    turn: &Turn<'_>,
    result: &ToolResult,
    shown: &Shown<'_>,
    call_kept: &Value,
    json: &mut Json,
) {
    json.object(|json| {
        json.key("functionResponse").object(|json| {
            optional("id", call_kept["id"].as_str(), json);
            json.key("name").text(&turn.names.on_wire(&result.tool));
            json.key("response").object(|json| {
                let key = if result.error.is_some() { "error" } else { "output" };
                json.key(key).text(&shown.text);
            });
        });
    });
}
