use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::error::Error;
use crate::output::ToolError;
use crate::schema::Schema;

const MAX_HANDLE_BYTES: usize = 16 << 10;

/// What a tool's handler knows of its call, and its way to reach the people behind the run.
///
/// The default belongs to no run; it serves for calling a [`Connector`](crate::Connector) directly.
#[derive(Clone)]
pub struct CallContext(Arc<Call<dyn CallHost>>);

struct Call<H: ?Sized> {
    cancellation: OnceLock<CancellationToken>,
    asking: Mutex<Asking>,
    handle: Mutex<Option<Arc<Value>>>,
    host: H,
}

/// The time that a call has spent waiting for people or for its host, which its timeout leaves out.
#[derive(Default)]
struct Asking {
    open: u32,
    since: Option<Instant>,
    past: Duration,
}

/// Has a call's timeout stand still, until it is dropped.
struct Untimed<'a>(&'a Mutex<Asking>);

impl<'a> Untimed<'a> {
    fn new(asking: &'a Mutex<Asking>) -> Self {
        let mut state = asking.lock();
        state.open += 1;
        state.since.get_or_insert_with(Instant::now);
        Self(asking)
    }
}

impl Drop for Untimed<'_> {
    fn drop(&mut self) {
        let mut asking = self.0.lock();
        asking.open -= 1;
        if asking.open == 0 {
            let waited = asking.since.take().map(|since| since.elapsed());
            asking.past += waited.unwrap_or_default();
        }
    }
}

impl CallContext {
    /// A context that this host answers for.
    pub fn new(host: impl CallHost) -> Self {
        Self(Arc::new(Call {
            cancellation: OnceLock::new(),
            asking: Mutex::default(),
            handle: Mutex::default(),
            host,
        }))
    }

    /// The id of the run.
    pub fn run_id(&self) -> &str {
        self.0.host.run_id()
    }

    /// The id of the agent that calls.
    pub fn agent(&self) -> &str {
        self.0.host.agent()
    }

    /// A key that is the same for every try of this call, across resumes, and for no other call.
    /// Only a read-only call that a power cut has erased can leave its key to another. Outside a
    /// run there is none.
    ///
    /// A read that has started before its reply is whole has no such key yet. If it asks for one it
    /// is dropped and made afresh, and its tool starts early no more.
    pub fn idempotency_key(&self) -> Option<String> {
        self.0.host.idempotency_key()
    }

    /// As [`idempotency_key`](Self::idempotency_key), but a read that has started early goes on,
    /// with a key for that try alone.
    pub fn request_key(&self) -> Option<String> {
        self.0.host.request_key()
    }

    /// The key with which anybody can give this call's result, with `Runs::give_result`, once it has
    /// ended as [pending](crate::ToolOutput::pending). Outside a run there is none.
    pub fn result_key(&self) -> Option<String> {
        Some(format!("{}@{}", self.idempotency_key()?, self.run_id()))
    }

