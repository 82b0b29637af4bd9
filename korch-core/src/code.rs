use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// The stable name of a failure, as models, reports and programs see it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum ErrorCode {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl ErrorCode {
            /// The code as it is written, such as `TOOL_NOT_FOUND`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    /// No such tool is registered.
    ToolNotFound = "TOOL_NOT_FOUND",
    /// The tool is registered, but denied or not mounted on this agent.
    ToolAccessDenied = "TOOL_ACCESS_DENIED",
    /// The arguments are not a JSON object, break the schema, or were cut off.
    ToolInvalidArguments = "TOOL_INVALID_ARGUMENTS",
    /// A person or a hook said no to a call or its result.
    ToolRejected = "TOOL_REJECTED",
    /// The tool returned an error, or panicked.
    ToolExecutionFailed = "TOOL_EXECUTION_FAILED",
    /// The call ran out of time, and may have taken effect.
    ToolTimeout = "TOOL_TIMEOUT",
    /// The tool's server went away during the call, which may have taken effect.
    ToolConnectionLost = "TOOL_CONNECTION_LOST",
    /// The model could not be reached, or gave no usable answer.
    ModelFailed = "MODEL_FAILED",
    /// A limit on steps, visits or nesting was reached.
    LimitReached = "LIMIT_REACHED",
    /// The run's tokens or dollars are spent.
    BudgetExceeded = "BUDGET_EXCEEDED",
    /// An agent's own code failed, or its input or output was unusable.
    AgentFailed = "AGENT_FAILED",
    /// A person or a hook said no to a model request, a question, a step or an output.
    Rejected = "REJECTED",
    /// The swarm no longer does what the recording shows.
    ReplayDiverged = "REPLAY_DIVERGED",
    /// A resumed agent took other steps than the ones that it had recorded.
    ResumeDiverged = "RESUME_DIVERGED",
    /// The store could not be read or written.
    StoreFailed = "STORE_FAILED",
    /// The engine that was to carry out the run could not be reached, or gave the run up.
    EngineFailed = "ENGINE_FAILED",
    /// Another process is driving the run.
    RunBusy = "RUN_BUSY",
    /// The run id is in use.
    RunExists = "RUN_EXISTS",
    /// The store has no such run.
    RunNotFound = "RUN_NOT_FOUND",
    /// The run was cancelled, for good.
    RunCancelled = "RUN_CANCELLED",
    /// The run has no such pause.
    PauseNotFound = "PAUSE_NOT_FOUND",
    /// The pause has had its one decision.
    AlreadyDecided = "ALREADY_DECIDED",
    /// The time to decide the pause is up.
    PauseExpired = "PAUSE_EXPIRED",
    /// The swarm, recording or request has a mistake, which the message names.
    Invalid = "INVALID",
}

impl ErrorCode {
    /// The status for an HTTP service to answer with when a request fails with this code.
    pub fn http_status(self) -> u16 {
        match self {
            Self::Invalid | Self::ToolInvalidArguments => 400,
            Self::ToolAccessDenied => 403,
            Self::RunNotFound | Self::PauseNotFound => 404,
            Self::RunBusy | Self::RunExists | Self::RunCancelled | Self::AlreadyDecided => 409,
            Self::PauseExpired => 410,
            Self::LimitReached => 429,
            _ => 500,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
