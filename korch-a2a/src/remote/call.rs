//! One call: a message, its task up to the end, and the questions on the way.
//!
//! Reading is tried again until the call times out. A message is sent again only if no connection
//! was made, or if a person has answered again.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use a2a::{Message, Part, Role, StreamResponse, TaskState};
use futures::StreamExt;
use korch_core::{CallContext, ErrorCode, Response, ToolError, ToolOutput};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::binding::{Binding, Events};
use super::failure::Failure;
use super::handle::{Answer, Handle};
use super::parts::{EXCERPT_BYTES, answer_part, excerpt};
use super::task::{TaskView, subject};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A stream that is silent for so long may be dead, so the task is looked up.
const SILENCE: Duration = Duration::from_secs(60);
const MOST_QUESTIONS: u32 = 32;
const QUESTION_BYTES: usize = 16 << 10;
/// How many of a task's messages are searched for an answer that may not have arrived.
const RECENT_MESSAGES: u32 = 16;

type Outcome = Result<ToolOutput, ToolError>;

pub(super) async fn start(agent: Arc<Binding>, cx: CallContext, mut args: Value) -> Outcome {
    let mut parts = vec![Part::text(args["message"].as_str().unwrap_or_default())];
    parts.extend(args.get_mut("data").map(Value::take).filter(Value::is_object).map(Part::data));
    let mut call = Call::new(agent, cx, Handle::default());
    let message = Message { message_id: call.key.clone(), ..Message::new(Role::User, parts) };
    let (first, events) = call.agent.send(&message).await.map_err(not_started)?;
    if let Some((task, context)) = subject(&first) {
        call.handle = Handle { task: task.into(), context: context.into(), ..Handle::default() };
        call.keep().await?;
    } else if !matches!(first, StreamResponse::Message(_)) {
        return Err(not_started(Failure::unreadable("its task has no id")));
    }
    call.events = Some(events);
    call.take_in(first).await?;
    call.finish().await
}

pub(super) async fn rejoin(agent: Arc<Binding>, cx: CallContext, handle: Handle) -> Outcome {
    let mut call = Call::new(agent, cx, handle);
    call.look_up().await?;
    call.finish().await
}

fn not_started(failure: Failure) -> ToolError {
    if failure.had_no_effect() {
        return ToolError::new(format!("the remote agent did not take the task: {failure}"));
    }
    let code = match failure {
        Failure::Lost(_) => ErrorCode::ToolConnectionLost,
        _ => ErrorCode::ToolExecutionFailed,
    };
    let why = format!("the remote agent may have taken the task, but {failure}");
    ToolError::with_code(code, why).in_doubt()
}

struct Call {
    agent: Arc<Binding>,
    cx: CallContext,
    /// The id of the first message, and the stem of the others'.
    key: String,
    handle: Handle,
    task: TaskView,
    events: Option<Events>,
    delay: Duration,
    questions: u32,
    /// Why the latest answer may not have arrived, if this process saw that.
    send_failure: Option<Failure>,
    progress: String,
}

impl Call {
    fn new(agent: Arc<Binding>, cx: CallContext, handle: Handle) -> Self {
        Self {
            key: cx.request_key().unwrap_or_else(a2a::new_message_id),
            questions: handle.answers,
            agent,
            cx,
            handle,
            task: TaskView::new(),
            events: None,
            delay: FIRST_DELAY,
            send_failure: None,
            progress: String::new(),
        }
    }

    async fn finish(mut self) -> Outcome {
        loop {
            match self.task.status.state {
                TaskState::Completed => return Ok(self.task.into_output()),
                TaskState::Failed => return Err(self.error("the remote agent's task failed")),
                TaskState::Rejected => return Err(self.error("the remote agent rejected the task")),
                TaskState::Canceled => {
                    return Err(self.error("the task was cancelled at the remote agent"));
                }
                TaskState::AuthRequired => {
                    let why = "the remote agent needs credentials that its `headers` do not give";
                    return Err(self.abandon(self.error(why)).await);
                }
                TaskState::InputRequired if !self.is_answered() => self.ask().await?,
                _ => self.wait_for_news().await?,
            }
        }
    }