    /// The value of this type that the caller gave the run with `.with(value)`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.host.values()?.get()
    }

    /// The run's [`Context`] as a value of this type.
    ///
    /// # Errors
    /// As [`Context::parse`].
    pub fn context<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.run_context().parse()
    }

    /// The run's [`Context`], as it is stored.
    pub fn run_context(&self) -> &Context {
        self.0.host.context()
    }

    /// The run's labels.
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.0.host.labels()
    }

    /// If the calling conversation has read outside text: its source. A tool that stores what it is
    /// given keeps this with that, and [says so](Self::read_outside) when it gives it out again.
    pub fn untrusted(&self) -> Option<String> {
        self.0.host.untrusted()
    }

    /// Says that this call has read outside text from this source, although its tool is not open-world.
    /// The conversation is untrusted from then on, and nothing in the result counts as trusted.
    pub fn read_outside(&self, source: &str) {
        self.0.host.read_outside(source);
    }

    /// Whether the call has read outside text, by saying so or from the shared state.
    pub fn has_read_outside(&self) -> bool {
        self.0.host.has_read_outside()
    }

    /// The host, once it lets the call act on its run.
    pub(crate) async fn admitted(&self) -> Result<&dyn CallHost, Error> {
        let _untimed = Untimed::new(&self.0.asking);
        self.0.host.admit().await?;
        Ok(&self.0.host)
    }

    /// Cancelled when the call is given up: it timed out, or its run stopped. The handler's future
    /// is dropped then, so only work that the handler has spawned needs to watch this.
    pub fn cancellation(&self) -> &CancellationToken {
        self.0.cancellation.get_or_init(CancellationToken::new)
    }

    /// Stores a handle to the work that this call has started elsewhere, such as a job's id. If the
    /// call is cut off from then on, a resume gives its latest handle to the tool's
    /// [`rejoin`](crate::Connector::rejoin). Known secrets in it are masked.
    ///
    /// # Errors
    /// If it is not JSON of at most 16 KiB, or the store fails. The call is in doubt then.
    pub async fn keep_handle(&self, handle: impl Serialize) -> Result<(), ToolError> {
        let not_kept = |why: String| {
            ToolError::new(format!("the call's handle could not be kept: {why}")).in_doubt()
        };
        let handle = serde_json::to_value(handle).map_err(|why| not_kept(why.to_string()))?;
        if handle.to_string().len() > MAX_HANDLE_BYTES {
            return Err(not_kept(format!("it has more than {MAX_HANDLE_BYTES} bytes")));
        }
        self.set_handle(Arc::new(handle.clone()));
        let kept = async { self.admitted().await?.keep_handle(handle).await };
        kept.await.map_err(|error| not_kept(error.message))
    }

    pub(crate) fn has_handle(&self) -> bool {
        self.0.handle.lock().is_some()
    }

    pub(crate) fn take_handle(&self) -> Option<Arc<Value>> {
        self.0.handle.lock().take()
    }

    pub(crate) fn set_handle(&self, handle: Arc<Value>) {
        *self.0.handle.lock() = Some(handle);
    }

    /// Tells the run's listener how far the call has come.
    pub fn progress(&self, progress: impl Into<Progress>) {
        self.0.host.notify(Notice::Progress(progress.into()));
    }

    /// Sends the run's listener a log line, at a level such as `info` or `warning`.
    pub fn log(&self, level: impl Into<String>, message: impl Into<String>) {
        self.0.host.notify(Notice::Log { level: level.into(), message: message.into() });
    }

    /// Asks a person, and waits. The run stays live and the call's timeout stands still.
    pub async fn ask(&self, question: impl Into<Question>) -> Response {
        let _untimed = Untimed::new(&self.0.asking);
        match self.admitted().await {
            Ok(host) => host.ask(question.into()).await,
            Err(error) => Response::Unanswered(error.message),
        }
    }

    pub(crate) fn time_spent_asking(&self) -> Duration {
        let asking = self.0.asking.lock();
        asking.past + asking.since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Default for CallContext {
    fn default() -> Self {
        struct NoRun;
        impl CallHost for NoRun {}
        Self::new(NoRun)
    }
}

impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("CallContext");
        fields.field("run_id", &self.run_id()).field("agent", &self.agent()).finish_non_exhaustive()
    }
}

/// Takes a state's value, null if it has none, and gives its next value and a result.
pub type StateChange<'a> = &'a mut (dyn FnMut(&Value) -> Result<(Value, Value), Error> + Send);

