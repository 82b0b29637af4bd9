//! Amazon Bedrock's Converse, which is one format for all of its models.

mod reader;

use korch_core::{File, FileKind, ToolCall, ToolResult, ToolSpec};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use url::Url;

use super::blocks::{Block, each_block};
use super::steps::{Piece, Shown, by_role};
use super::tools::{call_id, closed, is_plain, schema};
use super::{Framing, Json, Quirks, Said, Step, Turn, Wire, end_path_with, given};
use crate::ModelConfig;

/// A model's name may be an ARN. AWS's own clients escape all but these bytes of it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const CACHE_POINT: &str = r#"{"cachePoint":{"type":"default"}}"#;

pub(crate) struct Bedrock;

/// Other families refuse cache points, images in a result, and a result's status.
fn has_every_feature(config: &ModelConfig) -> bool {
    config.is_claude() || config.name.contains("amazon.nova")
}

impl Wire for Bedrock {
    type Reader = reader::ConverseReader;

    const CONVERSATION_KEYS: &[&str] = &["system", "messages", "toolConfig"];
    const FRAMING: Framing = Framing::AwsEventStream;
    const ANY_INITIAL: bool = false;

    fn takes(_: &File) -> bool {
        true
    }

    /// A result has no form for audio, and a document needs a text beside it in the message itself.
    fn takes_in_results(file: &File, config: &ModelConfig) -> bool {
        file.kind() == FileKind::Image && has_every_feature(config)
    }

    fn route(url: &mut Url, config: &ModelConfig) {
        let name = utf8_percent_encode(&config.name, ESCAPED);
        end_path_with(url, &format!("/model/{name}/converse-stream"));
    }

    fn settings(config: &ModelConfig, quirks: &Quirks) -> Value {
        let inference =
            json!({"maxTokens": quirks.output_limit, "temperature": quirks.temperature(config)});
        json!({"inferenceConfig": given(inference)})
    }

    fn output_format(schema: &Value) -> Option<Value> {
        let schema = json!({"name": "output", "schema": closed::output(schema)?.to_string()});
        let format = json!({"type": "json_schema", "structure": {"jsonSchema": schema}});
        Some(json!({"outputConfig": {"textFormat": format}}))
    }

    fn tool(name: &str, spec: &ToolSpec) -> Value {
        let (description, schema) = schema::with_plain_names(spec);
        let description = Some(description).filter(|text| !text.trim().is_empty());
        let tool =
            json!({"name": name, "description": description, "inputSchema": {"json": schema}});
        json!({"toolSpec": given(tool)})
    }

    fn web_search(config: &ModelConfig) -> Option<Value> {
        let tool = json!({"systemTool": {"name": "nova_grounding"}});
        config.name.contains("amazon.nova").then_some(tool)
    }

    fn tools(functions: &str, provider_tools: &str, json: &mut Json) {
        json.key("toolConfig").object(|json| {
            json.key("tools").array(|json| {
                json.raw(functions).raw(provider_tools);
            });
        });
    }

    fn conversation(turn: &Turn<'_>, steps: &[Step<'_>], json: &mut Json) {
        let caching = turn.config.cache_marks.unwrap_or(has_every_feature(turn.config))
            && !turn.quirks.omitted.contains(&"cachePoint");
        let cache_point = |marked| if caching && marked { CACHE_POINT } else { "" };
        if let Some(instructions) = turn.instructions() {
            json.key("system").array(|json| {
                text(instructions, json);
                json.raw(cache_point(true));
            });
        }
        let mut documents = 0;
        json.key("messages").array(|json| {
            for (role, steps) in by_role(steps) {
                json.object(|json| {
                    json.key("role").text(role).key("content").array(|json| {
                        for (step, marked) in steps {
                            match step {
                                Step::User(shown) => content(shown, &mut documents, json),
                                Step::Assistant(said) => assistant(turn, *said, json),
                                Step::Result(one, shown) => result(turn, one, shown, json),
                            }
                            json.raw(cache_point(marked && !ends_with_a_document(step)));
                        }
                    });
                });
            }
        });
    }
}

fn text(text: &str, json: &mut Json) {
    json.object(|json| {
        json.key("text").text(text);
    });
}

/// A cache point may not follow one.
fn ends_with_a_document(step: &Step<'_>) -> bool {
    let Step::User(shown) = step else { return false };
    matches!(shown.pieces().last(), Some(Piece::File(file)) if file.kind() == FileKind::Pdf)
}

/// `documents` counts those of the request so far. A result has none.
fn content(shown: &Shown<'_>, documents: &mut usize, json: &mut Json) {
    for piece in shown.pieces() {
        match piece {
            Piece::Text(words) => text(words, json),
            Piece::File(one) => file(one, documents, json),
        }
    }
}

fn file(file: &File, documents: &mut usize, json: &mut Json) {
    let block = match file.kind() {
        FileKind::Image => "image",
        FileKind::Audio => "audio",
        _ => "document",
    };
    let format = match file.media_type().rsplit('/').next().unwrap_or_default() {
        "mpeg" => "mp3",
        format => format,
    };
    json.object(|json| {
        json.key(block).object(|json| {
            if file.kind() == FileKind::Pdf {
                *documents += 1;
                json.key("name").text(&document_name(file, *documents));
            }
            json.key("format").text(format).key("source").object(|json| {
                json.key("bytes").text(file.data());
            });
        });
    });
}

/// A name has to be unique in its request, and may have few characters but letters and digits.
fn document_name(file: &File, number: usize) -> String {
    const MAX_BYTES: usize = 100;
    let name = file.name().unwrap_or("document");
    let words =
        name[..name.floor_char_boundary(MAX_BYTES)].split(|c: char| !c.is_ascii_alphanumeric());
    let words: String =
        words.filter(|word| !word.is_empty()).flat_map(|word| [word, " "]).collect();
    format!("{words}({number})")
}

fn assistant(turn: &Turn<'_>, said: Said<'_>, json: &mut Json) {
    each_block(said.reply, said.kept, |block| match block {
        Block::Kept(block) => {
            json.value(block);
        }
        Block::Text(words, _) => text(words, json),
        Block::Call(_, made) => call(turn, made, json),
    });
}

// A request that offers no tools may hold no calls and no results. After a handoff to an agent
// that has none, they are told in words.

fn call(turn: &Turn<'_>, call: &ToolCall, json: &mut Json) {
    let (name, input) = (turn.names.on_wire(&call.name), call.arguments.as_object());
    if !turn.has_tools() {
        return text(&format!("(I called the tool {name} with {input}.)"), json);
    }
    json.object(|json| {
        json.key("toolUse").object(|json| {
            json.key("toolUseId").text(&call_id(&call.id, is_plain));
            json.key("name").text(&name).key("input").raw(input);
        });
    });
}

fn result(turn: &Turn<'_>, result: &ToolResult, shown: &Shown<'_>, json: &mut Json) {
    if !turn.has_tools() {
        text(&format!("The result of the tool {}:", turn.names.on_wire(&result.tool)), json);
        return content(shown, &mut 0, json);
    }
    json.object(|json| {
        json.key("toolResult").object(|json| {
            json.key("toolUseId").text(&call_id(&result.call_id, is_plain));
            json.key("content").array(|json| content(shown, &mut 0, json));
            if result.error.is_some() && shown.files.is_empty() && has_every_feature(turn.config) {
                json.raw(r#""status":"error""#);
            }
        });
    });
}
