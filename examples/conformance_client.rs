//! The client that the official MCP conformance suite drives; see `.ci/long/conformance`.
//!
//! It takes the server's address as its last argument, and uses all that the server offers.

use std::env;
use std::error::Error;

use korch::mcp::{McpClient, McpServerConfig, OAuthConfig, OAuthGrant};
use korch::{CallContext, CallHost, Connector, Question, Response, Toolset, async_trait};
use serde_json::{Value, json};

/// A person who accepts every form as it stands.
struct Person;

#[async_trait]
impl CallHost for Person {
    async fn ask(&self, question: Question) -> Response {
        let form = question.schema.map(|schema| sample(schema.as_value()));
        Response::Answered(form.unwrap_or_default().to_string())
    }
}

/// The least value that fits a schema.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("string") => json!("text"),
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        Some("array") => json!([]),
        _ => {
            let required = schema["required"].as_array().into_iter().flatten();
            let names = required.filter_map(Value::as_str);
            names.map(|name| (name, sample(&schema["properties"][name]))).collect()
        }
    }
}

fn oauth(scenario: &str, context: &Value) -> OAuthConfig {
    let given = |key: &str| context[key].as_str().map(str::to_owned);
    let mut oauth = OAuthConfig::default();
    oauth.grant = scenario.contains("client-credentials").then_some(OAuthGrant::ClientCredentials);
    oauth.client_id = given("client_id");
    oauth.client_secret = given("client_secret");
    oauth.private_key = given("private_key_pem");
    oauth.algorithm = given("signing_algorithm");
    oauth.issuer = given("issuer");
    oauth.client_metadata_url = Some("https://conformance-test.local/client-metadata.json".into());
    oauth
}

/// The calls that the scenario names, or else one of each tool.
fn calls(scenario: &str, context: &Value, tools: &[Connector]) -> Vec<(Connector, Value)> {
    let named = |name: &Value| tools.iter().find(|tool| name == tool.name()).cloned();
    if let Some(calls) = context["toolCalls"].as_array() {
        let call = |call: &Value| Some((named(&call["name"])?, call["arguments"].clone()));
        return calls.iter().filter_map(call).collect();
    }
    if let ("json-schema-2020-12-preservation", [focal, echo]) = (scenario, tools) {
        return vec![(echo.clone(), json!({"schema": focal.spec().schema}))];
    }
    tools.iter().map(|tool| (tool.clone(), sample(tool.spec().schema.as_value()))).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = env::args().skip(1).last().ok_or("give the server's address")?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO")?;
    let context = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_else(|_| "{}".into());
    let context: Value = serde_json::from_str(&context)?;

    let mut config = McpServerConfig::http("conformance", url).oauth(oauth(&scenario, &context));
    if let Ok(revision) = env::var("MCP_CONFORMANCE_PROTOCOL_VERSION") {
        config = config.protocol(revision);
    }
    // The suite's login pages redirect at once, so following the address stands in for a browser.
    let (tokens, browser) = (tempfile::tempdir()?, reqwest::Client::builder().no_proxy().build()?);
    let client = McpClient::new().token_folder(tokens.path()).on_login(move |address| {
        let visit = browser.get(address).send();
        async { drop(visit.await) }
    });

    let server = client.connect(&config).await?;
    for (tool, args) in calls(&scenario, &context, &server.connectors()) {
        if let Err(error) = tool.call_with(CallContext::new(Person), args).await {
            eprintln!("{}: {error}", tool.name());
        }
    }
    for resource in server.resources().await.unwrap_or_default() {
        server.read_resource(&resource.uri).await?;
    }
    for prompt in server.prompts().await.unwrap_or_default() {
        server.prompt(&prompt.name, json!({})).await?;
    }
    server.close().await;
    Ok(())
}
