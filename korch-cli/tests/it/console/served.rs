//! `korch serve`, with korch's own client and with the official ones.

use korch::prelude::*;
use korch::store::RunQuery;
use tokio::process::{Child, Command};

use super::site::{BOOKING, Site, eventually, spawn};

/// The server, its address, and its `Authorization`.
async fn over_http(site: &Site) -> (Child, String, String) {
    let (server, mut lines) =
        spawn(&mut site.korch(&["serve", "swarm.yaml", "--http", "--port", "0"]));
    let url = lines.next_line().await.unwrap().unwrap();
    let header = lines.next_line().await.unwrap().unwrap();
    (server, url, header.strip_prefix("Authorization: ").unwrap().into())
}

#[tokio::test]
async fn a_pause_is_decided_in_the_inbox_and_resume_gets_the_answer() {
    let site = Site::new(BOOKING).await;
    let (_server, url, authorization) = over_http(&site).await;
    assert_eq!(site.http.post(&url).send().await.unwrap().status(), 401);
    let call = async |tool: &str, args: Value| {
        // A client with no elicitation.
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": tool, "arguments": args, "_meta": meta});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let headers = [
            ("authorization", &*authorization),
            ("accept", "application/json, text/event-stream"),
            ("mcp-protocol-version", "2026-07-28"),
            ("mcp-method", "tools/call"),
            ("mcp-name", tool),
        ];
        let request =
            headers.iter().fold(site.http.post(&url).json(&request), |it, (name, value)| {
                it.header(*name, *value)
            });
        request.send().await.unwrap().text().await.unwrap()
    };
    let paused = call("run", json!({"objective": "Book it"})).await;
    let run = site.newest_is(Status::Paused).await;
    assert!(paused.contains(&run) && site.read("bookings.txt").is_empty(), "{paused}");

    site.decide(&[("decision", "approve")]).await;
    let answered = call("resume", json!({"run_id": run})).await;
    assert!(answered.contains("All booked."), "{answered}");
    assert_eq!(site.read("bookings.txt"), "museum\n");

    site.pause("not-served").await;
    assert!(call("resume", json!({"run_id": "not-served"})).await.contains("RUN_NOT_FOUND"));
}

/// It calls the served swarm.yaml, whose process ends with its own.
const CALLER: &str = r"
objective: Have it booked
model: script
models:
  script:
    provider: scripted
    replies:
      boss: [{call: desk__run, args: {objective: Book it}}, Done.]
mcp_servers:
  desk:
    command: ${KORCH_BIN}
    args: [serve, swarm.yaml, --store, runs.db]
    protocol: '2026-07-28'
permissions:
  allow: [desk__run]
agents:
  - {id: boss, tools: [desk__run]}
";

#[tokio::test]
async fn a_task_outlives_its_client_and_its_server() {
    let site = Site::new(BOOKING).await;
    site.write("caller.yaml", CALLER);
    let callers = Runs::new(SqliteStore::open(site.folder.path().join("caller.db")).unwrap());
    let start = |args: &[&str]| spawn(site.korch(args).args(["--store", "caller.db"]));
    let question = async || callers.open_pauses(1).await.unwrap().pop().map(|(_, pause)| pause);

    let (mut first, _output) = start(&["run", "caller.yaml", "--run-id", "boss"]);
    eventually("a question", async || question().await.is_some()).await;
    let asked = question().await.unwrap();
    assert!(asked.question.as_ref().unwrap().contains("museum"));
    first.kill().await.unwrap();

    let (mut second, _output) = start(&["resume", "boss"]);
    eventually("it again", async || question().await.is_some_and(|it| it.id != asked.id)).await;
    let yes = Decision::Answer(r#"{"approve": true}"#.into());
    callers.decide("boss", question().await.unwrap(), yes).await.unwrap();
    assert!(second.wait().await.unwrap().success());
    assert_eq!(site.read("bookings.txt"), "museum\n");
    assert_eq!(site.runs.list(&RunQuery::default()).await.unwrap().len(), 1);
}

/// Runs a client of tests/clients, as .ci/suites/console has installed it.
async fn official_client(program: &str, script: &str) {
    let tools = std::env::var("KORCH_TEST_CLIENTS").unwrap();
    for (is_http, revision, person) in [false, true]
        .into_iter()
        .flat_map(|http| ["legacy", "auto"].map(|revision| (http, revision)))
        .flat_map(|(http, revision)| {
            ["absent", "approves", "declines"].map(|it| (http, revision, it))
        })
    {
        let site = Site::new(BOOKING).await;
        let mut client = Command::new(program.replace("TOOLS", &tools));
        client
            .arg(format!("{tools}/{script}"))
            .args([revision, person])
            .current_dir(site.folder.path());
        let server = if is_http { Some(over_http(&site).await) } else { None };
        match &server {
            Some((_, url, authorization)) => client.args([url, authorization]),
            None => client.args([
                env!("CARGO_BIN_EXE_korch"),
                "serve",
                "swarm.yaml",
                "--store",
                "runs.db",
            ]),
        };
        let output = client.output().await.unwrap();
        let case = format!(
            "http {is_http}, {revision}, {person}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let seen: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{case}"));
        assert_eq!(seen["tools"], json!(["run", "resume"]), "{case}");
        assert!(seen["progress"].to_string().contains("clerk started"), "{case} {seen}");
        assert_eq!(site.read("bookings.txt") == "museum\n", person == "approves", "{case}");
        let text = seen["text"].as_str().unwrap();
        if person == "absent" {
            assert!(text.contains(&site.newest_is(Status::Paused).await), "{case}");
        } else {
            assert_eq!(text, "All booked.", "{case}");
            assert!(seen["questions"][0].as_str().unwrap().contains("museum"), "{case}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the Python MCP client"]
async fn the_python_client_runs_a_served_swarm() {
    official_client("TOOLS/venv/bin/python", "client.py").await;
}

#[tokio::test]
#[ignore = "needs the TypeScript MCP client"]
async fn the_typescript_client_runs_a_served_swarm() {
    official_client("node", "client.mjs").await;
}
