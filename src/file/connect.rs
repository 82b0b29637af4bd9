//! A file's MCP servers, and the swarm that has them.

use std::collections::HashSet;
use std::fmt;

use futures::future::join_all;
use korch_mcp::{
    LoadedServers, McpConfigFile, McpConnection, McpError, McpErrorKind, McpServerConfig,
};
use korch_models::EmbeddingModel;

use super::error::advice;
use super::models::Gateways;
use super::notify::Notifier;
use super::remote::RemoteAgents;
use super::{FileError, SwarmFile};
use crate::{Connector, ModelInfo, Place, Secret, Swarm, SwarmBuilder, Unmatched, Workspace};

const BUILT_IN: [&str; 3] = ["ask_human", "sleep", "wait_for"];

/// A [`SwarmFile`] whose models are set up and whose servers run.
#[derive(Clone)]
#[must_use]
pub struct Connected {
    file: SwarmFile,
    gateways: Gateways,
    embeddings: Option<EmbeddingModel>,
    notifier: Option<Notifier>,
    workspace: Option<Workspace>,
    connections: Vec<McpConnection>,
    remote: RemoteAgents,
    /// The servers that are disabled, or whose entries cannot be used.
    skipped: Vec<McpServerConfig>,
    /// The servers that could not be started or reached.
    down: Vec<McpServerConfig>,
    /// First those about entries, then one for each server and remote agent that is down.
    warnings: Vec<String>,
}

impl SwarmFile {
    fn server_mistake(&self, error: &McpError) -> FileError {
        match error.server.as_deref().filter(|name| self.mcp_servers.contains_key(*name)) {
            Some(name) => self.source.mistake(&["mcp_servers", name], error),
            None => self.source.mistake(&["mcp_config"], error),
        }
    }

    fn own_servers(&self) -> impl Iterator<Item = McpServerConfig> {
        let servers = self.mcp_servers.iter();
        servers.map(|(name, server)| server.clone().in_file(name, self.source.folder()))
    }

    /// The files that `mcp_config` names.
    pub fn config_files(&self) -> impl Iterator<Item = McpConfigFile> {
        self.mcp_config.iter().map(|path| {
            let folder = self.source.folder();
            McpConfigFile::new(folder.join(korch_core::places::expand_home(path)))
                .for_project(folder)
        })
    }

    /// The servers of `mcp_servers` and `mcp_config`, with their variables expanded. Of two with
    /// one name the first is taken, in that order.
    ///
    /// # Errors
    /// A mistake or an unset variable under `mcp_servers`, or a config file that cannot be read.
    pub fn servers(&self) -> Result<LoadedServers, FileError> {
        let (mut all, variables) = (LoadedServers::default(), self.known_variables());
        for server in self.own_servers() {
            let server = server.expand(&variables).map_err(|error| self.server_mistake(&error))?;
            all.secrets.extend(server.secrets());
            if server.is_enabled() { &mut all.servers } else { &mut all.skipped }.push(server);
        }
        let mut taken: HashSet<String> = self.mcp_servers.keys().cloned().collect();
        for file in self.config_files() {
            let more = file.load(&variables).map_err(|error| self.server_mistake(&error))?;
            let counts =
                |error: &McpError| error.server.as_deref().is_none_or(|it| !taken.contains(it));
            all.warnings.extend(more.warnings.into_iter().filter(counts));
            all.secrets.extend(more.secrets);
            let mut is_new = |server: &McpServerConfig| taken.insert(server.name().into());
            all.servers.extend(more.servers.into_iter().filter(&mut is_new));
            all.skipped.extend(more.skipped.into_iter().filter(&mut is_new));
        }
        Ok(all)
    }

    pub(super) fn server_secrets(&self) -> Vec<Secret> {
        let variables = self.known_variables();
        let own = self.own_servers().flat_map(|server| server.secrets_with(&variables));
        let foreign = self.config_files().filter_map(|file| file.load(&variables).ok());
        own.chain(foreign.flat_map(|loaded| loaded.secrets)).collect()
    }

