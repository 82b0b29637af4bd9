//! A key for each tenant.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use korch_core::{
    Context, Delta, MASK, Message, ModelError, ModelErrorKind, ModelGateway, ModelRequest, Reply,
    ToolList,
};
use korch_models::Provider::{Anthropic, OpenAiChat};
use korch_models::{CircuitBreaker, ModelConfig, RateLimit, from_configs};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::greet;
use crate::server::{Canned, Server};
use crate::wires::sunny;

#[derive(Deserialize)]
struct Tenant {
    id: String,
}

fn per_tenant(config: ModelConfig) -> ModelConfig {
    config.api_key("").credentials_for(|tenant: Tenant| async move {
        tokio::task::yield_now().await;
        match tenant.id.as_str() {
            "unknown" => Err("the vault has no such tenant"),
            "blank" => Ok(" ".to_owned()),
            "stuck" => std::future::pending().await,
            id => Ok(format!("vault-0123-{id}")),
        }
    })
}

/// The request says whom it is for, so that the server's record ties it to its key.
async fn ask_for(model: &dyn ModelGateway, id: &str) -> Result<Reply, ModelError> {
    let (messages, tools) = ([Message::user(id)], ToolList::default());
    let context = Context::new(json!({"id": id})).unwrap();
    let mut request = ModelRequest::new(&messages, &tools);
    request.context = &context;
    model.complete(request).await
}

#[tokio::test]
async fn each_request_carries_its_own_tenants_key() {
    let server = Server::start(vec![sunny(OpenAiChat); 40]).await;
    let model = per_tenant(server.config(OpenAiChat)).build().unwrap();
    let asked = ["ann", "bob"].repeat(20).into_iter().map(|id| ask_for(&*model, id));
    assert!(join_all(asked).await.iter().all(Result::is_ok));
    assert_eq!(server.requests().len(), 40);
    for sent in server.requests() {
        let id = sent.body["messages"][0]["content"].as_str().unwrap();
        assert_eq!(sent.headers["authorization"], format!("Bearer vault-0123-{id}"));
    }
}

#[tokio::test]
async fn one_tenants_faults_stop_no_other_even_under_further_wrappers() {
    let wrong_key = Canned::refusal(401, "vault-0123-ann is not valid");
    for refusal in [wrong_key, Canned::refusal(402, "vault-0123-ann has no credit")] {
        let server = Server::start(vec![refusal; 4]).await;
        let model = CircuitBreaker::new(per_tenant(server.config(Anthropic)).build().unwrap());
        for _ in 0..10 {
            let error = ask_for(&model, "ann").await.unwrap_err();
            assert!(error.message.contains(MASK) && !error.message.contains("0123"), "{error}");
        }
        assert_eq!(server.requests().len(), 4, "ann's own breaker is open");
        server.then(sunny(Anthropic));
        ask_for(&model, "bob").await.unwrap();
        assert_eq!(server.last().headers["x-api-key"], "vault-0123-bob");
    }
}

#[tokio::test]
async fn one_tenants_rate_limit_holds_back_no_other() {
    let slow_down = Canned::refusal(429, "slow down").header("retry-after", "500");
    let server = Server::start([slow_down, sunny(Anthropic), sunny(Anthropic)]).await;
    let model = RateLimit::new(per_tenant(server.config(Anthropic)).rate_limit(1).build().unwrap());
    ask_for(&model, "ann").await.unwrap_err();
    let others = async { [ask_for(&model, "bob").await, ask_for(&model, "cyd").await] };
    tokio::select! {
        biased;
        _ = ask_for(&model, "ann") => panic!("ann was not held back"),
        replies = others => assert!(replies.iter().all(Result::is_ok)),
        () = tokio::time::sleep(Duration::from_secs(50)) => panic!("the others were held back"),
    }
    assert_eq!(server.counts("ann"), [1, 0, 0]);
}

