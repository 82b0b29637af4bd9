//! What is particular to servers at an address.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect};
use axum::routing::any;
use korch_core::{ErrorCode, MASK};
use korch_mcp::{McpErrorKind, McpServerConfig, McpTransport};
use serde_json::json;

use crate::call;
use crate::transports::{Bench, Way};
use crate::web::serve;

#[tokio::test]
async fn a_call_refused_for_its_session_runs_once_on_a_new_one() {
    for habit in ["404", "400", "json"] {
        let bench = Bench::new(Way::Http, habit).await;
        let server = bench.connect().await;
        *bench.web.session.lock() += 1;
        let calls = (0..5).map(|_| call(&server, "echo", json!({})));
        assert_eq!(futures::future::try_join_all(calls).await.unwrap(), ["fine"; 5]);
        assert_eq!((bench.mock.called().len(), bench.mock.seen("initialize").len()), (5, 2));
    }
}

#[tokio::test]
async fn a_call_that_ran_is_not_sent_again_whatever_its_status() {
    let bench = Bench::new(Way::Http, "").await;
    let server = bench.connect().await;
    for status in [400, 404] {
        let error = call(&server, "echo", json!({"status": status})).await.unwrap_err();
        assert_eq!(error.to_string(), "TOOL_EXECUTION_FAILED: the session on Monday is full");
    }
    let error = call(&server, "echo", json!({"status": 502})).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::ToolConnectionLost);
    assert!(error.message.contains("502 Bad Gateway"), "{error}");
    assert_eq!(bench.mock.called().len(), 3);
}

#[tokio::test]
async fn errors_name_the_status_and_the_address_without_its_key() {
    let mut bench = Bench::new(Way::Http, "").await;
    let page = Router::new().route("/page", any(async || "<html>hello</html>"));
    let base = serve(|_| bench.web.routes().merge(page)).await;
    bench.config = McpServerConfig::http("s", format!("{base}/wrong?k=0123456789"));
    let error = bench.try_connect().await.unwrap_err();
    assert_eq!(error.kind, McpErrorKind::Http(404));
    assert_eq!(error.message, format!("HTTP 404 Not Found from {base}/wrong"));

    bench.config = McpServerConfig::http("s", format!("{base}/page"));
    assert_eq!(bench.try_connect().await.unwrap_err().kind, McpErrorKind::Protocol);
    bench.config =
        McpServerConfig::http("s", format!("{base}/old/sse")).transport(McpTransport::Http);
    assert_eq!(bench.try_connect().await.unwrap_err().kind, McpErrorKind::Http(405));
    bench.config = McpServerConfig::http("s", "localhost:8000/mcp");
    assert_eq!(bench.try_connect().await.unwrap_err().kind, McpErrorKind::Config);
    bench.config = McpServerConfig::http("s", format!("{base}/mcp")).header("A", "Bearer\u{a0}x");
    assert!(bench.try_connect().await.unwrap_err().message.contains("illegal character"));

    let error = Bench::new(Way::Sse, "posts to /nowhere").await.try_connect().await.unwrap_err();
    assert!(error.message.contains("404") && error.message.ends_with("/nowhere"), "{error}");
}

#[tokio::test]
async fn a_credential_never_leaves_its_origin() {
    let visits = Arc::new(AtomicU32::new(0));
    let counted = visits.clone();
    let count = async move || _ = counted.fetch_add(1, Ordering::SeqCst);
    let stranger = serve(|_| Router::new().fallback(count)).await;

    let mut bench = Bench::new(Way::Sse, &format!("posts to {stranger}/messages")).await;
    assert!(bench.try_connect().await.unwrap_err().message.contains("another origin"));

    let away = Redirect::temporary(&format!("{stranger}/mcp"));
    let routes = bench.web.routes().route("/away", any(away));
    let base = serve(|_| routes.route("/moved", any(Redirect::temporary("/mcp")))).await;
    let at =
        |path| McpServerConfig::http("s", format!("{base}{path}")).header("X-Key", "k-12345678");
    bench.config = at("/away");
    assert!(bench.try_connect().await.unwrap_err().message.contains(&stranger));
    bench.config = at("/moved");
    assert_eq!(call(&bench.connect().await, "echo", json!({})).await.unwrap(), "fine");
    assert_eq!(visits.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn provided_headers_are_fresh_for_each_request_and_masked() {
    let mut bench = Bench::new(Way::Http, "").await;
    let guard = async |request: Request, next: Next| {
        let token = request.headers()["authorization"].to_str().unwrap().to_owned();
        if token.ends_with("-old") {
            return (StatusCode::UNAUTHORIZED, format!("{token} has expired")).into_response();
        }
        next.run(request).await
    };
    let url = serve(|_| bench.web.routes().layer(from_fn(guard))).await + "/mcp";
    let token = Arc::new(parking_lot::Mutex::new("token-0001"));
    let current = token.clone();
    bench.config = McpServerConfig::http("s", url).headers_from(move || {
        let value = format!("Bearer {}", current.lock());
        async { Ok([("Authorization", value)]) }
    });
    let server = bench.connect().await;
    assert_eq!(call(&server, "echo", json!({"text": "token-0001"})).await.unwrap(), MASK);
    *token.lock() = "token-0002-old";
    let error = call(&server, "echo", json!({})).await.unwrap_err().to_string();
    assert!(error.contains("401") && error.contains(&format!("{MASK} has expired")), "{error}");
}
