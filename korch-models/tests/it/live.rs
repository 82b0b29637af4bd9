//! A real endpoint: `KORCH_LIVE_MODEL` is its `provider/name`, and `KORCH_LIVE_URL` its address if
//! that is not the provider's own.

use std::sync::Arc;

use korch_core::{Finish, Message, ModelErrorKind, ModelGateway, ModelRequest, Schema, ToolList};
use korch_models::ModelConfig;
use serde_json::json;

use crate::{answer, ask, weather};

fn model() -> Arc<dyn ModelGateway> {
    let name = std::env::var("KORCH_LIVE_MODEL").expect("KORCH_LIVE_MODEL names the model");
    let mut config: ModelConfig = name.parse().unwrap();
    if let Ok(url) = std::env::var("KORCH_LIVE_URL") {
        config = config.base_url(url);
    }
    config.build().unwrap()
}

#[tokio::test]
#[ignore = "needs a real model, named by KORCH_LIVE_MODEL"]
async fn any_model_calls_a_tool_and_uses_its_result() {
    let (model, tools) = (model(), weather("get_weather"));
    let mut messages = vec![Message::user("What is the weather in Austin?")];
    let reply = model.complete(ModelRequest::new(&messages, &tools)).await.unwrap();
    let [call] = &reply.calls[..] else { panic!("not one call: {reply:?}") };
    assert!(call.name == "get_weather" && call.arguments.as_str().contains("Austin"), "{call:?}");

    answer(&mut messages, reply, "31 degrees Celsius and sunny");
    let reply = model.complete(ModelRequest::new(&messages, &tools)).await.unwrap();
    assert!(reply.text.contains("31") && reply.finish == Finish::Done, "{reply:?}");
    assert!(reply.usage.input_tokens > 0 && reply.usage.output_tokens > 0, "{reply:?}");
}

#[tokio::test]
#[ignore = "needs a real model, named by KORCH_LIVE_MODEL"]
async fn any_model_takes_a_schema_and_a_reply_of_its_own() {
    let city = json!({"city": {"type": "string"}});
    let schema = Schema::from(json!({"type": "object", "properties": city, "required": ["city"]}));
    let (model, tools, mut messages) = (model(), ToolList::default(), Vec::new());
    for (country, capital) in [("France", "Paris"), ("Italy", "Rome")] {
        messages.push(Message::user(format!("What is the capital of {country}?")));
        let mut request = ModelRequest::new(&messages, &tools);
        request.instructions = r#"Answer in JSON, like {"city": "Oslo"}."#;
        request.output = Some(&schema);
        let reply = model.complete(request).await.unwrap();
        assert!(reply.text.contains(capital), "{reply:?}");
        answer(&mut messages, reply, "");
    }
}

#[tokio::test]
#[ignore = "needs a real model with a window under 10,000 tokens, named by KORCH_LIVE_MODEL"]
async fn a_small_model_says_that_its_window_is_full() {
    let error = ask(&*model(), &[Message::user("word ".repeat(10_000))]).await.unwrap_err();
    assert_eq!(error.kind, ModelErrorKind::ContextFull, "{error}");
}
