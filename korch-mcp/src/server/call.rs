//! One call in flight, and its way back to the client.

use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use korch_core::{
    CallContext, CallHost, Connector, Notice, Progress, Question, Response, RunValues, Secrets,
    ToolError, ToolOutput, async_trait, visible,
};
use rmcp::model::{
    ClientResult, ElicitRequest, InputRequiredResult, InputResponses, ProgressNotificationParam,
    ProtocolVersion, ServerRequest,
};
use rmcp::service::RequestContext;
use rmcp::task_manager::TaskContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::Caller;
use super::expiring::Expiring;
use super::form::Form;

/// Progress beyond this is dropped, so that a slow client never holds up the tool.
const PROGRESS_BACKLOG: usize = 256;
/// How long a call waits for a client that went away with its question.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const QUESTION_KEY: &str = "question";

pub(super) type CallResult = Result<ToolOutput, ToolError>;

pub(super) fn cancelled() -> ErrorData {
    ErrorData::internal_error("the request was cancelled", None)
}

/// A running handler. Dropping this ends it.
pub(super) struct Call {
    work: AbortOnDropHandle<CallResult>,
    progress: mpsc::Receiver<Progress>,
    questions: mpsc::Receiver<Asked>,
    reported: f64,
}

pub(super) struct Asked {
    form: Form,
    reply: oneshot::Sender<Response>,
}

pub(super) enum Stop {
    Ended(CallResult),
    /// The question has to go out as the request's result; its answer comes with another request.
    Asks(Asked),
    /// It has run for as long as this request was to wait.
    TakesLong,
}

impl Call {
    pub(super) fn start(
        tool: Connector,
        args: Value,
        idempotency_key: Option<String>,
        caller: &Caller,
    ) -> Self {
        let (progress_in, progress) = mpsc::channel(PROGRESS_BACKLOG);
        let (questions_in, questions) = mpsc::channel(1);
        let secrets = tool.secrets().iter().cloned().collect();
        let cx = CallContext::new(Host {
            progress: progress_in,
            questions: questions_in,
            secrets,
            idempotency_key,
            values: caller.values.clone(),
        });
        let work = tokio::spawn(async move { tool.call_with(cx, args).await });
        Self { work: AbortOnDropHandle::new(work), progress, questions, reported: 0.0 }
    }

    /// Relays the call's progress and questions on this request for as long as that can be done.
    pub(super) async fn follow(
        &mut self,
        request: &RequestContext<RoleServer>,
        limit: Option<Duration>,
    ) -> Result<Stop, ErrorData> {
        if limit == Some(Duration::ZERO) {
            return Ok(Stop::TakesLong);
        }
        request.ct.run_until_cancelled(self.relay(request, limit)).await.ok_or_else(cancelled)
    }

    /// Relays the call's progress and questions to a task. `None` if that is cancelled.
    pub(super) async fn serve_task(
        mut self,
        task: &TaskContext,
        can_ask: bool,
    ) -> Option<CallResult> {
        let (mut open, mut count) = (FuturesUnordered::new(), 0_u64);
        loop {
            tokio::select! {
                biased;
                end = &mut self.work => return Some(end.unwrap_or_else(|lost| Err(lost.into()))),
                () = task.cancelled() => return None,
                Some(()) = open.next() => {}
                Some(asked) = self.questions.recv() => {
                    count += 1;
                    match can_ask {
                        true => open.push(asked.put_to(task, format!("{QUESTION_KEY}-{count}"))),
                        false => asked.turn_away(),
                    }
                }
                Some(progress) = self.progress.recv() => {
                    if let Some(message) = progress.message {
                        task.set_status_message(message);
                    }
                }
            }
        }
    }

    async fn relay(
        &mut self,
        request: &RequestContext<RoleServer>,
        limit: Option<Duration>,
    ) -> Stop {
        let mut too_long = std::pin::pin!(OptionFuture::from(limit.map(tokio::time::sleep)));
        loop {
            tokio::select! {
                biased;
                _ = &mut too_long, if limit.is_some() => return Stop::TakesLong,
                Some(progress) = self.progress.recv() => self.report(progress, request).await,
                end = &mut self.work => return Stop::Ended(end.unwrap_or_else(|lost| Err(lost.into()))),
                Some(asked) = self.questions.recv() => {
                    if !takes_forms(request) {
                        asked.turn_away();
                    } else if is_stateless(request) {
                        return Stop::Asks(asked);
                    } else {
                        self.relay_during(elicit(asked, request), request).await;
                    }
                }
            }
        }
    }

