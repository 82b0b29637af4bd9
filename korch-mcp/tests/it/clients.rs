//! Each client's file, read as that client reads it.

use std::fs;
use std::path::PathBuf;

use korch_core::{Secrets, Toolset};
use korch_mcp::{FakeSession, LoadedServers, McpConfigFile, McpServerConfig, Variables};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::names;

struct Project(TempDir);

fn variables() -> Variables {
    Variables::none().with("TOKEN", "t-0123456789").with("REGION", "eu")
}

impl Project {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Saves the file as Notepad would.
    fn write(&self, name: &str, text: impl ToString) -> McpConfigFile {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("\u{feff}{}", text.to_string().replace('\n', "\r\n"))).unwrap();
        McpConfigFile::new(path).for_project(self.0.path())
    }

    fn load(&self, name: &str, text: impl ToString) -> LoadedServers {
        self.write(name, text).load(&variables()).unwrap()
    }
}

/// The servers in use, each without its prefix.
fn settings(loaded: &LoadedServers) -> Value {
    let entry = |server: &McpServerConfig| {
        let mut entry = json!(server);
        entry.as_object_mut().unwrap().shift_remove("prefix");
        (server.name().to_owned(), entry)
    };
    loaded.servers.iter().map(entry).collect()
}

fn warnings(loaded: &LoadedServers) -> Vec<String> {
    loaded.warnings.iter().map(ToString::to_string).collect()
}

/// What is left of `read` and `wipe`, over all servers in use.
async fn tools(loaded: &LoadedServers) -> String {
    let client = FakeSession::new().tool("read", ()).tool("wipe", ()).client();
    let connected = client.connect_all(&loaded.servers).await;
    let tools: Vec<_> = connected.into_iter().flat_map(|it| it.unwrap().connectors()).collect();
    names(&tools).join(" ")
}

#[tokio::test]
async fn a_tool_that_an_entry_switches_off_stays_off() {
    for (keys, left) in [
        (json!({"disabledTools": ["wipe", "gone"]}), "s__read"),
        (json!({"excludeTools": "wipe"}), "s__read"),
        (json!({"disabled_tools": ["wi*"]}), "s__read"),
        (json!({"includeTools": ["read(path)", "gone"]}), "s__read"),
        (json!({"enabledTools": ["read"], "tools": ["*"]}), "s__read"),
        (json!({"includeTools": ["read", "wipe"], "excludeTools": ["wipe"]}), "s__read"),
        (json!({"tools": ["read"], "includeTools": ["wipe"]}), ""),
        (json!({"tools": {"wipe": {"enabled": false}, "read": {}}}), "s__read"),
        (json!({"includeTools": []}), ""),
        (json!({"disabledTools": []}), "s__read s__wipe"),
        // A list that cannot be read must not switch everything on.
        (json!({"disabledTools": {"wipe": true}}), ""),
    ] {
        let mut entry = keys.clone();
        entry["command"] = "x".into();
        let loaded = Project::new().load("mcp.json", json!({"mcpServers": {"s": entry}}));
        assert_eq!(tools(&loaded).await, left, "{keys}");
    }
}

