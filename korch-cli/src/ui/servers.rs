//! The MCP servers of the console's file: what is known of them, and changes to them.

use std::collections::HashMap;
use std::path::Path;

use axum::Form;
use axum::extract::{self, Query, State};
use korch::file::SwarmFile;
use korch::mcp::{McpClient, McpConfigFile, McpServerConfig, McpTransport};
use korch::{Hints, Rule, Secret, Secrets, Toolset};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Shared;
use super::reply::{Done, Problem};
use crate::mcp::Servers;
use crate::swarm;

/// A shorter value, such as `1`, says nothing, and masking it would garble the text around it.
const SHORTEST_MASKED: usize = 4;

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub hints: Hints,
}

pub type Tested = Result<Vec<Tool>, Problem>;

pub struct Server {
    /// As it is written, with its variables unexpanded.
    pub config: McpServerConfig,
    /// Whether it comes from another client's file, which the console leaves alone.
    pub is_imported: bool,
}

/// What the file says now.
pub struct Listing {
    pub servers: Vec<Server>,
    /// `None` for a file that is no swarm's, such as another client's config.
    swarm: Option<SwarmFile>,
}

/// The latest test of each server, with the entry that it was made of.
#[derive(Default)]
pub struct Tests(Mutex<HashMap<String, (Value, Tested)>>);

fn written(config: &McpServerConfig) -> Value {
    serde_json::to_value(config).unwrap_or_default()
}

impl Tests {
    pub fn of(&self, server: &Server) -> Option<Tested> {
        let (tests, entry) = (self.0.lock(), written(&server.config));
        let test = tests.get(server.config.name()).filter(|(then, _)| *then == entry);
        test.map(|(_, tested)| tested.clone())
    }
}

impl Listing {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let swarm = swarm::read(path).ok().filter(|swarm| !swarm.agents.is_empty());
        let written = if path.exists() { Servers::of(path.into()).written()? } else { Vec::new() };
        let servers =
            written.into_iter().map(|(config, file)| Server { config, is_imported: file != path });
        let servers = servers.collect();
        Ok(Self { servers, swarm })
    }

    /// Whether an agent mounts the tool and no rule denies it outright.
    pub fn is_in_use(&self, tool: &str) -> bool {
        self.swarm.as_ref().is_none_or(|swarm| {
            let denies = |rule: &Rule| rule.covers(tool) && *rule == Rule::from(rule.tool());
            let mut mounts = swarm.agents.iter().flat_map(|agent| &agent.tools);
            mounts.any(|mount| Rule::from(&**mount).covers(tool))
                && !swarm.permissions.deny.iter().any(denies)
        })
    }

    /// How many of a server's tools are in use, if the file alone says so.
    pub fn count_in_use(&self, server: &McpServerConfig) -> Option<usize> {
        let prefix = server.tool_prefix();
        let picks = serde_json::from_value::<Vec<String>>(written(server)["tools"].take()).ok();
        let mut names = Vec::new();
        if let Some(picks) = picks.filter(|picks| picks.iter().all(|pick| pick != "*")) {
            names.extend(picks.iter().map(|pick| format!("{prefix}{pick}")));
        } else {
            for mount in self.swarm.as_ref()?.agents.iter().flat_map(|agent| &agent.tools) {
                if !server.could_match(mount) {
                    continue;
                } else if prefix.is_empty() || mount.contains(['*', '?', '[', '{']) {
                    return None;
                }
                names.push(mount.clone());
            }
        }
        names.sort();
        names.dedup();
        Some(names.iter().filter(|name| self.is_in_use(name)).count())
    }
}

/// Connects as a run does, but also to a server that is disabled.
async fn test(file: &Path, name: &str) -> Tested {
    let config = Servers::of(file.into()).resolve_even_disabled(name)?;
    // A server may repeat its settings in an error or a description.
    let entry = written(&config);
    let values = ["env", "headers"].into_iter().filter_map(|key| entry[key].as_object());
    let values = values.flat_map(|values| values.values()).filter_map(Value::as_str);
    let values = values.filter(|value| value.len() >= SHORTEST_MASKED).map(Secret::from);
    let secrets: Secrets = values.chain(config.secrets()).collect();

    let connection = McpClient::new().connect(&config).await;
    let connection = connection.map_err(|error| Problem::new(secrets.mask(&error.to_string())))?;
    let tools = connection.connectors().into_iter().map(|tool| Tool {
        name: tool.name().into(),
        description: secrets.mask(&tool.spec().description).into(),
        hints: tool.spec().hints,
    });
    let tools = tools.collect();
    connection.close().await;
    Ok(tools)
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Test,
    Enable,
    Disable,
    Remove,
}

pub async fn act(
    State(console): Shared,
    extract::Path(action): extract::Path<Action>,
    Query(Named { name }): Query<Named>,
) -> Result<Done, Problem> {
    let path = &console.file;
    let file = McpConfigFile::new(path);
    let done = match action {
        Action::Enable => file.set_enabled(&name, true).map(|()| "Enabled")?,
        Action::Disable => file.set_enabled(&name, false).map(|()| "Disabled")?,
        Action::Remove => file.remove(&name).map(|()| "Removed")?,
        Action::Test => {
            let server =
                Listing::read(path)?.servers.into_iter().find(|it| it.config.name() == name);
            let server = server.ok_or_else(|| Problem::missing(format!("no server `{name}`")))?;
            let tested = test(path, &name).await;
            let done = if tested.is_ok() { "Connected to" } else { "Could not connect to" };
            console.tests.0.lock().insert(name.clone(), (written(&server.config), tested));
            done
        }
    };
    Ok(Done::new(format_args!("{done} {name}")))
}

#[derive(Deserialize)]
pub struct NewServer {
    name: String,
    transport: McpTransport,
    #[serde(default)]
    command: String,
    #[serde(default)]
    env: String,
    #[serde(default)]
    url: String,
    #[serde(default)]
    headers: String,
}

pub async fn add(State(console): Shared, Form(new): Form<NewServer>) -> Result<Done, Problem> {
    let name = new.name.trim();
    let config = if new.transport == McpTransport::Stdio {
        let config = McpServerConfig::from_command_line(name, &new.command)?;
        let env = pairs(&new.env, '=', "NAME=value")?;
        env.into_iter().fold(config, |config, (name, value)| config.env(name, value))
    } else {
        let config = McpServerConfig::http(name, new.url.trim()).transport(new.transport);
        let headers = pairs(&new.headers, ':', "Name: value")?;
        headers.into_iter().fold(config, |config, (name, value)| config.header(name, value))
    };
    McpConfigFile::new(&console.file).add(&config)?;
    Ok(Done::new(format_args!("Added {name}")))
}

/// A mistake names its line and not its text, which may be a secret.
fn pairs<'a>(text: &'a str, sign: char, form: &str) -> Result<Vec<(&'a str, &'a str)>, Problem> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let pair = |(line, number): (&'a str, usize)| {
        let pair = line.split_once(sign).map(|(name, value)| (name.trim(), value.trim()));
        let pair = pair.filter(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace));
        pair.ok_or_else(|| Problem::new(format_args!("line {number} is not of the form `{form}`")))
    };
    lines.map(pair).collect()
}
