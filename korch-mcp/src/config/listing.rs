use std::collections::{BTreeMap, HashSet};

use korch_core::{MASK, Secret, Secrets};
use serde::Serialize;

use super::{McpServerConfig, McpTransport};

/// A server as a list shows it, with no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ServerListing {
    /// Its name.
    pub name: String,
    /// How it is reached. An address that pins nothing shows as HTTP.
    pub transport: McpTransport,
    /// Its command line or address, with secrets masked.
    pub target: String,
    /// Its variables, with every value masked.
    pub env: BTreeMap<String, &'static str>,
    /// Its headers, with every value masked.
    pub headers: BTreeMap<String, &'static str>,
    /// Whether it is used.
    pub enabled: bool,
    /// Whether a run is refused without it.
    pub required: bool,
    /// Why it cannot be used, as far as that is known.
    pub problem: Option<String>,
}

impl McpServerConfig {
    /// The server as a list shows it. This works before its variables are expanded.
    pub fn listing(&self) -> ServerListing {
        let own = self.own_secrets();
        let whole: HashSet<_> = own.iter().map(Secret::expose).collect();
        let secrets: Secrets = own.iter().cloned().collect();
        let words = self.url.iter().chain(&self.command).chain(&self.args).map(|word| {
            // A short secret is not found in a text, but here it may be a word of its own.
            let is_secret = whole.contains(word.as_str());
            let word = if is_secret { MASK.into() } else { secrets.mask(word) };
            let is_plain = !word.is_empty() && !word.contains(char::is_whitespace);
            if is_plain { word.into_owned() } else { format!("{word:?}") }
        });
        let masked = |values: &BTreeMap<String, String>| {
            values.keys().map(|name| (name.clone(), MASK)).collect()
        };
        let usual = if self.url.is_some() { McpTransport::Http } else { McpTransport::Stdio };
        ServerListing {
            name: self.name.clone(),
            transport: self.transport.unwrap_or(usual),
            target: words.collect::<Vec<_>>().join(" "),
            env: masked(&self.env),
            headers: masked(&self.headers),
            enabled: self.is_enabled(),
            required: self.is_required(),
            problem: self.problem.as_deref().map(|problem| secrets.mask(problem).into()),
        }
    }
}
