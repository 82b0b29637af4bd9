//! One suite over a native connector, a fake session and a real server process.

#[path = "../../examples/shop/mod.rs"]
mod shop;

use korch::Message;
use korch::prelude::*;

use crate::support::*;

async fn suite(tools: Vec<Connector>) -> (Vec<Message>, Value) {
    let gateway = ScriptedGateway::new()
        .reply(calls([
            ("lookup_order", json!({"order": 1042})),
            ("lookup_order", json!({"order": 7})),
            ("lookup_order", json!({"order": "seven"})),
            ("ship", json!({})),
        ]))
        .call("refund", json!({"order": 1042, "cents": 4900}))
        .say("done");
    let run = decide_all(run(lone(&gateway, tools)).await, Decision::Approve).await;
    assert_eq!(
        results(&run, "a"),
        [
            r#"{"item":"kettle","cents":4900,"times_charged":2}"#,
            "TOOL_EXECUTION_FAILED: there is no order 7",
            "TOOL_INVALID_ARGUMENTS: `order` is not of type \"integer\"",
            "TOOL_NOT_FOUND: there is no tool `ship`",
            "refunded 4900 cents of order 1042",
        ]
    );
    let offered = gateway.requests()[0].tools.clone();
    let view = offered.iter().map(|tool| {
        json!([
            tool.name,
            tool.description,
            tool.schema,
            tool.hints.is_read_only(),
            tool.hints.is_destructive()
        ])
    });
    (run.transcript("a"), view.collect())
}

#[tokio::test]
async fn a_tool_is_the_same_wherever_it_comes_from() {
    let server = McpServerConfig::stdio("shop", example("shop_server").display().to_string());
    let fake = shop::tools().into_iter().fold(FakeSession::new(), FakeSession::connector);
    let native = suite(shop::tools()).await;
    assert_eq!(suite(fake.client().discover(&server).await).await, native);
    assert_eq!(suite(McpClient::new().try_discover(&server).await.unwrap()).await, native);
}

#[tokio::test]
async fn the_tools_of_a_server_that_fails_are_not_found() {
    let tools = McpClient::new().discover(&McpServerConfig::stdio("gone", "no-such-program")).await;
    let gateway = ScriptedGateway::new().call("weather", json!({})).say("sorry");
    let swarm = Swarm::builder().gateway(gateway).connectors(tools);
    let run = run(swarm.add(WorkerAgent::new("a").tools(["weather"]))).await;
    assert_eq!(codes(&run, "a"), ["TOOL_NOT_FOUND"]);
    assert_eq!(run.report().warnings, ["agent `a` mounts `weather`, which matches no tool"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn an_offline_run_is_the_same_a_hundred_times() {
    let once = async || {
        let fake = FakeSession::new().tool("weather", "sunny in Austin");
        let tools = fake.client().discover(&McpServerConfig::stdio("weather", "weather-mcp")).await;
        let gateway = brain(|request| match last(request) {
            "the objective" => {
                Ok(costing(calls([("weather", json!({"for": request.agent}))]), 100))
            }
            told => Ok(costing(korch::Reply::say(format!("{} read: {told}", request.agent)), 200)),
        });
        let mut swarm = Swarm::builder().gateway(gateway).connectors(tools);
        for id in ["a", "b", "c"] {
            swarm = swarm.add(WorkerAgent::new(id).tools(["weather"])).edge(id, "lead");
        }
        let swarm = swarm.add(WorkerAgent::new("lead")).build().unwrap();
        let run = swarm.run("the objective").id("same").start().await.unwrap().await;
        (run.report().clone(), ["a", "b", "c", "lead"].map(|agent| run.transcript(agent)))
    };
    let runs = futures::future::try_join_all((0..100).map(|_| tokio::spawn(once()))).await.unwrap();
    assert_eq!(runs[0].0.usage, korch::Usage::new(1100, 70));
    assert!(runs.iter().all(|run| *run == runs[0]));
}
