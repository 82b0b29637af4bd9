use std::path::PathBuf;

use korch::Recording;

use crate::exit::Outcome;
use crate::follow::Follow;
use crate::swarm;

/// Run a swarm file against an exported run alone: no model, server, key or store
#[derive(clap::Args)]
pub struct Replay {
    /// What `korch export` wrote
    recording: PathBuf,
    /// The swarm file
    #[arg(long)]
    file: PathBuf,
    #[command(flatten)]
    follow: Follow,
}

impl Replay {
    pub async fn execute(self) -> Outcome {
        let launch = swarm::read(&self.file)?.replay(Recording::from_file(&self.recording)?)?;
        self.follow.follow(launch, None).await
    }
}
