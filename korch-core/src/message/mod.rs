//! The messages of a conversation.
//!
//! A message keeps its text in one `String`, and its calls or files in one list, so that code can
//! read and rewrite them plainly. Their order is kept beside them, and only where it is not the
//! usual one. `parts` puts the two together.

mod call;
mod content;
mod file;
mod interned;
mod order;
mod parts;
mod reply;
mod usage;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::call::{ToolCall, ToolResult, Trust};
pub use self::content::{Content, ContentPart};
pub use self::file::{File, FileKind, Image, UnsupportedFile};
pub use self::parts::{Citation, ProviderToolUse, ReplyPart};
pub use self::reply::{Finish, Reasoning, Reply};
pub use self::usage::Usage;
use crate::secrets::Secrets;

/// One message of a conversation. A clone shares the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What the agent was told.
    User(Arc<Content>),
    /// What the model said.
    Assistant(Arc<Reply>),
    /// The result of one call of the reply before it. Results follow in the order of the calls.
    Tool(Arc<ToolResult>),
}

impl Message {
    /// A message to the model.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::User(Arc::new(content.into()))
    }

    /// The message's files. A reply has none.
    pub fn files(&self) -> &[File] {
        match self {
            Self::User(content) => &content.files,
            Self::Tool(result) => &result.content.files,
            Self::Assistant(_) => &[],
        }
    }

    /// The message's text, without its files, calls or reasoning.
    pub fn text(&self) -> &str {
        match self {
            Self::User(content) => &content.text,
            Self::Assistant(reply) => &reply.text,
            Self::Tool(result) => &result.content.text,
        }
    }

    /// Masks everything in it that can be read.
    pub fn mask(&mut self, secrets: &Secrets) {
        match self {
            Self::User(content) => Arc::make_mut(content).mask(secrets),
            Self::Assistant(reply) => Arc::make_mut(reply).mask(secrets),
            Self::Tool(result) => Arc::make_mut(result).content.mask(secrets),
        }
    }
}