#[tokio::test]
async fn claude_codes_files_give_this_projects_servers_and_heed_its_settings() {
    let project = Project::new();
    let (here, server) = (project.0.path().to_str().unwrap(), json!({"command": "x"}));
    let other = json!({"command": "x", "env": {"API_KEY": "sk-0123456789"}});
    let user = json!({"numStartups": 3, "mcpServers": {"a": {"command": "user"}, "off": server, "b": server},
    "projects": {
        "/elsewhere": {"mcpServers": {"other": other}},
        here: {"mcpServers": {"a": {"command": "local"}}, "disabledMcpServers": ["off"]},
    }});
    let file = project.write("home/.claude.json", &user);
    let loaded = file.load(&variables()).unwrap();
    assert_eq!(settings(&loaded), json!({"a": {"command": "local"}, "b": server}));
    assert_eq!(loaded.servers[0].secrets(), ["sk-0123456789".into()]);
    assert!(file.set_enabled("off", true).unwrap_err().message.contains("disabledMcpServers"));

    // A folder inside a repository belongs to the repository's project.
    for folder in [".git", "inner"] {
        fs::create_dir(project.path(folder)).unwrap();
    }
    let inner = file.clone().for_project(project.path("inner")).load(&variables()).unwrap();
    assert_eq!(settings(&inner), settings(&loaded));
    file.remove("a").unwrap();
    assert_eq!(settings(&file.load(&variables()).unwrap())["a"], json!({"command": "user"}));

    let deny = ["Bash(rm:*)", "mcp__my_db__wipe", "mcp__all", "mcp__a"];
    project.write(".claude/settings.json", json!({"permissions": {"deny": deny}}));
    project.write(".claude/settings.local.json", json!({"disabledMcpjsonServers": ["off"]}));
    let servers = json!({"my.db": server, "all": server, "off": server, "ab": server});
    let loaded = project.load(".mcp.json", json!({"mcpServers": servers}));
    assert_eq!(tools(&loaded).await, "my.db__read ab__read ab__wipe");
}

#[test]
fn codexs_file_is_toml_with_literal_values() {
    let text = r#"
model = "gpt-6"
[mcp_servers.local]  # mine
command = "sh"
args = ["-c", 'echo ${HOME} $REGION']
env_vars = ["TOKEN", "UNSET", { name = "REGION", source = "local" }]
startup_timeout_sec = 2.5
tool_timeout_sec = 90
enabled_tools = ["read", "wipe"]
disabled_tools = ["wipe"]
env.MODE = "fast"
tools.read.approval_mode = "approve"

[mcp_servers."a.web"]
url = "https://example.com/mcp"
bearer_token_env_var = "TOKEN"
http_headers = { X-Team = "red" }
env_http_headers = { X-Region = "REGION", X-Absent = "UNSET" }
startup_timeout_ms = 1500
scopes = ["read"]
required = true

[mcp_servers.off]
command = "x"
enabled = false

[mcp_servers.locked]
url = "https://example.com/mcp"
bearer_token_env_var = "UNSET"
"#;
    let project = Project::new();
    let loaded = project.load(".codex/config.toml", text);
    let expected = json!({
        "local": {"command": "sh", "args": ["-c", "echo ${HOME} $REGION"],
            "env": {"MODE": "fast", "REGION": "eu", "TOKEN": "t-0123456789"},
            "tools": ["read", "wipe"], "exclude_tools": ["wipe"],
            "startup_timeout": "2s 500ms", "call_timeout": "1m 30s"},
        "a.web": {"url": "https://example.com/mcp",
            "headers": {"Authorization": "Bearer t-0123456789", "X-Region": "eu", "X-Team": "red"},
            "oauth": {"scopes": ["read"]}, "startup_timeout": "1s 500ms", "required": true},
    });
    assert_eq!(settings(&loaded), expected);
    assert_eq!(loaded.servers[0].name(), "local");
    assert!(matches!(&warnings(&loaded)[..], [one] if one.contains("UNSET is not set")));

    let broken = project.write("config.toml", "[mcp_servers.s]\nenv.KEY = sk-0123456789\n");
    let error = broken.entries().unwrap_err().message;
    assert!(error.contains("line 2") && !error.contains("0123456789"), "{error}");
    assert!(broken.remove("s").unwrap_err().message.contains("codex mcp"));
}

