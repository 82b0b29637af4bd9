use crate::exit::{CommandResult, Exit};
use crate::output;
use crate::store::StoreChoice;

/// Remove a run from the store
#[derive(clap::Args)]
pub struct Delete {
    /// The run's id
    run: String,
}

impl Delete {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        store.open().await?.delete(&self.run).await?;
        output::note(format_args!("run {}: deleted", self.run));
        Ok(Exit::Done)
    }
}
