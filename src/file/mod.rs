//! The swarm file: a swarm, its models and its MCP servers in YAML or JSON.
//!
//! ```no_run
//! use korch::file::SwarmFile;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let connected = SwarmFile::load("swarm.yaml")?.connect().await?;
//! let swarm = connected.build(|swarm| swarm.store(korch::MemoryStore::new()))?;
//! let run = swarm.run("Review the change").await?;
//! connected.close().await;
//! # Ok(()) }
//! ```

#[cfg(feature = "evals")]
mod cases;
mod connect;
mod entries;
mod error;
mod knowledge;
mod memory;
mod models;
#[cfg(feature = "evals")]
mod new_case;
mod notify;
mod plan;
mod remote;
mod skills;
mod source;
#[cfg(test)]
mod tests;
mod wiring;
mod workspace;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

#[cfg(feature = "evals")]
pub use cases::CasesFile;
pub use connect::Connected;
pub use entries::{AgentEntry, EdgeEntry};
pub use error::FileError;
use korch_mcp::{McpClient, McpServerConfig, Variables};
pub use memory::MemoryEntry;
pub use models::ModelEntry;
pub use notify::NotifyEntry;
pub use remote::RemoteAgentEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
pub use workspace::WorkspaceEntry;

use self::source::Source;
use crate::{Limits, Permissions, Secret, Secrets};

/// A swarm of agents, with its models and MCP servers.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "korch swarm file")]
#[must_use]
pub struct SwarmFile {
    /// Where an editor finds the JSON Schema of this file. korch ignores it.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
    /// What the swarm is to do. An objective on the command line wins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    /// The model of the agents that name none: a key of `models`, or `provider/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Models by name. Their values may hold `${VAR}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "or_empty")]
    #[schemars(schema_with = "models::schema")]
    pub models: BTreeMap<String, ModelEntry>,
    /// An embedding model, so that searches also go by meaning. Its values may hold `${VAR}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "models::entry_schema")]
    pub embeddings: Option<ModelEntry>,
    /// Config files of other MCP clients to take servers from: one path, or a list.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "entries::one_or_many")]
    #[schemars(with = "entries::Paths")]
    pub mcp_config: Vec<PathBuf>,
    /// MCP servers by name. Their values may hold `${VAR}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "or_empty")]
    pub mcp_servers: BTreeMap<String, McpServerConfig>,
    /// Other A2A agents, each as the tool of its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "or_empty")]
    pub remote_agents: BTreeMap<String, RemoteAgentEntry>,
    /// A folder that agents work in, with the tools `workspace__*`.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "workspace::either_form")]
    #[schemars(with = "Option<workspace::Forms>")]
    pub workspace: Option<WorkspaceEntry>,
    /// The agents. Their order orders inputs and answers.
    #[serde(deserialize_with = "or_empty")]
    pub agents: Vec<AgentEntry>,
    /// Whose output goes to whom.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub edges: Vec<EdgeEntry>,
    /// The agent whose output is the answer; by default those that passed theirs to nobody.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// Who may call what.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_empty")]
    pub permissions: Permissions,
    /// The bounds of one run.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_empty")]
    pub limits: Limits,
    /// Tells people of each pause that waits for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<NotifyEntry>,
    #[serde(skip)]
    source: Arc<Source>,
    #[serde(skip)]
    variables: Option<Variables>,
    #[serde(skip)]
    client: McpClient,
    #[serde(skip)]
    cache: Option<PathBuf>,
    #[serde(skip)]
    stores: Vec<PathBuf>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A key with nothing after it, as when all that it held is commented out, counts as absent.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl SwarmFile {
    /// Reads a file. Its relative paths start from its folder. No variable is needed yet.
    ///
    /// # Errors
    /// When it cannot be read, is not YAML, or has an unknown key or a value of the wrong kind.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::from_source(Source::read(path.as_ref())?)
    }

    fn from_source(source: Source) -> Result<Self, FileError> {
        let file: Self = source.parse()?;
        let file = Self { source: source.into(), ..file };
        file.check_model_entries()?;
        file.check_notify()?;
        file.check_remote_agents()?;
        Ok(file)
    }

    /// The absolute path that it was loaded from.
    pub fn path(&self) -> Option<&Path> {
        self.source.absolute()
    }

    /// Expands `${VAR}` from these variables, in place of the environment's.
    pub fn variables(self, variables: Variables) -> Self {
        Self { variables: Some(variables), ..self }
    }

    /// Reaches the servers through this client, such as one that gives fakes.
    pub fn client(self, client: McpClient) -> Self {
        Self { client, ..self }
    }

    /// Keeps indexes and vectors in this folder, in place of `korch` in the user's cache folder.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("korch")))
    }

    fn known_variables(&self) -> Variables {
        self.variables.clone().unwrap_or_else(Variables::from_env)
    }

    /// The secrets of its models, servers, remote agents and webhook, as far as their variables are set. Nothing is started.
    pub fn secrets(&self) -> Secrets {
        self.written_secrets().into_iter().chain(self.provider_keys()).collect()
    }

    /// Also those of the models and servers that are not in use: a tool could read this very file.
    fn written_secrets(&self) -> Vec<Secret> {
        [self.model_secrets(), self.server_secrets(), self.remote_secrets(), self.notify_secrets()]
            .concat()
    }

    /// The file as YAML, with its variables unexpanded and without its comments.
    ///
    /// # Errors
    /// When a path is not UTF-8.
    pub fn to_yaml(&self) -> Result<String, FileError> {
        serde_saphyr::to_string(self).map_err(|why| self.source.mistake(&[], why))
    }

    /// The JSON Schema of a swarm file, for editors.
    pub fn json_schema() -> Value {
        let settings = schemars::generate::SchemaSettings::draft07();
        settings.into_generator().into_root_schema_for::<Self>().into()
    }
}

/// As [`SwarmFile::load`], from text. Relative paths start from the working folder.
impl FromStr for SwarmFile {
    type Err = FileError;

    fn from_str(text: &str) -> Result<Self, FileError> {
        Self::from_source(Source::of_text(text))
    }
}

impl fmt::Debug for SwarmFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("SwarmFile");
        fields.field("path", &self.path()).field("agents", &self.agents).finish_non_exhaustive()
    }
}
