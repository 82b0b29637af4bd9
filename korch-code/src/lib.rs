//! JavaScript for agents, on QuickJS. Programs have it as `korch::JavaScript`, with the feature `code`.

mod declarations;
mod machine;
mod thread;

use std::time::Duration;

use korch_core::ToolSpec;
use korch_swarm::{Script, ScriptEngine};

/// The engine for [`WorkerAgent::code`](korch_swarm::WorkerAgent::code). A script has its tools, and
/// no other way out.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct JavaScript {
    max_memory: usize,
    max_time: Duration,
    max_calls: u32,
}

impl Default for JavaScript {
    fn default() -> Self {
        Self { max_memory: 64 << 20, max_time: Duration::from_secs(10), max_calls: 10_000 }
    }
}

impl JavaScript {
    /// With the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many bytes a script may hold, and give to its calls; 64 MiB by default, and 1 MiB at least.
    pub fn max_memory(self, bytes: usize) -> Self {
        Self { max_memory: bytes.max(1 << 20), ..self }
    }

    /// Sets for how long a script may compute, not counting its calls; 10 seconds by default.
    pub fn max_time(self, time: Duration) -> Self {
        Self { max_time: time, ..self }
    }

    /// Sets how many calls a script may make; 10,000 by default.
    pub fn max_calls(self, calls: u32) -> Self {
        Self { max_calls: calls, ..self }
    }
}

impl ScriptEngine for JavaScript {
    fn description(&self) -> String {
        "Run JavaScript that calls your tools. `code` is the body of an async function. \
         `await tools.NAME(args)` gives a tool's structured result, or else its whole text, and throws if the call fails. \
         Use Promise.all for calls that may overlap. You read only what the code returns and what it gives to console.log, \
         so filter and sum up there. It has no imports, timers or browser API such as fetch, URL or btoa, and keeps no variable for the next script. \
         Integers past 2^53 are BigInts."
            .into()
    }

    fn declare(&self, tools: &[&ToolSpec]) -> String {
        declarations::declare(tools)
    }

    fn load(&self, code: &str, seed: u32, now: u64) -> Box<dyn Script> {
        Box::new(thread::Threaded::new(machine::Source {
            limits: *self,
            code: code.into(),
            seed,
            now,
        }))
    }
}
