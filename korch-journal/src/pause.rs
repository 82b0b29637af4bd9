use std::fmt;

use korch_core::{
    Error, ErrorCode, FieldFilter, Match, PauseId, RunId, Schema, Secrets, ToolSpec, check_depth,
    parse_json,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::digest::Digest;
use crate::path::{Path, StepKey};

const MAX_DECISION_BYTES: usize = 16 << 20;

/// Something that waits for a person. It is data: it can be decided now, or next week by another
/// process. It takes exactly one [`Decision`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// Names the pause, across resumes.
    pub id: PauseId,
    /// What is asked.
    pub kind: PauseKind,
    /// The agent that waits.
    pub agent: String,
    /// The tool or step in question. A hook's pause on a request or an output has none.
    #[serde(default)]
    pub tool: Option<String>,
    /// The arguments that the call has, and that an approval is bound to.
    #[serde(default)]
    pub args: Option<Value>,
    /// For a review: the text that the model would read, or the agent's output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// For a question: what is asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Why a hook paused, or why korch asks although no rule says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How to let such calls run unasked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// The earlier calls that this one may repeat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<EarlierCall>,
    /// The arguments that rules deny, so that any process can refuse an edit to them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<FieldFilter>,
    /// Names the tool's description and its provider. An approval holds only while these and the
    /// schema are as they were shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
    /// What other arguments must fit, or else what an answer must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Schema>,
    /// Whether a call that is still running asks, so that an answer is of use only to a live run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// The conversation that waits.
    pub path: Path,
    /// The position of the waiting step in that conversation.
    pub step: u32,
}

/// A side effect that a later call may repeat: one in doubt, or one that a fork's original made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EarlierCall {
    /// The agent that made it.
    pub agent: String,
    /// The tool, or the name of a step of the agent's own code.
    pub tool: String,
    /// The arguments. A step has none.
    pub args: Option<Value>,
    /// The arguments that the model gave a fork's original, if they were changed before the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Value>,
    /// What came of it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The run that made it, if that is another one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// Its conversation.
    pub path: Path,
    /// The number of its step in that conversation.
    pub step: u32,
}

impl EarlierCall {
    /// Whether the two name the same call.
    pub fn is(&self, other: &Self) -> bool {
        (&self.run, &self.path, self.step) == (&other.run, &other.path, other.step)
    }
}

/// What a [`Pause`] asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PauseKind {
    /// May this call run?
    Approval,
    /// May the model see this result?
    Review,
    /// This call, or an [earlier](Pause::earlier) one like it, may have taken effect. Should it run?
    InDoubt,
    /// An agent or a tool has a question.
    Question,
}

impl fmt::Display for PauseKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Approval => "approval",
            Self::Review => "review",
            Self::InDoubt => "in_doubt",
            Self::Question => "question",
        })
    }
}

/// What a person says to a [`Pause`].
///
/// In JSON: `"approve"`, `{"approve_with": {…}}`, `{"reject": "why"}`, `{"answer": "text"}` or
/// `"reuse"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Run the call, or pass the result on.
    Approve,
    /// Run the call with these arguments instead. They are checked like the model's.
    ApproveWith(Value),
    /// No, for this reason, which may be empty.
    Reject(String),
    /// This text is the answer, or the result. A call that waits does not run.
    Answer(String),
    /// The [earlier result](Pause::earlier_result) is the result, and the call does not run. It is
    /// recorded as that answer.
    Reuse,
}

impl Decision {
    pub(crate) fn mask(&mut self, secrets: &Secrets) {
        match self {
            Self::Approve | Self::Reuse => {}
            Self::ApproveWith(args) => secrets.mask_value(args),
            Self::Reject(text) | Self::Answer(text) => secrets.mask_string(text),
        }
    }
}

impl AsRef<str> for Pause {
    fn as_ref(&self) -> &str {
        &self.id
    }
}

impl Pause {
    /// A pause of this step with a new id, which says nothing more yet.
    pub fn new(kind: PauseKind, agent: impl Into<String>, StepKey(path, step): StepKey) -> Self {
        Self {
            id: Digest::random().to_string().into(),
            kind,
            agent: agent.into(),
            tool: None,
            args: None,
            result: None,
            question: None,
            reason: None,
            advice: None,
            earlier: Vec::new(),
            denied: Vec::new(),
            fingerprint: None,
            schema: None,
            live: false,
            path,
            step,
        }
    }

