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
            let word = if is_secret { MASK.into() } else { without_keys(&secrets.mask(word)) };
            if self.url.is_some() { word } else { quoted(word) }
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
            problem: self.problem.as_deref().map(|problem| without_keys(&secrets.mask(problem))),
        }
    }
}

/// As [`McpServerConfig::from_command_line`] reads it back.
fn quoted(word: String) -> String {
    let escapes = |it: char| it == '\\' && !cfg!(windows);
    let is_special = |it: char| it.is_whitespace() || it == '"' || it == '\'' || escapes(it);
    if !word.is_empty() && !word.contains(is_special) {
        return word;
    }
    let inner = if cfg!(windows) { word } else { word.replace('\\', r"\\") };
    format!("\"{}\"", inner.replace('"', "\\\""))
}

/// Masks what may be a key although nothing names it so: the user of an address, and a long run of
/// letters and digits, as in `https://host/s/KEY/mcp`. A wrong guess only hides a word from a person.
pub(crate) fn without_keys(text: &str) -> String {
    let user = text.split_once("://").and_then(|(scheme, rest)| {
        let (user, _) = rest.split('/').next()?.rsplit_once('@')?;
        let is_hidden = user.contains(MASK) || user.contains("${");
        (!is_hidden).then(|| format!("{scheme}://{MASK}{}", &rest[user.len()..]))
    });
    let is_border = |it: char| !it.is_ascii_alphanumeric() && it != '-' && it != '_';
    let pieces = user.as_deref().unwrap_or(text).split_inclusive(is_border).flat_map(|piece| {
        let (word, border) = piece.split_at(piece.trim_end_matches(is_border).len());
        // Names such as `mcp-server-2025-11-25` seldom pass from a letter to a digit.
        let changes = word.as_bytes().windows(2).filter(|pair| {
            pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic)
        });
        [if word.len() >= 16 && changes.count() >= 4 { MASK } else { word }, border]
    });
    pieces.collect()
}
