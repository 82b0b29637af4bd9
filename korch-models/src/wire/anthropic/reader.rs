use foldhash::HashMap;
use korch_core::{Citation, Finish, ProviderToolUse};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fault::Fault;
use crate::wire::json::{Text, append, parse};
use crate::wire::tools::schema::list;
use crate::wire::{Continuation, Draft, Reader, text_of};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    index: u64,
    message: Option<Start>,
    content_block: Value,
    delta: Piece<'a>,
    usage: Option<Counts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Start {
    #[serde(default)]
    id: Value,
    #[serde(default)]
    model: Value,
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Piece<'a> {
    text: Text<'a>,
    partial_json: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    stop_reason: Text<'a>,
    stop_details: Value,
    citation: Option<Value>,
    container: Value,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    server_tool_use: Option<ToolCounts>,
}

#[derive(Clone, Copy, Deserialize)]
struct ToolCounts {
    web_search_requests: Option<u64>,
}

/// A block that is still coming. Its numbers are positions in the draft.
enum Block {
    Text { start: usize, citations: Vec<Value> },
    Call { call: usize, input: String },
    Thinking { kept: usize },
    ProviderTool { kept: usize, tool: usize, input: String },
}

#[derive(Default)]
pub(crate) struct MessageReader {
    open: HashMap<u64, Block>,
    /// The position of each use of the provider's tools, by its id.
    provider_tools: HashMap<String, usize>,
    counts: Counts,
}

impl Reader for MessageReader {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if event == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = parse(event)?;
        if let Some(error) = event.error {
            return Err(Fault::in_stream(&error));
        }
        if let Some(start) = &event.message {
            draft.identify(text_of(&start.id), text_of(&start.model));
        }
        if let Some(counts) = event.usage.or(event.message.and_then(|start| start.usage)) {
            self.count(counts, draft);
        }
        match &*event.r#type {
            "content_block_start" => self.open(event.index, event.content_block, draft)?,
            "content_block_delta" => self.extend(event.index, event.delta, draft),
            "content_block_stop" => self.close(event.index, draft),
            "message_delta" => stop(&event.delta, draft)?,
            "message_stop" => draft.close(),
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft<'_>) {
        for index in self.open.keys().copied().collect::<Vec<_>>() {
            self.close(index, draft);
        }
        self.counts = Counts::default();
    }

    fn data(&self, draft: &Draft<'_>) -> Value {
        draft.blocks()
    }
}

impl MessageReader {
    /// Counts are totals so far, and each event gives only some of them.
    fn count(&mut self, new: Counts, draft: &mut Draft<'_>) {
        let all = &mut self.counts;
        let [fresh, written, read, output] = [
            (&mut all.input_tokens, new.input_tokens),
            (&mut all.cache_creation_input_tokens, new.cache_creation_input_tokens),
            (&mut all.cache_read_input_tokens, new.cache_read_input_tokens),
            (&mut all.output_tokens, new.output_tokens),
        ]
        .map(|(known, new)| {
            *known = new.filter(|count| *count > 0).or(*known);
            known.unwrap_or_default()
        });
        draft.count(fresh.saturating_add(written).saturating_add(read), [read, written], output);
        if let Some(searches) = new.server_tool_use.and_then(|tools| tools.web_search_requests) {
            draft.bill.web_searches = searches;
        }
    }

