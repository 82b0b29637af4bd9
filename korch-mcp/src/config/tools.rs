//! Which of a server's tools are taken, and under what names and hints.

use korch_core::ToolSpec;

use super::{McpServerConfig, value_of};
use crate::hints;

/// The tool that `resources: true` adds.
pub(crate) const RESOURCE_TOOL: &str = "read_resource";

impl McpServerConfig {
    /// What goes before the name of each of its tools.
    pub fn tool_prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default()
    }

    /// Whether the server could have a tool of this name, which includes the prefix.
    pub fn could_have(&self, tool: &str) -> bool {
        let own = tool.strip_prefix(self.tool_prefix());
        own.is_some_and(|own| self.takes(own) || self.mounts_resources())
    }

    /// Whether the server could have a tool that this name or glob matches.
    pub fn could_match(&self, pattern: &str) -> bool {
        let prefix = self.tool_prefix();
        match pattern.split_once(['*', '?', '[', '{']) {
            Some((literal, _)) => literal.starts_with(prefix) || prefix.starts_with(literal),
            None => self.could_have(pattern),
        }
    }

    pub(crate) fn takes(&self, tool: &str) -> bool {
        self.tools.as_deref().is_none_or(|picks| covers(picks, tool)) && !self.excludes(tool)
    }

    pub(crate) fn excludes(&self, tool: &str) -> bool {
        covers(&self.exclude_tools, tool)
    }

    pub(crate) fn mounts_resources(&self) -> bool {
        value_of(&self.resources).unwrap_or(false)
    }

    /// The names that fit none of the server's tools, each after the key that has it.
    pub(crate) fn unknown_names(&self, tools: &[ToolSpec]) -> Vec<(&'static str, &str)> {
        let reader = self.mounts_resources().then_some(RESOURCE_TOOL);
        let known = || tools.iter().map(|tool| &*tool.name).chain(reader);
        let picked = self.tools.iter().flatten().map(|name| ("tools", &**name));
        let excluded = self.exclude_tools.iter().map(|name| ("exclude_tools", &**name));
        // Other clients keep the names of tools that are gone.
        let listed = picked.chain(excluded).filter(|_| self.import.is_none());
        let hinted = self.hints.keys().map(|name| ("hints", &**name));
        let is_unknown = |name: &str| name != "*" && !known().any(|tool| fits(name, tool));
        listed.chain(hinted).filter(|(_, name)| is_unknown(name)).collect()
    }

    /// A tool of the server as agents get it.
    pub(crate) fn mounted(&self, listed: &ToolSpec) -> ToolSpec {
        let mut spec = listed.clone();
        let mut corrections = Vec::from_iter(self.hints.iter().filter(|it| fits(it.0, &spec.name)));
        // The closest name has the last word.
        corrections.sort_by_key(|(name, _)| (!name.ends_with('*'), name.len()));
        for (_, correction) in corrections {
            correction.correct(&mut spec.hints);
        }
        hints::apply_defaults(&mut spec.hints);
        spec.name.insert_str(0, self.tool_prefix());
        spec
    }
}

fn covers(names: &[String], tool: &str) -> bool {
    names.iter().any(|name| fits(name, tool))
}

/// A `*` at the end of a name stands for any rest.
fn fits(name: &str, tool: &str) -> bool {
    name.strip_suffix('*').map_or(name == tool, |start| tool.starts_with(start))
}
