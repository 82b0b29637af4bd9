use std::path::PathBuf;

use korch::evals::turns_up_to;
use korch::file::CasesFile;

use crate::exit::{CommandResult, Exit, Failure};
use crate::store::StoreChoice;
use crate::{output, swarm};

/// Add a stored run, with the turns before it, to a cases file for `korch eval`
#[derive(clap::Args)]
pub struct Case {
    /// The run's id, or with --thread the thread's
    run: String,
    /// The cases file, which is made if it is missing
    #[arg(default_value = "cases.yaml")]
    cases: PathBuf,
    /// Take all turns of the thread of that id
    #[arg(long)]
    thread: bool,
    /// Name the case [default: the id]
    #[arg(long)]
    name: Option<String>,
}

impl Case {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let last = match self.thread {
            true => runs.thread(&self.run).latest().await?,
            false => Some(runs.summary(&self.run).await?),
        };
        let last =
            last.ok_or_else(|| Failure::refused(format_args!("there is no thread {}", self.run)))?;
        let turns = turns_up_to(&swarm::runs_for(&runs, &last), &last.run_id).await?;
        let name = self.name.as_ref().unwrap_or(&self.run);
        CasesFile::add(&self.cases, name, &turns)?;
        let (name, cases) = (output::one_line(name), self.cases.display());
        output::note(format_args!(
            "added the case `{name}` to {cases}; say there what it should `expect`"
        ));
        Ok(Exit::Done)
    }
}
