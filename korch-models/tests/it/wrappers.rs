//! Retry, fallback, rate limit and circuit breaker, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use korch_core::ModelErrorKind::{
    self, ContextFull, Lasting, Passing, QuotaSpent, RateLimited, Unavailable,
};
use korch_core::{
    Delta, ModelError, ModelGateway, ModelRequest, Reply, ScriptedGateway, ToolList, async_trait,
};
use korch_models::{CircuitBreaker, Fallback, RateLimit, Retry};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::greet;

fn failing(kind: ModelErrorKind, wait: Option<u64>, times: usize) -> ScriptedGateway {
    let mut error = ModelError::new(kind, "no");
    error.retry_after = wait.map(Duration::from_secs);
    (0..times).fold(ScriptedGateway::new(), |script, _| script.fail(error.clone()))
}

#[tokio::test(start_paused = true)]
async fn only_passing_faults_are_retried_and_only_spent_ones_fall_back() {
    for (kind, wait, tries, falls_back) in [
        (Passing, None, 4, true),
        (RateLimited, Some(5), 4, true),
        (RateLimited, Some(u64::MAX), 1, true),
        (QuotaSpent, None, 1, true),
        (Unavailable, None, 1, true),
        (ContextFull, None, 1, false),
        (Lasting, None, 1, false),
    ] {
        let first = failing(kind, wait, 9);
        let spare = ScriptedGateway::new().say("spare");
        let outcome = greet(&Fallback::new(Retry::new(RateLimit::new(first.clone())), spare)).await;
        assert_eq!((first.requests().len(), outcome.is_ok()), (tries, falls_back), "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_listener_hears_of_each_new_start_and_waits_grow() {
    let model =
        Fallback::new(Retry::new(failing(Passing, None, 4)), ScriptedGateway::new().say("ok"));
    let (began, tools, heard) = (Instant::now(), ToolList::default(), Mutex::new(vec![]));
    let listen = |piece: Delta<'_>| heard.lock().push(piece == Delta::Restart);
    let mut request = ModelRequest::new(&[], &tools);
    request.deltas = Some(&listen);
    assert_eq!(model.complete(request).await.unwrap().warnings.len(), 1);
    assert_eq!(*heard.lock(), [true, true, true, true, false]);
    assert!((3500..7100).contains(&began.elapsed().as_millis()));
}

#[tokio::test(start_paused = true)]
async fn one_429_holds_every_agent_back() {
    let model = Retry::new(RateLimit::new(failing(RateLimited, Some(20), 1).say("a").say("b")));
    let began = Instant::now();
    let timed = async || greet(&model).await.map(|_| began.elapsed().as_secs());
    assert_eq!(tokio::join!(timed(), timed()), (Ok(20), Ok(20)));
}

#[tokio::test(start_paused = true)]
async fn a_retry_counts_against_the_rate_limit() {
    let model = Retry::new(RateLimit::new(failing(Passing, None, 1).say("ok")).per_minute(1));
    let began = Instant::now();
    greet(&model).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 60);
}

#[tokio::test]
async fn when_both_fail_the_spare_decides_what_happens_next() {
    let model = Fallback::new(failing(QuotaSpent, None, 1), failing(ContextFull, None, 1));
    let error = greet(&model).await.unwrap_err();
    assert_eq!((error.kind, &*error.message), (ContextFull, "no; then its fallback failed: no"));
}

/// Takes so many requests in any span of time, each for 200 ms, and refuses the rest at once.
struct Limited {
    allowed: usize,
    span: Duration,
    wait: Option<Duration>,
    served: Mutex<Vec<Instant>>,
    refused: Mutex<usize>,
}

#[async_trait]
impl ModelGateway for Limited {
    async fn complete(&self, _: ModelRequest<'_>) -> Result<Reply, ModelError> {
        if self.served.lock().iter().filter(|at| at.elapsed() < self.span).count() >= self.allowed {
            *self.refused.lock() += 1;
            let mut error = ModelError::new(RateLimited, "slow down");
            error.retry_after = self.wait;
            return Err(error);
        }
        self.served.lock().push(Instant::now());
        tokio::time::sleep(Duration::from_millis(200)).await;
        Ok(Reply::say("ok"))
    }
}

/// How many of so many requests fail, when 32 are made at a time.
async fn fan_out(model: &dyn ModelGateway, items: usize) -> usize {
    let results = stream::iter(0..items).map(|_| greet(model)).buffer_unordered(32);
    results.filter(|result| std::future::ready(result.is_err())).count().await
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_slows_a_fan_out_to_near_its_rate_and_fails_nothing() {
    for (allowed, span, wait) in
        [(5, 1, Some(1)), (5, 1, None), (1, 1, Some(0)), (20, 60, None), (50, 1, Some(1))]
    {
        let (span, wait) = (Duration::from_secs(span), wait.map(Duration::from_secs));
        let provider =
            Arc::new(Limited { allowed, span, wait, served: Mutex::default(), refused: 0.into() });
        let limited = RateLimit::new(provider.clone()).max_stall(Duration::from_secs(90));
        let began = Instant::now();
        assert_eq!(fan_out(&CircuitBreaker::new(limited), 300).await, 0);
        let (took, least) = (began.elapsed(), span * (300 / allowed) as u32);
        let refused = *provider.refused.lock();
        assert!(took < least * 2, "{allowed} in {span:?} took {took:?}");
        assert!(
            refused < 300 * 4 / allowed.min(5) + 50,
            "{allowed} in {span:?}: {refused} refused"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_that_never_lifts_is_given_up_on() {
    let provider = failing(RateLimited, None, 1000);
    let limited = RateLimit::new(provider.clone()).max_stall(Duration::from_secs(90));
    let began = Instant::now();
    assert_eq!(fan_out(&CircuitBreaker::new(Retry::new(limited)), 2000).await, 2000);
    let (sent, took) = (provider.requests().len(), began.elapsed());
    assert!(sent < 200 && took < Duration::from_secs(300), "{sent} requests in {took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_dead_provider_gets_few_requests_and_is_asked_again_later() {
    let provider = failing(Passing, None, 35 * 4).say("back").say("back");
    let model = CircuitBreaker::new(Retry::new(provider.clone()));
    assert_eq!(fan_out(&model, 2000).await, 2000);
    assert_eq!(provider.requests().len(), 35 * 4);
    assert!(greet(&model).await.unwrap_err().message.contains("not sent"));
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert_eq!(fan_out(&model, 2).await, 0);
}

#[tokio::test(start_paused = true)]
async fn one_agents_failures_leave_another_its_try() {
    let (model, tools) =
        (CircuitBreaker::new(failing(Passing, None, 4).say("ok")), ToolList::default());
    assert_eq!(fan_out(&model, 9).await, 9);
    let mut request = ModelRequest::new(&[], &tools);
    request.agent = "other";
    assert!(model.complete(request).await.is_ok());
}
