use korch_core::{Citation, Finish, ProviderToolUse};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::fault::Fault;
use crate::wire::json::{Text, parse};
use crate::wire::tools::schema::list;
use crate::wire::{Continuation, Draft, Reader, given, text_of};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Chunk<'a> {
    candidates: Vec<Candidate<'a>>,
    prompt_feedback: Value,
    usage_metadata: Option<Counts>,
    error: Option<Value>,
    response_id: Text<'a>,
    model_version: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Candidate<'a> {
    index: u64,
    content: Parts<'a>,
    finish_reason: Text<'a>,
    continuation_token: Option<String>,
    grounding_metadata: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Parts<'a> {
    parts: Vec<Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    text: Text<'a>,
    thought: bool,
    thought_signature: Option<String>,
    function_call: Option<Call<'a>>,
    executable_code: Option<Value>,
    code_execution_result: Option<Value>,
    tool_call: Option<Value>,
    tool_response: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    id: Option<String>,
    name: Text<'a>,
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
    tool_use_prompt_token_count: u64,
}

#[derive(Default)]
pub(crate) struct CandidateReader {
    signature: Option<String>,
    calls: Vec<Value>,
    grounding: Option<Value>,
    continuation_token: Option<String>,
}

impl Reader for CandidateReader {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let chunk: Chunk<'_> = parse(event)?;
        if let Some(error) = chunk.error {
            return Err(Fault::in_stream(&error));
        }
        if let Some(counts) = chunk.usage_metadata.filter(|counts| counts.prompt_token_count > 0) {
            let output = counts.candidates_token_count.saturating_add(counts.thoughts_token_count);
            let input =
                counts.prompt_token_count.saturating_add(counts.tool_use_prompt_token_count);
            draft.count(input, [counts.cached_content_token_count, 0], output);
        }
        draft.identify(&chunk.response_id, &chunk.model_version);
        if let Some(reason) = chunk.prompt_feedback["blockReason"].as_str() {
            draft.finish = Some(Finish::Refused(reason.into()));
        }
        for candidate in chunk.candidates.into_iter().filter(|candidate| candidate.index == 0) {
            candidate.content.parts.into_iter().try_for_each(|part| self.part(part, draft))?;
            let grounding = candidate.grounding_metadata.filter(|it| *it != json!({}));
            self.grounding = grounding.or(self.grounding.take());
            self.continuation_token =
                candidate.continuation_token.or(self.continuation_token.take());
            draft.finish = match &*candidate.finish_reason {
                "" | "FINISH_REASON_UNSPECIFIED" => continue,
                "STOP" => Some(Finish::Done),
                "MAX_TOKENS" => Some(Finish::Length),
                "CONTINUATION" if let Some(token) = self.continuation_token.take() => {
                    let members = json!({"continuationToken": token});
                    draft.continuation = Some(Continuation { members, repeats_reply: false });
                    Some(Finish::Length)
                }
                reason @ ("CONTINUATION"
                | "MALFORMED_FUNCTION_CALL"
                | "MALFORMED_RESPONSE"
                | "UNEXPECTED_TOOL_CALL"
                | "TOO_MANY_TOOL_CALLS"
                | "OTHER") => return Err(Fault::ended(reason)),
                reason @ "MISSING_THOUGHT_SIGNATURE" => return Err(Fault::bad_request(reason)),
                filtered => Some(Finish::Refused(filtered.into())),
            };
        }
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft<'_>) {
        if let Some(grounding) = self.grounding.take() {
            ground(&grounding, draft);
        }
    }

    fn data(&self, draft: &Draft<'_>) -> Value {
        let calls = self.calls.iter().any(|call| !call.is_null()).then_some(&self.calls);
        let blocks = (!draft.kept.is_empty() || !draft.calls.is_empty()).then(|| draft.blocks());
        given(json!({"signature": self.signature, "calls": calls, "blocks": blocks}))
    }
}

impl CandidateReader {
    fn part(&mut self, part: Part<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if part.thought {
            draft.think(&part.text)
        } else {
            draft.say(&part.text)
        }
        if let Some(Call { id, name, args }) = part.function_call {
            self.calls.push(given(json!({"id": id, "signature": part.thought_signature})));
            let args = args.map_or("", RawValue::get);
            return draft.whole_call(&id.unwrap_or_default(), &name, args);
        }
        let (key, value) = if let Some(code) = part.executable_code {
            draft.provider_tool(ProviderToolUse::new("code_execution", code.clone()));
            ("executableCode", code)
        } else if let Some(result) = part.code_execution_result {
            if let Some(used) = draft.provider_tools.last_mut() {
                used.output = text_of(&result["output"]).into();
            }
            ("codeExecutionResult", result)
        } else if let Some(call) = part.tool_call {
            let name = text_of(&call["toolType"]).to_ascii_lowercase();
            draft.bill.web_searches += list(&call["args"]["queries"]).len() as u64;
            draft.provider_tool(ProviderToolUse::new(name, call["args"].clone()));
            ("toolCall", call)
        } else if let Some(response) = part.tool_response {
            ("toolResponse", response)
        } else {
            self.signature = part.thought_signature.or(self.signature.take());
            return Ok(());
        };
        draft.keep(given(json!({key: value, "thoughtSignature": part.thought_signature})));
        Ok(())
    }
}

/// Reads what was searched for, what was found, and which of it supports which bytes of the text.
fn ground(grounding: &Value, draft: &mut Draft<'_>) {
    let source = |chunk: &Value| {
        let mut kinds = ["web", "retrievedContext", "maps"].iter();
        let page = kinds.find_map(|kind| chunk.get(kind)).unwrap_or(chunk);
        Citation::new(text_of(&page["uri"]), text_of(&page["title"]))
    };
    let sources: Vec<Citation> = list(&grounding["groundingChunks"]).iter().map(source).collect();
    let number = |value: &Value| value.as_u64().and_then(|it| usize::try_from(it).ok());
    for support in list(&grounding["groundingSupports"]) {
        let segment = &support["segment"];
        let start = number(&segment["startIndex"]).unwrap_or_default();
        let end = number(&segment["endIndex"]).unwrap_or(usize::MAX);
        for at in list(&support["groundingChunkIndices"]) {
            if let Some(source) = number(at).and_then(|at| sources.get(at)) {
                draft.cite(start..end, source.clone(), None);
            }
        }
    }
    let queries = list(&grounding["webSearchQueries"]);
    draft.bill.web_searches = draft.bill.web_searches.max(queries.len() as u64);
    match draft.provider_tools.iter_mut().rfind(|used| used.name != "code_execution") {
        Some(used) => used.sources.extend(sources),
        None if sources.is_empty() && queries.is_empty() => {}
        None => {
            let name = if queries.is_empty() { "grounding" } else { "google_search" };
            let mut used = ProviderToolUse::new(name, json!({"queries": queries}));
            used.sources = sources;
            draft.earlier_provider_tool(used);
        }
    }
}
