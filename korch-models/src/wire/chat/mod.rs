//! OpenAI's Chat Completions, and the many endpoints that copy it.

mod calls;
mod nesting;
mod reader;

use std::borrow::Cow;

use korch_core::{File, FileKind, Reply, ToolSpec};
use serde_json::{Value, json};
use url::Url;

use super::steps::{Piece, Shown};
use super::tools::{call_id, fingerprint, schema};
use super::{Json, Quirks, Said, Step, Turn, Wire, function_tool, openai, think_tag};
use crate::{ModelConfig, Provider};

/// The ways that reasoning comes, as a reply's data names them under `form`.
mod form {
    pub const REASONING_CONTENT: &str = "reasoning_content";
    pub const REASONING: &str = "reasoning";
    pub const TAG: &str = "tag";
    /// A part whose `thinking` is a list of text parts.
    pub const PARTS: &str = "parts";
    /// A part whose `thinking` is a string.
    pub const FLAT_PARTS: &str = "flat_parts";
}

pub(crate) struct Chat;

impl Wire for Chat {
    type Reader = reader::ChatReader;

    const CONVERSATION_KEYS: &[&str] = &["messages"];
    const SIGNS_REASONING: bool = false;

    fn takes(file: &File) -> bool {
        file.kind() != FileKind::Audio || audio_format(file).is_some()
    }

    fn hears(config: &ModelConfig) -> bool {
        let name = config.name.to_ascii_lowercase();
        ["audio", "omni", "voxtral", "gemini"].iter().any(|word| name.contains(word))
    }

    fn route(url: &mut Url, config: &ModelConfig) {
        openai::route(url, config, "/chat/completions");
    }

    fn key_header(config: &ModelConfig) -> Option<&'static str> {
        openai::key_header(config)
    }

    fn header(turn: &Turn<'_>) -> Option<(&'static str, String)> {
        let is_wanted = turn.config.is_at(Provider::XAi) && turn.config.marks_cache();
        is_wanted.then(|| ("x-grok-conv-id", turn.cache_key()))
    }

    fn settings(config: &ModelConfig, quirks: &Quirks) -> Value {
        // OpenAI's reasoning models refuse the older name, and many of its copies know no other.
        let by_openai = config.is_azure() || config.is_served_by_openai();
        let limit = if by_openai { "max_completion_tokens" } else { "max_tokens" };
        // Other models there are cached unasked.
        let needs_marks = config.is_at(Provider::OpenRouter) && config.is_claude();
        let cache = (needs_marks && config.marks_cache()).then(|| json!({"type": "ephemeral"}));
        // Or else Together refuses a limit that is more than the room left in the window.
        let past_the_window = config.is_at(Provider::Together).then_some("truncate");
        json!({
            "model": config.name,
            "stream": true,
            "stream_options": {"include_usage": true},
            "temperature": quirks.temperature(config),
            limit: quirks.output_limit,
            "context_length_exceeded_behavior": past_the_window,
            "cache_control": cache,
        })
    }

    fn output_format(schema: &Value) -> Option<Value> {
        let format = schema::openai_format(schema)?;
        Some(json!({"response_format": {"type": "json_schema", "json_schema": format}}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        function_tool(name, spec)
    }

    fn web_search(config: &ModelConfig) -> Option<Value> {
        config.is_at(Provider::OpenRouter).then(|| json!({"type": "openrouter:web_search"}))
    }

    fn conversation(turn: &Turn<'_>, steps: &[Step<'_>], json: &mut Json) {
        const CACHE_KEY: &str = "prompt_cache_key";
        let config = turn.config;
        let is_decided =
            config.extra.contains_key(CACHE_KEY) || turn.quirks.omitted.contains(&CACHE_KEY);
        if config.is_at(Provider::Mistral) && config.marks_cache() && !is_decided {
            json.key(CACHE_KEY).text(&turn.cache_key());
        }
        json.key("messages").array(|json| {
            if let Some(instructions) = turn.instructions() {
                json.object(|json| {
                    json.raw(r#""role":"system""#).key("content").text(instructions);
                });
            }
            for step in steps {
                match step {
                    Step::User(shown) => user(shown, json),
                    Step::Assistant(said) => assistant(turn, *said, json),
                    Step::Result(result, shown) => {
                        json.object(|json| {
                            json.raw(r#""role":"tool""#);
                            json.key("tool_call_id").text(&id(turn, &result.call_id));
                            json.key("content").text(&shown.text);
                        });
                    }
                }
            }
        });
    }
}

fn id<'a>(turn: &Turn<'_>, id: &'a str) -> Cow<'a, str> {
    if !turn.config.is_at(Provider::Mistral) {
        // Some models read their own ids, such as `functions.read:0`, so those stay as they are.
        return call_id(id, |byte| byte.is_ascii_graphic() && byte != b'|');
    }
    if id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return id.into();
    }
    format!("{:09x}", fingerprint(id) & 0xf_ffff_ffff).into()
}

fn text_part(text: &str, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""type":"text""#).key("text").text(text);
    });
}

