#![doc = include_str!("../README.md")]

#[cfg(feature = "file")]
pub mod file;

#[cfg(doctest)]
mod manual;

mod origins;

#[cfg(any(feature = "mcp-server", feature = "serve"))]
pub mod serve;

#[cfg(feature = "a2a")]
pub use korch_a2a as a2a;
#[cfg(feature = "code")]
pub use korch_code::JavaScript;
pub use korch_core::{
    Arguments, CallContext, CallHost, Catalog, Citation, Connector, Content, ContentPart, Context,
    Delta, DeltaSink, DuplicateTool, EmbeddingGateway, Error, ErrorCode, FakeCall, FieldFilter,
    File, FileKind, Finish, Hints, HumanDuration, Image, InvalidDuration, Json, JsonError,
    LongPromptPrice, MASK, Match, Message, ModelError, ModelErrorKind, ModelGateway, ModelInfo,
    ModelRequest, Notice, PauseId, Price, Progress, ProviderToolUse, Question, Reasoning,
    Reconciled, Registry, Reply, ReplyPart, Response, RunId, RunValues, Schema, SchemaError,
    ScriptedGateway, Secret, Secrets, SeenRequest, StateChange, TextRole, ToolCall, ToolError,
    ToolList, ToolOutput, ToolProvider, ToolResult, ToolSpec, Toolset, Trust, UnsupportedFile,
    Usage, UsageSink, async_trait, mask_credentials, mask_settings, parse_json, places, visible,
};
#[cfg(feature = "evals")]
pub use korch_evals as evals;
pub use korch_journal as journal;
pub use korch_journal::store::{MemoryStore, Runs, Store};
pub use korch_journal::{
    ArgumentOrigin, Client, Decision, EarlierCall, Event, EventKind, Events, FoundIn, Handled,
    OutsideText, Pause, PauseKind, Provenance, Recording, Report, ReportedDecision, Signed, Status,
    StoredThread, Subscription, Turn,
};
#[cfg(feature = "knowledge")]
pub use korch_knowledge as knowledge;
#[cfg(feature = "mcp")]
pub use korch_mcp as mcp;
#[cfg(feature = "models")]
pub use korch_models as models;
#[cfg(feature = "postgres")]
pub use korch_postgres::PostgresStore;
#[cfg(feature = "skills")]
pub use korch_skills::Skills;
#[cfg(feature = "sqlite")]
pub use korch_sqlite::SqliteStore;
pub use korch_swarm::{
    Agent, AgentSpec, Branch, BuildError, Busy, CallView, Capability, ChangedCalls, Cx, FnAgent,
    Hook, HookResult, Input, Launch, Limits, Memory, NO_ANSWER, OnError, OutputView, PastCall,
    Permissions, Place, Preflight, Prompt, Renewed, RequestView, ResultView, Rule, Run, RunHandle,
    Script, ScriptCall, ScriptEngine, ScriptResult, Sending, StandIn, StrandedRun, Supervisor,
    Swarm, SwarmAgent, SwarmBuilder, Thread, Treatment, TurnHandle, Unmatched, Verdict,
    WorkerAgent, executor, search,
};
#[cfg(feature = "temporal")]
pub use korch_temporal as temporal;
#[cfg(feature = "workspace")]
pub use korch_workspace::{Workspace, WorkspaceBuilder};
pub use origins::{Origins, ValueOrigin};
pub use {schemars, serde_json};

/// Where runs are kept: the stores, the [`Store`] trait for one of your own, and [`Runs`].
pub mod store {
    #[cfg(feature = "store-suite")]
    pub use korch_journal::store::suite;
    pub use korch_journal::store::{
        Appended, Delivered, Durability, Handover, IndexChange, IndexKey, Lease, MAX_NOTES,
        MemoryStore, Note, NoteQuery, NoteStore, Refusal, RunQuery, RunSummary, Runs, SharedStore,
        Store, Topic, Watch, Watchers, check_room,
    };
    #[cfg(feature = "postgres")]
    pub use korch_postgres::PostgresStore;
    #[cfg(feature = "sqlite")]
    pub use korch_sqlite::SqliteStore;
}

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
        Agent, AgentSpec, Busy, CallContext, Connector, Cx, Decision, ErrorCode, Event, EventKind,
        FakeCall, FnAgent, Input, Json, Limits, Memory, MemoryStore, OnError, Pause, PauseKind,
        Reconciled, Recording, Rule, Run, Runs, ScriptedGateway, Status, Swarm, SwarmAgent,
        SwarmBuilder, Thread, ToolError, ToolOutput, Verdict, WorkerAgent, async_trait,
    };
}
