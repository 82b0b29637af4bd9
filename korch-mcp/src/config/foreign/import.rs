//! What another client does to an entry as it starts the server.

use std::path::{MAIN_SEPARATOR_STR, PathBuf};

use korch_core::Secret;
use korch_core::places::expand_home;
use serde_json::Value;

use super::{Client, Document, env_file};
use crate::McpError;
use crate::config::variables::Syntax;
use crate::config::{McpServerConfig, VariableError, Variables};

pub(in crate::config) struct Import {
    syntax: Syntax,
    project: PathBuf,
    /// The folder of the file itself.
    folder: PathBuf,
    env_file: Option<String>,
    /// The variables that are passed on if they are set.
    passed_on: Vec<String>,
    /// Headers, each with the variable that gives it if it is set.
    header_variables: Vec<(String, String)>,
    token_variable: Option<String>,
}

impl Import {
    pub(super) fn of(document: &Document<'_>, entry: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let passed_on = entry["env_vars"].as_array().into_iter().flatten();
        let headers = entry["env_http_headers"].as_object().into_iter().flatten();
        let headers = headers.filter_map(|(name, variable)| Some((name.clone(), text(variable)?)));
        Self {
            syntax: match document.client {
                Client::Codex | Client::Zed => Syntax::Literal,
                Client::Gemini => Syntax::WithBareNames,
                Client::Windsurf => Syntax::WithFiles,
                Client::Other => Syntax::Braces,
            },
            project: document.project.clone(),
            folder: document.path.parent().unwrap_or(document.path).to_owned(),
            env_file: text(&entry["envFile"]),
            passed_on: passed_on.filter_map(|it| text(it).or_else(|| text(&it["name"]))).collect(),
            header_variables: headers.collect(),
            token_variable: text(&entry["bearer_token_env_var"]),
        }
    }

    /// The variables in the client's syntax, with those that clients define.
    pub(in crate::config) fn variables(&self, given: &Variables) -> Variables {
        let (project, folder) = (self.project.to_string_lossy(), self.folder.to_string_lossy());
        let mut all = (given.clone().in_syntax(self.syntax)).with(
            "workspaceFolderBasename",
            self.project.file_name().unwrap_or_default().to_string_lossy(),
        );
        for (names, value) in [
            (
                &["workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR"][..],
                &*project,
            ),
            (&["extensionPath", "CLAUDE_PLUGIN_ROOT"], &*folder),
            (&["pathSeparator", "/"], MAIN_SEPARATOR_STR),
        ] {
            all = names.iter().fold(all, |all, name| all.with(*name, value));
        }
        match std::env::home_dir() {
            Some(home) => all.with("userHome", home.to_string_lossy()),
            None => all,
        }
    }

    /// Adds to an expanded config what the entry takes from variables and files.
    pub(in crate::config) fn complete(
        &self,
        config: &mut McpServerConfig,
        variables: &Variables,
    ) -> Result<(), McpError> {
        if config.url.is_some() {
            self.add_headers(config, variables)
        } else {
            self.add_env(config, variables)
        }
    }

    /// The entry's own `env` wins.
    fn add_env(&self, config: &mut McpServerConfig, variables: &Variables) -> Result<(), McpError> {
        let passed_on = self.passed_on.iter();
        let mut more: Vec<_> =
            passed_on.filter_map(|name| Some((name.clone(), variables.get(name)?))).collect();
        if let Some(file) = &self.env_file {
            let file = variables.expand(file).map_err(McpError::config)?;
            more.extend(env_file::read(&self.project.join(expand_home(&file)))?);
        }
        for (name, value) in more {
            // Also of a value that loses: it is still a secret.
            config.expanded_secrets.extend(Secret::in_setting(&name, &value));
            config.env.entry(name).or_insert(value);
        }
        Ok(())
    }

    fn add_headers(
        &self,
        config: &mut McpServerConfig,
        variables: &Variables,
    ) -> Result<(), McpError> {
        let value_of = |name: &str| variables.get(name).filter(|value| !value.trim().is_empty());
        for (header, variable) in &self.header_variables {
            let Some(value) = value_of(variable) else { continue };
            config.expanded_secrets.extend(Secret::in_setting(variable, &value));
            config.headers.insert(header.clone(), value);
        }
        if let Some(variable) = &self.token_variable {
            let unset = || McpError::config(VariableError::Unset(variable.clone()));
            let token = value_of(variable).ok_or_else(unset)?;
            config.headers.insert("Authorization".into(), format!("Bearer {token}"));
        }
        Ok(())
    }
}