/// What stands behind a [`CallContext`]: the runtime, an MCP server, or a test's stand-in.
#[async_trait]
pub trait CallHost: Send + Sync + 'static {
    /// See [`CallContext::run_id`].
    fn run_id(&self) -> &str {
        ""
    }

    /// See [`CallContext::agent`].
    fn agent(&self) -> &str {
        ""
    }

    /// See [`CallContext::idempotency_key`].
    fn idempotency_key(&self) -> Option<String> {
        None
    }

    /// See [`CallContext::request_key`].
    fn request_key(&self) -> Option<String> {
        self.idempotency_key()
    }

    /// See [`CallContext::get`].
    fn values(&self) -> Option<&RunValues> {
        None
    }

    /// See [`CallContext::context`].
    fn context(&self) -> &Context {
        Context::none()
    }

    /// See [`CallContext::labels`].
    fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// See [`CallContext::untrusted`].
    fn untrusted(&self) -> Option<String> {
        None
    }

    /// See [`CallContext::read_outside`].
    fn read_outside(&self, _source: &str) {}

    /// See [`CallContext::has_read_outside`].
    fn has_read_outside(&self) -> bool {
        false
    }

    /// Waits until the call may use the state, keep a handle or ask. Its timeout stands still.
    async fn admit(&self) -> Result<(), Error> {
        Ok(())
    }

    /// See [`CallContext::state`]. It is null if nothing has set it.
    async fn state(&self, _key: &str) -> Result<Arc<Value>, Error> {
        Ok(Arc::default())
    }

    /// See [`CallContext::update_state`].
    async fn update_state(&self, key: &str, _change: StateChange<'_>) -> Result<Value, Error> {
        Err(Error::invalid(format!("the state `{key}` cannot be updated outside a run")))
    }

    /// See [`CallContext::keep_handle`].
    async fn keep_handle(&self, _handle: Value) -> Result<(), Error> {
        Ok(())
    }

    /// Takes the call's progress and log lines.
    fn notify(&self, _notice: Notice) {}

    /// See [`CallContext::ask`].
    async fn ask(&self, _question: Question) -> Response {
        Response::Unanswered("there is nobody to ask".into())
    }
}

/// News from a call that is still running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// How far it has come.
    Progress(Progress),
    /// A log line.
    Log {
        /// A level such as `info` or `warning`.
        level: String,
        /// The line.
        message: String,
    },
}

/// How far a call has come. Made from a message, or field by field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The work done, in any unit.
    pub done: f64,
    /// All the work, if known.
    pub total: Option<f64>,
    /// What is going on.
    pub message: Option<String>,
}

impl<T: Into<String>> From<T> for Progress {
    fn from(message: T) -> Self {
        Self { message: Some(message.into()), ..Self::default() }
    }
}

/// A question for a person. Made from a string.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Question {
    /// What is asked.
    pub text: String,
    /// The form to fill in. The answer is then JSON text that fits it.
    pub schema: Option<Schema>,
}

impl Question {
    /// Asks for a JSON value that fits this schema. For an object with one field, a person may
    /// give that field's value alone.
    #[must_use]
    pub fn schema(mut self, schema: impl Into<Schema>) -> Self {
        self.schema = Some(schema.into());
        self
    }
}

impl<T: Into<String>> From<T> for Question {
    fn from(text: T) -> Self {
        Self { text: text.into(), schema: None }
    }
}

/// What came of a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// The answer.
    Answered(String),
    /// The person said no, for this reason.
    Declined(String),
    /// Nobody could be asked, or the question was put aside, for this reason.
    Unanswered(String),
}

/// The typed values that a caller gives one run, one of each type. They are never stored.
#[derive(Clone, Debug, Default)]
pub struct RunValues(Vec<(TypeId, Arc<dyn Any + Send + Sync>)>);

impl RunValues {
    /// Adds a value, in place of any other of its type.
    pub fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.0.retain(|(kind, _)| *kind != TypeId::of::<T>());
        self.0.push((TypeId::of::<T>(), Arc::new(value)));
    }

    /// Whether there is a value of this type.
    pub fn has(&self, kind: TypeId) -> bool {
        self.0.iter().any(|(known, _)| *known == kind)
    }

    /// The value of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.iter().find_map(|(_, value)| value.downcast_ref())
    }
}
