//! Anthropic's Messages.

mod reader;

use korch_core::{File, FileKind, ToolResult, ToolSpec};
use serde_json::{Value, json};
use url::Url;

use super::blocks::{Block, each_block};
use super::steps::{Piece, Shown, by_role};
use super::tools::{call_id, closed, is_plain, schema};
use super::{Json, Quirks, Said, Step, Turn, Wire, end_path_with, route_on_vertex};
use crate::{ModelConfig, Provider};

const CACHE_MARK: &str = r#""cache_control":{"type":"ephemeral"}"#;

pub(crate) struct Anthropic;

impl Wire for Anthropic {
    type Reader = reader::MessageReader;

    const CONVERSATION_KEYS: &[&str] = &["system", "messages"];

    fn takes_in_results(_: &File, _: &ModelConfig) -> bool {
        true
    }

    fn route(url: &mut Url, config: &ModelConfig) {
        match config.provider {
            Provider::Vertex => route_on_vertex(url, config, "anthropic", "streamRawPredict"),
            _ => end_path_with(url, "/v1/messages"),
        }
    }

    fn key_header(config: &ModelConfig) -> Option<&'static str> {
        (config.provider != Provider::Vertex).then_some("x-api-key")
    }

    fn header(turn: &Turn<'_>) -> Option<(&'static str, String)> {
        let version = ("anthropic-version", "2023-06-01".into());
        (turn.config.provider != Provider::Vertex).then_some(version)
    }

    fn settings(config: &ModelConfig, quirks: &Quirks) -> Value {
        let on_vertex = config.provider == Provider::Vertex;
        json!({
            "model": (!on_vertex).then_some(&config.name),
            "anthropic_version": on_vertex.then_some("vertex-2023-10-16"),
            "stream": true,
            "max_tokens": quirks.output_limit,
            "temperature": quirks.temperature(config),
        })
    }

    fn output_format(schema: &Value) -> Option<Value> {
        let format = json!({"type": "json_schema", "schema": closed::output(schema)?});
        Some(json!({"output_config": {"format": format}}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        let (description, schema) = schema::with_plain_names(spec);
        json!({"name": name, "description": description, "input_schema": schema})
    }

    fn web_search(_: &ModelConfig) -> Option<Value> {
        Some(json!({"type": "web_search_20250305", "name": "web_search"}))
    }

    fn conversation(turn: &Turn<'_>, steps: &[Step<'_>], json: &mut Json) {
        let caching = turn.config.marks_cache();
        if let Some(instructions) = turn.instructions() {
            json.key("system").array(|json| text(instructions, &[], caching, json));
        }
        json.key("messages").array(|json| {
            for (role, steps) in by_role(steps) {
                json.object(|json| {
                    json.key("role").text(role).key("content").array(|json| {
                        steps
                            .for_each(|(step, marked)| blocks(turn, step, caching && marked, json));
                    });
                });
            }
        });
    }
}

fn blocks(turn: &Turn<'_>, step: &Step<'_>, marked: bool, json: &mut Json) {
    match step {
        Step::User(shown) => content(shown, marked, json),
        Step::Assistant(said) => assistant(turn, *said, json),
        Step::Result(one, shown) => result(one, shown, marked, json),
    }
}

fn mark(marked: bool) -> &'static str {
    if marked { CACHE_MARK } else { "" }
}

fn text(text: &str, citations: &[Value], marked: bool, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""type":"text""#).key("text").text(text).raw(mark(marked));
        if !citations.is_empty() {
            json.key("citations").value(&citations.into());
        }
    });
}

fn file(file: &File, marked: bool, json: &mut Json) {
    json.object(|json| {
        if file.kind() == FileKind::Image {
            json.raw(r#""type":"image""#);
        } else {
            json.raw(r#""type":"document""#);
            if let Some(name) = file.name() {
                json.key("title").text(name);
            }
        }
        json.key("source").object(|json| {
            json.raw(r#""type":"base64""#).key("media_type").text(file.media_type());
            json.key("data").text(file.data());
        });
        json.raw(mark(marked));
    });
}

fn content(shown: &Shown<'_>, marked: bool, json: &mut Json) {
    let mut pieces = shown.pieces().peekable();
    while let Some(piece) = pieces.next() {
        let marked = marked && pieces.peek().is_none();
        match piece {
            Piece::Text(words) => text(words, &[], marked, json),
            Piece::File(one) => file(one, marked, json),
        }
    }
}

fn result(result: &ToolResult, shown: &Shown<'_>, marked: bool, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""type":"tool_result""#);
        json.key("tool_use_id").text(&call_id(&result.call_id, is_plain)).key("content");
        if shown.files.is_empty() {
            // A result that is an error may hold text alone.
            let error = if result.error.is_some() { r#""is_error":true"# } else { "" };
            json.text(&shown.text).raw(error);
        } else {
            json.array(|json| content(shown, false, json));
        }
        json.raw(mark(marked));
    });
}

fn assistant(turn: &Turn<'_>, said: Said<'_>, json: &mut Json) {
    each_block(said.reply, said.kept, |block| match block {
        Block::Kept(block) => {
            json.value(block);
        }
        Block::Text(words, citations) => text(words, citations, false, json),
        Block::Call(_, call) => {
            json.object(|json| {
                json.raw(r#""type":"tool_use""#).key("id").text(&call_id(&call.id, is_plain));
                json.key("name").text(&turn.names.on_wire(&call.name));
                json.key("input").raw(call.arguments.as_object());
            });
        }
    });
}
