//! Whose request it is, or why it is refused.

use std::collections::BTreeMap;
use std::fmt;

use axum::http::StatusCode;
use korch_core::{Error, ErrorCode};
use korch_journal::{Pause, PauseKind};
use serde::Serialize;
use serde_json::Value;

/// The user behind a request. Each has threads of their own.
#[derive(Clone, Debug)]
#[must_use]
pub struct Visitor {
    pub(crate) user: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) context: Option<Result<Value, Error>>,
    may_approve: bool,
    may_answer_tools: bool,
}

impl Visitor {
    /// The user of this id, which is the label `user` of their runs. Where two tenants can have the
    /// same id, make the tenant's part of it. They can answer an agent's questions, and approve nothing.
    pub fn new(user: impl Into<String>) -> Self {
        let user = user.into();
        Self {
            labels: [("user".into(), user.clone())].into(),
            user,
            context: None,
            may_approve: false,
            may_answer_tools: false,
        }
    }

    /// Gives their turns a [label](korch_swarm::Thread::label).
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Gives their turns a [context](korch_swarm::Thread::context).
    pub fn context(self, context: impl Serialize) -> Self {
        Self { context: Some(serde_json::to_value(context).map_err(Error::from)), ..self }
    }

    /// Lets them decide the approvals, reviews and doubts of their own threads.
    pub fn may_approve(self, may_approve: bool) -> Self {
        Self { may_approve, ..self }
    }

    /// Their id.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The labels of their runs.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// The context of their runs.
    ///
    /// # Errors
    /// If what [`context`](Self::context) was given is not JSON.
    pub fn run_context(&self) -> Result<Option<&Value>, Error> {
        self.context.as_ref().map(|context| context.as_ref().map_err(Error::clone)).transpose()
    }

    /// Lets them answer what a running tool asks, as one who [may approve](Self::may_approve) can.
    /// An MCP server or a remote agent may ask for its own approval in that way.
    pub fn may_answer_tools(self, may_answer_tools: bool) -> Self {
        Self { may_answer_tools, ..self }
    }

    /// Whether they may decide this pause of one of their own runs.
    pub fn may_decide(&self, pause: &Pause) -> bool {
        let may_answer =
            pause.kind == PauseKind::Question && (!pause.live || self.may_answer_tools);
        may_answer || (pause.needs_person() && self.may_approve)
    }
}

/// Why a request gets no further. Each protocol words it in its own way.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Refusal {
    /// The HTTP status.
    pub status: StatusCode,
    /// The kind, if korch has refused.
    pub code: Option<ErrorCode>,
    /// What the client is told.
    pub message: String,
}

impl Refusal {
    /// A refusal of the program's own.
    pub fn new(status: StatusCode, message: impl fmt::Display) -> Self {
        Self { status, code: None, message: message.to_string() }
    }

    /// The request does not say who makes it.
    pub fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "the request has no valid credentials")
    }
}

/// What has failed within the server is logged, and not told to the client.
impl From<Error> for Refusal {
    fn from(Error { code, mut message, .. }: Error) -> Self {
        let status =
            StatusCode::from_u16(code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if status.is_server_error() {
            tracing::error!(%code, message, "a request has failed");
            message = "the server has failed; its log says why".into();
        }
        Self { status, code: Some(code), message }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
