use korch::file::SwarmFile;

use crate::exit::{Exit, Outcome};
use crate::output;

/// Print the swarm file's JSON Schema, for editors
#[derive(clap::Args)]
pub struct Schema;

impl Schema {
    pub fn execute(self) -> Outcome {
        output::json(&SwarmFile::json_schema())?;
        Ok(Exit::Done)
    }
}
