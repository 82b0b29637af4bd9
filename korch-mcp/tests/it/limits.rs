//! Broken servers, and those that go past a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::extract::{Path, Request};
use axum::middleware::{Next, from_fn};
use axum::response::Redirect;
use axum::routing::any;
use futures::future::try_join_all;
use korch_core::{ErrorCode, Toolset};
use korch_mcp::{McpErrorKind, McpServerConfig};
use serde_json::json;
use tokio::sync::RwLock;
use tokio::time::Instant;

use crate::transports::{Bench, WAYS, Way};
use crate::web::serve;
use crate::{call, names, tool, until};

#[tokio::test]
async fn each_cursor_is_followed_once_and_each_tool_kept_once() {
    let bench = Bench::new(Way::Stdio, "odd cursors").await;
    assert_eq!(names(&bench.connect().await.connectors()), ["one", "two", "three"]);
    assert_eq!(bench.mock.seen("tools/list").len(), 3);
}

#[tokio::test]
async fn a_list_without_end_meets_a_limit() {
    for (habit, limit) in [
        ("endless pages", "1000 pages"),
        ("too many tools", "10000 tools"),
        ("heavy pages", "64 MiB"),
    ] {
        let error = Bench::new(Way::Stdio, habit).await.try_connect().await.unwrap_err();
        assert_eq!(error.kind, McpErrorKind::Limit);
        assert!(error.message.contains(limit), "{error}");
    }
}

#[tokio::test]
async fn a_line_without_end_meets_a_limit() {
    let error = Bench::new(Way::Stdio, "endless line").await.try_connect().await.unwrap_err();
    assert!(error.message.contains("a line of more than 32 MiB"), "{error}");
}

#[tokio::test]
async fn a_bad_schema_costs_no_other_tool() {
    for way in WAYS {
        let bench = Bench::new(way, "bad schemas").await;
        let server = bench.connect().await;
        assert_eq!(names(&server.connectors()), ["none", "echo"]);
        assert!(tool(&server, "none").spec().hints.is_read_only());
        assert_eq!(call(&server, "echo", json!({"text": "unchecked"})).await.unwrap(), "unchecked");
    }
}

#[tokio::test]
async fn an_answer_past_the_limit_costs_one_result() {
    for (way, habit) in [(Way::Stdio, ""), (Way::Http, ""), (Way::Http, "json")] {
        let bench = Bench::new(way, habit).await;
        let server = bench.connect().await;
        let error = call(&server, "big", json!({})).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::ToolExecutionFailed);
        assert!(error.is_in_doubt());
        assert!(error.message.contains("larger than 32 MiB"), "{error}");
        assert_eq!(call(&server, "echo", json!({})).await.unwrap(), "fine");
        assert_eq!(bench.mock.seen("initialize").len(), 1);
    }
}

#[tokio::test]
async fn a_list_of_resources_has_a_limit() {
    let bench = Bench::new(Way::Stdio, "too many resources").await;
    let error = bench.connect().await.resources().await.unwrap_err();
    assert!(error.message.contains("100000 resources"), "{error}");
}

#[tokio::test]
async fn a_call_that_always_wants_more_input_meets_a_limit() {
    let bench = Bench::new(Way::Stdio, "modern only").await;
    let result = json!({"resultType": "input_required", "requestState": "again"}).to_string();
    let error = call(&bench.connect().await, "raw", json!({"result": result})).await.unwrap_err();
    assert!(error.message.contains("more input 32 times"), "{error}");
}

#[tokio::test]
async fn a_call_has_5_minutes() {
    let bench = Bench::new(Way::Stdio, "").await;
    let server = bench.connect().await;
    tokio::time::pause();
    let began = Instant::now();
    let error = call(&server, "hang", json!({})).await.unwrap_err();
    assert_eq!((error.code, began.elapsed().as_secs()), (ErrorCode::ToolTimeout, 300));
}

#[tokio::test]
async fn a_sixth_redirect_is_not_followed() {
    let mut bench = Bench::new(Way::Http, "").await;
    let hop = async |Path(left): Path<u32>| {
        Redirect::temporary(&if left > 1 { format!("/hops/{}", left - 1) } else { "/mcp".into() })
    };
    let base = serve(|_| bench.web.routes().route("/hops/{left}", any(hop))).await;
    bench.config = McpServerConfig::http("s", format!("{base}/hops/5"));
    assert_eq!(call(&bench.connect().await, "echo", json!({})).await.unwrap(), "fine");
    bench.config = McpServerConfig::http("s", format!("{base}/hops/6"));
    let error = bench.try_connect().await.unwrap_err();
    assert!(error.message.contains("not followed"), "{error}");
}

#[tokio::test]
async fn a_request_waits_while_256_have_no_response() {
    let (mut bench, other) = (Bench::new(Way::Http, "json").await, Bench::new(Way::Http, "").await);
    let shared = Arc::new((RwLock::new(()), AtomicUsize::new(0)));
    let (door, (gate, held)) = (shared.clone(), &*shared);
    let hold = from_fn(move |request: Request, next: Next| {
        let door = door.clone();
        async move {
            if request.method() == "POST" && door.0.try_read().is_err() {
                door.1.fetch_add(1, SeqCst);
                drop(door.0.read().await);
            }
            next.run(request).await
        }
    });
    bench.config =
        McpServerConfig::http("s", serve(|_| bench.web.routes().layer(hold)).await + "/mcp");
    let (server, closed) = (bench.connect().await, gate.write().await);
    let calls = try_join_all((0..257).map(|_| call(&server, "echo", json!({}))));
    let watch = async {
        until(|| held.load(SeqCst) >= 256).await;
        // A whole exchange with another server gives the last one time to arrive.
        call(&other.connect().await, "echo", json!({})).await.unwrap();
        assert_eq!(held.load(SeqCst), 256);
        drop(closed);
    };
    assert_eq!(tokio::join!(calls, watch).0.unwrap(), ["fine"; 257]);
}

#[cfg(unix)]
#[tokio::test]
async fn of_standard_error_the_last_16_kib_are_kept_and_2_shown() {
    let last_words = async |script: &str| {
        let config = McpServerConfig::stdio("s", "sh").args(["-c", &format!("({script}) >&2")]);
        korch_mcp::McpClient::new().try_discover(&config).await.unwrap_err().to_string()
    };
    let flood = last_words(r"head -c 10000000 /dev/zero | tr '\0' x").await;
    assert!(flood.ends_with(&format!("\n{}", "x".repeat(2048))), "{flood}");
    // Blank space at the end is kept but not shown.
    let padded = last_words("printf 'abcdef%16381s' ''").await;
    assert!(padded.ends_with("\ndef"), "{padded}");
}
