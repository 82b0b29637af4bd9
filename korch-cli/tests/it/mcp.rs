//! `korch mcp`, against the demo server as a real process.

use std::fs;
use std::path::Path;
use std::process::Command;

#[cfg(unix)]
use crate::{bench::Bench, model::Model};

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
    for unclear in [r#"{"city": "Oz", "city": "Bergen"}"#, r#"{"n": 123456789012345678901234}"#] {
        expect(here, &["call", "demo", "weather", unclear], 2, "sent as it is");
    }
    let url = r#"{"city": "postgres://bob:hunter2xy@db"}"#;
    assert!(!mcp(here, &["call", "demo", "weather", url]).1.contains("hunter2xy"));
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
fn a_change_that_would_block_runs_is_warned_of_and_pasted_text_is_read_as_meant() {
    let project = project();
    let (here, file) = (project.path(), project.path().join("swarm.yaml"));
    fs::write(&file, "agents: [{id: a, tools: [s__x]}]\npermissions: {ask: [s__y]}\n").unwrap();
    expect(here, &["add", "s", "-e", "A=\"b c\"", "${KORCH_NO_SUCH} #ops"], 0, "no run can start");
    let server = &korch::file::SwarmFile::load(&file).unwrap().mcp_servers["s"];
    let meant = r##"{"command":"${KORCH_NO_SUCH}","args":["#ops"],"env":{"A":"b c"}}"##;
    assert_eq!(serde_json::json!(server).to_string(), meant);
    expect(here, &["disable", "s"], 0, "without the tools of `s`");
    expect(here, &["enable", "s"], 0, "KORCH_NO_SUCH is not set");
    expect(here, &["remove", "s"], 0, "agent `a` mounts `s__x`, a rule names `s__y`");
    expect(here, &["add", "w", "--transport", "http", "not a url"], 2, "not an address");
    expect(here, &["add", "w", "not a url"], 0, "cannot be used yet");
    assert!(!mcp(here, &["remove", "w"]).1.contains("warning"));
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

#[cfg(unix)]
#[test]
fn a_swarms_call_is_one_span_and_carries_its_trace_and_key() {
    let collector = Model::new(|_| crate::model::say(""));
    let mut bench = Bench::with(
        "{objective: go, model: m, agents: [{id: a, tools: [s__weather]}],
  models: {m: {provider: scripted, replies: {a: [{call: s__weather, args: {city: Kyoto}}, ok]}}},
  mcp_servers: {s: {command: sh, args: [-c, 'tee sent | \"$0\" demo-server', '${KORCH_BIN}']}}}",
    );
    bench.env = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone())];
    bench.korch("run swarm.yaml").exits(0);

    let sent = bench.read("sent");
    let call = sent.lines().find(|line| line.contains("tools/call")).unwrap();
    let meta = &serde_json::from_str::<serde_json::Value>(call).unwrap()["params"]["_meta"];
    assert!(meta["korch/idempotencyKey"].as_str().is_some_and(|key| !key.is_empty()), "{meta}");
    let parent: Vec<_> = meta["traceparent"].as_str().unwrap().split('-').collect();
    assert_eq!(Vec::from_iter(parent.iter().map(|part| part.len())), [2, 32, 16, 2]);

    // In OTLP's protobuf a span's id comes shortly before its name.
    let spans = collector.bodies.lock().concat();
    let find = |bytes: &[u8]| spans.windows(bytes.len()).position(|window| window == bytes);
    let id = find(&u64::from_str_radix(parent[2], 16).unwrap().to_be_bytes()).unwrap();
    let name = find(b"execute_tool s__weather").unwrap();
    assert!((id..id + 32).contains(&name));
    assert!(find(b"tools/call").is_some() && find(b"tools/call weather").is_none());
}
