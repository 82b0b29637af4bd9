//! A turn as a task: its status, its artifact and its history.

use a2a::{Artifact, Message, Part, Role, Task, TaskState, TaskStatus};
use chrono::{DateTime, Utc};
use korch_core::{Error, RunId};
use korch_journal::state::{PauseState, Resolution};
use korch_journal::store::{RunSummary, check_id};
use korch_journal::{Decision, Pause, PauseKind, RunState, Status, timer_now};
use korch_serve::{Conversation, Host, Visitor, keeps_turn_live};
use serde_json::json;

use super::errors::Fault;
use super::input::HOW_TO_DECIDE;
use super::parts::{part_of, parts_of};

/// The id and the name of a task's one artifact.
const ANSWER: &str = "answer";

/// A turn that has been found to be the visitor's.
#[derive(Clone)]
pub(super) struct Turn {
    pub conversation: Conversation,
    pub id: RunId,
}

/// How much of a task is wanted.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    pub history: usize,
    pub artifacts: bool,
}

impl Detail {
    pub fn with_history(history: usize) -> Self {
        Self { history, artifacts: true }
    }
}

impl Turn {
    pub async fn find(host: &Host, visitor: &Visitor, id: &str) -> Result<Self, Fault> {
        if id.is_empty() {
            return Err(Fault::invalid("the task's `id` is missing"));
        }
        check_id("task's id", id).map_err(|_| Fault::no_such_task())?;
        Ok(Self { conversation: host.conversation_of(visitor, id).await?, id: id.into() })
    }

    pub async fn summary(&self) -> Result<RunSummary, Error> {
        self.conversation.thread().summary(&self.id).await
    }

    /// The run that has to move for this one to: itself, or the one that it is queued behind.
    pub async fn foremost(&self, run: &RunSummary) -> Result<RunSummary, Error> {
        let mut first = None;
        if run.status == Status::Queued {
            first = self.conversation.thread().unfinished().await?.into_iter().next();
        }
        Ok(first.unwrap_or_else(|| run.clone()))
    }

    pub async fn pauses_of(&self, run: &str) -> Result<Vec<Pause>, Error> {
        self.conversation.thread().runs().open_pauses_of(run, usize::MAX).await
    }

    /// Whether a message of this id has decided one of its pauses.
    pub async fn has_taken(&self, message: &str) -> Result<bool, Error> {
        let journal = self.conversation.thread().runs().state(&self.id).await?;
        Ok(journal.pauses().any(|pause| message_id(pause) == Some(message)))
    }

    /// The pauses that wait for a person, once it is time to ask.
    async fn blocking_pauses(&self, run: &RunSummary) -> Result<Vec<Pause>, Error> {
        let is_at_rest = run.status == Status::Paused && !run.is_due(timer_now());
        if !is_at_rest && run.status != Status::Running {
            return Ok(Vec::new());
        }
        let mut open = self.pauses_of(&run.run_id).await?;
        let is_time = is_at_rest || open.iter().any(keeps_turn_live);
        open.retain(|pause| is_time && pause.needs_person());
        Ok(open)
    }

    /// The state, and what the agent says of it. It reads no journal.
    pub async fn standing(&self, run: &RunSummary) -> Result<(TaskState, Option<Message>), Error> {
        let state = match run.status {
            Status::Completed => return Ok((TaskState::Completed, None)),
            Status::Cancelled => return Ok((TaskState::Canceled, None)),
            Status::Failed => return Ok((TaskState::Failed, None)),
            Status::Queued => TaskState::Submitted,
            _ => TaskState::Working,
        };
        let foremost = self.foremost(run).await?;
        let pauses = self.blocking_pauses(&foremost).await?;
        if pauses.is_empty() {
            return Ok((state, None));
        }
        if foremost.run_id == self.id {
            return Ok((TaskState::InputRequired, Some(self.ask(&pauses))));
        }
        let earlier = foremost.run_id;
        let why = format!("Task {earlier} of this context needs input first, or to be cancelled.");
        let id = format!("{}-behind-{earlier}", self.id);
        Ok((TaskState::InputRequired, Some(self.message(id, Role::Agent, vec![Part::text(why)]))))
    }