    /// Progress is what keeps a client from timing out while its person thinks.
    async fn relay_during(
        &mut self,
        work: impl Future<Output = ()>,
        request: &RequestContext<RoleServer>,
    ) {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                () = &mut work => return,
                Some(progress) = self.progress.recv() => self.report(progress, request).await,
            }
        }
    }

    async fn report(&mut self, progress: Progress, request: &RequestContext<RoleServer>) {
        let Some(token) = request.meta.get_progress_token() else { return };
        // The protocol wants a number that rises with each notification.
        self.reported = match progress.total {
            _ if progress.done > self.reported && progress.done.is_finite() => progress.done,
            Some(_) => self.reported.next_up(),
            None => self.reported + 1.0,
        };
        let mut notice = ProgressNotificationParam::new(token, self.reported);
        (notice.total, notice.message) = (progress.total, progress.message);
        let _ = request.peer.notify_progress(notice).await;
    }
}

impl Asked {
    fn turn_away(self) {
        let _ = self.reply.send(Response::Unanswered("the client cannot ask a person".into()));
    }

    async fn put_to(mut self, task: &TaskContext, key: String) {
        let result = tokio::select! {
            result = task.request_input(key, self.form.request()) => result,
            () = self.reply.closed() => return,
        };
        match result {
            Ok(result) => drop(self.reply.send(self.form.read_json(result))),
            // The task is over, and its tool must not act on a missing answer before it is dropped.
            Err(_) => self.reply.closed().await,
        }
    }
}

pub(super) fn takes_forms(request: &RequestContext<RoleServer>) -> bool {
    let modes = request.client_capabilities().and_then(|client| client.elicitation);
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

pub(super) fn is_stateless(request: &RequestContext<RoleServer>) -> bool {
    let first = ProtocolVersion::V_2026_07_28;
    request.protocol_version().is_some_and(|version| version.as_str() >= first.as_str())
}

async fn elicit(Asked { form, mut reply }: Asked, request: &RequestContext<RoleServer>) {
    let question = ServerRequest::ElicitRequest(ElicitRequest::new(form.params()));
    let result = tokio::select! {
        result = request.peer.send_request(question) => result,
        () = reply.closed() => return,
    };
    let _ = reply.send(match result {
        Ok(ClientResult::ElicitResult(result)) => form.read(result),
        Ok(_) => Response::Unanswered("the client's reply was not an answer".into()),
        Err(error) => Response::Unanswered(format!("the client could not ask: {error}")),
    });
}

struct Host {
    progress: mpsc::Sender<Progress>,
    questions: mpsc::Sender<Asked>,
    secrets: Secrets,
    idempotency_key: Option<String>,
    values: RunValues,
}

#[async_trait]
impl CallHost for Host {
    fn idempotency_key(&self) -> Option<String> {
        self.idempotency_key.clone()
    }

    fn values(&self) -> Option<&RunValues> {
        Some(&self.values)
    }

    fn notify(&self, notice: Notice) {
        match notice {
            Notice::Progress(mut progress) => {
                progress.message.iter_mut().for_each(|text| self.secrets.mask_string(text));
                let _ = self.progress.try_send(progress);
            }
            Notice::Log { level, message } => {
                tracing::info!(level, "{}", visible(&self.secrets.mask(&message)));
            }
            _ => {}
        }
    }

    async fn ask(&self, mut question: Question) -> Response {
        self.secrets.mask_string(&mut question.text);
        let (reply, response) = oneshot::channel();
        let _ = self.questions.send(Asked { form: Form::new(question), reply }).await;
        response.await.unwrap_or_else(|_| Response::Unanswered("the client has gone".into()))
    }
}

/// The calls whose question is with a client, by a ticket that cannot be guessed and is good once.
#[derive(Clone, Default)]
pub(super) struct Waiting(Expiring<(Call, Asked)>);

impl Waiting {
    pub(super) fn park(
        &self,
        call: Call,
        asked: Asked,
        seal: impl FnOnce(&str) -> String,
    ) -> InputRequiredResult {
        let ticket = uuid::Uuid::new_v4().to_string();
        let question = asked.form.request();
        self.0.insert(&ticket, (call, asked), ANSWER_TIMEOUT);
        InputRequiredResult::new(
            Some([(QUESTION_KEY.into(), question)].into()),
            Some(seal(&ticket)),
        )
    }

    pub(super) fn answer(
        &self,
        ticket: Option<&str>,
        responses: Option<InputResponses>,
    ) -> Result<Call, ErrorData> {
        let gone = || ErrorData::invalid_params("that question is no longer open", None);
        let (call, asked) = ticket.and_then(|ticket| self.0.remove(ticket)).ok_or_else(gone)?;
        let result = responses.and_then(|mut all| all.remove(QUESTION_KEY));
        let _ = asked.reply.send(asked.form.read_json(result.unwrap_or_default()));
        Ok(call)
    }
}