    fn open(&mut self, index: u64, block: Value, draft: &mut Draft<'_>) -> Result<(), Fault> {
        self.close(index, draft);
        let text = |key| text_of(&block[key]);
        let opened = match text("type") {
            "text" => {
                let start = draft.text.len();
                draft.say(text("text"));
                Block::Text { start, citations: list(&block["citations"]).to_vec() }
            }
            "tool_use" => {
                // The input follows in pieces, unless a proxy has put it here whole.
                let whole = block["input"].as_object().is_some_and(|input| !input.is_empty());
                let input = if whole { block["input"].to_string() } else { String::new() };
                draft.call(text("id"), text("name"), &input)?;
                Block::Call { call: draft.calls.len() - 1, input: String::new() }
            }
            "thinking" | "redacted_thinking" => {
                let thought = text("thinking").to_owned();
                let kept = draft.keep(block);
                draft.think(&thought);
                Block::Thinking { kept }
            }
            "server_tool_use" => {
                let used = ProviderToolUse::new(text("name"), block["input"].clone());
                let tool = draft.provider_tool(used);
                self.provider_tools.insert(text("id").into(), tool);
                Block::ProviderTool { kept: draft.keep(block), tool, input: String::new() }
            }
            kind => {
                if let Some(name) = kind.strip_suffix("_tool_result") {
                    // A tool that was called beside one of ours has its result in the next reply.
                    let known = self.provider_tools.get(text("tool_use_id")).copied();
                    let unseen = || draft.provider_tool(ProviderToolUse::new(name, Value::Null));
                    let tool = known.unwrap_or_else(unseen);
                    read_result(&block["content"], &mut draft.provider_tools[tool]);
                    draft.keep(block);
                }
                return Ok(());
            }
        };
        self.open.insert(index, opened);
        Ok(())
    }

    fn extend(&mut self, index: u64, piece: Piece<'_>, draft: &mut Draft<'_>) {
        draft.say(&piece.text);
        draft.think(&piece.thinking);
        match self.open.get_mut(&index) {
            Some(Block::Text { citations, .. }) => citations.extend(piece.citation),
            Some(Block::Call { input, .. } | Block::ProviderTool { input, .. }) => {
                input.push_str(&piece.partial_json);
            }
            Some(Block::Thinking { kept }) => {
                append(&mut draft.kept[*kept], "thinking", &piece.thinking);
                append(&mut draft.kept[*kept], "signature", &piece.signature);
            }
            None => {}
        }
    }

    fn close(&mut self, index: u64, draft: &mut Draft<'_>) {
        match self.open.remove(&index) {
            Some(Block::Text { start, citations }) => {
                draft.flush_text();
                for raw in citations {
                    draft.cite(start..draft.text.len(), source(&raw), Some(raw));
                }
            }
            Some(Block::Call { call, input }) => {
                if !input.is_empty() {
                    draft.calls[call].arguments = input;
                }
                draft.end_call(call);
            }
            Some(Block::ProviderTool { kept, tool, input }) => {
                if let Ok(input) = serde_json::from_str::<Value>(&input) {
                    draft.kept[kept]["input"] = input.clone();
                    draft.provider_tools[tool].input = input;
                }
            }
            _ => {}
        }
    }
}

fn source(raw: &Value) -> Citation {
    let either = |a, b| raw[a].as_str().unwrap_or(text_of(&raw[b]));
    let mut citation = Citation::new(either("url", "source"), either("title", "document_title"));
    citation.quote = text_of(&raw["cited_text"]).into();
    citation
}

/// A search gives a list of pages, and every other tool one object.
fn read_result(content: &Value, used: &mut ProviderToolUse) {
    let pages = list(content).iter().chain([content]).filter(|page| page["url"].is_string());
    used.sources = pages.map(source).collect();
    used.output = ["stdout", "stderr", "error_code"].map(|key| text_of(&content[key])).concat();
}

fn stop(piece: &Piece<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
    draft.finish = Some(match &*piece.stop_reason {
        "" => return Ok(()),
        "max_tokens" => Finish::Length,
        "refusal" => {
            let details = ["explanation", "category"].map(|key| piece.stop_details[key].as_str());
            Finish::Refused(details.into_iter().flatten().next().unwrap_or("refusal").into())
        }
        "model_context_window_exceeded" => {
            return Err(Fault::window_full());
        }
        "pause_turn" => {
            let members = json!({"container": piece.container["id"]});
            draft.continuation = Some(Continuation { members, repeats_reply: true });
            Finish::Length
        }
        reason @ "schema_enforcement_failed" => return Err(Fault::ended(reason)),
        _ => Finish::Done,
    });
    Ok(())
}
