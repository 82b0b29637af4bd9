use korch_core::Finish;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::http::fault::Fault;
use crate::wire::json::{Text, parse};
use crate::wire::tools::schema::list;
use crate::wire::{Draft, Reader};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    /// A string in the events that matter here, but not in all.
    delta: Option<&'a RawValue>,
    item: Value,
    response: Outcome<'a>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Outcome<'a> {
    status: Text<'a>,
    output: Option<&'a RawValue>,
    usage: Value,
    incomplete_details: Value,
    error: Value,
}

impl Outcome<'_> {
    fn count(&self, draft: &mut Draft<'_>) {
        let count = |at| self.usage.pointer(at).and_then(Value::as_u64).unwrap_or_default();
        let cached = count("/input_tokens_details/cached_tokens");
        let written = count("/input_tokens_details/cache_write_tokens");
        draft.count(count("/input_tokens"), [cached, written], count("/output_tokens"));
    }
}

/// Deltas are for the listener. The reply is made of the whole items, which need no index.
#[derive(Default)]
pub(crate) struct ResponseReader {
    items: Vec<Value>,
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
            "response.output_item.done" => self.items.push(event.item),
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

    fn end(self, draft: &mut Draft<'_>) {
        // With nothing stored, an item of reasoning that has only its id would not be found.
        let is_hollow = |item: &Value| {
            let empty = item["encrypted_content"].is_null() && list(&item["content"]).is_empty();
            item["type"] == "reasoning" && empty
        };
        let matters = |item: &Value| item["type"] == "reasoning" || !item["phase"].is_null();
        if self.items.iter().any(matters) && !self.items.iter().any(is_hollow) {
            let kept = self.items.into_iter().map(|item| match item["type"].as_str() {
                Some("function_call") => json!({"type": "function_call", "id": item["id"]}),
                _ => item,
            });
            draft.keepsake = kept.collect();
        }
    }
}

impl ResponseReader {
    fn settle(&mut self, outcome: Outcome<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if let Some(output) = outcome.output.filter(|_| self.items.is_empty()) {
            self.items = parse(output.get())?;
        }
        outcome.count(draft);
        draft.finish = match (outcome.incomplete_details["reason"].as_str(), &*outcome.status) {
            (Some(reason @ "content_filter"), _) => Some(Finish::Refused(reason.into())),
            (Some(_), _) | (_, "incomplete") => Some(Finish::Length),
            (_, "failed" | "cancelled") => return Err(Fault::in_stream(&outcome.error)),
            _ => None,
        };
        let of_type =
            |kind: &'static str| self.items.iter().filter(move |item| item["type"] == kind);
        for call in of_type("function_call") {
            let text = |key| call[key].as_str().unwrap_or_default();
            draft.call(text("call_id"), text("name"), text("arguments"))?;
        }
        // Commentary on the way to an answer is no part of it.
        let answered = of_type("message").any(|message| message["phase"] == "final_answer");
        let said =
            of_type("message").filter(|message| !answered || message["phase"] != "commentary");
        let parts: Vec<&Value> = said.flat_map(|message| list(&message["content"])).collect();
        if let Some(refusal) = parts.iter().find_map(|part| part["refusal"].as_str()) {
            draft.finish = Some(Finish::Refused(refusal.into()));
        }
        if !parts.is_empty() {
            draft.text = parts.iter().filter_map(|part| part["text"].as_str()).collect();
        }
        draft.close();
        Ok(())
    }
}
