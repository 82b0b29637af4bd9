use korch::Runs;
use korch::store::{Note, NoteQuery};

use crate::exit::{CommandResult, Exit, Failure};
use crate::labels::{Label, by_name, wanted_label};
use crate::store::StoreChoice;
use crate::{output, report};

/// List or delete the notes that agents have remembered
///
/// A run that has written or read a note still holds its text. `korch delete --label` removes both.
#[derive(clap::Args)]
pub struct Memory {
    /// What to do
    #[arg(value_enum, default_value_t = Action::List)]
    action: Action,
    /// The note to delete
    #[arg(conflicts_with = "labels")]
    id: Option<String>,
    /// Only the notebooks with this label; may be repeated, and all have to match
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = wanted_label)]
    labels: Vec<Label>,
    /// List at most so many [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print the notes, or the ids of the deleted ones, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Print the notes, newest first
    List,
    /// Delete one note or all with a label, and print their ids
    Delete,
}

impl Memory {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let query = NoteQuery::labelled(by_name(&self.labels)?);
        match self.action {
            Action::List if self.id.is_some() => {
                Err(Failure::refused("`list` takes no id: pick notes with --label"))
            }
            Action::Delete if self.id.is_none() && self.labels.is_empty() => {
                Err(Failure::refused("say what to delete: a note's id, or --label"))
            }
            Action::Delete if self.limit.is_some() => {
                Err(Failure::refused("`delete` takes no --limit: it deletes all that match"))
            }
            Action::List => self.list(&store.open().await?, query).await,
            Action::Delete => self.delete(&store.open().await?, query).await,
        }
    }

    async fn list(self, runs: &Runs, query: NoteQuery) -> CommandResult {
        let notes = runs.notes(&query.limit(self.limit.unwrap_or(usize::MAX))).await?;
        match notes[..] {
            _ if self.json => output::json(&notes)?,
            [] => output::note("no notes"),
            _ => notes.iter().try_for_each(print)?,
        }
        Ok(Exit::Done)
    }

    async fn delete(self, runs: &Runs, query: NoteQuery) -> CommandResult {
        let deleted = match self.id {
            Some(id) if runs.delete_note(&id).await? => vec![id],
            Some(id) => return Err(Failure::refused(format_args!("there is no note {id}"))),
            None => runs.delete_notes(&query).await?,
        };
        match self.json {
            true => output::json(&deleted)?,
            false => deleted.iter().try_for_each(output::line)?,
        }
        output::note(format_args!("notes removed: {}", deleted.len()));
        Ok(Exit::Done)
    }
}

fn print(note: &Note) -> Result<(), Failure> {
    let mut heading = vec![note.id.clone(), report::moment(note.created_at)];
    let labels =
        note.labels.iter().map(|(name, value)| format!("{name}={}", output::quoted(value)));
    heading.extend(labels);
    heading.extend(note.untrusted.iter().map(|source| format!("(untrusted: after {source})")));
    output::line(output::one_line(&heading.join("  ")))?;
    output::line(output::indented(&note.text))
}
