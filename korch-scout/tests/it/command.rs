//! The binary, with no host to reach.

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::fleet::assert_has;
use crate::process::{Server, command, hello};

#[tokio::test]
async fn one_tool_is_served_and_read_only_takes_the_transfers_out() {
    for read_only in [false, true] {
        let mut server = Server::start(command(&[]).args(read_only.then_some("--read-only"))).await;
        let tools = server.request("tools/list", json!({})).await["tools"].take();
        assert_eq!(tools.as_array().unwrap().len(), 1);
        assert_eq!(tools[0]["annotations"]["readOnlyHint"], read_only);
        assert_eq!(tools[0]["annotations"]["openWorldHint"], true);
        assert_eq!(tools[0]["inputSchema"]["properties"]["beam"].is_null(), read_only);
        let beamed = server.call(json!({"target": "web1:/a", "beam": "/etc/hostname"})).await;
        assert_eq!(beamed["isError"], true);
        assert_has(beamed.to_string(), if read_only { "'beam'" } else { "SCOUT_LOCAL_ROOTS" });
        assert_has(server.call(json!({"target": "hosts"})).await.to_string(), "No SSH hosts");
        drop(server.process.stdin.take());
        assert!(server.process.wait().await.unwrap().success());
    }
}

#[tokio::test]
async fn started_in_the_root_folder_it_does_not_open_up_the_disk() {
    let mut server = Server::start(command(&[]).current_dir("/")).await;
    let beamed = server.call(json!({"target": "web1:/a", "beam": "/etc/hostname"})).await;
    assert_has(beamed.to_string(), "outside SCOUT_LOCAL_ROOTS");
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let output = command(&[("SCOUT_TRANSPORT", "sse")]).output().await.unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_has(String::from_utf8(output.stderr).unwrap(), "SCOUT_TRANSPORT is \"sse\"");
}

#[tokio::test]
async fn http_needs_the_printed_key_and_keeps_to_its_rate_limit() {
    serves_http(&[], 60).await;
    serves_http(&[("SCOUT_RATE_LIMIT_PER_MINUTE", "2")], 2).await;
}

async fn serves_http(rate: &[(&str, &str)], per_minute: usize) {
    let variables = [&[("SCOUT_TRANSPORT", "http"), ("SCOUT_HTTP_PORT", "0")], rate].concat();
    let mut server = command(&variables).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
    let mut last_word =
        async || lines.next_line().await.unwrap().unwrap().rsplit(' ').next().unwrap().to_owned();
    let (url, key) = (last_word().await, last_word().await);
    assert!(url.starts_with("http://127.0.0.1:"));

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello()});
    let post =
        || client.post(&url).header("accept", "application/json, text/event-stream").json(&message);
    let status = async |request: reqwest::RequestBuilder| request.send().await.unwrap().status();
    assert_eq!(status(post()).await, 401);
    assert_eq!(status(post().bearer_auth(&key).header("host", "site.example")).await, 403);
    let greeted = post().header("x-api-key", &key).send().await.unwrap();
    let end = client.delete(&url).header("mcp-session-id", &greeted.headers()["mcp-session-id"]);
    assert_has(greeted.text().await.unwrap(), r#""name":"scout""#);
    assert_eq!(status(end.bearer_auth(&key)).await, 204);
    for _ in 2..per_minute {
        assert_eq!(status(post().bearer_auth(&key)).await, 200);
    }
    let refused = post().bearer_auth(&key).send().await.unwrap();
    assert!(refused.status() == 429 && refused.headers().contains_key("retry-after"));
    assert_eq!(status(client.get(url.replace("/mcp", "/health"))).await, 200);
}
