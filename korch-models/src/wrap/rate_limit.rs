use std::time::Duration;

use korch_core::{
    ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest, Pacer, Reply, async_trait,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::LONGEST_WAIT;

/// How long a 429 that names no wait holds requests back.
const USUAL_HOLD: Duration = Duration::from_secs(1);

/// Holds every request back after one was told to slow down, and can limit their rate.
///
/// Put it inside a [`Retry`](crate::Retry), so that each try counts.
#[derive(Debug)]
#[must_use]
pub struct RateLimit<G> {
    inner: G,
    pacer: Option<Pacer>,
    held_until: Mutex<Option<Instant>>,
}

impl<G> RateLimit<G> {
    /// With no limit but the provider's own.
    pub fn new(inner: G) -> Self {
        Self { inner, pacer: None, held_until: Mutex::default() }
    }

    /// Lets no 60 seconds hold more than so many requests.
    pub fn per_minute(self, requests: u32) -> Self {
        Self { pacer: Some(Pacer::per_minute(requests)), ..self }
    }

    fn hold(&self) -> Option<Instant> {
        self.held_until.lock().filter(|until| *until > Instant::now())
    }

    async fn wait(&self) {
        loop {
            while let Some(until) = self.hold() {
                sleep_until(until).await;
            }
            let Some(pacer) = &self.pacer else { return };
            pacer.wait().await;
            // A turn kept through a new hold would be spent late, on top of that minute's own.
            if self.hold().is_none() {
                return;
            }
        }
    }
}

#[async_trait]
impl<G: ModelGateway> ModelGateway for RateLimit<G> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        self.wait().await;
        self.inner.complete(request).await.inspect_err(|error| {
            let hold = error.retry_after.unwrap_or(USUAL_HOLD);
            if error.kind == ModelErrorKind::RateLimited && hold <= LONGEST_WAIT {
                let mut until = self.held_until.lock();
                *until = (*until).max(Some(Instant::now() + hold));
            }
        })
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }
}
