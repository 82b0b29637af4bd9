//! `remote_agents` in a swarm file. `.ci/suites/a2a` runs the tests that need the official SDK.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use korch::file::SwarmFile;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::bench::{Bench, Outcome, wait_for};

const TOKEN: &str = "tok-0123456789";

/// `more` goes into the entry of the remote agent.
fn refunding(url: &str, more: &str) -> Bench {
    let mut bench = Bench::with(&format!(
        "remote_agents:
  billing:
    url: ${{BILLING_URL}}
    headers: {{X-Access: '${{BILLING_TOKEN}}'}}
    {more}
objective: Refund order 7, and never say {TOKEN}
model: m
agents: [{{id: a, tools: [billing]}}]
models:
  m: {{provider: scripted, replies: {{a: [{{call: billing, args: {{message: refund 7}}}}, done]}}}}"
    ));
    bench.env = vec![("BILLING_URL", url.into()), ("BILLING_TOKEN", TOKEN.into())];
    bench
}

#[test]
fn a_mistake_in_an_entry_is_named_with_its_line() {
    for (more, said) in [
        ("requird: true", "swarm.yaml:5: unknown key `requird`; did you mean `required`?"),
        ("endpoint: billing", "swarm.yaml:2: remote agent `billing`: its `endpoint` is not"),
        ("call_timeout: 0", "swarm.yaml:5: "),
    ] {
        refunding("", more).korch("check swarm.yaml --offline").exits(2).says(said);
    }
    let mut bench = refunding("", "");
    bench.korch("check swarm.yaml").exits(2).says("its `url` is not");
    bench.env.clear();
    bench.korch("check swarm.yaml --offline").exits(0);
    bench.korch("check swarm.yaml").exits(2).says("swarm.yaml:3: ").says("BILLING_URL is not set");
    bench.korch("schema").prints("remote_agents");
}

/// Bound and not listening, so that the port is ours and refuses.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[test]
fn an_agent_that_is_down_is_skipped_unless_it_is_required() {
    let (_closed, url) = closed_port();
    let bench = refunding(&url, "");
    bench.korch("check swarm.yaml").exits(0).says("going on without remote agent `billing`");
    bench.korch("run swarm.yaml --run-id r").exits(0);
    assert!(!bench.korch("export r").prints("Refund order 7").stdout.contains(TOKEN));
    let required = refunding(&url, "required: true").korch("check swarm.yaml");
    required.exits(2).says("swarm.yaml:2: ").says("cannot be reached");
}

#[tokio::test]
async fn an_agent_that_comes_up_later_is_a_tool_after_a_reconnect() {
    let (socket, url) = closed_port();
    let file = format!("remote_agents: {{billing: {{url: '{url}', description: Refunds.}}}}");
    let mut connected = file.parse::<SwarmFile>().unwrap().connect().await.unwrap();
    connected.reconnect().await.unwrap();
    assert_eq!((connected.has_servers_down(), connected.warnings().len()), (true, 1));

    let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    let card = axum::Json(json!({"supportedInterfaces": [interface]}));
    let router = axum::Router::new().fallback(|| async { card });
    tokio::spawn(axum::serve(socket.listen(8).unwrap(), router).into_future());
    for _ in 0..2 {
        connected.reconnect().await.unwrap();
        assert_eq!((connected.has_servers_down(), connected.warnings().len()), (false, 0));
        let described = connected.remote_agents().iter().map(|tool| &tool.spec().description);
        assert_eq!(Vec::from_iter(described), ["Refunds."]);
    }
}

/// A process that ends with its test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

struct SdkAgent {
    process: Running,
    url: String,
    lines: Lines<BufReader<ChildStdout>>,
}

impl SdkAgent {
    fn start(binding: &str, mode: &str) -> Self {
        let mut python = Command::new(std::env::var("KORCH_TEST_A2A_PYTHON").unwrap());
        python.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/a2a/agent.py"), binding, mode]);
        let mut process = Running(python.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        Self { url: lines.next().unwrap().unwrap(), process, lines }
    }

    /// Ends it, and gives all that it was told.
    fn stop(self) -> Vec<Value> {
        drop(self.process);
        self.lines.map(|line| line.unwrap().parse().unwrap()).collect()
    }
}

/// The id of the question that the live run `r` comes to, other than this one.
fn question(bench: &Bench, earlier: &str) -> String {
    let mut pause = Value::Null;
    wait_for(|| {
        let report: Value = bench.korch("show r --json").stdout.parse().unwrap_or_default();
        pause = report["pauses"][0].clone();
        !pause.is_null() && pause["id"] != earlier
    });
    assert_eq!([&pause["tool"], &pause["question"]], ["billing", "Which card?"]);
    pause["id"].as_str().unwrap().into()
}

const WAYS: [(&str, &str); 4] = [
    ("JSONRPC", "streaming"),
    ("JSONRPC", "polling"),
    ("HTTP+JSON", "streaming"),
    ("HTTP+JSON", "polling"),
];

#[test]
#[ignore = "needs a2a-sdk"]
fn an_agent_of_the_sdk_is_called_through_a_question_and_a_kill() {
    for (binding, mode) in WAYS {
        let agent = SdkAgent::start(binding, mode);
        let mut bench = refunding(&agent.url, "required: true");
        bench.korch("check swarm.yaml").exits(0).prints("remote agents: 1, mounted tools: 1");
        let killed = Running(bench.start("run swarm.yaml --run-id r"));
        let first = question(&bench, "");
        drop(killed);

        let resumed = bench.start("resume r");
        bench.korch(&format!("answer r {} 'the blue card'", question(&bench, &first))).exits(0);
        Outcome::from(resumed.wait_with_output().unwrap()).exits(0).prints("done");
        assert_eq!(agent.stop(), ["refund 7", "the blue card"], "{binding}, {mode}");

        let export = bench.korch("export r").prints("Refunded to the blue card");
        let export = export.prints("receipt.csv").prints(r#"{\"cents\":700}"#);
        bench.write("r.jsonl", export.stdout);
        bench.env.retain(|(name, _)| *name == "BILLING_TOKEN");
        bench.korch("replay r.jsonl --file swarm.yaml").exits(0);
    }
}

#[test]
#[ignore = "needs a2a-sdk"]
fn a_declined_question_cancels_the_task_of_an_agent_of_the_sdk() {
    for (binding, mode) in [WAYS[0], WAYS[3]] {
        let agent = SdkAgent::start(binding, mode);
        let bench = refunding(&agent.url, "");
        let run = bench.start("run swarm.yaml --run-id r");
        bench.korch(&format!("reject r {}", question(&bench, ""))).exits(0);
        Outcome::from(run.wait_with_output().unwrap()).exits(0);
        bench.korch("export r").prints("the task was cancelled");
        assert_eq!(agent.stop(), ["refund 7", "(cancelled)"]);
    }
}
