use std::fmt;

use korch_core::{
    Error, ErrorCode, FieldFilter, Match, PauseId, RunId, Schema, ToolSpec, check_depth, parse_json,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::decision::{Decision, Grant};
use crate::digest::Digest;
use crate::path::{Path, StepKey};
use crate::time::timer_now;
use crate::untrusted::Provenance;

const MAX_DECISION_BYTES: usize = 16 << 20;

/// Something that waits: for a person, a time or a signal. It is data: it can be decided now, or
/// next week by another process. It ends once, by a [`Decision`], by its signal or by its time.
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
    /// What the call would have done when it asked, such as a diff, if its tool can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// For a review: the text that the model would read, or the agent's output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// For a review: the name and the media type of each of the result's files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// For a question: what is asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Why a hook paused, or why korch asks although no rule says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How to let such calls run unasked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// If the conversation had read outside text: which, and where each argument comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Provenance>,
    /// Whether [`Decision::ApproveAlways`] applies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_allow: bool,
    /// When it ends by itself, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
    /// The name of the signal that ends it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// That signal's place among the run's signals of its name, from 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub signal_number: usize,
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
    /// Whether it waits for the result of a tool that [the client runs](korch_core::Connector::in_client).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub for_client: bool,
    /// The conversation that waits.
    pub path: Path,
    /// The position of the waiting step in that conversation.
    pub step: u32,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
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
    /// The idempotency key of a call in doubt, by which its tool can look it up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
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
    /// The agent sleeps [until](Pause::until) a time.
    Timer,
    /// The agent waits for a [signal](Pause::signal).
    Signal,
    /// A call has been made, and its result comes later.
    Pending,
}

impl fmt::Display for PauseKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Approval => "approval",
            Self::Review => "review",
            Self::InDoubt => "in_doubt",
            Self::Question => "question",
            Self::Timer => "timer",
            Self::Signal => "signal",
            Self::Pending => "pending",
        })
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
            preview: None,
            result: None,
            files: Vec::new(),
            question: None,
            reason: None,
            advice: None,
            untrusted: None,
            can_allow: false,
            until: None,
            signal: None,
            signal_number: 0,
            earlier: Vec::new(),
            denied: Vec::new(),
            fingerprint: None,
            schema: None,
            live: false,
            for_client: false,
            path,
            step,
        }
    }

    /// The step that waits.
    pub fn key(&self) -> StepKey {
        StepKey(self.path.clone(), self.step)
    }

    /// Whether it is a person that it waits for.
    pub fn needs_person(&self) -> bool {
        !matches!(self.kind, PauseKind::Timer | PauseKind::Signal | PauseKind::Pending)
    }

    /// Whether a time or a signal can end it.
    pub fn has_alarm(&self) -> bool {
        self.until.is_some() || self.signal.is_some()
    }

    pub(crate) fn is_about_doubt(&self) -> bool {
        self.kind == PauseKind::InDoubt
    }

    /// What [`Decision::ApproveAlways`] would allow, if it applies.
    pub fn grant(&self) -> Option<Grant> {
        let tool = self.tool.clone().filter(|_| self.can_allow)?;
        let shown = Grant::shown(self.schema.as_ref(), self.fingerprint);
        Some(Grant { tool, shown, untrusted: self.untrusted.is_some() })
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
    /// schema or a `deny` rule refuses; `PAUSE_EXPIRED` once its time is up.
    pub fn check(&self, decision: Decision) -> Result<Decision, Error> {
        let bytes = match &decision {
            Decision::Approve | Decision::ApproveAlways | Decision::Reuse => 0,
            Decision::ApproveWith(args) => args.to_string().len(),
            Decision::Reject(text) | Decision::Answer(text) => text.len(),
        };
        Error::check_size("the decision", bytes, MAX_DECISION_BYTES)?;
        if matches!(self.kind, PauseKind::Timer | PauseKind::Signal) {
            return Err(Error::invalid(format!("a {} takes no decision", self.kind)));
        }
        if self.until.is_some_and(|until| until <= timer_now()) {
            let why = format!("the time to decide pause {} is up", self.id);
            return Err(Error::new(ErrorCode::PauseExpired, why));
        }
        let is_approval = matches!(
            decision,
            Decision::Approve | Decision::ApproveAlways | Decision::ApproveWith(_)
        );
        match decision {
            _ if is_approval && self.kind == PauseKind::Question => {
                Err(Error::invalid("a question cannot be approved: answer or reject it"))
            }
            _ if is_approval && self.kind == PauseKind::Pending => {
                Err(Error::invalid("the call has been made: answer with its result, or reject it"))
            }
            Decision::ApproveAlways if !self.can_allow => Err(Error::invalid(
                "this pause can be approved only once: it is not one that a rule or a tool's hints alone have raised",
            )),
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
            Decision::Approve | Decision::ApproveAlways | Decision::Reject(_) => Ok(decision),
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