#[tokio::test]
async fn what_one_account_refuses_is_still_sent_for_another() {
    let server = Server::start([Canned::refusal(400, "temperature is not supported")]).await;
    let model = per_tenant(server.config(OpenAiChat)).temperature(0.5).build().unwrap();
    for id in ["ann", "bob", "ann"] {
        server.then(sunny(OpenAiChat));
        ask_for(&*model, id).await.unwrap();
    }
    assert_eq!(server.counts("temperature"), [1, 0, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn without_a_key_of_its_own_a_request_goes_nowhere() {
    let server = Server::start([]).await;
    let main = per_tenant(server.config(Anthropic)).fallback("shared");
    let models = from_configs([("main", &main), ("shared", &server.config(Anthropic))]).unwrap();
    let model = &*models["main"];
    for (result, why) in [
        (greet(model).await, "needs a context"),
        (ask_for(model, "unknown").await, "the vault has no such tenant"),
        (ask_for(model, "blank").await, "an empty key"),
        (ask_for(model, "stuck").await, "no credentials came within"),
        (ask_for(model, "two\nlines").await, "cannot carry"),
    ] {
        let error = result.unwrap_err();
        assert!(error.kind == ModelErrorKind::Lasting && error.message.contains(why), "{error}");
        assert!(!error.message.contains("0123"), "{error}");
    }
    assert!(server.requests().is_empty());
    let both = per_tenant(server.config(Anthropic)).api_key("shared").build();
    assert!(both.is_err_and(|error| error.to_string().contains("cannot stand beside")));
}

#[tokio::test]
async fn a_key_that_was_replaced_meanwhile_is_tried_once() {
    let no = Canned::refusal(401, "expired");
    let server = Server::start([no.clone(), sunny(Anthropic), no.clone(), no]).await;
    let count = Arc::new(AtomicU32::new(0));
    let config = server.config(Anthropic).api_key("").credentials_for(move |_: Tenant| {
        std::future::ready(Ok::<_, String>(format!("key-{}", count.fetch_add(1, Relaxed))))
    });
    let model = config.build().unwrap();
    ask_for(&*model, "ann").await.unwrap();
    ask_for(&*model, "ann").await.unwrap_err();
    let keys: Vec<_> = server.requests().iter().map(|it| it.headers["x-api-key"].clone()).collect();
    assert_eq!(keys, ["key-0", "key-1", "key-2", "key-3"]);
}

#[tokio::test]
async fn a_key_that_a_reply_quotes_is_masked_also_in_its_pieces() {
    let piece = |delta| json!({"id": "vault-0123-ann", "choices": [{"delta": delta}]});
    let function = json!({"name": "note", "arguments": r#"{"key": "vault-0123-ann"}"#});
    let server = Server::start([Canned::events([
        piece(json!({"content": "It is vault-01"})),
        piece(json!({"reasoning_content": "so vault-0123-ann"})),
        piece(json!({"content": "23-ann, not vault"})),
        piece(json!({"tool_calls": [{"index": 0, "id": "c", "function": function}]})),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}),
    ])])
    .await;
    let model = per_tenant(server.config(OpenAiChat)).build().unwrap();
    let (messages, tools) = ([Message::user("Hi")], ToolList::default());
    let context = Context::new(json!({"id": "ann"})).unwrap();
    let heard = Mutex::new([String::new(), String::new(), String::new()]);
    let listen = |delta: Delta<'_>| match delta {
        Delta::Text(piece) => heard.lock()[0] += piece,
        Delta::Reasoning(piece) => heard.lock()[1] += piece,
        Delta::Call { arguments, .. } => heard.lock()[2] += arguments,
        _ => {}
    };
    let mut request = ModelRequest::new(&messages, &tools);
    request.context = &context;
    request.deltas = Some(&listen);
    let reply = model.complete(request).await.unwrap();
    let arguments = format!(r#"{{"key": "{MASK}"}}"#);
    assert_eq!(
        *heard.lock(),
        [format!("It is {MASK}, not vault"), format!("so {MASK}"), arguments]
    );
    assert_eq!((&reply.text, reply.calls.len()), (&heard.lock()[0], 1));
    assert!(!json!(reply).to_string().contains("0123"), "{reply:?}");
}
