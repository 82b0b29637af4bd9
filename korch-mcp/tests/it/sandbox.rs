//! Servers that are confined.

use std::fs;

use korch_mcp::{McpClient, McpConfigFile, McpServerConfig, SandboxConfig, Variables};
use serde_json::json;

use crate::mock::Mock;
use crate::stdio::child;

#[tokio::test]
async fn a_confined_server_serves() {
    let folder = tempfile::tempdir().unwrap();
    let config = child(&Mock::new("", folder.path().join("log")));
    let config = config.sandbox(SandboxConfig::default().write([folder.path()]));
    let server = McpClient::default().connect(&config).await.unwrap();
    assert!(!korch_core::Toolset::connectors(&server).is_empty());
    server.close().await;
}

#[tokio::test]
async fn an_entry_is_confined_in_our_terms_and_in_those_of_vs_code() {
    let own = json!({"read": ["open"], "write": ["out"]});
    let theirs = json!({"filesystem": {"allowWrite": ["${workspaceFolder}/out"]}});
    for (sandbox, is_enabled) in [(own, None), (theirs, Some(true))] {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        fs::create_dir(at("out")).unwrap();
        fs::write(at("open"), "OPEN").unwrap();
        fs::write(at("secret"), "SECRET").unwrap();
        let args = ["-c", "echo x > open; cat secret open > out/copy"];
        let entry = json!({"command": "sh", "args": args, "sandbox": sandbox, "sandboxEnabled": is_enabled});
        let file =
            json!({"servers": {"s": entry}, "sandbox": {"filesystem": {"denyRead": ["secret"]}}});
        fs::write(at("mcp.json"), file.to_string()).unwrap();
        let loaded = McpConfigFile::new(at("mcp.json")).for_project(folder.path());
        let loaded = loaded.load(&Variables::none()).unwrap();
        assert!(McpClient::default().connect(&loaded.servers[0]).await.is_err());
        assert_eq!(fs::read_to_string(at("out/copy")).unwrap(), "OPEN");
    }
}

#[test]
fn only_a_command_takes_a_sandbox() {
    let config =
        McpServerConfig::http("s", "https://example.com").sandbox(SandboxConfig::default());
    assert!(config.check().unwrap_err().to_string().contains("only a `command`"));
}
