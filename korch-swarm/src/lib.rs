//! The korch runtime: agents, the schedule that runs them, the journal that makes a run durable,
//! and the pauses and hooks that put people in the loop. It knows nothing of MCP or providers.
//!
//! Programs depend on the `korch` crate, which re-exports all of this.

mod agent;
mod build;
mod cx;
mod error;
mod event;
mod hook;
pub mod journal;
mod limits;
mod pause;
mod permissions;
// This and `schedule` serve `korch-temporal`, and are no part of the API.
#[doc(hidden)]
pub mod remote;
mod runtime;
#[doc(hidden)]
pub mod schedule;
pub mod store;
mod swarm;

pub use agent::{Agent, AgentSpec, FnAgent, Input, OnError, SwarmAgent, WorkerAgent};
pub use build::{BuildError, Place, SwarmBuilder, Unmatched};
pub use cx::Cx;
pub use error::Error;
pub use event::{Event, EventKind, Events};
pub use hook::{CallView, Hook, HookResult, OutputView, Prompt, RequestView, ResultView, Verdict};
pub use journal::{Recording, Report, Status};
pub use limits::Limits;
pub use pause::{Decision, Pause, PauseKind};
pub use permissions::{Permissions, Rule};
pub use runtime::{Launch, Run, RunHandle};
#[cfg(feature = "postgres")]
pub use store::PostgresStore;
#[cfg(feature = "sqlite")]
pub use store::SqliteStore;
pub use store::{MemoryStore, Runs, Store};
pub use swarm::Swarm;
