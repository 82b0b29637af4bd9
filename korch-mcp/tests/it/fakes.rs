//! All that happens above a session, shown on fakes.

use std::time::Duration;

use korch_core::{Registry, Secret, Toolset};
use korch_mcp::{FakeSession, McpClient, McpErrorKind, McpServerConfig};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{call, names, tool, until};

fn config() -> McpServerConfig {
    McpServerConfig::stdio("sky", "weather-mcp")
}

fn fake() -> FakeSession {
    FakeSession::new().tool("weather", "sunny").failing_tool("storm", "no signal")
}

#[tokio::test]
async fn tools_are_picked_and_prefixed_and_called_by_their_own_names() {
    let fake = fake();
    assert_eq!(names(&fake.client().discover(&config()).await), ["weather", "storm"]);
    let picky = config().tools(["weather"]).prefix("mcp__sky__").env("API_KEY", "sk-0123456789");
    let tools = fake.client().discover(&picky).await;
    assert_eq!(names(&tools), ["mcp__sky__weather"]);
    assert_eq!(tools[0].secrets(), [Secret::from("sk-0123456789")]);
    assert_eq!(tools[0].call(json!({"n": 1})).await, Ok("sunny".into()));
    assert_eq!(fake.calls(), [("weather".to_owned(), json!({"n": 1}))]);
}

#[tokio::test]
async fn a_missing_pick_fails_only_the_strict_ways() {
    let (client, config) = (fake().client(), config().tools(["wether", "storm"]));
    assert_eq!(names(&client.discover(&config).await), ["storm"]);
    let error = client.try_discover(&config).await.unwrap_err();
    assert_eq!(error.kind, McpErrorKind::MissingTool);
    assert!(error.message.contains("`wether`") && error.message.contains("weather"), "{error}");
    let disabled = client.connect(&config.enabled(false)).await;
    assert_eq!(disabled.unwrap_err().kind, McpErrorKind::Disabled);
}

#[tokio::test(start_paused = true)]
async fn servers_connect_side_by_side_and_one_past_the_time_limit_is_skipped() {
    let client = McpClient::with_session_factory(|config| async move {
        sleep(Duration::from_secs(config.name().parse().unwrap())).await;
        Ok(FakeSession::new().tool(config.name(), ()))
    });
    let (configs, began) =
        (["20", "31", "25"].map(|name| McpServerConfig::stdio(name, "x")), Instant::now());
    assert_eq!(names(&client.discover_all(&configs).await), ["20", "25"]);
    assert_eq!(began.elapsed().as_secs(), 30);
}

#[tokio::test(start_paused = true)]
async fn one_rate_limit_covers_all_of_a_servers_tools() {
    let (server, began) =
        (fake().client().connect(&config().rate_limit(2)).await.unwrap(), Instant::now());
    for (name, second) in [("weather", 0), ("storm", 0), ("weather", 60)] {
        _ = call(&server, name, json!({})).await;
        assert_eq!(began.elapsed().as_secs(), second);
    }
}

#[tokio::test(start_paused = true)]
async fn the_session_lives_as_long_as_any_connector() {
    let fake = fake();
    let last = fake.client().discover(&config()).await.pop().unwrap();
    sleep(Duration::from_secs(1)).await;
    assert!(!fake.was_closed());
    drop(last);
    until(|| fake.was_closed()).await;
}

#[tokio::test]
async fn a_registry_follows_a_live_server() {
    let (fake, registry) = (fake(), Registry::new());
    registry.add_toolset(fake.client().connect(&config()).await.unwrap()).unwrap();
    fake.tool("tide", "low");
    until(|| registry.get("tide").is_some()).await;
}

#[tokio::test]
async fn resources_are_mounted_as_one_read_only_tool() {
    let client = FakeSession::new().resource("note://a", "héron").client();
    let server = client.connect(&config().resources(true).prefix("sky__")).await.unwrap();
    assert_eq!(names(&server.connectors()), ["sky__read_resource"]);
    assert!(tool(&server, "sky__read_resource").spec().hints.is_read_only());
    assert!(call(&server, "sky__read_resource", json!({})).await.unwrap().contains("note://a"));
    let read = call(&server, "sky__read_resource", json!({"uri": "note://a"})).await;
    assert_eq!(read.unwrap(), "héron");
}
