//! OpenAI's Chat Completions, and the many endpoints that copy it.

mod reader;

use std::borrow::Cow;

use korch_core::{Image, Reply, ToolSpec};
use serde_json::{Value, json};
use url::Url;

use super::tools::{call_id, fingerprint, schema};
use super::turn::Said;
use super::{Json, Step, Turn, Wire, bearer, end_path_with, function_tool, think_tag};
use crate::{ModelConfig, Provider};

/// The ways that reasoning comes, as a reply's keepsake names them under `form`.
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

    fn route(url: &mut Url, config: &ModelConfig) {
        if config.provider == Provider::Azure && !url.path().contains("/deployments/") {
            end_path_with(url, "/openai/v1/chat/completions");
        } else {
            end_path_with(url, "/chat/completions");
        }
    }

    fn headers(config: &ModelConfig, key: Option<&str>) -> Vec<(&'static str, String)> {
        match key {
            Some(key) if config.provider == Provider::Azure => vec![("api-key", key.into())],
            key => bearer(key),
        }
    }

    fn settings(config: &ModelConfig) -> Value {
        // OpenAI's reasoning models refuse the older name, and many of its copies know no other.
        let base_url = config.base_url.as_deref().and_then(|url| Url::parse(url).ok());
        let by_openai = match (config.provider, base_url.as_ref().and_then(Url::host_str)) {
            (Provider::Azure, _) | (Provider::OpenAi, None) => true,
            (_, host) => host.is_some_and(|host| {
                [".openai.com", ".openai.azure.com"].iter().any(|end| host.ends_with(end))
            }),
        };
        let limit = if by_openai { "max_completion_tokens" } else { "max_tokens" };
        // Mistral sends usage unasked, and refuses members that it does not know.
        let usage = (!is_at(config, Provider::Mistral)).then(|| json!({"include_usage": true}));
        json!({
            "model": config.name,
            "stream": true,
            "stream_options": usage,
            "temperature": config.temperature,
            limit: config.max_output_tokens,
        })
    }

    fn output_format(schema: &Value) -> Option<Value> {
        let format = schema::openai_format(schema)?;
        Some(json!({"response_format": {"type": "json_schema", "json_schema": format}}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        function_tool(name, spec)
    }

    fn conversation(turn: &Turn<'_>, json: &mut Json) {
        json.key("messages").array(|json| {
            if !turn.request.instructions.is_empty() {
                json.object(|json| {
                    json.raw(r#""role":"system""#).key("content").text(turn.request.instructions);
                });
            }
            let mut steps = turn.steps().peekable();
            while let Some(step) = steps.next() {
                match step {
                    Step::User(content) => user(&[turn.shown(content)], json),
                    Step::Assistant(said) => assistant(turn, said, json),
                    Step::Results(results) => {
                        for result in results.iter() {
                            json.object(|json| {
                                json.raw(r#""role":"tool""#);
                                json.key("tool_call_id").text(&id(turn, &result.call_id));
                                json.key("content").text(&turn.shown(&result.content).0);
                            });
                        }
                        let images = turn.images_in(results);
                        let user_is_next =
                            !images.is_empty() || matches!(steps.peek(), Some(Step::User(_)));
                        // Mistral lets only the assistant speak after a tool.
                        if user_is_next && is_at(turn.config, Provider::Mistral) {
                            json.raw(r#"{"role":"assistant","content":"OK"}"#);
                        }
                        if !images.is_empty() {
                            user(&images, json);
                        }
                    }
                }
            }
        });
    }
}

/// Whether requests go to this provider, by its name or by its address as a `base_url`.
fn is_at(config: &ModelConfig, provider: Provider) -> bool {
    let root = provider.preset().address.trim_end_matches("/v1");
    config.provider == provider || config.base_url.as_ref().is_some_and(|url| url.starts_with(root))
}

fn id<'a>(turn: &Turn<'_>, id: &'a str) -> Cow<'a, str> {
    if !is_at(turn.config, Provider::Mistral) {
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

fn user(parts: &[(impl AsRef<str>, &[Image])], json: &mut Json) {
    json.object(|json| {
        json.raw(r#""role":"user""#).key("content");
        if let [(text, [])] = parts {
            json.text(text.as_ref());
            return;
        }
        json.array(|json| {
            for (text, images) in parts {
                text_part(text.as_ref(), json);
                for image in *images {
                    json.object(|json| {
                        json.raw(r#""type":"image_url""#).key("image_url").object(|json| {
                            json.key("url").data_url(image);
                        });
                    });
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
            _ if is_at(turn.config, Provider::DeepSeek) => {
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
        let at = |url| Chat::settings(&ModelConfig::new(Provider::OpenAi, "m").base_url(url));
        assert!(at("https://api.mistral.ai/v1")["stream_options"].is_null());
        assert!(at("http://127.0.0.1/v1")["stream_options"].is_object());
    }
}
