use korch_core::Finish;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::form;
use crate::http::fault::Fault;
use crate::wire::json::{Text, parse};
use crate::wire::think_tag::ThinkTag;
use crate::wire::{Draft, Reader, ollama};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Counts>,
    error: Option<Value>,
    /// `error`, where the chunk is itself one.
    #[serde(default, borrow)]
    object: Text<'a>,
    #[serde(default, borrow)]
    system_fingerprint: Text<'a>,
    x_groq: Option<Groq>,
}

#[derive(Default, Deserialize)]
struct Groq {
    usage: Option<Counts>,
    /// Why the stream was stopped early.
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    index: Option<u64>,
    delta: Option<Piece<'a>>,
    /// In place of `delta`, from an endpoint that does not stream.
    message: Option<Piece<'a>>,
    finish_reason: Text<'a>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Piece<'a> {
    /// A string, or a list of parts.
    content: Option<&'a RawValue>,
    refusal: Text<'a>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Text<'a>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallPiece<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    r#type: Text<'a>,
    text: Text<'a>,
    thinking: Value,
    signature: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct CallPiece<'a> {
    index: Option<i64>,
    id: Text<'a>,
    function: Option<Function<'a>>,
    /// Where Gemini puts a call's signature.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Text<'a>,
    /// A string of JSON, or from some servers the JSON itself.
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Cached>,
    prompt_cache_hit_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct ChatReader {
    tag: ThinkTag,
    form: Option<&'static str>,
    refusal: String,
    /// The signature of the thinking that came in parts.
    signature: String,
    by_ollama: bool,
    details: Vec<Value>,
    /// For each call, its `index` and its signature.
    calls: Vec<(Option<i64>, Option<Value>)>,
}

impl Reader for ChatReader {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if event == "[DONE]" {
            draft.close();
            return Ok(());
        }
        let chunk: Chunk<'_> = parse(event)?;
        let groq = chunk.x_groq.unwrap_or_default();
        if let Some(error) = chunk.error.or(groq.error) {
            return Err(Fault::in_stream(&error));
        }
        if &*chunk.object == "error" {
            return Err(Fault::in_stream(&parse(event)?));
        }
        self.by_ollama |= &*chunk.system_fingerprint == "fp_ollama";
        if let Some(counts) = chunk.usage.or(groq.usage) {
            let input = counts.prompt_tokens.unwrap_or_default();
            let details = counts.prompt_tokens_details.unwrap_or_default();
            let read = details.cached_tokens.or(counts.prompt_cache_hit_tokens);
            // Some leave reasoning out of `completion_tokens`, but not out of the total.
            let rest = counts.total_tokens.map(|total| total.saturating_sub(input));
            draft.count(
                input,
                [read, details.cache_write_tokens].map(Option::unwrap_or_default),
                counts.completion_tokens.max(rest).unwrap_or_default(),
            );
        }
        for choice in chunk.choices.into_iter().flatten() {
            if let Some(error) = choice.error {
                return Err(Fault::in_stream(&error));
            }
            if choice.index.unwrap_or_default() == 0 {
                if let Some(piece) = choice.delta.or(choice.message) {
                    self.piece(piece, draft)?;
                }
                finish(&choice.finish_reason, draft)?;
            }
        }
        Ok(())
    }

    fn end(self, draft: &mut Draft<'_>) {
        self.tag.end(&mut |piece| draft.add(piece));
        if !self.refusal.is_empty() && draft.finish.is_some() {
            draft.finish = Some(Finish::Refused(self.refusal));
        }
        if let Some(form) = self.form.or((!draft.reasoning.is_empty()).then_some(form::TAG)) {
            draft.keepsake["form"] = form.into();
        }
        if !self.signature.is_empty() {
            draft.keepsake["signature"] = self.signature.into();
        }
        if self.by_ollama {
            ollama::check_count(draft, "use the provider `ollama`, which can set the window");
        }
        if !self.details.is_empty() {
            draft.keepsake["details"] = self.details.into();
        }
        if self.calls.iter().any(|(_, signature)| signature.is_some()) {
            let signatures = self.calls.into_iter().map(|(_, signature)| signature);
            draft.keepsake["signatures"] = json!(signatures.collect::<Vec<_>>());
        }
    }
}

fn finish(reason: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
    // Gateways pass on the word of the provider behind them, and Gemini adds details after a colon.
    match &*reason.split(':').next().unwrap_or_default().to_ascii_lowercase() {
        "" => {}
        "length" | "max_tokens" | "max_output_tokens" => draft.finish = Some(Finish::Length),
        "content_filter" | "content_filtered" | "refusal" | "safety" | "recitation"
        | "prohibited_content" | "sensitive" => {
            draft.finish = Some(Finish::Refused(reason.into()));
        }
        "model_length" | "model_context_window_exceeded" => return Err(Fault::window_full()),
        "error"
        | "abort"
        | "insufficient_system_resource"
        | "network_error"
        | "function_call_filter"
        | "malformed_function_call" => {
            return Err(Fault::ended(reason));
        }
        _ => drop(draft.finish.get_or_insert_default()),
    }
    Ok(())
}

impl ChatReader {
    fn piece(&mut self, piece: Piece<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        // A server that sends both names sends the same text under each.
        match piece.reasoning_content {
            _ if !piece.reasoning.is_empty() => {
                self.form = Some(form::REASONING);
                draft.think(&piece.reasoning);
            }
            // DeepSeek wants the member back even if it was empty.
            Some(thought) => {
                self.form.get_or_insert(form::REASONING_CONTENT);
                draft.think(&thought);
            }
            None => {}
        }
        piece.reasoning_details.into_iter().flatten().for_each(|detail| self.detail(detail));
        self.refusal.push_str(&piece.refusal);
        match piece.content.map(RawValue::get) {
            Some(parts) if parts.starts_with('[') => self.parts(parse(parts)?, draft),
            Some(text) => self.tag.feed(&parse::<Text<'_>>(text)?, &mut |piece| draft.add(piece)),
            None => {}
        }
        piece.tool_calls.into_iter().flatten().try_for_each(|call| self.call(call, draft))
    }

    fn parts(&mut self, parts: Vec<Part<'_>>, draft: &mut Draft<'_>) {
        for part in parts {
            self.signature.push_str(&part.signature);
            match &part.thinking {
                Value::Array(nested) => {
                    self.form = Some(form::PARTS);
                    nested
                        .iter()
                        .filter_map(|part| part["text"].as_str())
                        .for_each(|text| draft.think(text));
                }
                Value::String(thought) => {
                    self.form = Some(form::FLAT_PARTS);
                    draft.think(thought);
                }
                _ if matches!(&*part.r#type, "thinking" | "reasoning") => {
                    self.form.get_or_insert(form::FLAT_PARTS);
                    draft.think(&part.text);
                }
                _ => self.tag.feed(&part.text, &mut |piece| draft.add(piece)),
            }
        }
    }

    /// OpenRouter streams a block of reasoning in pieces, with its signature in the last.
    fn detail(&mut self, piece: Value) {
        let continued = self.details.last_mut().filter(|block| {
            let same = ["type", "index"].iter().all(|key| block[key] == piece[key]);
            let unsigned = block["signature"].as_str().is_none_or(str::is_empty);
            same && unsigned && piece.get("data").is_none()
        });
        match (continued, piece) {
            (Some(Value::Object(block)), Value::Object(piece)) => {
                for (key, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
                    match (block.get_mut(&key), value.as_str(), key.as_str()) {
                        (Some(Value::String(text)), Some(more), "text" | "summary") => {
                            *text += more
                        }
                        _ => drop(block.insert(key, value)),
                    }
                }
            }
            (_, piece) => self.details.push(piece),
        }
    }

    /// Servers leave out or repeat indexes and ids, so no one of them tells calls apart.
    fn call(&mut self, piece: CallPiece<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let Function { name, arguments } = piece.function.unwrap_or_default();
        let arguments = arguments.map_or("", RawValue::get);
        let unquoted =
            arguments.starts_with('"').then(|| parse::<Text<'_>>(arguments)).transpose()?;
        let arguments = unquoted.as_deref().unwrap_or(arguments);

        let in_slot = |at: &usize| piece.index.is_none() || self.calls[*at].0 == piece.index;
        let mut slot = (0..self.calls.len()).rev().filter(in_slot);
        let by_id =
            slot.clone().find(|at| !piece.id.is_empty() && draft.calls[*at].id == *piece.id);
        let continued = by_id.or_else(|| slot.next()).filter(|at| {
            let call = &draft.calls[*at];
            let other_id = !piece.id.is_empty() && !call.id.is_empty() && call.id != *piece.id;
            // A name may be a repeat. After whole arguments, something new makes it another call.
            let starts_again = || {
                let opens = arguments.trim_start().starts_with('{') && arguments != call.arguments;
                let unplaced = piece.index.is_none() && piece.id.is_empty();
                (opens || unplaced || call.name != *name) && is_whole(&call.arguments)
            };
            name.is_empty() || call.name.is_empty() || !(other_id || starts_again())
        });
        let Some(at) = continued else {
            self.calls.push((piece.index, piece.extra_content));
            return draft.call(&piece.id, &name, arguments);
        };
        let call = &mut draft.calls[at];
        if call.id.is_empty() {
            call.id.push_str(&piece.id);
        }
        if call.name != *name {
            call.name.push_str(&name);
        }
        // Some servers end a call by sending all of it once more.
        if call.arguments != arguments || !is_whole(arguments) {
            call.arguments.push_str(arguments);
        }
        if piece.extra_content.is_some() {
            self.calls[at].1 = piece.extra_content;
        }
        Ok(())
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<&RawValue>(arguments).is_ok()
}
