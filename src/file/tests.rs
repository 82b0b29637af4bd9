use korch_mcp::{FakeSession, McpError, McpErrorKind};
use serde_json::json;

use super::*;
use crate::{MASK, Schema, Status};

const WHOLE: &str = r#"
objective: Review
model: main
models:
  main:
    provider: ${PROVIDER:-openai}
    name: 3.10
    base_url: http://127.0.0.1:9/v1
    api_key: ${KEY}
    retries: ${RETRIES:-2}
    idle_timeout: 90
    fallback: spare
    price: {input: 1, output: "${PRICE:-2.5}"}
  spare: {provider: ollama, name: qwen3, price: {input: 0, output: 0}}
  unused: {provider: anthropic, name: x, api_key: "${NOT_SET}"}
mcp_servers:
  fs: {command: fs, args: [--port, 8080], env: {TOKEN: "${TOKEN}"}, call_timeout: 5m}
agents:
  - {id: writer, role: writer, tools: [fs__*, ask_human], max_steps: 5}
  - id: critic
    output: {type: object, properties: {country: {type: string}}}
    on_error: continue
edges:
  - [writer, critic]
  - {from: critic, to: writer, when: {country: no}}
answer: writer
permissions: {ask: [{tool: fs__write, when: {path: /}}]}
limits: {max_visits: 3, max_cost_usd: 1.5}
"#;

/// The file, with a fake for every server but `down`.
fn faked(file: SwarmFile) -> SwarmFile {
    let client = McpClient::with_session_factory(|server| async move {
        match server.name() {
            "down" => Err(McpError::new(McpErrorKind::NotSent, "it is down")),
            _ => Ok(FakeSession::new().tool("read", "tok-0123456789").tool("write", "ok")),
        }
    });
    let variables = Variables::none().with("KEY", "sk-0123456789").with("TOKEN", "tok-0123456789");
    file.client(client).variables(variables)
}

async fn build(text: &str) -> Result<(Connected, crate::Swarm), FileError> {
    let file = faked(text.parse()?);
    file.check()?;
    let connected = file.connect().await?;
    let swarm = connected.build(|swarm| swarm)?;
    Ok((connected, swarm))
}

#[tokio::test]
async fn a_whole_file_becomes_a_swarm_and_an_unused_model_needs_no_key() {
    let (connected, swarm) = build(WHOLE).await.unwrap();
    let models: Vec<_> = connected.models().map(|(key, info)| (key, info.name)).collect();
    assert_eq!(models, [("main", "3.10".into()), ("spare", "qwen3".into())]);
    assert_eq!(swarm.shape().edges[1].when, Some(json!({"country": "no"})));
    assert!(!swarm.mounted_tools()[0].hints.is_destructive());
    for secrets in [swarm.secrets(), connected.file().secrets()] {
        assert_eq!(secrets.mask("sk-0123456789 tok-0123456789"), format!("{MASK} {MASK}"));
    }
}

#[test]
fn a_file_is_written_back_as_it_was_read_and_fits_its_schema() {
    let file: SwarmFile = WHOLE.parse().unwrap();
    let schema = Schema::from(SwarmFile::json_schema());
    schema.compile().unwrap();
    schema.check(&mut json!(file)).unwrap();
    assert!(schema.check(&mut json!({"agents": [{"id": "a", "tols": []}]})).is_err());
    assert!(schema.check(&mut json!({"edges": [["a"]]})).is_err());
    let as_json = serde_json::to_string_pretty(&file).unwrap().replace("  ", "\t");
    let from_windows = format!("\u{feff}{}", WHOLE.replace('\n', "\r\n"));
    for text in [file.to_yaml().unwrap(), as_json, from_windows] {
        assert_eq!(json!(text.parse::<SwarmFile>().unwrap()), json!(file), "{text}");
    }
}

