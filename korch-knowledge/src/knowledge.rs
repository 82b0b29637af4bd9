use std::fmt;
use std::sync::Arc;

use korch_core::{CallContext, Connector};
use korch_swarm::Capability;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::retriever::{Passage, Retriever};

const MAX_PASSAGES: usize = 5;

/// Search the documents that you have been given. You get the best passages, each with its source
/// and heading. Search before you answer from memory, and try other words if nothing fits.
#[derive(Deserialize, JsonSchema)]
struct Search {
    /// A question, or a few keywords.
    query: String,
}

/// Gives an agent the tool `search_knowledge`. Its clones share the retriever.
#[derive(Clone)]
pub struct Knowledge(Arc<dyn Retriever>);

impl Knowledge {
    /// The knowledge that this retriever finds.
    pub fn new(retriever: impl Retriever) -> Self {
        Self(Arc::new(retriever))
    }
}

impl Capability for Knowledge {
    fn tools(&self) -> Vec<Connector> {
        let retriever = self.0.clone();
        let search = move |call: CallContext, Search { query }| {
            let retriever = retriever.clone();
            async move { Ok(show(&retriever.retrieve(&call, &query, MAX_PASSAGES).await?)) }
        };
        let tool = Connector::with_context("search_knowledge", search).read_only();
        vec![if self.0.is_outside_text() { tool.open_world() } else { tool }]
    }
}

impl fmt::Debug for Knowledge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Knowledge").finish_non_exhaustive()
    }
}

fn show(passages: &[Passage]) -> String {
    if passages.is_empty() {
        return "No passage matches. Try other words.".into();
    }
    let show = |(Passage { source, heading, text }, rank): (&Passage, usize)| {
        let between = if heading.is_empty() { "" } else { ": " };
        format!("[{rank}] {source}{between}{heading}\n{text}")
    };
    passages.iter().zip(1..=MAX_PASSAGES).map(show).collect::<Vec<_>>().join("\n\n")
}
