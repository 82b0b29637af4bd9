//! `korch serve --http`: what stands before its protocols, and the official chat clients.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use reqwest::{Client, Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::bench::{Bench, Outcome, wait_for};
use crate::model::{Model, call, say};

struct Server {
    process: Child,
    url: String,
    bench: Bench,
}

impl Server {
    fn start(model: &Model, options: &str) -> Self {
        let mut bench = Bench::with(&format!("{}\nagents: [{{id: clerk}}]", model.yaml()));
        bench.env.push(("KORCH_SERVE_TOKEN", "test-token".into()));
        let mut process = bench.start(&format!("serve swarm.yaml --http --port 0 {options}"));
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next();
        let url = line.unwrap().unwrap().strip_suffix("/mcp").unwrap().into();
        Self { process, url, bench }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        Client::builder().no_proxy().build().unwrap().request(method, format!("{}{path}", self.url))
    }

    fn message(&self) -> RequestBuilder {
        let messages = [json!({"id": "m", "role": "user", "content": "Hi"})];
        let input = json!({"threadId": "t", "runId": "r", "messages": messages});
        self.request(Method::POST, "/ag-ui").bearer_auth("test-token").json(&input)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn only_the_health_check_needs_no_token() {
    let server = Server::start(&Model::new(|_| say("Hello")), "");
    assert!(server.url.starts_with("http://127.0.0.1:"));
    assert_eq!(status(server.request(Method::GET, "/health")).await, 200);
    for path in ["/mcp", "/ag-ui", "/chat", "/chat/t/messages", "/chat/t/stream", "/ag-ui/t/stop"] {
        for method in [Method::GET, Method::POST] {
            assert_eq!(status(server.request(method, path).bearer_auth("no")).await, 401, "{path}");
        }
    }
    let events = server.message().send().await.unwrap().text().await.unwrap();
    assert!(events.contains(r#""delta":"Hello""#), "{events}");
    server.bench.korch("runs --thread swarm/owner/t").exits(0).prints("completed");

    // Over the guard's own limit, and under the protocol's.
    let large = server.message().body(vec![b' '; 5 << 20]).send().await.unwrap();
    assert_eq!(large.status(), 400);
    assert_eq!(large.json::<Value>().await.unwrap()["type"], "RUN_ERROR");
}

#[tokio::test]
async fn a2a_and_its_card_are_behind_the_token() {
    let options = "--description Greets. --public-url https://agents.example/desk/";
    let server = Server::start(&Model::new(|_| say("Hello")), options);
    let card = || server.request(Method::GET, "/.well-known/agent-card.json");
    let message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]});
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
    let send = || server.request(Method::POST, "/a2a").header("a2a-version", "1.0").json(&call);
    assert_eq!((status(card()).await, status(send()).await), (401, 401));

    let with_token = async |request: RequestBuilder| -> Value {
        request.bearer_auth("test-token").send().await.unwrap().json().await.unwrap()
    };
    let card = with_token(card()).await;
    assert_eq!((&card["name"], &card["description"]), (&json!("swarm"), &json!("Greets.")));
    assert_eq!(card["supportedInterfaces"][0]["url"], "https://agents.example/desk/a2a");
    let task = &with_token(send()).await["result"]["task"];
    assert_eq!(task["artifacts"][0]["parts"][0]["text"], "Hello");
}

#[tokio::test]
async fn other_origins_and_hosts_are_refused_unless_listed() {
    let options = "--allow-origin https://App.example:443/ --public-url https://agents.example";
    let server = Server::start(&Model::new(|_| say("Hello")), options);
    let preflight = |origin| {
        let request = server.request(Method::OPTIONS, "/chat").header("origin", origin);
        let request = request.header("access-control-request-method", "POST");
        request.header("access-control-request-headers", "authorization")
    };
    let leave = preflight("https://app.example").send().await.unwrap();
    assert_eq!(leave.status(), 204);
    assert_eq!(leave.headers()["access-control-allow-headers"], "authorization");
    let from_app = |request: RequestBuilder| request.header("origin", "https://app.example").send();
    for (request, status) in [(server.message(), 200), (server.request(Method::POST, "/chat"), 401)]
    {
        let response = from_app(request).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["access-control-allow-origin"], "https://app.example");
    }
    for origin in ["http://app.example", "https://app.example.org", "null"] {
        for request in [preflight(origin), server.message().header("origin", origin)] {
            let response = request.send().await.unwrap();
            assert_eq!(response.status(), 403);
            assert!(!response.headers().contains_key("access-control-allow-origin"));
        }
    }
    assert_eq!(status(server.message().header("host", "agents.example")).await, 200);
    assert_eq!(status(server.message().header("host", "other.example")).await, 403);
    for origin in ["'*'", "https://app.example/page", "app.example"] {
        let line = format!("serve swarm.yaml --http --allow-origin {origin}");
        server.bench.korch(&line).exits(2).says("such as https://app.example");
    }
}

#[tokio::test]
async fn sigterm_fails_the_health_check_and_ends_each_stream_with_an_error() {
    static MAY_REPLY: AtomicBool = AtomicBool::new(false);
    let model = Model::new(|_| {
        wait_for(|| MAY_REPLY.load(SeqCst));
        call("look", &json!({}))
    });
    let mut server = Server::start(&model, "--grace 10m");
    let stream = server.message().send().await.unwrap();
    wait_for(|| model.count() == 1);
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    while status(server.request(Method::GET, "/health")).await != 503 {}
    assert_eq!(status(server.message()).await, 503);
    MAY_REPLY.store(true, SeqCst);
    assert!(stream.text().await.unwrap().contains("the server is shutting down"));
    assert_eq!(server.process.wait().unwrap().code(), Some(143));
    server.bench.korch("runs").prints("interrupted");
}

/// Runs a file of tests/chat-clients, as .ci/suites/serving has installed it.
fn official_client(file: &str) {
    let mut node = Command::new("node");
    node.args(["--test", "--test-timeout=300000", "--test-reporter=tap", file]);
    node.current_dir(std::env::var("KORCH_TEST_CLIENTS").unwrap());
    let output = node.env("KORCH_BIN", env!("CARGO_BIN_EXE_korch")).output().unwrap();
    Outcome::from(output).exits(0).prints("ok 1 - an approval outlives a kill");
}

#[test]
#[ignore = "needs @ag-ui/client"]
fn the_ag_ui_client_drives_a_served_swarm() {
    official_client("ag-ui.test.mjs");
}

#[test]
#[ignore = "needs the AI SDK"]
fn the_ai_sdk_drives_a_served_swarm() {
    official_client("ai-sdk.test.mjs");
}
