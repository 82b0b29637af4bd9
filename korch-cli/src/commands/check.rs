use std::path::PathBuf;

use crate::exit::{CommandResult, Exit};
use crate::{output, swarm};

/// Check a swarm file, its keys and its servers' tools, with no model call
#[derive(clap::Args)]
pub struct Check {
    /// The swarm file
    file: PathBuf,
    /// Check only what needs no server, key or variable
    #[arg(long)]
    offline: bool,
    /// Use this in place of the file's `model`: a key of `models`, or provider/name
    #[arg(long)]
    model: Option<String>,
}

impl Check {
    pub async fn execute(self) -> CommandResult {
        let file = swarm::load(&self.file, self.model.as_deref())?;
        file.check_skills()?.iter().for_each(output::warn);
        let (agents, edges) = (file.agents.len(), file.edges.len());
        let verdict = format!("{}: ok; agents: {agents}, edges: {edges}", self.file.display());
        if self.offline {
            output::line(format_args!("{verdict}; keys and tools were not checked"))?;
            return Ok(Exit::Done);
        }
        swarm::with_swarm(&file, None, async |swarm, connected| {
            connected.warnings().iter().for_each(output::warn);
            swarm.unmatched().iter().for_each(output::warn);
            swarm::announce(connected);
            let (servers, tools) = (connected.connections().len(), swarm.mounted_tools().len());
            let verdict = match connected.remote_agents().len() {
                0 => format!("{verdict}, servers: {servers}"),
                remote => format!("{verdict}, servers: {servers}, remote agents: {remote}"),
            };
            output::line(format_args!("{verdict}, mounted tools: {tools}"))?;
            Ok(Exit::Done)
        })
        .await
    }
}
