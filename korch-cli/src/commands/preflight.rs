use std::path::PathBuf;

use korch::{ChangedCalls, PastCall, StrandedRun};

use crate::exit::{CommandResult, Exit};
use crate::labels::Filter;
use crate::store::StoreChoice;
use crate::{output, swarm};

/// Name the past calls that a file's rules would treat differently, and the waiting runs that it could not resume
///
/// It reads the store and calls nothing. By default it reads the runs of this file, or all if the
/// file has none. It exits with 1 if a run could not be resumed.
#[derive(clap::Args)]
pub struct Preflight {
    /// The swarm file
    file: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// Print what was found as JSON
    #[arg(long)]
    json: bool,
}

impl Preflight {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let (file, runs) = (swarm::load(&self.file, None)?, store.open().await?);
        output::mask(file.secrets());
        let all = self.filter.query()?;
        let own = swarm::labels(&file, None)
            .fold(all.clone(), |query, (name, value)| query.label(name, value));
        let first = if self.filter.is_empty() { &own } else { &all };
        let mut found = file.builder().preflight(&runs, first).await?;
        let has_own = self.filter.is_empty() && found.runs > 0;
        if self.filter.is_empty() && !has_own {
            found = file.builder().preflight(&runs, &all).await?;
        }
        let exit = if found.stranded.is_empty() { Exit::Done } else { Exit::Failed };
        if self.json {
            return output::json(&found).map(|()| exit);
        }

        let whose = if has_own { " of this file" } else { "" };
        output::line(format_args!("Runs{whose}: {}. Calls: {}.", found.runs, found.calls))?;
        for ChangedCalls { tool, was, now, count, examples, .. } in &found.changes {
            let tool = output::brief(tool, 200);
            output::line(format_args!("\n{tool}: {was} then, {now} now. Calls: {count}."))?;
            for PastCall { run, args, .. } in examples {
                output::line(format_args!(
                    "    run {run}: {}",
                    output::brief(&args.to_string(), 200)
                ))?;
            }
        }
        if found.unjudged > 0 {
            let count = found.unjudged;
            output::line(format_args!(
                "\nCalls not judged, as the file lacks their agents: {count}."
            ))?;
        } else if found.changes.is_empty() {
            output::line("Each call would be treated as it was.")?;
        }
        match found.stranded_count {
            0 => output::line("\nEach run that waits could be resumed.")?,
            count => {
                output::line(format_args!("\nRuns that wait, and could not be resumed: {count}."))?
            }
        }
        for StrandedRun { run, why, .. } in &found.stranded {
            output::line(format_args!("    run {run}: {why}"))?;
        }
        Ok(exit)
    }
}
