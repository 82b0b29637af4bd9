use korch::Launch;

use crate::exit::CommandResult;
use crate::follow::Follow;
use crate::store::{StoreChoice, check_unused};
use crate::swarm::{self, SwarmChoice};
use crate::temporal::TemporalChoice;

/// Start a new run from an earlier point of another, which is left as it is
///
/// The steps after that point are taken afresh, and their approvals do not carry over. A side effect
/// that the original made there is not repeated unasked: the same call pauses as `in_doubt`, and
/// `korch answer --reuse` gives it the original's result.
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
    swarm: SwarmChoice,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    temporal: TemporalChoice,
}

impl Fork {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        check_unused(&runs, self.run_id.as_deref()).await?;
        let summary = runs.summary(&self.run).await?;
        let (file, model) = self.swarm.load(&summary)?;
        let place = self.temporal.placement(&runs).await?;
        let store = &self.temporal.hinting(store);
        swarm::with_swarm(&file, Some(runs), async |swarm, connected| {
            swarm::announce(connected);
            let launch = swarm::labelled(swarm.fork(&self.run, self.at), &file, model);
            self.follow
                .follow(self.run_id.iter().fold(place.launch(launch), Launch::id), Some(store))
                .await
        })
        .await
    }
}
