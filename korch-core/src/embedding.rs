use async_trait::async_trait;

use crate::gateway::{ModelError, ModelInfo};

/// What a text is embedded as. Some models embed the two differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextRole {
    /// What is searched for.
    Query,
    /// What is searched.
    Document,
}

/// A model that turns texts into vectors, so that a search can go by meaning.
#[async_trait]
pub trait EmbeddingGateway: Send + Sync + 'static {
    /// One vector for each text, in their order. It takes any number of texts.
    ///
    /// # Errors
    /// When the model gives none.
    async fn embed(&self, texts: &[&str], role: TextRole) -> Result<Vec<Vec<f32>>, ModelError>;

    /// Its provider and name, by which its vectors are cached, and its secrets.
    fn info(&self) -> ModelInfo {
        ModelInfo::default()
    }
}
