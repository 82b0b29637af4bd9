use clap::builder::NonEmptyStringValueParser;

use crate::exit::{CommandResult, Exit, Failure};
use crate::rewind::{TakenBack, last_turn};
use crate::store::StoreChoice;
use crate::{output, swarm};

/// Take a thread back to before one of its turns, and print that turn's message
///
/// The later turns go too, and what has not ended is cancelled. They all stay in the store. What
/// their tools did stays done, so the same call again asks first.
#[derive(clap::Args)]
pub struct Rewind {
    /// The id of the turn's run
    #[arg(required_unless_present = "thread", conflicts_with = "thread")]
    run: Option<String>,
    /// Take back the last turn of this thread
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    thread: Option<String>,
}

impl Rewind {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let run = match self.run {
            Some(run) => run,
            None => last_turn(&runs.thread(self.thread.unwrap_or_default())).await?.into(),
        };
        let summary = runs.summary(&run).await?;
        let Some(id) = &summary.thread else {
            return Err(Failure::refused(format_args!(
                "run {run} is no turn of a thread; `fork` goes back to a step of a run"
            )));
        };
        output::mask(swarm::secrets_of(&summary));
        let taken = TakenBack::from(&runs.thread(id), &run).await?;
        taken.tell("Taken back");
        output::note(format_args!(
            "thread {id}: back to before run {run}. What its tools have done stays done."
        ));
        output::product(&taken.into_message().text)?;
        Ok(Exit::Done)
    }
}
