//! The settings outside a server's entry that switch it, or some of its tools, off.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use serde_json::Value;

use super::client::is_named;
use super::{Client, Document, strings};
use crate::McpError;
use crate::config::{McpConfigFile, McpServerConfig, Setting};

/// Claude Code's settings for a project, beside its `.mcp.json`.
const CLAUDE_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
/// Where `gemini mcp disable` writes, beside the user's settings.
const GEMINI_ENABLEMENT: &str = "mcp-server-enablement.json";

#[derive(Default)]
pub(super) struct Switches {
    /// The only servers that may run, and the setting that says so.
    allowed: Option<(HashSet<String>, &'static str)>,
    /// The servers that are off, each with the setting that says so.
    disabled: HashMap<String, &'static str>,
    /// Claude Code's `deny` rules about MCP, without their `mcp__`.
    denied: Vec<String>,
    /// Gemini CLI's excluded tools, which may or may not begin with their server's name.
    excluded: Vec<String>,
    /// The servers in Zed's default profile.
    profile: Value,
}

impl Switches {
    pub(super) fn read(document: &Document<'_>) -> Result<Self, McpError> {
        let (root, mut switches) = (document.root, Self::default());
        match document.client {
            Client::Gemini => switches.read_gemini(document)?,
            Client::Zed => {
                let profile = root["agent"]["default_profile"].as_str().unwrap_or("write");
                switches.profile = root["agent"]["profiles"][profile]["context_servers"].clone();
            }
            _ => switches.read_claude(document)?,
        }
        Ok(switches)
    }

    fn read_gemini(&mut self, document: &Document<'_>) -> Result<(), McpError> {
        let root = document.root;
        let lists = [
            (&root["mcp"]["allowed"], "mcp.allowed"),
            (&root["allowMCPServers"], "allowMCPServers"),
        ];
        let allowed = lists.into_iter().find(|(list, _)| strings(list).next().is_some());
        self.allowed = allowed.map(|(list, key)| (strings(list).map(Into::into).collect(), key));
        self.disable(&root["mcp"]["excluded"], "mcp.excluded");
        self.disable(&root["excludeMCPServers"], "excludeMCPServers");
        let excluded = strings(&root["tools"]["exclude"]).chain(strings(&root["excludeTools"]));
        self.excluded = excluded.map(Into::into).collect();

        let enablement = json_if_there(document.path.with_file_name(GEMINI_ENABLEMENT))?;
        let servers = root["mcpServers"].as_object().into_iter().flat_map(|all| all.keys());
        let off = servers.filter(|name| enablement[name.trim().to_lowercase()]["enabled"] == false);
        self.disabled.extend(off.map(|name| (name.clone(), GEMINI_ENABLEMENT)));
        Ok(())
    }

    fn read_claude(&mut self, document: &Document<'_>) -> Result<(), McpError> {
        if let Some(key) = document.claude_project() {
            let project = &document.root["projects"][key];
            self.disable(&project["disabledMcpServers"], "disabledMcpServers");
        }
        let is_projects = is_named(document.path, ".mcp.json");
        if !is_projects && !is_named(document.path, ".claude.json") {
            return Ok(());
        }
        for path in CLAUDE_SETTINGS.map(|name| document.project.join(name)) {
            let settings = json_if_there(path)?;
            if is_projects {
                self.disable(&settings["disabledMcpjsonServers"], "disabledMcpjsonServers");
            }
            let rules = strings(&settings["permissions"]["deny"]);
            self.denied.extend(rules.filter_map(|rule| rule.strip_prefix("mcp__")).map(Into::into));
        }
        Ok(())
    }

    fn disable(&mut self, names: &Value, setting: &'static str) {
        self.disabled.extend(strings(names).map(|name| (name.to_owned(), setting)));
    }

    pub(super) fn keeping_off(&self, server: &str) -> Option<&'static str> {
        let unlisted = self.allowed.as_ref().filter(|(names, _)| !names.contains(server));
        self.disabled.get(server).copied().or(unlisted.map(|(_, setting)| *setting))
    }

    pub(super) fn apply(&self, server: &mut McpServerConfig) {
        if self.keeping_off(&server.name).is_some() {
            server.enabled = Some(Setting::Value(false));
        }
        let off: Vec<_> = self.tools_off(&server.name).map(str::to_owned).collect();
        server.exclude_tools.extend(off);
    }

    fn tools_off(&self, server: &str) -> impl Iterator<Item = &str> {
        // Both programs make a server's name fit for a model first.
        let safe = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let prefixes = [format!("{safe}__"), format!("mcp_{safe}_")];
        let excluded = self.excluded.iter().map(move |name| {
            prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
        });
        let denied = self.denied.iter().filter_map(move |rule| match rule.strip_prefix(&safe) {
            _ if rule == "*" => Some("*"),
            Some("") => Some("*"),
            rest => rest?.strip_prefix("__"),
        });
        let in_profile = self.profile[server]["tools"].as_object().into_iter().flatten();
        let in_profile = in_profile.filter(|(_, is_on)| **is_on == false).map(|(name, _)| &**name);
        excluded.chain(denied).chain(in_profile)
    }
}

fn json_if_there(path: PathBuf) -> Result<Value, McpError> {
    if path.is_file() { McpConfigFile::new(path).json() } else { Ok(Value::Null) }
}
