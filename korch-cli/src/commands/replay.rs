use std::path::PathBuf;
use std::sync::Arc;

use korch::Recording;
use korch::file::SwarmFile;
use korch::journal::{Entry, Record};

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
        let file = swarm::read(&self.file)?;
        let recording = with_objective_of(&file, Recording::from_file(&self.recording)?)?;
        self.follow.follow(file.replay(recording)?, None).await
    }
}

/// A run that took its objective from its file takes it from this one, so that a change shows.
fn with_objective_of(file: &SwarmFile, recording: Recording) -> Result<Recording, korch::Error> {
    let (name, value) = swarm::FILE_OBJECTIVE;
    let was_from_file = recording.records().iter().any(|record| match &record.entry {
        Entry::Opened { labels, .. } => labels.get(name).is_some_and(|it| it == value),
        _ => false,
    });
    let Some(objective) = file.objective.as_ref().filter(|_| was_from_file) else {
        return Ok(recording);
    };
    let mut records = recording.records().to_vec();
    if let Some(Record { entry: Entry::Created(origin), .. }) = records.first_mut() {
        let recorded = Arc::make_mut(&mut Arc::make_mut(origin).objective);
        recorded.text = file.secrets().mask(objective).into_owned();
    }
    Recording::new(recording.run_id(), records)
}