    /// An error with what the agent says of it.
    fn error(&self, what: &str) -> ToolError {
        match self.said(EXCERPT_BYTES) {
            said if said.is_empty() => ToolError::new(what),
            said => ToolError::new(format!("{what}: {said}")),
        }
    }

    fn said(&self, bytes: usize) -> String {
        excerpt(self.agent.secrets(), &self.task.said(), bytes)
    }

    /// Cancels the task. Unless the agent says that it has, the call is in doubt.
    async fn abandon(&mut self, mut error: ToolError) -> ToolError {
        let cancelled = self.agent.cancel(&self.handle.task).await;
        if cancelled.is_ok_and(|task| task.status.state == TaskState::Canceled) {
            error.message += "; the task was cancelled";
            return error;
        }
        error.message += "; the task could not be cancelled, and may have taken effect";
        error.in_doubt()
    }

    /// Nobody has seen how far the task had come, so a cancellation does not end the doubt.
    async fn lose_track(&mut self, why: impl Display) -> ToolError {
        let why = format!("the remote agent's task cannot be followed: {why}");
        self.abandon(ToolError::new(why).in_doubt()).await
    }

    async fn keep(&mut self) -> Result<(), ToolError> {
        self.cx.keep_handle(&self.handle).await
    }

    async fn take_in(&mut self, event: StreamResponse) -> Result<(), ToolError> {
        if let Err(failure) = self.task.apply(event) {
            return Err(self.lose_track(failure).await);
        }
        if !matches!(self.task.status.state, TaskState::Submitted | TaskState::Working) {
            return Ok(());
        }
        let said = self.said(EXCERPT_BYTES);
        if !said.is_empty() && said != self.progress {
            self.cx.progress(&said);
            self.progress = said;
        }
        // Whatever it asks from now on is a new question, even in the same words.
        if self.handle.answer.take().is_some() {
            self.keep().await?;
        }
        Ok(())
    }

    async fn back_off(&mut self) {
        sleep(self.delay).await;
        self.delay = LONGEST_DELAY.min(self.delay * 2);
    }

    /// Takes the next event, or polls. A stream that breaks is made up for by a poll and a new one.
    async fn wait_for_news(&mut self) -> Result<(), ToolError> {
        if self.events.is_none() && self.agent.streams {
            let events = timeout(SILENCE, self.agent.subscribe(&self.handle.task)).await;
            self.events = events.ok().and_then(Result::ok);
        }
        if let Some(events) = &mut self.events
            && let Ok(Some(Ok(event))) = timeout(SILENCE, events.next()).await
        {
            let is_own = subject(&event).is_some_and(|(task, _)| task == self.handle.task);
            return if is_own { self.take_in(event).await } else { Ok(()) };
        }
        self.events = None;
        self.back_off().await;
        self.look_up().await
    }

    async fn look_up(&mut self) -> Result<(), ToolError> {
        let is_unsure = self.handle.answer.as_ref().is_some_and(|answer| !answer.has_arrived);
        let history = if is_unsure { RECENT_MESSAGES } else { 0 };
        let task = loop {
            match self.agent.get(&self.handle.task, history).await {
                Ok(task) if task.id == self.handle.task => break task,
                Ok(_) => return Err(self.lose_track("it answered with another task").await),
                Err(failure) if failure.is_transient() => self.wait_out(&failure).await,
                Err(failure) => return Err(self.lose_track(failure).await),
            }
        };
        self.take_in(StreamResponse::Task(task)).await?;
        let id = self.answer_id();
        if is_unsure && self.task.history.iter().any(|message| message.message_id == id) {
            self.note_arrival().await?;
        }
        Ok(())
    }

    async fn wait_out(&mut self, failure: &Failure) {
        self.cx.log("warning", format!("waiting for the remote agent: {failure}"));
        self.back_off().await;
    }

    /// The answer that has been given to the question that the task shows.
    fn given_answer(&self) -> Option<&Answer> {
        self.handle.answer.as_ref().filter(|answer| answer.is_to(&self.task.status))
    }

