//! The MCP servers of the console's file: what is known of them, and changes to them.

use std::collections::HashMap;
use std::path::Path;

use axum::Form;
use axum::extract::{self, Query, State};
use korch::mcp::{McpClient, McpConfigFile, McpServerConfig, McpTransport};
use korch::{Hints, MASK, Rule, Secret, Secrets, Toolset};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Shared;
use super::reply::{Done, Problem};
use crate::mcp::{Servers, typed};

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
    pub file: Servers,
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
        let file = Servers::of(path.into());
        let written = if path.exists() { file.written()? } else { Vec::new() };
        let servers =
            written.into_iter().map(|(config, file)| Server { config, is_imported: file != path });
        let servers = servers.collect();
        Ok(Self { servers, file })
    }

    /// Whether an agent mounts the tool and no rule denies it outright.
    pub fn is_in_use(&self, tool: &str) -> bool {
        self.file.swarm().is_none_or(|swarm| {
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
            for mount in self.file.swarm()?.agents.iter().flat_map(|agent| &agent.tools) {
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

/// What the forms to add and to edit a server send.
#[derive(Deserialize)]
pub struct Entry {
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
    /// Set if it is to be saved although no run could start then.
    anyway: Option<String>,
}

impl Entry {
    /// `old` is the server that is edited, which has the values that the form showed masked.
    fn config(&self, old: Option<&McpServerConfig>) -> Result<McpServerConfig, Problem> {
        let name = old.map_or(self.name.trim(), McpServerConfig::name);
        let is_stdio = self.transport == McpTransport::Stdio;
        let target = if is_stdio { &self.command } else { &self.url }.trim();
        let before = old.map(written).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let is_kept = old.is_some_and(|old| old.listing().target == target);
        if !is_kept && target.contains(MASK) {
            return Err(Problem::new(format_args!(
                "To change this line, type its secret again in place of {MASK}, or better ${{NAME}}."
            )));
        }
        let args = before["args"].as_array().into_iter().flatten().map(text);
        let mut config = match (is_stdio, is_kept) {
            (true, true) => McpServerConfig::stdio(name, text(&before["command"])).args(args),
            (true, false) => typed::command(name, target)?,
            (false, true) => McpServerConfig::http(name, text(&before["url"])),
            (false, false) => {
                McpServerConfig::http(name, typed::unquoted(target)).transport(self.transport)
            }
        };
        let (key, lines, sign, form) = match is_stdio {
            true => ("env", &self.env, '=', "NAME=value"),
            false => ("headers", &self.headers, ':', "Name: value"),
        };
        for (line, number) in lines.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            // A mistake names its line and not its text, which may be a secret.
            let mistake = |why: &str| Problem::new(format_args!("line {number} {why}"));
            let pair = typed::pair(line, sign);
            let (name, value) =
                pair.ok_or_else(|| mistake(&format!("is not of the form `{form}`")))?;
            let value = match before[key][name].as_str() {
                Some(kept) if value == MASK => kept,
                _ if value.contains(MASK) => return Err(mistake("needs its value typed again")),
                _ => value,
            };
            config = if is_stdio { config.env(name, value) } else { config.header(name, value) };
        }
        Ok(config)
    }

    fn check_runs_can_start(&self, file: &Servers, it: &McpServerConfig) -> Result<(), Problem> {
        let warning = file.blocking_warning(it).filter(|_| self.anyway.is_none());
        let refusal = |warning| format!("Nothing was saved, since {warning}");
        warning.map(refusal).map_or(Ok(()), |refusal| Err(Problem::new(refusal)))
    }
}

pub async fn add(State(console): Shared, Form(new): Form<Entry>) -> Result<Done, Problem> {
    let (servers, config) = (Servers::of(console.file.clone()), new.config(None)?);
    new.check_runs_can_start(&servers, &config)?;
    servers.file.add(&config)?;
    Ok(Done::new(format_args!("Added {}", config.name())))
}

pub async fn edit(State(console): Shared, Form(entry): Form<Entry>) -> Result<Done, Problem> {
    let servers = Servers::of(console.file.clone());
    servers.check_is_own(&entry.name)?;
    let old = servers.file.entries()?.into_iter().find(|it| it.name() == entry.name);
    let config = entry.config(old.as_ref())?;
    if old.is_some_and(|old| old.is_enabled()) {
        entry.check_runs_can_start(&servers, &config)?;
    }
    servers.file.update(&config)?;
    Ok(Done::new(format_args!("Saved {}", entry.name)))
}