    /// The step that waits.
    pub fn key(&self) -> StepKey {
        StepKey(self.path.clone(), self.step)
    }

    /// Whether [`Decision::ApproveWith`] applies.
    pub fn takes_arguments(&self) -> bool {
        matches!(self.kind, PauseKind::Approval | PauseKind::InDoubt) && self.args.is_some()
    }

    /// The result that [`Decision::Reuse`] would give, if it applies.
    pub fn earlier_result(&self) -> Option<&str> {
        self.earlier.iter().find_map(|call| call.result.as_deref())
    }

    /// Checks that a decision suits this pause, so that a slip does not use up its one decision,
    /// and returns it in the form that is recorded.
    ///
    /// # Errors
    /// `INVALID`; `TOOL_INVALID_ARGUMENTS` or `TOOL_ACCESS_DENIED` for arguments that the tool's
    /// schema or a `deny` rule refuses.
    pub fn check(&self, decision: Decision) -> Result<Decision, Error> {
        let bytes = match &decision {
            Decision::Approve | Decision::Reuse => 0,
            Decision::ApproveWith(args) => args.to_string().len(),
            Decision::Reject(text) | Decision::Answer(text) => text.len(),
        };
        Error::check_size("the decision", bytes, MAX_DECISION_BYTES)?;
        match decision {
            Decision::Approve | Decision::ApproveWith(_) if self.kind == PauseKind::Question => {
                Err(Error::invalid("a question cannot be approved: answer or reject it"))
            }
            Decision::ApproveWith(args) => self.check_arguments(args).map(Decision::ApproveWith),
            Decision::Reuse => match self.earlier_result() {
                Some(result) => Ok(Decision::Answer(result.into())),
                None => Err(Error::invalid("this pause has no earlier result to reuse")),
            },
            Decision::Answer(text) => match &self.schema {
                Some(form) if !self.takes_arguments() => {
                    Ok(Decision::Answer(fill_in(form, &text)?.to_string()))
                }
                _ => Ok(Decision::Answer(text)),
            },
            Decision::Approve | Decision::Reject(_) => Ok(decision),
        }
    }

    fn check_arguments(&self, mut args: Value) -> Result<Value, Error> {
        if !self.takes_arguments() {
            return Err(Error::invalid("this pause has no arguments to change"));
        }
        let schema = self.schema.clone().unwrap_or_else(|| Value::Bool(true).into());
        let spec = ToolSpec::new("", "", schema);
        spec.check(&mut args).map_err(|why| Error::new(why.code, why.message))?;
        if self.denied.iter().any(|denied| denied.matches(&args, &spec.schema) == Match::Yes) {
            return Err(self.denial());
        }
        Ok(args)
    }

    /// The refusal of an approval that a `deny` rule forbids.
    pub fn denial(&self) -> Error {
        let tool = self.tool.as_deref().unwrap_or_default();
        let why =
            format!("a `deny` rule forbids `{tool}` with these arguments; the pause stays open");
        Error::new(ErrorCode::ToolAccessDenied, why)
    }
}

/// Reads an answer as JSON or as plain text, and for a form of one field as that field's value.
fn fill_in(schema: &Schema, text: &str) -> Result<Value, Error> {
    let json = parse_json(text).ok().filter(|json| check_depth(json).is_ok());
    let mut readings: Vec<Value> = json.into_iter().chain([text.into()]).collect();
    let fields = schema.as_value().get("properties").and_then(Value::as_object);
    if let Some(name) = fields.filter(|fields| fields.len() == 1).and_then(|one| one.keys().next())
    {
        let as_field = |value: &Value| Map::from_iter([(name.clone(), value.clone())]).into();
        readings.extend(readings.iter().map(as_field).collect::<Vec<Value>>());
    }
    let mut first_fault = None;
    for mut reading in readings {
        match schema.check(&mut reading) {
            Ok(()) => return Ok(reading),
            Err(why) => first_fault.get_or_insert(why),
        };
    }
    let why = first_fault.unwrap_or_default();
    Err(Error::invalid(format!("the answer must be JSON that fits {schema:?}, but {why}")))
}
