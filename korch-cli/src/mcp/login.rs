use std::future::ready;
use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::Duration;

use korch::mcp::{McpClient, McpErrorKind};

use super::Servers;
use crate::exit::{CommandResult, Exit, Failure};
use crate::{interrupt, output};

const PATIENCE: Duration = Duration::from_secs(600);

/// Log in to a server with OAuth, and keep the tokens for runs
#[derive(clap::Args)]
pub struct Login {
    /// The server's name
    name: String,
    /// Only print the address, and do not open it
    #[arg(long)]
    no_browser: bool,
}

impl Login {
    pub async fn execute(self, servers: &Servers) -> CommandResult {
        let config = servers.resolve_even_disabled(&self.name)?;
        let client = McpClient::new().on_login(move |address| {
            output::note(format_args!("Log in with a browser on this machine:\n\n{address}\n"));
            if !self.no_browser {
                open_in_browser(&address);
            }
            ready(())
        });
        let login =
            interrupt::unless_stopped(tokio::time::timeout(PATIENCE, client.login(&config)));
        let late = |_| Failure::failed("nobody logged in within 10 minutes");
        login.await?.map_err(late)?.map_err(|error| match error.kind {
            McpErrorKind::Config => Failure::refused(error),
            _ => Failure::failed(error),
        })?;
        output::line(format_args!("logged in to `{}`", config.name()))?;
        Ok(Exit::Done)
    }
}

pub fn logout(servers: &Servers, name: &str) -> CommandResult {
    let had_tokens = McpClient::new().logout(&servers.resolve_even_disabled(name)?)?;
    let done = if had_tokens { "logged out of" } else { "there was no login to" };
    output::line(format_args!("{done} `{name}`"))?;
    Ok(Exit::Done)
}

/// The address has been printed, so a failure here costs nothing.
fn open_in_browser(address: &str) {
    let usual: &[&str] = match std::env::consts::OS {
        _ if !std::io::stderr().is_terminal() => &[],
        "macos" => &["open"],
        "windows" => &["rundll32", "url.dll,FileProtocolHandler"],
        _ => &["xdg-open"],
    };
    let chosen = std::env::var("BROWSER").ok().and_then(|line| shlex::split(&line));
    let words = chosen.unwrap_or_else(|| usual.iter().map(ToString::to_string).collect());
    if let [program, args @ ..] = words.as_slice() {
        let mut browser = Command::new(program);
        browser.args(args).arg(address).stdin(Stdio::null()).stdout(Stdio::null());
        _ = browser.stderr(Stdio::null()).spawn();
    }
}
