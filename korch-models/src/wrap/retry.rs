use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use korch_core::{
    Delta, HumanDuration, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest, Reply,
    async_trait,
};

use super::MAX_WAIT;

/// Tries again after a passing fault, waiting longer each time and as long as the provider asks.
#[derive(Debug)]
#[must_use]
pub struct Retry<G> {
    inner: G,
    backoff: ExponentialBuilder,
}

impl<G> Retry<G> {
    /// Three further tries. The first wait is 0.5 to 1 s, and it doubles up to 30 to 60 s.
    pub fn new(inner: G) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(Duration::from_secs(30))
            .with_max_times(3)
            .with_jitter();
        Self { inner, backoff }
    }

    /// Sets the number of further tries.
    pub fn retries(self, retries: u32) -> Self {
        Self { backoff: self.backoff.with_max_times(retries as usize), ..self }
    }

    pub(crate) async fn repeat<T, F: Future<Output = Result<T, ModelError>>>(
        &self,
        agent: &str,
        attempt: impl Fn() -> F,
        before_waiting: impl Fn(),
    ) -> Result<T, ModelError> {
        let mut waits = self.backoff.build();
        loop {
            let mut error = match attempt().await {
                Err(error) if is_passing(&error) => error,
                settled => return settled,
            };
            let asked = error.retry_after.unwrap_or_default();
            if asked > MAX_WAIT {
                let asked = HumanDuration(Duration::from_secs(asked.as_secs()));
                error.message += &format!(" (the provider asks for a wait of {asked})");
                return Err(error);
            }
            let Some(wait) = waits.next().map(|wait| wait.max(asked)) else { return Err(error) };
            tracing::warn!(agent, "{error}; trying again in {wait:.1?}");
            before_waiting();
            tokio::time::sleep(wait).await;
        }
    }
}

#[async_trait]
impl<G: ModelGateway> ModelGateway for Retry<G> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let restart = || request.emit(Delta::Restart);
        self.repeat(request.agent, || self.inner.complete(request), restart).await
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }
}

pub(super) fn is_passing(error: &ModelError) -> bool {
    matches!(error.kind, ModelErrorKind::Passing | ModelErrorKind::RateLimited)
}
