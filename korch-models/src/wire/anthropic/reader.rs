use foldhash::HashMap;
use korch_core::Finish;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::fault::Fault;
use crate::wire::json::{Text, parse};
use crate::wire::{Draft, Reader};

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
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

enum Block {
    Call(usize),
    Thinking(usize),
}

#[derive(Default)]
pub(crate) struct MessageReader {
    blocks: HashMap<u64, Block>,
    thinking: Vec<Value>,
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
        if let Some(counts) = event.usage.or(event.message.and_then(|start| start.usage)) {
            self.count(counts, draft);
        }
        match &*event.r#type {
            "content_block_start" => self.open(event.index, event.content_block, draft)?,
            "content_block_delta" => self.extend(event.index, &event.delta, draft),
            "message_delta" => stop(&event.delta, draft)?,
            "message_stop" => draft.close(),
            _ => {}
        }
        Ok(())
    }

    fn end(self, draft: &mut Draft<'_>) {
        if !self.thinking.is_empty() {
            draft.keepsake = self.thinking.into();
        }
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
    }

    fn open(&mut self, index: u64, block: Value, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let text = |key| block[key].as_str().unwrap_or_default();
        match text("type") {
            "text" => draft.say(text("text")),
            "tool_use" => {
                // The input follows in pieces, unless a proxy has put it here whole.
                let whole = block["input"].as_object().is_some_and(|input| !input.is_empty());
                let input = if whole { block["input"].to_string() } else { String::new() };
                self.blocks.insert(index, Block::Call(draft.calls.len()));
                draft.call(text("id"), text("name"), &input)?;
            }
            "thinking" | "redacted_thinking" => {
                draft.think(text("thinking"));
                let before_all = draft.calls.is_empty() && draft.text.trim_start().is_empty();
                let place = if before_all { 0 } else { draft.calls.len() + 1 };
                self.blocks.insert(index, Block::Thinking(self.thinking.len()));
                self.thinking.push(json!({"place": place, "block": block}));
            }
            _ => {}
        }
        Ok(())
    }

    fn extend(&mut self, index: u64, piece: &Piece<'_>, draft: &mut Draft<'_>) {
        draft.say(&piece.text);
        draft.think(&piece.thinking);
        match self.blocks.get(&index) {
            Some(Block::Call(at)) => draft.calls[*at].arguments.push_str(&piece.partial_json),
            Some(Block::Thinking(at)) => {
                let block = &mut self.thinking[*at]["block"];
                for (key, more) in [("thinking", &piece.thinking), ("signature", &piece.signature)]
                {
                    match block.get_mut(key) {
                        _ if more.is_empty() => {}
                        Some(Value::String(text)) => text.push_str(more),
                        _ => block[key] = (**more).into(),
                    }
                }
            }
            None => {}
        }
    }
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
        reason @ ("pause_turn" | "schema_enforcement_failed") => return Err(Fault::ended(reason)),
        _ => Finish::Done,
    });
    Ok(())
}
