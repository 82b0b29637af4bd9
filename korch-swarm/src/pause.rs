use std::fmt;

use korch_core::{ErrorCode, Schema, Secrets, ToolSpec, check_depth};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Error;
use crate::journal::{Entry, Path, Record};

const LARGEST_DECISION: usize = 16 << 20;

/// Something that waits for a person. It is data: it can be decided now, or next week by another
/// process. It takes exactly one [`Decision`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// Names the pause within its run, across resumes.
    pub id: String,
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
    /// Why a hook paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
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

/// What a [`Pause`] asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PauseKind {
    /// May this call run?
    Approval,
    /// May the model see this result?
    Review,
    /// This call began, and has no recorded end. Should it run again?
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
/// In JSON: `"approve"`, `{"approve_with": {…}}`, `{"reject": "why"}` or `{"answer": "text"}`.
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
}

impl Decision {
    pub(crate) fn masked(mut self, secrets: &Secrets) -> Self {
        match &mut self {
            Self::Approve => {}
            Self::ApproveWith(args) => secrets.mask_value(args),
            Self::Reject(text) | Self::Answer(text) => secrets.mask_string(text),
        }
        self
    }
}

impl Record {
    /// A decision is masked again when it is read: whoever took it may not have known the secrets.
    pub(crate) fn mask_decision(&mut self, secrets: &Secrets) {
        if let Entry::Decided { decision, .. } = &mut self.entry {
            *decision = Decision::clone(decision).masked(secrets).into();
        }
    }
}

impl AsRef<str> for Pause {
    fn as_ref(&self) -> &str {
        &self.id
    }
}

impl Pause {
    /// Whether [`Decision::ApproveWith`] applies.
    pub fn takes_arguments(&self) -> bool {
        matches!(self.kind, PauseKind::Approval | PauseKind::InDoubt) && self.args.is_some()
    }

    /// Checks that a decision suits this pause, so that a slip does not use up its one decision,
    /// and returns it in the form that is recorded.
    ///
    /// # Errors
    /// `INVALID`, or `TOOL_INVALID_ARGUMENTS` for arguments that the tool would refuse.
    pub fn check(&self, decision: Decision) -> Result<Decision, Error> {
        let bytes = match &decision {
            Decision::Approve => 0,
            Decision::ApproveWith(args) => args.to_string().len(),
            Decision::Reject(text) | Decision::Answer(text) => text.len(),
        };
        Error::check_size("the decision", bytes, LARGEST_DECISION)?;
        match decision {
            Decision::Approve | Decision::ApproveWith(_) if self.kind == PauseKind::Question => {
                Err(Error::invalid("a question cannot be approved: answer or reject it"))
            }
            Decision::ApproveWith(_) if !self.takes_arguments() => {
                Err(Error::invalid("this pause has no arguments to change"))
            }
            Decision::ApproveWith(mut args) => {
                let schema = self.schema.clone().unwrap_or_else(|| Value::Bool(true).into());
                let checked = ToolSpec::new("", "", schema).check(&mut args);
                checked.map_err(|why| Error::new(ErrorCode::ToolInvalidArguments, why.message))?;
                Ok(Decision::ApproveWith(args))
            }
            Decision::Answer(text) => {
                match self.schema.as_ref().filter(|_| !self.takes_arguments()) {
                    Some(schema) => {
                        fill_in(schema, &text).map(|form| Decision::Answer(form.to_string()))
                    }
                    None => Ok(Decision::Answer(text)),
                }
            }
            other => Ok(other),
        }
    }

    pub(crate) fn record_of(&self, decision: Decision, secrets: &Secrets) -> Result<Record, Error> {
        let decision = decision.masked(secrets);
        let entry =
            Entry::Decided { pause: self.id.clone(), decision: self.check(decision)?.into() };
        Ok(Record::new(self.path.clone(), self.step, entry))
    }
}

/// Reads an answer as JSON or as plain text, and for a form of one field as that field's value.
fn fill_in(schema: &Schema, text: &str) -> Result<Value, Error> {
    let json = serde_json::from_str::<Value>(text).ok().filter(|json| check_depth(json).is_ok());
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
