//! One swarm for two tenants, each with its own key for the model and token for an MCP server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use axum::http::HeaderMap;
use axum::routing::post;
use korch::MASK;
use korch::models::{ModelConfig, Provider};
use korch::prelude::*;

use crate::support::{decide_all, failure, lone, results};

/// Calls `pay`, and then answers with its result and with the key that it was sent.
async fn model(headers: HeaderMap, axum::Json(body): axum::Json<Value>) -> String {
    let last = body["messages"].as_array().unwrap().last().unwrap();
    let (key, result) = (headers["authorization"].to_str().unwrap(), &last["content"]);
    let call = json!({"index": 0, "id": "c", "function": {"name": "pay", "arguments": "{}"}});
    let delta = match result.as_str().filter(|_| last["role"] == "tool") {
        Some(result) => json!({"content": format!("{result}; asked by {}, {key}", owner(key))}),
        None => json!({"tool_calls": [call]}),
    };
    format!("data: {}\n\n", json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}))
}

async fn bank(headers: HeaderMap, axum::Json(body): axum::Json<Value>) -> axum::Json<Value> {
    let result = match body["method"].as_str().unwrap() {
        "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
            "serverInfo": {"name": "bank", "version": "1"}}),
        "tools/call" => {
            let token = headers["authorization"].to_str().unwrap();
            let text = format!("paid by {}, {token}", owner(token));
            json!({"content": [{"type": "text", "text": text}]})
        }
        _ => json!({"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}),
    };
    axum::Json(json!({"jsonrpc": "2.0", "id": body["id"], "result": result}))
}

fn owner(credential: &str) -> &str {
    credential.rsplit('-').next().unwrap()
}

#[tokio::test]
async fn each_run_uses_its_tenants_credentials_and_an_approval_outlasts_their_rotation() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let routes = axum::Router::new().route("/mcp", post(bank)).fallback(model);
    tokio::spawn(axum::serve(listener, routes).into_future());

    let model = ModelConfig::new(Provider::OpenAiChat, "m").base_url(&address);
    let model = model.credentials_for(async |id: String| Ok::<_, String>(format!("key-0123-{id}")));
    let version = Arc::new(AtomicU32::new(1));
    let current = version.clone();
    let bank = McpServerConfig::http("bank", address + "/mcp").header("Authorization", "Bearer l");
    let bank = bank.headers_for(move |id: String| {
        let token = format!("Bearer token-0123-{id}{}", current.load(SeqCst));
        async { Ok([("Authorization", token)]) }
    });
    let tools = McpClient::new().try_discover(&bank).await.unwrap();
    let swarm = lone(&model.build().unwrap(), tools).build().unwrap();

    let (ann, bob) = tokio::join!(swarm.run("Pay").context("ann"), swarm.run("Pay").context("bob"));
    version.store(2, SeqCst);
    for (id, run) in [("ann", ann), ("bob", bob)] {
        let run = decide_all(run.unwrap(), Decision::Approve).await;
        assert_eq!(results(&run, "a"), [format!("paid by {id}2, {MASK}")]);
        let answer = run.transcript("a").last().unwrap().text().to_owned();
        assert!(answer.ends_with(&format!("asked by {id}, Bearer {MASK}")), "{answer}");
    }
    let nobody = swarm.run("Pay").await.unwrap();
    assert!(failure(&nobody).1.contains("has no key for this run"), "{nobody:?}");
}
