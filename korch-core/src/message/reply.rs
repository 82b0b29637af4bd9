use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::ToolCall;
use super::parts::Order;
use super::usage::{Usage, is_default};
use crate::secrets::Secrets;

/// One whole answer of a model. [`parts`](Self::parts) gives it in the order that it was written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reply {
    /// What the model wrote, without its reasoning.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The tools that it wants called, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Its reasoning and signatures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Box<Reasoning>>,
    /// `None` for the usual order: reasoning, text, calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) order: Option<Box<Order>>,
    /// Why it stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub finish: Finish,
    /// What the request and the reply cost.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// What the gateway wants the user to know. These go into the run's report.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The model that answered, as the provider names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_model: Option<Box<str>>,
    /// The provider's id for this reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_id: Option<Box<str>>,
}

impl Reply {
    /// A reply of text alone.
    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that calls tools.
    pub fn calling(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { calls: calls.into_iter().collect(), ..Self::default() }
    }

    /// Whether the model neither said nor called anything.
    pub fn is_blank(&self) -> bool {
        self.calls.is_empty() && self.text.trim().is_empty()
    }

    /// The reasoning that a person can read; empty if there is none.
    pub fn reasoning_text(&self) -> &str {
        self.reasoning.as_ref().map_or("", |reasoning| &reasoning.text)
    }

    /// Why it stopped, as OpenTelemetry's `gen_ai.response.finish_reasons` has it.
    pub fn finish_reason(&self) -> &'static str {
        match self.finish {
            Finish::Done if self.calls.is_empty() => "stop",
            Finish::Done => "tool_call",
            Finish::Length => "length",
            Finish::Refused(_) => "content_filter",
        }
    }

    /// Masks everything in it that can be read. The parts keep their order.
    pub fn mask(&mut self, secrets: &Secrets) {
        self.mask_order(secrets);
        secrets.mask_string(&mut self.text);
        if let Some(reasoning) = &mut self.reasoning {
            secrets.mask_string(&mut reasoning.text);
            secrets.mask_value(&mut reasoning.data);
        }
        for call in &mut self.calls {
            secrets.mask_string(&mut call.name);
            if let Cow::Owned(masked) = secrets.mask(call.arguments.as_str()) {
                call.arguments = masked.into();
            }
        }
        if let Finish::Refused(reason) = &mut self.finish {
            secrets.mask_string(reason);
        }
        for name in [&mut self.response_model, &mut self.response_id].into_iter().flatten() {
            if let Cow::Owned(masked) = secrets.mask(name) {
                *name = masked.into();
            }
        }
    }
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had finished its answer or its calls.
    #[default]
    Done,
    /// It was cut off by the limit on output tokens.
    Length,
    /// It refused, or was filtered, for this reason.
    Refused(String),
}

/// A reply's reasoning, with the signatures and other blocks that its provider wants back. These
/// go back unchanged, and only to where they came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// Names the endpoint that made it, in terms that its gateway chooses. Holds no credential.
    pub origin: String,
    /// The part that a person can read, if any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Whatever else that gateway needs in order to send it back.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}
