//! One module a command.

mod check;
mod run;

use crate::exit::Outcome;
use crate::store::StoreChoice;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Check(check::Check),
}

impl Command {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        match self {
            Self::Run(command) => command.execute(store).await,
            Self::Check(command) => command.execute().await,
        }
    }
}
