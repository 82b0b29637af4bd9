//! Config files, and what servers send.

use std::fs;
use std::io::Cursor;

use korch::mcp::{McpConfigFile, McpServerConfig, Variables, fuzz_events, fuzz_lines};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::{block_on, owned, samples};

pub fn configs() -> Vec<String> {
    let others = owned(&[
        "# one\r\nmcp_servers:\r\n  a:  # two\r\n    command: ${A}\r\n  b: {url: 'http://x'}\r\n",
        "{\"mcpServers\": { // one\n\"a\": {\"command\": \"x\", \"args\": [1], \"env\": {}},}}",
        r#"{"servers": {"a": {"type": "sse", "url": "http://x", "disabled": true}}}"#,
    ]);
    [others, samples(include_str!("../../docs/mcp.md"), "yaml")].concat()
}

/// An edit reads back and changes no other server. One that is refused changes nothing.
pub fn config(input: &[u8]) -> Option<()> {
    let folder = tempfile::tempdir().unwrap();
    let file = McpConfigFile::new(folder.path().join("servers"));
    fs::write(file.path(), input).unwrap();
    let servers = file.entries().ok()?;
    for server in &servers {
        _ = server.clone().expand(&Variables::none()).map(|server| server.secrets());
    }
    let others = |name: &str| -> Vec<Value> {
        let others = file.entries().unwrap().into_iter().filter(|server| server.name() != name);
        others.map(|server| json!([server.name(), server])).collect()
    };
    let name = servers.first().filter(|_| input.len() % 3 > 0).map_or("new", |first| first.name());
    let before = others(name);
    let (edited, enabled) = match input.len() % 3 {
        0 => (file.add(&McpServerConfig::stdio(name, "x")), Some(true)),
        1 => (file.remove(name), None),
        _ => (file.set_enabled(name, false), Some(false)),
    };
    if edited.is_err() {
        assert_eq!(fs::read(file.path()).unwrap(), input);
        return None;
    }
    assert_eq!(others(name), before);
    // A name may stand in two sections, and an edit is for the first.
    if servers.iter().filter(|server| server.name() == name).count() < 2 {
        let found = file.entries().unwrap().into_iter().find(|server| server.name() == name);
        assert_eq!(found.map(|server| server.is_enabled()), enabled);
    }
    Some(())
}

pub fn streams() -> Vec<String> {
    let messages = [
        r#"{"id":1,"result":{"tools":[{"name":"a","inputSchema":{}}],"n":NaN,"t":"\ud83d"}}"#,
        r#"{"id":"a","error":{"code":1,"message":"no"}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}"#,
    ];
    let events = messages.map(|data| format!("event: endpoint\ndata: /m?s=1\n\ndata: {data}\n\n"));
    events.into_iter().chain([messages.join("\r\n")]).collect()
}

/// Where a read ends changes no message, and an event stream cannot name another origin.
pub fn framing(input: &[u8]) -> Option<()> {
    block_on(async {
        let reader = |bytes: &[u8]| Cursor::new(bytes.to_vec());
        let (first, second) = input.split_at(input.len() / 2);
        let in_two = fuzz_lines(reader(first).chain(reader(second))).await;
        assert_eq!(in_two, fuzz_lines(reader(input)).await);
        let stream = reqwest::Url::parse("http://localhost:1/sse").unwrap();
        for address in fuzz_events(&stream, http::Response::new(input.to_vec()).into()).await.0 {
            assert!(address.scheme() == "http" && address.host() == stream.host(), "{address}");
            assert_eq!(address.port(), Some(1));
        }
    });
    Some(())
}
