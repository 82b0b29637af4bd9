use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Connector;
use crate::call_context::CallContext;
use crate::code::ErrorCode;
use crate::{CallHost, MASK, Question, Response, async_trait};

#[derive(Deserialize, JsonSchema)]
struct Nap {
    seconds: u64,
}

#[tokio::test(start_paused = true)]
async fn a_timeout_cancels_the_call() {
    let nap = Connector::new("nap", |nap: Nap| async move {
        sleep(Duration::from_secs(nap.seconds)).await;
        Ok("rested")
    });
    let cx = CallContext::default();
    let error = nap.call_with(cx.clone(), json!({"seconds": 301})).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::ToolTimeout);
    assert!(cx.cancellation().is_cancelled());
    assert_eq!(nap.call(json!({"seconds": 299})).await, Ok("rested".into()));
}

#[tokio::test(start_paused = true)]
async fn the_timeout_stands_still_while_a_person_thinks() {
    struct Slow;
    #[async_trait]
    impl CallHost for Slow {
        async fn ask(&self, _: Question) -> Response {
            sleep(Duration::from_secs(1000)).await;
            Response::Answered("yes".into())
        }
    }
    let tool = Connector::with_context("ask", |cx, nap: Nap| async move {
        cx.ask("sure?").await;
        sleep(Duration::from_secs(nap.seconds)).await;
        Ok(())
    });
    let (tool, began) = (tool.timeout(Duration::from_secs(10)), Instant::now());
    assert!(tool.call_with(CallContext::new(Slow), json!({"seconds": 60})).await.is_err());
    assert_eq!(began.elapsed().as_secs(), 1010);
}

#[tokio::test]
async fn a_panic_and_a_mask_are_errors() {
    let tool = Connector::new("broken", |_: Value| -> futures::future::Ready<Result<(), _>> {
        panic!("out of ink")
    });
    let error = tool.call(json!({})).await.unwrap_err();
    assert_eq!(error.to_string(), "TOOL_EXECUTION_FAILED: the tool panicked: out of ink");
    let error = tool.call(json!({"lines": [format!("KEY={MASK}")]})).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::ToolInvalidArguments);
}

#[tokio::test]
async fn a_whole_float_is_an_integer() {
    let nap = Connector::new("nap", |nap: Nap| async move { Ok(nap.seconds.to_string()) });
    assert_eq!(nap.call(json!({"seconds": 2.0})).await, Ok("2".into()));
    assert!(nap.call(json!({"seconds": 2.5})).await.is_err());
}
