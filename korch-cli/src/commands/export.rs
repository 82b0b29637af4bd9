use crate::exit::{CommandResult, Exit, Failure};
use crate::output::JsonLines;
use crate::store::StoreChoice;
use crate::swarm;

/// Write a run as JSON Lines, for `korch replay` or a test
#[derive(clap::Args)]
pub struct Export {
    /// The run's id
    run: String,
}

impl Export {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let runs = swarm::runs_for(&runs, &runs.summary(&self.run).await?);
        runs.export(&self.run, JsonLines::default()).await.map_err(Failure::failed)?;
        Ok(Exit::Done)
    }
}
