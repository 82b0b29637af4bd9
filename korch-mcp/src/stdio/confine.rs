//! Starts a server in its sandbox, or refuses to start it.

use std::io;
use std::path::Path;

use tokio::process::{Child, Command};

use crate::config::SandboxConfig;
use crate::{McpError, McpServerConfig};

#[cfg(feature = "sandbox")]
pub(super) use korch_sandbox::{Reaper, Sandbox};

#[cfg(not(feature = "sandbox"))]
pub(super) enum Sandbox {}
#[cfg(not(feature = "sandbox"))]
pub(super) enum Reaper {}

#[cfg(not(feature = "sandbox"))]
impl Reaper {
    pub(super) async fn end(self) {
        match self {}
    }
}

pub(super) fn sandbox_of(
    config: &McpServerConfig,
    command: &Command,
) -> Result<Option<Sandbox>, McpError> {
    let Some(settings) = &config.sandbox else { return Ok(None) };
    let (base, _) = config.folders().map_err(McpError::config)?;
    let made = prepare(settings, &base, command.as_std().get_program().as_ref());
    made.map(Some)
        .map_err(|why| McpError::config(format_args!("it is to run in a sandbox, but {why}")))
}

/// The real paths that a confined server can read.
#[cfg_attr(not(feature = "sandbox"), expect(unused_variables))]
pub(crate) fn reach(config: &McpServerConfig) -> Vec<std::path::PathBuf> {
    #[cfg(feature = "sandbox")]
    if let (Some(settings), Ok((base, _))) = (&config.sandbox, config.folders())
        && let Ok(sandbox) = prepare(settings, &base, Path::new(""))
    {
        return sandbox.readable();
    }
    Vec::new()
}

#[cfg(feature = "sandbox")]
fn prepare(settings: &SandboxConfig, base: &Path, program: &Path) -> Result<Sandbox, String> {
    Sandbox::check()?;
    let placed = |paths: &[std::path::PathBuf]| {
        Vec::from_iter(paths.iter().map(|path| base.join(korch_core::places::expand_home(path))))
    };
    let mut sandbox = Sandbox::default();
    sandbox.read = [placed(&settings.read), vec![program.into()]].concat();
    sandbox.write = placed(&settings.write);
    sandbox.deny_read = placed(&settings.deny_read);
    sandbox.deny_write = placed(&settings.deny_write);
    sandbox.network = settings.network;
    match sandbox.write.iter().find(|path| !path.exists()) {
        Some(path) => Err(format!("{}, where it may write, does not exist", path.display())),
        None => Ok(sandbox),
    }
}

#[cfg(not(feature = "sandbox"))]
fn prepare(_: &SandboxConfig, _: &Path, _: &Path) -> Result<Sandbox, String> {
    Err("that needs the cargo feature `sandbox`".into())
}

#[cfg_attr(not(feature = "sandbox"), expect(unused_variables))]
pub(super) fn spawn(sandbox: &Sandbox, command: &Command) -> io::Result<(Child, Reaper)> {
    #[cfg(feature = "sandbox")]
    return sandbox.spawn(command.as_std());
    #[cfg(not(feature = "sandbox"))]
    match *sandbox {}
}
