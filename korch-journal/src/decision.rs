//! What people say to pauses, and who said it.

use korch_core::{PauseId, Schema, Secrets};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;

/// What a person says to a [`Pause`](crate::Pause).
///
/// In JSON: `"approve"`, `"approve_always"`, `{"approve_with": {…}}`, `{"reject": "why"}`,
/// `{"answer": "text"}` or `"reuse"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Run the call, or pass the result on.
    Approve,
    /// Run the call, and this tool's other calls for the rest of the run or of its thread, as long
    /// as the tool stays as it was shown. Doubts, hooks and `deny` rules hold as ever, and one
    /// that was given before outside text was read does not hold after it.
    ApproveAlways,
    /// Run the call with these arguments instead. They are checked like the model's.
    ApproveWith(Value),
    /// No, for this reason, which may be empty.
    Reject(String),
    /// This text is the answer, or the result. A call that waits does not run.
    Answer(String),
    /// The [earlier result](crate::Pause::earlier_result) is the result, and the call does not run.
    /// It is recorded as that answer.
    Reuse,
}

impl Decision {
    /// The same, with the name of whoever made it. korch records the name, and does not check it.
    pub fn by(self, name: impl Into<String>) -> Signed {
        Signed { by: Some(name.into()), ..self.into() }
    }

    pub(crate) fn mask(&mut self, secrets: &Secrets) {
        match self {
            Self::Approve | Self::ApproveAlways | Self::Reuse => {}
            Self::ApproveWith(args) => secrets.mask_value(args),
            Self::Reject(text) | Self::Answer(text) => secrets.mask_string(text),
        }
    }
}

/// A [`Decision`], and who made it if that is known. Made with [`Decision::by`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Signed {
    /// The decision.
    pub decision: Decision,
    /// Who made it.
    pub by: Option<String>,
    /// Its sender's own id for the message that brought it, by which a copy of that is known.
    pub message_id: Option<String>,
}

impl From<Decision> for Signed {
    fn from(decision: Decision) -> Self {
        Self { decision, by: None, message_id: None }
    }
}

/// What a pause handler returns. It is made from a [`Decision`], from a [`Signed`] one, or from an
/// `Option` of a decision. `None` and the default leave the pause for later.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handled(pub Option<Signed>);

impl From<Signed> for Handled {
    fn from(signed: Signed) -> Self {
        Self(Some(signed))
    }
}

impl From<Decision> for Handled {
    fn from(decision: Decision) -> Self {
        Self(Some(decision.into()))
    }
}

impl From<Option<Decision>> for Handled {
    fn from(decision: Option<Decision>) -> Self {
        Self(decision.map(Into::into))
    }
}

/// A decision as the journal has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decided {
    /// The pause.
    pub pause: PauseId,
    /// The decision.
    pub decision: Decision,
    /// Who made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// See [`Signed::message_id`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// What it allows from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
}

impl Decided {
    /// A decision that has no name on it, and allows nothing more.
    pub fn new(pause: impl Into<PauseId>, decision: Decision) -> Self {
        Self { pause: pause.into(), decision, by: None, message_id: None, grant: None }
    }
}

/// A tool that a person has allowed to run unasked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// The tool.
    pub tool: String,
    /// Names its schema, its description and its provider, as they were shown.
    pub shown: Digest,
    /// Whether it was given after outside text had been read. If not, it does not hold after that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
}

impl Grant {
    /// What the field `shown` is for a tool of this schema and fingerprint.
    pub fn shown(schema: Option<&Schema>, fingerprint: Option<Digest>) -> Digest {
        Digest::of(&(schema, fingerprint))
    }
}

/// A decision as a [`Report`](crate::Report) lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReportedDecision {
    /// The pause.
    pub pause: PauseId,
    /// The tool that it was about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The decision.
    pub decision: Decision,
    /// Who made it, if they said.
    pub by: Option<String>,
    /// When, in milliseconds since 1970.
    pub at: u64,
}
