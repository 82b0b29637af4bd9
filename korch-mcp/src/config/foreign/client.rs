//! Which program a config file belongs to, and to which project.

use std::path::Path;

use serde_json::Value;

/// The folders in which programs keep the config of the project above, or of the user.
const CONFIG_FOLDERS: [&str; 7] =
    [".vscode", ".cursor", ".gemini", ".codex", ".zed", ".roo", ".devcontainer"];
/// Further folders that hold a user's config for all projects.
const USER_FOLDERS: [&str; 5] = ["Code/User", ".config/zed", "Roaming/Zed", "windsurf", "devin"];

/// The programs that read an entry in ways of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::config) enum Client {
    Codex,
    Gemini,
    Windsurf,
    Zed,
    /// Claude Code and Desktop, Cursor, VS Code, and the many that follow them.
    Other,
}

impl Client {
    pub(super) fn of_json(path: &Path, root: &Value) -> Self {
        let is_in = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
        let is_settings = is_named(path, "settings.json");
        if root.get("context_servers").is_some() || is_in(".zed") || (is_settings && is_in("zed")) {
            Self::Zed
        } else if is_in(".gemini")
            || is_named(path, "gemini-extension.json")
            || (is_settings && root.get("mcpServers").is_some())
        {
            Self::Gemini
        } else if is_named(path, "mcp_config.json") {
            Self::Windsurf
        } else {
            Self::Other
        }
    }
}

/// In any case of letters, as on macOS and Windows.
pub(super) fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// The project that a file belongs to. `None` for a user's file, which serves whichever is open.
pub(super) fn project_of<'a>(path: &'a Path, home: Option<&Path>) -> Option<&'a Path> {
    let folder = path.parent().unwrap_or(path);
    if is_named(path, ".claude.json") || USER_FOLDERS.iter().any(|known| folder.ends_with(known)) {
        None
    } else if CONFIG_FOLDERS.iter().any(|known| folder.ends_with(known)) {
        folder.parent().filter(|project| Some(*project) != home)
    } else {
        Some(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_file_does_not_make_the_home_folder_a_project() {
        let project = |path: &'static str| project_of(Path::new(path), Some(Path::new("/me")));
        assert_eq!(project("/me/shop/.cursor/mcp.json"), Some(Path::new("/me/shop")));
        assert_eq!(project("/me/shop/.mcp.json"), Some(Path::new("/me/shop")));
        for own in ["/me/.cursor/mcp.json", "/me/.claude.json", "/me/.config/Code/User/mcp.json"] {
            assert_eq!(project(own), None, "{own}");
        }
    }
}
