//! Google's Gemini API.

mod reader;
mod subset;

use korch_core::{Image, ToolResult, ToolSpec};
use serde_json::{Value, json};
use url::Url;

use super::tools::schema;
use super::turn::Said;
use super::{Json, Step, Turn, Wire, end_path_with, given};
use crate::ModelConfig;

/// What Gemini takes in place of a signature on a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini;

fn model_name(config: &ModelConfig) -> &str {
    config.name.strip_prefix("models/").unwrap_or(&config.name)
}

impl Wire for Gemini {
    type Reader = reader::CandidateReader;

    const CONVERSATION_KEYS: &[&str] = &["systemInstruction", "contents"];
    const ANY_INITIAL: bool = false;

    fn route(url: &mut Url, config: &ModelConfig) {
        let versioned = url.path().split('/').any(|segment| segment.starts_with("v1"));
        end_path_with(url, if versioned { "/models" } else { "/v1beta/models" });
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(&format!("{}:streamGenerateContent", model_name(config)));
        }
        url.query_pairs_mut().append_pair("alt", "sse");
    }

    fn headers(_: &ModelConfig, key: Option<&str>) -> Vec<(&'static str, String)> {
        key.map(|key| ("x-goog-api-key", key.into())).into_iter().collect()
    }

    fn settings(config: &ModelConfig) -> Value {
        let generation =
            json!({"temperature": config.temperature, "maxOutputTokens": config.max_output_tokens});
        json!({"generationConfig": given(generation)})
    }

    fn output_format(schema: &Value) -> Option<Value> {
        let format = json!({"responseMimeType": "application/json", "responseJsonSchema": schema});
        Some(json!({"generationConfig": format}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        let mut tool = json!({"name": name, "description": spec.description});
        let parameters = schema::parameters(spec.schema.as_value());
        let open = parameters.get("additionalProperties").is_some_and(|rest| rest != false);
        if open || parameters["properties"] != json!({}) {
            match subset::translate(&parameters) {
                Some(translated) => tool["parameters"] = translated,
                None => tool["parametersJsonSchema"] = parameters,
            }
        }
        tool
    }

    fn tool_list(tools: Vec<Value>) -> Value {
        json!([{"functionDeclarations": tools}])
    }

    fn conversation(turn: &Turn<'_>, json: &mut Json) {
        if !turn.request.instructions.is_empty() {
            json.key("systemInstruction").object(|json| {
                json.key("parts").array(|json| parts(turn.request.instructions, &[], json));
            });
        }
        json.key("contents").array(|json| {
            let mut calls_kept = &Value::Null;
            for step in turn.steps() {
                match step {
                    Step::User(said) => content("user", json, |json| {
                        let (text, images) = turn.shown(said);
                        parts(&text, images, json);
                    }),
                    Step::Assistant(said) => {
                        calls_kept = &said.kept["calls"];
                        content("model", json, |json| assistant(turn, said, json));
                    }
                    Step::Results(results) => {
                        content("user", json, |json| {
                            for (at, one) in results.iter().enumerate() {
                                result(turn, one, &calls_kept[at], json);
                            }
                        });
                        let images = turn.images_in(results);
                        if !images.is_empty() {
                            content("user", json, |json| {
                                images.iter().for_each(|(text, images)| parts(text, images, json));
                            });
                        }
                    }
                }
            }
        });
    }
}

fn content(role: &str, json: &mut Json, parts: impl FnOnce(&mut Json)) {
    json.object(|json| {
        json.key("role").text(role).key("parts").array(parts);
    });
}

fn parts(text: &str, images: &[Image], json: &mut Json) {
    json.object(|json| {
        json.key("text").text(text);
    });
    for image in images {
        json.object(|json| {
            json.key("inlineData").object(|json| {
                json.key("mimeType").text(image.media_type()).key("data").text(image.base64());
            });
        });
    }
}

fn optional(key: &'static str, text: Option<&str>, json: &mut Json) {
    if let Some(text) = text {
        json.key(key).text(text);
    }
}

/// The keepsake has the `signature` of the text, and under `calls` each call's own `id` and
/// `signature`. Other ids are not sent: Gemini pairs calls and results by their order.
fn assistant(turn: &Turn<'_>, Said { reply, kept, .. }: Said<'_>, json: &mut Json) {
    let mut loose_signature = kept["signature"].as_str();
    if !reply.text.is_empty() {
        json.object(|json| {
            optional(
                "thoughtSignature",
                loose_signature.take(),
                json.key("text").text(&reply.text),
            );
        });
    }
    let name = model_name(turn.config);
    let checks_signatures = !(name.starts_with("gemini-1") || name.starts_with("gemini-2"));
    let mut for_first_call = loose_signature.or(checks_signatures.then_some(UNSIGNED));
    for (at, call) in reply.calls.iter().enumerate() {
        let kept = &kept["calls"][at];
        json.object(|json| {
            json.key("functionCall").object(|json| {
                optional("id", kept["id"].as_str(), json);
                json.key("name").text(&turn.names.on_wire(&call.name));
                json.key("args").raw(call.arguments.as_object());
            });
            optional(
                "thoughtSignature",
                kept["signature"].as_str().or(for_first_call.take()),
                json,
            );
        });
    }
}

fn result(turn: &Turn<'_>, result: &ToolResult, call_kept: &Value, json: &mut Json) {
    json.object(|json| {
        json.key("functionResponse").object(|json| {
            optional("id", call_kept["id"].as_str(), json);
            json.key("name").text(&turn.names.on_wire(&result.tool));
            json.key("response").object(|json| {
                let key = if result.error.is_some() { "error" } else { "output" };
                json.key(key).text(&turn.shown(&result.content).0);
            });
        });
    });
}
