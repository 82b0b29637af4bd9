//! `korch mcp`, against the demo server as a real process.

use std::fs;
use std::path::Path;
use std::process::Command;

const SWARM: &str = "# my swarm\nmcp_config: .mcp.json\nagents:\n  - id: a\n";

/// The exit code, and all that was printed.
fn mcp(folder: &Path, words: &[&str]) -> (i32, String) {
    let mut korch = Command::new(env!("CARGO_BIN_EXE_korch"));
    korch.arg("mcp").args(words).current_dir(folder).env("XDG_DATA_HOME", folder);
    let done = korch.output().unwrap();
    (done.status.code().unwrap(), String::from_utf8([done.stdout, done.stderr].concat()).unwrap())
}

#[track_caller]
fn expect(folder: &Path, words: &[&str], code: i32, said: &str) {
    let (exit, printed) = mcp(folder, words);
    assert!(exit == code && printed.contains(said), "{words:?} gave {exit}: {printed}");
}

fn project() -> tempfile::TempDir {
    let folder = tempfile::Builder::new().prefix("mes données ").tempdir().unwrap();
    let theirs = r#"{"mcpServers": {"theirs": {"command": "${KORCH_BIN}", "args": ["demo-server"]},
        "unset": {"command": "${KORCH_NO_SUCH_VARIABLE}"}}}"#;
    fs::write(folder.path().join(".mcp.json"), theirs).unwrap();
    fs::write(folder.path().join("swarm.yaml"), SWARM).unwrap();
    folder
}

#[test]
fn a_server_is_added_tried_called_and_removed() {
    let project = project();
    let here = project.path();
    let add = ["add", "demo", "-e", "KEY=sk-0123456789", "--", "${KORCH_BIN}", "demo-server"];
    expect(here, &add, 0, "holds a secret");
    expect(here, &add, 2, "already has");
    // Another server's unset variable does not stand in the way.
    expect(
        here,
        &["add", "web", "-H", "A: ${KORCH_NO_SUCH_VARIABLE}", "http://127.0.0.1/"],
        0,
        "added",
    );
    for list in [&["list"][..], &["list", "--json"]] {
        let (_, printed) = mcp(here, list);
        assert!(
            ["demo", "web", "theirs", "KEY"].iter().all(|word| printed.contains(word)),
            "{printed}"
        );
        assert!(!printed.contains("0123456789"), "{printed}");
    }
    expect(here, &["test", "demo"], 0, "demo__book     destructive");
    expect(here, &["call", "demo", "weather", r#"{"city": "Bergen"}"#], 0, "rain, 9 °C");
    expect(
        here,
        &["call", "demo", "demo__weather", r#"{"city": "Oz"}"#],
        1,
        "TOOL_EXECUTION_FAILED",
    );
    expect(here, &["call", "demo", "weather"], 2, "TOOL_INVALID_ARGUMENTS");
    expect(here, &["call", "demo", "wether"], 2, "TOOL_NOT_FOUND");
    expect(here, &["login", "demo"], 2, "`url`");
    expect(here, &["disable", "demo"], 0, "disabled");
    expect(here, &["test", "demo"], 1, "disabled");
    expect(here, &["remove", "demo"], 0, "removed");
    expect(here, &["remove", "web"], 0, "removed");
    let text = fs::read_to_string(here.join("swarm.yaml")).unwrap();
    assert_eq!(text, format!("{SWARM}mcp_servers: {{}}\n"));
}

#[test]
fn another_clients_file_is_used_but_changed_only_when_it_is_named() {
    let project = project();
    let here = project.path();
    expect(here, &["test", "theirs"], 0, "theirs__weather");
    expect(here, &["test", "theirs", "--file", ".mcp.json", "--json"], 0, r#""read_only": true"#);
    expect(here, &["test", "unset"], 2, "KORCH_NO_SUCH_VARIABLE");
    expect(here, &["list"], 0, "(cannot be used)\n    the variable KORCH_NO_SUCH_VARIABLE is not");
    expect(here, &["list", "--json"], 0, r#""problem": "the variable KORCH_NO_SUCH_VARIABLE"#);
    expect(here, &["test", "nobody"], 2, "it has theirs, unset");
    expect(here, &["remove", "theirs"], 2, "--file");
    expect(here, &["remove", "theirs", "--file", ".mcp.json"], 0, "removed");
    expect(here, &["add", "gone", "korch-no-such-program"], 0, "added");
    expect(here, &["test", "gone"], 1, "was not found");
}
