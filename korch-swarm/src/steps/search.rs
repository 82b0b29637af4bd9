//! The tool `search_tools`, and what any search is given of its run.

use std::sync::Arc;

use korch_core::{RunValues, ToolSpec};

use super::activation::Scope;
use crate::search::SearchContext;

impl Scope {
    /// Whether the agent's calls need a [`SearchContext`].
    pub(super) fn may_search(&self) -> bool {
        self.swarm().embedder.is_some() || !self.agent().spec.capabilities.0.is_empty()
    }

    pub(super) fn values_for_search(self: &Arc<Self>) -> RunValues {
        let (mut values, scope) = (self.run().values.clone(), self.clone());
        values.insert(SearchContext {
            embedder: self.swarm().embedder.clone(),
            secrets: self.secrets().clone(),
            warn: Arc::new(move |warning| scope.warn(warning)),
        });
        values
    }
}

/// What the model reads about the tools that were found.
pub(super) fn describe(found: &[&ToolSpec]) -> String {
    if found.is_empty() {
        return "No tool matches. Try other words.".into();
    }
    let line = |tool: &&ToolSpec| {
        format!("\n- {}: {:.200}", tool.name, tool.description.lines().next().unwrap_or_default())
    };
    std::iter::once("You can now call:".to_owned()).chain(found.iter().map(line)).collect()
}