#[tokio::test]
async fn each_mistake_has_its_line() {
    let cases = [
        ("objective:", "objectve:", 2, "did you mean `objective`?"),
        ("objective: ", "objective:\u{a0}", 2, "no-break space"),
        ("objective: Review", "// A review", 2, "a comment begins with `#`"),
        ("api_key: \"${NOT_SET}\"", "api_key:sk-0123456789", 15, "a space after its colon"),
        ("model: main", "model: mian", 3, "did you mean `main`?"),
        ("model: main", "model: opnai/gpt", 3, "the providers are"),
        ("${PROVIDER:-openai}", "opnai", 6, "did you mean `openai`?"),
        ("api_key: ${KEY}", "apikey: ${KEY}", 9, "did you mean `api_key`?"),
        ("${KEY}", "${OTHER}", 9, "OTHER is not set"),
        ("${RETRIES:-2}", "${KEY}", 10, "does not give a value that fits"),
        ("idle_timeout: 90", "idle_timeout: soon", 11, "is not a duration"),
        ("idle_timeout: 90", "idle_timeout: 0", 11, "more than 0"),
        ("fallback: spare", "fallback: none", 12, "not a key of `models`"),
        ("provider: anthropic, name", "provider: anthropic, nme", 15, "did you mean `name`?"),
        ("${TOKEN}", "${OTHER}", 17, "OTHER is not set"),
        ("call_timeout: 5m", "tools: [erase]", 17, "`erase`, which it lacks"),
        ("call_timeout: 5m", "hints: {raed: {read_only: true}}", 17, "`hints` names `raed`"),
        ("call_timeout: 5m", "hints: {read: {readonly: true}}", 17, "did you mean `read_only`?"),
        ("  fs: {", "  down: {required: true, ", 17, "it is down"),
        ("fs__*", "read", 19, "did you mean `fs__read`?"),
        ("max_steps: 5", "max_steps: -1", 19, "whole number"),
        ("id: critic", "id: writer", 20, "writer"),
        ("on_error: continue", "on_error: continu", 22, "did you mean `continue`?"),
        ("[writer, critic]", "[writer, nobody]", 24, "nobody"),
        ("[writer, critic]", "[writer, critic, writer]", 24, "exactly two"),
        ("when: {country", "wen: {country", 25, "did you mean `when`?"),
        ("answer: writer", "answer: nobody", 26, "nobody"),
        ("answer: writer", "model: spare", 26, "model"),
        ("fs__write", "fs__wirte", 27, "did you mean `fs__write`?"),
        ("{tool: fs", "{tol: fs", 27, "did you mean `tool`?"),
        ("max_visits: 3", "max_visits: 0", 28, "more than 0"),
        (", price: {input: 0, output: 0}", "", 28, "needs a `price`"),
    ];
    let mut wrong = Vec::new();
    for (right, slip, line, says) in cases {
        let error = build(&WHOLE.replacen(right, slip, 1)).await.err();
        let fits = |error: &FileError| error.line == Some(line) && error.message.contains(says);
        if !error.as_ref().is_some_and(|it| fits(it) && !it.message.contains("0123456789")) {
            wrong.push(format!("{slip}: {error:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn only_a_skipped_server_excuses_a_name_that_matches_no_tool() {
    let mounting = |name: &str| {
        format!(
            "{{model: ollama/m, agents: [{{id: a, tools: ['{name}']}}], mcp_servers: \
             {{up: {{command: x}}, down: {{command: x}}, off: {{command: '${{UNSET}}', enabled: false}}}}}}"
        )
    };
    for name in ["down__any", "down__*", "d*", "*__any", "off__any"] {
        let (connected, swarm) = build(&mounting(name)).await.unwrap();
        assert_eq!((connected.warnings().len(), swarm.unmatched().len()), (1, 1), "{name}");
    }
    for name in ["up__any", "up__x*", "other__*", "down"] {
        assert!(build(&mounting(name)).await.is_err(), "{name}");
    }
}

#[test]
fn config_files_are_found_from_the_files_folder_and_lose_a_clash() {
    let folder = tempfile::tempdir().unwrap();
    let foreign = json!({"mcpServers": {
        "own": {"command": "${UNSET}"}, "more": {"command": "b"}, "unset": {"command": "${UNSET}"},
    }});
    std::fs::write(folder.path().join("mcp.json"), foreign.to_string()).unwrap();
    let path = folder.path().join("swarm.yaml");
    std::fs::write(&path, "mcp_config: mcp.json\nmcp_servers: {own: {command: a}}").unwrap();
    let loaded = faked(SwarmFile::load(&path).unwrap()).servers().unwrap();
    let targets: Vec<_> = loaded.servers.iter().map(|server| server.listing().target).collect();
    assert_eq!(targets, ["a", "b"]);
    assert_eq!(
        loaded.warnings.iter().map(|it| it.server.as_deref()).collect::<Vec<_>>(),
        [Some("unset")]
    );
}

#[tokio::test]
async fn a_run_of_a_file_replays_with_no_variable() {
    let text = "{model: m, models: {m: {provider: scripted, replies: {a: [{call: s__read}, done]}}},
        mcp_servers: {s: {command: s, env: {TOKEN: '${TOKEN}'}}}, agents: [{id: a, tools: [s__read]}]}";
    let run = build(text).await.unwrap().1.run("go").await.unwrap();
    assert_eq!(run.transcript("a")[2].text(), MASK);
    let bare = text.parse::<SwarmFile>().unwrap().variables(Variables::none());
    let replayed = bare.replay(run.recording()).unwrap().await.unwrap();
    assert_eq!((replayed.status(), replayed.answer()), (Status::Completed, run.answer()));
}

#[test]
fn keys_left_empty_mean_nothing() {
    let text = "model: ollama/m\nmodels:\nmcp_config:\nmcp_servers:\nedges:\npermissions:\nlimits:
agents:\n- id: a\n  tools:\n  role:\n";
    assert_eq!(text.parse::<SwarmFile>().unwrap().check().unwrap().agents.len(), 1);
}

#[test]
fn bombs_meet_a_limit() {
    let refusal = |text: String| text.parse::<SwarmFile>().unwrap_err().message;
    let in_output = |value: String| refusal(format!("agents:\n- id: a\n  output:\n{value}"));
    let level = |n: usize| format!("    k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(10));
    let laughs = format!("    k0: &k0 ha\n{}", (1..12).map(level).collect::<String>());
    assert!(in_output(laughs).contains("too large"));
    let wide = format!("    a: &a {}\n    b: [{}]", "x".repeat(1 << 20), "*a,".repeat(10_000));
    assert!(in_output(wide).contains("too large"));
    for opening in ["[", "{a: ", "- "] {
        let why = in_output(format!("    a:\n      {}", opening.repeat(100_000)));
        assert!(why.contains("nested more than 64"), "{why}");
    }
    assert!(refusal("#".repeat(17 << 20)).contains("16 MiB"));
}
