use std::fmt;

use futures::FutureExt;
use futures::future::BoxFuture;
use korch_core::{CallContext, Error, ToolError, async_trait};
use serde::Serialize;
use serde_json::Value;

use super::agent::Agent;
use crate::definition::{AgentSpec, node_setters};
use crate::steps::{Cx, Input};

type Function =
    dyn Fn(CallContext, Input) -> BoxFuture<'static, Result<Value, ToolError>> + Send + Sync;

/// A plain async function as an agent. It is guarded like a tool: if its run is cut off while it
/// works, a resume asks a person before calling it again, unless it is [`idempotent`](Self::idempotent).
///
/// ```
/// # use korch_swarm::{FnAgent, Input};
/// let count = FnAgent::new("count", |input: Input| async move {
///     Ok(input.objective().text.split_whitespace().count())
/// })
/// .idempotent();
/// ```
#[must_use]
pub struct FnAgent {
    spec: AgentSpec,
    function: Box<Function>,
    idempotent: bool,
}

impl FnAgent {
    /// An agent whose output is what the function returns.
    pub fn new<F, T>(
        id: impl Into<String>,
        function: impl Fn(Input) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
        T: Serialize,
    {
        Self::with_context(id, move |_, input| function(input))
    }

    /// As [`new`](Self::new), for a function that also gets a [`CallContext`].
    pub fn with_context<F, T>(
        id: impl Into<String>,
        function: impl Fn(CallContext, Input) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
        T: Serialize,
    {
        let function = Box::new(move |context, input| {
            function(context, input).map(|output| Ok(serde_json::to_value(output?)?)).boxed()
        });
        Self { spec: AgentSpec::new(id), function, idempotent: false }
    }

    /// Declares that a second call does no more than the first, so it is repeated after a crash.
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    node_setters!(spec);
}

#[async_trait]
impl Agent for FnAgent {
    fn spec(&self) -> AgentSpec {
        self.spec.clone()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        let input = cx.input().clone();
        let work = |context| (self.function)(context, input);
        if self.idempotent {
            cx.idempotent_step(&self.spec.id, work).await
        } else {
            cx.step(&self.spec.id, work).await
        }
    }
}

impl fmt::Debug for FnAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnAgent").field("spec", &self.spec).finish_non_exhaustive()
    }
}
