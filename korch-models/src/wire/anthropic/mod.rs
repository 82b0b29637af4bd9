//! Anthropic's Messages.

mod reader;

use korch_core::{Content, Image, ToolResult, ToolSpec};
use serde_json::{Value, json};
use url::Url;

use super::tools::{call_id, is_plain, schema};
use super::turn::Said;
use super::{Json, Step, Turn, Wire, end_path_with};
use crate::ModelConfig;

/// The API requires a limit. Every model since Claude 4 allows this one.
const MAX_TOKENS: u64 = 32_000;
const CACHE_MARK: &str = r#""cache_control":{"type":"ephemeral"}"#;
/// What structured output takes. The instructions state the other keywords.
const FORMAT_KEYWORDS: [&str; 13] = [
    "type",
    "description",
    "title",
    "enum",
    "const",
    "anyOf",
    "allOf",
    "properties",
    "required",
    "items",
    "$ref",
    "$defs",
    "definitions",
];

pub(crate) struct Anthropic;

impl Wire for Anthropic {
    type Reader = reader::MessageReader;

    const CONVERSATION_KEYS: &[&str] = &["system", "messages"];

    fn route(url: &mut Url, _: &ModelConfig) {
        end_path_with(url, "/v1/messages");
    }

    fn headers(_: &ModelConfig, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.into()));
        key.into_iter().chain([("anthropic-version", "2023-06-01".into())]).collect()
    }

    fn settings(config: &ModelConfig) -> Value {
        json!({
            "model": config.name,
            "stream": true,
            "max_tokens": config.max_output_tokens.unwrap_or(MAX_TOKENS),
            "temperature": config.temperature,
        })
    }

    /// Every object has to be closed. A map, or a value of any type, cannot be said that way.
    fn output_format(original: &Value) -> Option<Value> {
        let (mut schema, mut fits) = (original.clone(), original.is_object());
        schema::each_schema(&mut schema, &mut |keywords| {
            if let Some(choices) = keywords.shift_remove("oneOf") {
                keywords.entry("anyOf").or_insert(choices);
            }
            let is_map = keywords.get("additionalProperties").is_some_and(|rest| rest != false)
                || keywords.contains_key("patternProperties");
            keywords.retain(|keyword, _| FORMAT_KEYWORDS.contains(&keyword.as_str()));
            let typed = ["type", "enum", "const", "anyOf", "allOf", "$ref"];
            fits &= typed.iter().any(|keyword| keywords.contains_key(*keyword));
            if schema::has_type(keywords, "object") {
                let fields = keywords.get("properties").and_then(Value::as_object);
                fits &= !is_map && fields.is_some_and(|fields| !fields.is_empty());
                keywords.insert("additionalProperties".into(), false.into());
            }
        });
        fits.then(
            || json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}}),
        )
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        let mut schema = schema::parameters(spec.schema.as_value());
        let description = spec.description.clone() + &take_refused_parameters(&mut schema);
        json!({"name": name, "description": description, "input_schema": schema})
    }

    fn conversation(turn: &Turn<'_>, json: &mut Json) {
        let caching = turn.config.cache_marks.unwrap_or(true);
        let instructions = turn.request.instructions;
        if !instructions.trim_start().is_empty() {
            json.key("system").array(|json| text(instructions, caching, json));
        }
        let steps: Vec<Step<'_>> = turn.steps().collect();
        let is_reply = |step: &Step<'_>| matches!(step, Step::Assistant(_));
        // One mark writes this request to the cache. The other, where the last request ended,
        // reads that one: Anthropic itself looks back only 20 blocks.
        let last_reply = steps.iter().rposition(is_reply);
        let marked = |at: usize| caching && (at + 1 == steps.len() || Some(at + 1) == last_reply);
        let mut places = 0..;
        json.key("messages").array(|json| {
            for same_role in steps.chunk_by(|a, b| is_reply(a) == is_reply(b)) {
                let role = if same_role.iter().any(is_reply) { "assistant" } else { "user" };
                json.object(|json| {
                    json.key("role").text(role).key("content").array(|json| {
                        for (step, at) in same_role.iter().zip(&mut places) {
                            blocks(turn, step, marked(at), json);
                        }
                    });
                });
            }
        });
    }
}

