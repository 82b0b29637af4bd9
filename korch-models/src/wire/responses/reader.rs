use korch_core::{Finish, ProviderToolUse};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::answer_test;
use crate::fault::Fault;
use crate::wire::json::{Text, parse};
use crate::wire::tools::schema::list;
use crate::wire::{Draft, Reader, openai, text_of};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    /// A string in the events that matter here, but not in all.
    delta: Option<&'a RawValue>,
    item: Value,
    response: Response<'a>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Response<'a> {
    id: Value,
    model: Value,
    service_tier: Value,
    status: Text<'a>,
    output: Option<&'a RawValue>,
    usage: Value,
    incomplete_details: Value,
    error: Value,
}

impl Response<'_> {
    fn count(&self, draft: &mut Draft<'_>) {
        let count = |at| self.usage.pointer(at).and_then(Value::as_u64).unwrap_or_default();
        let cached = count("/input_tokens_details/cached_tokens");
        let written = count("/input_tokens_details/cache_write_tokens");
        draft.count(count("/input_tokens"), [cached, written], count("/output_tokens"));
        openai::read_cost(&self.usage, draft);
        draft.bill.service_tier = self.service_tier.as_str().map(String::from);
        draft.identify(text_of(&self.id), text_of(&self.model));
    }
}

/// Deltas are for the listener. The reply is made of the whole items, which need no index.
#[derive(Default)]
pub(crate) struct ResponseReader {
    items: Vec<Value>,
    /// How many of them are calls.
    calls: usize,
}

impl Reader for ResponseReader {
    fn read(&mut self, text: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if text == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = parse(text)?;
        if let Some(error) = event.error {
            return Err(Fault::in_stream(&error));
        }
        let delta = || parse::<Text<'_>>(event.delta.map_or("null", RawValue::get));
        match &*event.r#type {
            "response.output_text.delta" => draft.say(&delta()?),
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
                draft.think(&delta()?);
            }
            "response.output_item.done" => self.add(event.item, draft),
            "response.completed" | "response.incomplete" => self.settle(event.response, draft)?,
            "response.failed" => {
                event.response.count(draft);
                return Err(Fault::in_stream(&event.response.error));
            }
            "error" => return Err(Fault::in_stream(&parse(text)?)),
            _ => {}
        }
        Ok(())
    }

    fn data(&self, _: &Draft<'_>) -> Value {
        // With nothing stored, an item of reasoning that has only its id would not be found.
        let is_hollow = |item: &Value| {
            let empty = item["encrypted_content"].is_null() && list(&item["content"]).is_empty();
            item["type"] == "reasoning" && empty
        };
        let matters = |item: &Value| {
            !matches!(text_of(&item["type"]), "message" | "function_call")
                || !item["phase"].is_null()
        };
        if !self.items.iter().any(matters) || self.items.iter().any(is_hollow) {
            return Value::Null;
        }
        let kept = self.items.iter().map(|item| match text_of(&item["type"]) {
            "function_call" => json!({"type": "function_call", "id": item["id"]}),
            _ => item.clone(),
        });
        kept.collect()
    }
}

impl ResponseReader {
    fn add(&mut self, item: Value, draft: &Draft<'_>) {
        if item["type"] == "function_call" {
            draft.announce(self.calls, text_of(&item["name"]), text_of(&item["arguments"]));
            self.calls += 1;
        }
        self.items.push(item);
    }

    fn settle(&mut self, response: Response<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if let Some(output) = response.output.filter(|_| self.items.is_empty()) {
            self.items = parse(output.get())?;
        }
        response.count(draft);
        draft.finish = match (response.incomplete_details["reason"].as_str(), &*response.status) {
            (Some(reason @ "content_filter"), _) => Some(Finish::Refused(reason.into())),
            (Some(reason @ "reasoning_deadline_exceeded"), _) => return Err(Fault::ended(reason)),
            (Some(_), _) | (_, "incomplete") => Some(Finish::Length),
            (_, "failed" | "cancelled") => return Err(Fault::in_stream(&response.error)),
            _ => None,
        };
        let (streamed_text, streamed_reasoning) = draft.rewind();
        let is_answer = answer_test(&self.items);
        if self.items.iter().flat_map(thoughts).next().is_none() && draft.closing_tag.is_none() {
            draft.think(&streamed_reasoning);
        }
        if !self.items.iter().any(|item| is_answer(item) && !list(&item["content"]).is_empty()) {
            draft.say(&streamed_text);
        }
        for item in &self.items {
            let text = |key| text_of(&item[key]);
            match text("type") {
                "function_call" => draft.call(text("call_id"), text("name"), text("arguments"))?,
                "reasoning" => thoughts(item).for_each(|thought| draft.think(thought)),
                _ if is_answer(item) => list(&item["content"]).iter().for_each(|it| say(it, draft)),
                kind if let Some(name) = kind.strip_suffix("_call") => {
                    draft.bill.web_searches += u64::from(item["action"]["type"] == "search");
                    draft.provider_tool(provider_tool(name, item));
                }
                _ => {}
            }
        }
        draft.close();
        Ok(())
    }
}

fn thoughts(item: &Value) -> impl Iterator<Item = &str> {
    let parts = list(&item["summary"]).iter().chain(list(&item["content"]));
    parts.filter(|_| item["type"] == "reasoning").filter_map(|part| part["text"].as_str())
}

fn say(part: &Value, draft: &mut Draft<'_>) {
    if let Some(refusal) = part["refusal"].as_str() {
        draft.finish = Some(Finish::Refused(refusal.into()));
    }
    let start = draft.text.len();
    draft.say(text_of(&part["text"]));
    openai::read_annotations(list(&part["annotations"]), start, draft);
}

fn provider_tool(name: &str, item: &Value) -> ProviderToolUse {
    let asked = item.get("action").unwrap_or(item);
    let keys = ["query", "queries", "url", "pattern", "code", "arguments", "revised_prompt"];
    let input = keys.into_iter().filter_map(|key| Some((key, asked.get(key)?.clone())));
    let mut used = ProviderToolUse::new(name, input.collect());
    let found = list(&asked["sources"]).iter().chain(list(&item["results"]));
    used.sources = found.map(openai::source).collect();
    used.output = list(&item["outputs"]).iter().map(|output| text_of(&output["logs"])).collect();
    used
}
