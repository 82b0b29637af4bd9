//! What a server says of its tools, and what an entry makes of that.

use korch_core::{CallContext, CallHost, Connector, MASK, Toolset};
use korch_mcp::server::McpServer;
use korch_mcp::{FakeSession, McpClient, McpErrorKind, McpServerConfig, ToolHints};
use serde_json::{Value, json};

use crate::transports::{Bench, Way};
use crate::{call, names, tool};

/// Whether each tool is read-only, destructive and open-world.
fn effects(tools: &[Connector]) -> Vec<(&str, [bool; 3])> {
    let effect = |tool: &Connector| {
        let hints = tool.spec().hints;
        [hints.is_read_only(), hints.is_destructive(), hints.open_world == Some(true)]
    };
    tools.iter().map(|tool| (tool.name(), effect(tool))).collect()
}

#[tokio::test]
async fn what_a_tool_leaves_unsaid_gets_the_specifications_default() {
    let tools = Bench::new(Way::Http, "hints").await.connect().await.connectors();
    let expected = [
        ("silent", [false, true, true]),
        ("idempotent", [false, true, true]),
        ("quoted", [false, true, true]),
        ("reads", [true, false, true]),
        ("adds", [false, false, false]),
    ];
    assert_eq!(effects(&tools), expected);
}

#[tokio::test]
async fn an_entry_corrects_hints_and_a_slip_in_a_name_is_refused() {
    let (mut bench, hints) = (Bench::new(Way::Http, "hints").await, ToolHints::new());
    bench.config = (bench.config.prefix("s__").exclude_tools(["quoted"]))
        .hints("*", hints.open_world(false))
        .hints("silent", hints.read_only(true))
        .hints("idempotent", hints.destructive(false).open_world(true))
        .hints("reads", hints.destructive(true));
    let expected = [
        ("s__silent", [true, false, false]),
        ("s__idempotent", [false, false, true]),
        ("s__reads", [false, true, false]),
        ("s__adds", [false, false, false]),
    ];
    assert_eq!(effects(&bench.connect().await.connectors()), expected);

    let sound = bench.config.clone();
    bench.config = sound.clone().hints("s__reads", hints).exclude_tools(["ads"]);
    let error = bench.try_connect().await.unwrap_err();
    assert_eq!(error.kind, McpErrorKind::MissingTool);
    assert!(error.message.starts_with("`exclude_tools` names `ads` and `hints` names `s__reads`"));
    assert!(sound.hints("adds", hints.read_only(true).destructive(true)).check().is_err());
}

#[tokio::test]
async fn a_native_tools_hints_mean_the_same_when_it_is_served_or_faked() {
    let native = |name: &str| Connector::new(name, async |_: Value| Ok(()));
    let tools = [native("plain"), native("reads").read_only(), native("drops").destructive()];
    let server = McpServer::new("s", tools.clone()).unwrap();
    let config = McpServerConfig::in_process("s", move || server.clone());
    let fake = tools.iter().cloned().fold(FakeSession::new(), FakeSession::connector);
    for client in [McpClient::new(), fake.client()] {
        assert_eq!(effects(&client.discover(&config).await), effects(&tools));
    }
    let canned = FakeSession::new().tool("canned", "text").client().discover(&config).await;
    assert_eq!(effects(&canned), [("canned", [false; 3])]);
}

#[tokio::test]
async fn tools_that_are_for_an_app_are_not_offered() {
    let tools = Bench::new(Way::Http, "special").await.connect().await.connectors();
    assert_eq!(names(&tools), ["is_a_task", "may_be_a_task", "for_both", "raw"]);
}

#[tokio::test]
async fn a_result_that_breaks_its_output_schema_is_marked_and_is_no_data() {
    let bench = Bench::new(Way::Http, "special").await;
    let raw = tool(&bench.connect().await, "raw");
    let give = async |result: Value| raw.call(json!({"result": result.to_string()})).await.unwrap();
    let sound = give(json!({"structuredContent": {"celsius": 21}})).await;
    assert_eq!((&*sound.content.text, sound.structured), ("", Some(json!({"celsius": 21}))));
    for (result, kept) in [
        (json!({"structuredContent": {"celsius": "warm"}}), "warm"),
        (json!({"structuredContent": {"celsius": "21"}}), "\"21\""),
        (json!({"content": [{"type": "text", "text": "mild"}]}), "mild"),
    ] {
        let output = give(result).await;
        let text = output.content.text;
        assert!(text.contains("does not fit its outputSchema") && text.contains(kept), "{text}");
        assert_eq!(output.structured, None);
    }
}

