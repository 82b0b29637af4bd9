//! What a reader learns from one record.

use std::sync::Arc;

use korch_core::{Content, Reply, ToolResult, Usage};
use serde_json::Value;

use crate::event::Event;
use crate::path::{Path, StepKey};
use crate::record::ModelConfig;

/// What one record brought about.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// What a listener is told.
    pub event: Option<Event>,
    /// The step that it finished.
    pub step: Option<Step>,
    /// What it added to the run's usage, and the agent that spent that.
    pub usage: Option<(Arc<str>, Usage)>,
    /// The model, instructions and tools that its conversation has from now on.
    pub config: Option<Arc<ModelConfig>>,
}

/// A finished step of a run, as a person reads it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// Its place among the run's steps, from 1, in the order that they finished. A fork takes this.
    pub number: usize,
    /// The agent that took it.
    pub agent: Arc<str>,
    /// Its conversation.
    pub path: Path,
    /// Its number in that conversation.
    pub step: u32,
    /// When it finished, in milliseconds since 1970.
    pub at: u64,
    /// How long it ran, in milliseconds.
    pub ms: u64,
    /// What it was.
    pub kind: StepKind,
}

impl Step {
    /// Its key, by which the run's state knows it.
    pub fn key(&self) -> StepKey {
        StepKey(self.path.clone(), self.step)
    }
}

/// What a [`Step`] was.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum StepKind {
    /// The model was told this.
    UserMessage(SharedContent),
    /// The model replied, or had said this much when the run was cancelled.
    Replied(Arc<Reply>),
    /// A call got this result.
    Result(Arc<ToolResult>),
    /// A step of the agent's own code gave a value.
    Value {
        /// The step's name.
        name: Arc<str>,
        /// The value.
        value: Arc<Value>,
    },
    /// A question of the agent's own code was decided.
    Answer {
        /// The question.
        question: Arc<str>,
        /// The answer; null if the person declined.
        answer: Arc<Value>,
    },
}

/// Content in the pieces that the journal holds, some of which other messages share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedContent(pub Vec<Arc<Content>>);

impl SharedContent {
    /// The pieces as one.
    pub fn join(&self) -> Arc<Content> {
        if let [whole] = &self.0[..] {
            return whole.clone();
        }
        let mut whole = Content::default();
        for piece in &self.0 {
            whole.append(piece);
        }
        whole.into()
    }
}
