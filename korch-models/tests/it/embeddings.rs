use korch_core::{EmbeddingGateway, TextRole};
use korch_models::{ModelConfig, Provider};
use serde_json::json;

use crate::KEY;
use crate::server::{Canned, Server};

#[tokio::test]
async fn each_provider_is_asked_in_its_own_form() {
    let plain = json!({"model": "m", "input": ["a", "b"], "size": 1});
    let data = json!({"data": [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}]});
    let for_gemini = |text| {
        let content = json!({"parts": [{"text": text}]});
        json!({"model": "models/m", "content": content, "taskType": "RETRIEVAL_QUERY", "size": 1})
    };
    for (provider, path, header, request, response) in [
        (Provider::OpenAi, "/embeddings", "authorization", plain.clone(), data.clone()),
        (Provider::Azure, "/openai/v1/embeddings", "api-key", plain.clone(), data),
        (Provider::Ollama, "/api/embed", "authorization", plain, json!({"embeddings": [[1], [2]]})),
        (
            Provider::Gemini,
            "/v1beta/models/m:batchEmbedContents",
            "x-goog-api-key",
            json!({"requests": [for_gemini("a"), for_gemini("b")]}),
            json!({"embeddings": [{"values": [1]}, {"values": [2]}]}),
        ),
    ] {
        let server = Server::start([Canned::new(200, response)]).await;
        let model = server.config(provider).extra("size", 1).build_embeddings().unwrap();
        assert_eq!(model.embed(&["a", "b"], TextRole::Query).await.unwrap(), [[1.0], [2.0]]);
        let sent = server.last();
        assert_eq!((sent.path.as_str(), sent.body), (path, request));
        assert!(sent.headers[header].to_str().unwrap().ends_with(KEY));
        assert!(model.info().secrets.contains(&KEY.into()));
    }
}

#[tokio::test]
async fn many_texts_go_in_batches_and_only_a_failed_one_is_repeated() {
    let vectors = |count| Canned::new(200, json!({"embeddings": vec![[0.5]; count]}));
    let server = Server::start([vectors(32), Canned::refusal(503, "busy"), vectors(8)]).await;
    let model = server.config(Provider::Ollama).retries(1).build_embeddings().unwrap();
    assert_eq!(model.embed(&["word"; 40], TextRole::Document).await.unwrap().len(), 40);
    assert_eq!(server.counts("word"), [32, 8, 8]);
}

#[tokio::test]
async fn a_bad_response_is_explained_without_the_key() {
    for (response, expected) in [
        (Canned::refusal(401, &format!("{KEY} is wrong")), "is wrong"),
        (Canned::refusal(200, "no such model"), "no such model"),
        (Canned::new(200, "<html>"), "holds no embeddings"),
        (Canned::new(200, json!({"data": []})), "0 vectors came for 1 texts"),
    ] {
        let server = Server::start([response]).await;
        let model = server.config(Provider::OpenAi).build_embeddings().unwrap();
        let said = model.embed(&["a"], TextRole::Query).await.unwrap_err().message;
        assert!(said.contains(expected) && !said.contains(KEY), "{said}");
    }
}

#[test]
fn what_only_a_chat_model_has_is_refused() {
    for (config, key) in [
        (ModelConfig::new(Provider::Anthropic, "m"), "`provider`"),
        (ModelConfig::new(Provider::Ollama, "m").fallback("other"), "`fallback`"),
        (ModelConfig::new(Provider::Ollama, ""), "`name`"),
    ] {
        assert!(config.build_embeddings().unwrap_err().to_string().starts_with(key));
    }
}