    /// Sets up the models that agents use, and connects to the servers and remote agents. One
    /// that fails is skipped with a warning, unless it is `required`.
    ///
    /// # Errors
    /// An unset variable, a missing key or folder, a required server that fails, or a tool that an entry
    /// names and its server lacks.
    pub async fn connect(&self) -> Result<Connected, FileError> {
        let gateways = self.gateways(self.models_in_use())?;
        let embeddings = self.embedding_model()?;
        self.check_knowledge()?;
        let notifier = self.notifier()?;
        let workspace = self.open_workspace()?;
        let LoadedServers { servers, skipped, warnings, .. } = self.servers()?;
        let apart = |server| self.stores.iter().fold(server, McpServerConfig::apart_from);
        let servers = servers.into_iter().map(apart).collect();
        let of_workspace = workspace.iter().flat_map(Workspace::warnings).cloned();
        let warnings = of_workspace.chain(warnings.iter().map(McpError::to_string)).collect();
        let (file, connections, down) = (self.clone(), Vec::new(), Vec::new());
        let mut connected = Connected {
            file,
            gateways,
            embeddings,
            notifier,
            workspace,
            connections,
            remote: RemoteAgents::default(),
            skipped,
            down,
            warnings,
        };
        if let Err(refusal) = connected.connect_to(servers).await {
            connected.close().await;
            return Err(refusal);
        }
        Ok(connected)
    }
}

impl Connected {
    /// Whether a server or a remote agent could not be started or reached, so that it is worth a
    /// [`reconnect`](Self::reconnect).
    pub fn has_servers_down(&self) -> bool {
        !self.down.is_empty() || !self.remote.down.is_empty()
    }

    /// Tries the servers that were down again. A swarm that is built afterwards has their tools.
    ///
    /// # Errors
    /// When one has come up, and lacks a tool that its entry names.
    pub async fn reconnect(&mut self) -> Result<(), FileError> {
        self.connect_to(self.down.clone()).await
    }

    async fn connect_to(&mut self, servers: Vec<McpServerConfig>) -> Result<(), FileError> {
        let mut remote = self.remote.clone();
        let (results, reached) = futures::join!(
            self.file.client.connect_all(&servers),
            self.file.reach_remote_agents(&mut remote),
        );
        self.warnings.truncate(self.warnings.len() - self.down.len() - self.remote.down.len());
        self.remote = remote;
        self.warnings.extend(self.remote.down.values().cloned());
        self.down.clear();
        let mut refusal = reached.err();
        for (result, server) in results.into_iter().zip(servers) {
            match result {
                Ok(connection) => self.connections.push(connection),
                Err(error) => {
                    if server.is_required() || error.kind == McpErrorKind::MissingTool {
                        refusal.get_or_insert_with(|| self.file.server_mistake(&error));
                    }
                    self.warnings.push(format!("going on without {error}"));
                    self.down.push(server);
                }
            }
        }
        refusal.map_or(Ok(()), Err)
    }

    /// The swarm with its models, and each server mounted whole, so that it follows changes to the
    /// server's tools.
    pub fn builder(&self) -> SwarmBuilder {
        let swarm = self.file.builder_with(&self.gateways);
        let swarm = self.embeddings.iter().cloned().fold(swarm, SwarmBuilder::embeddings);
        let swarm = self.file.cache_folder().into_iter().fold(swarm, SwarmBuilder::cache);
        let swarm = self.connections.iter().cloned().fold(swarm, SwarmBuilder::toolset);
        let swarm = swarm.connectors(self.remote.tools.iter().cloned());
        let swarm = self.workspace.iter().cloned().fold(swarm, SwarmBuilder::toolset);
        let swarm = self.file.written_secrets().into_iter().fold(swarm, SwarmBuilder::secret);
        let swarm = self.notifier.clone().into_iter().fold(swarm, |swarm, notifier| {
            swarm.notify(move |call, pause| notifier.clone().tell(call.run_id().to_string(), pause))
        });
        let swarm = swarm.unavailable(self.could_be_missing());
        self.warnings.iter().fold(swarm, SwarmBuilder::warning)
    }

