//! What a server is called, how it is reached, and which of its tools are taken.

mod builder;
mod edit;
mod file;
mod foreign;
mod identity;
mod listing;
mod oauth;
mod sandbox;
mod secrets;
mod tenants;
mod tools;
mod variables;
mod yaml;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use korch_core::places::expand_home;
use korch_core::{HumanDuration, Secret, ToolError};
use rmcp::model::ProtocolVersion;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(feature = "http")]
pub(crate) use edit::replace_file;
pub use file::{LoadedServers, McpConfigFile};
pub use listing::ServerListing;
#[cfg(feature = "http")]
pub(crate) use listing::without_keys;
pub use oauth::{OAuthConfig, OAuthGrant};
pub use sandbox::SandboxConfig;
pub(crate) use tenants::Credential;
pub(crate) use tools::RESOURCE_TOOL;
pub(crate) use variables::as_text;
pub use variables::{Setting, VariableError, Variables};

use self::foreign::Import;
use self::tenants::Tenants;
use crate::{McpError, ToolHints};

const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

type Headers = BoxFuture<'static, Result<Vec<(String, String)>, ToolError>>;
pub(crate) type HeaderProvider = dyn Fn() -> Headers + Send + Sync;
pub(crate) type StartServer = dyn Fn(tokio::io::DuplexStream) + Send + Sync;

/// One MCP server: a `command` to start or a `url` to reach.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct McpServerConfig {
    /// The program that runs the server: a name on the PATH, or a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    /// The program's arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Scalar>")]
    pub(crate) args: Vec<String>,
    /// Variables for the program, beside PATH, HOME and a few other safe ones.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub(crate) env: BTreeMap<String, String>,
    /// The program's working folder; by default the file's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cwd: Option<PathBuf>,
    /// Confines the program to some folders, with no network by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sandbox: Option<SandboxConfig>,
    /// The address of a server that speaks Streamable HTTP or legacy SSE.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// Pins the transport, which is otherwise found out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) transport: Option<McpTransport>,
    /// Headers for every request.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub(crate) headers: BTreeMap<String, String>,
    /// How to get an OAuth token, where the defaults do not do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) oauth: Option<OAuthConfig>,
    /// Pins the protocol revision, such as 2026-07-28.
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<String>,
    /// The only tools to take, by the server's own names; by default all.
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<String>>,
    /// Tools to leave out, by the server's own names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exclude_tools: Vec<String>,
    /// Corrections to what the server says of its tools, by their own names, which may end in `*`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    hints: BTreeMap<String, ToolHints>,
    /// What goes before each tool's name; by default the server's name and two underscores.
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<String>,
    /// Adds the read-only tool `read_resource`, which lists and reads the server's resources.
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<Setting<bool>>,
    /// How long the server may take to start and list its tools; 30s by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    startup_timeout: Option<Setting<HumanDuration>>,
    /// How long a call may take; 5m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    call_timeout: Option<Setting<HumanDuration>>,
    /// The calls allowed a minute, over all of the server's tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    rate_limit: Option<Setting<NonZeroU32>>,
    /// Whether a run is refused when the server is not there; by default it goes on without.
    #[serde(skip_serializing_if = "Option::is_none")]
    required: Option<Setting<bool>>,
    /// Whether the server is used at all; true by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<Setting<bool>>,
    #[serde(skip)]
    name: String,
    /// Where a relative `command` starts from.
    #[serde(skip)]
    pub(crate) folder: Option<PathBuf>,
    /// Set for an entry of another client's file.
    #[serde(skip)]
    import: Option<Arc<Import>>,
    /// Why the entry cannot be used.
    #[serde(skip)]
    problem: Option<String>,
    /// The secrets of the entries beside it that are not in use: its tools could read the file.
    #[serde(skip)]
    nearby_secrets: Arc<[Secret]>,
    #[serde(skip)]
    expanded_secrets: Vec<Secret>,
    #[serde(skip)]
    pub(crate) header_provider: Option<Arc<HeaderProvider>>,
    #[serde(skip)]
    tenants: Tenants,
    /// The secrets that `headers_for` gave, if this is the config of one credential's connection.
    #[serde(skip)]
    pub(crate) looked_up: Vec<Secret>,
    #[serde(skip)]
    in_process: Option<Arc<StartServer>>,
}

#[derive(JsonSchema)]
#[schemars(inline, extend("type" = ["string", "number", "boolean"]))]
struct Scalar;

/// The way that messages travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum McpTransport {
    /// The standard input and output of a child process.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The HTTP and SSE transport of revision 2024-11-05.
    Sse,
}

