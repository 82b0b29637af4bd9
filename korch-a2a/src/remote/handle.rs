//! What a call stores, so that a resume finds its task and sends no answer twice.

use a2a::TaskStatus;
use korch_journal::Digest;
use serde::{Deserialize, Serialize};

use super::parts::words;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Handle {
    pub task: String,
    pub context: String,
    /// How many questions have been answered. It numbers the answers' message ids.
    pub answers: u32,
    /// The latest answer, from before it is sent until the task is seen to have moved on.
    pub answer: Option<Answer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Answer {
    question: Option<Digest>,
    asked_at: Option<i64>,
    pub has_arrived: bool,
}

impl Answer {
    pub fn to(status: &TaskStatus) -> Self {
        let message = status.message.as_ref();
        Self {
            question: message.map(|it| Digest::of(&(&it.message_id, words(Some(it))))),
            asked_at: status.timestamp.map(|time| time.timestamp_micros()),
            has_arrived: false,
        }
    }

    /// Whether a task that needs input still shows the question that this answers. An agent may
    /// leave the state as it is while it works on the answer, with or without the question's text.
    pub fn is_to(&self, status: &TaskStatus) -> bool {
        let shown = Self::to(status);
        shown.question.is_none_or(|question| Some(question) == self.question)
            && shown.asked_at.zip(self.asked_at).is_none_or(|(shown, own)| shown == own)
    }
}
