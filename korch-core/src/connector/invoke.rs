//! How a tool's functions are run: under a timeout, with a panic as an error.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::Value;

use super::reconcile::Reconciled;
use super::tool::{CallResult, Connector, Handler};
use crate::call_context::CallContext;
use crate::code::ErrorCode;
use crate::output::{ToolError, ToolOutput};
use crate::text::panic_message;

/// Less than a cancelled run waits for its calls.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

impl Connector {
    /// Calls the tool outside any run: checks the arguments, waits for the rate limit, and invokes.
    ///
    /// # Errors
    /// As [`ToolSpec::check`](crate::ToolSpec::check) and [`invoke`](Self::invoke).
    pub async fn call(&self, args: Value) -> Result<ToolOutput, ToolError> {
        self.call_with(CallContext::default(), args).await
    }

    /// As [`call`](Self::call), with a context of the caller's own, such as a
    /// [`FakeCall`](crate::FakeCall).
    ///
    /// # Errors
    /// As [`call`](Self::call).
    pub async fn call_with(
        &self,
        cx: impl Into<CallContext>,
        mut args: Value,
    ) -> Result<ToolOutput, ToolError> {
        self.spec().check(&mut args)?;
        if let Some(pacer) = self.pacer() {
            pacer.wait().await;
        }
        self.invoke(cx.into(), args).await
    }

    /// The last part of a call alone: runs the function under its timeout. This is for a runtime,
    /// which has its own steps to take after the check and after the rate limit.
    ///
    /// # Errors
    /// The function's own error; `TOOL_EXECUTION_FAILED` if it panics; `TOOL_TIMEOUT`.
    pub fn invoke(
        &self,
        cx: CallContext,
        args: Value,
    ) -> impl Future<Output = Result<ToolOutput, ToolError>> + Send {
        self.run(&*self.0.handler, cx, args)
    }

    pub(super) async fn run(
        &self,
        function: &Handler,
        cx: CallContext,
        input: Value,
    ) -> CallResult {
        let mut unfinished = CancelOnDrop(Some(&cx));
        let _orphan = Orphan { tool: self, cx: &cx };
        let work = AssertUnwindSafe(async { function(cx.clone(), input).await });
        let end = tokio::select! {
            biased;
            end = work.catch_unwind() => end,
            // Boxed when first needed, so that a call which never waits sets no timer.
            () = async { Box::pin(self.run_out_of_time(&cx)).await } => {
                Box::pin(self.give_up(&cx)).await;
                let why = format!("no result within {:?}; the call may have taken effect", self.0.timeout);
                return Err(ToolError::with_code(ErrorCode::ToolTimeout, why));
            }
        };
        unfinished.0 = None;
        cx.take_handle();
        end.unwrap_or_else(|panic| {
            let why = format!("the tool panicked: {}", panic_message(&*panic));
            Err(ToolError::new(why).in_doubt())
        })
    }

    /// Finds out whether a call in doubt took effect; `None` if the tool has no way to
    /// [do so](Self::reconcile).
    pub async fn look_up(
        &self,
        cx: impl Into<CallContext>,
        args: Value,
    ) -> Option<Result<Reconciled, ToolError>> {
        let (reconciler, cx) = (self.0.reconciler.as_ref()?, cx.into());
        let work = AssertUnwindSafe(async { reconciler(cx, args).await }).catch_unwind();
        Some(match tokio::time::timeout(self.0.timeout, work).await {
            Ok(Ok(found)) => found,
            Ok(Err(panic)) => {
                Err(ToolError::new(format!("it panicked: {}", panic_message(&*panic))))
            }
            Err(_) => Err(ToolError::new(format!("it had no answer within {:?}", self.0.timeout))),
        })
    }

    async fn run_out_of_time(&self, cx: &CallContext) {
        let mut left = self.0.timeout;
        let mut excused = Duration::ZERO;
        while !left.is_zero() {
            tokio::time::sleep(left).await;
            // The time spent waiting for a person does not count.
            let asking = cx.time_spent_asking();
            left = asking.saturating_sub(excused);
            excused = asking;
        }
    }

    /// [Stops the work](Self::on_give_up) of the unfinished call that has this context, if it has
    /// kept a handle. This is for a runtime that drops a call for good.
    pub async fn give_up(&self, cx: &CallContext) {
        let Some((cancel, handle)) = self.0.canceller.as_ref().zip(cx.take_handle()) else {
            return;
        };
        let work =
            AssertUnwindSafe(async { cancel(cx.clone(), Arc::unwrap_or_clone(handle)).await });
        tokio::time::timeout(CANCEL_TIMEOUT, work.catch_unwind()).await.ok();
    }
}

struct CancelOnDrop<'a>(Option<&'a CallContext>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(cx) = self.0 {
            cx.cancellation().cancel();
        }
    }
}

/// Gives up a call that is dropped outside any run, where nothing could rejoin it.
struct Orphan<'a> {
    tool: &'a Connector,
    cx: &'a CallContext,
}

impl Drop for Orphan<'_> {
    fn drop(&mut self) {
        if self.tool.0.canceller.is_some()
            && self.cx.run_id().is_empty()
            && self.cx.has_handle()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (tool, cx) = (self.tool.clone(), self.cx.clone());
            runtime.spawn(async move { tool.give_up(&cx).await });
        }
    }
}