    fn is_answered(&self) -> bool {
        self.given_answer().is_some_and(|answer| answer.has_arrived)
    }

    fn answer_id(&self) -> String {
        format!("{}-{}", self.key, self.handle.answers)
    }

    async fn note_arrival(&mut self) -> Result<(), ToolError> {
        if let Some(answer) = &mut self.handle.answer {
            answer.has_arrived = true;
        }
        self.keep().await
    }

    /// Puts the task's question to a person, and sends the answer.
    async fn ask(&mut self) -> Result<(), ToolError> {
        self.events = None;
        self.questions += 1;
        if self.questions > MOST_QUESTIONS {
            let why = format!("the remote agent asked more than {MOST_QUESTIONS} questions");
            return Err(self.abandon(ToolError::new(why)).await);
        }
        let asked = self.task.said();
        let text = match self.cx.ask(self.question()).await {
            Response::Answered(text) => text,
            // The run may have passed to another process, which goes on with the task.
            Response::Unanswered(why) if !self.cx.run_id().is_empty() => {
                return Err(self.unanswered(&why).in_doubt());
            }
            Response::Declined(why) | Response::Unanswered(why) => {
                return Err(self.abandon(self.unanswered(&why)).await);
            }
        };
        self.delay = FIRST_DELAY;
        loop {
            // A person takes time, as does an outage, and the answer must not reach another question.
            self.look_up().await?;
            let still_asks =
                self.task.status.state == TaskState::InputRequired && !self.is_answered();
            if !still_asks || self.task.said() != asked {
                self.cx.log("warning", "the task has moved on, so the answer was not sent");
                return Ok(());
            }
            let message = self.prepare_answer(&text).await?;
            match self.agent.send(&message).await {
                Ok((first, events)) => return self.go_on_after_answer(first, events).await,
                Err(failure @ Failure::Unreachable(_)) => self.wait_out(&failure).await,
                Err(failure) => {
                    self.send_failure = Some(failure);
                    self.back_off().await;
                    return self.look_up().await;
                }
            }
        }
    }

    fn question(&self) -> String {
        let question = match self.said(QUESTION_BYTES) {
            said if said.trim().is_empty() => "It needs more input, and does not say what.".into(),
            said => said,
        };
        if self.given_answer().is_none() {
            return question;
        }
        if let Some(refusal) = self.send_failure.as_ref().filter(|it| it.had_no_effect()) {
            return format!("The last answer was refused ({refusal}).\n\n{question}");
        }
        let why =
            self.send_failure.as_ref().map_or("the run was cut off".into(), Failure::to_string);
        format!(
            "An earlier answer may not have arrived ({why}). Answer again to send one.\n\n{question}"
        )
    }

    fn unanswered(&self, why: &str) -> ToolError {
        let why = if why.is_empty() { "it was declined" } else { why };
        self.error(&format!("no person answered the remote agent's question ({why})"))
    }

    /// Stores that an answer may be on its way, and gives its message.
    async fn prepare_answer(&mut self, text: &str) -> Result<Message, ToolError> {
        // A second answer to one question has the id of the first, so that the agent can tell.
        if self.given_answer().is_none() {
            self.handle.answers += 1;
        }
        self.handle.answer = Some(Answer::to(&self.task.status));
        self.keep().await?;
        Ok(Message {
            message_id: self.answer_id(),
            task_id: Some(self.handle.task.clone()),
            context_id: Some(self.handle.context.clone()).filter(|id| !id.is_empty()),
            ..Message::new(Role::User, vec![answer_part(self.task.status.message.as_ref(), text)])
        })
    }

    async fn go_on_after_answer(
        &mut self,
        first: StreamResponse,
        events: Events,
    ) -> Result<(), ToolError> {
        self.note_arrival().await?;
        if matches!(first, StreamResponse::Message(_)) {
            // A bare message is the result only if the task has nothing newer to show.
            self.look_up().await?;
            if self.task.status.state != TaskState::InputRequired || !self.is_answered() {
                return Ok(());
            }
        }
        self.events = Some(events);
        self.take_in(first).await
    }
}
