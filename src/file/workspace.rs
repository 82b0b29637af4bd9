//! A file's `workspace`.

use std::fmt;
use std::path::{Path, PathBuf};

use korch_core::places::expand_home;
use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{FileError, SwarmFile};
use crate::Workspace;

/// A folder that agents work in, with the tools `workspace__*`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct WorkspaceEntry {
    /// The folder.
    pub root: PathBuf,
    /// The other files and folders that commands can read and run.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "super::or_empty")]
    pub read: Vec<PathBuf>,
    /// Whether commands have the network; false by default.
    #[serde(default)]
    pub network: bool,
    /// Whether commands are confined; true by default.
    #[serde(default = "yes")]
    pub sandbox: bool,
}

fn yes() -> bool {
    true
}

impl WorkspaceEntry {
    /// The entry that a folder alone stands for.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), read: Vec::new(), network: false, sandbox: true }
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only gives the schema")]
pub(super) enum Forms {
    Folder(PathBuf),
    Settings(WorkspaceEntry),
}

/// By hand, since an untagged enum would not say which key is wrong.
pub(super) fn either_form<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<WorkspaceEntry>, D::Error> {
    struct Either;
    impl<'de> Visitor<'de> for Either {
        type Value = Option<WorkspaceEntry>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a folder, or a map with `root`")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_str<E>(self, root: &str) -> Result<Self::Value, E> {
            Ok(Some(WorkspaceEntry::new(root)))
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            WorkspaceEntry::deserialize(de::value::MapAccessDeserializer::new(map)).map(Some)
        }
    }
    from.deserialize_any(Either)
}

impl SwarmFile {
    /// Names the store's file, so that [`connect`](Self::connect) refuses a workspace which could
    /// reach it before any server starts, and cuts it out of a sandbox that reads everything.
    pub fn apart_from(mut self, store: impl Into<PathBuf>) -> Self {
        self.stores.push(store.into());
        self
    }

    pub(super) fn open_workspace(&self) -> Result<Option<Workspace>, FileError> {
        let Some(entry) = &self.workspace else { return Ok(None) };
        let mistake = |why: &str| self.source.mistake(&["workspace"], why);
        if entry.read.iter().chain([&entry.root]).any(|path| path.as_os_str().is_empty()) {
            return Err(mistake("a path is empty; write `.` for this file's folder"));
        }
        let placed =
            |path: &PathBuf| Path::new(".").join(self.source.folder()).join(expand_home(path));
        let settings = Workspace::builder(placed(&entry.root))
            .read(entry.read.iter().map(placed))
            .network(entry.network)
            .sandbox(entry.sandbox);
        let settings = self.stores.iter().fold(settings, |it, store| it.apart_from(store));
        let own = self.mcp_config.iter().map(placed).chain(self.path().map(Into::into));
        let settings = own.fold(settings, |it, file| it.protect(file));
        settings.open().map(Some).map_err(|error| mistake(&error.message))
    }
}