    /// Tells whether a pattern could be meant for a tool of what is skipped or down.
    fn could_be_missing(&self) -> impl Fn(&str) -> bool + use<> {
        let servers: Vec<_> = self.skipped.iter().chain(&self.down).cloned().collect();
        let remote = self.remote.clone();
        move |it| servers.iter().any(|server| server.could_match(it)) || remote.could_match(it)
    }

    /// Builds the swarm, once `adjust` has added what a file cannot say, such as a store, hooks or
    /// native tools.
    ///
    /// # Errors
    /// The first mistake, with its line. A mount or a rule that matches no tool is one, unless a
    /// server that was skipped could have had the name.
    pub fn build(
        &self,
        adjust: impl FnOnce(SwarmBuilder) -> SwarmBuilder,
    ) -> Result<Swarm, FileError> {
        let swarm = adjust(self.builder()).build().map_err(|error| self.file.locate(&error))?;
        let is_excused = self.could_be_missing();
        match swarm.unmatched().iter().find(|lost| !is_excused(&lost.pattern)) {
            Some(lost) => Err(self.no_such_tool(lost, &swarm)),
            None => Ok(swarm),
        }
    }

    /// The same servers, for a file that has other agents.
    pub(super) fn with_file(&self, file: &SwarmFile) -> Result<Self, FileError> {
        Ok(Self {
            gateways: file.gateways(file.models_in_use())?,
            file: file.clone(),
            ..self.clone()
        })
    }

    fn no_such_tool(&self, lost: &Unmatched, swarm: &Swarm) -> FileError {
        let catalog = swarm.registry().catalog();
        let names = || catalog.connectors().iter().map(|tool| tool.name()).chain(BUILT_IN);
        let unprefixed = format!("__{}", lost.pattern);
        let why = match names().find(|name| name.ends_with(&unprefixed)) {
            Some(name) => format!("{lost}; did you mean `{name}`?"),
            None => format!("{lost}{}", advice(&lost.pattern, names())),
        };
        let source = &self.file.source;
        match lost.place {
            Place::Agent(agent, key) => {
                let mut mounts = self.file.agents.get(agent).into_iter().flat_map(|it| &it.tools);
                let mount = mounts.position(|mount| *mount == lost.pattern).unwrap_or_default();
                source.mistake(&["agents", &agent.to_string(), key, &mount.to_string()], why)
            }
            Place::Rule(list, rule) => {
                source.mistake(&["permissions", list, &rule.to_string()], why)
            }
            _ => source.mistake(&[], why),
        }
    }

    /// The file that it was made from.
    pub fn file(&self) -> &SwarmFile {
        &self.file
    }

    /// The models in use and their fallbacks, by name.
    pub fn models(&self) -> impl Iterator<Item = (&str, ModelInfo)> {
        self.gateways.iter().map(|(name, gateway)| (name.as_str(), gateway.info()))
    }

    /// The servers that run.
    pub fn connections(&self) -> &[McpConnection] {
        &self.connections
    }

    /// The remote agents whose cards were read, as tools.
    pub fn remote_agents(&self) -> &[Connector] {
        &self.remote.tools
    }

    /// Why servers were skipped, and what is amiss with the workspace. Each run's report repeats it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Ends the servers, and waits until their processes are gone: a few seconds at most.
    pub async fn close(&self) {
        join_all(self.connections.iter().map(McpConnection::close)).await;
    }
}

impl fmt::Debug for Connected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connected").field("servers", &self.connections).finish_non_exhaustive()
    }
}
