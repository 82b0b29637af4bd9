//! Finding a server by its name, and connecting to it as a run would.

use std::collections::HashSet;
use std::path::PathBuf;

use korch::Rule;
use korch::file::{FileError, SwarmFile};
use korch::mcp::{McpClient, McpConfigFile, McpConnection, McpServerConfig};

use crate::exit::{CommandResult, Failure};
use crate::{interrupt, output, swarm};

/// How many uses of a server a warning names.
const MAX_USES: usize = 5;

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

    /// The file as a swarm that can be run, which another client's config is not.
    pub fn swarm(&self) -> Option<&SwarmFile> {
        self.swarm.as_ref().ok().filter(|swarm| !swarm.agents.is_empty())
    }

    /// One of the swarm's own servers, as it is written.
    fn own(&self, name: &str) -> Option<McpServerConfig> {
        Some(self.swarm()?.mcp_servers.get(name)?.clone().in_file(name, "."))
    }

    /// The mounts, and perhaps the rules, that only this server's tools can match, in words.
    fn uses_of(&self, name: &str, with_rules: bool) -> Option<String> {
        let (swarm, server) = (self.swarm()?, self.own(name)?);
        let others = self.written().ok()?;
        let needs_it = |pattern: &str| {
            let could_serve = |it: &McpServerConfig| it.name() != name && it.could_match(pattern);
            server.could_match(pattern)
                && pattern.starts_with(server.tool_prefix())
                && !others.iter().any(|(other, _)| could_serve(other))
        };
        let mut uses = Vec::new();
        for agent in &swarm.agents {
            let mounts = agent.tools.iter().filter(|mount| needs_it(mount));
            uses.extend(mounts.map(|mount| format!("agent `{}` mounts `{mount}`", agent.id)));
        }
        let it = &swarm.permissions;
        let rules = [&it.deny, &it.ask, &it.allow, &it.review, &it.reveal].into_iter().flatten();
        let rules = rules.map(Rule::tool).filter(|tool| with_rules && needs_it(tool));
        uses.extend(rules.map(|tool| format!("a rule names `{tool}`")));
        let more = if uses.len() > MAX_USES { ", and more" } else { "" };
        uses.truncate(MAX_USES);
        (!uses.is_empty()).then(|| uses.join(", ") + more)
    }

    pub fn removal_warning(&self, name: &str) -> Option<String> {
        let uses = self.uses_of(name, true)?;
        // Without a prefix, a name does not tell whose tool it is.
        let is_sure = !self.own(name)?.tool_prefix().is_empty();
        let outcome = if is_sure { "no run can" } else { "it may be that no run can" };
        Some(format!("without `{name}` {outcome} start or resume, since {uses}"))
    }

    pub fn disabling_warning(&self, name: &str) -> Option<String> {
        let uses = self.uses_of(name, false)?;
        Some(format!("runs go on without the tools of `{name}`, although {uses}"))
    }

    pub fn enabling_warning(&self, name: &str) -> Option<String> {
        self.blocking_warning(&self.own(name)?)
    }

    /// A swarm's own entry whose variables cannot be expanded has every run refused.
    pub fn blocking_warning(&self, server: &McpServerConfig) -> Option<String> {
        self.swarm()?;
        let error = server.clone().enabled(true).expand(&swarm::variables()).err()?;
        Some(format!("no run can start or resume with {error}"))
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
