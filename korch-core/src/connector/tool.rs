//! A tool as a value, and how one is made.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::preview::Previewer;
use super::reconcile::{Reconciled, Reconciler, reconciler};
use super::spec::ToolSpec;
use crate::call_context::CallContext;
use crate::code::ErrorCode;
use crate::output::{ToolError, ToolOutput};
use crate::pacer::Pacer;
use crate::schema::Schema;
use crate::secrets::Secret;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) type CallResult = Result<ToolOutput, ToolError>;
pub(super) type Handler =
    dyn Fn(CallContext, Value) -> BoxFuture<'static, CallResult> + Send + Sync;
type Canceller = Arc<dyn Fn(CallContext, Value) -> BoxFuture<'static, ()> + Send + Sync>;

/// A tool: a spec and the function behind it. Cheap to clone, and the same wherever it came from.
///
/// ```
/// use korch_core::Connector;
///
/// /// Look up today's weather for a city.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Weather { city: String }
///
/// let weather = Connector::new("weather", |args: Weather| async move {
///     Ok(format!("sunny in {}", args.city))
/// })
/// .read_only();
/// assert_eq!(weather.spec().description, "Look up today's weather for a city.");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Connector(pub(super) Arc<Parts>);

#[derive(Clone)]
pub(super) struct Parts {
    spec: Arc<ToolSpec>,
    pub handler: Arc<Handler>,
    pub reconciler: Option<Reconciler>,
    pub rejoiner: Option<Arc<Handler>>,
    pub canceller: Option<Canceller>,
    previewer: Option<Previewer>,
    is_preview_pinned: bool,
    reason_to_ask: Option<String>,
    pub timeout: Duration,
    pacer: Option<Arc<Pacer>>,
    secrets: Vec<Secret>,
    provider: Option<Arc<ToolProvider>>,
    pub is_in_client: bool,
}

/// What stands behind a set of tools, such as an MCP server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolProvider {
    /// Its name, as people know it.
    pub name: String,
    /// Tells it from any other, and stays the same from process to process. An approval holds only
    /// while this does. Only its digest is stored.
    pub identity: String,
    /// How to use its tools. Each agent that mounts one of them is told this once.
    pub instructions: String,
    /// Whether it is part of korch, and so no server whose hints a user could correct.
    pub is_built_in: bool,
    /// If it is confined, the real paths that it can read. A swarm refuses a store among them.
    pub reach: Vec<std::path::PathBuf>,
}

impl ToolProvider {
    /// A provider with no instructions.
    pub fn new(name: impl Into<String>, identity: impl Into<String>) -> Self {
        Self { name: name.into(), identity: identity.into(), ..Self::default() }
    }
}

