use std::borrow::Cow;

use korch::mcp::{McpTransport, ServerListing};
use serde::Serialize;

use super::Servers;
use crate::exit::{CommandResult, Exit};
use crate::output;

/// List the servers, with every variable and header masked, and why a run could not use one.
/// None is started
#[derive(clap::Args)]
pub struct List {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    server: ServerListing,
    file: Cow<'a, str>,
}

impl List {
    pub fn execute(self, servers: &Servers) -> CommandResult {
        let (written, own) = (servers.written()?, servers.file.path().to_string_lossy());
        let rows = written
            .iter()
            .map(|(it, file)| Row { server: it.listing(), file: file.to_string_lossy() });
        let rows: Vec<_> = rows.collect();
        if self.json {
            return output::json(&rows).map(|()| Exit::Done);
        } else if rows.is_empty() {
            output::note(format_args!("{own} has no MCP servers; add one with `korch mcp add`"));
        }
        let width =
            rows.iter().map(|row| row.server.name.chars().count()).max().unwrap_or(0).min(40);
        for Row { server, file } in rows {
            let transport = match server.transport {
                McpTransport::Stdio => "stdio",
                McpTransport::Sse => "sse",
                _ => "http",
            };
            let marks = [
                (!server.enabled, "  (disabled)"),
                (server.required, "  (required)"),
                (server.enabled && server.problem.is_some(), "  (cannot be used)"),
            ];
            let marks: String = marks.iter().filter(|(on, _)| *on).map(|(_, mark)| *mark).collect();
            let name = output::brief(&server.name, 200);
            output::line(format_args!("{name:width$}  {transport:5}  {}{marks}", server.target))?;
            let env = server.env.iter().map(|(name, mask)| format!("{name}={mask}"));
            let headers = server.headers.iter().map(|(name, mask)| format!("{name}: {mask}"));
            let origin = (file != own).then(|| format!("from {file}"));
            for detail in server.problem.iter().cloned().chain(env).chain(headers).chain(origin) {
                output::line(output::indented(&detail))?;
            }
        }
        Ok(Exit::Done)
    }
}
