//! Retry, fallback and rate limit, on a paused clock.

use std::time::Duration;

use korch_core::ModelErrorKind::{self, ContextFull, Lasting, Passing, QuotaSpent, RateLimited};
use korch_core::{Delta, ModelError, ModelGateway, ModelRequest, ScriptedGateway, ToolList};
use korch_models::{Fallback, RateLimit, Retry};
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
