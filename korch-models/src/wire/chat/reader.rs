use korch_core::{Finish, ProviderToolUse};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::calls::{CallPiece, Calls, Function};
use super::form;
use crate::fault::Fault;
use crate::wire::json::{Text, lenient, parse};
use crate::wire::tools::schema::list;
use crate::wire::{Draft, Reader, given, ollama, openai, text_of, think_tag};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    error: Option<Value>,
    /// `error`, where the chunk is itself one.
    #[serde(default, borrow)]
    object: Text<'a>,
    #[serde(default, borrow)]
    system_fingerprint: Text<'a>,
    x_groq: Option<Groq>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    model: Option<&'a RawValue>,
    #[serde(borrow)]
    service_tier: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Groq {
    usage: Option<Value>,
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
    /// The form from before `tool_calls`.
    function_call: Option<Function<'a>>,
    annotations: Value,
    /// The tools that Groq ran itself.
    executed_tools: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    r#type: Text<'a>,
    text: Text<'a>,
    thinking: Value,
    signature: Text<'a>,
}

#[derive(Default)]
pub(crate) struct ChatReader {
    form: Option<&'static str>,
    refusal: String,
    /// The signature of the thinking that came in parts.
    signature: String,
    by_ollama: bool,
    details: Vec<Value>,
    calls: Calls,
    annotations: Vec<Value>,
    has_streamed: bool,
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
        if let Some(usage) = chunk.usage.or(groq.usage) {
            count(&usage, draft);
            draft.bill.service_tier = chunk.service_tier.map(|tier| lenient(Some(tier)).to_owned());
        }
        if draft.response_id.is_none() || draft.response_model.is_none() {
            draft.identify(&lenient(chunk.id), &lenient(chunk.model));
        }
        for choice in chunk.choices.into_iter().flatten() {
            if let Some(error) = choice.error {
                return Err(Fault::in_stream(&error));
            }
            if choice.index.unwrap_or_default() == 0 {
                // Some servers end a stream with the whole message once more.
                self.has_streamed |= choice.delta.is_some();
                if let Some(piece) = if self.has_streamed { choice.delta } else { choice.message } {
                    self.piece(piece, draft)?;
                }
                finish(&choice.finish_reason, draft)?;
            }
        }
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft<'_>) {
        self.calls.end(draft);
        openai::read_annotations(&self.annotations, 0, draft);
        if !self.refusal.is_empty() && draft.finish.is_some() {
            draft.finish = Some(Finish::Refused(std::mem::take(&mut self.refusal)));
        }
        if self.by_ollama {
            ollama::check_count(draft, "use the provider `ollama`, which can set the window");
        }
    }

    fn data(&self, draft: &Draft<'_>) -> Value {
        let in_tag = draft.closing_tag == Some(think_tag::CLOSE) && !draft.reasoning.is_empty();
        let form = self.form.or(in_tag.then_some(form::TAG));
        let signatures = self.calls.signatures();
        if form.is_none() && self.details.is_empty() && signatures.is_none() {
            return Value::Null;
        }
        given(json!({
            "form": form,
            "signature": Some(&self.signature).filter(|signature| !signature.is_empty()),
            "details": Some(&self.details).filter(|details| !details.is_empty()),
            "signatures": signatures,
        }))
    }
}

fn count(usage: &Value, draft: &mut Draft<'_>) {
    let input = usage["prompt_tokens"].as_u64().unwrap_or_default();
    let details = &usage["prompt_tokens_details"];
    let read = details["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64());
    let cached = [read, details["cache_write_tokens"].as_u64()].map(Option::unwrap_or_default);
    // Some leave reasoning out of `completion_tokens`, but not out of the total.
    let rest = usage["total_tokens"].as_u64().map(|total| total.saturating_sub(input));
    draft.count(input, cached, usage["completion_tokens"].as_u64().max(rest).unwrap_or_default());
    openai::read_cost(usage, draft);
}

/// Groq tells of a tool when it starts, and again with its output.
fn executed_tool(tool: &Value, draft: &mut Draft<'_>) {
    let Some(output) = tool["output"].as_str() else { return };
    let input = serde_json::from_str(text_of(&tool["arguments"])).unwrap_or_default();
    let mut used = ProviderToolUse::new(text_of(&tool["type"]), input);
    used.output = output.into();
    let found =
        list(&tool["search_results"]["results"]).iter().chain(list(&tool["browser_results"]));
    used.sources = found.map(openai::source).collect();
    draft.provider_tool(used);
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
            Some(text) => draft.say(&parse::<Text<'_>>(text)?),
            None => {}
        }
        self.annotations.extend_from_slice(list(&piece.annotations));
        list(&piece.executed_tools).iter().for_each(|tool| executed_tool(tool, draft));
        // A server that sends both forms sends the same call in each.
        let calls = piece.tool_calls.filter(|calls| !calls.is_empty());
        let older = piece.function_call.filter(|_| calls.is_none()).map(CallPiece::from);
        calls.into_iter().flatten().chain(older).try_for_each(|call| self.calls.add(call, draft))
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
                _ => draft.say(&part.text),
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
}
