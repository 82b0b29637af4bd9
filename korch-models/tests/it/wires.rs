//! The same few replies, as each provider streams them.

use korch_models::Provider::{self, Anthropic, Gemini, Ollama, OpenAi, OpenAiResponses};
use serde_json::{Value, json};

use crate::server::Canned;

pub const WIRES: [Provider; 5] = [OpenAi, OpenAiResponses, Anthropic, Gemini, Ollama];

pub fn chunk(delta: Value, finish: Option<&str>) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
}

pub fn stream(wire: Provider, parts: impl IntoIterator<Item = Vec<Value>>) -> Canned {
    let events = parts.into_iter().flatten();
    match wire {
        Ollama => Canned::new(200, events.map(|event| format!("{event}\n")).collect::<String>()),
        _ => Canned::events(events),
    }
}

/// "Sunny ☀", whole.
pub fn sunny(wire: Provider) -> Canned {
    stream(wire, [text(wire), end(wire, End::Done)])
}

/// The thought "hmm" and a call of this tool for Austin, whole.
pub fn calling(wire: Provider, tool: &str) -> Canned {
    stream(wire, [thought(wire), call(wire, tool), end(wire, End::Done)])
}

pub fn block(index: u8, start: Value, deltas: &[Value]) -> Vec<Value> {
    let deltas = deltas.iter();
    [json!({"type": "content_block_start", "index": index, "content_block": start})]
        .into_iter()
        .chain(deltas.map(|d| json!({"type": "content_block_delta", "index": index, "delta": d})))
        .chain([json!({"type": "content_block_stop", "index": index})])
        .collect()
}

pub fn item(item: Value) -> Value {
    json!({"type": "response.output_item.done", "item": item})
}

pub fn part(part: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
}

pub fn text(wire: Provider) -> Vec<Value> {
    words(wire, ["Sunny", " ☀"])
}

pub fn words(wire: Provider, pieces: [&str; 2]) -> Vec<Value> {
    match wire {
        OpenAiResponses => {
            let mut events = Vec::from(
                pieces.map(|piece| json!({"type": "response.output_text.delta", "delta": piece})),
            );
            events.push(item(json!({"type": "message", "id": "msg_1", "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": pieces.concat(), "annotations": []}]})));
            events
        }
        Anthropic => {
            let deltas = pieces.map(|piece| json!({"type": "text_delta", "text": piece}));
            block(1, json!({"type": "text", "text": ""}), &deltas)
        }
        Gemini => pieces.map(|piece| part(json!({"text": piece}))).into(),
        Ollama => pieces.map(|piece| json!({"message": {"content": piece}, "done": false})).into(),
        _ => pieces.map(|piece| chunk(json!({"content": piece}), None)).into(),
    }
}

pub fn thought(wire: Provider) -> Vec<Value> {
    match wire {
        OpenAiResponses => vec![
            json!({"type": "response.reasoning_summary_text.delta", "delta": "hmm"}),
            item(json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "SIGNED",
                "summary": [{"type": "summary_text", "text": "hmm"}]})),
        ],
        Anthropic => block(
            0,
            json!({"type": "thinking", "thinking": ""}),
            &[
                json!({"type": "thinking_delta", "thinking": "hmm"}),
                json!({"type": "signature_delta", "signature": "SIGNED"}),
            ],
        ),
        Gemini => vec![part(json!({"text": "hmm", "thought": true}))],
        Ollama => vec![json!({"message": {"content": "", "thinking": "hmm"}, "done": false})],
        _ => vec![chunk(json!({"reasoning_content": "hmm", "content": null}), None)],
    }
}

pub fn call(wire: Provider, tool: &str) -> Vec<Value> {
    let (args, halves) = (json!({"city": "Austin"}), ["{\"city\":", "\"Austin\"}"]);
    match wire {
        OpenAiResponses => vec![item(json!({"type": "function_call", "id": "fc_1",
            "call_id": "c1", "name": tool, "arguments": args.to_string()}))],
        Anthropic => block(
            2,
            json!({"type": "tool_use", "id": "c1", "name": tool, "input": {}}),
            &halves.map(|half| json!({"type": "input_json_delta", "partial_json": half})),
        ),
        Gemini => vec![part(json!({"functionCall": {"id": "c1", "name": tool, "args": args},
            "thoughtSignature": "SIGNEDAA"}))],
        Ollama => vec![json!({"message": {"content": "",
            "tool_calls": [{"id": "c1", "function": {"name": tool, "arguments": args}}]}})],
        _ => [
            json!({"index": 0, "id": "c1", "function": {"name": tool, "arguments": halves[0]}}),
            json!({"index": 0, "function": {"arguments": halves[1]}}),
        ]
        .map(|piece| chunk(json!({"tool_calls": [piece]}), None))
        .into(),
    }
}

#[derive(Clone, Copy)]
pub enum End {
    Done,
    Length,
    Refused,
}

/// The end of a reply that took 100 tokens in, 60 of them cached, and 10 out. Where a wire
/// counts writes to the cache, they are 25.
pub fn end(wire: Provider, end: End) -> Vec<Value> {
    let pick = |reasons: [&'static str; 3]| reasons[end as usize];
    match wire {
        OpenAiResponses => {
            let status = pick(["completed", "incomplete", "incomplete"]);
            let reason = pick(["", "max_output_tokens", "content_filter"]);
            let details = (!reason.is_empty()).then(|| json!({"reason": reason}));
            vec![json!({"type": format!("response.{status}"), "response": {
                "status": status, "error": null, "incomplete_details": details, "output": [],
                "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60,
                    "cache_write_tokens": 25}, "output_tokens": 10}}})]
        }
        Anthropic => vec![
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 15,
                "cache_creation_input_tokens": 25, "cache_read_input_tokens": 60,
                "output_tokens": 1}}}),
            json!({"type": "ping"}),
            json!({"type": "message_delta", "usage": {"output_tokens": 10},
                "delta": {"stop_reason": pick(["end_turn", "max_tokens", "refusal"])}}),
            json!({"type": "message_stop"}),
        ],
        Gemini => vec![json!({
            "candidates": [{"finishReason": pick(["STOP", "MAX_TOKENS", "SAFETY"])}],
            "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60,
                "candidatesTokenCount": 6, "thoughtsTokenCount": 4}})],
        Ollama => vec![json!({"done": true, "done_reason": pick(["stop", "length", "stop"]),
            "prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 10})],
        _ => vec![
            chunk(json!({}), Some(pick(["stop", "length", "content_filter"]))),
            json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10,
                "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 25}}}),
        ],
    }
}

pub fn overloaded(wire: Provider) -> Vec<Value> {
    vec![match wire {
        OpenAiResponses => json!({"type": "response.failed",
            "response": {"error": {"code": "server_error", "message": "overloaded"}}}),
        Anthropic => {
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "overloaded"}})
        }
        Ollama => json!({"error": "overloaded"}),
        _ => json!({"error": {"code": 503, "message": "overloaded"}}),
    }]
}
