//! How a tool finds out whether a call in doubt took effect.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::call_context::CallContext;
use crate::output::{ToolError, ToolOutput};

/// What became of a call that began and has no known end.
#[derive(Clone, Debug, PartialEq)]
pub enum Reconciled {
    /// It took effect, and this is its result.
    Done(ToolOutput),
    /// It did not take effect, and never will. A request that may still be on its way is `Unknown`.
    NotDone,
    /// It cannot be told, so a person is asked.
    Unknown,
}

impl Reconciled {
    /// It took effect, and this is its result.
    pub fn done(result: impl Into<ToolOutput>) -> Self {
        Self::Done(result.into())
    }
}

pub(super) type Reconciler = Arc<
    dyn Fn(CallContext, Value) -> BoxFuture<'static, Result<Reconciled, ToolError>> + Send + Sync,
>;

pub(super) fn reconciler<A: serde::de::DeserializeOwned, F>(
    look_up: impl Fn(CallContext, A) -> F + Send + Sync + 'static,
) -> Reconciler
where
    F: Future<Output = Result<Reconciled, ToolError>> + Send + 'static,
{
    Arc::new(move |call, args| {
        let work = crate::json::from_arguments(args).map(|args| look_up(call, args));
        async { work?.await }.boxed()
    })
}
