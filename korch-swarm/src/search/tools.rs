//! Finds an agent's tools, so that a request need not carry them all.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use korch_core::{CallContext, ToolSpec};
use serde_json::Value;

use super::cache_file::CacheFile;
use super::document::Document;
use super::index::Index;

const MAX_FOUND: usize = 5;

/// Tools that are indexed at the first search.
pub(crate) struct ToolIndex {
    tools: Vec<Arc<ToolSpec>>,
    index: OnceLock<Index>,
}

impl FromIterator<Arc<ToolSpec>> for ToolIndex {
    fn from_iter<I: IntoIterator<Item = Arc<ToolSpec>>>(tools: I) -> Self {
        Self { tools: tools.into_iter().collect(), index: OnceLock::new() }
    }
}

impl ToolIndex {
    /// The tools that the query names, then the best matches.
    pub async fn find(
        &self,
        call: &CallContext,
        query: &str,
        cache: Option<&Path>,
    ) -> Vec<&ToolSpec> {
        let index = self.index.get_or_init(|| {
            let mut index = Index::new(self.tools.iter().map(|tool| document(tool)));
            if let Some(folder) = cache {
                let names: Vec<_> = self.tools.iter().map(|tool| &tool.name).collect();
                index.cache_vectors(CacheFile::new(folder, ("tools", names)));
            }
            index
        });
        let hits = index.search(call, query, MAX_FOUND).await;
        let query = query.to_lowercase();
        let words: HashSet<_> = query.split([' ', ',', '`', '"', '\n']).collect();
        let is_named = |at: &usize| words.contains(self.tools[*at].name.to_lowercase().as_str());
        let named = (0..self.tools.len()).filter(is_named);
        let matching = hits.iter().map(|hit| hit.position).filter(|at| !is_named(at));
        named.chain(matching).take(MAX_FOUND).map(|at| &*self.tools[at]).collect()
    }
}

fn document(tool: &ToolSpec) -> Document {
    let mut parameters = String::new();
    describe(tool.schema.as_value(), &mut parameters);
    Document::new(&tool.description).title(&tool.name).details(parameters)
}

/// Writes the names, descriptions and allowed values in a schema, at any depth.
fn describe(schema: &Value, text: &mut String) {
    const NESTING: [&str; 4] = ["anyOf", "oneOf", "allOf", "prefixItems"];
    let Some(schema) = schema.as_object() else { return };
    let list = |key| schema.get(key).and_then(Value::as_array).into_iter().flatten();
    let members = |key| schema.get(key).and_then(Value::as_object).into_iter().flatten();
    let own = schema.get("description").into_iter().chain(schema.get("const")).chain(list("enum"));
    text.extend(own.filter_map(Value::as_str).flat_map(|words| [" ", words]));
    for (name, property) in members("properties") {
        text.extend(["\n", name, ":"]);
        describe(property, text);
    }
    let defined = members("$defs").chain(members("definitions")).map(|(_, it)| it);
    for part in NESTING.into_iter().flat_map(list).chain(schema.get("items")).chain(defined) {
        describe(part, text);
    }
}