pub(crate) enum Target<'a> {
    Command(&'a str),
    Url(#[cfg_attr(not(feature = "http"), expect(dead_code))] &'a str),
    InProcess(&'a StartServer),
}

fn owned<N: Into<String>, V: Into<String>>(
    headers: impl IntoIterator<Item = (N, V)>,
) -> Vec<(String, String)> {
    headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

fn value_of<T: Copy>(setting: &Option<Setting<T>>) -> Option<T> {
    match setting {
        Some(Setting::Value(value)) => Some(*value),
        _ => None,
    }
}

fn is_unexpanded<T>(setting: &Option<Setting<T>>) -> bool {
    matches!(setting, Some(Setting::Unexpanded(_)))
}

fn settle<T: std::str::FromStr + Clone>(
    setting: &mut Option<Setting<T>>,
    variables: &Variables,
) -> Result<(), VariableError> {
    if let Some(setting) = setting {
        *setting = Setting::Value(setting.expand(variables)?);
    }
    Ok(())
}

impl McpServerConfig {
    /// Makes a deserialised entry of a file's `mcp_servers` into the server `name`: its tools get
    /// the prefix `name__` unless it sets one, and relative paths and the working folder start
    /// from `folder`. Its variables stay as they are until [`expand`](Self::expand).
    pub fn in_file(mut self, name: impl Into<String>, folder: impl AsRef<Path>) -> Self {
        self.name = name.into();
        self.prefix.get_or_insert_with(|| format!("{}__", self.name));
        self.relative_to(folder)
    }

    /// Expands the variables in all values, and checks the result. A server that is disabled is
    /// left as it is, so it needs none of its variables.
    ///
    /// # Errors
    /// Names an unset variable, or as [`check`](Self::check).
    pub fn expand(mut self, variables: &Variables) -> Result<Self, McpError> {
        let own = self.variables_for(variables);
        let settled = settle(&mut self.enabled, &own);
        settled.map_err(|error| McpError::config(error).of_server(&self.name))?;
        if self.is_enabled() {
            let expanded = self.expand_values(variables);
            // What is wrong with the entry itself says more than a variable that it lacks.
            let expanded =
                expanded.map_err(|error| self.problem.as_ref().map_or(error, McpError::config));
            expanded.map_err(|error| error.of_server(&self.name))?;
        } else {
            self.expanded_secrets = self.secrets_with(variables);
        }
        // Another client does not look into an entry that is switched off.
        if self.is_enabled() || self.import.is_none() {
            self.check()?;
        }
        Ok(self)
    }

    fn variables_for(&self, given: &Variables) -> Variables {
        self.import.as_ref().map_or_else(|| given.clone(), |import| import.variables(given))
    }

    /// Expands every value that it can, and gives the first failure.
    fn expand_values(&mut self, variables: &Variables) -> Result<(), McpError> {
        let variables = &self.variables_for(variables);
        let mut results = vec![
            settle(&mut self.required, variables),
            settle(&mut self.resources, variables),
            settle(&mut self.startup_timeout, variables),
            settle(&mut self.call_timeout, variables),
            settle(&mut self.rate_limit, variables),
        ];
        let confined = self.sandbox.iter_mut().flat_map(SandboxConfig::paths);
        for path in self.cwd.iter_mut().chain(confined) {
            let expanded = path.to_str().map(|text| variables.expand(text));
            results.extend(expanded.map(|it| it.map(|text| *path = text.into())));
        }
        let texts = [&mut self.command, &mut self.url, &mut self.prefix, &mut self.protocol];
        let texts = (texts.into_iter().flatten())
            .chain(&mut self.args)
            .chain(self.env.values_mut())
            .chain(self.headers.values_mut())
            .chain(self.tools.iter_mut().flatten())
            .chain(&mut self.exclude_tools)
            .chain(self.oauth.iter_mut().flat_map(OAuthConfig::texts));
        for text in texts {
            let expanded = variables.expand_noting(text, &mut self.expanded_secrets);
            results.push(expanded.map(|expanded| *text = expanded));
        }
        let completed = self.import.clone().map_or(Ok(()), |it| it.complete(self, variables));
        results.into_iter().collect::<Result<(), _>>().map_err(McpError::config).and(completed)
    }

    /// Checks that the keys fit together. Connecting does this too.
    ///
    /// # Errors
    /// Names the key that is missing or out of place.
    pub fn check(&self) -> Result<(), McpError> {
        self.find_mistake().map_err(|error| error.of_server(&self.name))
    }

    /// A flag or a limit that still holds a variable must not quietly count as its default.
    pub(crate) fn check_expanded(&self) -> Result<(), McpError> {
        let flags = [&self.enabled, &self.required, &self.resources].map(is_unexpanded);
        let limits = [&self.startup_timeout, &self.call_timeout].map(is_unexpanded);
        if flags.contains(&true) || limits.contains(&true) || is_unexpanded(&self.rate_limit) {
            let why = "its variables need `McpServerConfig::expand` first";
            return Err(McpError::config(why).of_server(&self.name));
        }
        Ok(())
    }

    fn find_mistake(&self) -> Result<(), McpError> {
        self.problem.as_ref().map_or(Ok(()), |problem| Err(McpError::config(problem)))?;
        let is_url = matches!(self.target()?, Target::Url(_));
        self.check_tenants(is_url)?;
        let (kind, other) = if is_url { ("url", "command") } else { ("command", "url") };
        let strays = if is_url {
            let stdio = self.transport == Some(McpTransport::Stdio);
            [("args", !self.args.is_empty()), ("env", !self.env.is_empty()), ("transport", stdio)]
        } else {
            let web = self.transport.is_some_and(|transport| transport != McpTransport::Stdio);
            let headers = !self.headers.is_empty() || self.header_provider.is_some();
            [("headers", headers), ("oauth", self.oauth.is_some()), ("transport", web)]
        };
        if let Some((key, _)) = strays.iter().find(|(_, given)| *given) {
            let why = format_args!("this `{key}` belongs with a `{other}`, not with a `{kind}`");
            return Err(McpError::config(why));
        }
        if self.sandbox.is_some() && !matches!(self.target()?, Target::Command(_)) {
            return Err(McpError::config("only a `command` can have a `sandbox`"));
        }
        let timeouts = [&self.startup_timeout, &self.call_timeout];
        if timeouts.iter().any(|limit| value_of(limit).is_some_and(|limit| limit.0.is_zero())) {
            return Err(McpError::config("a timeout of zero would let nothing through"));
        }
        if let Some((tool, _)) = self.hints.iter().find(|(_, hints)| hints.is_contradictory()) {
            let why = format_args!("`hints` calls `{tool}` both read-only and destructive");
            return Err(McpError::config(why));
        }
        if self.protocol.as_ref().is_some_and(|pin| !pin.contains("${") && self.pin().is_none()) {
            let known: Vec<_> =
                ProtocolVersion::KNOWN_VERSIONS.iter().map(|v| v.as_str()).collect();
            return Err(McpError::config(format_args!(
                "`protocol` is one of {}",
                known.join(", ")
            )));
        }
        self.oauth.as_ref().map_or(Ok(()), OAuthConfig::check).map_err(McpError::config)
    }

    pub(crate) fn target(&self) -> Result<Target<'_>, McpError> {
        let [command, url] = [&self.command, &self.url].map(|it| it.as_deref().map(str::trim));
        match (command, url, &self.in_process) {
            (_, _, Some(start)) => Ok(Target::InProcess(&**start)),
            (Some(command), None, _) if !command.is_empty() => Ok(Target::Command(command)),
            (None, Some(url), _) if !url.is_empty() => Ok(Target::Url(url)),
            (Some(_), Some(_), _) => Err(McpError::config("give a `command` or a `url`, not both")),
            _ => Err(McpError::config("it needs a `command` or a `url`")),
        }
    }

    /// The server's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the server is used at all.
    pub fn is_enabled(&self) -> bool {
        value_of(&self.enabled).unwrap_or(true)
    }

    /// Whether a run should be refused when the server is not there.
    pub fn is_required(&self) -> bool {
        value_of(&self.required).unwrap_or(false)
    }

    pub(crate) fn pin(&self) -> Option<ProtocolVersion> {
        let pin = self.protocol.as_deref()?;
        ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| known.as_str() == pin).cloned()
    }

    pub(crate) fn time_to_start(&self) -> Duration {
        value_of(&self.startup_timeout).map_or(STARTUP_TIMEOUT, Duration::from)
    }

    pub(crate) fn time_to_call(&self) -> Duration {
        value_of(&self.call_timeout).map_or(CALL_TIMEOUT, Duration::from)
    }

    /// How much of a call's time may go to reaching the server.
    pub(crate) fn time_to_send(&self) -> Duration {
        self.time_to_call() / 10 * 9
    }

    /// Where a relative command starts from, and the working folder.
    pub(crate) fn folders(&self) -> std::io::Result<(PathBuf, PathBuf)> {
        let base = self.folder.clone().map_or_else(std::env::current_dir, Ok)?;
        let cwd =
            self.cwd.as_deref().map_or_else(|| base.clone(), |cwd| base.join(expand_home(cwd)));
        Ok((base, cwd))
    }

    pub(crate) fn calls_a_minute(&self) -> Option<u32> {
        value_of(&self.rate_limit).map(NonZeroU32::get)
    }
}

impl fmt::Debug for McpServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpServerConfig").field(&self.listing()).finish()
    }
}
