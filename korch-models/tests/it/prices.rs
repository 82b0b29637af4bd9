//! Where a reply's cost and a model's context window come from.

use korch_core::Price;
use korch_models::ModelConfig;
use korch_models::Provider::{self, Anthropic, Azure, Bedrock, Gemini, Ollama, OpenAi, OpenRouter};
use serde_json::{Value, json};

use crate::greet;
use crate::server::{Canned, Server};
use crate::wires::chunk;

async fn cost(config: impl FnOnce(&Server) -> ModelConfig, more: Value) -> f64 {
    let mut last = chunk(json!({"content": "Yes"}), Some("stop"));
    last.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let server = Server::start([Canned::events([last])]).await;
    let cost = greet(&*config(&server).build().unwrap()).await.unwrap().usage.cost_usd;
    (cost * 1e6).round() / 1e6
}

#[tokio::test]
async fn the_providers_cost_wins_over_the_configs_price_and_that_over_the_table() {
    let listed = |server: &Server| server.named(OpenAi, "gpt-4o");
    let own = |server: &Server| listed(server).price(Price::new(1.0, 1.0));
    let mut usage = json!({"prompt_tokens": 1000, "completion_tokens": 1000});
    assert_eq!(cost(listed, json!({"usage": usage})).await, 0.0125);
    assert_eq!(cost(own, json!({"usage": usage})).await, 0.002);
    usage["cost_in_usd_ticks"] = 3_000_000_000_u64.into();
    assert_eq!(cost(own, json!({"usage": usage})).await, 0.3);
    (usage["cost"], usage["cost_details"]) = (0.5.into(), json!({"upstream_inference_cost": 9}));
    assert_eq!(cost(own, json!({"usage": usage})).await, 0.5);
    usage["is_byok"] = true.into();
    assert_eq!(cost(own, json!({"usage": usage})).await, 9.5);
}

#[tokio::test]
async fn the_table_knows_long_prompts_and_the_model_behind_a_deployment() {
    let prompt = |tokens: u64| json!({"model": "gpt-5.5", "usage": {"prompt_tokens": tokens}});
    let deployment = |server: &Server| server.named(Azure, "shop-eu");
    let (short, long) =
        (cost(deployment, prompt(100_000)).await, cost(deployment, prompt(400_000)).await);
    assert!(short > 0.0 && long == short * 8.0, "{short} and {long}");
}

#[test]
fn a_listed_model_has_a_price_and_a_window_and_a_local_one_has_neither() {
    let info = |config: ModelConfig| {
        let info = config.api_key("key").build().unwrap().info();
        (info.priced, info.context_window)
    };
    let model = |provider: Provider, name| ModelConfig::new(provider, name);
    let local = |provider, name| model(provider, name).base_url("http://127.0.0.1/v1");
    for (config, expected) in [
        (model(Anthropic, "claude-sonnet-5"), (true, Some(1_000_000))),
        (model(Anthropic, "claude-sonnet-5").context_window(9), (true, Some(9))),
        (model(OpenAi, "gpt-6.1-terra"), (true, Some(1_050_000))),
        (
            model(Bedrock, "global.anthropic.claude-sonnet-5").region("us-east-1"),
            (true, Some(1_000_000)),
        ),
        (local(Gemini, "unheard-of"), (false, None)),
        (local(OpenRouter, "unheard-of"), (true, None)),
        (local(OpenAi, "gpt-oss-20b"), (false, None)),
        (local(Ollama, "gpt-4o"), (false, Some(32_768))),
    ] {
        assert_eq!(info(config.clone()), expected, "{config:?}");
    }
    assert!(info(model(OpenAi, "deepseek-chat").base_url("https://api.deepseek.com/v1")).0);
}
