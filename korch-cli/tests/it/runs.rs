use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::bench::{Bench, DEMO_SERVER, Outcome, wait_for};
use crate::model::{Model, say};

fn one_agent(model: &Model, more: &str) -> Bench {
    Bench::with(&format!("objective: go\n{}\nagents: [{{id: a}}]\n{more}", model.yaml()))
}

#[test]
fn attached_files_reach_the_model_and_are_named_by_show() {
    let model = Model::new(|_| say("ok"));
    let bench = one_agent(&model, "");
    let utf16: Vec<_> = "\u{feff}café".encode_utf16().flat_map(u16::to_le_bytes).collect();
    bench.write("notes.txt", utf16);
    bench.write("bill.pdf", "%PDF-1");
    bench.write("a.zip", b"PK\x03\x04\0");
    bench.korch("run swarm.yaml --attach a.zip").exits(2).says("a.zip: the file is not a PDF");
    bench.korch("run swarm.yaml --attach gone.pdf").exits(2).says("gone.pdf: ");
    bench
        .korch("run swarm.yaml --run-id r --thread t --attach bill.pdf --attach notes.txt")
        .exits(0);
    bench.korch("show r").prints("(bill.pdf, application/pdf)").prints("(notes.txt, text/plain)");

    let chat =
        bench.command("chat swarm.yaml --thread t --attach bill.pdf").stdin(Stdio::piped()).spawn();
    let mut chat = chat.unwrap();
    chat.stdin.take().unwrap().write_all(b"one\ntwo\n").unwrap();
    Outcome::from(chat.wait_with_output().unwrap()).exits(0);
    let requests: Vec<_> = model.requests().iter().map(ToString::to_string).collect();
    assert!(requests[0].contains(r#"notes.txt\">\ncafé\n</file>"#), "{}", requests[0]);
    let pdfs = requests.iter().map(|it| it.matches("data:application/pdf;base64,JVBERi0x").count());
    assert_eq!(pdfs.collect::<Vec<_>>(), [1, 2, 2]);
}

#[test]
fn a_follow_up_goes_on_with_the_conversation_and_can_carry_an_image() {
    let model = Model::new(|_| say("SUNNY"));
    let bench = one_agent(&model, "");
    bench.write("sky.png", b"\x89PNG\r\n\x1a\n....");
    bench.korch("run swarm.yaml 'TODAY?' --run-id r").exits(0);
    bench.korch("run swarm.yaml x --after nothing").exits(2).says("RUN_NOT_FOUND");
    bench.korch("run swarm.yaml x --image swarm.yaml").exits(2).says("swarm.yaml: it is not a PNG");
    bench.korch("run swarm.yaml 'TOMORROW?' --after r --image sky.png").exits(0);
    let request = model.requests()[1].to_string();
    for part in ["TODAY?", "SUNNY", "TOMORROW?", "data:image/png;base64,"] {
        assert!(request.contains(part), "no {part} in {request}");
    }
}

#[test]
fn a_piped_answer_is_exact_and_a_closed_pipe_is_no_error() {
    let model = Model::new(|_| say("a,b\r\n1,2\r\n"));
    let bench = one_agent(&model, "");
    let quiet = bench.korch("run swarm.yaml --quiet --run-id r").exits(0);
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("a,b\r\n1,2\r\n", ""));
    for line in ["run swarm.yaml", "show r", "export r", "runs", "schema", "completions bash"] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let status =
            bench.command(line).stdout(closed.try_clone().unwrap()).stderr(closed).status();
        assert!(status.unwrap().success(), "{line}");
    }
}

