//! Broken servers.

use korch_core::{ErrorCode, Toolset};
use korch_mcp::McpErrorKind;
use serde_json::json;

use crate::transports::{Bench, WAYS, Way};
use crate::{call, names, tool};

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
