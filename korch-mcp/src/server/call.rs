//! One call in flight, and its way back to the client.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use korch_core::{
    CallContext, CallHost, Connector, Notice, Progress, Question, Response, Secrets, ToolError,
    ToolOutput, async_trait, visible,
};
use parking_lot::Mutex;
use rmcp::model::{
    ClientResult, ElicitRequest, InputRequest, InputRequiredResult, InputResponses,
    ProgressNotificationParam, ProtocolVersion, ServerRequest,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::form::Form;

/// Progress beyond this is dropped, so that a slow client never holds up the tool.
const PROGRESS_BACKLOG: usize = 256;
/// How long a call waits for a client that went away with its question.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const QUESTION_KEY: &str = "question";

type CallResult = Result<ToolOutput, ToolError>;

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
}

impl Call {
    pub(super) fn start(tool: Connector, args: Value, idempotency_key: Option<String>) -> Self {
        let (progress_in, progress) = mpsc::channel(PROGRESS_BACKLOG);
        let (questions_in, questions) = mpsc::channel(1);
        let secrets = tool.secrets().iter().cloned().collect();
        let cx = CallContext::new(Host {
            progress: progress_in,
            questions: questions_in,
            secrets,
            idempotency_key,
        });
        let work = tokio::spawn(async move { tool.call_with(cx, args).await });
        Self { work: AbortOnDropHandle::new(work), progress, questions, reported: 0.0 }
    }

    /// Relays the call's progress and questions on this request for as long as that can be done.
    pub(super) async fn follow(
        &mut self,
        request: &RequestContext<RoleServer>,
    ) -> Result<Stop, ErrorData> {
        request.ct.run_until_cancelled(self.relay(request)).await.ok_or_else(cancelled)
    }

    async fn relay(&mut self, request: &RequestContext<RoleServer>) -> Stop {
        loop {
            tokio::select! {
                biased;
                Some(progress) = self.progress.recv() => self.report(progress, request).await,
                end = &mut self.work => return Stop::Ended(end.unwrap_or_else(|lost| Err(lost.into()))),
                Some(asked) = self.questions.recv() => {
                    if !takes_forms(request) {
                        let why = "the client cannot ask a person";
                        let _ = asked.reply.send(Response::Unanswered(why.into()));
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

fn takes_forms(request: &RequestContext<RoleServer>) -> bool {
    let modes = request.client_capabilities().and_then(|client| client.elicitation);
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

fn is_stateless(request: &RequestContext<RoleServer>) -> bool {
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
}

#[async_trait]
impl CallHost for Host {
    fn idempotency_key(&self) -> Option<String> {
        self.idempotency_key.clone()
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
pub(super) struct Waiting(Arc<Mutex<HashMap<String, Parked>>>);

struct Parked {
    call: Call,
    asked: Asked,
    _expiry: AbortOnDropHandle<()>,
}

impl Waiting {
    pub(super) fn park(&self, call: Call, asked: Asked) -> InputRequiredResult {
        let ticket = uuid::Uuid::new_v4().to_string();
        let question = InputRequest::Elicitation(ElicitRequest::new(asked.form.params()));
        let (calls, key) = (Arc::downgrade(&self.0), ticket.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(ANSWER_TIMEOUT).await;
            drop(calls.upgrade().and_then(|calls| calls.lock().remove(&key)));
        });
        let parked = Parked { call, asked, _expiry: AbortOnDropHandle::new(expiry) };
        self.0.lock().insert(ticket.clone(), parked);
        InputRequiredResult::new(Some([(QUESTION_KEY.into(), question)].into()), Some(ticket))
    }

    pub(super) fn answer(
        &self,
        ticket: &str,
        responses: Option<InputResponses>,
    ) -> Result<Call, ErrorData> {
        let gone = || ErrorData::invalid_params("that question is no longer open", None);
        let Parked { call, asked, .. } = self.0.lock().remove(ticket).ok_or_else(gone)?;
        let result = responses.and_then(|mut all| all.remove(QUESTION_KEY));
        let response = match result.and_then(|result| serde_json::from_value(result).ok()) {
            Some(result) => asked.form.read(result),
            None => Response::Unanswered("the client brought no answer".into()),
        };
        let _ = asked.reply.send(response);
        Ok(call)
    }
}