#[tokio::test]
async fn gemini_expands_bare_variables_and_has_lists_of_its_own() {
    let local = json!({"command": "x", "args": ["$REGION/${REGION}", "$1 pa$$ $UNSET $"],
        "env": {"A": "$TOKEN"}, "timeout": 3000, "trust": true});
    let web = json!({"httpUrl": "https://example.com/mcp", "url": "https://example.com/sse"});
    let text = json!({"mcpServers": {"local": local, "web": web, "out": web, "unlisted": web},
        "mcp": {"allowed": ["local", "web", "out"], "excluded": ["out"]},
        "tools": {"exclude": ["mcp_web_wipe", "local__read"]}});
    let project = Project::new();
    let loaded = project.load(".gemini/settings.json", &text);
    assert_eq!(tools(&loaded).await, "local__wipe web__read");
    let read = settings(&loaded);
    assert_eq!(read["local"]["args"], json!(["eu/eu", "$1 pa$$ $UNSET $"]));
    assert_eq!(
        (&read["local"]["env"]["A"], &read["local"]["call_timeout"]),
        (&json!("t-0123456789"), &json!("3s"))
    );
    assert_eq!(read["web"]["url"], "https://example.com/mcp");
    assert!(loaded.servers[0].secrets().contains(&"t-0123456789".into()));
    assert_eq!(settings(&project.load("settings.JSON", &text)), read);
    project.write(".gemini/mcp-server-enablement.json", json!({"web": {"enabled": false}}));
    assert_eq!(tools(&project.load(".gemini/settings.json", &text)).await, "local__wipe");
    // To any other client a bare name is text.
    assert_eq!(settings(&project.load(".mcp.json", &text))["local"]["env"]["A"], "$TOKEN");
}

#[test]
fn windsurf_takes_a_value_from_a_file() {
    let project = Project::new();
    project.write("key.txt", "f-0123456789\n");
    let entry = |name| {
        let header = format!("${{file:{}}}", project.path(name).display());
        json!({"serverUrl": "https://example.com", "headers": {"X-Who": header}})
    };
    let text = json!({"mcpServers": {"s": entry("key.txt"), "lost": entry("none.txt")}});
    let loaded = project.load("windsurf/mcp_config.json", text);
    assert_eq!(settings(&loaded)["s"]["headers"]["X-Who"], "f-0123456789");
    assert_eq!(loaded.secrets, ["f-0123456789".into()]);
    assert!(warnings(&loaded)[0].contains("none.txt"));
}

#[tokio::test]
async fn zed_has_context_servers_in_two_forms() {
    let text = json!({"context_servers": {
        "new": {"source": "custom", "command": "x", "args": ["${HOME}"], "env": null, "timeout": 90},
        "old": {"command": {"path": "y", "args": ["1"], "env": {"A": "b"}}, "settings": {}},
        "off": {"command": "x", "args": [], "enabled": false},
        "extension": {"source": "extension", "settings": {}},
    }, "agent": {"profiles": {"write": {"context_servers": {"old": {"tools": {"wipe": false, "read": true}}}}}}});
    let file = Project::new();
    let (loaded, file) = (file.load(".zed/settings.json", &text), file.write("copy.json", &text));
    let expected = json!({
        "new": {"command": "x", "args": ["${HOME}"], "call_timeout": "1m 30s"},
        "old": {"command": "y", "args": ["1"], "env": {"A": "b"}, "exclude_tools": ["wipe"]},
    });
    assert_eq!(settings(&loaded), expected);
    assert!(matches!(&warnings(&loaded)[..], [one] if one.contains("Zed extension")));
    file.set_enabled("new", false).unwrap();
    assert!(!fs::read_to_string(file.path()).unwrap().contains("disabled"));
    assert_eq!(tools(&file.load(&variables()).unwrap()).await, "old__read");
}

#[test]
fn servers_may_stand_at_the_top_of_a_file_that_is_not_a_programs_settings() {
    let project = Project::new();
    let text =
        json!({"$schema": "x", "a": {"command": "x"}, "b": {"type": "http", "url": "https://b"}});
    let file = project.write(".mcp.json", text);
    file.add(&McpServerConfig::stdio("c", "y")).unwrap();
    file.remove("a").unwrap();
    let expected = json!({"b": {"url": "https://b"}, "c": {"command": "y"}});
    assert_eq!(settings(&file.load(&variables()).unwrap()), expected);

    for name in ["settings.json", "other.json"] {
        let loaded = project.load(name, json!({"statusLine": {"type": "command", "command": "x"}}));
        assert!(loaded.servers.is_empty() && loaded.warnings.len() == 1, "{name}");
    }
}

