use korch::{Hints, Secrets, Toolset};
use serde_json::json;

use super::Servers;
use crate::exit::{CommandResult, Exit};
use crate::output;

/// Connect to a server as a run does, and show its tools
#[derive(clap::Args)]
pub struct Test {
    /// The server's name
    name: String,
    /// Print the tools as JSON, with their schemas and the server's instructions
    #[arg(long)]
    json: bool,
}

impl Test {
    pub async fn execute(self, servers: &Servers) -> CommandResult {
        servers
            .with_server(&self.name, async |server, config| {
                let tools = server.connectors();
                if self.json {
                    let specs: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
                    let provider = tools.first().and_then(|tool| tool.provider());
                    let instructions =
                        provider.map(|it| &it.instructions).filter(|it| !it.is_empty());
                    let mut report =
                        json!({"name": self.name, "instructions": instructions, "tools": specs});
                    config.secrets().into_iter().collect::<Secrets>().mask_value(&mut report);
                    return output::json(&report).map(|()| Exit::Done);
                }
                output::line(format_args!("{}: ok; tools: {}", self.name, tools.len()))?;
                let names: Vec<_> =
                    tools.iter().map(|tool| output::brief(tool.name(), 200)).collect();
                let width =
                    names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(40);
                for (name, tool) in names.iter().zip(&tools) {
                    let (spec, effect) = (tool.spec(), effect(&tool.spec().hints));
                    let purpose = output::brief(&output::masked(&spec.description), 70);
                    output::line(format!("  {name:width$}  {effect:11}  {purpose}").trim_end())?;
                }
                Ok(Exit::Done)
            })
            .await
    }
}

fn effect(hints: &Hints) -> &'static str {
    match hints {
        _ if hints.is_read_only() => "read-only",
        _ if hints.destructive.is_none() => "may destroy",
        _ if hints.is_destructive() => "destructive",
        _ => "writes",
    }
}
