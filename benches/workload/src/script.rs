//! A model that counts down, and the tool that it calls on the way.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::JOB;

/// How many tools the agent has.
pub const TOOLS: usize = 10;
/// The agent's instructions.
pub const INSTRUCTIONS: &str = "Call tools until none are left, then answer.";
/// The description of every tool.
pub const DESCRIPTION: &str = "Look up a record.";
/// The model's last reply.
pub const ANSWER: &str = "done";
/// A made-up key of a real one's length.
pub const API_KEY: &str = "sk-bench-7Qm2Vx9LdT4hZr8KcW1nYb6GfJ3sPe5UaH0oXi";

static MODEL_CALLS: AtomicUsize = AtomicUsize::new(0);
static TOOL_CALLS: AtomicUsize = AtomicUsize::new(0);
static MESSAGES_SEEN: AtomicUsize = AtomicUsize::new(0);

/// A call that the model asks for.
#[derive(Debug)]
pub struct Call {
    /// Its id.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments.
    pub args: Value,
}

#[derive(Deserialize)]
struct Args {
    left: usize,
    query: String,
    limit: usize,
}

/// The name of a tool.
pub fn tool_name(index: usize) -> String {
    format!("tool_{}", index % TOOLS)
}

/// The schema of every tool. It is made once, since some frameworks ask for it at each turn.
pub fn tool_schema() -> Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        json!({
            "type": "object",
            "properties": {
                "left": {"type": "integer"},
                "query": {"type": "string"},
                "limit": {"type": "integer"},
            },
            "required": ["left", "query", "limit"],
        })
    });
    SCHEMA.clone()
}

/// The body of every tool: the count of calls left, padded to the result size.
/// Arguments that are not the script's give a result that stops the model.
pub fn tool(args: Value) -> String {
    match serde_json::from_value(args) {
        Ok(Args { left, query, limit: 5 }) if query == "lisbon" => {
            TOOL_CALLS.fetch_add(1, Relaxed);
            let head = format!("{left} ");
            let padding = "x".repeat(JOB.result_bytes.saturating_sub(head.len()));
            head + &padding
        }
        _ => "these are not the scripted arguments".into(),
    }
}

/// The count that a prompt or a result starts with.
pub fn calls_left(text: &str) -> Option<usize> {
    text.split(' ').next()?.parse().ok()
}

/// The model's reply when so many calls are left. `None` is the answer.
pub fn next_call(calls_left: usize) -> Option<Call> {
    let left = calls_left.checked_sub(1)?;
    let args = json!({"left": left, "query": "lisbon", "limit": 5});
    Some(Call { id: format!("call_{left}"), name: tool_name(left), args })
}

/// One turn of the model, decided by the last message alone. `None` is the answer.
pub async fn model(last: &str, messages: usize, tools: usize) -> Result<Option<Call>> {
    ensure!(tools == TOOLS, "{tools} tools were offered");
    MODEL_CALLS.fetch_add(1, Relaxed);
    MESSAGES_SEEN.fetch_add(messages, Relaxed);
    if JOB.latency_ms > 0 {
        tokio::time::sleep(Duration::from_millis(JOB.latency_ms)).await;
    }
    Ok(next_call(calls_left(last).with_context(|| format!("no count in {last:.80?}"))?))
}

/// Checks that exactly this much work was done since the last check.
pub(crate) fn check_counts(agents: usize, calls: usize) -> Result<()> {
    ensure!(TOOL_CALLS.swap(0, Relaxed) == agents * calls, "wrong number of tool calls");
    // An endpoint checks each request itself.
    if JOB.base_url.is_none() {
        let turns = calls + 1;
        ensure!(MODEL_CALLS.swap(0, Relaxed) == agents * turns, "wrong number of model calls");
        ensure!(MESSAGES_SEEN.swap(0, Relaxed) >= agents * turns * turns, "history was cut");
    }
    Ok(())
}
