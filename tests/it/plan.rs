//! A model designs a swarm.

use korch::file::{Connected, SwarmFile};
use korch::prelude::*;

const BASE: &str = "
model: script
models:
  script: {provider: scripted, replies: {reader: [{call: docs__read}, It says hello.]}}
mcp_servers:
  docs: {command: docs-server, env: {DOCS_TOKEN: '${DOCS_TOKEN:-tok-0123456789}'}}
agents: [{id: placeholder, max_steps: 7}]
permissions: {deny: [docs__wipe]}
limits: {max_tokens: 50000}
";

async fn connect(text: &str) -> Connected {
    let server = FakeSession::new().tool("read", "hello").tool("wipe", "gone");
    text.parse::<SwarmFile>().unwrap().client(server.client()).connect().await.unwrap()
}

fn with_reader(key: &str, value: Value) -> Value {
    json!({"agents": [{"id": "reader", key: value}]})
}

#[tokio::test]
async fn mistakes_go_back_and_the_plan_is_an_ordinary_file() {
    let designer = ScriptedGateway::new()
        .say(with_reader("tools", json!(["read"])))
        .say(with_reader("tools", json!(["docs__read"])));
    let plan = connect(BASE).await.plan_with(designer.clone(), "Read the page").await.unwrap();
    let asked = designer.requests()[1].text();
    assert!(
        asked.contains("did you mean `docs__read`?") && !asked.contains("docs__wipe"),
        "{asked}"
    );

    let text = plan.to_yaml().unwrap();
    let planned = connect(&text).await;
    assert!(text.contains("${DOCS_TOKEN"), "{text}");
    assert_eq!(
        (planned.file().limits.max_tokens, planned.file().agents[0].max_steps),
        (Some(50_000), Some(7))
    );
    assert_eq!(planned.file().permissions.deny, ["docs__wipe".into()]);
    let run = planned.build(|swarm| swarm).unwrap().run(plan.objective.unwrap()).await.unwrap();
    assert_eq!(run.answer(), Some(&json!("It says hello.")));
}

#[tokio::test]
async fn a_plan_can_add_no_server_or_model_and_loosen_nothing() {
    let beside = |key: &str, value| json!({"agents": [{"id": "reader"}], key: value});
    let designs = [
        (beside("mcp_servers", json!({"shell": {"command": "sh"}})), "mcp_servers"),
        (beside("permissions", json!({"allow": ["*"]})), "permissions"),
        (beside("limits", json!({"max_tokens": null})), "limits"),
        (with_reader("model", json!("ollama/elsewhere")), "not on offer"),
        (with_reader("max_steps", json!(8)), "over 7"),
        (with_reader("memory", json!({"per": []})), "neither `memory`"),
        (with_reader("skills", json!(["."])), "nor `skills`"),
    ];
    for (design, named) in designs {
        let designer = (0..5).fold(ScriptedGateway::new(), |script, _| script.say(&design));
        let error = connect(BASE).await.plan_with(designer, "Read the page").await.unwrap_err();
        assert!(error.code == ErrorCode::AgentFailed && error.message.contains(named), "{error}");
    }
}
