//! Finding a server by its name, and connecting to it as a run would.

use std::collections::HashSet;
use std::path::PathBuf;

use korch::file::{FileError, SwarmFile};
use korch::mcp::{McpClient, McpConfigFile, McpConnection, McpServerConfig};

use crate::exit::{CommandResult, Failure};
use crate::{interrupt, output, swarm};

pub struct Servers {
    pub file: McpConfigFile,
    /// The same file as a swarm, or why it is none.
    swarm: Result<SwarmFile, FileError>,
}

impl Servers {
    pub fn of(path: PathBuf) -> Self {
        let swarm = SwarmFile::load(&path).map(|file| file.variables(swarm::variables()));
        Self { swarm, file: McpConfigFile::new(path) }
    }

    /// Each server as it is written, checked, with its file. Of two with one name, the first counts.
    pub fn written(&self) -> Result<Vec<(McpServerConfig, PathBuf)>, Failure> {
        let named = self.swarm.iter().flat_map(SwarmFile::config_files);
        let (mut all, mut names) = (Vec::new(), HashSet::new());
        for file in [self.file.clone()].into_iter().chain(named) {
            let entries = file.checked_entries(&swarm::variables())?;
            let new = entries.into_iter().filter(|it| names.insert(it.name().to_owned()));
            all.extend(new.map(|server| (server, file.path().to_owned())));
        }
        // A swarm file with a mistake cannot tell which other files it takes servers from.
        let is_yaml = self.file.path().extension().is_some_and(|it| it == "yaml" || it == "yml");
        match &self.swarm {
            Err(mistake) if is_yaml && all.is_empty() => Err(Failure::refused(mistake)),
            _ => Ok(all),
        }
    }

    fn unknown(&self, name: &str) -> Failure {
        let written = match self.written() {
            Ok(written) => written,
            Err(unreadable) => return unreadable,
        };
        let names: Vec<_> = written.iter().map(|(server, _)| server.name()).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let path = self.file.path().display();
        Failure::refused(format_args!("{path} has no server `{name}`; it has {known}"))
    }

    /// Another client's file is changed only when it is the one that was named.
    pub fn check_is_own(&self, name: &str) -> Result<(), Failure> {
        if self.file.entries()?.iter().any(|server| server.name() == name) {
            return Ok(());
        }
        let written = self.written()?;
        let found = written.iter().find(|(server, _)| server.name() == name);
        let path = found.ok_or_else(|| self.unknown(name))?.1.to_string_lossy();
        let flag = format!("--file {}", output::quoted(&path));
        Err(Failure::refused(format_args!("`{name}` comes from another file; add {flag}")))
    }

    /// The server with its variables expanded, unless it is disabled. No other's are needed.
    fn resolve(&self, name: &str) -> Result<McpServerConfig, Failure> {
        let loaded = match &self.swarm {
            Ok(swarm) => {
                let mut alone = swarm.clone();
                alone.mcp_servers.retain(|own, _| own == name);
                if !alone.mcp_servers.is_empty() {
                    alone.mcp_config.clear();
                }
                output::mask(swarm.secrets());
                alone.servers()?
            }
            Err(_) => self.file.load(&swarm::variables())?,
        };
        if let Some(cause) =
            loaded.warnings.into_iter().find(|it| it.server.as_deref() == Some(name))
        {
            return Err(cause.into());
        }
        let mut all = loaded.servers.into_iter().chain(loaded.skipped);
        let server = all.find(|server| server.name() == name).ok_or_else(|| self.unknown(name))?;
        output::mask(server.secrets().into_iter().collect());
        Ok(server)
    }

    pub fn resolve_even_disabled(&self, name: &str) -> Result<McpServerConfig, Failure> {
        let server = self.resolve(name)?;
        Ok(if server.is_enabled() {
            server
        } else {
            server.enabled(true).expand(&swarm::variables())?
        })
    }

    /// Connects, does the work, and ends the server again whatever happens.
    pub async fn with_server(
        &self,
        name: &str,
        work: impl AsyncFnOnce(&McpConnection, &McpServerConfig) -> CommandResult,
    ) -> CommandResult {
        let config = self.resolve(name)?;
        let connected = interrupt::unless_stopped(McpClient::new().connect(&config)).await?;
        let server = connected.map_err(Failure::failed)?;
        let outcome = interrupt::unless_stopped(work(&server, &config)).await;
        server.close().await;
        outcome?
    }
}
