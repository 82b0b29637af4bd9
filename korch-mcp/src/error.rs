use std::fmt;

use korch_core::{ErrorCode, Secrets, ToolError, visible};

/// What kind of thing went wrong with an MCP server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpErrorKind {
    /// The configuration, or the file that holds it, has a mistake.
    Config,
    /// The configuration says `enabled: false`.
    Disabled,
    /// The server's program does not exist.
    CommandNotFound,
    /// The request did not reach the server, so it can safely be sent on a new connection.
    NotSent,
    /// The connection ended before the answer came. The request may have taken effect.
    ConnectionLost,
    /// The server did not answer in time.
    Timeout,
    /// The server wants a login or other credentials.
    Unauthorized,
    /// The server answered with this HTTP status.
    Http(u16),
    /// The server answered with an error of its own.
    Failed,
    /// The server answered with an error, but cannot say whether the request took effect.
    InDoubt,
    /// The server's answer is not MCP.
    Protocol,
    /// The server's answer is past a limit of size or length.
    Limit,
    /// The server lacks a tool that the configuration names.
    MissingTool,
}

impl McpErrorKind {
    /// Whether a request that failed so may have taken effect, and has no known end.
    pub fn is_in_doubt(self) -> bool {
        match self {
            // Gateways give 408 and 499 too when the server behind them is slow.
            Self::Http(408 | 499) => true,
            Self::Http(301 | 307 | 308 | 400..500) => false,
            Self::Http(_)
            | Self::ConnectionLost
            | Self::Timeout
            | Self::InDoubt
            | Self::Protocol
            | Self::Limit => true,
            Self::Config
            | Self::Disabled
            | Self::CommandNotFound
            | Self::NotSent
            | Self::Unauthorized
            | Self::Failed
            | Self::MissingTool => false,
        }
    }
}

/// Why a server could not be configured, reached or used. It says what to fix, holds no known
/// secret, and is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpError {
    /// What kind of thing went wrong.
    pub kind: McpErrorKind,
    /// The name of the server that it is about.
    pub server: Option<String>,
    /// The cause, without the server's name.
    pub message: String,
}

impl McpError {
    /// An error for an [`McpSession`](crate::McpSession) or a session factory to return.
    pub fn new(kind: McpErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, server: None, message: format!("{message:#}") }
    }

    pub(crate) fn config(message: impl fmt::Display) -> Self {
        Self::new(McpErrorKind::Config, message)
    }

    pub(crate) fn of_server(mut self, name: &str) -> Self {
        self.server = Some(name.to_owned());
        self
    }

    pub(crate) fn with_kind(mut self, kind: McpErrorKind) -> Self {
        self.kind = kind;
        self
    }

    pub(crate) fn and(mut self, detail: Option<String>) -> Self {
        if let Some(detail) = detail {
            self.message = format!("{}; {detail}", self.message);
        }
        self
    }

    pub(crate) fn masked(mut self, secrets: &Secrets) -> Self {
        secrets.mask_string(&mut self.message);
        self
    }

    /// The failure of a call as a model reads it.
    pub(crate) fn into_tool_error(self) -> ToolError {
        let code = match self.kind {
            McpErrorKind::Failed => return ToolError::new(self.message),
            McpErrorKind::InDoubt => return ToolError::new(self.message).in_doubt(),
            McpErrorKind::NotSent => {
                return ToolError::new(format_args!("the call was not sent: {self}"));
            }
            kind if !kind.is_in_doubt() => {
                return ToolError::new(format_args!("the call was refused: {self}"));
            }
            McpErrorKind::Timeout => ErrorCode::ToolTimeout,
            McpErrorKind::Limit | McpErrorKind::Protocol => ErrorCode::ToolExecutionFailed,
            _ => ErrorCode::ToolConnectionLost,
        };
        ToolError::with_code(code, format_args!("the call may have taken effect: {self}"))
            .in_doubt()
    }
}

impl fmt::Display for McpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(server) = &self.server {
            write!(f, "MCP server `{}`: ", visible(server))?;
        }
        f.write_str(&visible(&self.message))
    }
}

impl std::error::Error for McpError {}
