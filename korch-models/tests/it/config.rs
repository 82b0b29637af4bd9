//! Configs, chains of fallbacks, and the scripted provider.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Message, ModelGateway, ModelRequest, Schema, ToolList};
use korch_models::{ModelConfig, Provider, from_configs, from_name};
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::wires::sunny;
use crate::{answer, greet, weather};

fn build(models: Value) -> Result<BTreeMap<String, Arc<dyn ModelGateway>>, String> {
    let configs: BTreeMap<String, ModelConfig> =
        serde_json::from_value(models).map_err(|error| error.to_string())?;
    from_configs(&configs).map_err(|error| error.to_string())
}

fn local(more: Value) -> Value {
    let mut config = json!({"provider": "openai", "name": "m", "base_url": "http://127.0.0.1/v1"});
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config
}

#[test]
fn a_mistake_is_named_with_its_model() {
    for (keys, expected) in [
        (json!({"name": ""}), "model `a`: `name` is missing"),
        (json!({"base_url": "localhost:8080"}), "`base_url` must be a URL"),
        (json!({"api_key": "sk-\nkey"}), "`api_key` has a character"),
        (json!({"headers": {"a b": "c"}}), "`headers` has a character"),
        (json!({"extra": {"messages": []}}), "`extra` cannot set `messages`"),
        (json!({"extra": {"tools": []}}), "use `provider_tools`"),
        (json!({"provider_tools": ["web_search"]}), "give the provider's own definition"),
        (json!({"provider_tools": [{"type": "mcp"}]}), "cannot have `mcp`, which would act"),
        (json!({"provider_tools": [{"computerUse": {}}]}), "cannot have `computerUse`"),
        (json!({"provider_tools": [7]}), "`provider_tools` holds `web_search`, or"),
        (json!({"region": "eu"}), "`region` is for `bedrock` and `vertex`"),
        (json!({"api_key": "k", "credentials": {"command": "c"}}), "cannot stand beside"),
        (json!({"idle_timeout": 0}), "`idle_timeout` must be more than 0"),
        (json!({"price": {"input": -1, "output": 1}}), "`price` must be a number from 0 up"),
        (json!({"replies": {"a": []}}), "`replies` needs `provider: scripted`"),
        (json!({"replies": {"a": [{"cal": "t"}]}}), "a scripted reply is a text"),
        (json!({"retrys": 1}), "unknown field `retrys`"),
        (json!({"fallback": "c"}), "model `a`: `fallback` names `c`"),
        (json!({"fallback": "b"}), "cycle: a -> b -> a"),
    ] {
        let models = json!({"a": local(keys), "b": local(json!({"fallback": "a"}))});
        let error = build(models).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
    for name in ["gpt-5", "opnai/gpt-5", "openai/", "scripted/x"] {
        assert!(from_name(name).err().unwrap().to_string().contains("openai, openai-chat"));
    }
    let routed = ModelConfig::new(Provider::OpenRouter, "qwen/qwen3");
    assert_eq!("openrouter/qwen/qwen3".parse(), Ok(routed));
}

#[test]
fn the_schema_takes_what_the_parser_takes() {
    let schema = Schema::of::<ModelConfig>();
    let mut good = local(json!({"idle_timeout": "90s", "price": {"input": 1, "output": 2}}));
    assert_eq!(schema.check(&mut good), Ok(()));
    assert!(build(json!({"a": good})).unwrap()["a"].info().priced);
    assert!(schema.check(&mut local(json!({"retrys": 1}))).is_err());
}

#[tokio::test]
async fn headers_logins_and_extra_members_are_sent() {
    let server = Server::start(vec![sunny(Provider::OpenAi); 2]).await;
    let model = ModelConfig::new(Provider::OpenAi, "m")
        .base_url(server.url.replace("//", "//me:p%40ss-w0rd@"))
        .header("X-Token", "tok-0123456789")
        .extra("stream_options", json!({"include_usage": null, "more": 1}))
        .extra("tool_choice", "auto")
        .build()
        .unwrap();
    greet(&*model).await.unwrap();
    model.complete(ModelRequest::new(&[Message::user("Hi")], &weather("t"))).await.unwrap();
    let [bare, sent] = &server.requests()[..] else { panic!("two requests") };
    assert_eq!(sent.headers["authorization"], "Basic bWU6cEBzcy13MHJk");
    assert_eq!(sent.headers["x-token"], "tok-0123456789");
    assert_eq!(sent.body["stream_options"], json!({"more": 1}));
    assert_eq!((bare.body.get("tool_choice"), &sent.body["tool_choice"]), (None, &json!("auto")));
    for secret in ["tok-0123456789", "p%40ss-w0rd", "bWU6cEBzcy13MHJk"] {
        assert!(model.info().secrets.contains(&secret.into()), "{secret}");
    }
}

#[tokio::test]
async fn a_chain_is_followed_once_the_retries_are_spent() {
    let spent = Canned::new(429, json!({"error": {"code": "insufficient_quota"}}));
    let busy = Canned::new(503, "");
    let server = Server::start([busy.clone(), busy, spent, sunny(Provider::Anthropic)]).await;
    let url = &server.url;
    let models = build(json!({
        "a": local(json!({"name": "a", "base_url": url, "retries": 1, "fallback": "c"})),
        "b": {"provider": "anthropic", "name": "b", "base_url": url},
        "c": local(json!({"name": "c", "base_url": url, "fallback": "b"})),
    }));
    assert_eq!(greet(&*models.unwrap()["a"]).await.unwrap().text, "Sunny ☀");
    let asked: Vec<_> = server.requests().iter().map(|sent| sent.body["model"].clone()).collect();
    assert_eq!(asked, ["a", "a", "c", "b"]);
}

#[tokio::test]
async fn a_script_keeps_its_place_in_the_conversation_alone() {
    let replies = json!({
        "a": [{"call": "transfer_to_b"}, "first", {"say": {"ok": true}}],
        "b": [{"call": "t", "args": {"n": 1}}],
    });
    let (mut messages, mut said, tools) = (vec![Message::user("Hi")], vec![], ToolList::default());
    for agent in ["a", "b", "a", "a", "a", "b", "c"] {
        let fresh = build(json!({"s": {"provider": "scripted", "replies": replies}})).unwrap();
        let mut request = ModelRequest::new(&messages, &tools);
        request.agent = agent;
        match fresh["s"].complete(request).await {
            Ok(reply) => {
                let calls =
                    reply.calls.iter().map(|call| call.name.clone() + call.arguments.as_str());
                said.push(calls.collect::<String>() + &reply.text);
                answer(&mut messages, reply, "ok");
            }
            Err(error) => assert!(error.message.contains(&format!("left for agent `{agent}`"))),
        }
    }
    let ok = r#"{"ok":true}"#;
    assert_eq!(said, ["transfer_to_b{}", r#"t{"n":1}"#, "first", ok, ok]);
}
