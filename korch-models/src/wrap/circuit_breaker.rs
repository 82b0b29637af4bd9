use std::time::Duration;

use korch_core::{ModelError, ModelGateway, ModelInfo, ModelRequest, Reply, async_trait};
use parking_lot::Mutex;
use tokio::time::Instant;

/// So many outages in a row, and requests go one at a time.
const FAILURES_TO_SUSPECT: u32 = 3;
/// How long requests fail without being sent.
const COOL_DOWN: Duration = Duration::from_secs(30);

/// Stops asking a model that is down, or whose key is wrong.
///
/// After three [outages](ModelError::is_outage) with no answer between them, one request goes alone
/// while the others wait. If that fails too, requests fail at once with its error for 30 seconds.
/// Put this around a [`Retry`](crate::Retry), so that only a request's last try counts.
#[derive(Debug)]
#[must_use]
pub struct CircuitBreaker<G> {
    inner: G,
    state: Mutex<State>,
    /// Held by the request that goes alone.
    probe: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct State {
    answers: u64,
    failures: u32,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    until: Instant,
    error: ModelError,
    /// The agent whose probe failed. Its requests may be the cause, so one other gets a probe too.
    only_for: Option<String>,
}

impl State {
    fn is_suspect(&self) -> bool {
        self.failures >= FAILURES_TO_SUSPECT
    }

    fn refusal(&self, agent: &str) -> Option<ModelError> {
        let open = self.open.as_ref().filter(|open| open.until > Instant::now())?;
        open.only_for.as_ref().is_none_or(|only| only == agent).then(|| open.error.clone())
    }

    fn trip(&mut self, agent: &str, error: &ModelError) {
        let mut error = error.clone();
        error.message += " (so this request was not sent)";
        let only_for = self.open.is_none().then(|| agent.to_owned());
        self.open = Some(Open { until: Instant::now() + COOL_DOWN, error, only_for });
    }
}

impl<G> CircuitBreaker<G> {
    /// Guards this gateway.
    pub fn new(inner: G) -> Self {
        Self { inner, state: Mutex::default(), probe: tokio::sync::Mutex::default() }
    }
}

#[async_trait]
impl<G: ModelGateway> ModelGateway for CircuitBreaker<G> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let refused = || self.state.lock().refusal(request.agent).map_or(Ok(()), Err);
        let mut probe = None;
        if self.state.lock().is_suspect() {
            refused()?;
            let turn = self.probe.lock().await;
            refused()?;
            probe = self.state.lock().is_suspect().then_some(turn);
        }
        let answers_before = self.state.lock().answers;
        let result = self.inner.complete(request).await;
        let mut state = self.state.lock();
        match &result {
            // Others were answered meanwhile, so the fault was this request's own.
            Err(error) if error.is_outage && state.answers > answers_before => {}
            Err(error) if error.is_outage && probe.is_some() => state.trip(request.agent, error),
            Err(error) if error.is_outage => state.failures = state.failures.saturating_add(1),
            _ => *state = State { answers: state.answers + 1, ..State::default() },
        }
        result
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }
}
