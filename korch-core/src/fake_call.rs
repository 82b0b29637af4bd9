use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::call_context::{
    CallContext, CallHost, Notice, Question, Response, RunValues, StateChange,
};
use crate::context::Context;
use crate::error::Error;

/// Stands in for a run in a test of a tool or a hook. Give a reference to it in place of a
/// [`CallContext`], and read afterwards what the code said and asked. Its clones share one state.
#[derive(Clone, Debug)]
#[must_use]
pub struct FakeCall {
    run_id: String,
    agent: String,
    idempotency_key: String,
    context: Context,
    labels: BTreeMap<String, String>,
    untrusted: Option<String>,
    values: RunValues,
    exchange: Arc<Mutex<Exchange>>,
}

#[derive(Debug, Default)]
struct Exchange {
    responses: VecDeque<Response>,
    questions: Vec<Question>,
    notices: Vec<Notice>,
    handle: Option<Value>,
    state: BTreeMap<String, Arc<Value>>,
    has_read_outside: bool,
}

impl Default for FakeCall {
    fn default() -> Self {
        Self {
            run_id: "test-run".into(),
            agent: "test-agent".into(),
            idempotency_key: "test-key".into(),
            context: Context::default(),
            labels: BTreeMap::new(),
            untrusted: None,
            values: RunValues::default(),
            exchange: Arc::default(),
        }
    }
}

impl FakeCall {
    /// A call of `test-agent` in `test-run`, under the key `test-key`, with no context.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what [`CallContext::run_id`] gives.
    pub fn run_id(self, id: impl Into<String>) -> Self {
        Self { run_id: id.into(), ..self }
    }

    /// Sets what [`CallContext::agent`] gives.
    pub fn agent(self, id: impl Into<String>) -> Self {
        Self { agent: id.into(), ..self }
    }

    /// Sets what [`CallContext::idempotency_key`] gives.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: key.into(), ..self }
    }

    /// Sets what [`CallContext::context`] reads.
    ///
    /// # Errors
    /// As [`Context::new`].
    pub fn context(self, context: impl Serialize) -> Result<Self, Error> {
        Ok(Self { context: Context::new(context)?, ..self })
    }

    /// Adds one of the [labels](CallContext::labels).
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Sets what [`CallContext::untrusted`] gives.
    pub fn untrusted(self, source: impl Into<String>) -> Self {
        Self { untrusted: Some(source.into()), ..self }
    }

    /// Adds a value for [`CallContext::get`].
    pub fn with<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.values.insert(value);
        self
    }

    /// Adds the answer to the next [question](CallContext::ask). One past the last is unanswered.
    pub fn answer(self, text: impl Into<String>) -> Self {
        self.respond(Response::Answered(text.into()))
    }

    /// As [`answer`](Self::answer), for a question that the person declines.
    pub fn decline(self, reason: impl Into<String>) -> Self {
        self.respond(Response::Declined(reason.into()))
    }

    fn respond(self, response: Response) -> Self {
        self.exchange.lock().responses.push_back(response);
        self
    }

    /// What was asked so far.
    pub fn questions(&self) -> Vec<Question> {
        self.exchange.lock().questions.clone()
    }

    /// The latest handle that was [kept](CallContext::keep_handle).
    pub fn handle(&self) -> Option<Value> {
        self.exchange.lock().handle.clone()
    }

    /// The progress and the log lines so far.
    pub fn notices(&self) -> Vec<Notice> {
        self.exchange.lock().notices.clone()
    }
}

impl From<FakeCall> for CallContext {
    fn from(call: FakeCall) -> Self {
        Self::new(Host(call))
    }
}

impl From<&FakeCall> for CallContext {
    fn from(call: &FakeCall) -> Self {
        call.clone().into()
    }
}

struct Host(FakeCall);

#[async_trait]
impl CallHost for Host {
    fn run_id(&self) -> &str {
        &self.0.run_id
    }

    fn agent(&self) -> &str {
        &self.0.agent
    }

    fn idempotency_key(&self) -> Option<String> {
        Some(self.0.idempotency_key.clone())
    }

    fn values(&self) -> Option<&RunValues> {
        Some(&self.0.values)
    }

    fn context(&self) -> &Context {
        &self.0.context
    }

    fn labels(&self) -> BTreeMap<String, String> {
        self.0.labels.clone()
    }

    fn untrusted(&self) -> Option<String> {
        self.0.untrusted.clone()
    }

    fn read_outside(&self, _source: &str) {
        self.0.exchange.lock().has_read_outside = true;
    }

    fn has_read_outside(&self) -> bool {
        self.0.exchange.lock().has_read_outside
    }

    async fn state(&self, key: &str) -> Result<Arc<Value>, Error> {
        Ok(self.0.exchange.lock().state.get(key).cloned().unwrap_or_default())
    }

    async fn update_state(&self, key: &str, change: StateChange<'_>) -> Result<Value, Error> {
        let mut exchange = self.0.exchange.lock();
        let value = exchange.state.entry(key.into()).or_default();
        let (new, result) = change(value)?;
        *value = new.into();
        Ok(result)
    }

    async fn keep_handle(&self, handle: Value) -> Result<(), Error> {
        self.0.exchange.lock().handle = Some(handle);
        Ok(())
    }

    fn notify(&self, notice: Notice) {
        self.0.exchange.lock().notices.push(notice);
    }

    async fn ask(&self, question: Question) -> Response {
        let mut exchange = self.0.exchange.lock();
        exchange.questions.push(question);
        let unscripted = || Response::Unanswered("the test has no answer left".into());
        exchange.responses.pop_front().unwrap_or_else(unscripted)
    }
}