#[test]
fn an_entry_that_a_run_would_skip_is_listed_with_the_reason_and_no_secret() {
    let (project, program) = (Project::new(), std::env::current_exe().unwrap());
    let cases = [
        (json!({"command": program}), None),
        (json!({"command": program, "sandboxEnabled": false}), None),
        (json!({"command": "${UNSET}", "args": 7, "disabled": true}), Some("`args`")),
        (json!({"command": program, "sandboxEnabled": true, "sandbox": 7}), Some("sandbox")),
        (
            json!({"command": program, "args": "--token sk-0123456789"}),
            Some("`args` is not a list"),
        ),
        (json!({"command": program, "env": {"A": "${UNSET}"}}), Some("UNSET is not set")),
        (json!({"command": program, "env": {"A": "${input:key}"}}), Some("only the editor")),
        (json!({"command": program, "envFile": "none.env"}), Some("none.env")),
        (json!({"command": program, "cwd": "nowhere"}), Some("nowhere does not exist")),
        (json!({"command": "korch-no-such-${TOKEN}"}), Some("was not found")),
        (json!({"url": "https://example.com", "headersHelper": "x"}), Some("`headersHelper`")),
        (json!({"url": "unix:///tmp/s.sock"}), Some("http://")),
        (json!({"type": "stdio"}), Some("needs a `command`")),
    ];
    for (entry, reason) in cases {
        let file = project.write(".vscode/mcp.json", json!({"servers": {"s": entry}}));
        let listing = file.checked_entries(&variables()).unwrap()[0].listing();
        let problem = listing.problem.clone().unwrap_or_default();
        assert!(reason.map_or(problem.is_empty(), |it| problem.contains(it)), "{entry}: {problem}");
        assert!(!json!(listing).to_string().contains("0123456789"), "{entry}: {problem}");
    }
}

#[tokio::test]
async fn an_entry_whose_sandbox_cannot_be_had_is_not_started_by_any_way() {
    let sandbox = json!({"network": {"allowedDomains": ["example.com"]}});
    let entry = json!({"command": "x", "sandboxEnabled": true, "sandbox": sandbox});
    let project = Project::new();
    let file = project.write(".vscode/mcp.json", json!({"servers": {"s": entry}}));
    let loaded = file.load(&variables()).unwrap();
    assert!(loaded.servers.is_empty() && warnings(&loaded)[0].contains("sandbox"));
    for config in loaded.skipped.into_iter().chain(file.entries().unwrap()) {
        assert!(FakeSession::new().client().connect(&config).await.is_err());
    }
}

#[test]
fn the_secrets_of_entries_that_are_not_used_go_with_those_that_are() {
    let project = Project::new();
    project.write(".env", "DB_PASS=e-0123456789\n");
    let loaded = project.load(
        "mcp.json",
        json!({"mcpServers": {
        "used": {"command": "x"},
        "off": {"command": "x", "disabled": true, "env": {"A": "${TOKEN}"}, "envFile": ".env"},
        "unset": {"command": "${UNSET}", "args": ["--db-pass", "a-0123456789"]},
        "odd": {"type": "ws", "url": "ws://x", "headers": {"X-Auth": "h-0123456789"}},
    }, "servers": {"used": {"command": "x", "env": {"PAT": "s-0123456789"}}}}),
    );
    for secrets in [loaded.secrets.clone(), loaded.servers[0].secrets()] {
        let secrets: Secrets = secrets.into_iter().collect();
        let all = ["t", "e", "a", "h", "s"].map(|kind| format!("{kind}-0123456789")).join(" ");
        assert!(!secrets.mask(&all).contains("0123"), "{}", secrets.mask(&all));
    }
}
