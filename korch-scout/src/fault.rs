//! What can go wrong, in words for the caller.

use std::fmt;

use korch_core::{ErrorCode, ToolError};
use korch_mcp::server::ErrorData;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The request is wrong or not allowed, and nothing was done.
    Refused,
    NotFound,
    /// The host does not answer.
    Offline,
    /// The connection broke, so a new one may do better.
    Lost,
    TimedOut,
    Failed,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) kind: Kind,
    pub(crate) message: String,
}

impl Kind {
    pub(crate) fn because(self, message: impl fmt::Display) -> Fault {
        Fault { kind: self, message: message.to_string() }
    }
}

pub(crate) fn refuse<T>(message: impl fmt::Display) -> Result<T> {
    Err(Kind::Refused.because(message))
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<tokio::task::JoinError> for Fault {
    fn from(error: tokio::task::JoinError) -> Self {
        Kind::Failed.because(error)
    }
}

impl From<Fault> for ToolError {
    fn from(fault: Fault) -> Self {
        let code = match fault.kind {
            Kind::Refused => ErrorCode::ToolInvalidArguments,
            Kind::TimedOut => ErrorCode::ToolTimeout,
            _ => ErrorCode::ToolExecutionFailed,
        };
        Self::with_code(code, fault.message)
    }
}

impl From<Fault> for ErrorData {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            Kind::Refused => Self::invalid_params(fault.message, None),
            Kind::NotFound => Self::resource_not_found(fault.message, None),
            _ => Self::internal_error(fault.message, None),
        }
    }
}