/// Anthropic refuses a parameter with a name like `$filter`, but lets a model pass one that the
/// schema does not list. So those leave the schema, and this says them in words.
fn take_refused_parameters(schema: &mut Value) -> String {
    let is_legal = |name: &str| {
        (1..=64).contains(&name.len()) && name.bytes().all(|byte| is_plain(byte) || byte == b'.')
    };
    let (required, mut words) = (schema::list(&schema["required"]).to_vec(), String::new());
    if let Some(fields) = schema["properties"].as_object_mut() {
        fields.retain(|name, field| {
            if !is_legal(name) {
                let need = if required.contains(&json!(name)) { "needs" } else { "takes" };
                words += &format!("\nIt also {need} the parameter {}: {field}", json!(name));
            }
            is_legal(name)
        });
    }
    if let Some(root) = schema.as_object_mut().filter(|_| !words.is_empty()) {
        root.shift_remove("additionalProperties");
        let listed = required.into_iter().filter(|name| name.as_str().is_some_and(is_legal));
        root.insert("required".into(), listed.collect());
    }
    words
}

fn blocks(turn: &Turn<'_>, step: &Step<'_>, marked: bool, json: &mut Json) {
    match step {
        Step::User(said) => content(turn, said, marked, json),
        Step::Assistant(said) => assistant(turn, *said, json),
        Step::Results(results) => {
            let mut results = results.iter().peekable();
            while let Some(one) = results.next() {
                result(turn, one, marked && results.peek().is_none(), json);
            }
        }
    }
}

fn mark(marked: bool) -> &'static str {
    if marked { CACHE_MARK } else { "" }
}

fn text(text: &str, marked: bool, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""type":"text""#).key("text").text(text).raw(mark(marked));
    });
}

fn image(image: &Image, marked: bool, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""type":"image""#).key("source").object(|json| {
            json.raw(r#""type":"base64""#).key("media_type").text(image.media_type());
            json.key("data").text(image.base64());
        });
        json.raw(mark(marked));
    });
}

fn content(turn: &Turn<'_>, content: &Content, marked: bool, json: &mut Json) {
    let (words, images) = turn.shown(content);
    text(&words, marked && images.is_empty(), json);
    for (at, one) in images.iter().enumerate() {
        image(one, marked && at + 1 == images.len(), json);
    }
}

fn result(turn: &Turn<'_>, result: &ToolResult, marked: bool, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""type":"tool_result""#);
        json.key("tool_use_id").text(&call_id(&result.call_id, is_plain)).key("content");
        match turn.shown(&result.content) {
            (words, []) => json.text(&words),
            _ => json.array(|json| content(turn, &result.content, false, json)),
        };
        // A result that is an error may hold text alone.
        if result.error.is_some() && result.content.images.is_empty() {
            json.raw(r#""is_error":true"#);
        }
        json.raw(mark(marked));
    });
}

/// The keepsake lists the blocks of thinking, each with its `place`: 0 before the text, 1 after
/// it, and 2 and up after each call.
fn assistant(turn: &Turn<'_>, Said { reply, kept, .. }: Said<'_>, json: &mut Json) {
    let mut thinking = schema::list(kept).iter().peekable();
    let mut thinking_at = |place: usize, json: &mut Json| {
        while let Some(kept) = thinking.next_if(|kept| kept["place"] == place) {
            json.value(&kept["block"]);
        }
    };
    thinking_at(0, json);
    if !reply.text.trim_start().is_empty() {
        text(&reply.text, false, json);
    }
    thinking_at(1, json);
    for (at, call) in reply.calls.iter().enumerate() {
        json.object(|json| {
            json.raw(r#""type":"tool_use""#).key("id").text(&call_id(&call.id, is_plain));
            json.key("name").text(&turn.names.on_wire(&call.name));
            json.key("input").raw(call.arguments.as_object());
        });
        thinking_at(at + 2, json);
    }
}
