//! Ollama's own chat API. Its copy of Chat Completions cannot set the size of the window.

use korch_core::{File, FileKind, Finish, ToolSpec};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;

use super::json::{Text, parse};
use super::steps::Shown;
use super::{
    Draft, Framing, Json, Quirks, Reader, Said, Step, Turn, Wire, end_path_with, function_tool,
    given,
};
use crate::ModelConfig;
use crate::fault::Fault;

/// Text takes about 4 bytes a token, and hardly ever this many.
const MAX_BYTES_A_TOKEN: u64 = 8;
/// A shorter prompt fits any window.
const SHORTEST_CUT_PROMPT: u64 = 4096;

pub(crate) struct Ollama;

pub(super) fn route_to(url: &mut Url, endpoint: &str) {
    if let Some(root) = url.path().trim_end_matches('/').strip_suffix("/v1").map(String::from) {
        url.set_path(&root);
    }
    end_path_with(url, endpoint);
}

impl Wire for Ollama {
    type Reader = LineReader;

    const CONVERSATION_KEYS: &[&str] = &["messages"];
    const FRAMING: Framing = Framing::Lines;
    const SIGNS_REASONING: bool = false;

    fn takes(file: &File) -> bool {
        file.kind() == FileKind::Image
    }

    /// Ollama's own default can be as small as 4,096 tokens.
    fn context_window(config: &ModelConfig) -> Option<u64> {
        let in_extra = config.extra.get("options").and_then(|options| options["num_ctx"].as_u64());
        config.context_window.or(in_extra).or(Some(32_768))
    }

    fn route(url: &mut Url, _: &ModelConfig) {
        route_to(url, "/api/chat");
    }

    fn settings(config: &ModelConfig, quirks: &Quirks) -> Value {
        let options = given(json!({
            "num_ctx": Self::context_window(config),
            "temperature": quirks.temperature(config),
            "num_predict": quirks.output_limit,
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

    fn conversation(turn: &Turn<'_>, steps: &[Step<'_>], json: &mut Json) {
        json.key("messages").array(|json| {
            if let Some(instructions) = turn.instructions() {
                json.object(|json| message("system", instructions, json));
            }
            for step in steps {
                match step {
                    Step::User(shown) => user(shown, json),
                    Step::Assistant(said) => assistant(turn, *said, json),
                    Step::Result(result, shown) => {
                        json.object(|json| {
                            message("tool", &shown.text, json);
                            json.key("tool_name").text(&turn.names.on_wire(&result.tool));
                            json.key("tool_call_id").text(&result.call_id);
                        });
                    }
                }
            }
        });
    }
}

fn message(role: &str, text: &str, json: &mut Json) {
    json.key("role").text(role).key("content").text(text);
}

fn user(shown: &Shown<'_>, json: &mut Json) {
    json.object(|json| {
        message("user", &shown.text_with_marks(), json);
        if !shown.files.is_empty() {
            json.key("images").array(|json| {
                for (_, image) in &shown.files {
                    json.text(image.data());
                }
            });
        }
    });
}

fn assistant(turn: &Turn<'_>, Said { reply, thought, .. }: Said<'_>, json: &mut Json) {
    json.object(|json| {
        message("assistant", &reply.text, json);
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
    model: Text<'a>,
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
pub(crate) struct LineReader;

impl Reader for LineReader {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let line: Line<'_> = parse(event)?;
        if let Some(error) = line.error {
            return Err(Fault::in_stream(&error));
        }
        draft.think(&line.message.thinking);
        draft.say(&line.message.content);
        draft.identify("", &line.model);
        for Call { id, function } in line.message.tool_calls.into_iter().flatten() {
            draft.whole_call(&id, &function.name, function.arguments.map_or("", RawValue::get))?;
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

    fn data(&self, _: &Draft<'_>) -> Value {
        Value::Null
    }

    fn end(&mut self, draft: &mut Draft<'_>) {
        check_count(draft, "set `context_window` to what the model can hold");
    }
}

/// Where Ollama does not heed `truncate`, only its count shows what it dropped.
pub(super) fn check_count(draft: &mut Draft<'_>, remedy: &str) {
    let (request, counted) = (&draft.turn.request, draft.bill.usage.input_tokens);
    let texts = request.messages.iter().map(|message| message.text().len() as u64);
    let sent = texts.sum::<u64>() + request.instructions.len() as u64;
    if counted > 0 && sent >= SHORTEST_CUT_PROMPT && counted < sent / MAX_BYTES_A_TOKEN {
        draft.warnings.push(format!(
            "Ollama counted far fewer tokens than model `{}` was sent, so it may have dropped \
             part of the prompt; {remedy}",
            draft.turn.config.name
        ));
    }
}
