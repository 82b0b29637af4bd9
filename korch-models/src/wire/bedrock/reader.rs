use foldhash::HashMap;
use korch_core::{Citation, Finish, ProviderToolUse};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fault::Fault;
use crate::wire::json::{Text, append, parse};
use crate::wire::tools::schema::list;
use crate::wire::{Draft, Reader, given, text_of};

/// An event's payload, under the name of its type.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    content_block_start: Option<BlockEvent<'a>>,
    content_block_delta: Option<BlockEvent<'a>>,
    content_block_stop: Option<BlockEvent<'a>>,
    message_stop: Option<Value>,
    metadata: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct BlockEvent<'a> {
    content_block_index: u64,
    start: Value,
    delta: Piece<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Piece<'a> {
    text: Text<'a>,
    tool_use: Value,
    tool_result: Value,
    reasoning_content: Option<Value>,
    citation: Option<Value>,
}

/// A block that is still coming. Its numbers are positions in the draft.
enum Block {
    Call { call: usize },
    Reasoning { kept: usize, content: Value },
    ProviderTool { kept: usize, tool: usize, input: String },
    ProviderResult { kept: usize, start: Value, content: Vec<Value> },
}

#[derive(Default)]
pub(crate) struct ConverseReader {
    open: HashMap<u64, Block>,
}

impl Reader for ConverseReader {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let event: Event<'_> = parse(event)?;
        if let Some(opened) = event.content_block_start {
            self.start(opened.content_block_index, &opened.start, draft)?;
        }
        if let Some(more) = event.content_block_delta {
            self.extend(more.content_block_index, more.delta, draft);
        }
        let stopped = event.content_block_stop.map(|stop| stop.content_block_index);
        if let Some(block) = stopped.and_then(|index| self.open.remove(&index)) {
            close(block, draft);
        }
        if let Some(stop) = event.message_stop {
            draft.finish = Some(finish(text_of(&stop["stopReason"]))?);
        }
        if let Some(metadata) = event.metadata {
            let count = |key| metadata["usage"][key].as_u64().unwrap_or_default();
            let (read, written) = (count("cacheReadInputTokens"), count("cacheWriteInputTokens"));
            let input = count("inputTokens").saturating_add(read).saturating_add(written);
            draft.count(input, [read, written], count("outputTokens"));
            draft.identify("", text_of(&metadata["trace"]["promptRouter"]["invokedModelId"]));
        }
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft<'_>) {
        self.open.drain().for_each(|(_, block)| close(block, draft));
    }

    fn data(&self, draft: &Draft<'_>) -> Value {
        draft.blocks()
    }
}

impl ConverseReader {
    fn start(&mut self, index: u64, start: &Value, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let (called, result) = (&start["toolUse"], &start["toolResult"]);
        let block = if called["type"] == "server_tool_use" {
            let used = ProviderToolUse::new(text_of(&called["name"]), json!({}));
            let tool = draft.provider_tool(used);
            let kept = draft.keep(json!({"toolUse": called}));
            Block::ProviderTool { kept, tool, input: String::new() }
        } else if called.is_object() {
            draft.call(text_of(&called["toolUseId"]), text_of(&called["name"]), "")?;
            Block::Call { call: draft.calls.len() - 1 }
        } else if result.is_object() {
            let kept = draft.keep(Value::Null);
            Block::ProviderResult { kept, start: result.clone(), content: Vec::new() }
        } else {
            return Ok(());
        };
        if let Some(unclosed) = self.open.insert(index, block) {
            close(unclosed, draft);
        }
        Ok(())
    }

    fn extend(&mut self, index: u64, piece: Piece<'_>, draft: &mut Draft<'_>) {
        draft.say(&piece.text);
        if let Some(cited) = piece.citation {
            let url = cited["location"]["web"]["url"].as_str().unwrap_or(text_of(&cited["source"]));
            let mut citation = Citation::new(url, text_of(&cited["title"]));
            let quotes = list(&cited["sourceContent"]).iter();
            citation.quote = quotes.map(|quote| text_of(&quote["text"])).collect();
            draft.cite(0..draft.text.len(), citation, None);
        }
        // Reasoning has no event for its start.
        let thought = piece.reasoning_content.unwrap_or_default();
        if !thought.is_null() {
            let opened = || Block::Reasoning { kept: draft.keep(Value::Null), content: json!({}) };
            self.open.entry(index).or_insert_with(opened);
            draft.think(text_of(&thought["text"]));
        }
        let more_input = text_of(&piece.tool_use["input"]);
        match self.open.get_mut(&index) {
            Some(Block::Call { call }) => draft.calls[*call].arguments.push_str(more_input),
            Some(Block::ProviderTool { input, .. }) => input.push_str(more_input),
            Some(Block::ProviderResult { content, .. }) => {
                content.extend_from_slice(list(&piece.tool_result));
            }
            Some(Block::Reasoning { content, .. }) => {
                for key in ["text", "signature", "redactedContent"] {
                    append(content, key, text_of(&thought[key]));
                }
            }
            None => {}
        }
    }
}

fn close(block: Block, draft: &mut Draft<'_>) {
    match block {
        Block::Call { call } => draft.end_call(call),
        // The models that sign no reasoning also refuse to get it back.
        Block::Reasoning { kept, content } => {
            let signed = content.get("signature").map(
                |signature| json!({"text": text_of(&content["text"]), "signature": signature}),
            );
            let sealed =
                json!({"reasoningText": signed, "redactedContent": content["redactedContent"]});
            draft.kept[kept] = given(json!({"reasoningContent": given(sealed)}));
        }
        Block::ProviderTool { kept, tool, input } => {
            let input: Value = serde_json::from_str(&input).unwrap_or_else(|_| json!({}));
            draft.kept[kept]["toolUse"]["input"] = input.clone();
            draft.provider_tools[tool].input = input;
        }
        Block::ProviderResult { kept, mut start, content } => {
            if let Some(used) = draft.provider_tools.last_mut() {
                let told = |part: &Value| {
                    part.get("json").map_or_else(|| text_of(&part["text"]).into(), Value::to_string)
                };
                used.output = content.iter().map(told).collect();
            }
            start["content"] = content.into();
            draft.kept[kept] = json!({"toolResult": start});
        }
    }
}

fn finish(reason: &str) -> Result<Finish, Fault> {
    match reason {
        "max_tokens" => Ok(Finish::Length),
        "guardrail_intervened" | "content_filtered" | "refusal" => {
            Ok(Finish::Refused(reason.into()))
        }
        "model_context_window_exceeded" => Err(Fault::window_full()),
        "malformed_model_output" | "malformed_tool_use" => Err(Fault::ended(reason)),
        _ => Ok(Finish::Done),
    }
}
