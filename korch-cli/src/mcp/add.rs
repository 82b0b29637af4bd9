use std::path::{Path, PathBuf};

use korch::mcp::{McpServerConfig, McpTransport};

use super::{Servers, typed};
use crate::exit::{CommandResult, Exit, Failure};
use crate::output;

/// Add a server to the file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  korch mcp add fs -- npx -y @modelcontextprotocol/server-filesystem .
  korch mcp add tracker -H 'Authorization: Bearer ${TOKEN}' https://tracker.example/mcp")]
pub struct Add {
    /// The server's name
    name: String,
    /// An address, or a command. Put `--` before a command that has options
    #[arg(required = true, value_name = "URL_OR_COMMAND")]
    target: Vec<String>,
    /// A variable for the command. NAME alone passes on the one of that name at each run
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// The command's working folder; by default the file's folder
    #[arg(long, value_name = "FOLDER")]
    cwd: Option<PathBuf>,
    /// A header for the address
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The transport of the address, which is otherwise found out
    #[arg(long, value_parser = ["http", "sse"])]
    transport: Option<String>,
    /// Take only these tools
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    tools: Option<Vec<String>>,
    /// What goes before each tool's name; by default the server's name and two underscores
    #[arg(long)]
    prefix: Option<String>,
    /// Refuse a run when the server is not there
    #[arg(long)]
    required: bool,
}

impl Add {
    pub fn execute(self, servers: &Servers) -> CommandResult {
        let (server, path) = (self.config()?, servers.file.path().display());
        servers.file.add(&server)?;
        if server.secrets().iter().any(|secret| !secret.expose().contains("${")) {
            output::warn(format_args!(
                "{path} now holds a secret; '${{NAME}}' in its place reads a variable"
            ));
        }
        let problem = || {
            let all = servers.file.checked_entries(&crate::swarm::variables()).ok()?;
            let problem = all.iter().find(|it| it.name() == server.name())?.listing().problem?;
            Some(format!("`{}` cannot be used yet: {problem}", server.name()))
        };
        servers.blocking_warning(&server).or_else(problem).iter().for_each(output::warn);
        output::line(format_args!("{path}: added `{}`", server.name()))?;
        Ok(Exit::Done)
    }

    fn config(self) -> Result<McpServerConfig, Failure> {
        let for_the_web = !self.header.is_empty() || self.transport.is_some();
        let is_url = |word: &str| {
            word.starts_with("http://")
                || word.starts_with("https://")
                || (for_the_web && word.starts_with("${"))
        };
        let mut server = match self.target.as_slice() {
            [url] if for_the_web || is_url(typed::unquoted(url)) => {
                McpServerConfig::http(&self.name, typed::unquoted(url))
            }
            [url, ..] if is_url(url) => {
                return Err(Failure::refused("an address takes no arguments"));
            }
            [line] if line.contains(' ') && !Path::new(line).exists() => {
                typed::command(&self.name, line)?
            }
            [command, args @ ..] => McpServerConfig::stdio(&self.name, command).args(args),
            [] => return Err(Failure::refused("give an address or a command")),
        };
        for setting in &self.env {
            server = match typed::pair(setting, '=') {
                Some((name, value)) => server.env(name, value),
                None if setting.contains('=') => {
                    return Err(Failure::refused("a variable is written NAME=value"));
                }
                None => server.env(setting, format!("${{{setting}}}")),
            };
        }
        for header in &self.header {
            // The header is not quoted in the error, since it may be a secret.
            let mistake = || Failure::refused("a header is written 'Name: value'");
            let (name, value) = typed::pair(header, ':').ok_or_else(mistake)?;
            server = server.header(name, value);
        }
        let pin = |kind: String| if kind == "sse" { McpTransport::Sse } else { McpTransport::Http };
        let server = self.transport.map(pin).into_iter().fold(server, McpServerConfig::transport);
        let server = self.cwd.into_iter().fold(server, McpServerConfig::cwd);
        let server = self.tools.into_iter().fold(server, McpServerConfig::tools);
        let server = self.prefix.into_iter().fold(server, McpServerConfig::prefix);
        Ok(if self.required { server.required(true) } else { server })
    }
}
