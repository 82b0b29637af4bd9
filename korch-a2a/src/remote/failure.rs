//! Why a request failed, and what follows from that.

use std::fmt;

use a2a::error_code as code;
use reqwest::StatusCode;

#[derive(Debug)]
pub(super) enum Failure {
    /// No connection was made, so nothing was sent.
    Unreachable(String),
    /// The connection broke, or fell silent.
    Lost(String),
    /// An HTTP error that is not one of A2A's.
    Http(StatusCode, String),
    /// One of A2A's errors, with its code.
    Agent(i32, String),
    /// The answer is not A2A, or breaks a limit.
    Unusable(String),
}

impl Failure {
    pub fn unreadable(why: impl fmt::Display) -> Self {
        Self::Unusable(format!("its answer is not A2A 1.0: {why}"))
    }

    /// Whether the agent is known not to have acted on the request.
    pub fn had_no_effect(&self) -> bool {
        match self {
            Self::Unreachable(_) => true,
            Self::Http(status, _) => {
                status.is_client_error() || matches!(status.as_u16(), 307 | 308)
            }
            Self::Agent(code, _) => matches!(
                *code,
                code::PARSE_ERROR
                    | code::INVALID_REQUEST
                    | code::METHOD_NOT_FOUND
                    | code::INVALID_PARAMS
                    | code::UNSUPPORTED_OPERATION
                    | code::CONTENT_TYPE_NOT_SUPPORTED
                    | code::EXTENSION_SUPPORT_REQUIRED
                    | code::VERSION_NOT_SUPPORTED
            ),
            Self::Lost(_) | Self::Unusable(_) => false,
        }
    }

    /// Whether a later try may go better.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Lost(_) => true,
            Self::Http(status, _) => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 429)
            }
            Self::Agent(code, _) => *code == code::INTERNAL_ERROR,
            Self::Unusable(_) => false,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => write!(f, "it cannot be reached: {why}"),
            Self::Lost(why) => write!(f, "the connection to it was lost: {why}"),
            Self::Http(status, said) => {
                write!(f, "it answered HTTP {status}")?;
                if matches!(status.as_u16(), 401 | 403) {
                    write!(f, " (check the credentials in its `headers`)")?;
                }
                if said.is_empty() { Ok(()) } else { write!(f, ": {said}") }
            }
            Self::Agent(code::TASK_NOT_FOUND, _) => write!(f, "it does not know the task"),
            Self::Agent(code::VERSION_NOT_SUPPORTED, said) => {
                write!(f, "it does not speak A2A 1.0: {said}")
            }
            Self::Agent(code, said) => write!(f, "it answered with error {code}: {said}"),
            Self::Unusable(why) => f.write_str(why),
        }
    }
}
