//! The `korch` binary, from outside.
#![expect(clippy::unwrap_used, reason = "the helpers of tests may panic as tests do")]

mod a2a;
mod bench;
mod changes;
mod code;
mod console;
mod decisions;
#[cfg(unix)]
mod doubts;
mod evals;
mod files;
#[cfg(unix)]
mod kills;
mod mcp;
mod memory;
mod model;
mod notify;
mod outside;
mod pauses;
mod remote_a2a;
mod runs;
#[cfg(unix)]
mod serve_http;
#[cfg(all(unix, feature = "temporal"))]
mod temporal;
#[cfg(unix)]
mod terminal;
mod threads;
mod waits;
mod workspace;
