//! Calls whose work goes on elsewhere, and can be waited for again or cancelled by its handle.

use std::sync::Arc;

use futures::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::tool::Connector;
use crate::call_context::CallContext;
use crate::output::{ToolError, ToolOutput};

impl Connector {
    /// Says how to go on waiting for a call that was cut off after it had
    /// [kept a handle](CallContext::keep_handle). A resume calls this function in place of the
    /// tool's own, with a fresh timeout, and asks nobody. It must not start the work again: if the
    /// work cannot be found, it returns an error that is [in doubt](ToolError::in_doubt).
    pub fn rejoin<H, F, O>(self, wait: impl Fn(CallContext, H) -> F + Send + Sync + 'static) -> Self
    where
        H: DeserializeOwned,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Into<ToolOutput>,
    {
        let rejoiner = move |cx, handle| {
            let work = serde_json::from_value(handle).map(|handle| wait(cx, handle));
            let unfit = |why| {
                ToolError::new(format!("the call's handle is not one of this tool's: {why}"))
                    .in_doubt()
            };
            async move { work.map_err(unfit)?.await.map(O::into) }.boxed()
        };
        self.edit(|parts| parts.rejoiner = Some(Arc::new(rejoiner)))
    }

    /// Says how to stop the work behind a [handle](CallContext::keep_handle) when its call times
    /// out or its run is cancelled. The function has three seconds. It is not called when a run is
    /// only stopped, since a resume will [rejoin](Self::rejoin) the work.
    pub fn on_give_up<H, F>(
        self,
        cancel: impl Fn(CallContext, H) -> F + Send + Sync + 'static,
    ) -> Self
    where
        H: DeserializeOwned,
        F: Future<Output = ()> + Send + 'static,
    {
        let canceller = move |cx, handle| match serde_json::from_value(handle) {
            Ok(handle) => cancel(cx, handle).boxed(),
            Err(_) => std::future::ready(()).boxed(),
        };
        self.edit(|parts| parts.canceller = Some(Arc::new(canceller)))
    }

    /// Whether it can [rejoin](Self::rejoin) a call.
    pub fn can_rejoin(&self) -> bool {
        self.0.rejoiner.is_some()
    }

    /// As [`invoke`](Self::invoke), for the function that was given to [`rejoin`](Self::rejoin).
    ///
    /// # Errors
    /// As [`invoke`](Self::invoke); one in doubt if there is no such function.
    pub async fn invoke_rejoin(
        &self,
        cx: impl Into<CallContext>,
        handle: Value,
    ) -> Result<ToolOutput, ToolError> {
        let lacks = || ToolError::new("the tool cannot rejoin a call").in_doubt();
        let rejoiner = self.0.rejoiner.as_deref().ok_or_else(lacks)?;
        let cx = cx.into();
        cx.set_handle(Arc::new(handle.clone()));
        self.run(rejoiner, cx, handle).await
    }
}
