//! The providers' formats for embeddings.

use korch_core::TextRole;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Route, gemini, ollama, openai};
use crate::ModelConfig;
use crate::fault::Fault;

#[derive(Clone, Copy)]
pub(crate) enum EmbeddingWire {
    OpenAi,
    Gemini,
    Ollama,
}

#[derive(Deserialize)]
struct Response<T> {
    #[serde(alias = "data")]
    embeddings: Vec<T>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(alias = "values")]
    embedding: Vec<f32>,
    index: Option<usize>,
}

impl EmbeddingWire {
    pub fn route(self) -> Route {
        match self {
            Self::OpenAi => |url, config| openai::route(url, config, "/embeddings"),
            Self::Gemini => |url, config| gemini::route_to(url, config, "batchEmbedContents"),
            Self::Ollama => |url, _| ollama::route_to(url, "/api/embed"),
        }
    }

    pub fn body(self, config: &ModelConfig, texts: &[&str], role: TextRole) -> Value {
        let with_extra = |mut request: Value| {
            for (key, value) in &config.extra {
                request[key] = value.clone();
            }
            super::given(request)
        };
        let Self::Gemini = self else {
            return with_extra(json!({"model": config.name, "input": texts}));
        };
        let model = format!("models/{}", gemini::model_name(config));
        let task = if role == TextRole::Query { "RETRIEVAL_QUERY" } else { "RETRIEVAL_DOCUMENT" };
        let request = |text| {
            let content = json!({"parts": [{"text": text}]});
            with_extra(json!({"model": model, "content": content, "taskType": task}))
        };
        json!({"requests": texts.iter().map(request).collect::<Value>()})
    }

    /// The vectors, in the order of the texts.
    pub fn read(self, response: &[u8], texts: usize) -> Result<Vec<Vec<f32>>, Fault> {
        let vectors = match self {
            Self::Ollama => parse(response)?,
            Self::OpenAi | Self::Gemini => {
                let mut embeddings: Vec<Embedding> = parse(response)?;
                embeddings.sort_by_key(|it| it.index);
                embeddings.into_iter().map(|it| it.embedding).collect()
            }
        };
        match vectors.len() {
            count if count == texts => Ok(vectors),
            count => Err(Fault::lasting(format!("{count} vectors came for {texts} texts"))),
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(response: &'a [u8]) -> Result<Vec<T>, Fault> {
    let unreadable = |why| match serde_json::from_slice::<Value>(response) {
        Ok(body) if !body["error"].is_null() => Fault::in_stream(&body),
        _ => Fault::lasting(format!("the response holds no embeddings: {why}")),
    };
    serde_json::from_slice(response).map(|it: Response<T>| it.embeddings).map_err(unreadable)
}
