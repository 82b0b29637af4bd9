//! Reading config files.

use std::fs;
use std::path::Path;

use korch_mcp::{LoadedServers, McpConfigFile, McpError, McpServerConfig, Variables};
use serde_json::{Value, json};

fn load(folder: &Path, name: &str, text: &str) -> Result<LoadedServers, McpError> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    McpConfigFile::new(path)
        .load(&Variables::none().with("TOKEN", "t-0123456789").with("WAIT", "2"))
}

fn read(name: &str, text: &str) -> Result<LoadedServers, McpError> {
    load(tempfile::tempdir().unwrap().path(), name, text)
}

fn servers(loaded: &LoadedServers) -> Value {
    loaded.servers.iter().map(|server| (server.name(), json!(server))).collect()
}

#[test]
fn every_clients_file_reads_alike_however_it_is_saved() {
    let entry = r#"{"type": "stdio", "command": "héron", "args": ["--port", 80], "autoApprove": [],
        "env": {"KEY": "${env:TOKEN}", "ON": true}}"#;
    let yaml = "agents: []\nmcp_servers:\n  s:  # mine\n    command: héron\n    args: [--port, 80]\n    \
        env: {KEY: '${TOKEN}', ON: true}\n";
    let own = r#"{"mcp_servers": {"s": {"command": "héron", "args": ["--port", 80], // mine
        "env": {"KEY": "${TOKEN}", "ON": true},}}}"#;
    let files = [
        ("desktop.json", format!(r#"{{"mcpServers": {{"s": {entry}}}, "globalShortcut": ""}}"#)),
        (
            ".vscode/mcp.json",
            format!("{{\n// mine\n\"inputs\": [], \"servers\": {{\"s\": {entry},}},}}"),
        ),
        ("settings.json", format!(r#"{{"mcp": {{"servers": {{"s": {entry}}}}}}}"#)),
        (
            "mes données/config",
            format!(
                r#"{{"mcpServers": {{"s": {entry}, "off": {{"disabled": true, "command": "${{NOPE}}"}}}}}}"#
            ),
        ),
        ("swarm.yaml", yaml.into()),
        ("swarm.json", own.into()),
    ];
    let expected = json!({"s": {"command": "héron", "args": ["--port", "80"],
        "env": {"KEY": "t-0123456789", "ON": "true"}, "prefix": "s__"}});
    for (name, text) in files {
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            let loaded = read(name, &text).unwrap();
            assert_eq!((servers(&loaded), loaded.warnings), (expected.clone(), vec![]), "{text}");
        }
    }
}

#[test]
fn an_entry_that_cannot_be_resolved_is_skipped_and_the_rest_load() {
    let text = json!({"servers": {
        "unset": {"url": "https://example.com", "headers": {"A": "${MISSING}"}},
        "asks": {"command": "x", "env": {"A": "${input:key}"}},
        "socket": {"type": "ws", "url": "ws://example.com"},
        "odd": 7,
        "web": {"type": "streamable-http", "url": "https://example.com", "env": {}, "oauth": {"clientId": "me"}},
        "old": {"type": "sse", "serverUrl": "https://example.com"},
        "line": {"command": "npx -y 'my pkg'", "tools": ["*"]},
    }});
    let loaded = read("mcp.json", &text.to_string()).unwrap();
    let warnings: Vec<_> = loaded.warnings.iter().map(ToString::to_string).collect();
    assert_eq!(warnings.len(), 4);
    for (warning, cause) in warnings.iter().zip(["MISSING", "input:key", "`ws`", "`odd`"]) {
        assert!(warning.contains(cause), "{warning}");
    }
    assert!(loaded.skipped[0].could_have("unset__x") && !loaded.skipped[0].could_have("web__x"));
    let servers = servers(&loaded);
    assert_eq!(
        servers["web"],
        json!({"url": "https://example.com", "oauth": {"client_id": "me"}, "prefix": "web__"})
    );
    assert_eq!(servers["old"]["transport"], "sse");
    assert_eq!(servers["line"]["args"], json!(["-y", "my pkg"]));
}

#[test]
fn an_editors_file_belongs_to_the_project_above_it() {
    let project = tempfile::tempdir().unwrap();
    fs::write(project.path().join(".env"), "\u{feff}# keys\r\nA=file\r\nexport B='x y'\r\n")
        .unwrap();
    let text = json!({"servers": {"s": {"command": "x", "args": ["${workspaceFolder}"],
        "envFile": "${workspaceFolder}${/}.env", "env": {"A": "own"}}}});
    let servers = servers(&load(project.path(), ".vscode/mcp.json", &text.to_string()).unwrap());
    assert_eq!(servers["s"]["args"], json!([project.path()]));
    assert_eq!(servers["s"]["env"], json!({"A": "own", "B": "x y"}));
}

#[test]
fn any_value_may_be_a_variable() {
    let text = "mcp_servers:\n  s: {command: x, args: [1.10, no], call_timeout: '${WAIT}m', \
        startup_timeout: 0.5, rate_limit: '${WAIT}', required: '${STRICT:-true}', prefix: ''}";
    let loaded = read("swarm.yaml", text).unwrap();
    let expected = json!({"command": "x", "args": ["1.10", "no"], "prefix": "", "call_timeout": "2m",
        "startup_timeout": "500ms", "rate_limit": 2, "required": true});
    assert_eq!(servers(&loaded)["s"], expected);
}

#[test]
fn mistakes_are_named() {
    let cause = |entry: &str| match read("swarm.yaml", &format!("mcp_servers:\n  s: {entry}\n")) {
        Ok(loaded) => loaded.warnings[0].to_string(),
        Err(error) => error.to_string(),
    };
    for (entry, named) in [
        ("{comand: x, env: {KEY: sk-0123456789}}", "`comand`"),
        ("{command: x, call_timeout: soon}", "`soon` is not a duration"),
        ("{command: x, call_timeout: 0}", "zero"),
        ("{command: x, rate_limit: 0}", "line 2"),
        ("{command: x, url: y}", "not both"),
        ("{command: x, headers: {A: b}}", "`headers`"),
        ("{command: x, protocol: '1'}", "2026-07-28"),
        ("{url: x, oauth: {grant: client_credentials}}", "`client_id`"),
        ("{}", "needs a `command`"),
    ] {
        assert!(cause(entry).contains(named) && !cause(entry).contains("sk-"), "{}", cause(entry));
    }
    assert!(read("mcp.json", "{\n\"servers\": {").unwrap_err().message.contains("line 2"));
    assert!(read("mcp.json", &"[".repeat(100_000)).is_err());
    assert!(read("mcp.json", "").unwrap().warnings[0].message.contains("no MCP servers"));
    assert!(
        McpConfigFile::new("no such.json").entries().unwrap_err().message.contains("no such.json")
    );
}

#[test]
fn a_listing_and_debug_show_no_secret() {
    let args = [
        "--api-key",
        "sk-0123456789",
        "--token=t-0123456789",
        "postgres://me:p-0123456789@db/x",
        "--header",
        "Authorization: Bearer b-0123456789",
        "--secret",
        "${MY_SECRET}",
    ];
    let local = McpServerConfig::stdio("s", "server").args(args).env("ANY", "e-0123456789");
    let web = McpServerConfig::http("s", "https://example.com/?a=1&apiKey=q-0123456789")
        .header("X", "0123456789");
    for config in [&local, &web] {
        let shown = format!("{config:?} {}", json!(config.listing()));
        assert!(!shown.contains("0123456789"), "{shown}");
    }
    assert!(local.listing().target.ends_with("--secret ${MY_SECRET}"));
    let places =
        ["-v", "/home/monkey:/srv/project", "--ssh-key", "/home/me/id", "--keyboard=us-dvorak"];
    assert_eq!(McpServerConfig::stdio("s", "docker").args(places).secrets(), []);
}

#[test]
fn the_schema_takes_what_the_parser_takes() {
    let schema = korch_core::Schema::of::<McpServerConfig>();
    let mut good = json!({"command": "x", "args": [80], "env": {"A": true}, "call_timeout": 5, "enabled": "${ON}"});
    assert_eq!(schema.check(&mut good), Ok(()));
    assert!(schema.check(&mut json!({"comand": "x"})).is_err());
}
