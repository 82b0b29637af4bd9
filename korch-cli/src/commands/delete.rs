use korch::store::NoteQuery;

use crate::exit::{CommandResult, Exit, Failure};
use crate::labels::Filter;
use crate::output;
use crate::store::StoreChoice;

/// Remove a run from the store, or a thread, or all with a label
///
/// With --thread or --label it prints the ids of the runs. A thread goes as a whole if any of its
/// turns matches, since later turns hold what was said in earlier ones. With --label alone, the
/// notebooks that have the labels go too.
#[derive(clap::Args)]
pub struct Delete {
    /// The run's id
    #[arg(conflicts_with_all = ["thread", "labels"])]
    run: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

impl Delete {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        if let Some(run) = &self.run {
            store.open().await?.delete(run).await?;
            output::note(format_args!("run {run}: deleted"));
        } else if self.filter.is_empty() {
            return Err(Failure::refused("say what to delete: a run, --thread or --label"));
        } else {
            let query = self.filter.query()?;
            let runs = store.open().await?;
            let notes = match self.filter.thread {
                None => runs.notes(&NoteQuery::labelled(query.labels.clone())).await?.len(),
                Some(_) => 0,
            };
            let removed = runs.delete_all(&query).await?;
            removed.iter().try_for_each(output::line)?;
            output::note(format_args!("runs removed: {}", removed.len()));
            if notes > 0 {
                output::note(format_args!("notes removed: {notes}"));
            }
        }
        Ok(Exit::Done)
    }
}
