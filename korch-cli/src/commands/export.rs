use crate::exit::{Exit, Outcome};
use crate::store::StoreChoice;
use crate::{output, swarm};

/// Write a run as JSON Lines, for `korch replay` or a test
#[derive(clap::Args)]
pub struct Export {
    /// The run's id
    run: String,
}

impl Export {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        let mut lines = Vec::new();
        swarm::recording(&store.open().await?, &self.run).await?.export(&mut lines)?;
        output::json_text(str::from_utf8(&lines)?)?;
        Ok(Exit::Done)
    }
}
