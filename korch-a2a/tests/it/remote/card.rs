//! A remote agent's card, and where its credentials go.

use axum::Json;
use axum::response::IntoResponse;
use korch_a2a::RemoteAgent;
use korch_core::{FakeCall, Secret};
use serde_json::{Value, json};

use super::mock::{CARD, Mock, TOKEN, http, interface, redirect, shows, task};

async fn done() -> Mock {
    Mock::new(|name, _| match name {
        "SendMessage" => shows(name, task("COMPLETED", "done")),
        _ => http(404),
    })
    .await
}

async fn refusal(agent: RemoteAgent) -> String {
    agent.connect().await.unwrap_err().message
}

#[tokio::test]
async fn the_card_describes_an_outward_tool_that_is_not_repeated() {
    let mock = done().await;
    let tool = mock.tool().await;
    let spec = tool.spec();
    assert_eq!(
        spec.description,
        "Gives a task to the agent Billing: Handles invoices.\n- Refund: Pays back."
    );
    assert!(spec.hints.is_open_world() && !spec.hints.is_repeatable());
    assert_eq!(tool.secrets(), [Secret::from(TOKEN)]);
    for key in ["taskId", "task_id", "contextId", "data"] {
        tool.call(json!({"message": "yes", key: {}})).await.unwrap_err();
    }
    assert!(mock.messages().is_empty());

    let mock = mock.with("defaultInputModes", json!(["application/json"]));
    let mock = mock.with("description", json!("é".repeat(100_000)));
    let tool = mock.tool().await;
    assert!(tool.spec().description.len() < 4200);
    tool.call(json!({"message": "pay", "data": {"cents": 7}})).await.unwrap();
    assert_eq!(mock.messages()[0]["parts"], json!([{"text": "pay"}, {"data": {"cents": 7}}]));
}

#[tokio::test]
async fn the_card_is_found_below_the_address_at_its_root_or_where_it_is_said_to_be() {
    let mock = done().await;
    for (path, asked) in
        [("/a2a/", vec![format!("/a2a{CARD}"), CARD.into()]), (CARD, vec![CARD.into()])]
    {
        let before = mock.requests().len();
        drop(RemoteAgent::new("a", format!("{}{path}", mock.url)).connect().await.unwrap());
        let seen =
            Vec::from_iter(mock.requests()[before..].iter().map(|it| it.name[4..].to_owned()));
        assert_eq!(seen, asked);
    }
}

#[tokio::test]
async fn a_card_that_cannot_be_used_is_refused_with_its_cause() {
    let offering =
        |binding, version| json!({"supportedInterfaces": [interface("/rpc", binding, version)]});
    let mock = done().await;
    for (card, cause) in [
        (Value::Null, "there is no agent card at http://127.0.0.1"),
        (json!({"protocolVersion": "0.3.0", "url": "/rpc"}), "it speaks A2A 0.3.0"),
        (offering("JSONRPC", "0.3"), "it speaks A2A 0.3,"),
        (offering("GRPC", "1.0"), "it offers GRPC"),
        (json!([1]), "no `supportedInterfaces`"),
        (json!({"name": "x".repeat(2 << 20)}), "larger than 1 MiB"),
    ] {
        *mock.card.lock().unwrap() = card;
        let said = refusal(mock.agent()).await;
        assert!(said.starts_with("remote agent `billing`: ") && said.contains(cause), "{said}");
    }

    let locked = Mock::new(|_, _| {
        let body = json!({"error": {"message": format!("{TOKEN} is \u{1b}[2Kwrong")}});
        (http(401).status(), Json(body)).into_response()
    });
    let locked = locked.await;
    *locked.card.lock().unwrap() = Value::Null;
    let said = refusal(locked.agent()).await;
    assert!(said.contains("HTTP 401") && said.contains("`headers`") && said.ends_with("wrong"));
    assert!(!said.contains(TOKEN) && !said.contains('\u{1b}'), "{said}");
}

#[test]
fn a_mistake_in_the_settings_is_named_without_its_value() {
    let at = |url| RemoteAgent::new("a", url);
    for (agent, cause) in [
        (RemoteAgent::new("a b", "http://a.invalid"), "its name"),
        (at("a.invalid"), "its `url` is not"),
        (at("http://me:hunter2@a.invalid"), "a password"),
        (at("http://a.invalid").endpoint("ftp://hunter2"), "its `endpoint` is not"),
        (at("http://a.invalid").header("X-Key", "hunter2\nx"), "its header `x-key`"),
    ] {
        let said = agent.check().unwrap_err().message;
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn another_origin_on_the_card_gets_nothing_until_it_is_the_endpoint() {
    let other = done().await;
    let address = format!("{}/rpc", other.url);
    let mock =
        done().await.with("supportedInterfaces", json!([interface(&address, "JSONRPC", "1.0")]));
    let said = refusal(mock.agent()).await;
    assert!(said.contains(&address) && said.contains("`endpoint`"), "{said}");
    assert!(other.requests().is_empty());

    let tool = mock.agent().endpoint(&address).connect().await.unwrap();
    tool.call(json!({"message": "hi"})).await.unwrap();
    let headers = &other.requests()[0].headers;
    assert_eq!(headers["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(headers["a2a-version"], "1.0");
}

#[tokio::test]
async fn a_redirect_is_followed_only_on_the_origin_and_with_its_method() {
    let other = done().await;
    for status in [301, 302, 303, 307, 308] {
        let to = format!("{}/rpc", other.url);
        let mock = Mock::new(move |_, _| redirect(status, &to)).await;
        let error = mock.call(&FakeCall::new()).await.unwrap_err();
        assert!(error.message.contains("is not followed"), "{error}");
        assert_eq!(error.is_in_doubt(), status < 307);
        *mock.card.lock().unwrap() = Value::Null;
        assert!(refusal(mock.agent()).await.contains("is not followed"));
    }
    assert!(other.requests().is_empty());

    let mock = Mock::new(|name, _| match name {
        "SendMessage" => redirect(307, "/rpc/"),
        _ => shows("SendMessage", task("COMPLETED", "done")),
    });
    assert_eq!(mock.await.call(&FakeCall::new()).await.unwrap().content.text, "done");
}

#[tokio::test]
async fn a_new_credential_is_the_same_provider_and_another_account_is_not() {
    let mock = done().await;
    let identity = async |agent: RemoteAgent| {
        agent.connect().await.unwrap().provider().unwrap().identity.clone()
    };
    let first = identity(mock.agent()).await;
    assert_eq!(
        identity(mock.agent().header("authorization", "Bearer tok-9876543210")).await,
        first
    );
    assert_ne!(identity(mock.agent().header("X-Account", "acme")).await, first);
    assert_ne!(identity(done().await.agent()).await, first);
}