impl Connector {
    /// A tool from an async function. Its argument's type gives the schema, and that type's doc
    /// comment the description.
    pub fn new<A, F, O>(
        name: impl Into<String>,
        handler: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<ToolOutput>,
    {
        Self::with_context(name, move |_, args| handler(args))
    }

    /// As [`new`](Self::new), for a function that also gets a clone of `state` at each call.
    pub fn with_state<S, A, F, O>(
        name: impl Into<String>,
        state: S,
        handler: impl Fn(S, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<ToolOutput>,
    {
        Self::new(name, move |args| handler(state.clone(), args))
    }

    /// As [`new`](Self::new), for a function that also gets the call's [`CallContext`].
    pub fn with_context<A, F, O>(
        name: impl Into<String>,
        handler: impl Fn(CallContext, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<ToolOutput>,
    {
        let mut schema = Schema::of::<A>().as_value().clone();
        let doc = schema.as_object_mut().and_then(|fields| fields.shift_remove("description"));
        let spec = ToolSpec::new(name, doc.as_ref().and_then(Value::as_str).unwrap_or(""), schema);
        Self::from_spec(spec, move |cx, args| {
            let work = crate::json::from_arguments(args).map(|args| handler(cx, args));
            let unfit = |why| ToolError::with_code(ErrorCode::ToolInvalidArguments, why);
            async move { work.map_err(unfit)?.await }
        })
    }

    /// As [`new`](Self::new), for a function that blocks. It runs on a thread of its own, so the
    /// run goes on and the timeout holds; the thread itself cannot be stopped.
    pub fn blocking<A, O>(
        name: impl Into<String>,
        handler: impl Fn(A) -> Result<O, ToolError> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        O: Into<ToolOutput> + Send + 'static,
    {
        Self::with_state(name, Arc::new(handler), |handler, args: A| async move {
            tokio::task::spawn_blocking(move || handler(args)).await?
        })
    }

    /// As [`new`](Self::new), for a function that names an error type of its own, such as one that
    /// returns `anyhow::Result`. `new` fixes that type, so that a closure need not name it.
    pub fn fallible<A, F, O, E>(
        name: impl Into<String>,
        handler: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<O, E>> + Send + 'static,
        O: Into<ToolOutput>,
        E: Into<ToolError>,
    {
        Self::fallible_with_context(name, move |_, args| handler(args))
    }

    /// As [`fallible`](Self::fallible), for a function that also gets the call's [`CallContext`].
    pub fn fallible_with_context<A, F, O, E>(
        name: impl Into<String>,
        handler: impl Fn(CallContext, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<O, E>> + Send + 'static,
        O: Into<ToolOutput>,
        E: Into<ToolError>,
    {
        Self::with_context(name, move |cx, args| {
            let work = handler(cx, args);
            async move { work.await.map_err(E::into) }
        })
    }

    /// A tool from a raw schema, whose function takes the checked arguments as a JSON object.
    pub fn from_spec<F, O>(
        spec: ToolSpec,
        handler: impl Fn(CallContext, Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<ToolOutput>,
    {
        Self(Arc::new(Parts {
            spec: Arc::new(spec),
            handler: Arc::new(move |cx, args| {
                handler(cx, args).map(|end| end.map(O::into)).boxed()
            }),
            reconciler: None,
            rejoiner: None,
            canceller: None,
            previewer: None,
            is_preview_pinned: false,
            reason_to_ask: None,
            timeout: DEFAULT_TIMEOUT,
            pacer: None,
            secrets: Vec::new(),
            provider: None,
            is_in_client: false,
        }))
    }

    pub(super) fn edit(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    fn edit_spec(self, change: impl FnOnce(&mut ToolSpec)) -> Self {
        self.edit(|parts| change(Arc::make_mut(&mut parts.spec)))
    }

    /// Gives the tool another name.
    pub fn rename(self, name: impl Into<String>) -> Self {
        self.edit_spec(|spec| spec.name = name.into())
    }

    /// Sets the description that the model reads.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.edit_spec(|spec| spec.description = description.into())
    }

    /// Declares that the tool changes nothing: its calls overlap, and are repeated after a crash.
    pub fn read_only(self) -> Self {
        self.edit_spec(|spec| spec.hints.read_only = Some(true))
    }

    /// Declares that the tool may destroy something: a call waits for approval unless allowed.
    pub fn destructive(self) -> Self {
        self.edit_spec(|spec| {
            spec.hints.read_only = Some(false);
            spec.hints.destructive = Some(true);
        })
    }

    /// Declares that the tool reaches what others control, such as the web or a mailbox. Its results
    /// are then outside text; and after any such text its own calls ask, unless they only read.
    pub fn open_world(self) -> Self {
        self.edit_spec(|spec| spec.hints.open_world = Some(true))
    }

    /// Has its calls ask once their conversation has read outside text, unless a rule allows them.
    /// Unlike those of an [open-world](Self::open_world) tool, its own results are trusted.
    pub fn guarded(self) -> Self {
        self.edit_spec(|spec| spec.hints.guarded = Some(true))
    }

    /// Declares that a second call does no more than the first, so it is repeated after a crash.
    ///
    /// That must hold for equal arguments alone: a model's own second try, and a fork's, have
    /// another [idempotency key](crate::CallContext::idempotency_key).
    pub fn idempotent(self) -> Self {
        self.edit_spec(|spec| spec.hints.idempotent = Some(true))
    }

    /// Says how to find out whether a call in doubt took effect. The function gets that call's
    /// [idempotency key](CallContext::idempotency_key) and arguments, and must change nothing. A
    /// person is asked only if it says [`Unknown`](Reconciled::Unknown), fails or times out.
    pub fn reconcile<A, F>(
        self,
        look_up: impl Fn(CallContext, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<Reconciled, ToolError>> + Send + 'static,
    {
        self.edit(|parts| parts.reconciler = Some(reconciler(look_up)))
    }

    /// Says how to show a person what a call would do, such as by a diff. The function runs when a
    /// call asks for approval, has ten seconds, and must change nothing.
    pub fn preview<A, F>(self, describe: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        self.edit(|parts| parts.previewer = Some(Previewer::new(describe)))
    }

    /// Has an approval hold only while the call's [preview](Self::preview) stays the same. If that
    /// differs when the call is to be made, it asks again.
    pub fn pin_preview(self) -> Self {
        self.edit(|parts| parts.is_preview_pinned = true)
    }

    /// Has every call ask, for this reason. Neither an `allow` rule nor "always allow" lifts that.
    pub fn always_ask(self, reason: impl Into<String>) -> Self {
        self.edit(|parts| parts.reason_to_ask = Some(reason.into()))
    }

    /// Sets how long a call may take; 5 minutes by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.edit(|parts| parts.timeout = timeout)
    }

    /// Allows so many calls a minute, over all agents and runs. Further calls wait.
    pub fn rate_limit(self, calls_a_minute: u32) -> Self {
        self.paced_by(Arc::new(Pacer::per_minute(calls_a_minute)))
    }

    /// Puts the tool under a rate limit that other tools share.
    pub fn paced_by(self, pacer: Arc<Pacer>) -> Self {
        self.edit(|parts| parts.pacer = Some(pacer))
    }

    /// Names a secret that the tool knows, so that every swarm that has the tool masks it.
    pub fn secret(self, secret: impl Into<Secret>) -> Self {
        self.edit(|parts| parts.secrets.push(secret.into()))
    }

    /// Says what stands behind the tool.
    pub fn provided_by(self, provider: impl Into<Arc<ToolProvider>>) -> Self {
        self.edit(|parts| parts.provider = Some(provider.into()))
    }

    /// What stands behind the tool, if it has said.
    pub fn provider(&self) -> Option<&Arc<ToolProvider>> {
        self.0.provider.as_ref()
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    /// The tool as a model sees it.
    pub fn spec(&self) -> &Arc<ToolSpec> {
        &self.0.spec
    }

    /// The secrets that the tool knows.
    pub fn secrets(&self) -> &[Secret] {
        &self.0.secrets
    }

    /// The tool's rate limit.
    pub fn pacer(&self) -> Option<&Pacer> {
        self.0.pacer.as_deref()
    }

    /// Why it [always asks](Self::always_ask), if it does.
    pub fn reason_to_ask(&self) -> Option<&str> {
        self.0.reason_to_ask.as_deref()
    }

    /// Whether its preview is [pinned](Self::pin_preview).
    pub fn is_preview_pinned(&self) -> bool {
        self.0.is_preview_pinned
    }

    /// Whether it has a [preview](Self::preview).
    pub fn has_preview(&self) -> bool {
        self.0.previewer.is_some()
    }

    /// What a call would do, or why that cannot be shown; `None` if the tool has no
    /// [preview](Self::preview).
    pub async fn preview_of(&self, args: &Value) -> Option<String> {
        Some(self.0.previewer.as_ref()?.show(args).await)
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connector").field(self.spec()).finish()
    }
}
