//! The korch runtime: agents, the steps that they take, and the schedule that runs them. It knows
//! nothing of MCP, providers or databases.
//!
//! Its modules are layers, and each uses only those before it: `graph`, [`search`], `definition`,
//! `provenance`, `steps`, `agents`, [`executor`], `swarm`.
//!
//! Programs depend on the `korch` crate, which re-exports all of this.

mod agents;
mod definition;
pub mod executor;
#[cfg(fuzzing)]
pub mod fuzzing;
mod graph;
mod in_flight;
mod memory;
mod provenance;
pub mod search;
mod steps;
mod swarm;

pub use agents::{Agent, FnAgent, WorkerAgent};
pub use definition::{
    AgentSpec, BuildError, CallView, Capability, Hook, HookResult, Limits, OnError, OutputView,
    Pattern, Permissions, Place, Prompt, RequestView, ResultView, Rule, Script, ScriptCall,
    ScriptEngine, ScriptResult, Unmatched, Verdict,
};
pub use memory::Memory;
pub use steps::{Branch, Cx, Input, NO_ANSWER, StandIn, Treatment};
pub use swarm::{
    Busy, ChangedCalls, Launch, PastCall, Preflight, Renewed, Run, RunHandle, Sending, StrandedRun,
    Supervisor, Swarm, SwarmAgent, SwarmBuilder, Thread, TurnHandle,
};
