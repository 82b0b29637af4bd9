use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use crate::exit::{CommandResult, Exit, Failure};
use crate::output;
use crate::store::StoreChoice;

const STARTER: &str = include_str!("starter.yaml");

/// Write a starter swarm file that runs with no key
#[derive(clap::Args)]
pub struct Init {
    /// The file to write, or a folder for it; a file that exists is never overwritten
    #[arg(default_value = "swarm.yaml")]
    file: PathBuf,
}

impl Init {
    pub fn execute(self, store: &StoreChoice) -> CommandResult {
        let path = if self.file.is_dir() { self.file.join("swarm.yaml") } else { self.file };
        let name = path.to_string_lossy();
        let written = File::create_new(&path).and_then(|mut it| it.write_all(STARTER.as_bytes()));
        written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Failure::refused(format!("{name} exists: name another file"))
            }
            _ => Failure::refused(format!("cannot write {name}: {error}")),
        })?;
        let run = store.command("run", &[&name]);
        output::note(format_args!(
            "Wrote {name}. To run it on its scripted model, with no key:\n  {run}\n\
             On a real model, with ANTHROPIC_API_KEY set:\n  {run} --model anthropic/claude-sonnet-5"
        ));
        Ok(Exit::Done)
    }
}