async fn identity(config: McpServerConfig) -> String {
    let tools = FakeSession::new().tool("t", ()).client().try_discover(&config).await.unwrap();
    assert_eq!(tools[0].provider().unwrap().name, "s");
    tools[0].provider().unwrap().identity.clone()
}

#[tokio::test]
async fn an_identity_follows_the_target_and_not_the_credentials() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("other")).unwrap();
    let program = |password: &str, place: &str| {
        (McpServerConfig::stdio("s", "db").relative_to(folder.path()))
            .args(["--token", &format!("t-{password}")])
            .env("API_KEY", format!("k-{password}"))
            .env("SECRET_URL", format!("postgres://me:u-{password}@{place}"))
    };
    let web = |password: &str, place: &str| {
        McpServerConfig::http("s", format!("https://{place}?api_key=q-{password}"))
            .header("Authorization", format!("Bearer b-{password}"))
    };
    let (local, remote) = (program("01234567", "a/shop"), web("01234567", "a/shop"));
    for (one, same) in [
        (&local, program("76543210", "a/shop")),
        (&local, local.clone().relative_to(folder.path().join("other/.."))),
        (&local, local.clone().rate_limit(5).tools(["t"])),
        (&remote, web("76543210", "a/shop")),
    ] {
        assert_eq!(identity(one.clone()).await, identity(same).await);
    }
    let mut distinct = std::collections::HashSet::new();
    for config in [
        program("01234567", "b/shop"),
        program("01234567", "a/bank"),
        local.clone().arg("--db=bank"),
        local.clone().env("REGION", "eu-west-1"),
        local.clone().cwd("other"),
        local,
        web("01234567", "b/shop"),
        remote.clone().header("X-Tenant", "bank"),
        remote,
    ] {
        assert!(distinct.insert(identity(config.clone()).await), "{config:?}");
    }
}

#[tokio::test]
async fn instructions_are_masked_and_cut_at_their_limit() {
    let told = async |text: String| {
        let ping = Connector::new("ping", async |_: Value| Ok(()));
        let server = McpServer::new("s", [ping]).unwrap().instructions(text);
        let mut seen = Vec::new();
        for revision in ["2025-11-25", "2026-07-28"] {
            let server = server.clone();
            let config = McpServerConfig::in_process("s", move || server.clone());
            let config = config.protocol(revision).env("API_KEY", "sk-0123456789");
            let tools = McpClient::new().try_discover(&config).await.unwrap();
            seen.push(tools[0].provider().unwrap().instructions.clone());
        }
        assert_eq!(seen[0], seen[1]);
        seen.remove(0)
    };
    assert_eq!(told("Use sk-0123456789.\n".into()).await, format!("Use {MASK}."));
    let long = told("é".repeat(1 << 20)).await;
    assert!(long.len() < 17 << 10 && long.ends_with("is left out)"));
}

#[tokio::test]
async fn a_calls_idempotency_key_reaches_the_server() {
    struct Keyed;
    impl CallHost for Keyed {
        fn idempotency_key(&self) -> Option<String> {
            Some("r1/a/3".into())
        }
    }
    let echo = Connector::with_context("key", async |cx, _: Value| {
        Ok(cx.idempotency_key().unwrap_or("none".into()))
    });
    let server = McpServer::new("s", [echo]).unwrap();
    let config = McpServerConfig::in_process("s", move || server.clone());
    for revision in ["2025-11-25", "2026-07-28"] {
        let server = McpClient::new().connect(&config.clone().protocol(revision)).await.unwrap();
        let keyed = tool(&server, "key").call_with(CallContext::new(Keyed), json!({})).await;
        assert_eq!(keyed, Ok("r1/a/3".into()));
        assert_eq!(call(&server, "key", json!({})).await.unwrap(), "none");
    }
}

#[tokio::test]
async fn the_tools_of_one_server_carry_the_secrets_of_those_that_are_absent() {
    let off = McpServerConfig::stdio("off", "x").env("API_KEY", "sk-0123456789").enabled(false);
    let client = FakeSession::new().tool("read", ()).client();
    let tools = client.discover_all(&[McpServerConfig::stdio("on", "x"), off]).await;
    assert_eq!(tools[0].secrets(), ["sk-0123456789".into()]);
}
