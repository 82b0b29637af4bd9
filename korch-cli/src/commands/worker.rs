use std::path::PathBuf;
use std::time::Duration;

use korch::Swarm;

use crate::exit::CommandResult;
use crate::store::StoreChoice;
use crate::swarm;
use crate::temporal::{Temporal, TemporalChoice};

/// Serve a swarm file's runs on Temporal, until SIGINT or SIGTERM
#[derive(clap::Args)]
pub struct Worker {
    /// The swarm file
    file: PathBuf,
    /// Use this in place of the file's `model`: a key of `models`, or provider/name
    #[arg(long)]
    model: Option<String>,
    /// How many activations to work on at once [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    slots: Option<u16>,
    /// How long a worker may be silent before another takes over [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = korch::HumanDuration::with_units)]
    heartbeat_timeout: Option<Duration>,
    /// How long the steps in flight have to finish after a signal [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = korch::HumanDuration::with_units)]
    grace: Option<Duration>,
    #[command(flatten)]
    temporal: TemporalChoice,
}

impl Worker {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let file = swarm::load(&self.file, self.model.as_deref())?;
        let runs = store.open().await?;
        let temporal = self.temporal.connect(&runs).await?;
        swarm::with_swarm(&file, Some(runs), async |swarm, connected| {
            connected.warnings().iter().for_each(crate::output::warn);
            swarm::announce(connected);
            self.serve(temporal, swarm).await
        })
        .await
    }

    #[cfg(feature = "temporal")]
    async fn serve(&self, temporal: Temporal, swarm: &Swarm) -> CommandResult {
        use korch::temporal::Worker;
        use korch::temporal::dispatch::Engine;

        use crate::exit::{Exit, Failure};

        let worker =
            self.slots.map(usize::from).into_iter().fold(temporal.worker(swarm)?, Worker::slots);
        let worker = self.heartbeat_timeout.into_iter().fold(worker, Worker::heartbeat_timeout);
        let worker = self.grace.into_iter().fold(worker, Worker::grace);
        let (file, queue) = (self.file.display(), temporal.queue());
        crate::output::note(format_args!("serving {file} on the task queue `{queue}`"));
        let shutdown = async { _ = crate::interrupt::requested().await };
        worker.serve(shutdown).await.map(|()| Exit::Done).map_err(Failure::failed)
    }

    #[cfg(not(feature = "temporal"))]
    async fn serve(&self, temporal: Temporal, _: &Swarm) -> CommandResult {
        match temporal {}
    }
}
