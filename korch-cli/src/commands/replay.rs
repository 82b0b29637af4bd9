use std::path::PathBuf;

use korch::{ErrorCode, Recording, Renewed};

use crate::exit::{CommandResult, Exit, Failure};
use crate::follow::Follow;
use crate::{output, swarm};

/// Run a swarm file against an exported run alone: no model, server, key or store
#[derive(clap::Args)]
pub struct Replay {
    /// What `korch export` wrote
    recording: PathBuf,
    /// The swarm file
    #[arg(long)]
    file: PathBuf,
    /// Take a change of wording into the recording, and show it; any other change still fails
    #[arg(long)]
    update: bool,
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
        if !self.update {
            return self.follow.follow(launch, None).await;
        }
        let Renewed { recording, differences, run, .. } =
            launch.update().await.map_err(|error| {
                let has_diverged = error.code == ErrorCode::ReplayDiverged;
                Failure::new(if has_diverged { Exit::Failed } else { Exit::Refused }, error)
            })?;
        let name = self.recording.display();
        if differences.is_empty() {
            output::note(format_args!("{name} is up to date"));
        } else {
            recording.replace_file(&self.recording)?;
            output::note(format_args!("updated {name}"));
        }
        if self.follow.report.json {
            differences.iter().for_each(output::note);
            output::json(run.report())?;
        } else {
            differences.iter().try_for_each(output::line)?;
        }
        Ok(Exit::Done)
    }
}

fn has_objective_of_file(recording: &Recording) -> bool {
    let (name, value) = swarm::FILE_OBJECTIVE;
    recording.state().summary().labels.get(name).is_some_and(|label| label == value)
}
