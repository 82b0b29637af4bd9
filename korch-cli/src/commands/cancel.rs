use crate::exit::{Exit, Outcome};
use crate::output;
use crate::store::StoreChoice;

/// End a run for good, whether it is live or not
#[derive(clap::Args)]
pub struct Cancel {
    /// The run's id
    run: String,
}

impl Cancel {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        store.open().await?.cancel(&self.run).await?;
        output::note(format_args!("run {}: cancelled", self.run));
        Ok(Exit::Done)
    }
}