#[cfg(unix)]
#[test]
fn a_run_that_cannot_go_on_starts_no_server() {
    let model = Model::new(|request| request.to_string().contains("quick").then(|| say("ok"))?);
    let bench = one_agent(&model, "mcp_servers: {s: {command: sh, args: [-c, 'echo >> starts']}}");
    bench.korch("run swarm.yaml quick --run-id done").exits(0);
    let live = bench.start("run swarm.yaml slow --run-id live --json");
    wait_for(|| model.count() == 2);
    let starts = bench.read("starts");
    assert_eq!(bench.korch("resume done").exits(0).stdout, "ok\n");
    bench.korch("run swarm.yaml quick --run-id done").exits(2).says("RUN_EXISTS");
    bench.korch("resume live").exits(2).says("RUN_BUSY");
    bench.korch("delete live").exits(2).says("RUN_BUSY");
    assert_eq!(bench.korch("show live --json").exits(0).json()["status"], "running");
    bench.korch("cancel live").exits(0);
    assert_eq!(
        Outcome::from(live.wait_with_output().unwrap()).exits(1).json()["status"],
        "cancelled"
    );
    bench.korch("resume live").exits(2).says("RUN_CANCELLED");
    assert!(!starts.is_empty() && bench.read("starts") == starts);
}

#[test]
fn runs_are_listed_deleted_and_pruned() {
    let bench = Bench::with(
        "model: good\nagents: [{id: a}]\nmodels:
  good: {provider: scripted, replies: {a: [ok]}}
  bad: {provider: scripted, replies: {a: []}}",
    );
    bench.korch("runs").exits(0).says("no runs");
    bench.korch("run swarm.yaml").exits(2).says("no objective");
    bench.korch("run swarm.yaml first --run-id one").exits(0);
    bench.korch("run swarm.yaml second --run-id two").exits(0);
    bench.korch("run swarm.yaml third --run-id three --model bad").exits(1).says("resume three");
    let ids = |options: &str| {
        let runs = bench.korch(&format!("runs --json {options}")).exits(0).json();
        json!(runs.as_array().unwrap().iter().map(|run| &run["run_id"]).collect::<Vec<_>>())
    };
    assert_eq!(ids(""), json!(["three", "two", "one"]));
    assert_eq!(ids("--status completed --search FIRST"), json!(["one"]));
    bench.korch("runs --limit 1").prints("three  failed").says("--limit");
    bench.korch("delete two").exits(0);
    bench.korch("prune --older-than 30").exits(2).says("unit");
    assert_eq!(bench.korch("prune --older-than 1h").exits(0).stdout, "");
    assert_eq!(bench.korch("prune --older-than 0s").exits(0).stdout, "one\n");
    // A resume keeps the run's own model until it is given another.
    bench.korch("resume three").exits(1);
    bench.korch("resume three --model good").exits(0);
}

#[test]
fn traces_go_to_a_collector_only_when_one_is_named_and_hold_no_message() {
    let (model, collector) = (Model::new(|_| say("THE-ANSWER")), Model::new(|_| say("")));
    let mut bench = one_agent(&model, "");
    bench.env = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone())];
    bench.korch("run swarm.yaml THE-QUESTION").exits(0);
    let sent = String::from_utf8_lossy(&collector.bodies.lock().concat()).into_owned();
    assert!(["invoke_workflow", "invoke_agent a", "chat m"].iter().all(|span| sent.contains(span)));
    assert!(!sent.contains("THE-"));
    let before = collector.count();
    bench.env.push(("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc".into()));
    assert!(bench.korch("run swarm.yaml").exits(0).stderr.contains("only `http/protobuf`"));
    bench.env.pop();
    bench.env.push(("OTEL_SDK_DISABLED", "true".into()));
    bench.korch("run swarm.yaml").exits(0);
    assert_eq!(collector.count(), before);
}

#[test]
fn logs_hold_no_secret() {
    let mut bench = Bench::with(
        "model: m\nmodels: {m: {provider: scripted, replies: {a: [{call: s__book, args: {what: x}}, ok]}}}
agents: [{id: a, tools: [s__book]}]\npermissions: {allow: ['*']}
mcp_servers: {s: {command: '${KORCH_BIN}', args: [demo-server], env: {TOKEN: 'korch-demo'}}}",
    );
    // The secret is also the name that the server gives itself, which the handshake logs.
    bench.env.push(("KORCH_LOG", "trace".into()));
    let logged = bench.korch("run swarm.yaml go").exits(0).says("[korch:masked]");
    assert!(!logged.stderr.contains("korch-demo"));
}