    pub async fn read(&self, run: &RunSummary, detail: Detail) -> Result<Task, Error> {
        let (state, mut message) = self.standing(run).await?;
        let (mut artifacts, mut history) = (None, None);
        let has_artifact = detail.artifacts && state == TaskState::Completed;
        if has_artifact || detail.history > 0 || state == TaskState::Failed {
            let journal = self.conversation.thread().runs().state(&self.id).await?;
            let report = journal.report(true);
            artifacts = report.answer.filter(|_| has_artifact).map(|it| vec![answer(part_of(it))]);
            history = (detail.history > 0).then(|| self.history(&journal, detail.history));
            if let Some(error) = report.error.filter(|_| state == TaskState::Failed) {
                // The message may quote a provider or a tool, which is not the client's to read.
                let why = format!("{}: the task's report on the server says why.", error.code);
                let id = format!("{}-failed", self.id);
                message = Some(self.message(id, Role::Agent, vec![Part::text(why)]));
            }
        }
        Ok(Task {
            id: self.id.to_string(),
            context_id: self.conversation.id().into(),
            status: TaskStatus { state, message, timestamp: time_of(run) },
            artifacts,
            history,
            metadata: None,
        })
    }

    /// The last of: the user's message, and each pause that they have decided, with its decision.
    fn history(&self, journal: &RunState, length: usize) -> Vec<Message> {
        let origin = journal.origin();
        let id = origin.client.as_ref().and_then(|client| client.message_id.clone());
        let id = id.unwrap_or_else(|| self.id.to_string());
        let mut history = vec![self.message(id, Role::User, parts_of(&origin.objective))];
        let user = self.conversation.visitor().user();
        for decided in journal.decisions().filter(|decided| decided.by.as_deref() == Some(user)) {
            let Some(asked) = journal.pause(&decided.pause) else { continue };
            let said = match decided.decision {
                Decision::Answer(text) if asked.pause.kind == PauseKind::Question => json!(text),
                decision => json!({"pause": decided.pause, "decision": decision}),
            };
            history.push(self.ask(std::slice::from_ref(&*asked.pause)));
            let id =
                message_id(asked).map_or_else(|| format!("{}-decided", decided.pause), Into::into);
            history.push(self.message(id, Role::User, vec![part_of(said)]));
        }
        history.split_off(history.len().saturating_sub(length))
    }

    /// The pauses in words, and then a data part for each.
    fn ask(&self, pauses: &[Pause]) -> Message {
        let (mut lines, mut parts) = (Vec::new(), Vec::new());
        let mut takes_decision = false;
        for pause in pauses {
            let (words, mut details) = self.conversation.describe(pause);
            let may_decide = self.conversation.may_decide(pause);
            if let Some(fields) = details.as_object_mut() {
                fields.insert("pause".into(), json!(pause.id));
                fields.insert("mayDecide".into(), may_decide.into());
                if pause.kind == PauseKind::Question {
                    fields.insert("question".into(), json!(pause.question));
                    fields.extend(pause.schema.as_ref().map(|it| ("schema".into(), json!(it))));
                }
            }
            takes_decision |= may_decide && pause.kind != PauseKind::Question;
            lines.push(words);
            parts.push(part_of(details));
        }
        lines.extend(takes_decision.then(|| HOW_TO_DECIDE.into()));
        parts.insert(0, Part::text(lines.join("\n")));
        let id = pauses.first().map(|first| format!("{}-{}", first.id, pauses.len()));
        self.message(id.unwrap_or_default(), Role::Agent, parts)
    }

    fn message(&self, message_id: String, role: Role, parts: Vec<Part>) -> Message {
        Message {
            message_id,
            context_id: Some(self.conversation.id().into()),
            task_id: Some(self.id.to_string()),
            ..Message::new(role, parts)
        }
    }
}

/// The client's id for the message that has decided it.
fn message_id(pause: &PauseState) -> Option<&str> {
    match &pause.resolution {
        Some((Resolution::Decided(decided), _)) => decided.message_id.as_deref(),
        _ => None,
    }
}

pub(super) fn answer(part: Part) -> Artifact {
    Artifact {
        artifact_id: ANSWER.into(),
        name: Some(ANSWER.into()),
        description: None,
        parts: vec![part],
        metadata: None,
        extensions: None,
    }
}

/// When its status last changed.
pub(super) fn time_of(run: &RunSummary) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_millis(run.updated_at.try_into().ok()?)
}
