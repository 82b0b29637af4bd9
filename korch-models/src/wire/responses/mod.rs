//! OpenAI's Responses, with nothing stored at the provider.

mod reader;

use korch_core::{Content, ToolCall, ToolSpec};
use serde_json::{Value, json};
use url::Url;

use super::tools::{call_id, is_plain, schema};
use super::turn::Said;
use super::{Json, Step, Turn, Wire, end_path_with};
use crate::ModelConfig;

pub(crate) struct Responses;

impl Wire for Responses {
    type Reader = reader::ResponseReader;

    const CONVERSATION_KEYS: &[&str] = &["instructions", "input"];

    fn route(url: &mut Url, _: &ModelConfig) {
        end_path_with(url, "/responses");
    }

    fn settings(config: &ModelConfig) -> Value {
        // Models that do not reason refuse to be asked for their reasoning.
        let name = config.name.strip_prefix("ft:").unwrap_or(&config.name);
        let plain = ["gpt-3", "gpt-4", "chatgpt"].iter().any(|old| name.starts_with(old));
        let reasons = !(plain || name.starts_with("gpt-5-chat"));
        json!({
            "model": config.name,
            "stream": true,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "temperature": config.temperature,
            "max_output_tokens": config.max_output_tokens,
        })
    }

    fn output_format(schema: &Value) -> Option<Value> {
        let mut format = schema::openai_format(schema)?;
        format["type"] = "json_schema".into();
        Some(json!({"text": {"format": format}}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        // Strict, which is the default here, would make every optional parameter required.
        json!({
            "type": "function",
            "name": name,
            "description": spec.description,
            "parameters": schema::parameters(spec.schema.as_value()),
            "strict": false,
        })
    }

    fn conversation(turn: &Turn<'_>, json: &mut Json) {
        if !turn.request.instructions.is_empty() {
            json.key("instructions").text(turn.request.instructions);
        }
        json.key("input").array(|json| {
            for step in turn.steps() {
                match step {
                    Step::User(said) => {
                        json.object(|json| {
                            content(turn, said, json.raw(r#""role":"user""#).key("content"));
                        });
                    }
                    Step::Assistant(said) => assistant(turn, said, json),
                    Step::Results(results) => results.iter().for_each(|result| {
                        json.object(|json| {
                            json.raw(r#""type":"function_call_output""#);
                            json.key("call_id").text(&call_id(&result.call_id, is_plain));
                            content(turn, &result.content, json.key("output"));
                        });
                    }),
                }
            }
        });
    }
}

fn content(turn: &Turn<'_>, content: &Content, json: &mut Json) {
    match turn.shown(content) {
        (text, []) => json.text(&text),
        (text, images) => json.array(|json| {
            json.object(|json| {
                json.raw(r#""type":"input_text""#).key("text").text(&text);
            });
            for image in images {
                json.object(|json| {
                    json.raw(r#""type":"input_image","detail":"auto""#);
                    json.key("image_url").data_url(image);
                });
            }
        }),
    };
}

/// The keepsake lists the reply's items, since reasoning is refused without the item that followed
/// it. Of a call it has only the item's id.
fn assistant(turn: &Turn<'_>, Said { reply, kept, .. }: Said<'_>, json: &mut Json) {
    let (items, mut calls) = (schema::list(kept), reply.calls.iter());
    for item in items {
        if item["type"] != "function_call" {
            json.value(item);
        } else if let Some(made) = calls.next() {
            call(turn, made, item["id"].as_str(), json);
        }
    }
    if !reply.text.is_empty() && !items.iter().any(|item| item["type"] == "message") {
        json.object(|json| {
            json.raw(r#""type":"message","role":"assistant""#).key("content").array(|json| {
                json.object(|json| {
                    json.raw(r#""type":"output_text","annotations":[]"#);
                    json.key("text").text(&reply.text);
                });
            });
        });
    }
    calls.for_each(|made| call(turn, made, None, json));
}

fn call(turn: &Turn<'_>, call: &ToolCall, item_id: Option<&str>, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""type":"function_call""#);
        if let Some(id) = item_id {
            json.key("id").text(id);
        }
        json.key("call_id").text(&call_id(&call.id, is_plain));
        json.key("name").text(&turn.names.on_wire(&call.name));
        json.key("arguments").text(call.arguments.as_object());
    });
}
