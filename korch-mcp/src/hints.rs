//! What a tool's hints mean on each side of MCP, where silence means the worst.

use korch_core::Hints;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Corrections to what a server says of a tool. What is left out stays as the server has it.
///
/// ```
/// use korch_mcp::{McpServerConfig, ToolHints};
///
/// let db = McpServerConfig::stdio("db", "mcp-server-sqlite")
///     .hints("*", ToolHints::new().open_world(false))
///     .hints("read_query", ToolHints::new().read_only(true));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ToolHints {
    /// Whether it changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    read_only: Option<bool>,
    /// Whether it may destroy something, so that a call asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    destructive: Option<bool>,
    /// Whether a second call does no more than the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotent: Option<bool>,
    /// Whether it reaches things that others control, such as the web or a mailbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    open_world: Option<bool>,
}

impl ToolHints {
    /// No corrections.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether the tool changes nothing.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only: Some(read_only), ..self }
    }

    /// Says whether the tool may destroy something. One that may is not read-only.
    pub fn destructive(self, destructive: bool) -> Self {
        Self { destructive: Some(destructive), ..self }
    }

    /// Says whether a second call does no more than the first.
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { idempotent: Some(idempotent), ..self }
    }

    /// Says whether the tool reaches things that others control.
    pub fn open_world(self, open_world: bool) -> Self {
        Self { open_world: Some(open_world), ..self }
    }

    pub(crate) fn is_contradictory(self) -> bool {
        self.read_only == Some(true) && self.destructive == Some(true)
    }

    pub(crate) fn correct(self, hints: &mut Hints) {
        let implied = (self.destructive == Some(true)).then_some(false);
        hints.read_only = self.read_only.or(implied).or(hints.read_only);
        hints.destructive = self.destructive.or(hints.destructive);
        hints.idempotent = self.idempotent.or(hints.idempotent);
        hints.open_world = self.open_world.or(hints.open_world);
    }
}

/// Fills in the specification's defaults for what a server leaves unsaid.
///
/// `destructive` stays unset: a tool that is known to write counts as destructive unless it says
/// otherwise, and people can still be told that it did not say.
pub(crate) fn apply_defaults(hints: &mut Hints) {
    hints.read_only.get_or_insert(false);
    hints.open_world.get_or_insert(true);
}

/// A connector's hints as a server has to state them, so that they mean the same to a client.
pub(crate) fn published(own: Hints) -> Hints {
    let mut hints = own;
    hints.read_only = Some(own.is_read_only());
    hints.destructive = Some(own.is_destructive());
    hints.open_world.get_or_insert(false);
    hints
}
