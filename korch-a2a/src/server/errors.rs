//! korch's refusals as A2A's errors.

use a2a::{A2AError, error_code};
use axum::http::StatusCode;
use korch_core::{Error, ErrorCode};
use korch_serve::Refusal;

/// An A2A error that `?` can make of korch's.
#[derive(Debug)]
pub(super) struct Fault(pub A2AError);

impl From<A2AError> for Fault {
    fn from(error: A2AError) -> Self {
        Self(error)
    }
}

impl From<Fault> for A2AError {
    fn from(Fault(error): Fault) -> Self {
        error
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Refusal::from(error).into()
    }
}

impl From<Refusal> for Fault {
    fn from(Refusal { status, code, message, .. }: Refusal) -> Self {
        let code = match (code, status) {
            // A task that is another's is answered just as one that does not exist.
            (Some(ErrorCode::RunNotFound), _) => return Self::no_such_task(),
            (Some(ErrorCode::RunExists), _) => {
                return Self::invalid("this context has another message with this `messageId`");
            }
            (_, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) => error_code::INVALID_PARAMS,
            (_, StatusCode::FORBIDDEN | StatusCode::CONFLICT | StatusCode::GONE) => {
                error_code::UNSUPPORTED_OPERATION
            }
            _ => error_code::INTERNAL_ERROR,
        };
        Self(A2AError::new(code, message))
    }
}

impl Fault {
    pub fn no_such_task() -> Self {
        Self(A2AError::new(error_code::TASK_NOT_FOUND, "there is no such task"))
    }

    pub fn invalid(why: impl Into<String>) -> Self {
        Self(A2AError::invalid_params(why))
    }

    pub fn unsupported(why: impl Into<String>) -> Self {
        Self(A2AError::unsupported_operation(why))
    }

    pub fn unsupported_content(why: impl ToString) -> Self {
        Self(A2AError::new(error_code::CONTENT_TYPE_NOT_SUPPORTED, why.to_string()))
    }
}
