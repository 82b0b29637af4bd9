use korch_core::{CallContext, ToolError, async_trait};

/// Finds the passages for a query: in [`Folders`](crate::Folders), a vector database or a wiki.
#[async_trait]
pub trait Retriever: Send + Sync + 'static {
    /// At most `limit` passages, best first. It must change nothing that a second call would repeat.
    ///
    /// # Errors
    /// The model is told of one.
    async fn retrieve(
        &self,
        call: &CallContext,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Passage>, ToolError>;

    /// Whether outsiders can write what it finds, as in tickets or on the web. `search_knowledge` is
    /// then open-world, and a conversation that has called it is untrusted.
    fn is_outside_text(&self) -> bool;
}

/// A piece of a document.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Passage {
    /// Its file or address.
    pub source: String,
    /// The headings that it stands under, such as `Returns > Damaged goods`. It may have none.
    pub heading: String,
    /// What it says.
    pub text: String,
}

impl Passage {
    /// A passage with no heading.
    pub fn new(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { source: source.into(), heading: String::new(), text: text.into() }
    }

    /// Sets the heading.
    pub fn heading(self, heading: impl Into<String>) -> Self {
        Self { heading: heading.into(), ..self }
    }
}
