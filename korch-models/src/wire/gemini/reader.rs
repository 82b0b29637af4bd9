use korch_core::Finish;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::http::fault::Fault;
use crate::wire::json::{Text, parse};
use crate::wire::{Draft, Reader, given};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Chunk<'a> {
    candidates: Vec<Candidate<'a>>,
    prompt_feedback: Value,
    usage_metadata: Option<Counts>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Candidate<'a> {
    index: u64,
    content: Parts<'a>,
    finish_reason: Text<'a>,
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
}

#[derive(Default)]
pub(crate) struct CandidateReader {
    signature: Option<String>,
    calls: Vec<Value>,
}

impl Reader for CandidateReader {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let chunk: Chunk<'_> = parse(event)?;
        if let Some(error) = chunk.error {
            return Err(Fault::in_stream(&error));
        }
        if let Some(counts) = chunk.usage_metadata.filter(|counts| counts.prompt_token_count > 0) {
            let output = counts.candidates_token_count.saturating_add(counts.thoughts_token_count);
            draft.count(counts.prompt_token_count, [counts.cached_content_token_count, 0], output);
        }
        if let Some(reason) = chunk.prompt_feedback["blockReason"].as_str() {
            draft.finish = Some(Finish::Refused(reason.into()));
        }
        for candidate in chunk.candidates.into_iter().filter(|candidate| candidate.index == 0) {
            candidate.content.parts.into_iter().try_for_each(|part| self.part(part, draft))?;
            draft.finish = match &*candidate.finish_reason {
                "" | "FINISH_REASON_UNSPECIFIED" => continue,
                "STOP" => Some(Finish::Done),
                "MAX_TOKENS" | "CONTINUATION" => Some(Finish::Length),
                reason @ ("MALFORMED_FUNCTION_CALL"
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

    fn end(self, draft: &mut Draft<'_>) {
        let calls = self.calls.iter().any(|call| !call.is_null()).then_some(self.calls);
        draft.keepsake = given(json!({"signature": self.signature, "calls": calls}));
    }
}

impl CandidateReader {
    fn part(&mut self, part: Part<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if part.thought {
            draft.think(&part.text)
        } else {
            draft.say(&part.text)
        }
        let Some(Call { id, name, args }) = part.function_call else {
            self.signature = part.thought_signature.or(self.signature.take());
            return Ok(());
        };
        self.calls.push(given(json!({"id": id, "signature": part.thought_signature})));
        draft.call(&id.unwrap_or_default(), &name, args.map_or("", RawValue::get))
    }
}
