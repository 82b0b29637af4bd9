use korch::Launch;

use crate::exit::Outcome;
use crate::follow::Follow;
use crate::store::{StoreChoice, check_unused};
use crate::swarm::{self, Again};
use crate::temporal::TemporalChoice;

/// Start a new run from an earlier point of another, which is left as it is
///
/// The calls after that point are made again, and their approvals do not carry over.
#[derive(clap::Args)]
pub struct Fork {
    /// The run's id
    run: String,
    /// The last step to keep, as `korch show` numbers them; 0 keeps the objective alone
    #[arg(long, value_name = "STEP")]
    at: usize,
    /// Name the new run; an id in use is refused [default: a random one]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    #[command(flatten)]
    again: Again,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    temporal: TemporalChoice,
}

impl Fork {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        let runs = store.open().await?;
        check_unused(&runs, self.run_id.as_deref()).await?;
        let summary = runs.summary(&self.run).await?;
        let (file, model) = self.again.load(&summary)?;
        let (place, store) = (self.temporal.placement(&runs).await?, &self.temporal.hinting(store));
        swarm::with_swarm(&file, Some(runs), async |swarm, connected| {
            swarm::announce(connected);
            let launch = swarm::labelled(swarm.fork(&self.run, self.at), &file, model);
            self.follow
                .follow(self.run_id.iter().fold(place(launch), Launch::id), Some(store))
                .await
        })
        .await
    }
}
