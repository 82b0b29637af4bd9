use std::time::Duration;

use crate::exit::{CommandResult, Exit};
use crate::output;
use crate::store::StoreChoice;

/// Remove old completed and cancelled runs, and print their ids
///
/// A run that can still be resumed stays, and so does one that a follow-up needs.
#[derive(clap::Args)]
pub struct Prune {
    // A bare number is refused: whoever types 30 does not mean seconds.
    /// How long ago a run must have ended, such as 30d or 12h
    #[arg(long, value_name = "AGE", value_parser = korch::HumanDuration::with_units)]
    older_than: Duration,
}

impl Prune {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let removed = store.open().await?.prune(self.older_than).await?;
        removed.iter().try_for_each(output::line)?;
        output::note(format_args!("runs removed: {}", removed.len()));
        Ok(Exit::Done)
    }
}
