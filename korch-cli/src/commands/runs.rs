use korch::Status;
use korch::store::RunQuery;

use crate::exit::{CommandResult, Exit};
use crate::store::StoreChoice;
use crate::{output, report};

/// List runs, newest first
#[derive(clap::Args)]
pub struct Runs {
    /// Only those that are running, interrupted, paused, completed, failed or cancelled
    #[arg(long)]
    status: Option<Status>,
    /// Only those whose id or objective holds this
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// At most so many
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let mut query = RunQuery::default().limit(self.limit.saturating_add(1));
        query.status = self.status;
        query.search = self.search;
        let mut runs = store.open().await?.list(&query).await?;
        let has_more = runs.len() > self.limit;
        runs.truncate(self.limit);
        let width = runs.iter().map(|run| run.run_id.chars().count().max("RUN".len())).max();
        match width {
            _ if self.json => output::json(&runs)?,
            None => output::note("no runs"),
            Some(width) => {
                let row = |[run, status, started, objective]: [&str; 4]| {
                    output::line(format_args!(
                        "{run:width$}  {status:11}  {started:20}  {objective}"
                    ))
                };
                row(["RUN", "STATUS", "STARTED", "OBJECTIVE"])?;
                for run in &runs {
                    let started = report::moment(run.created_at);
                    let objective = output::brief(&run.objective, 60);
                    row([&run.run_id, run.status.as_str(), &started, &objective])?;
                }
            }
        }
        if has_more {
            output::note("there are older ones: raise --limit");
        }
        Ok(Exit::Done)
    }
}
