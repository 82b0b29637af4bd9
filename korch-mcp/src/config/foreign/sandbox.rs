//! An entry's sandbox, in korch's terms or in VS Code's. It is never read as wider than it is.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::config::{SandboxConfig, as_text};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rules {
    filesystem: Filesystem,
    network: Network,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Filesystem {
    allow_write: Vec<String>,
    deny_read: Vec<String>,
    deny_write: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Network {
    allowed_domains: Vec<String>,
    denied_domains: Vec<String>,
}

/// `shared` is the `sandbox` beside the file's servers, of which only the denials count.
pub(super) fn read(entry: &Value, shared: &Value) -> Result<Option<SandboxConfig>, String> {
    let (own, switch) = (&entry["sandbox"], &entry["sandboxEnabled"]);
    let is_on = !switch.is_null() && as_text(switch.clone()) != "false";
    let in_our_terms = SandboxConfig::deserialize(own).ok();
    // Only `{}` is in both terms, and the switch tells which is meant.
    let is_empty = own.as_object().is_some_and(|fields| fields.is_empty());
    if in_our_terms.is_some() && (switch.is_null() || !is_empty) {
        return Ok(in_our_terms);
    }
    if !is_on && (own.is_null() || *own == false) {
        return Ok(None);
    }
    let rules = |rules| {
        let read = Option::<Rules>::deserialize(rules).map(Option::unwrap_or_default);
        read.map_err(|_| "its `sandbox` has rules that korch cannot read".to_owned())
    };
    let own = rules(own)?;
    if !is_on {
        return Ok(None);
    }
    let shared = rules(shared)?;
    let Network { allowed_domains: allowed, denied_domains: denied } = &own.network;
    let is_open = allowed.iter().any(|domain| domain == "*")
        && denied.is_empty()
        && shared.network.denied_domains.is_empty();
    if !allowed.is_empty() && !is_open {
        return Err("its sandbox allows only some domains, and korch gives all of the network or \
                    none; name the server under `mcp_servers`, with a `sandbox` of korch's own"
            .into());
    }
    let (own, shared) = (own.filesystem, shared.filesystem);
    Ok(Some(SandboxConfig {
        read: vec!["/".into()],
        write: paths(own.allow_write)?,
        deny_read: paths([own.deny_read, shared.deny_read].concat())?,
        deny_write: paths([own.deny_write, shared.deny_write].concat())?,
        network: is_open,
    }))
}

fn paths(written: Vec<String>) -> Result<Vec<PathBuf>, String> {
    let path = |text: &String| match text.strip_suffix("/**").unwrap_or(text) {
        path if path.contains(['*', '?', '[']) => {
            Err("its sandbox has a glob, and korch takes only paths there".into())
        }
        path => Ok(path.into()),
    };
    written.iter().map(path).collect()
}
