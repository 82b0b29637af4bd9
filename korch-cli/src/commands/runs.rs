use korch::Status;
use korch::store::RunSummary;

use crate::exit::{CommandResult, Exit, Failure};
use crate::labels::Filter;
use crate::store::StoreChoice;
use crate::{output, report};

/// List runs, newest first
#[derive(clap::Args)]
pub struct Runs {
    /// Only those that are queued, running, interrupted, paused, completed, failed or cancelled
    #[arg(long)]
    status: Option<Status>,
    /// Only those whose id and objective hold each of these words, in any order and case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// At most so many
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let mut query = self.filter.query()?.limit(self.limit.saturating_add(1));
        query.status = self.status;
        query.search = self.search;
        let mut runs = store.open().await?.list(&query).await?;
        let has_more = runs.len() > self.limit;
        runs.truncate(self.limit);
        match runs[..] {
            _ if self.json => output::json(&runs)?,
            [] => output::note("no runs"),
            _ => print_table(&runs)?,
        }
        if has_more {
            output::note("there are older ones: raise --limit");
        }
        Ok(Exit::Done)
    }
}

fn print_table(runs: &[RunSummary]) -> Result<(), Failure> {
    let widest = |heading: &str, cell: fn(&RunSummary) -> Option<&str>| {
        runs.iter().filter_map(cell).map(|cell| cell.chars().count().max(heading.len())).max()
    };
    let run_width = widest("RUN", |run| Some(&run.run_id)).unwrap_or_default();
    let thread_width = widest("THREAD", |run| run.thread.as_deref());
    let row = |[run, thread, status, started, objective]: [&str; 5]| {
        let thread = thread_width.map(|width| format!("{thread:width$}  ")).unwrap_or_default();
        output::line(format_args!(
            "{run:run_width$}  {thread}{status:11}  {started:20}  {objective}"
        ))
    };
    row(["RUN", "THREAD", "STATUS", "STARTED", "OBJECTIVE"])?;
    for run in runs {
        let thread = run.thread.as_deref().unwrap_or_default();
        let started = report::moment(run.created_at);
        let mut objective = output::brief(&run.objective, 60);
        if run.is_unstarted && run.status == Status::Completed {
            objective.push_str(" (steered an earlier turn)");
        }
        row([&run.run_id, thread, run.status.as_str(), &started, &objective])?;
    }
    Ok(())
}
