//! OpenAI's Responses, with nothing stored at the provider.

mod reader;

use korch_core::{File, FileKind, ToolCall, ToolSpec};
use serde_json::{Map, Value, json};
use url::Url;

use super::steps::{Piece, Shown};
use super::tools::{call_id, is_plain, schema};
use super::{Json, Quirks, Said, Step, Turn, Wire, openai, text_of};
use crate::ModelConfig;

pub(crate) struct Responses;

impl Wire for Responses {
    type Reader = reader::ResponseReader;

    const CONVERSATION_KEYS: &[&str] = &["instructions", "input"];

    fn takes_in_results(_: &File, _: &ModelConfig) -> bool {
        true
    }

    fn route(url: &mut Url, config: &ModelConfig) {
        openai::route(url, config, "/responses");
    }

    fn key_header(config: &ModelConfig) -> Option<&'static str> {
        openai::key_header(config)
    }

    fn settings(config: &ModelConfig, quirks: &Quirks) -> Value {
        // Models that do not reason refuse to be asked for their reasoning.
        let name = config.name.strip_prefix("ft:").unwrap_or(&config.name);
        let plain = ["gpt-3", "gpt-4", "chatgpt"].iter().any(|old| name.starts_with(old));
        let reasons = !(plain || name.starts_with("gpt-5-chat"));
        json!({
            "model": config.name,
            "stream": true,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "temperature": quirks.temperature(config),
            "max_output_tokens": quirks.output_limit,
        })
    }

    /// `openai` stands for either format, so the common settings of Chat Completions hold here too.
    fn extra(config: &ModelConfig) -> Map<String, Value> {
        let mut extra = config.extra.clone();
        for (in_chat, group, name) in
            [("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")]
        {
            if let Some(value) = extra.shift_remove(in_chat)
                && let Value::Object(group) = extra.entry(group).or_insert_with(|| json!({}))
            {
                group.entry(name).or_insert(value);
            }
        }
        if let Some(limit) = extra.shift_remove("max_completion_tokens") {
            extra.entry("max_output_tokens").or_insert(limit);
        }
        extra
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

    fn web_search(_: &ModelConfig) -> Option<Value> {
        Some(json!({"type": "web_search"}))
    }

    fn conversation(turn: &Turn<'_>, steps: &[Step<'_>], json: &mut Json) {
        if let Some(instructions) = turn.instructions() {
            json.key("instructions").text(instructions);
        }
        json.key("input").array(|json| {
            for step in steps {
                match step {
                    Step::User(shown) => {
                        json.object(|json| {
                            content(shown, json.raw(r#""role":"user""#).key("content"))
                        });
                    }
                    Step::Assistant(said) => assistant(turn, *said, json),
                    Step::Result(result, shown) => {
                        json.object(|json| {
                            json.raw(r#""type":"function_call_output""#);
                            json.key("call_id").text(&call_id(&result.call_id, is_plain));
                            content(shown, json.key("output"));
                        });
                    }
                }
            }
        });
    }
}

fn content(shown: &Shown<'_>, json: &mut Json) {
    if shown.files.is_empty() {
        json.text(&shown.text);
        return;
    }
    json.array(|json| {
        for piece in shown.pieces() {
            json.object(|json| match piece {
                Piece::Text(text) => {
                    json.raw(r#""type":"input_text""#).key("text").text(text);
                }
                Piece::File(file) if file.kind() == FileKind::Image => {
                    json.raw(r#""type":"input_image","detail":"auto""#);
                    json.key("image_url").data_url(file);
                }
                Piece::File(file) => openai::pdf(file, json.raw(r#""type":"input_file""#)),
            });
        }
    });
}

/// Tells the messages that make the answer. Commentary on the way to one is no part of it.
fn answer_test(items: &[Value]) -> impl Fn(&Value) -> bool + use<> {
    let is_answered = items.iter().any(|item| item["phase"] == "final_answer");
    move |item| item["type"] == "message" && !(is_answered && item["phase"] == "commentary")
}

/// What is kept is the reply's items, since reasoning is refused without the item that followed
/// it. Of a call it has only the item's id.
fn assistant(turn: &Turn<'_>, Said { reply, kept, .. }: Said<'_>, json: &mut Json) {
    let (items, mut calls) = (schema::list(kept), reply.calls.iter());
    let is_answer = answer_test(items);
    let parts = items.iter().filter(|it| is_answer(it)).flat_map(|it| schema::list(&it["content"]));
    let mut texts = parts.map(|part| text_of(&part["text"]));
    let is_rewritten =
        texts.try_fold(reply.text.as_str(), |rest, text| rest.strip_prefix(text)) != Some("");
    let last_answer = items.iter().rposition(&is_answer);
    for (at, item) in items.iter().enumerate() {
        if item["type"] == "function_call" {
            if let Some(made) = calls.next() {
                call(turn, made, item["id"].as_str(), json);
            }
        } else if !(is_rewritten && is_answer(item)) {
            json.value(item);
        } else if Some(at) == last_answer {
            let mut item = item.clone();
            item["content"] =
                json!([{"type": "output_text", "text": reply.text, "annotations": []}]);
            json.value(&item);
        }
    }
    if !reply.text.is_empty() && last_answer.is_none() {
        json.object(|json| {
            json.raw(r#""type":"message","role":"assistant""#).key("content").text(&reply.text);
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
