//! Which of a server's tools are taken, and under what names and hints.

use korch_core::ToolSpec;

use super::{McpServerConfig, value_of};
use crate::hints;

const EVERY_TOOL: &str = "*";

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

    /// The tools that the server must have, each after the key that names it.
    pub(crate) fn named_tools(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let picked = self.tools.iter().flatten().map(|name| ("tools", &**name));
        let excluded = self.exclude_tools.iter().map(|name| ("exclude_tools", &**name));
        let listed = picked.chain(excluded).filter(|_| !self.lists_may_be_stale);
        let hinted = self.hints.keys().map(|name| ("hints", &**name));
        listed.chain(hinted).filter(|(_, name)| *name != EVERY_TOOL)
    }

    /// A tool of the server as agents get it.
    pub(crate) fn mounted(&self, listed: &ToolSpec) -> ToolSpec {
        let mut spec = listed.clone();
        for correction in [EVERY_TOOL, &listed.name].iter().filter_map(|it| self.hints.get(*it)) {
            correction.correct(&mut spec.hints);
        }
        hints::apply_defaults(&mut spec.hints);
        spec.name.insert_str(0, self.tool_prefix());
        spec
    }
}

fn covers(names: &[String], tool: &str) -> bool {
    names.iter().any(|name| name == tool || name == EVERY_TOOL)
}
