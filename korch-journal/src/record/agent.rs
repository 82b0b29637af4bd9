use std::sync::Arc;

use korch_core::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::untrusted::{OutsideText, Untrusted};

/// What happened to one conversation as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentEntry {
    /// This agent began the conversation, or began again after failing.
    Started(Arc<str>),
    /// The conversation is the calls of a script, which draws its random numbers from this seed.
    Script(u32),
    /// Its script has failed for this reason, and is not run again.
    ScriptFailed(Arc<str>),
    /// From the step of this number on, the conversation has read outside text. A result that is
    /// untrusted says so itself.
    Untrusted(u32, Arc<OutsideText>),
    /// Something for the report's warnings.
    Warning(Arc<str>),
    /// The agent has its output.
    Ended(Arc<Ending>),
    /// The agent failed. A resume tries again.
    Failed(Arc<Error>),
}

/// An agent's output, and where it goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// The output.
    pub output: Value,
    /// The agent's outgoing edges that it matches, counted in declared order from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matched: Vec<usize>,
    /// The failure that the output stands for, under `on_error: continue`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Its mark, if its conversation had read outside text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Arc<Untrusted>>,
}

impl From<Value> for Ending {
    fn from(output: Value) -> Self {
        Self { output, matched: Vec::new(), error: None, untrusted: None }
    }
}
