//! A workspace's settings, and its tools.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use korch_core::places::expand_home;
use korch_core::{Connector, Error, ToolError, ToolOutput, ToolProvider, Toolset};
use korch_sandbox::{Sandbox, real_path};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::change::{self, Change, Edit, Write};
use crate::root::Root;
use crate::shell::{self, Confinement};
use crate::text::Text;
use crate::{read, search};

const NAME: &str = "workspace";
const INSTRUCTIONS: &str = "AGENTS.md";
const MAX_INSTRUCTION_BYTES: usize = 64 << 10;

/// The tools `workspace__read_file`, `write_file`, `edit_file`, `list_files`, `grep` and `shell`, on
/// one folder. Give it to a swarm as a toolset. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Workspace {
    tools: Arc<[Connector]>,
    warnings: Arc<[String]>,
}

/// The settings of a [`Workspace`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkspaceBuilder {
    root: PathBuf,
    read: Vec<PathBuf>,
    network: bool,
    sandbox: bool,
    stores: Vec<PathBuf>,
    protected: Vec<PathBuf>,
}

impl Workspace {
    /// A workspace in this folder, whose commands have no network and read nothing else.
    ///
    /// # Errors
    /// As [`WorkspaceBuilder::open`].
    pub fn open(root: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder(root).open()
    }

    /// Begins to describe a workspace in this folder.
    pub fn builder(root: impl AsRef<Path>) -> WorkspaceBuilder {
        WorkspaceBuilder {
            root: expand_home(root),
            read: Vec::new(),
            network: false,
            sandbox: true,
            stores: Vec::new(),
            protected: Vec::new(),
        }
    }

    /// What a person should know of it, such as that its commands cannot be confined.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Toolset for Workspace {
    fn name(&self) -> &str {
        NAME
    }

    fn connectors(&self) -> Vec<Connector> {
        self.tools.to_vec()
    }
}

impl WorkspaceBuilder {
    /// Lets commands also read and run what is in these files and folders.
    pub fn read(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
        self.read.extend(paths.into_iter().map(expand_home).map(absolute));
        self
    }

    /// Gives commands the network, which makes the shell an open-world tool.
    pub fn network(self, network: bool) -> Self {
        Self { network, ..self }
    }

    /// With `false`, commands have all the rights of this process, and `allow` rules hold for them.
    pub fn sandbox(self, sandbox: bool) -> Self {
        Self { sandbox, ..self }
    }

    /// Names a store's file, so that a workspace which could reach it is refused as it opens. A
    /// swarm checks its own store in any case.
    pub fn apart_from(mut self, store: impl AsRef<Path>) -> Self {
        self.stores.push(real_path(store.as_ref()));
        self
    }

    /// Has the file tools refuse to change this file or folder, as they refuse `.git`. What a
    /// confined command does to such a file, though not within a folder, is undone when it ends.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.push(real_path(path.as_ref()));
        self
    }

    /// Opens the folder, and reads its `AGENTS.md`.
    ///
    /// # Errors
    /// `INVALID` if the folder cannot be opened, or if a store is within reach.
    pub fn open(self) -> Result<Workspace, Error> {
        self.open_on(Sandbox::check())
    }

    pub(crate) fn open_on(self, system: Result<(), &str>) -> Result<Workspace, Error> {
        let root = Arc::new(Root::new(&self.root, &self.protected).map_err(|why| {
            Error::invalid(format!("the workspace {} cannot be opened: {why}", self.root.display()))
        })?);
        let mut sandbox = Sandbox::default();
        sandbox.read.clone_from(&self.read);
        sandbox.write = vec![root.path().into()];
        sandbox.network = self.network;
        if let Some(store) = self.stores.iter().find(|store| sandbox.can_read(store)) {
            return Err(Error::invalid(format!(
                "the store {} is within the workspace's reach, so an agent could read other runs or \
                 approve its own calls; keep it outside the root and the folders in `read`",
                store.display()
            )));
        }
        let reach = sandbox.readable();
        let mut warnings = self.warnings(&root);
        let confinement = match system {
            _ if !self.sandbox => Confinement::Off,
            Ok(()) => Confinement::On(sandbox),
            Err(why) => {
                warnings.push(format!("every command in the workspace asks, since {why}"));
                Confinement::Unavailable(why.into())
            }
        };
        let read: Vec<_> = self.read.iter().map(|path| real_path(path)).collect();
        let is_confined = matches!(confinement, Confinement::On(_));
        let identity = format!("{:?}", (root.path(), read, self.network, is_confined));
        let mut provider = ToolProvider::new(NAME, identity);
        provider.is_built_in = true;
        provider.reach = reach;
        match instructions(&root) {
            Ok(text) => provider.instructions = text,
            Err(why) => warnings.push(format!("the workspace's instructions are skipped: {why}")),
        }
        let provider = Arc::new(provider);
        let tools = [
            reading("read_file", &root, read::read_file),
            changing::<Write>("write_file", &root).pin_preview(),
            changing::<Edit>("edit_file", &root),
            reading("list_files", &root, search::list_files),
            reading("grep", &root, search::grep),
            shell::tool(&root, confinement),
        ];
        let tools = tools.map(|tool| {
            let name = format!("{NAME}__{}", tool.name());
            tool.rename(name).provided_by(provider.clone())
        });
        Ok(Workspace { tools: tools.into(), warnings: warnings.into() })
    }

    fn warnings(&self, root: &Root) -> Vec<String> {
        let missing = self.read.iter().filter(|path| !path.exists()).map(|path| {
            format!("the workspace's `read` names {}, which does not exist", path.display())
        });
        let exposed = self.protected.iter().filter(|path| path.starts_with(root.path()));
        let exposed = exposed.map(|path| {
            format!(
                "{} is in the workspace, where a command can change it while it runs",
                path.display()
            )
        });
        missing.chain(exposed).collect()
    }
}

fn instructions(root: &Root) -> Result<String, String> {
    let path = root.resolve(INSTRUCTIONS).map_err(|error| error.message)?;
    let Some(bytes) = root.read(&path).map_err(|error| error.message)? else {
        return Ok(String::new());
    };
    if bytes.len() > MAX_INSTRUCTION_BYTES {
        return Err(format!("{INSTRUCTIONS} is over {} KiB", MAX_INSTRUCTION_BYTES >> 10));
    }
    let text = Text::decode(&bytes).ok_or(format!("{INSTRUCTIONS} is not text"))?;
    Ok(text.content.replace("\r\n", "\n"))
}

fn reading<A: DeserializeOwned + JsonSchema + Send + 'static>(
    name: &str,
    root: &Arc<Root>,
    work: fn(&Root, A) -> Result<ToolOutput, ToolError>,
) -> Connector {
    let root = root.clone();
    Connector::blocking(name, move |args| work(&root, args)).read_only()
}

fn changing<A: Change + DeserializeOwned + JsonSchema + Send + 'static>(
    name: &str,
    root: &Arc<Root>,
) -> Connector {
    let (changed, shown) = (root.clone(), root.clone());
    let tool = Connector::blocking(name, move |args: A| change::apply(&changed, &args));
    tool.destructive().preview(move |args: A| {
        let root = shown.clone();
        async move { tokio::task::spawn_blocking(move || change::diff(&root, &args)).await? }
    })
}
