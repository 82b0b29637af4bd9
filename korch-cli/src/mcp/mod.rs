//! `korch mcp`: the servers of one file.

mod add;
mod call;
mod list;
mod login;
mod servers;
mod test;
pub mod typed;

use std::path::PathBuf;

use korch::mcp::{McpConfigFile, McpError};

pub use self::servers::Servers;
use crate::exit::{CommandResult, Exit};
use crate::output;

/// List, try, add and remove MCP servers
#[derive(clap::Args)]
pub struct Mcp {
    /// A swarm file, or the MCP config of Claude, Cursor, VS Code, Codex, Gemini CLI, Windsurf or Zed
    #[arg(long, short, global = true, default_value = "swarm.yaml")]
    file: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    List(list::List),
    Test(test::Test),
    Call(call::Call),
    Add(add::Add),
    /// Remove a server from the file
    Remove(Named),
    /// Use a server again
    Enable(Named),
    /// Keep a server in the file, but do not use it
    Disable(Named),
    Login(login::Login),
    /// Delete the OAuth tokens of a server
    Logout(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The server's name
    name: String,
}

impl Mcp {
    pub async fn execute(self) -> CommandResult {
        let servers = Servers::of(self.file);
        match self.action {
            Action::List(list) => list.execute(&servers),
            Action::Test(test) => test.execute(&servers).await,
            Action::Call(call) => call.execute(&servers).await,
            Action::Add(add) => add.execute(&servers),
            Action::Remove(it) => {
                let warning = servers.removal_warning(&it.name);
                it.edit(&servers, "removed", warning, |file, name| file.remove(name))
            }
            Action::Enable(it) => {
                let warning = servers.enabling_warning(&it.name);
                it.edit(&servers, "enabled", warning, |file, name| file.set_enabled(name, true))
            }
            Action::Disable(it) => {
                let warning = servers.disabling_warning(&it.name);
                it.edit(&servers, "disabled", warning, |file, name| file.set_enabled(name, false))
            }
            Action::Login(login) => login.execute(&servers).await,
            Action::Logout(it) => login::logout(&servers, &it.name),
        }
    }
}

impl Named {
    fn edit(
        &self,
        servers: &Servers,
        done: &str,
        warning: Option<String>,
        change: impl FnOnce(&McpConfigFile, &str) -> Result<(), McpError>,
    ) -> CommandResult {
        servers.check_is_own(&self.name)?;
        warning.iter().for_each(output::warn);
        change(&servers.file, &self.name)?;
        output::line(format_args!("{}: {done} `{}`", servers.file.path().display(), self.name))?;
        Ok(Exit::Done)
    }
}
