use korch::file::SwarmFile;

use crate::exit::{CommandResult, Exit};
use crate::output;

/// Print the swarm file's JSON Schema, for editors
#[derive(clap::Args)]
pub struct Schema;

impl Schema {
    pub fn execute(self) -> CommandResult {
        output::json(&SwarmFile::json_schema())?;
        Ok(Exit::Done)
    }
}
