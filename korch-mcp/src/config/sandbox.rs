//! What a confined server may reach.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::McpServerConfig;

/// What a stdio server may reach, beside the system's programs, its own program and a temporary
/// folder. Relative paths start from the file's folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct SandboxConfig {
    /// The files and folders that it can read and run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) read: Vec<PathBuf>,
    /// Those that it can also change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) write: Vec<PathBuf>,
    /// What it cannot read or change, although the lists above cover it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) deny_read: Vec<PathBuf>,
    /// What it cannot change, although `write` covers it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) deny_write: Vec<PathBuf>,
    /// Whether it has the network; false by default.
    pub(crate) network: bool,
}

macro_rules! path_setters {
    ($($(#[$doc:meta])* $list:ident)*) => {$(
        $(#[$doc])*
        pub fn $list(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
            self.$list.extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
            self
        }
    )*};
}

impl SandboxConfig {
    path_setters! {
        /// Lets it read and run what is in these files and folders.
        read
        /// Lets it read and change these.
        write
        /// Keeps these from it. A folder that leads to one cannot be listed or given new entries.
        deny_read
        /// Keeps it from changing these. A folder that leads to one cannot be given new entries.
        deny_write
    }

    /// Gives it the network.
    pub fn network(self, network: bool) -> Self {
        Self { network, ..self }
    }

    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.read, &mut self.write, &mut self.deny_read, &mut self.deny_write]
            .into_iter()
            .flatten()
    }
}

impl McpServerConfig {
    /// Cuts a SQLite store out of a sandbox that reads everything, as those of VS Code do.
    pub fn apart_from(mut self, store: impl AsRef<Path>) -> Self {
        let store = std::path::absolute(&store).unwrap_or_else(|_| store.as_ref().into());
        let store = store.canonicalize().unwrap_or(store);
        if let Some(sandbox) = self.sandbox.as_mut().filter(|it| it.read.contains(&"/".into())) {
            sandbox.deny_read.extend(["", "-wal", "-shm"].map(|end| {
                let mut name = store.clone().into_os_string();
                name.push(end);
                PathBuf::from(name)
            }));
        }
        self
    }

    /// Confines the server's process. Without the feature `sandbox`, or on a system that cannot
    /// confine, it is then not started.
    pub fn sandbox(mut self, sandbox: SandboxConfig) -> Self {
        self.sandbox = Some(sandbox);
        self
    }
}
