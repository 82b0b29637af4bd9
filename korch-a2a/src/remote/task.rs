//! What is known of a remote task, from its snapshots and events.

use a2a::{Artifact, Message, Part, PartContent, StreamResponse, TaskState, TaskStatus};
use korch_core::ToolOutput;

use super::failure::Failure;
use super::http::{ANSWER_BYTES, too_large};
use super::parts::{Output, words};

const MOST_ARTIFACTS: usize = 1_000;

pub(super) struct TaskView {
    pub status: TaskStatus,
    /// The latest messages, if the last snapshot had any.
    pub history: Vec<Message>,
    artifacts: Vec<Collected>,
}

struct Collected {
    id: String,
    parts: Vec<Part>,
    bytes: usize,
}

/// The task and the context that an event is about.
pub(super) fn subject(event: &StreamResponse) -> Option<(&str, &str)> {
    let (task, context) = match event {
        StreamResponse::Task(task) => (&task.id, &task.context_id),
        StreamResponse::StatusUpdate(update) => (&update.task_id, &update.context_id),
        StreamResponse::ArtifactUpdate(update) => (&update.task_id, &update.context_id),
        StreamResponse::Message(_) => return None,
    };
    Some((task.as_str(), context.as_str())).filter(|_| !task.is_empty())
}

impl TaskView {
    pub fn new() -> Self {
        let status = TaskStatus { state: TaskState::Submitted, message: None, timestamp: None };
        Self { status, history: Vec::new(), artifacts: Vec::new() }
    }

    /// What the agent says with the task's state.
    pub fn said(&self) -> String {
        words(self.status.message.as_ref())
    }

    pub fn apply(&mut self, event: StreamResponse) -> Result<(), Failure> {
        match event {
            StreamResponse::Task(task) => {
                let history = task.history.unwrap_or_default();
                *self = Self { status: task.status, history, artifacts: Vec::new() };
                task.artifacts.into_iter().flatten().try_for_each(|it| self.collect(it, false))?;
            }
            StreamResponse::StatusUpdate(update) => self.status = update.status,
            StreamResponse::ArtifactUpdate(update) => {
                self.collect(update.artifact, update.append == Some(true))?;
            }
            // A message in place of a task is the whole reply.
            StreamResponse::Message(message) => {
                let (state, message) = (TaskState::Completed, Some(message));
                self.status = TaskStatus { state, message, timestamp: None };
            }
        }
        Ok(())
    }

    fn collect(&mut self, artifact: Artifact, appends: bool) -> Result<(), Failure> {
        let Artifact { artifact_id: id, parts, .. } = artifact;
        let parts = Vec::from_iter(parts.into_iter().map(|part| Part { metadata: None, ..part }));
        let bytes: usize = parts.iter().map(weight).sum();
        match self.artifacts.iter_mut().rfind(|known| known.id == id) {
            Some(known) if appends => {
                known.parts.extend(parts);
                known.bytes += bytes;
            }
            Some(known) if !id.is_empty() => *known = Collected { id, parts, bytes },
            _ => self.artifacts.push(Collected { id, parts, bytes }),
        }
        if self.artifacts.len() > MOST_ARTIFACTS {
            return Err(Failure::Unusable(format!("it has more than {MOST_ARTIFACTS} artifacts")));
        }
        if self.artifacts.iter().map(|it| it.id.len() + it.bytes).sum::<usize>() > ANSWER_BYTES {
            return Err(too_large(ANSWER_BYTES));
        }
        Ok(())
    }

    /// The artifacts, and the last word unless it only repeats them.
    pub fn into_output(self) -> ToolOutput {
        let (said, mut output) = (self.said(), Output::default());
        for artifact in self.artifacts {
            output.artifact(artifact.parts);
        }
        if let Some(message) = self.status.message.filter(|_| said != output.text()) {
            output.message(message);
        }
        output.into()
    }
}

/// Roughly the memory that a part takes.
fn weight(part: &Part) -> usize {
    let labels: usize = part.filename.iter().chain(&part.media_type).map(String::len).sum();
    let content = match &part.content {
        PartContent::Text(text) | PartContent::Url(text) => text.len(),
        PartContent::Raw(bytes) => bytes.len(),
        PartContent::Data(data) => data.to_string().len(),
    };
    size_of::<Part>() + labels + content
}
