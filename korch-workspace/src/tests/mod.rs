#[cfg(target_os = "linux")]
mod commands;
mod files;

use std::fs;
use std::path::PathBuf;

use korch_core::{Connector, ToolError, Toolset};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Workspace, WorkspaceBuilder};

/// A workspace in `repo`, with the file `diary` beside it.
struct Site {
    folder: TempDir,
    workspace: Workspace,
}

impl Site {
    fn new() -> Self {
        Self::with(|settings| settings)
    }

    fn with(adjust: impl FnOnce(WorkspaceBuilder) -> WorkspaceBuilder) -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("repo")).unwrap();
        fs::write(folder.path().join("diary"), "KEEP-OUT").unwrap();
        let workspace = adjust(Workspace::builder(folder.path().join("repo"))).open().unwrap();
        Self { folder, workspace }
    }

    fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join("repo").join(name)
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), bytes).unwrap();
    }

    async fn call(&self, name: &str, args: Value) -> Result<String, ToolError> {
        Ok(tool(&self.workspace, name).call(args).await?.into_content().text)
    }

    async fn edit(&self, path: &str, old: &str, new: &str) -> Result<String, ToolError> {
        self.call("edit_file", json!({"path": path, "old": old, "new": new})).await
    }
}

fn tool(workspace: &Workspace, name: &str) -> Connector {
    let name = format!("workspace__{name}");
    workspace.connectors().into_iter().find(|tool| tool.name() == name).unwrap()
}

#[test]
fn hints_follow_what_a_tool_can_do() {
    let hints = |site: &Site, name| tool(&site.workspace, name).spec().hints;
    let site = Site::new();
    for name in ["read_file", "list_files", "grep"] {
        assert!(hints(&site, name).is_read_only() && !hints(&site, name).is_open_world());
    }
    for name in ["write_file", "edit_file", "shell"] {
        assert!(hints(&site, name).is_destructive() && !hints(&site, name).is_repeatable());
    }
    assert_eq!(hints(&site, "shell").is_open_world(), korch_sandbox::Sandbox::check().is_err());
    assert!(hints(&Site::with(|it| it.network(true)), "shell").is_open_world());
    assert!(hints(&Site::with(|it| it.sandbox(false)), "shell").is_open_world());
}

#[test]
fn a_command_that_cannot_be_confined_asks_unless_the_sandbox_is_off() {
    let site = Site::new();
    let shell = |sandbox| {
        let settings = Workspace::builder(site.at("")).sandbox(sandbox);
        tool(&settings.open_on(Err("the kernel is old")).unwrap(), "shell")
    };
    assert!(shell(true).reason_to_ask().unwrap().ends_with("the kernel is old"));
    assert_eq!(shell(false).reason_to_ask(), None);
}

#[test]
fn a_store_within_reach_is_refused() {
    let site = Site::new();
    let settings = || Workspace::builder(site.at(""));
    let beside = site.folder.path().join("store/runs.db");
    assert!(settings().apart_from(&beside).open().is_ok());
    for reaching in [
        settings().apart_from(site.at("not/yet/runs.db")),
        settings().apart_from(&beside).read([site.folder.path()]),
    ] {
        assert!(reaching.open().unwrap_err().message.contains("runs.db is within"));
    }
}
