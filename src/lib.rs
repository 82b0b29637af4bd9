#![doc = include_str!("../README.md")]

#[cfg(feature = "file")]
pub mod file;

#[cfg(doctest)]
mod manual;

pub use korch_core::*;
#[cfg(feature = "mcp")]
pub use korch_mcp as mcp;
#[cfg(feature = "models")]
pub use korch_models as models;
pub use korch_swarm::*;
#[cfg(feature = "temporal")]
pub use korch_temporal as temporal;
pub use {schemars, serde_json};

#[cfg(feature = "mcp-server")]
pub mod serve;

/// What most programs need: `use korch::prelude::*;`
///
/// The derives need `serde` and `schemars` among the program's own dependencies.
pub mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    #[cfg(feature = "postgres")]
    pub use crate::PostgresStore;
    #[cfg(feature = "sqlite")]
    pub use crate::SqliteStore;
    #[cfg(feature = "mcp")]
    pub use crate::mcp::{FakeSession, McpClient, McpServerConfig};
    pub use crate::{
        Agent, AgentSpec, CallContext, Connector, Cx, Decision, ErrorCode, Event, EventKind,
        FnAgent, Input, Json, Limits, MemoryStore, OnError, Pause, PauseKind, Recording, Rule, Run,
        Runs, ScriptedGateway, Status, Swarm, SwarmAgent, SwarmBuilder, ToolError, ToolOutput,
        Verdict, WorkerAgent, async_trait,
    };
}