fn audio_format(file: &File) -> Option<&'static str> {
    match file.media_type() {
        "audio/wav" => Some("wav"),
        "audio/mpeg" => Some("mp3"),
        _ => None,
    }
}

fn file_part(file: &File, json: &mut Json) {
    json.object(|json| {
        if let Some(format) = audio_format(file) {
            json.raw(r#""type":"input_audio""#).key("input_audio").object(|json| {
                json.key("format").text(format).key("data").text(file.data());
            });
        } else if file.kind() == FileKind::Image {
            json.raw(r#""type":"image_url""#).key("image_url").object(|json| {
                json.key("url").data_url(file);
            });
        } else {
            json.raw(r#""type":"file""#).key("file").object(|json| openai::pdf(file, json));
        }
    });
}

fn user(shown: &Shown<'_>, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""role":"user""#).key("content");
        if shown.files.is_empty() {
            json.text(&shown.text);
            return;
        }
        json.array(|json| {
            for piece in shown.pieces() {
                match piece {
                    Piece::Text(text) => text_part(text, json),
                    Piece::File(file) => file_part(file, json),
                }
            }
        });
    });
}

fn assistant(turn: &Turn<'_>, Said { reply, thought, kept }: Said<'_>, json: &mut Json) {
    json.object(|json| {
        json.raw(r#""role":"assistant""#);
        match kept["form"].as_str() {
            Some(form::REASONING_CONTENT) => json.key(form::REASONING_CONTENT).text(thought),
            Some(form::REASONING) => json.key(form::REASONING).text(thought),
            // When it thinks, DeepSeek wants the member even in a reply that another model made.
            _ if turn.config.is_at(Provider::DeepSeek) && !turn.quirks.refuses_reasoning => {
                json.key(form::REASONING_CONTENT).text(" ")
            }
            _ => json,
        };
        if let Some(details) = kept.get("details") {
            json.key("reasoning_details").value(details);
        }
        json.key("content");
        match kept["form"].as_str() {
            Some(form::TAG) => {
                json.joined(think_tag::OPEN, &[thought, think_tag::CLOSE, "\n\n", &reply.text])
            }
            Some(shape @ (form::PARTS | form::FLAT_PARTS)) => json.array(|json| {
                json.object(|json| {
                    json.raw(r#""type":"thinking""#).key("thinking");
                    match shape {
                        form::PARTS => json.array(|json| text_part(thought, json)),
                        _ => json.text(thought),
                    };
                    if let Some(signature) = kept.get("signature") {
                        json.key("signature").value(signature);
                    }
                });
                if !reply.text.is_empty() {
                    text_part(&reply.text, json);
                }
            }),
            _ if reply.text.is_empty() => json.raw("null"),
            _ => json.text(&reply.text),
        };
        if !reply.calls.is_empty() {
            json.key("tool_calls").array(|json| calls(turn, reply, &kept["signatures"], json));
        }
    });
}

fn calls(turn: &Turn<'_>, reply: &Reply, signatures: &Value, json: &mut Json) {
    for (at, call) in reply.calls.iter().enumerate() {
        json.object(|json| {
            json.key("id").text(&id(turn, &call.id)).raw(r#""type":"function""#);
            json.key("function").object(|json| {
                json.key("name").text(&turn.names.on_wire(&call.name));
                json.key("arguments").text(call.arguments.as_object());
            });
            if !signatures[at].is_null() {
                json.key("extra_content").value(&signatures[at]);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_is_known_by_its_address_too() {
        let at = |url| Quirks::known(&ModelConfig::new(Provider::OpenAi, "m").base_url(url));
        assert!(at("https://api.mistral.ai/v1").strict_roles);
        assert!(!at("http://127.0.0.1/v1").strict_roles);
    }
}
