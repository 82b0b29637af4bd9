//! Ollama's own chat API. Its copy of Chat Completions cannot set the size of the window.

use korch_core::{Finish, Image, ToolSpec};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;

use super::json::{Text, parse};
use super::think_tag::ThinkTag;
use super::turn::Said;
use super::{Draft, Framing, Json, Reader, Step, Turn, Wire, end_path_with, function_tool, given};
use crate::ModelConfig;
use crate::http::fault::Fault;

/// Text takes about 4 bytes a token, and hardly ever this many.
const MOST_BYTES_A_TOKEN: u64 = 8;
/// A shorter prompt fits any window.
const SHORTEST_CUT_PROMPT: u64 = 4096;

pub(crate) struct Ollama;

impl Wire for Ollama {
    type Reader = LineReader;

    const CONVERSATION_KEYS: &[&str] = &["messages"];
    const FRAMING: Framing = Framing::Lines;

    /// Ollama's own default can be as small as 4,096 tokens.
    fn context_window(config: &ModelConfig) -> Option<u64> {
        let in_extra = config.extra.get("options").and_then(|options| options["num_ctx"].as_u64());
        config.context_window.or(in_extra).or(Some(32_768))
    }

    fn route(url: &mut Url, _: &ModelConfig) {
        if let Some(root) = url.path().trim_end_matches('/').strip_suffix("/v1").map(String::from) {
            url.set_path(&root);
        }
        end_path_with(url, "/api/chat");
    }

    fn settings(config: &ModelConfig) -> Value {
        let options = given(json!({
            "num_ctx": Self::context_window(config),
            "temperature": config.temperature,
            "num_predict": config.max_output_tokens,
        }));
        // Left to itself, Ollama drops what does not fit and says nothing.
        json!({"model": config.name, "stream": true, "truncate": false, "shift": false,
            "options": options})
    }

    fn output_format(schema: &Value) -> Option<Value> {
        schema.is_object().then(|| json!({"format": schema}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        function_tool(name, spec)
    }

    fn conversation(turn: &Turn<'_>, json: &mut Json) {
        json.key("messages").array(|json| {
            if !turn.request.instructions.is_empty() {
                json.object(|json| message("system", turn.request.instructions, &[], json));
            }
            for step in turn.steps() {
                match step {
                    Step::User(content) => {
                        let (text, images) = turn.shown(content);
                        json.object(|json| message("user", &text, images, json));
                    }
                    Step::Assistant(said) => assistant(turn, said, json),
                    Step::Results(results) => {
                        for result in results.iter() {
                            json.object(|json| {
                                message("tool", &turn.shown(&result.content).0, &[], json);
                                json.key("tool_name").text(&turn.names.on_wire(&result.tool));
                                json.key("tool_call_id").text(&result.call_id);
                            });
                        }
                        for (caption, images) in turn.images_in(results) {
                            json.object(|json| message("user", &caption, images, json));
                        }
                    }
                }
            }
        });
    }
}

fn message(role: &str, text: &str, images: &[Image], json: &mut Json) {
    json.key("role").text(role).key("content").text(text);
    if !images.is_empty() {
        json.key("images").array(|json| {
            for image in images {
                json.text(image.base64());
            }
        });
    }
}

fn assistant(turn: &Turn<'_>, Said { reply, thought, .. }: Said<'_>, json: &mut Json) {
    json.object(|json| {
        message("assistant", &reply.text, &[], json);
        if !thought.is_empty() {
            json.key("thinking").text(thought);
        }
        if !reply.calls.is_empty() {
            json.key("tool_calls").array(|json| {
                for call in &reply.calls {
                    json.object(|json| {
                        json.key("id").text(&call.id).key("function").object(|json| {
                            json.key("name").text(&turn.names.on_wire(&call.name));
                            json.key("arguments").raw(call.arguments.as_object());
                        });
                    });
                }
            });
        }
    });
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    message: Piece<'a>,
    done: bool,
    done_reason: Text<'a>,
    prompt_eval_count: u64,
    prompt_eval_cached_count: u64,
    eval_count: u64,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Piece<'a> {
    content: Text<'a>,
    thinking: Text<'a>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    id: Text<'a>,
    function: Function<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
}

#[derive(Default)]
pub(crate) struct LineReader {
    tag: ThinkTag,
}

impl Reader for LineReader {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let line: Line<'_> = parse(event)?;
        if let Some(error) = line.error {
            return Err(Fault::in_stream(&error));
        }
        draft.think(&line.message.thinking);
        self.tag.feed(&line.message.content, &mut |piece| draft.add(piece));
        for Call { id, function } in line.message.tool_calls.into_iter().flatten() {
            draft.call(&id, &function.name, function.arguments.map_or("", RawValue::get))?;
        }
        if line.done {
            draft.count(
                line.prompt_eval_count,
                [line.prompt_eval_cached_count, 0],
                line.eval_count,
            );
            draft.finish = (&*line.done_reason == "length").then_some(Finish::Length);
            draft.close();
        }
        Ok(())
    }

    fn end(self, draft: &mut Draft<'_>) {
        self.tag.end(&mut |piece| draft.add(piece));
        check_count(draft, "set `context_window` to what the model can hold");
    }
}

/// Where Ollama does not heed `truncate`, only its count shows what it dropped.
pub(super) fn check_count(draft: &mut Draft<'_>, remedy: &str) {
    let (request, counted) = (&draft.turn.request, draft.usage.input_tokens);
    let texts = request.messages.iter().map(|message| message.text().len() as u64);
    let sent = texts.sum::<u64>() + request.instructions.len() as u64;
    if counted > 0 && sent >= SHORTEST_CUT_PROMPT && counted < sent / MOST_BYTES_A_TOKEN {
        draft.warnings.push(format!(
            "Ollama counted far fewer tokens than model `{}` was sent, so it may have dropped \
             part of the prompt; {remedy}",
            draft.turn.config.name
        ));
    }
}
