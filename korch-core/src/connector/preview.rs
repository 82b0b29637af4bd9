//! How a tool shows what a call would do.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::output::ToolError;

const TIMEOUT: Duration = Duration::from_secs(10);

type Describe = dyn Fn(Value) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync;

#[derive(Clone)]
pub(super) struct Previewer(Arc<Describe>);

impl Previewer {
    pub fn new<A: DeserializeOwned, F>(describe: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        Self(Arc::new(move |args| {
            let work = crate::json::from_arguments(args).map(&describe);
            async { work?.await }.boxed()
        }))
    }

    pub async fn show(&self, args: &Value) -> String {
        let work = AssertUnwindSafe(async { self.0(args.clone()).await }).catch_unwind();
        match tokio::time::timeout(TIMEOUT, work).await {
            Ok(Ok(Ok(preview))) => preview,
            Ok(Ok(Err(error))) => format!("(no preview: {})", error.message),
            Ok(Err(_)) => "(no preview: it panicked)".into(),
            Err(_) => "(no preview: it took too long)".into(),
        }
    }
}
