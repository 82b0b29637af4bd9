use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde::Deserialize;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde_json::{Value, json};

use super::{McpServerConfig, Variables, foreign};
use crate::{McpError, limits};

/// The key of a swarm file that holds its servers.
pub(super) const OWN_SECTION: &str = "mcp_servers";

/// A file that lists MCP servers: any YAML or JSON file with `mcp_servers`, or the config of Claude
/// Desktop, Claude Code, Cursor or VS Code. Each method reads the file as it is then.
///
/// ```no_run
/// use korch_mcp::{McpClient, McpConfigFile, Variables};
///
/// # async fn example() -> Result<(), korch_mcp::McpError> {
/// let loaded = McpConfigFile::new(".mcp.json").load(&Variables::from_env())?;
/// loaded.warnings.iter().for_each(|warning| eprintln!("{warning}"));
/// let connectors = McpClient::new().discover_all(&loaded.servers).await;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct McpConfigFile {
    pub(super) path: PathBuf,
}

/// The servers of a file, in its order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadedServers {
    /// The servers to use. Their tools have the prefix `name__` unless they set another.
    pub servers: Vec<McpServerConfig>,
    /// Those that are disabled or could not be resolved. Only their names and prefixes are sure.
    pub skipped: Vec<McpServerConfig>,
    /// Why each one that could not be resolved was skipped, or that the file lists none.
    pub warnings: Vec<McpError>,
}

/// One server as it is written.
struct Entry {
    config: McpServerConfig,
    mistake: Option<McpError>,
    env_file: Option<String>,
    is_foreign: bool,
}

impl McpConfigFile {
    /// The file at this path.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Its path, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The servers, ready to connect to. An entry that cannot be resolved, as for an unset
    /// variable, is skipped with a warning, and the rest load.
    ///
    /// # Errors
    /// When the file cannot be read or parsed, or has a mistake under `mcp_servers`.
    pub fn load(&self, variables: &Variables) -> Result<LoadedServers, McpError> {
        let mut loaded = LoadedServers::default();
        for entry in self.read()? {
            match entry.resolve(variables) {
                Ok(config) if config.is_enabled() => loaded.servers.push(config),
                Ok(config) => loaded.skipped.push(config),
                Err(error) => {
                    let why = format!("skipped: {} ({})", error.message, self.path.display());
                    loaded.warnings.push(McpError::config(why).of_server(entry.config.name()));
                    loaded.skipped.push(entry.config);
                }
            }
        }
        if loaded.servers.is_empty() && loaded.skipped.is_empty() {
            loaded.warnings.push(self.mistake("it lists no MCP servers"));
        }
        Ok(loaded)
    }

    /// Every server as it is written, disabled or not, with its variables unexpanded. See
    /// [`McpServerConfig::listing`] for showing them.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn entries(&self) -> Result<Vec<McpServerConfig>, McpError> {
        Ok(self.read()?.into_iter().map(|entry| entry.config).collect())
    }

    pub(super) fn mistake(&self, why: impl fmt::Display) -> McpError {
        McpError::config(format_args!("{}: {why}", self.path.display()))
    }

    /// Whether the file is read as JSON with comments. All else is YAML.
    pub(super) fn is_json(&self, text: &str) -> bool {
        match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("yaml" | "yml") => false,
            Some("json" | "jsonc") => true,
            _ => text.trim_start().starts_with(['{', '/']),
        }
    }

    pub(super) fn tree<T: DeserializeOwned>(
        &self,
        text: &str,
        is_json: bool,
    ) -> Result<T, McpError> {
        if is_json {
            let tree = jsonc_parser::parse_to_serde_value(text, &ParseOptions::default());
            return tree.map_err(|error| self.mistake(error));
        }
        // Without the lines around a mistake, which may hold secrets.
        let options = serde_saphyr::options! { with_snippet: false };
        serde_saphyr::from_str_with_options(text, options).map_err(|error| self.mistake(error))
    }

    fn read(&self) -> Result<Vec<Entry>, McpError> {
        let text = read_text(&self.path)?;
        let text = text.trim_start_matches('\u{feff}');
        let path = std::path::absolute(&self.path).map_err(|error| self.mistake(error))?;
        let (folder, is_json) = (path.parent().unwrap_or(&path), self.is_json(text));
        let own: Option<OwnFile> = if is_json {
            let mut root: Value = self.tree(text, true)?;
            let Some(servers) = root.get_mut(OWN_SECTION) else {
                return self.foreign_entries(&root, foreign::project_folder(folder));
            };
            // By way of YAML, which reads `8080` as text where text is wanted.
            self.tree(&json!({OWN_SECTION: servers}).to_string(), false)?
        } else {
            self.tree(text, false)?
        };
        let servers = own.and_then(|own| own.mcp_servers).map(|servers| servers.0);
        let entries = servers.into_iter().flatten().map(|(name, config)| {
            let config = config.in_file(name, folder);
            Entry { mistake: None, config, env_file: None, is_foreign: false }
        });
        Ok(entries.collect())
    }

    fn foreign_entries(&self, root: &Value, project: &Path) -> Result<Vec<Entry>, McpError> {
        if !root.is_object() && !root.is_null() {
            return Err(self.mistake("it is not a JSON object"));
        }
        let mut entries = Vec::new();
        for keys in foreign::SECTIONS {
            let section = keys.iter().fold(root, |value, key| &value[key]);
            if !section.is_object() && !section.is_null() {
                let key = keys.join(".");
                return Err(self.mistake(format_args!("`{key}` must map names to servers")));
            }
            for (name, entry) in section.as_object().into_iter().flatten() {
                let translated = foreign::translate(entry);
                entries.push(Entry {
                    mistake: translated.as_ref().err().cloned(),
                    config: translated
                        .unwrap_or_else(|_| foreign::stand_in(entry))
                        .in_file(name, project),
                    env_file: entry["envFile"].as_str().map(str::to_owned),
                    is_foreign: true,
                });
            }
        }
        Ok(entries)
    }
}

impl Entry {
    fn resolve(&self, variables: &Variables) -> Result<McpServerConfig, McpError> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        let Some(project) = self.config.folder.as_deref().filter(|_| self.is_foreign) else {
            return self.config.clone().expand(variables);
        };
        let variables = foreign::editor_variables(variables, project);
        let mut config = self.config.clone().expand(&variables)?;
        let runs_here = config.is_enabled() && config.command.is_some();
        if let Some(file) = self.env_file.as_ref().filter(|_| runs_here) {
            let file = variables.expand(file).map_err(McpError::config)?;
            foreign::add_env_file(&mut config, &file, project)?;
        }
        Ok(config)
    }
}

pub(super) fn read_text(path: &Path) -> Result<String, McpError> {
    let mut text = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(limits::FILE_BYTES + 1).read_to_string(&mut text));
    let why = match read {
        Ok(length) if length as u64 <= limits::FILE_BYTES => return Ok(text),
        Ok(_) => format!("it is larger than {} MiB", limits::FILE_BYTES >> 20),
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => "save it as UTF-8".into(),
        Err(error) => error.to_string(),
    };
    Err(McpError::config(format_args!("cannot read {}: {why}", path.display())))
}

#[derive(Deserialize)]
struct OwnFile {
    mcp_servers: Option<InOrder>,
}

struct InOrder(Vec<(String, McpServerConfig)>);

impl<'de> Deserialize<'de> for InOrder {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for InOrder {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from names to servers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