#[test]
fn a_replay_takes_its_objective_from_where_the_run_did() {
    let bench = one_agent(&Model::new(|_| say("ok")), "");
    for (run, objective) in [("filed", ""), ("typed", "other")] {
        bench.korch(&format!("run swarm.yaml {objective} --run-id {run}")).exits(0);
        bench.write(run, bench.korch(&format!("export {run}")).stdout);
    }
    bench.write("new.yaml", bench.read("swarm.yaml").replace("objective: go", "objective: stop"));
    bench.write("none.yaml", bench.read("swarm.yaml").replace("objective: go", ""));
    bench.korch("replay filed --file swarm.yaml").exits(0);
    bench.korch("replay filed --file none.yaml").exits(0);
    bench.korch("replay typed --file new.yaml").exits(0);
    bench.korch("replay filed --file new.yaml").exits(1).says("REPLAY_DIVERGED").says("+stop");
}

#[test]
fn a_resume_asks_for_a_model_or_a_file_whose_name_holds_a_secret() {
    let text = "models:
  lm-studio: {provider: scripted, replies: {a: [{call: ask_human, args: {question: Why}}]}}
  spare: {provider: openai, name: m, api_key: lm-studio}
agents: [{id: a, tools: [ask_human]}]";
    let bench = Bench::with(text);
    bench.write("lm-studio.yaml", text);
    bench.korch("run lm-studio.yaml go --model lm-studio --run-id r").exits(3);
    bench.korch("resume r").exits(2).says("holds a secret").says("--file");
    bench.korch("resume r --file swarm.yaml").exits(2).says("holds a secret").says("--model");
    bench.korch("resume r --file swarm.yaml --model lm-studio").exits(3);
}

#[test]
fn a_served_run_is_left_to_be_resumed_when_its_client_hangs_up() {
    let model = Model::new(|_| None);
    let bench = one_agent(&model, "");
    let mut server = bench.command("serve swarm.yaml").stdin(Stdio::piped()).spawn().unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "run", "arguments": {"objective": "go"}, "_meta": meta});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    writeln!(server.stdin.as_ref().unwrap(), "{request}").unwrap();
    wait_for(|| model.count() == 1);
    drop(server.stdin.take());
    // The call is answered, so it was not waited out and dropped.
    Outcome::from(server.wait_with_output().unwrap()).exits(0).prints("was interrupted");
    bench.korch("runs").prints("interrupted");
}

#[cfg(unix)]
#[test]
fn the_soft_limit_of_open_files_is_raised() {
    let model = Model::new(|_| say("ok"));
    let server = "mcp_servers: {s: {command: sh, args: [-c, 'ulimit -Sn > limit']}}";
    let bench = one_agent(&model, server);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -Sn 256 && ulimit -Hn 900 && exec \"$0\" check swarm.yaml"]);
    let checked = shell.arg(env!("CARGO_BIN_EXE_korch")).current_dir(bench.path("")).output();
    Outcome::from(checked.unwrap()).exits(0);
    assert_eq!(bench.read("limit"), "900\n");
}

#[test]
fn a_long_export_and_a_long_transcript_are_whole() {
    let calls = "{call: demo__weather, args: {city: \"Kyoto \\u202e\"}}, ".repeat(400);
    let bench = Bench::with(&format!(
        "model: m\n{DEMO_SERVER}\nagents: [{{id: a, tools: [demo__weather], max_steps: 500}}]
models: {{m: {{provider: scripted, replies: {{a: [{calls}done]}}}}}}"
    ));
    let objective = "é".repeat(20_000);
    bench.korch(&format!("run swarm.yaml {objective} --run-id r -q")).exits(0);
    let export = bench.korch("export r").exits(0).stdout;
    assert!(export.lines().count() > 1200 && !export.contains('\u{202e}'));
    let recording: korch::Recording = export.parse().unwrap();
    assert_eq!(json!(recording.report()), bench.korch("show r --json").json());
    bench.korch("show r").prints("bytes more, which --full shows").prints("#802 ");
    assert_eq!(bench.korch("show r --full").stdout.matches(&objective).count(), 2);
}
