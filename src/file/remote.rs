//! `remote_agents`: other A2A agents, each as a tool.

use std::collections::BTreeMap;
use std::fmt;

use korch_core::HumanDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FileError, SwarmFile, is_default, or_empty};
use crate::{Connector, Secret};

/// Another A2A 1.0 agent, as a tool. `url`, `endpoint` and `headers` may hold `${VAR}`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RemoteAgentEntry {
    /// The agent's address, or that of its card if it ends in `.json`.
    pub url: String,
    /// Where messages go, in place of the address on the card. Needed if that is on another origin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// Sent with each request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "or_empty")]
    pub headers: BTreeMap<String, String>,
    /// What models are told of it, in place of what its card says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// How long a task may take, without its waits for people; by default 30 minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_timeout: Option<HumanDuration>,
    /// Whether a run is refused when its card cannot be used. Otherwise it is skipped with a warning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
}

impl fmt::Debug for RemoteAgentEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteAgentEntry").finish_non_exhaustive()
    }
}

/// A file's remote agents, as far as their cards could be read.
#[derive(Clone, Default)]
pub(super) struct RemoteAgents {
    pub tools: Vec<Connector>,
    /// The names of the others, each with its warning.
    pub down: BTreeMap<String, String>,
}

impl RemoteAgents {
    /// Whether a mount or a rule could be meant for one that is down.
    pub fn could_match(&self, pattern: &str) -> bool {
        self.down.keys().any(|name| match pattern.split_once(['*', '?', '[', '{']) {
            Some((literal, _)) => name.starts_with(literal),
            None => name == pattern,
        })
    }
}

impl SwarmFile {
    pub(super) fn remote_secrets(&self) -> Vec<Secret> {
        let (variables, mut secrets) = (self.known_variables(), Vec::new());
        for entry in self.remote_agents.values() {
            let addresses = entry.endpoint.iter().chain([&entry.url]).map(|url| ("", url));
            for (name, text) in
                addresses.chain(entry.headers.iter().map(|(name, it)| (&**name, it)))
            {
                let value = variables.expand_noting(text, &mut secrets).unwrap_or_default();
                secrets.extend(Secret::in_setting(name, &value));
            }
        }
        secrets
    }
}

#[cfg(feature = "a2a")]
impl SwarmFile {
    /// Checks all that holds no variable.
    pub(super) fn check_remote_agents(&self) -> Result<(), FileError> {
        self.remote_agents.iter().try_for_each(|(name, entry)| {
            // A value that is right as an address and as a header.
            let known = |text: &str, _: &mut _| {
                Ok(if text.contains("${") { "http://variable.invalid" } else { text }.into())
            };
            self.remote_agent(name, entry, known).map(drop)
        })
    }

    fn remote_agent(
        &self,
        name: &str,
        entry: &RemoteAgentEntry,
        expand: impl Fn(&str, &mut Vec<Secret>) -> Result<String, korch_mcp::VariableError>,
    ) -> Result<korch_a2a::RemoteAgent, FileError> {
        let mistake = |key: &str, why: &str| {
            let why = format_args!("remote agent `{name}`: {why}");
            self.source.mistake(&["remote_agents", name, key], why)
        };
        if entry.call_timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            return Err(mistake("call_timeout", "`call_timeout` must be above zero"));
        }
        let mut secrets = Vec::new();
        let mut value = |key: &str, text: &str| {
            expand(text, &mut secrets).map_err(|why| mistake(key, &why.to_string()))
        };
        let mut agent = korch_a2a::RemoteAgent::new(name, value("url", &entry.url)?);
        if let Some(endpoint) = &entry.endpoint {
            agent = agent.endpoint(value("endpoint", endpoint)?);
        }
        for (header, text) in &entry.headers {
            agent = agent.header(header, value("headers", text)?);
        }
        let agent = secrets.into_iter().fold(agent, korch_a2a::RemoteAgent::secret);
        agent.check().map_err(|why| self.source.mistake(&["remote_agents", name], why.message))?;
        Ok(agent)
    }

    /// Reads the cards of the agents that `known` has no tool for, side by side.
    pub(super) async fn reach_remote_agents(
        &self,
        known: &mut RemoteAgents,
    ) -> Result<(), FileError> {
        let (variables, mut reads) = (self.known_variables(), Vec::new());
        for (name, entry) in &self.remote_agents {
            if known.tools.iter().all(|tool| tool.name() != name) {
                let expand = |text: &str, secrets: &mut _| variables.expand_noting(text, secrets);
                let agent = self.remote_agent(name, entry, expand)?;
                reads.push(async move { (name, entry, agent.connect().await) });
            }
        }
        for (name, entry, tool) in futures::future::join_all(reads).await {
            match tool {
                Ok(tool) => {
                    let tool = entry.description.iter().fold(tool, Connector::description);
                    let timeout = entry.call_timeout.iter().map(|timeout| timeout.0);
                    known.tools.push(timeout.fold(tool, Connector::timeout));
                    known.down.remove(name);
                }
                Err(why) if entry.required => {
                    return Err(self.source.mistake(&["remote_agents", name], why.message));
                }
                Err(why) => {
                    known.down.insert(name.clone(), format!("going on without {}", why.message));
                }
            }
        }
        Ok(())
    }
}

#[cfg(not(feature = "a2a"))]
impl SwarmFile {
    pub(super) fn check_remote_agents(&self) -> Result<(), FileError> {
        if self.remote_agents.is_empty() {
            return Ok(());
        }
        Err(self.source.mistake(&["remote_agents"], "`remote_agents` needs korch's feature `a2a`"))
    }

    pub(super) async fn reach_remote_agents(&self, _: &mut RemoteAgents) -> Result<(), FileError> {
        self.check_remote_agents()
    }
}
