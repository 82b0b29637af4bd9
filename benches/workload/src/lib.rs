//! The work that korch and its Rust peers are timed on. A program takes a [`Job`] as JSON in its
//! first argument, does it through its framework, and prints one line of JSON.

mod chat;
mod script;
mod timing;

use std::path::PathBuf;
use std::sync::LazyLock;

pub use chat::{
    CHAT_INSTRUCTIONS, DELTAS, chat_deltas, chat_message, chat_model, chat_reply, measure_chats,
};
pub use script::{
    ANSWER, API_KEY, Call, DESCRIPTION, INSTRUCTIONS, TOOLS, calls_left, model, next_call, tool,
    tool_name, tool_schema,
};
use serde::Deserialize;
pub use timing::{cpu_seconds, measure_agents, measure_echoes, memory_kib};

/// One measurement.
#[derive(Debug, Deserialize)]
pub struct Job {
    /// Which kind of work it is, such as `turns` or `mcp`.
    pub kind: String,
    /// How many runs or callers work at once.
    pub agents: usize,
    /// How many calls each makes, or how many turns of each chat are timed.
    pub calls: usize,
    /// The size of a tool's result.
    pub result_bytes: usize,
    /// How long the model takes.
    pub latency_ms: u64,
    /// The work is repeated for at least this long.
    pub seconds: f64,
    /// Whether one short run goes before the timed ones.
    pub warm_up: bool,
    /// For a durable run: `FULL` to outlast a power cut, `NORMAL` to outlast the process.
    pub synchronous: Option<String>,
    /// The SQLite file of a durable run.
    pub db: PathBuf,
    /// The address of an empty PostgreSQL database, where that takes the place of the file.
    pub postgres: Option<String>,
    /// How many turns each chat has before the timed ones.
    #[serde(default)]
    pub untimed_turns: usize,
    /// Whether a run is awaited where it is started. Spawning it would time two threads' wake-ups too.
    #[serde(default)]
    pub in_place: bool,
    /// The program that serves the MCP tool `echo`.
    pub echo_server: String,
    /// The Chat Completions endpoint that stands in for [`model`].
    pub base_url: Option<String>,
}

/// This process's job. Without one, the process ends with a message.
pub static JOB: LazyLock<Job> = LazyLock::new(|| {
    serde_json::from_str(&std::env::args().nth(1).unwrap_or_default()).unwrap_or_else(|error| {
        eprintln!("the first argument must be a job as JSON, as benches/run gives it: {error}");
        std::process::exit(2)
    })
});
