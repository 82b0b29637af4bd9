use std::path::PathBuf;

use korch::Recording;

use crate::exit::CommandResult;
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
    pub async fn execute(self) -> CommandResult {
        let file = swarm::read(&self.file)?;
        let recording = Recording::from_file(&self.recording)?;
        // A run that took its objective from its file takes it from this one, so that a change shows.
        let objective = file.objective.as_ref().filter(|_| has_objective_of_file(&recording));
        let launch = file.replay(recording)?;
        let launch = match objective {
            Some(objective) => launch.objective(file.secrets().mask(objective).into_owned()),
            None => launch,
        };
        self.follow.follow(launch, None).await
    }
}

fn has_objective_of_file(recording: &Recording) -> bool {
    let (name, value) = swarm::FILE_OBJECTIVE;
    recording.state().summary().labels.get(name).is_some_and(|label| label == value)
}
