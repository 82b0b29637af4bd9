//! The vocabulary of korch: messages, [`Connector`]s and their [`Registry`], [`ModelGateway`]s,
//! error codes and secrets. Nothing here touches the network or the disk.
//!
//! Programs depend on the `korch` crate, which re-exports all of this.

mod arguments;
mod call_context;
mod code;
mod connector;
mod context;
mod diff;
mod duration;
mod embedding;
mod error;
mod fake_call;
mod filter;
mod gateway;
mod ids;
mod json;
mod message;
mod output;
mod pacer;
pub mod places;
mod price;
mod registry;
mod schema;
mod scripted;
mod secrets;
mod state;
mod text;
mod tool_list;

pub use arguments::Arguments;
pub use async_trait::async_trait;
pub use call_context::{
    CallContext, CallHost, Notice, Progress, Question, Response, RunValues, StateChange,
};
pub use code::ErrorCode;
pub use connector::{Connector, Hints, Reconciled, ToolProvider, ToolSpec};
pub use context::Context;
pub use diff::unified_diff;
pub use duration::{HumanDuration, InvalidDuration};
pub use embedding::{EmbeddingGateway, TextRole};
pub use error::Error;
pub use fake_call::FakeCall;
pub use filter::{FieldFilter, Match, json_equal};
pub use gateway::{
    Delta, DeltaSink, Lineage, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest,
    UsageSink,
};
pub use ids::{PauseId, RunId};
pub use json::{JsonError, parse_json, with_integers};
pub use message::{
    Citation, Content, ContentPart, File, FileKind, Finish, Image, Message, ProviderToolUse,
    Reasoning, Reply, ReplyPart, ToolCall, ToolResult, Trust, UnsupportedFile, Usage,
};
pub use output::{Json, ToolError, ToolOutput};
pub use pacer::Pacer;
pub use price::{LongPromptPrice, Price};
pub use registry::{Catalog, DuplicateTool, Registry, Toolset};
pub use schema::{Schema, SchemaError, check_depth};
pub use scripted::{ScriptedGateway, SeenRequest};
pub use secrets::{MASK, Secret, Secrets, mask_credentials, mask_settings};
pub use state::read_state;
pub use text::{panic_message, visible};
pub use tool_list::ToolList;
