use clap::CommandFactory;
use clap_complete::Shell;

use crate::exit::{CommandResult, Exit};
use crate::{Cli, output};

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> CommandResult {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "korch", &mut script);
        output::product(str::from_utf8(&script)?)?;
        Ok(Exit::Done)
    }
}
