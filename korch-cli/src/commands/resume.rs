use korch::Status;
use korch::store::Refusal;

use crate::exit::CommandResult;
use crate::follow::Follow;
use crate::report;
use crate::store::StoreChoice;
use crate::swarm::{self, SwarmChoice};
use crate::temporal::TemporalChoice;

/// Go on with a paused, failed or interrupted run
#[derive(clap::Args)]
pub struct Resume {
    /// The run's id
    run: String,
    #[command(flatten)]
    swarm: SwarmChoice,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    temporal: TemporalChoice,
}

impl Resume {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let run = &self.run;
        let summary = runs.summary(run).await?;
        // The store refuses these too, but only once every server has been started for nothing.
        match summary.status {
            Status::Completed => {
                let report = swarm::runs_for(&runs, &summary).report(run).await?;
                return report::print(&report, &self.follow.report, Some(store));
            }
            Status::Running if !self.temporal.is_chosen() => {
                let mut busy = Refusal::Busy.of(run);
                if runs.is_on_engine(run).await? {
                    busy.message.push_str(": to follow it on Temporal, add --temporal ADDRESS");
                }
                return Err(busy.into());
            }
            Status::Cancelled => return Err(Refusal::Cancelled.of(run).into()),
            _ => {}
        }
        let (file, model) = self.swarm.load(&summary)?;
        let place = self.temporal.placement(&runs).await?;
        let store = &self.temporal.hinting(store);
        swarm::with_swarm(&file, Some(runs), async |swarm, _| {
            self.follow
                .follow(swarm::labelled(place(swarm.resume(run)), &file, model), Some(store))
                .await
        })
        .await
    }
}
