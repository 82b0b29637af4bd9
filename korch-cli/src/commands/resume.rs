use korch::Status;
use korch::store::Refusal;

use crate::exit::Outcome;
use crate::follow::Follow;
use crate::report;
use crate::store::StoreChoice;
use crate::swarm::{self, Again};
use crate::temporal::TemporalChoice;

/// Go on with a paused, failed or interrupted run
#[derive(clap::Args)]
pub struct Resume {
    /// The run's id
    run: String,
    #[command(flatten)]
    again: Again,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    temporal: TemporalChoice,
}

impl Resume {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        let (runs, run) = (store.open().await?, &self.run);
        let summary = runs.summary(run).await?;
        // The store refuses these too, but only once every server has been started for nothing.
        match summary.status {
            Status::Completed => {
                return report::conclude(&runs.report(run).await?, &self.follow, Some(store));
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
        let (file, model) = self.again.load(&summary)?;
        let (place, store) = (self.temporal.placement(&runs).await?, &self.temporal.hinting(store));
        swarm::with_swarm(&file, Some(runs), async |swarm, _| {
            self.follow
                .follow(swarm::labelled(place(swarm.resume(run)), &file, model), Some(store))
                .await
        })
        .await
    }
}
