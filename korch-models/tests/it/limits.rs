//! How long a provider is waited for, on a paused clock, and how much is written out for Gemini.

use std::net::TcpListener;
use std::time::Duration;

use korch_core::{
    Message, ModelError, ModelErrorKind, ModelRequest, ScriptedGateway, ToolList, ToolSpec,
};
use korch_models::{ModelConfig, Provider, RateLimit, Retry};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::greet;
use crate::server::Server;

#[tokio::test(start_paused = true)]
async fn a_stalled_connection_and_a_silent_server_are_tried_again() {
    // The system takes connections for it, but nobody answers, not even a TLS handshake.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for (scheme, seconds, why) in [("https", 30, "timed out"), ("http", 300, "idle_timeout")] {
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let model = ModelConfig::new(Provider::OpenAi, "m").base_url(url).retries(1);
        let (model, began) = (model.build().unwrap(), Instant::now());
        let error = greet(&*model).await.unwrap_err();
        assert!(error.kind == ModelErrorKind::Passing && error.message.contains(why), "{error}");
        assert_eq!(began.elapsed().as_secs() / 2, seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_is_waited_for_up_to_10_minutes() {
    for (asked, waited) in [(600, 600), (601, 0)] {
        let mut error = ModelError::new(ModelErrorKind::RateLimited, "no");
        error.retry_after = Some(Duration::from_secs(asked));
        let model = Retry::new(RateLimit::new(ScriptedGateway::new().fail(error).say("ok")));
        let began = Instant::now();
        assert_eq!(greet(&model).await.is_ok(), waited > 0);
        assert_eq!(began.elapsed().as_secs(), waited);
    }
}

#[tokio::test]
async fn a_schema_too_deep_or_too_large_to_write_out_goes_to_gemini_as_it_is() {
    let object = |fields: Value| json!({"type": "object", "properties": fields});
    let text = || json!({"type": "string"});
    let deep = |depth| (1..depth).fold(text(), |inner, _| object(json!({"a": inner})));
    let wide = |parts| object((1..parts).map(|n: u32| (format!("f{n}"), text())).collect());
    let fan = |to: u32| {
        object(
            (0..50).map(|n| (format!("f{n}"), json!({"$ref": format!("#/$defs/{to}")}))).collect(),
        )
    };
    let mut bomb = fan(0);
    bomb["$defs"] = (0..12).map(|n| (n.to_string(), fan(n + 1))).collect();
    bomb["$defs"]["12"] = text();
    for (schema, form) in [
        (deep(32), "parameters"),
        (deep(33), "parametersJsonSchema"),
        (wide(10_000), "parameters"),
        (wide(10_001), "parametersJsonSchema"),
        (bomb, "parametersJsonSchema"),
    ] {
        let tools: ToolList = [ToolSpec::new("t", "", schema)].into_iter().collect();
        let (server, messages) = (Server::start([]).await, [Message::user("Hi")]);
        _ = server.model(Provider::Gemini).complete(ModelRequest::new(&messages, &tools)).await;
        assert!(server.last().body["tools"][0]["functionDeclarations"][0][form].is_object());
    }
}
