//! The config files of Claude, Cursor, VS Code, Codex, Gemini CLI, Windsurf, Zed and their like.

mod client;
mod entry;
mod env_file;
mod import;
mod sandbox;
mod switches;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub(super) use self::client::Client;
pub(super) use self::entry::write;
pub(super) use self::import::Import;
use self::switches::Switches;
use super::McpServerConfig;
use super::file::OWN_SECTION;
use crate::McpError;

/// The keys that lead to a map of servers.
pub(super) type Section = Vec<String>;

/// Where JSON files keep their servers.
const SECTIONS: [&[&str]; 7] = [
    &["mcpServers"],
    &["servers"],
    &["mcp", "servers"],
    &["context_servers"],
    &["mcp.servers"],
    &["settings", "mcp", "servers"],
    &["customizations", "vscode", "mcp", "servers"],
];

/// Another client's file, parsed.
pub(super) struct Document<'a> {
    pub(super) client: Client,
    path: &'a Path,
    root: &'a Value,
    project: PathBuf,
}

impl<'a> Document<'a> {
    /// `open_project` is the one that a user's own file serves. Both paths are absolute.
    pub(super) fn json(path: &'a Path, root: &'a Value, open_project: &Path) -> Self {
        let project = client::project_of(path, std::env::home_dir().as_deref());
        let project = project.unwrap_or(open_project).to_owned();
        Self { client: Client::of_json(path, root), path, root, project }
    }

    pub(super) fn toml(path: &'a Path, root: &'a Value, open_project: &Path) -> Self {
        Self { client: Client::Codex, ..Self::json(path, root, open_project) }
    }

    /// The sections that the file has. Of two servers with one name, the earlier counts.
    pub(super) fn sections(&self) -> Vec<Section> {
        if self.client == Client::Codex {
            return vec![section(&[OWN_SECTION])];
        }
        let local = self.claude_project().map(|key| section(&["projects", key, "mcpServers"]));
        let usual = local.into_iter().chain(SECTIONS.map(section));
        let found: Vec<_> = usual.filter(|keys| !within(self.root, keys).is_null()).collect();
        if found.is_empty() && self.has_servers_at_the_top() { vec![Vec::new()] } else { found }
    }

    /// Where a server that is added goes.
    pub(super) fn section_for_new(&self) -> Section {
        let is_local = |keys: &Section| keys.first().is_some_and(|key| key == "projects");
        let in_vscode = self.path.parent().is_some_and(|folder| folder.ends_with(".vscode"));
        self.sections().into_iter().find(|keys| !is_local(keys)).unwrap_or_else(|| {
            section(match self.client {
                Client::Zed => &["context_servers"],
                _ if in_vscode => &["servers"],
                _ => &["mcpServers"],
            })
        })
    }

    /// Every entry of the sections, in order.
    pub(super) fn servers(&self) -> Result<Vec<McpServerConfig>, McpError> {
        if !self.root.is_object() && !self.root.is_null() {
            return Err(McpError::config("it is not a JSON object"));
        }
        let (switches, mut servers) = (Switches::read(self)?, Vec::new());
        for keys in self.sections() {
            let entries = within(self.root, &keys);
            if !entries.is_object() && !entries.is_null() {
                let key = keys.join(".");
                return Err(McpError::config(format_args!("`{key}` must map names to servers")));
            }
            let entries = entries.as_object().into_iter().flatten();
            for (name, entry) in entries.filter(|(_, it)| it.is_object() || !keys.is_empty()) {
                let mut server = self.server(name, entry);
                if server.command.is_some() {
                    let beside = keys.split_last().map_or(&[][..], |(_, above)| above);
                    match sandbox::read(entry, &within(self.root, beside)["sandbox"]) {
                        Ok(sandbox) => server.sandbox = sandbox,
                        Err(why) => _ = server.problem.get_or_insert(why),
                    }
                }
                switches.apply(&mut server);
                servers.push(server);
            }
        }
        Ok(servers)
    }

    /// Claude Code's servers for other projects, which matter only for their secrets.
    pub(super) fn servers_of_other_projects(&self) -> Vec<McpServerConfig> {
        let own = self.claude_project();
        let projects = self.root["projects"].as_object().into_iter().flatten();
        let others = projects.filter(|(key, _)| Some(key.as_str()) != own);
        let entries = others.filter_map(|(_, project)| project["mcpServers"].as_object()).flatten();
        entries.map(|(name, entry)| self.server(name, entry)).collect()
    }

    /// The setting outside a server's entry that keeps it off, if there is one.
    pub(super) fn switched_off_by(&self, server: &str) -> Result<Option<&'static str>, McpError> {
        Ok(Switches::read(self)?.keeping_off(server))
    }

    fn server(&self, name: &str, entry: &Value) -> McpServerConfig {
        let mut server = entry::read(self.client, entry).in_file(name, &self.project);
        server.import = Some(Import::of(self, entry).into());
        server
    }

    /// The key under `projects` of this project, which Claude Code takes from its repository's root.
    fn claude_project(&self) -> Option<&'a str> {
        let projects = self.root["projects"].as_object()?;
        let real = self.project.canonicalize().ok()?;
        let repository = real.ancestors().find(|folder| folder.join(".git").exists());
        [Some(&*self.project), Some(&*real), repository].into_iter().flatten().find_map(|folder| {
            projects.keys().map(String::as_str).find(|key| Path::new(key) == folder)
        })
    }

    /// As in the `.mcp.json` of a plugin. A program's settings have other commands at their top.
    fn has_servers_at_the_top(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut values = self.root.as_object().into_iter().flat_map(|fields| fields.values());
        !name.starts_with("settings") && name != ".claude.json" && values.any(entry::has_target)
    }
}

pub(super) fn section(keys: &[&str]) -> Section {
    keys.iter().map(|key| (*key).to_owned()).collect()
}

pub(super) fn within<'a>(root: &'a Value, keys: &[String]) -> &'a Value {
    keys.iter().fold(root, |value, key| &value[key])
}

/// The strings of a list. A lone one counts as a list of one.
fn strings(list: &Value) -> impl Iterator<Item = &str> {
    let items = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    items.iter().filter_map(Value::as_str)
}
