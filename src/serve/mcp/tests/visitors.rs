//! The service for many users, as clients see it on the wire.

use axum::http::request::Parts;
use reqwest::StatusCode;

use super::*;
use crate::serve::{Host, Visitor};

/// A client of revision 2026-07-28.
struct Client {
    url: String,
    user: &'static str,
    capabilities: Value,
}

/// Only `ann` may approve.
async fn serve(bank: &Fixture) -> String {
    let host = Host::new("bank", bank.swarm.clone(), async |request: Parts| {
        let user = request.headers.get("x-user").map_or("", |user| user.to_str().unwrap());
        Ok(Visitor::new(user)
            .label("plan", "gold")
            .context(json!({"of": user}))
            .may_approve(user == "ann"))
    });
    let app = axum::Router::new().nest("/agents/mcp", bank.service.router(&host));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/agents/mcp", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

fn post(url: &str, user: &str, method: &str, params: &Value) -> reqwest::RequestBuilder {
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(url);
    request
        .header("x-user", user)
        .header("accept", "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

impl Client {
    fn new(url: &str, user: &'static str) -> Self {
        let capabilities =
            json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
        Self { url: url.into(), user, capabilities }
    }

    fn without(mut self, capability: &str) -> Self {
        self.capabilities.as_object_mut().unwrap().remove(capability);
        self
    }

    async fn request(&self, method: &str, mut params: Value) -> Value {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": self.capabilities,
        });
        let request = post(&self.url, self.user, method, &params)
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", method)
            .header("mcp-name", params["name"].as_str().or(params["taskId"].as_str()).unwrap());
        let body = request.send().await.unwrap().text().await.unwrap();
        let last = body.lines().rev().find_map(|line| line.strip_prefix("data:"));
        serde_json::from_str(last.unwrap_or(&body)).unwrap()
    }

    async fn run(&self) -> Value {
        let call = json!({"name": "run", "arguments": {"objective": "Pay"}});
        self.request("tools/call", call).await["result"].take()
    }

    async fn poll_until(&self, task: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        let polling = async {
            loop {
                let state =
                    self.request("tasks/get", json!({"taskId": task})).await["result"].take();
                if holds(&state) {
                    return state;
                }
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(60 * SECOND, polling).await.unwrap()
    }

    async fn approve(&self, task: &Value, key: &str) -> Value {
        let yes = json!({key: {"action": "accept", "content": {"approve": true}}});
        self.request("tasks/update", json!({"taskId": task, "inputResponses": yes})).await
    }
}

fn waits_for_a_person(task: &Value) -> bool {
    task["statusMessage"].as_str().is_some_and(|text| text.contains("can decide"))
}

#[tokio::test]
async fn a_task_is_its_own_users_alone() {
    let bank = calling("pay");
    let url = serve(&bank).await;
    let (ann, bob) = (Client::new(&url, "ann"), Client::new(&url, "bob"));
    let task = ann.run().await["taskId"].take();
    let asked = ann.poll_until(&task, |it| it["status"] == "input_required").await;
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();

    let none = bob.request("tasks/get", json!({"taskId": "none"})).await;
    assert_eq!(none["error"]["code"], -32602);
    assert_eq!(bob.request("tasks/get", json!({"taskId": task})).await, none);
    assert_eq!(bob.request("tasks/cancel", json!({"taskId": task})).await, none);
    assert_eq!(bob.approve(&task, key).await, none);
    let resume = json!({"name": "resume", "arguments": {"run_id": task}});
    assert!(bob.request("tools/call", resume).await.to_string().contains("RUN_NOT_FOUND"));
    let id = task.as_str().unwrap();
    assert!(bank.resume(id).await.unwrap_err().message.contains("RUN_NOT_FOUND"));
    assert_eq!(bank.payments.load(SeqCst), 0);

    ann.approve(&task, key).await;
    let done = ann.poll_until(&task, |it| it["status"] == "completed").await;
    assert_eq!(
        (&done["result"]["content"][0]["text"], bank.payments.load(SeqCst)),
        (&json!("done"), 1)
    );
    let run = bank.runs.summary(id).await.unwrap();
    assert_eq!((&*run.labels["plan"], run.context.as_value()), ("gold", &json!({"of": "ann"})));
    assert_eq!(bank.runs.report(id).await.unwrap().decisions[0].by.as_deref(), Some("ann"));
}

#[tokio::test]
async fn only_a_person_who_may_approve_is_asked_or_heard() {
    for (user, lacks) in [("bob", ""), ("ann", "elicitation")] {
        let bank = calling("pay");
        let client = Client::new(&serve(&bank).await, user).without(lacks);
        let task = client.run().await["taskId"].take();
        assert_eq!(client.poll_until(&task, waits_for_a_person).await["status"], "working");
        let (_, pause) = bank.runs.open_pauses(1).await.unwrap().remove(0);
        assert!(client.approve(&task, &pause.id).await["result"].is_object());
        assert_eq!(bank.runs.open_pauses(1).await.unwrap().len(), 1);
    }
    let bank = calling("pay");
    let waiting = Client::new(&serve(&bank).await, "bob").without("extensions").run().await;
    assert_eq!(waiting["structuredContent"]["status"], "paused");
}

#[tokio::test]
async fn a_form_and_a_session_are_their_own_users_alone() {
    let bank = calling("pay");
    let url = serve(&bank).await;
    let asked = Client::new(&url, "ann").without("extensions").run().await;
    let yes = json!({"question": {"action": "accept", "content": {"approve": true}}});
    let answer =
        json!({"name": "run", "requestState": asked["requestState"], "inputResponses": yes});
    let [bobs, anns] = ["bob", "ann"].map(|user| Client::new(&url, user).without("extensions"));
    assert_eq!(bobs.request("tools/call", answer.clone()).await["error"]["code"], -32602);
    assert_eq!(anns.request("tools/call", answer).await["result"]["content"][0]["text"], "done");

    let me = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me});
    let opened = post(&url, "ann", "initialize", &hello).send().await.unwrap();
    for (user, status) in
        [("ann", StatusCode::OK), ("bob", StatusCode::NOT_FOUND), ("", StatusCode::UNAUTHORIZED)]
    {
        let ping = post(&url, user, "ping", &json!({}));
        let ping = ping.header("mcp-session-id", &opened.headers()["mcp-session-id"]);
        assert_eq!(ping.send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_visitor_is_told_only_the_code_of_a_failure() {
    let bank = scripted(ScriptedGateway::new());
    let ann = Client::new(&serve(&bank).await, "ann");
    let task = ann.run().await["taskId"].take();
    let ended = ann.poll_until(&task, |it| it["status"] == "completed").await;
    let id = task.as_str().unwrap();
    let code = bank.runs.report(id).await.unwrap().error.unwrap().code;
    assert_eq!(ended["result"]["content"][0]["text"], format!("run {id} failed: {code}"));
}
