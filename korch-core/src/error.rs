use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::code::ErrorCode;
use crate::output::ToolError;

/// Why a run, or a request about one, failed. Match on its [`code`](Self::code).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure.
    pub code: ErrorCode,
    /// What happened, and what to do about it.
    pub message: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_outage: bool,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error with this code.
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: format!("{message:#}"), is_outage: false, source: None }
    }

    /// A `MODEL_FAILED` in which no reply came at all.
    pub fn outage(message: impl fmt::Display) -> Self {
        Self { is_outage: true, ..Self::new(ErrorCode::ModelFailed, message) }
    }

    /// Whether a model or the store did not answer, so that the failure says nothing of the swarm.
    pub fn is_outage(&self) -> bool {
        self.is_outage || self.code == ErrorCode::StoreFailed
    }

    /// A failure of an agent's own code: `AGENT_FAILED`.
    pub fn agent(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::AgentFailed, message)
    }

    /// A mistake in a swarm, a recording or a request: `INVALID`.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    /// Keeps the error that led to this one, for a program that wants to downcast it. Only the
    /// message is stored, so that has to tell the whole story.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }

    /// Refuses what is larger than a limit of whole KiB or MiB.
    ///
    /// # Errors
    /// `INVALID`, naming `what` and the limit.
    pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), Self> {
        if bytes > limit {
            let (size, unit) =
                if limit < 1 << 20 { (limit >> 10, "KiB") } else { (limit >> 20, "MiB") };
            return Err(Self::invalid(format!("{what} is over the limit of {size} {unit}")));
        }
        Ok(())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// An error equals its stored copy, which has no source.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code && self.message == other.message
    }
}

impl Eq for Error {}

impl From<ToolError> for Error {
    fn from(error: ToolError) -> Self {
        Self::agent(error.message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::agent(&error).with_source(error)
    }
}
