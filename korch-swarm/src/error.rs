use korch_core::{ErrorCode, ToolError};
use serde::{Deserialize, Serialize};

/// Why a run, or a request about one, failed. Match on its [`code`](Self::code).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure.
    pub code: ErrorCode,
    /// What happened, and what to do about it.
    pub message: String,
}

impl Error {
    /// An error with this code.
    pub fn new(code: ErrorCode, message: impl std::fmt::Display) -> Self {
        Self { code, message: format!("{message:#}") }
    }

    /// A failure of an agent's own code: `AGENT_FAILED`.
    pub fn agent(message: impl std::fmt::Display) -> Self {
        Self::new(ErrorCode::AgentFailed, message)
    }

    pub(crate) fn invalid(message: impl std::fmt::Display) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    /// Refuses what is larger than a limit of whole MiB.
    pub(crate) fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), Self> {
        if bytes > limit {
            return Err(Self::invalid(format!("{what} is over the limit of {} MiB", limit >> 20)));
        }
        Ok(())
    }
}

impl From<ToolError> for Error {
    fn from(error: ToolError) -> Self {
        Self::agent(error.message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::agent(error)
    }
}
