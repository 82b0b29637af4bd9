//! What tells one server from another, so that an approval for one is not used on the other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use korch_core::{Secret, Secrets};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::McpServerConfig;

impl McpServerConfig {
    /// A digest of where the server is and how it is set up, without its credentials.
    pub(crate) fn identity(&self) -> String {
        let credentials: Secrets =
            self.own_secrets().into_iter().filter(is_credential_alone).collect();
        let headers = self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value));
        let mut parts = json!({
            "in_process": self.in_process.as_ref().map(|_| &self.name),
            "command": self.command,
            "args": self.args,
            "env": self.env,
            "folders": self.command.as_ref().map(|_| self.real_folders()),
            "url": self.url,
            "headers": headers.collect::<BTreeMap<_, _>>(),
            "client_id": self.oauth.as_ref().and_then(|oauth| oauth.client_id.as_ref()),
        });
        if let Some(sandbox) = &self.sandbox {
            parts["sandbox"] = serde_json::to_value(sandbox).unwrap_or_default();
        }
        credentials.mask_value(&mut parts);
        Sha256::digest(parts.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The same by whichever path the file was named.
    fn real_folders(&self) -> Option<[String; 2]> {
        let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder).display().to_string();
        self.folders().ok().map(|(base, cwd)| [real(base), real(cwd)])
    }
}

/// An address or a connection string may be secret as a whole, but it also says where calls go.
fn is_credential_alone(secret: &Secret) -> bool {
    let value = secret.expose();
    let is_connection_string = value.trim_end_matches('=').contains('=');
    !value.contains("://") && !is_connection_string
}
