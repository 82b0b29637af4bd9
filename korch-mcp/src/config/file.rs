use std::collections::HashSet;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonc_parser::ParseOptions;
use korch_core::{Secret, Secrets};
use serde::Deserialize;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde_json::{Value, json};

use super::foreign::Document;
use super::{McpServerConfig, Target, Variables};
use crate::{McpError, limits};

/// The key of a swarm file that holds its servers.
pub(super) const OWN_SECTION: &str = "mcp_servers";

/// A file that lists MCP servers: any YAML or JSON file with `mcp_servers`, or the config of Claude
/// Desktop, Claude Code, Cursor, VS Code, Gemini CLI, Windsurf, Zed or (with the feature `toml`)
/// Codex. Each method reads the file as it is then.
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
    project: PathBuf,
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
    /// The secrets of every entry, used or not, as far as its variables are set.
    pub secrets: Vec<Secret>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// With comments and trailing commas.
    Json,
    Toml,
    Yaml,
}

/// A file's servers as they are written.
struct Entries {
    servers: Vec<McpServerConfig>,
    of_other_projects: Vec<McpServerConfig>,
}

impl McpConfigFile {
    /// The file at this path.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), project: ".".into() }
    }

    /// Sets the project that a user's own file, such as `~/.claude.json` or `~/.cursor/mcp.json`, is
    /// read for; by default the working folder.
    #[must_use]
    pub fn for_project(self, folder: impl AsRef<Path>) -> Self {
        Self { project: Path::new(".").join(folder), ..self }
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
        let Entries { servers, of_other_projects: mut unused } = self.read()?;
        let (mut loaded, mut names) = (LoadedServers::default(), HashSet::new());
        for mut entry in servers {
            if !names.insert(entry.name.clone()) {
                unused.push(entry);
                continue;
            }
            match entry.clone().expand(variables) {
                Ok(config) if config.is_enabled() => loaded.servers.push(config),
                Ok(config) => loaded.skipped.push(config),
                Err(error) => {
                    let why = format!("skipped: {} ({})", error.message, self.path.display());
                    loaded.warnings.push(McpError::config(why).of_server(entry.name()));
                    entry.expanded_secrets = entry.secrets_with(variables);
                    loaded.skipped.push(entry);
                }
            }
        }
        if names.is_empty() {
            let scope = if unused.is_empty() { "" } else { " for this project" };
            loaded.warnings.push(self.mistake(format_args!("it lists no MCP servers{scope}")));
        }
        let unused = unused.iter().flat_map(|entry| entry.secrets_with(variables));
        let nearby: Arc<[Secret]> =
            loaded.skipped.iter().flat_map(McpServerConfig::secrets).chain(unused).collect();
        loaded.secrets = nearby.to_vec();
        for server in &mut loaded.servers {
            loaded.secrets.extend(server.secrets());
            server.nearby_secrets = nearby.clone();
        }
        Ok(loaded)
    }

    /// Every server as it is written, disabled or not, with its variables unexpanded. See
    /// [`McpServerConfig::listing`] for showing them.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn entries(&self) -> Result<Vec<McpServerConfig>, McpError> {
        Ok(self.read()?.servers)
    }

    /// As [`entries`](Self::entries), and the listing of each also says what a run with these
    /// variables would skip it for, such as an unset one or a missing program. Nothing is started.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn checked_entries(&self, variables: &Variables) -> Result<Vec<McpServerConfig>, McpError> {
        let mut entries = self.entries()?;
        for entry in &mut entries {
            if let Err(error) = entry.clone().expand(variables).and_then(|it| check_target(&it)) {
                let secrets: Secrets = entry.secrets_with(variables).into_iter().collect();
                entry.problem = Some(error.masked(&secrets).message);
            }
        }
        Ok(entries)
    }

    pub(super) fn mistake(&self, why: impl fmt::Display) -> McpError {
        McpError::config(format_args!("{}: {why}", self.path.display()))
    }

    pub(super) fn format(&self, text: &str) -> Format {
        let extension = self.path.extension().map(|extension| extension.to_ascii_lowercase());
        match extension.as_ref().and_then(|extension| extension.to_str()) {
            Some("yaml" | "yml") => Format::Yaml,
            Some("json" | "jsonc") => Format::Json,
            Some("toml") => Format::Toml,
            _ if text.trim_start().starts_with(['{', '/']) => Format::Json,
            _ => Format::Yaml,
        }
    }

    /// A mistake is given without the lines around it, which may hold secrets.
    pub(super) fn tree<T: DeserializeOwned>(
        &self,
        text: &str,
        format: Format,
    ) -> Result<T, McpError> {
        match format {
            Format::Json => jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
                .map_err(|error| self.mistake(error)),
            Format::Yaml => {
                let options = serde_saphyr::options! { with_snippet: false };
                serde_saphyr::from_str_with_options(text, options).map_err(|it| self.mistake(it))
            }
            #[cfg(feature = "toml")]
            Format::Toml => toml_edit::de::from_str(text).map_err(|error| {
                let before = error.span().and_then(|span| text.get(..span.start));
                let line = before.unwrap_or_default().matches('\n').count() + 1;
                self.mistake(format_args!("{} on line {line}", error.message()))
            }),
            #[cfg(not(feature = "toml"))]
            Format::Toml => Err(self.mistake("a TOML file needs korch's feature `file`")),
        }
    }

    pub(super) fn json(&self) -> Result<Value, McpError> {
        self.tree(read_text(&self.path)?.trim_start_matches('\u{feff}'), Format::Json)
    }

    /// The file's own absolute path, and that of the project.
    pub(super) fn places(&self) -> Result<[PathBuf; 2], McpError> {
        let absolute = |path| std::path::absolute(path).map_err(|error| self.mistake(error));
        Ok([absolute(&self.path)?, absolute(&self.project)?])
    }

    fn read(&self) -> Result<Entries, McpError> {
        let text = read_text(&self.path)?;
        let text = text.trim_start_matches('\u{feff}');
        let ([path, project], format) = (self.places()?, self.format(text));
        let own: Option<OwnFile> = if format == Format::Yaml {
            self.tree(text, format)?
        } else {
            let root: Value = self.tree(text, format)?;
            match (format, root.get(OWN_SECTION)) {
                (Format::Toml, _) => return self.foreign(&Document::toml(&path, &root, &project)),
                (_, None) => return self.foreign(&Document::json(&path, &root, &project)),
                // By way of YAML, which reads `8080` as text where text is wanted.
                (_, Some(own)) => {
                    self.tree(&json!({OWN_SECTION: own}).to_string(), Format::Yaml)?
                }
            }
        };
        let folder = path.parent().unwrap_or(&path);
        let servers = own.and_then(|own| own.mcp_servers).into_iter().flat_map(|it| it.0);
        let servers = servers.map(|(name, config)| config.in_file(name, folder)).collect();
        Ok(Entries { servers, of_other_projects: Vec::new() })
    }

    fn foreign(&self, document: &Document<'_>) -> Result<Entries, McpError> {
        let servers = document.servers().map_err(|error| self.mistake(error.message))?;
        Ok(Entries { servers, of_other_projects: document.servers_of_other_projects() })
    }
}

/// What can be known of a server's start without making it.
fn check_target(config: &McpServerConfig) -> Result<(), McpError> {
    match config.is_enabled().then(|| config.target()).transpose()? {
        Some(Target::Command(program)) => crate::stdio::check_command(config, program),
        #[cfg(feature = "http")]
        Some(Target::Url(address)) => crate::http::parse_url(address).map(drop),
        _ => Ok(()),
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
